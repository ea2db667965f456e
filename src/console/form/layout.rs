//! A form as lines: labels on the left, and values in a column beside them.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::field::{Field, Kind};
use super::{Form, show};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text;

const WIDEST_LABEL: usize = 24;
/// A longer form may have scrolled in a small window, so it ends by naming what has changed.
const SHORT_FORM_LINES: usize = 10;

struct Sheet {
    lines: Vec<Line>,
    focus: Vec<usize>,
    /// The lines of the focused field.
    focused: Range<usize>,
    notice: Option<&'static str>,
    /// Where values start.
    column: usize,
}

impl Form {
    /// The lines, and which of them belong to the focused field.
    pub fn lines(&self, active: bool) -> (Vec<Line>, Range<usize>) {
        let widest = self
            .parts
            .iter()
            .map(|part| widest_label(&part.field, 0, true))
            .max()
            .unwrap_or(0);
        let focus = if active { self.focused() } else { Vec::new() };
        let column = widest.min(WIDEST_LABEL) + 4;
        let mut sheet = Sheet {
            lines: Vec::new(),
            focus,
            focused: 0..0,
            notice: self.notice,
            column,
        };
        for (index, part) in self.parts.iter().enumerate() {
            sheet.field(&part.field, &[index], 0, true);
            if sheet.lines.len() > SHORT_FORM_LINES
                && part.changed.iter().any(|name| !name.is_empty())
            {
                let lead = Line::new("  Changed from the proposal: ", Tone::Warn).hang();
                sheet
                    .lines
                    .push(lead.with(text::cut(&part.changed.join(", "), 120), Tone::Text));
            }
        }
        (sheet.lines, sheet.focused)
    }
}

/// A whole value, or a chosen option, needs no heading above its fields.
fn is_bare_group(field: &Field, outermost: bool) -> bool {
    let is_group = matches!(field.kind, Kind::Object(_) | Kind::Tuple(_));
    outermost && is_group && field.included.is_none() && field.children().next().is_some()
}

/// The choice above it already shows it.
fn is_plain_option(parent: &Field, child: &Field) -> bool {
    matches!(
        (&parent.kind, &child.kind),
        (Kind::Choice(_), Kind::Fixed(_))
    )
}

fn widest_label(field: &Field, indent: usize, outermost: bool) -> usize {
    let bare = is_bare_group(field, outermost);
    let own = if bare || matches!(field.kind, Kind::Tick(_) | Kind::Add) {
        0
    } else {
        indent + field.label.width() + 1
    };
    let is_choice = matches!(field.kind, Kind::Choice(_));
    let children = field
        .children()
        .filter(|child| !is_plain_option(field, child));
    children
        .map(|child| widest_label(child, if bare { indent } else { indent + 2 }, is_choice))
        .fold(own, usize::max)
}

impl Sheet {
    fn field(&mut self, field: &Field, path: &[usize], indent: usize, outermost: bool) {
        let start = self.lines.len();
        let focused = self.focus == path;
        let bare = is_bare_group(field, outermost);
        let lead = Line::new(if focused { "▌ " } else { "  " }, Tone::Focus).pad(2 + indent);
        match &field.kind {
            Kind::Tick(on) => {
                self.lines.push(
                    lead.then(show::tick(*on, focused))
                        .hang()
                        .with(&field.label, Tone::Text),
                );
            }
            Kind::Add if focused => self.lines.push(
                lead.with("+ add an item", Tone::Strong)
                    .with("  space", Tone::Key),
            ),
            Kind::Add => self.lines.push(lead.with("+ add an item", Tone::Muted)),
            _ if bare => {}
            _ => self.labelled(field, lead, focused),
        }
        let under = Line::default().pad(if bare { 2 + indent } else { self.column });
        let mut remarks = show::notes(field, focused);
        remarks.extend(
            self.notice
                .filter(|_| focused)
                .map(|notice| Line::new(notice, Tone::Warn)),
        );
        remarks.extend(
            field
                .error
                .iter()
                .map(|error| Line::new("✗ ", Tone::Bad).hang().with(error, Tone::Bad)),
        );
        remarks.extend(
            field
                .description
                .iter()
                .map(|text| Line::new(text::cut(text, 400), Tone::Muted)),
        );
        remarks.extend(field.changes.iter().cloned());
        self.lines.extend(
            remarks
                .into_iter()
                .map(|remark| under.clone().before(remark)),
        );
        if focused {
            self.focused = start..self.lines.len();
        }
        let is_choice = matches!(field.kind, Kind::Choice(_));
        for (child, path) in field
            .children_at(path)
            .filter(|(child, _)| !is_plain_option(field, child))
        {
            self.field(
                child,
                &path,
                if bare { indent } else { indent + 2 },
                is_choice,
            );
        }
    }

    fn labelled(&mut self, field: &Field, lead: Line, focused: bool) {
        let is_settled = matches!(field.kind, Kind::Fixed(_) | Kind::ReadOnly(_));
        let star = if field.required && field.blank.is_none() && !is_settled {
            "*"
        } else {
            ""
        };
        let label = lead
            .with(&field.label, if focused { Tone::Key } else { Tone::Label })
            .with(star, Tone::Warn);
        let mut values = show::values(field, focused).into_iter();
        let first = values.next().unwrap_or_default();
        if label.width() < self.column {
            self.lines.push(label.pad(self.column).before(first));
        } else {
            self.lines.push(label);
            self.lines.extend(
                (!first.is_empty()).then(|| Line::default().pad(self.column).before(first)),
            );
        }
        // The rule tells a text's further lines, empty ones too, from the remarks under it.
        let gutter = Line::default().pad(self.column - 2).with("┆ ", Tone::Muted);
        self.lines
            .extend(values.map(|value| gutter.clone().before(value)));
    }
}
