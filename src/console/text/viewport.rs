//! A place in a document. It names a line, not a distance from the end, so it holds still as text streams in.

use ratatui::layout::Size;
use regex::Regex;
use unicode_width::UnicodeWidthStr;

use super::{Document, Line};

#[derive(Clone, Debug, Default)]
pub struct Viewport {
    /// A line, and a wrapped row of it.
    top: (usize, usize),
    pub left: usize,
    /// Stay at the end.
    pub follow: bool,
    pub no_wrap: bool,
    /// The line of the latest match.
    found: Option<usize>,
}

impl Viewport {
    pub fn following() -> Self {
        Self {
            follow: true,
            ..Self::default()
        }
    }

    /// The first line on screen.
    pub fn line(&self, document: &Document, size: Size) -> usize {
        self.top(document, size).0
    }

    pub fn at_end(&self, document: &Document, size: Size) -> bool {
        self.follow
            || (!self.far_from_end(document, size)
                && self.top(document, size) == self.last_top(document, size))
    }

    pub fn rows(&self, document: &Document, size: Size, search: Option<&Regex>) -> Vec<Line> {
        let (first, skip) = self.top(document, size);
        let rows = (first..document.len()).flat_map(|at| match (document.line(at), search) {
            (line, Some(pattern)) => self.split(&line.with_matches(pattern), size),
            (line, None) => self.split(&line, size),
        });
        rows.skip(skip).take(size.height.into()).collect()
    }

    pub fn scroll(&mut self, document: &Document, size: Size, rows: isize) {
        let (mut line, mut row) = self.top(document, size);
        for _ in 0..rows.unsigned_abs() {
            (line, row) = match (rows > 0, line, row) {
                (true, ..) if row + 1 < self.height(document, line, size) => (line, row + 1),
                (true, ..) => (line + 1, 0),
                (false, 0, 0) => break,
                (false, _, 0) => (line - 1, self.height(document, line - 1, size) - 1),
                (false, ..) => (line, row - 1),
            };
        }
        (self.top, self.follow, self.found) = ((line, row), false, None);
        self.top = self.top(document, size);
    }

    pub fn go_to(&mut self, line: usize) {
        (self.top, self.follow, self.found) = ((line, 0), false, None);
    }

    /// Goes to the next match, round the end if need be. False if there is none.
    pub fn find(
        &mut self,
        document: &Document,
        size: Size,
        pattern: &Regex,
        backward: bool,
    ) -> bool {
        let here = self.found.map_or_else(
            || self.line(document, size),
            |found| found + usize::from(!backward),
        );
        let (before, after) = (0..here.min(document.len()), here..document.len());
        let order = if backward {
            [before, after]
        } else {
            [after, before]
        };
        let Some(line) = order
            .into_iter()
            .find_map(|lines| document.find(pattern, lines, backward))
        else {
            return false;
        };
        let whole = document.line(line);
        if self.no_wrap {
            let column_in = |row: &Line| {
                pattern
                    .find(&row.text())
                    .map(|found| row.text()[..found.start()].width())
            };
            let column = whole.unwrapped().iter().find_map(column_in).unwrap_or(0);
            self.left = column.saturating_sub(usize::from(size.width) / 2);
        }
        let row = self
            .split(&whole, size)
            .iter()
            .position(|row| pattern.is_match(&row.text()));
        (self.top, self.follow, self.found) = ((line, row.unwrap_or(0)), false, Some(line));
        true
    }

    fn top(&self, document: &Document, size: Size) -> (usize, usize) {
        let (line, row) = self.top;
        let held = (
            line,
            if row == 0 {
                0
            } else {
                row.min(self.height(document, line, size) - 1)
            },
        );
        match self.follow {
            true => self.last_top(document, size),
            false if self.far_from_end(document, size) => held,
            false => held.min(self.last_top(document, size)),
        }
    }

    /// Then there is no need to measure the end.
    fn far_from_end(&self, document: &Document, size: Size) -> bool {
        self.top.0 + usize::from(size.height) < document.len()
    }

    /// The top that puts the last row at the bottom.
    fn last_top(&self, document: &Document, size: Size) -> (usize, usize) {
        let mut rows = 0;
        for line in (0..document.len()).rev() {
            rows += self.height(document, line, size);
            if rows >= usize::from(size.height).max(1) {
                return (line, rows - usize::from(size.height).max(1));
            }
        }
        (0, 0)
    }

    fn height(&self, document: &Document, line: usize, size: Size) -> usize {
        let line = document.line(line);
        if self.no_wrap {
            line.unwrapped().len()
        } else {
            line.height(size.width.into())
        }
    }

    fn split(&self, line: &Line, size: Size) -> Vec<Line> {
        let cells = usize::from(size.width);
        if !self.no_wrap {
            return line.wrap(cells);
        }
        line.unwrapped()
            .iter()
            .map(|row| row.slice(self.left, cells + 2).cut(cells))
            .collect()
    }
}
