//! JSON as an indented tree.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{Line, lines};
use crate::console::theme::Tone;
use crate::model::text::without_styles;

const WIDEST_KEY: usize = 22;

/// At most about `most` lines, and then a line that says so.
pub fn tree(value: &Value, indent: usize, most: usize) -> Vec<Line> {
    let mut out = Vec::new();
    let lead = Line::default().pad(indent);
    match value {
        Value::Object(_) | Value::Array(_) if !is_leaf(value) => {
            branch(value, indent, most, &mut out)
        }
        leaf => self::leaf(lead.clone(), leaf, &mut out),
    }
    if out.len() > most {
        out.truncate(most);
        out.push(lead.with("… there is more than is shown here", Tone::Warn));
    }
    out
}

/// Null, `{}` and the empty string: not worth a heading.
pub fn is_nothing(value: &Value) -> bool {
    value.is_null() || *value == "" || value.as_object().is_some_and(|map| map.is_empty())
}

fn is_leaf(value: &Value) -> bool {
    value.as_object().is_none_or(|map| map.is_empty()) && value.as_array().is_none_or(Vec::is_empty)
}

fn branch(value: &Value, indent: usize, most: usize, out: &mut Vec<Line>) {
    let lead = || Line::default().pad(indent);
    let keys = value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, item)| is_leaf(item));
    let width = keys
        .map(|(key, _)| key.width())
        .max()
        .unwrap_or(0)
        .min(WIDEST_KEY);
    let members = value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, item)| (Some(key), item));
    for (key, item) in members.chain(
        value
            .as_array()
            .into_iter()
            .flatten()
            .map(|item| (None, item)),
    ) {
        match key {
            _ if out.len() > most => return,
            Some(key) if is_leaf(item) => leaf(
                lead()
                    .with(key, Tone::Label)
                    .pad(indent + width)
                    .with("  ", Tone::Text),
                item,
                out,
            ),
            Some(key) => {
                out.push(lead().with(key, Tone::Label));
                branch(item, indent + 2, most, out);
            }
            None if is_leaf(item) => leaf(lead().with("- ", Tone::Muted), item, out),
            None => {
                let first = out.len();
                branch(item, indent + 2, most, out);
                if let Some(line) = out.get_mut(first) {
                    *line = line.clone().overwrite_start(lead().with("- ", Tone::Muted));
                }
            }
        }
    }
}

fn leaf(lead: Line, value: &Value, out: &mut Vec<Line>) {
    let under = Line::default().pad(lead.width());
    let (text, tone) = match value {
        Value::String(text) if needs_quotes(text) => (&value.to_string(), Tone::String),
        Value::String(text) => (text, Tone::Text),
        Value::Number(_) => (&value.to_string(), Tone::Number),
        Value::Bool(_) => (&value.to_string(), Tone::Keyword),
        _ => (&value.to_string(), Tone::Muted),
    };
    let no_lead = Line::default();
    let mut rows = lines(&no_lead, text, tone);
    out.push(lead.before(rows.next().unwrap_or_default()));
    out.extend(rows.map(|row| under.clone().before(row)));
}

/// Whether the string would look empty, lose a space at its edge, or pass for another type but for its colour.
fn needs_quotes(text: &str) -> bool {
    let shown = without_styles(text);
    let is_one_line = !shown.contains(['\n', '\r']);
    let is_short = shown.len() < 64;
    shown.trim().is_empty()
        || (is_short && is_one_line && text.trim() != text)
        || (is_short && serde_json::from_str::<Value>(&shown).is_ok())
}
