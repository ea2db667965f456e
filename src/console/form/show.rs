//! What a field shows of its value, and a note wherever that alone would not say what is sent.

use serde_json::Value;

use super::choice::{Choice, Ticks};
use super::editor::{Editor, LINE_BYTES};
use super::field::{Field, Kind};
use super::input::{Input, Typed};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text;

/// With more options than this, only those near the chosen one are shown.
const SHOWN_OPTIONS: usize = 12;

/// The lines beside a field's label.
pub fn values(field: &Field, focused: bool) -> Vec<Line> {
    let line = match &field.kind {
        Kind::Text(input) if !input.is_empty() => return shown_text(field, input).lines(focused),
        Kind::Text(_) => Line::new(if focused { " " } else { "" }, Tone::Cursor),
        Kind::Fixed(value) => quoted(field, value).with("  (fixed)", Tone::Comment),
        Kind::ReadOnly(Some(value)) => quoted(field, value).with("  (read-only)", Tone::Comment),
        Kind::ReadOnly(None) => {
            Line::new(format!("{}  (read-only)", left_out(field)), Tone::Comment)
        }
        Kind::Choice(choice) => choice_row(choice),
        Kind::Ticks(ticks) => ticks_row(ticks, focused),
        _ if field.included.is_some() => tick(!field.is_empty(), focused),
        _ => Line::default(),
    };
    vec![line.with(placeholder(field).unwrap_or_default(), Tone::Comment)]
}

/// The lines under a field's value.
pub fn notes(field: &Field, focused: bool) -> Vec<Line> {
    if let Some(problem) = field.unmatched_text() {
        // Once it has stopped the form from being sent, it is shown as the field's error.
        return Vec::from_iter(
            field
                .error
                .is_none()
                .then(|| Line::new(problem, Tone::Warn)),
        );
    }
    let mut notes = Vec::new();
    if let Kind::Text(input) = &field.kind
        && !shown_text(field, input).is_shown_whole(focused)
    {
        let size = text::size(input.editor.text.len() as u64);
        let advice = if field.is_masked() {
            ""
        } else {
            "; ctrl-e opens it"
        };
        notes.push(Line::new(
            format!("too long to show whole: {size}{advice}"),
            Tone::Warn,
        ));
    }
    if field.is_empty() || matches!(field.kind, Kind::Tuple(_) | Kind::List(_)) {
        return notes;
    }
    if field.is_json_editor() {
        notes.push(Line::new("as JSON", Tone::Muted));
    }
    let needs_saying = |value: &Value| match &field.kind {
        Kind::Text(input) => could_be_misread(field, input, value),
        Kind::Choice(choice) => hides_its_value(choice),
        Kind::Ticks(ticks) => ticks.options.len() > SHOWN_OPTIONS || !ticks.in_listed_order(),
        Kind::Object(_) => field.children().next().is_none(),
        _ => false,
    };
    match (field.value(), &field.kind) {
        (Ok(Some(value)), _) if needs_saying(&value) => notes.push(sends(field, &value)),
        (Err(_), Kind::Text(input)) if !field.is_masked() => {
            notes.extend(input.as_boolean().map(|boolean| {
                let text = Value::from(input.editor.text.as_str());
                Line::new(
                    format!("is this the boolean {boolean}, or the text {text}?"),
                    Tone::Warn,
                )
            }))
        }
        _ => {}
    }
    notes
}

pub fn tick(on: bool, focused: bool) -> Line {
    Line::new("[", Tone::Muted)
        .with(
            if on { "x" } else { " " },
            if focused { Tone::Cursor } else { Tone::Good },
        )
        .with("] ", Tone::Muted)
}

/// What an empty field stands for, or else what it waits for.
fn placeholder(field: &Field) -> Option<String> {
    if !field.is_empty() || field.unmatched_text().is_some() {
        return None;
    }
    let typed = if let Kind::Text(input) = &field.kind {
        Some(input.typed)
    } else {
        None
    };
    let words = match (&field.blank, typed) {
        (Some(Value::String(_)), _) => "(empty text)",
        (Some(Value::Array(_)), _) => "(empty list)",
        (Some(_), _) => "(null)",
        (None, Some(Typed::Comment)) => "(optional)",
        (None, _) if !field.required => &left_out(field),
        (None, Some(Typed::Text)) => "(text)",
        (None, Some(Typed::Number)) => "(a number)",
        (None, Some(Typed::Json)) => "(JSON)",
        (None, Some(Typed::Any)) => "(text, or JSON)",
        (None, None) => return None,
    };
    let gap = if matches!(field.kind, Kind::Choice(_) | Kind::Ticks(_)) {
        "  "
    } else {
        ""
    };
    Some(format!("{gap}{words}"))
}

