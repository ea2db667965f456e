//! One line of styled text. Everything on the screen passes through here, and is cleaned on the way in.

use std::ops::Range;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::table::Row;
use crate::console::theme::Tone;
use crate::model::text;

/// A longer line is held as several, so that no single one is slow to measure or wrap.
pub const LONGEST: usize = 4_096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    spans: Vec<(String, Tone)>,
    /// How far its wrapped rows are indented.
    hang: usize,
    /// The cells that a table's line was made from, so that it can wrap inside them. Dropped when text is added.
    row: Option<Box<Row>>,
}

/// Cuts one line of `text` into parts of at most [`LONGEST`] bytes. An empty line is one part.
pub fn pieces(text: &str, line: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut next = Some(line.start);
    std::iter::from_fn(move || {
        let start = next?;
        let end = text.floor_char_boundary(line.end.min(start + LONGEST));
        next = (end < line.end).then_some(end);
        Some(start..end)
    })
}

/// Where each of `rows` lies in the text that it was split from, without its ending.
pub fn ranges<'a>(rows: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Range<usize>> {
    let mut offset = 0;
    rows.map(move |row| {
        let start = offset;
        offset += row.len();
        start..start + text::without_ending(row).len()
    })
}

/// Clean ASCII has no controls, so its length is its width.
fn width(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.width()
    }
}

impl Line {
    pub fn new(text: impl AsRef<str>, tone: Tone) -> Self {
        Self::default().with(text, tone)
    }

    pub(super) fn of_row(row: Row) -> Self {
        let line = row.line();
        Self {
            row: Some(Box::new(row)),
            ..line
        }
    }

    pub fn with(mut self, text: impl AsRef<str>, tone: Tone) -> Self {
        self.push(text.as_ref(), tone);
        self
    }

    pub fn push(&mut self, text: &str, tone: Tone) {
        let shown = text::head(text, 2 * LONGEST);
        match text::clean(shown) {
            clean if clean.contains('\n') => self.push_clean(&clean.replace('\n', " ↵ "), tone),
            clean => self.push_clean(&clean, tone),
        }
        if shown.len() < text.len() {
            self.push_clean("…", Tone::Muted);
        }
    }

    pub fn then(mut self, other: Self) -> Self {
        self.spans.extend(other.spans);
        self.row = None;
        self
    }

    /// `other` after this, with its wrapped rows still lined up as they were.
    pub fn before(self, other: Self) -> Self {
        Self {
            hang: self.width() + other.hang,
            ..self.then(other)
        }
    }

    /// `start` in place of as many columns of this line.
    pub fn overwrite_start(self, start: Self) -> Self {
        let rest = self.slice(start.width(), self.width());
        Self {
            hang: self.hang,
            ..start.then(rest)
        }
    }

    /// Wrapped rows line up with whatever is added next.
    pub fn hang(self) -> Self {
        Self {
            hang: self.width(),
            ..self
        }
    }

    /// Wrapped rows are indented by `cells`.
    pub(super) fn hang_at(self, cells: usize) -> Self {
        Self {
            hang: cells,
            ..self
        }
    }

    /// Filled with spaces to `cells`.
    pub fn pad(mut self, cells: usize) -> Self {
        self.push_clean(&" ".repeat(cells.saturating_sub(self.width())), Tone::Text);
        self
    }

    /// Exactly `cells` wide.
    pub fn fit(self, cells: usize) -> Self {
        self.cut(cells).pad(cells)
    }

    pub fn right(self, cells: usize) -> Self {
        let line = self.cut(cells);
        Self::default().pad(cells - line.width()).then(line)
    }

    /// At most `cells` wide, ending in an ellipsis if anything was lost.
    pub fn cut(self, cells: usize) -> Self {
        if self.width() <= cells {
            self
        } else {
            self.slice(0, cells.saturating_sub(1))
                .with(if cells > 0 { "…" } else { "" }, Tone::Muted)
        }
    }

    /// The whole graphemes within `cells` columns from column `from`.
    pub fn slice(&self, from: usize, cells: usize) -> Self {
        let (mut out, mut column) = (Self::default(), 0);
        for (grapheme, tone) in self.graphemes() {
            let start = column;
            column += width(grapheme);
            if column > from + cells {
                break;
            }
            if start >= from {
                out.push_clean(grapheme, tone);
            }
        }
        out
    }

