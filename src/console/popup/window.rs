//! A box in the middle of the screen, whose middle rows scroll.

use std::ops::Range;

use ratatui::layout::{Rect, Size};

use crate::console::text::{Direction, Line};
use crate::console::theme::Tone;

const BORDER_ROWS: usize = 2;
/// The columns that a box's borders and padding take.
pub const BORDER_COLUMNS: usize = 4;

pub struct Content {
    pub title: Line,
    pub border_tone: Tone,
    /// The keys to show in the bottom border.
    pub hints: Line,
    pub fixed_above: Vec<Line>,
    pub scrolling: Vec<Line>,
    pub fixed_below: Vec<Line>,
}

impl Content {
    pub fn titled(title: &str, hints: Line, scrolling: Vec<Line>) -> Self {
        Self {
            title: Line::new(title, Tone::Strong),
            border_tone: Tone::Focus,
            hints,
            fixed_above: Vec::new(),
            scrolling,
            fixed_below: Vec::new(),
        }
    }

    /// The rows of the box that do not scroll, borders included.
    fn fixed_rows(&self) -> usize {
        BORDER_ROWS + self.fixed_above.len() + self.fixed_below.len()
    }
}

pub enum Scroll {
    /// Put this row at the top.
    To(usize),
    /// Scroll just far enough to show these rows.
    Reveal(Range<usize>),
}

pub struct Popup {
    pub area: Rect,
    pub content: Content,
    /// The first of the scrolling rows that is in view.
    top: usize,
}

impl Popup {
    pub fn centred(content: Content, screen: Size, width: u16, scroll: Scroll) -> Self {
        let wanted_height = content.fixed_rows() + content.scrolling.len();
        let max_height = screen.height.saturating_sub(2);
        let height = wanted_height.min(max_height.into()) as u16;
        let x = (screen.width - width) / 2;
        let y = (screen.height - height) / 2;
        let mut popup = Self {
            area: Rect::new(x, y, width, height),
            content,
            top: 0,
        };
        let top = match scroll {
            Scroll::To(top) => top,
            Scroll::Reveal(rows) => popup.top_that_reveals(rows),
        };
        popup.top = top.min(popup.max_top());
        popup
    }

    /// If the rows do not all fit, the one with the text cursor is kept in view, or else the first.
    fn top_that_reveals(&self, rows: Range<usize>) -> usize {
        let has_cursor = |row: &Line| row.spans().iter().any(|(_, tone)| *tone == Tone::Cursor);
        let cursor = self.content.scrolling[rows.clone()]
            .iter()
            .position(has_cursor);
        let top_showing_end = rows.end.saturating_sub(self.scrolling_height());
        top_showing_end.min(rows.start + cursor.unwrap_or(0))
    }

    /// The rows to paint, from top to bottom.
    pub fn visible_rows(&self) -> impl Iterator<Item = &Line> {
        let content = &self.content;
        let in_view = content
            .scrolling
            .iter()
            .skip(self.top)
            .take(self.scrolling_height());
        content
            .fixed_above
            .iter()
            .chain(in_view)
            .chain(&content.fixed_below)
    }

    /// Names the key that shows the rows which are out of view, if there are any.
    pub fn scroll_hint(&self) -> Line {
        if self.top < self.max_top() {
            key_hints([("pagedown", "more")])
        } else if self.top > 0 {
            key_hints([("pageup", "more")])
        } else {
            Line::default()
        }
    }

    pub fn max_top(&self) -> usize {
        self.content
            .scrolling
            .len()
            .saturating_sub(self.scrolling_height())
    }

    pub fn top_after_page(&self, direction: Direction) -> usize {
        let page = self.scrolling_height().saturating_sub(1).max(1);
        match direction {
            Direction::Forward => (self.top + page).min(self.max_top()),
            Direction::Backward => self.top.saturating_sub(page),
        }
    }

    fn scrolling_height(&self) -> usize {
        let height = usize::from(self.area.height);
        height.saturating_sub(self.content.fixed_rows()).max(1)
    }
}

/// A line such as `enter approve  esc leave`, from pairs of a key and its label.
pub fn key_hints<K: AsRef<str>>(hints: impl IntoIterator<Item = (K, &'static str)>) -> Line {
    let mut line = Line::default();
    for (key, label) in hints {
        if !line.is_empty() {
            line.push("  ", Tone::Text);
        }
        line.push(key.as_ref(), Tone::Key);
        line.push(" ", Tone::Text);
        line.push(label, Tone::Muted);
    }
    line
}