/// Whatever reads the value may put the default back, so the default is named.
fn left_out(field: &Field) -> String {
    match &field.default {
        Some(default) => format!(
            "(left out; its default is {})",
            text::cut(&field.quote(default), 60)
        ),
        None => "(left out)".into(),
    }
}

fn shown_text(field: &Field, input: &Input) -> Editor {
    if field.is_masked() {
        input.editor.masked()
    } else if input.typed == Typed::Text {
        input.editor.with_spaces_marked()
    } else {
        input.editor.clone()
    }
}

fn could_be_misread(field: &Field, input: &Input, value: &Value) -> bool {
    let written = &input.editor.text;
    let without_spaces = |text: &str| text.split_whitespace().collect::<String>();
    match input.typed {
        Typed::Any => true,
        Typed::Comment => false,
        // It looks like a placeholder.
        Typed::Text => !field.is_masked() && written.starts_with('(') && written.ends_with(')'),
        Typed::Json if field.is_masked() => true,
        // Reading it changed it: a number's spelling, an escape, or a key that is there twice.
        Typed::Number | Typed::Json => {
            without_spaces(written) != without_spaces(&value.to_string())
        }
    }
}

/// The chosen option has a title in place of its value.
fn hides_its_value(choice: &Choice) -> bool {
    let Some(index) = choice.chosen else {
        return false;
    };
    let Kind::Fixed(value) = &choice.options[index].kind else {
        return false;
    };
    let is_titled = !choice.options[index].rules.schemas.is_empty();
    let label = &choice.search.labels[index];
    label.len() > LINE_BYTES || (is_titled && value != label.as_str())
}

fn sends(field: &Field, value: &Value) -> Line {
    let kind = match value {
        Value::Null => "",
        Value::Bool(_) => "the boolean ",
        Value::Number(_) => "the number ",
        Value::String(_) => "the text ",
        Value::Array(_) => "the list ",
        Value::Object(_) => "the object ",
    };
    Line::new(format!("sends {kind}"), Tone::Muted).then(quoted(field, value))
}

fn quoted(field: &Field, value: &Value) -> Line {
    let json = field.quote(value);
    let line = Line::new(text::head(&json, LINE_BYTES), Tone::Text);
    if json.len() <= LINE_BYTES {
        return line;
    }
    line.with(
        format!(
            "… too long to show whole: {}",
            text::size(json.len() as u64)
        ),
        Tone::Warn,
    )
}

fn choice_row(choice: &Choice) -> Line {
    let around = choice
        .chosen
        .or_else(|| choice.search.matches().first().copied());
    row(
        &choice.search.labels,
        around.unwrap_or(0),
        |index, label| {
            if choice.chosen == Some(index) {
                Line::new("● ", Tone::Good).with(label, Tone::Strong)
            } else {
                Line::new("○ ", Tone::Muted).with(label, Tone::Text)
            }
        },
    )
}

fn ticks_row(ticks: &Ticks, focused: bool) -> Line {
    row(&ticks.search.labels, ticks.cursor, |index, label| {
        tick(
            ticks.ticked.contains(&index),
            focused && index == ticks.cursor,
        )
        .with(label, Tone::Text)
    })
}

fn row(labels: &[String], around: usize, option: impl Fn(usize, &str) -> Line) -> Line {
    let count = labels.len();
    let first = around
        .saturating_sub(SHOWN_OPTIONS / 2)
        .min(count.saturating_sub(SHOWN_OPTIONS));
    let mut row = Line::default();
    for (index, label) in labels.iter().enumerate().skip(first).take(SHOWN_OPTIONS) {
        row.push(if index > first { "  " } else { "" }, Tone::Text);
        // No-break spaces keep each option whole when the row wraps.
        for (text, tone) in option(index, label).spans() {
            row.push(&text.replace(' ', "\u{a0}"), *tone);
        }
    }
    if count > SHOWN_OPTIONS {
        row.push(&format!("  …\u{a0}{count}\u{a0}in\u{a0}all"), Tone::Muted);
    }
    row
}
