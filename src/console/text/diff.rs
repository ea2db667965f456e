//! Colouring the changes in a diff, so that two different lines never look the same.

use std::collections::HashMap;

use super::Line;
use super::line::pieces;
use crate::console::theme::Tone;
use crate::model::text;

const NO_BREAK_SPACE: char = '\u{a0}';

pub fn counts(added: usize, removed: usize) -> Line {
    Line::new(format!("+{added}"), Tone::Added).with(format!(" -{removed}"), Tone::Removed)
}

/// Colours hunks such as [`text::diff`] makes. A carriage return is a mark, since a program would not start a line there.
///
/// Style codes are dropped, except from lines that differ in nothing else.
pub fn coloured(diff: &str, indent: usize) -> impl Iterator<Item = Line> {
    let mut spellings: HashMap<_, Vec<&str>> = HashMap::new();
    for content in diff
        .split_inclusive('\n')
        .filter_map(|row| row.strip_prefix(['+', '-']))
    {
        let seen = spellings.entry(text::without_styles(content)).or_default();
        if seen.len() < 2 && !seen.contains(&content) {
            seen.push(content);
        }
    }
    diff.split_inclusive('\n').flat_map(move |row| {
        let content = row.strip_prefix(['+', '-']);
        let spelt = content.and_then(|content| spellings.get(&text::without_styles(content)));
        let has_twin = spelt.is_some_and(|seen| seen.len() > 1);
        let row = if has_twin {
            row.into()
        } else {
            text::without_styles(row)
        };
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
    // The carriage return of a line ending is part of a change.
    let row = row
        .strip_suffix('\n')
        .filter(|_| is_change)
        .unwrap_or(text::without_ending(row));
    let show = |piece: &str| {
        if is_change {
            changed(piece, tone)
        } else {
            Line::new(piece, tone).hang_at(1)
        }
    };
    pieces(row, 0..row.len())
        .map(|piece| Line::default().pad(indent).before(show(&row[piece])))
        .collect()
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
