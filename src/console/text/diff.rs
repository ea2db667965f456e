//! Unified diffs: their files and counts, their colours, and making one.

use std::time::Duration;

use super::Line;
use super::line::pieces;
use crate::console::theme::Tone;

#[derive(Debug, Default, PartialEq)]
pub struct File {
    pub name: String,
    /// Its header's lines. Inside a hunk, `--- x` is a removed line instead.
    pub header: std::ops::Range<usize>,
    pub added: usize,
    pub removed: usize,
}

pub fn looks_like(name: &str, text: &str) -> bool {
    name.ends_with(".diff")
        || name.ends_with(".patch")
        || text.starts_with("diff --git ")
        || (text.starts_with("--- ") && text.contains("\n+++ "))
}

pub fn tone(line: &str) -> Tone {
    match line.as_bytes() {
        [b'+', ..] => Tone::Added,
        [b'-', ..] => Tone::Removed,
        [b'@', b'@', ..] => Tone::Hunk,
        _ => Tone::Text,
    }
}

/// `lines` gives each line's place and text.
pub fn files<'a>(lines: impl Iterator<Item = (usize, &'a str)>) -> Vec<File> {
    let mut files: Vec<File> = Vec::new();
    // The lines still to come in this hunk: old, new.
    let (mut left, mut in_header) = ((0usize, 0usize), false);
    for (at, line) in lines {
        if line.starts_with("diff ") || (left == (0, 0) && !in_header && line.starts_with("--- ")) {
            files.push(File { header: at..at, ..File::default() });
            (left, in_header) = ((0, 0), true);
        }
        let Some(file) = files.last_mut() else { continue };
        if let Some(ranges) = line.strip_prefix("@@ ") {
            let mut sizes =
                ranges.split(' ').map(|range| range.split_once(',').map_or(1, |(_, size)| size.parse().unwrap_or(0)));
            (left, in_header) = ((sizes.next().unwrap_or(0), sizes.next().unwrap_or(0)), false);
        } else if in_header {
            file.header.end = at + 1;
            let named = line
                .strip_prefix("+++ ")
                .or_else(|| line.strip_prefix("--- "))
                .or_else(|| line.strip_prefix("diff ")?.rsplit(' ').next());
            if let Some(name) = named.and_then(|name| name.split('\t').next()).filter(|name| *name != "/dev/null") {
                file.name = name.strip_prefix("a/").or_else(|| name.strip_prefix("b/")).unwrap_or(name).into();
            }
        } else if !line.starts_with('\\') {
            let (added, removed) = (line.starts_with('+'), line.starts_with('-'));
            (file.added, file.removed) = (file.added + usize::from(added), file.removed + usize::from(removed));
            left = (left.0.saturating_sub(usize::from(!added)), left.1.saturating_sub(usize::from(!removed)));
        }
    }
    files
}

pub fn counts(added: usize, removed: usize) -> Line {
    Line::new(format!("+{added}"), Tone::Added).with(format!(" -{removed}"), Tone::Removed)
}

pub fn coloured(diff: &str, indent: usize) -> impl Iterator<Item = Line> {
    diff.lines()
        .flat_map(move |line| pieces(line).map(move |piece| Line::default().pad(indent).hang().with(piece, tone(line))))
}

pub fn between(old: &str, new: &str) -> String {
    let diff = similar::TextDiff::configure().timeout(Duration::from_millis(500)).diff_lines(old, new);
    diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string()
}
