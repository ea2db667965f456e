//! The few lines under a field that say how its value was changed.

use std::time::Duration;

use serde_json::Value;
use similar::{DiffTag, TextDiff};
use unicode_width::UnicodeWidthStr;

use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text;

/// The most lines that one field's changes get.
pub const MAX_LINES: usize = 8;
/// When a change is too long to show, its old and its new side each get this many lines.
const LINES_PER_SIDE: usize = 2;
/// The old and the new value share a line if together they take no more cells than this.
const MAX_INLINE_CELLS: usize = 56;
const MAX_LINE_CELLS: usize = 110;
/// How much of a long line is shown before its first difference.
const CONTEXT_BYTES: usize = 20;
/// This is short because the diff is made again after every key.
const DIFF_TIMEOUT: Duration = Duration::from_millis(50);
const LEFT_OUT: &str = "(left out)";

/// `name` is empty if the change is to the whole of the field.
pub fn describe(name: &str, old: Option<Value>, new: Option<Value>) -> Vec<Line> {
    let heading = Line::new(format!("{name} changed:").trim_start(), Tone::Warn);
    let before = old.as_ref().map_or(LEFT_OUT.into(), Value::to_string);
    let after = new.as_ref().map_or(LEFT_OUT.into(), Value::to_string);
    if before.width() + after.width() <= MAX_INLINE_CELLS {
        let line = heading
            .with(" ", Tone::Text)
            .hang()
            .with(before, Tone::Removed)
            .with(" → ", Tone::Muted)
            .with(after, Tone::Added);
        return vec![line];
    }
    let mut lines = vec![heading];
    lines.extend(match (old, new) {
        (Some(Value::String(old)), Some(Value::String(new))) => changed_lines(&old, &new),
        (old, new) => changed_lines(&indented_json(old), &indented_json(new)),
    });
    lines
}

fn indented_json(value: Option<Value>) -> String {
    match value {
        Some(value) => format!("{value:#}"),
        None => LEFT_OUT.into(),
    }
}

/// Only the lines that differ, since the field above shows the rest.
fn changed_lines(old: &str, new: &str) -> Vec<Line> {
    let old: Vec<_> = old.split('\n').collect();
    let new: Vec<_> = new.split('\n').collect();
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(&old, &new);
    let changes = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
    let mut lines = Vec::new();
    for change in changes.take(MAX_LINES) {
        let removed = &old[change.old_range()];
        let added = &new[change.new_range()];
        lines.extend(one_side("- ", Tone::Removed, removed, added));
        lines.extend(one_side("+ ", Tone::Added, added, removed));
    }
    lines
}

/// Each side has its own limit, so that a long removal leaves room to show what replaced it.
fn one_side(sign: &str, tone: Tone, own: &[&str], other: &[&str]) -> Vec<Line> {
    let all_fit = own.len() + other.len() < MAX_LINES;
    let shown = if all_fit { own.len() } else { LINES_PER_SIDE };
    let mut lines = Vec::new();
    for (index, line) in own.iter().enumerate().take(shown) {
        let counterpart = other.get(index).copied().unwrap_or_default();
        lines.push(
            Line::new(sign, tone)
                .hang()
                .with(excerpt(line, counterpart), tone),
        );
    }
    if own.len() > shown {
        let more = text::count(own.len() - shown, "more line");
        lines.push(Line::new(format!("{sign}… {more}"), tone));
    }
    lines
}

/// The line or, if it is long, the part from just before where it differs from `other`.
fn excerpt(line: &str, other: &str) -> String {
    if line.len().max(other.len()) <= MAX_LINE_CELLS {
        return line.into();
    }
    let pairs = line.bytes().zip(other.bytes());
    let common_prefix = pairs.take_while(|(own, other)| own == other).count();
    let start = line.floor_char_boundary(common_prefix.saturating_sub(CONTEXT_BYTES));
    let dots = if start > 0 { "…" } else { "" };
    format!("{dots}{}", text::truncate(&line[start..], MAX_LINE_CELLS))
}
