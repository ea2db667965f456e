//! JSON as an indented tree.

use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

use super::line::Line;
use super::styles::output_lines;
use crate::console::theme::Tone;
use crate::model::text::without_styles;

/// Values line up after the widest key, but a wider key than this does not push the others along.
pub const MAX_KEY_WIDTH: usize = 22;
/// A longer string is plainly text, and is not checked for looking like something else.
const MAX_AMBIGUOUS_BYTES: usize = 64;

/// If it takes more than `max_lines`, it is cut there and ends with a line that says so.
pub fn tree(value: &Value, indent: usize, max_lines: usize) -> Vec<Line> {
    let mut tree = Tree {
        lines: Vec::new(),
        max_lines,
    };
    if is_leaf(value) {
        tree.add_leaf(Line::indent(indent), value);
    } else {
        tree.add_branch(value, indent);
    }
    if tree.is_full() {
        let notice = Line::indent(indent).with("… there is more than is shown here", Tone::Warn);
        tree.lines.truncate(max_lines);
        tree.lines.push(notice);
    }
    tree.lines
}

/// Whether it is null, `{}` or the empty string, none of which is worth a heading.
pub fn is_nothing(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) | Value::Array(_) => false,
    }
}

/// A leaf has no values inside it, so it goes on the same line as its key.
fn is_leaf(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => true,
    }
}

struct Tree {
    lines: Vec<Line>,
    max_lines: usize,
}

impl Tree {
    fn is_full(&self) -> bool {
        self.lines.len() > self.max_lines
    }

    fn add_branch(&mut self, value: &Value, indent: usize) {
        match value {
            Value::Object(members) => self.add_members(members, indent),
            Value::Array(items) => self.add_items(items, indent),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }

    fn add_members(&mut self, members: &Map<String, Value>, indent: usize) {
        let leaves = members.iter().filter(|(_, value)| is_leaf(value));
        let widest_key = leaves.map(|(key, _)| key.width()).max().unwrap_or(0);
        let key_end = indent + widest_key.min(MAX_KEY_WIDTH);
        for (key, value) in members {
            if self.is_full() {
                return;
            }
            let label = Line::indent(indent).with(key, Tone::Label);
            if is_leaf(value) {
                self.add_leaf(label.pad(key_end).with("  ", Tone::Text), value);
            } else {
                self.lines.push(label);
                self.add_branch(value, indent + 2);
            }
        }
    }

    fn add_items(&mut self, items: &[Value], indent: usize) {
        for item in items {
            if self.is_full() {
                return;
            }
            let dash = Line::indent(indent).with("- ", Tone::Muted);
            if is_leaf(item) {
                self.add_leaf(dash, item);
                continue;
            }
            let first = self.lines.len();
            self.add_branch(item, indent + 2);
            if let Some(line) = self.lines.get_mut(first) {
                line.overwrite_start(dash);
            }
        }
    }

    /// The further lines of a string line up under its first.
    fn add_leaf(&mut self, label: Line, value: &Value) {
        let (text, tone) = match value {
            Value::String(text) if needs_quotes(text) => (&value.to_string(), Tone::String),
            Value::String(text) => (text, Tone::Text),
            Value::Number(_) => (&value.to_string(), Tone::Number),
            Value::Bool(_) => (&value.to_string(), Tone::Keyword),
            Value::Null | Value::Array(_) | Value::Object(_) => (&value.to_string(), Tone::Muted),
        };
        let margin = Line::indent(label.width());
        let no_margin = Line::default();
        let mut lines = output_lines(&no_margin, text, tone);
        self.lines
            .push(label.before(lines.next().unwrap_or_default()));
        self.lines
            .extend(lines.map(|line| margin.clone().before(line)));
    }
}

/// Whether the string, shown bare, would look empty, hide a space at its edge, or look like a value
/// of another type.
fn needs_quotes(text: &str) -> bool {
    let shown = without_styles(text);
    if shown.trim().is_empty() {
        return true;
    }
    if shown.len() >= MAX_AMBIGUOUS_BYTES {
        return false;
    }
    let is_one_line = !shown.contains(['\n', '\r']);
    let has_space_at_edge = is_one_line && text.trim() != text;
    has_space_at_edge || serde_json::from_str::<Value>(&shown).is_ok()
}
