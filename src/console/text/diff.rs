//! Making a diff, and colouring its changes so that two different lines never look the same.

use std::collections::HashMap;
use std::time::Duration;

use super::Line;
use super::line::pieces;
use crate::console::theme::Tone;
use crate::model::text;

const NO_BREAK_SPACE: char = '\u{a0}';

pub fn counts(added: usize, removed: usize) -> Line {
    Line::new(format!("+{added}"), Tone::Added).with(format!(" -{removed}"), Tone::Removed)
}

pub fn between(old: &str, new: &str) -> String {
    let diff = similar::TextDiff::configure().timeout(Duration::from_millis(500)).diff_lines(old, new);
    let ending_changed = old.ends_with('\n') != new.ends_with('\n');
    diff.unified_diff().context_radius(2).missing_newline_hint(ending_changed).to_string()
}

/// Colours hunks such as [`between`] makes, in which each state of a progress line has its own sign.
///
/// Style codes are dropped, except from lines that differ in nothing else.
pub fn coloured(diff: &str, indent: usize) -> impl Iterator<Item = Line> {
    let mut spellings: HashMap<_, Vec<&str>> = HashMap::new();
    for content in text::rows(diff).filter_map(|row| row.strip_prefix(['+', '-'])) {
        let seen = spellings.entry(text::without_styles(content)).or_default();
        if seen.len() < 2 && !seen.contains(&content) {
            seen.push(content);
        }
    }
    text::rows(diff).flat_map(move |row| {
        let content = row.strip_prefix(['+', '-']);
        let spelt = content.and_then(|content| spellings.get(&text::without_styles(content)));
        let has_twin = spelt.is_some_and(|seen| seen.len() > 1);
        let row = if has_twin { row.into() } else { text::without_styles(row) };
        hunk_lines(&row, indent)
    })
}

fn hunk_lines(row: &str, indent: usize) -> Vec<Line> {
    let tone = match row.as_bytes() {
        [b'+', ..] => Tone::Added,
        [b'-', ..] => Tone::Removed,
        [b'@', b'@', ..] => Tone::Hunk,
        _ => Tone::Text,
    };
    let is_change = matches!(tone, Tone::Added | Tone::Removed);
    // The carriage return of a line ending is part of a change. That of a progress line is not.
    let row = row.strip_suffix('\n').filter(|_| is_change).unwrap_or(text::without_ending(row));
    let show = |piece: &str| if is_change { changed(piece, tone) } else { Line::new(piece, tone).hang_at(1) };
    pieces(row, 0..row.len()).map(|piece| Line::default().pad(indent).before(show(&row[piece]))).collect()
}

/// An added or removed line, with marks for the white space that could be all that changed.
pub fn changed(line: &str, tone: Tone) -> Line {
    let words_end = line.trim_end().len();
    let mut out = Line::default();
    let mut copied = 0;
    for (at, space) in line.match_indices([' ', '\t', NO_BREAK_SPACE]) {
        let mark = match space {
            " " if at < words_end => continue,
            " " => "·",
            "\t" => "→   ",
            _ => "⍽",
        };
        out.push(&line[copied..at], tone);
        out.push(mark, Tone::Muted);
        copied = at + space.len();
    }
    // Indented, so that the start of a wrapped row cannot pass for a sign.
    out.with(&line[copied..], tone).hang_at(1)
}
