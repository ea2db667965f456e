//! Breaks a line into rows, between words where it can.

use super::line::{Line, text_width};
use crate::console::theme::Tone;

type Grapheme<'a> = (&'a str, Tone);

/// Returns at least one row, each at most `cells` wide. A word that is longer than a row breaks
/// after one of `joiners` if it has one, and otherwise wherever the row is full.
pub fn word_wrap(line: &Line, cells: usize, joiners: &[&str]) -> Vec<Line> {
    if line.width() <= cells || cells < 2 {
        return vec![line.clone()];
    }
    let wrapper = Wrapper {
        cells,
        hanging_indent: line.hanging_indent.min(cells / 2),
        joiners,
    };
    let graphemes: Vec<_> = line.graphemes().collect();
    let mut rest = graphemes.as_slice();
    let mut rows = Vec::new();
    while !rest.is_empty() {
        let indent = if rows.is_empty() {
            0
        } else {
            wrapper.hanging_indent
        };
        let (taken, after) = rest.split_at(wrapper.row_length(rest, indent));
        let mut row = Line::indent(indent);
        for (grapheme, tone) in taken {
            row.push_clean(grapheme, *tone);
        }
        rows.push(row);
        rest = match after {
            // The break stands in for a space, unless the text cursor is on that space.
            [(" ", tone), later @ ..] if *tone != Tone::Cursor => later,
            _ => after,
        };
    }
    rows
}

struct Wrapper<'a> {
    cells: usize,
    hanging_indent: usize,
    joiners: &'a [&'a str],
}

impl Wrapper<'_> {
    /// How many of `graphemes` go in the next row. Always at least one.
    fn row_length(&self, graphemes: &[Grapheme], indent: usize) -> usize {
        let mut used = indent;
        let mut fitting = 0;
        let mut after_last_space = None;
        for (grapheme, _) in graphemes {
            used += text_width(grapheme);
            if used > self.cells && fitting > 0 {
                break;
            }
            fitting += 1;
            // A break inside the indent would leave a row with nothing in it.
            if *grapheme == " " && used > self.hanging_indent + 1 {
                after_last_space = Some(fitting);
            }
        }
        let ends_between_words = matches!(graphemes.get(fitting), None | Some((" ", _)));
        if ends_between_words {
            return fitting;
        }
        let ends_in_joiner = |length: &usize| {
            let (last, _) = graphemes[length - 1];
            self.joiners.contains(&last)
        };
        after_last_space
            .or_else(|| (2..=fitting).rfind(ends_in_joiner))
            .unwrap_or(fitting)
    }
}
