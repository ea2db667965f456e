//! How far a document is scrolled. It remembers a line, and not a distance from the end, so the
//! view holds still while text streams in below it.

use ratatui::layout::Size;
use regex::Regex;
use unicode_width::UnicodeWidthStr;

use super::direction::Direction;
use super::document::Document;
use super::line::Line;

#[derive(Clone, Debug, Default)]
pub struct Viewport {
    /// Where the user last scrolled to. [`Viewport::top`] corrects it for the document as it is
    /// now.
    wanted_top: Position,
    /// How many columns are scrolled out of view, when wrapping is off.
    pub left: usize,
    /// Stay at the end as the document grows.
    pub follow: bool,
    pub no_wrap: bool,
    /// The line that the last search stopped at.
    last_match: Option<usize>,
}

/// A line of the document, and one of the rows that it wraps to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    line: usize,
    row: usize,
}

impl Viewport {
    pub fn top_line(&self, document: &Document, size: Size) -> usize {
        self.top(document, size).line
    }

    /// The line that was last scrolled to, whether or not it can be at the top.
    pub fn wanted_line(&self) -> usize {
        self.wanted_top.line
    }

    /// Holds the view still when `count` lines are removed from the start of the document.
    pub fn forget_lines(&mut self, count: usize) {
        self.wanted_top.line = self.wanted_top.line.saturating_sub(count);
        self.last_match = self.last_match.and_then(|line| line.checked_sub(count));
    }

    pub fn at_end(&self, document: &Document, size: Size) -> bool {
        if self.follow {
            return true;
        }
        !self.is_far_from_end(document, size)
            && self.top(document, size) == self.max_top(document, size)
    }

    pub fn visible_rows(
        &self,
        document: &Document,
        size: Size,
        search: Option<&Regex>,
    ) -> Vec<Line> {
        let top = self.top(document, size);
        let rows = (top.line..document.len()).flat_map(|index| {
            let line = document.line(index);
            match search {
                Some(pattern) => self.rows_of(&line.with_matches(pattern), size),
                None => self.rows_of(&line, size),
            }
        });
        rows.skip(top.row).take(size.height.into()).collect()
    }

    /// Scrolls down, or up if `rows` is negative, and stops following.
    pub fn scroll(&mut self, document: &Document, size: Size, rows: isize) {
        let mut top = self.top(document, size);
        for _ in 0..rows.unsigned_abs() {
            top = if rows > 0 {
                self.row_after(top, document, size)
            } else {
                self.row_before(top, document, size)
            };
        }
        self.move_to(top);
        // Scrolling past the end must not count against the next scroll back.
        self.wanted_top = self.top(document, size);
    }

    pub fn go_to(&mut self, line: usize) {
        self.move_to(Position { line, row: 0 });
    }

    /// Goes to the next match, starting over at the other end if need be. False if there is none.
    pub fn go_to_match(
        &mut self,
        document: &Document,
        size: Size,
        pattern: &Regex,
        direction: Direction,
    ) -> bool {
        let from = match (self.last_match, direction) {
            (Some(line), Direction::Forward) => line + 1,
            (Some(line), Direction::Backward) => line,
            (None, _) => self.top_line(document, size),
        };
        let above = || document.find(pattern, 0..from.min(document.len()), direction);
        let below = || document.find(pattern, from..document.len(), direction);
        let found = match direction {
            Direction::Forward => below().or_else(above),
            Direction::Backward => above().or_else(below),
        };
        let Some(index) = found else {
            return false;
        };
        let line = document.line(index);
        if self.no_wrap {
            let column = column_of_match(&line, pattern).unwrap_or(0);
            self.left = column.saturating_sub(usize::from(size.width) / 2);
        }
        let rows = self.rows_of(&line, size);
        let row = rows.iter().position(|row| pattern.is_match(&row.text()));
        self.move_to(Position {
            line: index,
            row: row.unwrap_or(0),
        });
        self.last_match = Some(index);
        true
    }

    fn move_to(&mut self, top: Position) {
        self.wanted_top = top;
        self.follow = false;
        self.last_match = None;
    }

    fn row_after(&self, position: Position, document: &Document, size: Size) -> Position {
        let Position { line, row } = position;
        if row + 1 < self.height(document, line, size) {
            Position { line, row: row + 1 }
        } else {
            Position {
                line: line + 1,
                row: 0,
            }
        }
    }

    fn row_before(&self, mut position: Position, document: &Document, size: Size) -> Position {
        if position.row > 0 {
            position.row -= 1;
        } else if position.line > 0 {
            position.line -= 1;
            position.row = self.height(document, position.line, size) - 1;
        }
        position
    }

    /// The first row on screen.
    fn top(&self, document: &Document, size: Size) -> Position {
        if self.follow {
            return self.max_top(document, size);
        }
        let mut top = self.wanted_top;
        // In a wider pane the line may now wrap to fewer rows.
        if top.row > 0 {
            top.row = top.row.min(self.height(document, top.line, size) - 1);
        }
        if self.is_far_from_end(document, size) {
            return top;
        }
        top.min(self.max_top(document, size))
    }

    /// A quick test that spares most frames the work of [`Viewport::max_top`].
    fn is_far_from_end(&self, document: &Document, size: Size) -> bool {
        self.wanted_top.line + usize::from(size.height) < document.len()
    }

    /// The top that puts the document's last row at the bottom of the pane.
    fn max_top(&self, document: &Document, size: Size) -> Position {
        let pane_rows = usize::from(size.height).max(1);
        let mut rows = 0;
        for line in (0..document.len()).rev() {
            rows += self.height(document, line, size);
            if rows >= pane_rows {
                let row = rows - pane_rows;
                return Position { line, row };
            }
        }
        Position::default()
    }

    fn height(&self, document: &Document, line: usize, size: Size) -> usize {
        let line = document.line(line);
        if self.no_wrap {
            line.unwrapped().len()
        } else {
            line.height(size.width.into())
        }
    }

    fn rows_of(&self, line: &Line, size: Size) -> Vec<Line> {
        let cells = usize::from(size.width);
        if !self.no_wrap {
            return line.wrap(cells);
        }
        // The slice is a little too wide, so that a row which goes on ends in an ellipsis.
        let visible_part = |row: &Line| row.slice(self.left, cells + 2).truncate(cells);
        line.unwrapped().iter().map(visible_part).collect()
    }
}

fn column_of_match(line: &Line, pattern: &Regex) -> Option<usize> {
    line.unwrapped().iter().find_map(|row| {
        let text = row.text();
        let found = pattern.find(&text)?;
        Some(text[..found.start()].width())
    })
}
