//! A form as lines: labels on the left, and values in a column beside them.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::field::{Field, Kind, Path};
use super::{Form, display};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text;

/// A wider label gets a line to itself.
const MAX_LABEL_WIDTH: usize = 24;
/// The focus marker and the space after it.
const MARKER_WIDTH: usize = 2;
const LABEL_GAP: usize = 2;
const CHILD_INDENT: usize = 2;
/// A longer form may have scrolled in a small window, so it ends by naming what has changed.
const SHORT_FORM_LINES: usize = 10;

pub struct FormLines {
    pub lines: Vec<Line>,
    /// Which of the lines belong to the focused field.
    pub focused: Range<usize>,
}

struct Writer {
    out: FormLines,
    focus: Path,
    notice: Option<&'static str>,
    /// The column where values start.
    value_column: usize,
}

/// Where a field stands among the others.
#[derive(Clone, Copy)]
struct Nesting {
    indent: usize,
    /// It is a whole value, or the chosen option of a choice.
    is_outermost: bool,
}

impl Nesting {
    const ROOT: Self = Self {
        indent: 0,
        is_outermost: true,
    };

    /// An outermost group needs no line of its own above its fields, unless it has a checkbox.
    fn hides_label_of(self, field: &Field) -> bool {
        self.is_outermost
            && field.kind.is_group()
            && field.included.is_none()
            && field.has_children()
    }

    fn for_children_of(self, field: &Field) -> Self {
        let step = if self.hides_label_of(field) {
            0
        } else {
            CHILD_INDENT
        };
        Self {
            indent: self.indent + step,
            is_outermost: field.kind.is_choice(),
        }
    }
}

impl Form {
    /// If `has_focus` is false, no field is shown as focused.
    pub fn lines(&self, has_focus: bool) -> FormLines {
        let label_widths = self
            .parts
            .iter()
            .map(|part| widest_label(&part.field, Nesting::ROOT));
        let label_width = label_widths.max().unwrap_or(0).min(MAX_LABEL_WIDTH);
        let mut writer = Writer {
            out: FormLines {
                lines: Vec::new(),
                focused: 0..0,
            },
            focus: if has_focus {
                self.focused()
            } else {
                Path::new()
            },
            notice: self.notice,
            value_column: MARKER_WIDTH + label_width + LABEL_GAP,
        };
        for (index, part) in self.parts.iter().enumerate() {
            writer.add_field(&part.field, &[index], Nesting::ROOT);
            writer.add_list_of_changes(&part.changed);
        }
        writer.out
    }
}

/// A choice's own line already shows an option that is a plain value.
fn is_shown_by_parent(parent: &Field, child: &Field) -> bool {
    parent.kind.is_choice() && child.fixed_value().is_some()
}

fn widest_label(field: &Field, nesting: Nesting) -> usize {
    let has_label_on_left = !matches!(field.kind, Kind::Checkbox(_) | Kind::AddItem);
    let mut widest = 0;
    if has_label_on_left && !nesting.hides_label_of(field) {
        // One more for the star of a required field.
        widest = nesting.indent + field.label.width() + 1;
    }
    let child_nesting = nesting.for_children_of(field);
    for child in field.children() {
        if !is_shown_by_parent(field, child) {
            widest = widest.max(widest_label(child, child_nesting));
        }
    }
    widest
}

impl Writer {
    fn push(&mut self, line: Line) {
        self.out.lines.push(line);
    }

    fn add_field(&mut self, field: &Field, path: &[usize], nesting: Nesting) {
        let start = self.out.lines.len();
        let focused = self.focus == path;
        if nesting.hides_label_of(field) {
            self.add_remarks(field, MARKER_WIDTH + nesting.indent, focused);
        } else {
            self.add_own_lines(field, nesting.indent, focused);
            self.add_remarks(field, self.value_column, focused);
        }
        if focused {
            self.out.focused = start..self.out.lines.len();
        }
        let child_nesting = nesting.for_children_of(field);
        for (child, path) in field.children_with_paths(path) {
            if !is_shown_by_parent(field, child) {
                self.add_field(child, &path, child_nesting);
            }
        }
    }

    fn add_own_lines(&mut self, field: &Field, indent: usize, focused: bool) {
        let marker = if focused { "▌ " } else { "  " };
        let margin = Line::new(marker, Tone::Focus).pad(MARKER_WIDTH + indent);
        match &field.kind {
            Kind::Checkbox(checked) => {
                let checkbox = margin.then(display::checkbox(*checked, focused));
                self.push(checkbox.hang().with(&field.label, Tone::Text));
            }
            Kind::AddItem if focused => {
                let line = margin.with("+ add an item", Tone::Strong);
                self.push(line.with("  space", Tone::Key));
            }
            Kind::AddItem => self.push(margin.with("+ add an item", Tone::Muted)),
            _ => self.add_label_and_value(field, margin, focused),
        }
    }

    fn add_label_and_value(&mut self, field: &Field, margin: Line, focused: bool) {
        let is_editable = !matches!(field.kind, Kind::Fixed(_) | Kind::ReadOnly(_));
        let must_be_filled = is_editable && field.required && field.when_empty.is_none();
        let label = margin
            .with(&field.label, if focused { Tone::Key } else { Tone::Label })
            .with(if must_be_filled { "*" } else { "" }, Tone::Warn);
        let mut value_lines = display::value_lines(field, focused).into_iter();
        let first = value_lines.next().unwrap_or_default();
        if label.width() < self.value_column {
            self.push(label.pad(self.value_column).before(first));
        } else {
            self.push(label);
            if !first.is_empty() {
                self.push(Line::indent(self.value_column).before(first));
            }
        }
        // The rule tells a text's further lines, even empty ones, from the remarks under it.
        let rule = Line::indent(self.value_column - 2).with("┆ ", Tone::Muted);
        for line in value_lines {
            self.push(rule.clone().before(line));
        }
    }

    /// Adds what goes under a field: notes, its error, its description, and how it was changed.
    fn add_remarks(&mut self, field: &Field, indent: usize, focused: bool) {
        let mut remarks = display::notes(field, focused);
        if focused && let Some(notice) = self.notice {
            remarks.push(Line::new(notice, Tone::Warn));
        }
        if let Some(error) = &field.error {
            remarks.push(Line::new("✗ ", Tone::Bad).hang().with(error, Tone::Bad));
        }
        if let Some(description) = &field.description {
            remarks.push(Line::new(text::truncate(description, 400), Tone::Muted));
        }
        remarks.extend_from_slice(&field.changes);
        for remark in remarks {
            self.push(Line::indent(indent).before(remark));
        }
    }

    /// A change to the whole value has no name, and is not listed by itself.
    fn add_list_of_changes(&mut self, names: &[String]) {
        let any_named = names.iter().any(|name| !name.is_empty());
        if any_named && self.out.lines.len() > SHORT_FORM_LINES {
            let lead = Line::new("  Changed from the proposal: ", Tone::Warn).hang();
            self.push(lead.with(text::truncate(&names.join(", "), 120), Tone::Text));
        }
    }
}
