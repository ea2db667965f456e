//! A form as lines.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::Form;
use super::field::{Field, Kind, Typed};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text;

const WIDEST_LABEL: usize = 24;
/// With more options than this, only those near the chosen one are shown.
const SHOWN_OPTIONS: usize = 12;

struct Sheet {
    lines: Vec<Line>,
    focus: Vec<usize>,
    /// The lines of the focused field.
    focused: Range<usize>,
    /// Where values start.
    column: usize,
}

impl Form {
    /// The lines, and which of them belong to the focused field.
    pub fn lines(&self, active: bool) -> (Vec<Line>, Range<usize>) {
        let widest = self.parts.iter().map(|part| widest_label(&part.field, 0, true)).max().unwrap_or(0);
        let focus = if active { self.focused() } else { Vec::new() };
        let mut sheet = Sheet { lines: Vec::new(), focus, focused: 0..0, column: widest.min(WIDEST_LABEL) + 4 };
        self.parts.iter().enumerate().for_each(|(n, part)| sheet.field(&part.field, &[n], 0, true));
        (sheet.lines, sheet.focused)
    }
}

/// A whole value, or a chosen option, needs no heading above its fields.
fn is_bare_group(field: &Field, outermost: bool) -> bool {
    outermost && matches!(field.kind, Kind::Object(_) | Kind::Tuple(_))
}

fn widest_label(field: &Field, indent: usize, outermost: bool) -> usize {
    let bare = is_bare_group(field, outermost);
    let own =
        if bare || matches!(field.kind, Kind::Fixed(_) | Kind::Tick(_)) { 0 } else { indent + field.label.width() + 1 };
    let chosen = matches!(field.kind, Kind::Choice { .. });
    field
        .children()
        .iter()
        .map(|child| widest_label(child, if bare { indent } else { indent + 2 }, chosen))
        .fold(own, usize::max)
}

impl Sheet {
    fn field(&mut self, field: &Field, path: &[usize], indent: usize, outermost: bool) {
        let (start, focused, bare) = (self.lines.len(), self.focus == path, is_bare_group(field, outermost));
        let lead = Line::new(if focused { "▌ " } else { "  " }, Tone::Focus).pad(2 + indent);
        let under = Line::default().pad(self.column);
        match &field.kind {
            Kind::Fixed(_) => return,
            Kind::Tick(on) => self.lines.push(lead.then(tick(*on, focused)).hang().with(&field.label, Tone::Text)),
            Kind::Add(_) => self.lines.push(
                lead.with("+ add an item", if focused { Tone::Strong } else { Tone::Muted })
                    .with(if focused { "  space" } else { "" }, Tone::Key),
            ),
            _ if bare => {}
            _ => {
                let star = if field.required && field.blank.is_none() { "*" } else { "" };
                let label =
                    lead.with(&field.label, if focused { Tone::Key } else { Tone::Label }).with(star, Tone::Warn);
                let mut values = values(field, focused).into_iter();
                if label.width() < self.column {
                    self.lines.push(label.pad(self.column).before(values.next().unwrap_or_default()));
                } else {
                    self.lines.push(label);
                }
                self.lines.extend(values.map(|value| under.clone().before(value)));
            }
        }
        let under = if bare { Line::default().pad(2 + indent) } else { under };
        self.lines
            .extend(field.error.iter().map(|error| under.clone().with("✗ ", Tone::Bad).hang().with(error, Tone::Bad)));
        self.lines
            .extend(field.description.iter().map(|text| under.clone().hang().with(text::cut(text, 400), Tone::Muted)));
        if focused {
            self.focused = start..self.lines.len();
        }
        for (n, child) in field.children().iter().enumerate() {
            self.field(
                child,
                &[path, &[n]].concat(),
                if bare { indent } else { indent + 2 },
                matches!(field.kind, Kind::Choice { .. }),
            );
        }
    }
}

fn tick(on: bool, focused: bool) -> Line {
    Line::new("[", Tone::Muted)
        .with(if on { "x" } else { " " }, if focused { Tone::Cursor } else { Tone::Good })
        .with("] ", Tone::Muted)
}

fn values(field: &Field, focused: bool) -> Vec<Line> {
    match &field.kind {
        Kind::Text { editor, typed, .. } if editor.text.is_empty() => {
            let hint = match (typed, &field.blank) {
                (_, Some(blank)) => blank.to_string(),
                (Typed::Number, _) => "a number".into(),
                (Typed::Json, _) => "JSON".into(),
                (Typed::Any, _) => "text, or JSON".into(),
                (Typed::Text, _) => if field.required { "text" } else { "optional" }.into(),
            };
            vec![Line::new(if focused { " " } else { "" }, Tone::Cursor).with(hint, Tone::Comment)]
        }
        Kind::Text { editor, .. } => editor.lines(focused),
        Kind::Choice { options, chosen } => {
            vec![row(options.len(), chosen.unwrap_or(0), |n| match Some(n) == *chosen {
                true => Line::new("● ", Tone::Good).with(&options[n].label, Tone::Strong),
                false => Line::new("○ ", Tone::Muted).with(&options[n].label, Tone::Text),
            })]
        }
        Kind::Many { options, cursor } => {
            vec![row(options.len(), *cursor, |n| {
                tick(options[n].1, focused && n == *cursor).with(text::plain(&options[n].0), Tone::Text)
            })]
        }
        _ => Vec::new(),
    }
}

fn row(count: usize, around: usize, option: impl Fn(usize) -> Line) -> Line {
    let first = around.saturating_sub(SHOWN_OPTIONS / 2).min(count.saturating_sub(SHOWN_OPTIONS));
    // No-break spaces keep each option whole when the row wraps.
    let whole = |line: Line| {
        line.spans().iter().fold(Line::default(), |out, (text, tone)| out.with(text.replace(' ', "\u{a0}"), *tone))
    };
    let shown = (first..count.min(first + SHOWN_OPTIONS))
        .map(|n| whole(option(n)))
        .reduce(|row, next| row.with("  ", Tone::Text).then(next));
    shown
        .unwrap_or_default()
        .with(if count > SHOWN_OPTIONS { format!("  of {count}") } else { String::new() }, Tone::Muted)
}
