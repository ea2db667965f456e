//! A file's text, indexed by line, so that only the lines on screen are ever styled.

use std::ops::Range;

use regex::Regex;

use super::line::pieces;
use super::styles::Styles;
use super::{Line, diff, patch, syntax};
use crate::console::theme::Tone;
use crate::model::text;

/// Lines are coloured this many at a time.
pub const HIGHLIGHT_BLOCK: usize = 100;
/// How far before a block the parser starts, to learn whether the block opens inside a comment or string.
const RUN_UP: usize = 100;
/// With one of these, or with none, a file is taken for what a program printed.
const OUTPUT_EXTENSIONS: [&str; 5] = ["log", "txt", "out", "err", "output"];

#[derive(Debug, Default)]
pub struct Plain {
    pub name: String,
    pub text: String,
    styles: Styles,
    /// Where each row starts. A row is a line, a state of a progress line, or a piece of a long line.
    starts: Vec<u32>,
    /// The rows that only continue a line.
    continued: Vec<u32>,
    breaks: Breaks,
    /// Set for a diff.
    pub files: Option<Vec<patch::File>>,
    roles: patch::Roles,
}

/// What ends a row.
#[derive(Clone, Copy, Debug, Default)]
enum Breaks {
    #[default]
    LineFeeds,
    CarriageReturnsToo,
}

impl Breaks {
    fn without_ending(self, row: &str) -> &str {
        match self {
            Self::LineFeeds => row
                .strip_suffix("\r\n")
                .or_else(|| row.strip_suffix('\n'))
                .unwrap_or(row),
            Self::CarriageReturnsToo => text::without_ending(row),
        }
    }
}

impl Plain {
    /// Every character as it is, with a mark for each control.
    pub fn written(name: &str, text: String) -> Self {
        let mut plain = Self::unindexed(name, text, Styles::default());
        plain.index(Breaks::LineFeeds);
        plain
    }

    /// With its style codes applied and one progress state a row. `None` if it has neither.
    pub fn as_output(&self) -> Option<Self> {
        let has_codes = text::style_codes(&self.text).next().is_some();
        let is_lone = |at: usize| self.text.as_bytes().get(at + 1) != Some(&b'\n');
        // In a diff or a script, a row that started after a carriage return could pass for a line of its own.
        let is_output = self.files.is_none() && !self.is_code();
        let has_states = is_output && memchr::memchr_iter(b'\r', self.text.as_bytes()).any(is_lone);
        if !has_codes && !has_states {
            return None;
        }
        let (text, styles) = Styles::take_from(&self.text);
        let mut plain = Self::unindexed(&self.name, text, styles);
        plain.index(if plain.files.is_some() || !is_output {
            Breaks::LineFeeds
        } else {
            Breaks::CarriageReturnsToo
        });
        Some(plain)
    }

    fn is_code(&self) -> bool {
        let extension = std::path::Path::new(&self.name)
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase());
        self.text.starts_with("#!")
            || extension.is_some_and(|extension| !OUTPUT_EXTENSIONS.contains(&extension.as_str()))
    }

    fn unindexed(name: &str, text: String, styles: Styles) -> Self {
        let scanned = if patch::looks_like(name, &text) {
            patch::scan(&text)
        } else {
            None
        };
        let (files, roles) = scanned.unzip();
        Self {
            name: name.into(),
            text,
            styles,
            files,
            roles: roles.unwrap_or_default(),
            ..Self::default()
        }
    }

    fn index(&mut self, breaks: Breaks) {
        let rows: Box<dyn Iterator<Item = &str>> = match breaks {
            Breaks::LineFeeds => Box::new(self.text.split_inclusive('\n')),
            Breaks::CarriageReturnsToo => Box::new(text::rows(&self.text)),
        };
        let mut start = 0;
        let mut continues = false;
        for row in rows {
            let words = breaks.without_ending(row);
            for piece in pieces(&self.text, start..start + words.len()) {
                if continues {
                    self.continued.push(self.starts.len() as u32);
                }
                self.starts.push(piece.start as u32);
                continues = true;
            }
            continues = !row[words.len()..].contains('\n');
            start += row.len();
        }
        self.breaks = breaks;
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// The row with its line's number, using `coloured` if its block has been highlighted.
    pub fn line(&self, at: usize, coloured: Option<&Line>) -> Line {
        let number = at - self.continued.partition_point(|row| *row as usize <= at);
        if let Some(files) = &self.files {
            let line = self.roles.colour(number, self.with_ending(at));
            let titled = files
                .binary_search_by_key(&self.offset(at), |file| file.header.start)
                .ok();
            return match titled
                .map(|index| &files[index])
                .filter(|file| file.has_hunks)
            {
                Some(file) => line
                    .with("  ", Tone::Text)
                    .then(diff::counts(file.added, file.removed)),
                None => line,
            };
        }
        let digits = (self.len() - self.continued.len()).to_string().len().max(2);
        let label = if self.continues(at) {
            String::new()
        } else {
            (number + 1).to_string()
        };
        let range = self.offset(at)..self.offset(at) + self.raw(at).len();
        let text = coloured
            .cloned()
            .unwrap_or_else(|| self.styles.line(&self.text, range, Tone::Text));
        Line::new(format!("{label:>digits$} "), Tone::Muted).before(text)
    }

    /// The row at which each file of a diff starts.
    pub fn file_starts(&self) -> impl Iterator<Item = usize> {
        self.files
            .iter()
            .flatten()
            .map(|file| self.row_at(file.header.start))
    }

    /// Slow. Empty if the language is unknown, or the text has colours of its own.
    pub fn highlight(&self, block: usize) -> Vec<Line> {
        if !self.styles.is_empty() {
            return Vec::new();
        }
        let first = (block * HIGHLIGHT_BLOCK).min(self.len());
        let from = first.saturating_sub(RUN_UP);
        let lines = (from..(first + HIGHLIGHT_BLOCK).min(self.len())).map(|at| self.raw(at));
        let opening = text::head(self.text.lines().next().unwrap_or_default(), 200);
        syntax::file(&self.name, opening, lines)
            .map(|mut lines| lines.split_off(first - from))
            .unwrap_or_default()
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
            Some(self.row_at(offset))
        };
        if !backward {
            return within(lines);
        }
        lines
            .clone()
            .step_by(STRIDE)
            .rev()
            .find_map(|start| within(start..lines.end.min(start + STRIDE)))
    }

    fn raw(&self, at: usize) -> &str {
        self.breaks.without_ending(self.with_ending(at))
    }

    fn with_ending(&self, at: usize) -> &str {
        &self.text[self.offset(at)..self.offset(at + 1)]
    }

    fn row_at(&self, offset: usize) -> usize {
        self.starts
            .partition_point(|start| *start as usize <= offset)
            - 1
    }

    fn offset(&self, at: usize) -> usize {
        self.starts
            .get(at)
            .map_or(self.text.len(), |start| *start as usize)
    }

    fn continues(&self, at: usize) -> bool {
        self.continued.binary_search(&(at as u32)).is_ok()
    }
}
