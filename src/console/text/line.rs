//! One line of styled text. Everything on the screen passes through [`Line::push`], which makes
//! control characters visible, so text from outside can never act on the terminal.

use std::ops::Range;
use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::console::theme::Tone;
use crate::model::text;

/// A longer line is held as several, so that no single one is slow to measure or wrap.
pub const MAX_LINE_BYTES: usize = 4_096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    spans: Vec<(String, Tone)>,
    /// How far each row but the first is indented when the line wraps.
    pub(super) hanging_indent: usize,
    /// Set for a line of a table, so that it can wrap inside its cells. Adding text clears it.
    pub(super) table_row: Option<Box<TableRow>>,
}

/// What a line of a table was made from. `table.rs` lays it out.
#[derive(Clone, Debug, PartialEq)]
pub struct TableRow {
    pub kind: TableRowKind,
    pub cells: Vec<Line>,
    /// The width of the widest cell in each column of the table.
    pub column_widths: Arc<[usize]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableRowKind {
    Heading,
    /// The rule under the heading. It has no cells.
    Rule,
    Values,
}

impl Line {
    pub fn new(text: impl AsRef<str>, tone: Tone) -> Self {
        Self::default().with(text, tone)
    }

    /// A line of this many spaces, to add text to.
    pub fn indent(cells: usize) -> Self {
        Self::default().pad(cells)
    }

    /// [`Line::push`], for use in a chain.
    pub fn with(mut self, text: impl AsRef<str>, tone: Tone) -> Self {
        self.push(text.as_ref(), tone);
        self
    }

    /// Adds text from anywhere. Line breaks and other controls become marks, and very long text is
    /// cut.
    pub fn push(&mut self, text: &str, tone: Tone) {
        let kept = text::head(text, 2 * MAX_LINE_BYTES);
        let clean = text::clean(kept);
        if clean.contains('\n') {
            self.push_clean(&clean.replace('\n', " ↵ "), tone);
        } else {
            self.push_clean(&clean, tone);
        }
        if kept.len() < text.len() {
            self.push_clean("…", Tone::Muted);
        }
    }

    /// Only for text that has been in a line already, or that is the console's own.
    pub(super) fn push_clean(&mut self, text: &str, tone: Tone) {
        self.table_row = None;
        if text.is_empty() {
            return;
        }
        match self.spans.last_mut() {
            Some((last, last_tone)) if *last_tone == tone => last.push_str(text),
            _ => self.spans.push((text.into(), tone)),
        }
    }

    /// Adds `other` to the end. The result has this line's hanging indent.
    pub fn then(mut self, other: Self) -> Self {
        self.spans.extend(other.spans);
        self.table_row = None;
        self
    }

    /// Puts this line in front of `other`, as a margin: `other` wraps to the right of it.
    pub fn before(self, other: Self) -> Self {
        let indent = self.width() + other.hanging_indent;
        self.then(other).hang_at(indent)
    }

    /// Replaces the first cells with `start`. The rest stays where it is.
    pub fn overwrite_start(&mut self, start: Self) {
        let rest = self.slice(start.width(), self.width());
        *self = start.then(rest).hang_at(self.hanging_indent);
    }

    /// Sets a hanging indent here, so that wrapped rows line up with whatever is added next.
    pub fn hang(self) -> Self {
        let indent = self.width();
        self.hang_at(indent)
    }

    pub(super) fn hang_at(mut self, cells: usize) -> Self {
        self.hanging_indent = cells;
        self
    }

    /// Adds spaces until it is at least `cells` wide.
    pub fn pad(mut self, cells: usize) -> Self {
        let missing = cells.saturating_sub(self.width());
        self.push_clean(&" ".repeat(missing), Tone::Text);
        self
    }

    /// Makes it exactly `cells` wide, with the text on the left.
    pub fn fit(self, cells: usize) -> Self {
        self.truncate(cells).pad(cells)
    }

    /// Makes it exactly `cells` wide, with the text on the right.
    pub fn align_right(self, cells: usize) -> Self {
        let line = self.truncate(cells);
        Self::indent(cells - line.width()).then(line)
    }

    /// Makes it at most `cells` wide. It ends in an ellipsis if anything was lost.
    pub fn truncate(self, cells: usize) -> Self {
        if self.width() <= cells {
            return self;
        }
        if cells == 0 {
            return self.slice(0, 0);
        }
        self.slice(0, cells - 1).with("…", Tone::Muted)
    }

    /// The graphemes that lie wholly within the `cells` columns from column `from`.
    pub fn slice(&self, from: usize, cells: usize) -> Self {
        let mut out = Self::default();
        let mut column = 0;
        for (grapheme, tone) in self.graphemes() {
            let start = column;
            column += text_width(grapheme);
            if column > from + cells {
                break;
            }
            if start >= from {
                out.push_clean(grapheme, tone);
            }
        }
        out
    }

    /// Gives the whole line one tone.
    pub fn with_tone(mut self, tone: Tone) -> Self {
        for (_, span_tone) in &mut self.spans {
            *span_tone = tone;
        }
        self
    }

    pub fn spans(&self) -> &[(String, Tone)] {
        &self.spans
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|(text, _)| text_width(text)).sum()
    }

    pub fn text(&self) -> String {
        self.spans.iter().map(|(text, _)| text.as_str()).collect()
    }

    pub(super) fn graphemes(&self) -> impl Iterator<Item = (&str, Tone)> {
        self.spans
            .iter()
            .flat_map(|(text, tone)| graphemes(text).map(|grapheme| (grapheme, *tone)))
    }
}

/// In clean ASCII each byte is a grapheme, which spares most text the slow search for their ends.
fn graphemes(text: &str) -> impl Iterator<Item = &str> {
    let ascii_length = if text.is_ascii() { text.len() } else { 0 };
    let bytes = (0..ascii_length).map(|at| &text[at..=at]);
    bytes.chain(text[ascii_length..].graphemes(true))
}

/// Clean ASCII has no controls, so its length is its width.
pub fn text_width(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.width()
    }
}

/// Splits one line of `text` into pieces of at most [`MAX_LINE_BYTES`]. An empty line is one piece.
pub fn split_long_line(text: &str, line: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut next_start = Some(line.start);
    std::iter::from_fn(move || {
        let start = next_start?;
        let end = text.floor_char_boundary(line.end.min(start + MAX_LINE_BYTES));
        next_start = (end < line.end).then_some(end);
        Some(start..end)
    })
}

/// Takes the lines of a text, with their endings. Returns where each lies, without its ending.
pub fn line_ranges<'a>(lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Range<usize>> {
    let mut offset = 0;
    lines.map(move |line| {
        let start = offset;
        offset += line.len();
        start..start + text::without_ending(line).len()
    })
}
