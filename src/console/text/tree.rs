//! JSON as an indented tree.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::line::pieces;
use super::{Line, lines};
use crate::console::theme::Tone;

const WIDEST_KEY: usize = 22;

/// At most about `most` lines, and then a line that says so.
pub fn tree(value: &Value, indent: usize, most: usize) -> Vec<Line> {
    let mut out = Vec::new();
    let lead = Line::default().pad(indent);
    match value {
        Value::Object(_) | Value::Array(_) if !is_leaf(value) => branch(value, indent, most, &mut out),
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
    let keys = value.as_object().into_iter().flatten().filter(|(_, item)| is_leaf(item));
    let width = keys.map(|(key, _)| key.width()).max().unwrap_or(0).min(WIDEST_KEY);
    let members = value.as_object().into_iter().flatten().map(|(key, item)| (Some(key), item));
    for (key, item) in members.chain(value.as_array().into_iter().flatten().map(|item| (None, item))) {
        match key {
            _ if out.len() > most => return,
            Some(key) if is_leaf(item) => {
                leaf(lead().with(key, Tone::Label).pad(indent + width).with("  ", Tone::Text), item, out)
            }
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
        // Quoted where it could pass for another type, so that colour is not the only sign.
        Value::String(text)
            if text.trim().is_empty() || (text.len() < 64 && serde_json::from_str::<Value>(text).is_ok()) =>
        {
            (&value.to_string(), Tone::String)
        }
        Value::String(text) => (text, Tone::Text),
        Value::Number(_) => (&value.to_string(), Tone::Number),
        Value::Bool(_) => (&value.to_string(), Tone::Keyword),
        _ => (&value.to_string(), Tone::Muted),
    };
    let first = text.lines().flat_map(pieces).next().unwrap_or_default();
    out.push(lead.hang().with(first, tone));
    out.extend(lines(&under, text, tone).skip(1));
}
