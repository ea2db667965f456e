//! Colours the changes in a diff, so that two different lines never look the same.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::line::{Line, split_long_line};
use crate::console::theme::Tone;
use crate::model::text;

const NO_BREAK_SPACE: char = '\u{a0}';

/// Such as `+3 -1`.
pub fn counts(added: usize, removed: usize) -> Line {
    Line::new(format!("+{added}"), Tone::Added).with(format!(" -{removed}"), Tone::Removed)
}

/// Colours hunks such as [`text::diff`] makes. A carriage return is shown as a mark and does not
/// start a row, since a program reading the file would not start a line there.
///
/// Style codes are dropped, except from changed lines that differ in nothing else.
pub fn coloured(diff: &str, indent: usize) -> impl Iterator<Item = Line> {
    let need_codes = told_apart_only_by_codes(diff);
    diff.split_inclusive('\n').flat_map(move |line| {
        let keeps_codes = match changed_text(line) {
            Some(changed) => need_codes.contains(&text::without_styles(changed)),
            None => false,
        };
        if keeps_codes {
            colour_line(line, indent)
        } else {
            colour_line(&text::without_styles(line), indent)
        }
    })
}

/// The text after the sign, if the line is added or removed.
fn changed_text(line: &str) -> Option<&str> {
    line.strip_prefix(['+', '-'])
}

/// Each text, without its style codes, that the changed lines have with more than one set of codes.
fn told_apart_only_by_codes(diff: &str) -> HashSet<Cow<'_, str>> {
    let mut first_spellings = HashMap::new();
    let mut ambiguous = HashSet::new();
    for changed in diff.split_inclusive('\n').filter_map(changed_text) {
        let first = first_spellings
            .entry(text::without_styles(changed))
            .or_insert(changed);
        if *first != changed {
            ambiguous.insert(text::without_styles(changed));
        }
    }
    ambiguous
}

/// A very long line becomes several.
fn colour_line(line: &str, indent: usize) -> Vec<Line> {
    let tone = match line.as_bytes() {
        [b'+', ..] => Tone::Added,
        [b'-', ..] => Tone::Removed,
        [b'@', b'@', ..] => Tone::Hunk,
        _ => Tone::Text,
    };
    let is_change = changed_text(line).is_some();
    let line = match line.strip_suffix('\n') {
        // A change keeps the carriage return of its ending, which may be all that changed.
        Some(with_carriage_return) if is_change => with_carriage_return,
        _ => text::without_ending(line),
    };
    let mut out = Vec::new();
    for piece in split_long_line(line, 0..line.len()) {
        let coloured = if is_change {
            changed_line(&line[piece], tone)
        } else {
            Line::new(&line[piece], tone).hang_at(1)
        };
        out.push(Line::indent(indent).before(coloured));
    }
    out
}

/// An added or removed line, with marks for any white space that could be all that changed.
pub fn changed_line(line: &str, tone: Tone) -> Line {
    let trailing_space_start = line.trim_end().len();
    let mut out = Line::default();
    let mut copied = 0;
    for (at, space) in line.match_indices([' ', '\t', NO_BREAK_SPACE]) {
        let mark = match space {
            " " if at < trailing_space_start => continue,
            " " => "·",
            "\t" => "→   ",
            _ => "⍽",
        };
        out.push(&line[copied..at], tone);
        out.push(mark, Tone::Muted);
        copied = at + space.len();
    }
    // Wrapped rows are indented, so that their first character cannot be mistaken for a sign.
    out.with(&line[copied..], tone).hang_at(1)
}