    pub fn spans(&self) -> &[(String, Tone)] {
        &self.spans
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|(text, _)| width(text)).sum()
    }

    pub fn text(&self) -> String {
        self.spans.iter().map(|(text, _)| text.as_str()).collect()
    }

    pub fn toned(mut self, tone: Tone) -> Self {
        self.spans.iter_mut().for_each(|span| span.1 = tone);
        self
    }

    pub fn with_matches(&self, pattern: &Regex) -> Self {
        let found: Vec<_> = pattern
            .find_iter(&self.text())
            .map(|found| found.range())
            .collect();
        let (mut out, mut at, mut found) = (
            Self {
                hang: self.hang,
                ..Self::default()
            },
            0,
            found.iter().peekable(),
        );
        for (grapheme, tone) in self.graphemes() {
            while found.next_if(|range| range.end <= at).is_some() {}
            out.push_clean(
                grapheme,
                if found.peek().is_some_and(|range| range.contains(&at)) {
                    Tone::Match
                } else {
                    tone
                },
            );
            at += grapheme.len();
        }
        out.row = self
            .row
            .as_ref()
            .map(|row| Box::new(row.with_matches(pattern)));
        out
    }

    /// Its rows when wrapping is off: itself, unless it is a table's row with a very long cell.
    pub fn unwrapped(&self) -> Vec<Self> {
        self.row
            .as_ref()
            .map_or_else(|| vec![self.clone()], |row| row.spread())
    }

    /// How many rows it wraps to.
    pub fn height(&self, cells: usize) -> usize {
        if self.row.is_none() && self.width() <= cells {
            1
        } else {
            self.wrap(cells).len()
        }
    }

    /// Rows of at most `cells`, broken after a space where there is one. Never empty.
    pub fn wrap(&self, cells: usize) -> Vec<Self> {
        // Even a row that would fit, since it must line up with those that do not.
        if let Some(row) = &self.row {
            return row.wrap(cells);
        }
        self.break_rows(cells, &[])
    }

    /// As [`Self::wrap`], for a narrow column: a word that is too long breaks between its parts if it can.
    pub(super) fn wrap_cell(&self, cells: usize) -> Vec<Self> {
        self.break_rows(cells, &["-", "/", "_"])
    }

    fn break_rows(&self, cells: usize, joiners: &[&str]) -> Vec<Self> {
        if self.width() <= cells || cells < 2 {
            return vec![self.clone()];
        }
        let graphemes: Vec<_> = self.graphemes().collect();
        let hang = self.hang.min(cells / 2);
        let (mut rows, mut start) = (Vec::new(), 0);
        while start < graphemes.len() {
            let indent = if rows.is_empty() { 0 } else { hang };
            let (mut used, mut end, mut after_space) = (indent, start, None);
            while let Some((grapheme, _)) = graphemes
                .get(end)
                .filter(|(next, _)| end == start || used + width(next) <= cells)
            {
                (used, end) = (used + width(grapheme), end + 1);
                after_space = if *grapheme == " " && used > hang + 1 {
                    Some(end)
                } else {
                    after_space
                };
            }
            let breaks_here = graphemes.get(end).is_none_or(|next| *next == (" ", next.1));
            let after_joiner = (start + 2..=end).rfind(|at| joiners.contains(&graphemes[at - 1].0));
            let end = after_space
                .or(after_joiner)
                .filter(|_| !breaks_here)
                .unwrap_or(end);
            let mut row = Self::default().pad(indent);
            graphemes[start..end]
                .iter()
                .for_each(|(grapheme, tone)| row.push_clean(grapheme, *tone));
            rows.push(row);
            start = end
                + usize::from(
                    graphemes
                        .get(end)
                        .is_some_and(|(next, tone)| *next == " " && *tone != Tone::Cursor),
                );
        }
        rows
    }

    fn graphemes(&self) -> impl Iterator<Item = (&str, Tone)> {
        self.spans.iter().flat_map(|(text, tone)| {
            let (ascii, other) = if text.is_ascii() {
                (text.len(), "")
            } else {
                (0, text.as_str())
            };
            (0..ascii)
                .map(|at| &text[at..=at])
                .chain(other.graphemes(true))
                .map(|grapheme| (grapheme, *tone))
        })
    }

    fn push_clean(&mut self, text: &str, tone: Tone) {
        self.row = None;
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some((last, same)) if *same == tone => last.push_str(text),
            _ => self.spans.push((text.into(), tone)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn wrapping_breaks_at_spaces_and_hangs() {
        let line = Line::new("key  ", Tone::Label)
            .hang()
            .with("one two three four", Tone::Text);
        assert_eq!(
            line.wrap(14).iter().map(Line::text).collect::<Vec<_>>(),
            ["key  one two ", "     three ", "     four"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn wrapping_fits_and_loses_nothing(text in "([a-z 日本]|e\u{301}|👩‍🚀){0,80}", cells in 2..30usize) {
            let rows = Line::new(&text, Tone::Text).wrap(cells);
            prop_assert!(rows.iter().all(|row| row.width() <= cells));
            prop_assert_eq!(rows.iter().map(Line::text).collect::<String>().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
