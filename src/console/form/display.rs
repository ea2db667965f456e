//! How a field shows its value. Wherever that alone would not say exactly what is sent, a note
//! does.

use serde_json::Value;

use super::checklist::Checklist;
use super::choice::Choice;
use super::editor::{Editor, MAX_LINE_BYTES};
use super::field::{Field, Kind};
use super::input::{InputType, TextInput};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text;

/// With more options than this, only those near the chosen one are shown.
const MAX_OPTIONS_SHOWN: usize = 12;

/// The lines beside a field's label.
pub fn value_lines(field: &Field, focused: bool) -> Vec<Line> {
    let mut line = match &field.kind {
        Kind::Text(input) if !input.is_empty() => return text_to_show(field, input).lines(focused),
        Kind::Text(_) if focused => Line::new(" ", Tone::Cursor),
        Kind::Fixed(value) => quoted(field, value).with("  (fixed)", Tone::Comment),
        Kind::ReadOnly(Some(value)) => quoted(field, value).with("  (read-only)", Tone::Comment),
        Kind::ReadOnly(None) => Line::new(left_out(field) + "  (read-only)", Tone::Comment),
        Kind::Choice { choice, .. } => choice_line(choice),
        Kind::Checklist(checklist) => checklist_line(checklist, focused),
        _ => match field.included {
            Some(included) => checkbox(included, focused),
            None => Line::default(),
        },
    };
    if let Some(placeholder) = placeholder(field) {
        if matches!(field.kind, Kind::Choice { .. } | Kind::Checklist(_)) {
            line.push("  ", Tone::Comment);
        }
        line.push(&placeholder, Tone::Comment);
    }
    vec![line]
}

/// The lines under a field's value.
pub fn notes(field: &Field, focused: bool) -> Vec<Line> {
    let mut notes = Vec::new();
    if let Some(problem) = field.option_search_problem() {
        // Once this has kept the form from being sent, it is shown as the field's error.
        if field.error.is_none() {
            notes.push(Line::new(problem.to_string(), Tone::Warn));
        }
        return notes;
    }
    if let Some(input) = field.text_input()
        && !text_to_show(field, input).is_shown_whole(focused)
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
    match field.value() {
        Ok(Some(value)) if could_be_misread(field, &value) => {
            notes.push(what_is_sent(field, &value))
        }
        Ok(_) => {}
        Err(_) => notes.extend(boolean_or_text_question(field)),
    }
    notes
}

pub fn checkbox(checked: bool, focused: bool) -> Line {
    let mark = if checked { "x" } else { " " };
    let tone = if focused { Tone::Cursor } else { Tone::Good };
    Line::new("[", Tone::Muted)
        .with(mark, tone)
        .with("] ", Tone::Muted)
}

/// For an empty field: what it will send or, if it must be filled in, what it takes.
fn placeholder(field: &Field) -> Option<String> {
    if !field.is_empty() || field.option_search_problem().is_some() {
        return None;
    }
    let input_type = field.text_input().map(|input| input.input_type);
    let words = match (&field.when_empty, input_type) {
        (Some(Value::String(_)), _) => "(empty text)",
        (Some(Value::Array(_)), _) => "(empty list)",
        (Some(_), _) => "(null)",
        (None, Some(InputType::Comment)) => "(optional)",
        (None, _) if !field.required => return Some(left_out(field)),
        (None, Some(InputType::Text)) => "(text)",
        (None, Some(InputType::Number)) => "(a number)",
        (None, Some(InputType::Json)) => "(JSON)",
        (None, Some(InputType::Any)) => "(text, or JSON)",
        (None, None) => return None,
    };
    Some(words.into())
}

/// It names the default, because whatever reads the value may put that back.
fn left_out(field: &Field) -> String {
    let Some(default) = &field.default else {
        return "(left out)".into();
    };
    let default = field.quote(default);
    format!(
        "(left out; its default is {})",
        text::truncate(&default, 60)
    )
}

fn text_to_show(field: &Field, input: &TextInput) -> Editor {
    if field.is_masked() {
        input.editor.masked()
    } else if input.input_type == InputType::Text {
        input.editor.with_spaces_marked()
    } else {
        input.editor.clone()
    }
}

