//! A file's text, indexed by line, so that only the lines on screen are ever styled.

use std::ops::Range;

use regex::Regex;

use super::line::LONGEST;
use super::{Line, diff, syntax};
use crate::console::theme::Tone;

/// Lines are coloured this many at a time.
pub const HIGHLIGHT_BLOCK: usize = 100;
/// How far before a block the parser starts, to learn whether the block opens inside a comment or string.
const RUN_UP: usize = 100;

#[derive(Debug, Default)]
pub struct Plain {
    pub name: String,
    pub text: String,
    starts: Vec<u32>,
    /// The places that only continue an over-long line.
    continued: Vec<u32>,
    /// Set for a diff.
    pub files: Option<Vec<diff::File>>,
}

impl Plain {
    pub fn new(name: &str, text: String) -> Self {
        let (mut starts, mut continued) = (Vec::new(), Vec::new());
        let mut start = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        for end in memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1).chain([text.len()]) {
            while start < end {
                starts.push(start as u32);
                start = if end - start > LONGEST + 2 { text.floor_char_boundary(start + LONGEST) } else { end };
                continued.extend((start < end).then_some(starts.len() as u32));
            }
        }
        let mut plain = Self { name: name.into(), text, starts, continued, files: None };
        if diff::looks_like(&name.to_lowercase(), &plain.text) {
            plain.files =
                Some(diff::files((0..plain.len()).filter(|at| !plain.continues(*at)).map(|at| (at, plain.raw(at)))));
        }
        plain
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// The line with its number, using `coloured` if its block has been highlighted.
    pub fn line(&self, at: usize, coloured: Option<&Line>) -> Line {
        if let Some(files) = &self.files {
            let file = files[..files.partition_point(|file| file.header.start <= at)].last();
            let tone = match file {
                Some(file) if file.header.start == at => {
                    return Line::new(self.raw(at), Tone::Heading)
                        .with("  ", Tone::Text)
                        .then(diff::counts(file.added, file.removed));
                }
                Some(file) if file.header.contains(&at) => Tone::Muted,
                _ => diff::tone(self.raw((0..=at).rev().find(|at| !self.continues(*at)).unwrap_or(0))),
            };
            return Line::new(self.raw(at), tone);
        }
        let digits = (self.len() - self.continued.len()).to_string().len().max(2);
        let number = if self.continues(at) {
            String::new()
        } else {
            (at + 1 - self.continued.partition_point(|place| (*place as usize) < at)).to_string()
        };
        let text = coloured.cloned().unwrap_or_else(|| Line::new(self.raw(at), Tone::Text));
        Line::new(format!("{number:>digits$} "), Tone::Muted).before(text)
    }

    /// Slow. Empty if the language is unknown.
    pub fn highlight(&self, block: usize) -> Vec<Line> {
        let first = (block * HIGHLIGHT_BLOCK).min(self.len());
        let from = first.saturating_sub(RUN_UP);
        let lines = (from..(first + HIGHLIGHT_BLOCK).min(self.len())).map(|at| self.raw(at));
        let opening = crate::model::text::head(self.text.lines().next().unwrap_or_default(), 200);
        syntax::file(&self.name, opening, lines).map(|mut lines| lines.split_off(first - from)).unwrap_or_default()
    }

    /// The first, or last, of these lines that has a match.
    pub fn find(&self, pattern: &Regex, lines: Range<usize>, backward: bool) -> Option<usize> {
        const STRIDE: usize = 1_024;
        let within = |lines: Range<usize>| {
            let (from, to) = (self.offset(lines.start), self.offset(lines.end));
            // A little past the end, for a match that straddles the pieces of a long line.
            let mut found = pattern
                .find_iter(&self.text[from..self.text.ceil_char_boundary(to + 256)])
                .map(|found| from + found.start())
                .take_while(|at| *at < to);
            let offset = if backward { found.last() } else { found.next() }?;
            Some(self.starts.partition_point(|start| *start as usize <= offset) - 1)
        };
        match backward {
            true => lines.clone().step_by(STRIDE).rev().find_map(|start| within(start..lines.end.min(start + STRIDE))),
            false => within(lines),
        }
    }

    fn raw(&self, at: usize) -> &str {
        let line = &self.text[self.offset(at)..self.offset(at + 1)];
        line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')).unwrap_or(line)
    }

    fn offset(&self, at: usize) -> usize {
        self.starts.get(at).map_or(self.text.len(), |start| *start as usize)
    }

    fn continues(&self, at: usize) -> bool {
        self.continued.binary_search(&(at as u32)).is_ok()
    }
}
