//! A file's text with an index of its rows, so that only the rows on screen are ever styled.
//!
//! A row here is usually a line of the file. A very long line is split into several, and so is a
//! progress line that redraws itself with carriage returns. Such rows share one line number.

use std::ops::Range;

use regex::Regex;

use super::direction::Direction;
use super::line::{Line, split_long_line};
use super::patch::{self, ChangedFile};
use super::styles::Styles;
use super::{diff, syntax};
use crate::console::theme::Tone;
use crate::model::text;

/// Rows get their syntax colours this many at a time.
pub const HIGHLIGHT_BLOCK: usize = 100;
/// The parser starts this many rows before a block, to learn whether the block opens inside a
/// comment or a string.
const HIGHLIGHT_CONTEXT: usize = 100;
/// A file with one of these extensions, or with none, is taken to be what a program printed.
const OUTPUT_EXTENSIONS: [&str; 5] = ["log", "txt", "out", "err", "output"];
/// A regex can only search forward, so a backward search goes through chunks of this many rows.
const BACKWARD_SEARCH_ROWS: usize = 1_024;
/// A search reads this far past its last row, for a match that spans two pieces of a long line.
const SEARCH_OVERLAP_BYTES: usize = 256;

#[derive(Debug, Default)]
pub struct TextFile {
    pub name: String,
    pub text: String,
    styles: Styles,
    /// The byte offset of each row.
    row_starts: Vec<u32>,
    /// The rows that only continue a line, in order.
    continuations: Vec<u32>,
    breaks: RowBreaks,
    /// If the text is a diff, the files that it changes.
    pub diff_files: Option<Vec<ChangedFile>>,
    diff_roles: patch::Roles,
}

/// What ends a row.
#[derive(Clone, Copy, Debug, Default)]
enum RowBreaks {
    #[default]
    LineFeeds,
    CarriageReturnsToo,
}

impl RowBreaks {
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

impl TextFile {
    /// Shows every character as it is, with a mark for each control.
    pub fn verbatim(name: &str, text: String) -> Self {
        let mut file = Self::unindexed(name, text, Styles::default());
        file.index_rows(RowBreaks::LineFeeds);
        file
    }

    /// A copy with its style codes applied, and a row for each state of a progress line. `None` if
    /// the text has neither.
    pub fn as_program_output(&self) -> Option<Self> {
        let has_codes = text::style_codes(&self.text).next().is_some();
        // In a diff or a script, a row that starts after a carriage return could be mistaken for a
        // line of its own.
        let may_have_progress = !self.is_diff() && !self.is_source_code();
        let has_progress = may_have_progress && has_lone_carriage_return(&self.text);
        if !has_codes && !has_progress {
            return None;
        }
        let (text, styles) = Styles::extract(&self.text);
        let mut file = Self::unindexed(&self.name, text, styles);
        // A coloured diff is only known for a diff now that its codes are gone.
        if may_have_progress && !file.is_diff() {
            file.index_rows(RowBreaks::CarriageReturnsToo);
        } else {
            file.index_rows(RowBreaks::LineFeeds);
        }
        Some(file)
    }

    pub fn is_diff(&self) -> bool {
        self.diff_files.is_some()
    }

    fn is_source_code(&self) -> bool {
        if self.text.starts_with("#!") {
            return true;
        }
        let Some(extension) = std::path::Path::new(&self.name).extension() else {
            return false;
        };
        let extension = extension.to_string_lossy().to_lowercase();
        !OUTPUT_EXTENSIONS.contains(&extension.as_str())
    }

    fn unindexed(name: &str, text: String, styles: Styles) -> Self {
        let mut file = Self {
            name: name.into(),
            text,
            styles,
            ..Self::default()
        };
        if patch::looks_like_diff(name, &file.text)
            && let Some(patch) = patch::scan(&file.text)
        {
            file.diff_files = Some(patch.files);
            file.diff_roles = patch.roles;
        }
        file
    }

    fn index_rows(&mut self, breaks: RowBreaks) {
        let segments: Box<dyn Iterator<Item = &str>> = match breaks {
            RowBreaks::LineFeeds => Box::new(self.text.split_inclusive('\n')),
            RowBreaks::CarriageReturnsToo => Box::new(text::rows(&self.text)),
        };
        let mut start = 0;
        let mut continues_line = false;
        for segment in segments {
            let length = breaks.without_ending(segment).len();
            for piece in split_long_line(&self.text, start..start + length) {
                if continues_line {
                    self.continuations.push(self.row_starts.len() as u32);
                }
                self.row_starts.push(piece.start as u32);
                continues_line = true;
            }
            let ending = &segment[length..];
            continues_line = !ending.contains('\n');
            start += segment.len();
        }
        self.breaks = breaks;
    }