fn boolean_or_text_question(field: &Field) -> Option<Line> {
    let input = field.text_input()?;
    let boolean = input.possible_boolean()?;
    if field.is_masked() {
        return None;
    }
    let text = Value::from(input.editor.text.as_str());
    let question = format!("is this the boolean {boolean}, or the text {text}?");
    Some(Line::new(question, Tone::Warn))
}

/// Whether a person could look at the field and expect it to send something other than `value`.
fn could_be_misread(field: &Field, value: &Value) -> bool {
    match &field.kind {
        Kind::Text(input) => text_could_be_misread(field, input, value),
        Kind::Choice { choice, options } => label_hides_value(choice, options),
        Kind::Checklist(checklist) => {
            checklist.options.len() > MAX_OPTIONS_SHOWN || !checklist.is_in_listed_order()
        }
        Kind::Object(_) => !field.has_children(),
        _ => false,
    }
}

fn text_could_be_misread(field: &Field, input: &TextInput, value: &Value) -> bool {
    let typed = &input.editor.text;
    let without_spaces = |text: &str| text.split_whitespace().collect::<String>();
    match input.input_type {
        InputType::Any => true,
        InputType::Comment => false,
        // Text in brackets looks like a placeholder.
        InputType::Text => !field.is_masked() && typed.starts_with('(') && typed.ends_with(')'),
        InputType::Json if field.is_masked() => true,
        // Parsing can change a number's spelling or an escape, and drops a key that is there twice.
        InputType::Number | InputType::Json => {
            without_spaces(typed) != without_spaces(&value.to_string())
        }
    }
}

/// Whether the chosen option shows a title in place of its value, or is too long to show.
fn label_hides_value(choice: &Choice, options: &[Field]) -> bool {
    let Some(index) = choice.chosen else {
        return false;
    };
    let Some(value) = options[index].fixed_value() else {
        return false;
    };
    let label = &choice.search.labels[index];
    // Only an option with a schema of its own can have a title.
    let may_have_title = !options[index].schema.subschemas.is_empty();
    label.len() > MAX_LINE_BYTES || (may_have_title && value != label.as_str())
}

fn what_is_sent(field: &Field, value: &Value) -> Line {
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
    let mut line = Line::new(text::head(&json, MAX_LINE_BYTES), Tone::Text);
    if json.len() > MAX_LINE_BYTES {
        let size = text::size(json.len() as u64);
        line.push(&format!("… too long to show whole: {size}"), Tone::Warn);
    }
    line
}

fn choice_line(choice: &Choice) -> Line {
    let centre = choice.chosen.or_else(|| choice.search.first_match());
    let show_option = |index, label: &str| {
        if choice.chosen == Some(index) {
            Line::new("● ", Tone::Good).with(label, Tone::Strong)
        } else {
            Line::new("○ ", Tone::Muted).with(label, Tone::Text)
        }
    };
    options_line(&choice.search.labels, centre.unwrap_or(0), show_option)
}

fn checklist_line(checklist: &Checklist, focused: bool) -> Line {
    let show_option = |index, label: &str| {
        let checked = checklist.checked.contains(&index);
        let has_cursor = focused && index == checklist.cursor;
        checkbox(checked, has_cursor).with(label, Tone::Text)
    };
    options_line(&checklist.search.labels, checklist.cursor, show_option)
}

/// The options round the one at `centre`, side by side.
fn options_line(
    labels: &[String],
    centre: usize,
    show_option: impl Fn(usize, &str) -> Line,
) -> Line {
    let count = labels.len();
    let latest_first = count.saturating_sub(MAX_OPTIONS_SHOWN);
    let first = centre
        .saturating_sub(MAX_OPTIONS_SHOWN / 2)
        .min(latest_first);
    let mut line = Line::default();
    for (index, label) in labels
        .iter()
        .enumerate()
        .skip(first)
        .take(MAX_OPTIONS_SHOWN)
    {
        if index > first {
            line.push("  ", Tone::Text);
        }
        // No-break spaces keep each option whole when the line wraps.
        for (text, tone) in show_option(index, label).spans() {
            line.push(&text.replace(' ', "\u{a0}"), *tone);
        }
    }
    if count > MAX_OPTIONS_SHOWN {
        line.push(&format!("  …\u{a0}{count}\u{a0}in\u{a0}all"), Tone::Muted);
    }
    line
}
