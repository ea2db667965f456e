//! Reads a value off a form's lines, as a person would. It knows nothing of the form's state.

use serde_json::{Value, json};

use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::schema::MASK;

/// Stands for a value that the screen said it could not show whole.
const TOO_LONG: &str = "too long to show whole";

/// A label, and all that is written beside and under it.
#[derive(Default)]
struct Row {
    indent: usize,
    label: String,
    text: String,
    notes: Vec<String>,
}

/// `name` is the label of the whole value. Names are as [`super::schemas`] makes them.
pub fn read(name: &str, lines: &[Line]) -> Value {
    let mut rows = rows(lines);
    // An object's or a tuple's fields may stand with no heading.
    if rows.first().is_none_or(|row| row.label != name) {
        rows.insert(0, Row::default());
    }
    value(name, &rows).unwrap_or_else(|| "nothing".into())
}

/// Equal, but for what the screen masked or said was too long.
pub fn agrees(shown: &Value, sent: &Value) -> bool {
    match (shown, sent) {
        _ if shown == TOO_LONG => {
            let written = sent
                .as_str()
                .map_or_else(|| format!("{sent:#}"), String::from);
            written.len() > 200 || written.split('\n').count() > 10
        }
        (Value::String(dots), Value::String(secret)) if dots.starts_with('•') => {
            dots == MASK || dots.chars().count() == secret.chars().count()
        }
        (Value::Array(shown), Value::Array(sent)) => {
            shown.len() == sent.len()
                && shown
                    .iter()
                    .zip(sent)
                    .all(|(shown, sent)| agrees(shown, sent))
        }
        (Value::Object(shown), Value::Object(sent)) => {
            let has_match = |(key, shown)| sent.get(key).is_some_and(|sent| agrees(shown, sent));
            shown.len() == sent.len() && shown.iter().all(has_match)
        }
        _ => shown == sent,
    }
}

fn rows(lines: &[Line]) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for line in lines {
        let text = line.text().replace('▌', " ");
        let written = text.trim_matches(' ');
        let label = line
            .spans()
            .iter()
            .find(|(_, tone)| matches!(tone, Tone::Label | Tone::Key));
        if written.starts_with("+ add an item") {
            continue;
        } else if let Some((label, _)) = label {
            let beside = written[label.len()..].trim_start_matches('*').trim_start();
            let indent = text.len() - text.trim_start().len();
            rows.push(Row {
                indent,
                label: label.clone(),
                text: beside.into(),
                notes: Vec::new(),
            });
        } else if let Some(row) = rows.last_mut() {
            match written.strip_prefix('┆') {
                Some(more) => row.text += &format!("\n{}", more.strip_prefix(' ').unwrap_or(more)),
                None => row.notes.push(written.into()),
            }
        }
    }
    rows
}

/// The value of the first row, whose children are the rest. `None` is "left out".
fn value(name: &str, rows: &[Row]) -> Option<Value> {
    let Row { text, notes, .. } = &rows[0];
    if let Some(said) = notes.iter().find_map(|note| note.strip_prefix("sends ")) {
        return Some(quoted(said.splitn(3, ' ').last()?));
    }
    if notes.iter().any(|note| note.starts_with(TOO_LONG)) {
        return Some(TOO_LONG.into());
    }
    if notes.iter().any(|note| note == "as JSON") {
        return Some(quoted(text));
    }
    let settled = text
        .strip_suffix("  (fixed)")
        .or(text.strip_suffix("  (read-only)"));
    // Typed text has its placeholder alone. Options and boxes have it after them.
    let is_placeholder = |words: &str| {
        if name.starts_with('s') {
            text.starts_with(words)
        } else {
            text.contains(words)
        }
    };
    let is_only = |words: &str| is_placeholder(words) && (!name.starts_with('s') || text == words);
    if is_placeholder("(left out") {
        return None;
    }
    let blanks = [
        ("(null)", json!(null)),
        ("(empty text)", json!("")),
        ("(empty list)", json!([])),
    ];
    if let Some((_, blank)) = blanks
        .into_iter()
        .find(|(words, _)| settled.is_none() && is_only(words))
    {
        return Some(blank);
    }
    if let Some(json) = settled {
        return Some(quoted(json));
    }
    let (kind, rest) = name.split_at(1);
    let marked = |mark| {
        text.split("  ")
            .filter_map(move |option| option.strip_prefix(mark))
    };
    Some(match kind {
        "s" => text.replace('␣', " ").replace('␉', "\t").into(),
        "n" => quoted(text),
        "b" | "e" | "m" => option(kind, marked("●\u{a0}").next()?),
        "l" if !text.is_empty() => marked("[x]\u{a0}")
            .map(|label| option(&rest[..1], label))
            .collect(),
        "l" | "y" => children(rows)
            .filter_map(|item| value(rest, item))
            .collect(),
        "o" | "u" => children(rows)
            .filter_map(|field| Some((&field[0].label, value(&field[0].label, field)?)))
            .collect(),
        _ => format!("unexplained: {text}").into(),
    })
}

/// The rows of each child of the first row.
fn children(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    rows[1..].chunk_by(|_, next| next.indent > rows[1].indent)
}

fn option(kind: &str, label: &str) -> Value {
    let label = label.replace('\u{a0}', " ");
    match kind {
        "b" => (label == "yes").into(),
        "e" => label.into(),
        _ => quoted(&label),
    }
}

fn quoted(json: &str) -> Value {
    if json.contains(TOO_LONG) {
        return TOO_LONG.into();
    }
    json.parse().unwrap_or_else(|_| json.into())
}