    pub fn row_count(&self) -> usize {
        self.row_starts.len()
    }

    /// The row as it is shown. `highlighted` is its text with syntax colours, if those are known.
    pub fn styled_row(&self, row: usize, highlighted: Option<&Line>) -> Line {
        if let Some(files) = &self.diff_files {
            return self.diff_row(row, files);
        }
        let text = match highlighted {
            Some(line) => line.clone(),
            None => {
                let start = self.offset(row);
                let end = start + self.row_text(row).len();
                self.styles.line(&self.text, start..end, Tone::Text)
            }
        };
        self.gutter(row).before(text)
    }

    /// The first row of each file also says how many lines that file gains and loses.
    fn diff_row(&self, row: usize, files: &[ChangedFile]) -> Line {
        let line = self
            .diff_roles
            .colour(self.line_index(row), self.row_with_ending(row));
        let Ok(index) = files.binary_search_by_key(&self.offset(row), |file| file.header.start)
        else {
            return line;
        };
        let file = &files[index];
        if !file.has_hunks {
            return line;
        }
        line.with("  ", Tone::Text)
            .then(diff::counts(file.added, file.removed))
    }

    /// The line number, or spaces on a row that continues a line.
    fn gutter(&self, row: usize) -> Line {
        let line_count = self.row_count() - self.continuations.len();
        let digits = line_count.to_string().len().max(2);
        let continues_line = self.continuations.binary_search(&(row as u32)).is_ok();
        let number = if continues_line {
            String::new()
        } else {
            (self.line_index(row) + 1).to_string()
        };
        Line::new(format!("{number:>digits$} "), Tone::Muted)
    }

    /// The row at which each file of a diff starts.
    pub fn diff_file_starts(&self) -> impl Iterator<Item = usize> {
        let files = self.diff_files.iter().flatten();
        files.map(|file| self.row_at(file.header.start))
    }

    /// The rows of one block, with syntax colours. This is slow. The result is empty if the
    /// language is unknown, or if the text has colours of its own.
    pub fn highlight(&self, block: usize) -> Vec<Line> {
        if !self.styles.is_empty() {
            return Vec::new();
        }
        let start = (block * HIGHLIGHT_BLOCK).min(self.row_count());
        let end = (start + HIGHLIGHT_BLOCK).min(self.row_count());
        let context_start = start.saturating_sub(HIGHLIGHT_CONTEXT);
        let rows = (context_start..end).map(|row| self.row_text(row));
        let first_line = text::head(self.text.lines().next().unwrap_or_default(), 200);
        match syntax::highlight_file(&self.name, first_line, rows) {
            Some(mut lines) => lines.split_off(start - context_start),
            None => Vec::new(),
        }
    }

    /// The first of `rows` that has a match, going in `direction`.
    pub fn find(&self, pattern: &Regex, rows: Range<usize>, direction: Direction) -> Option<usize> {
        if direction == Direction::Forward {
            return self.find_in_chunk(pattern, rows, direction);
        }
        let chunk_starts = rows.clone().step_by(BACKWARD_SEARCH_ROWS);
        chunk_starts.rev().find_map(|start| {
            let end = rows.end.min(start + BACKWARD_SEARCH_ROWS);
            self.find_in_chunk(pattern, start..end, direction)
        })
    }

    fn find_in_chunk(
        &self,
        pattern: &Regex,
        rows: Range<usize>,
        direction: Direction,
    ) -> Option<usize> {
        let start = self.offset(rows.start);
        let end = self.offset(rows.end);
        let searched = &self.text[start..self.text.ceil_char_boundary(end + SEARCH_OVERLAP_BYTES)];
        let offsets = pattern
            .find_iter(searched)
            .map(|found| start + found.start())
            .take_while(|offset| *offset < end);
        Some(self.row_at(direction.first_of(offsets)?))
    }

    /// Which line of the file the row belongs to, counted from 0.
    fn line_index(&self, row: usize) -> usize {
        row - self
            .continuations
            .partition_point(|other| *other as usize <= row)
    }

    fn row_text(&self, row: usize) -> &str {
        self.breaks.without_ending(self.row_with_ending(row))
    }

    fn row_with_ending(&self, row: usize) -> &str {
        &self.text[self.offset(row)..self.offset(row + 1)]
    }

    fn row_at(&self, offset: usize) -> usize {
        self.row_starts
            .partition_point(|start| *start as usize <= offset)
            - 1
    }

    /// Past the last row, this is the end of the text.
    fn offset(&self, row: usize) -> usize {
        self.row_starts
            .get(row)
            .map_or(self.text.len(), |start| *start as usize)
    }
}

fn has_lone_carriage_return(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b'\r', bytes).any(|at| bytes.get(at + 1) != Some(&b'\n'))
}
