//! What a pane scrolls through: several runs of lines, end to end. It borrows them, so it is cheap
//! to put together for each frame.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use regex::Regex;

use super::direction::Direction;
use super::file::{HIGHLIGHT_BLOCK, TextFile};
use super::line::Line;

#[derive(Default)]
pub struct Document<'a>(Vec<Part<'a>>);

enum Part<'a> {
    Lines(Cow<'a, [Line]>),
    File {
        file: &'a TextFile,
        /// The blocks of lines that have been given syntax colours so far, by number.
        highlighted: &'a HashMap<usize, Vec<Line>>,
    },
}

impl<'a> Document<'a> {
    pub fn with(mut self, lines: impl Into<Cow<'a, [Line]>>) -> Self {
        self.0.push(Part::Lines(lines.into()));
        self
    }

    pub fn with_file(
        mut self,
        file: &'a TextFile,
        highlighted: &'a HashMap<usize, Vec<Line>>,
    ) -> Self {
        self.0.push(Part::File { file, highlighted });
        self
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Part::len).sum()
    }

    /// Past the end, every line is empty.
    pub fn line(&self, index: usize) -> Cow<'_, Line> {
        match self.parts().find(|(_, lines)| lines.contains(&index)) {
            Some((part, lines)) => part.line(index - lines.start),
            None => Cow::Owned(Line::default()),
        }
    }

    /// The first of the lines in `range` that has a match, going in `direction`.
    pub fn find(
        &self,
        pattern: &Regex,
        range: Range<usize>,
        direction: Direction,
    ) -> Option<usize> {
        let first_in_each_part = self.parts().filter_map(|(part, lines)| {
            let in_part = |index: usize| index.clamp(lines.start, lines.end) - lines.start;
            let found = part.find(pattern, in_part(range.start)..in_part(range.end), direction)?;
            Some(lines.start + found)
        });
        direction.first_of(first_in_each_part)
    }

    pub fn text(&self) -> String {
        (0..self.len())
            .map(|index| self.line(index).text() + "\n")
            .collect()
    }

    /// Each part, with the lines of the document that it makes up.
    fn parts(&self) -> impl Iterator<Item = (&Part<'a>, Range<usize>)> {
        let mut end = 0;
        self.0.iter().map(move |part| {
            let start = end;
            end += part.len();
            (part, start..end)
        })
    }
}

impl Part<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Lines(lines) => lines.len(),
            Self::File { file, .. } => file.row_count(),
        }
    }

    fn line(&self, index: usize) -> Cow<'_, Line> {
        match self {
            Self::Lines(lines) => Cow::Borrowed(&lines[index]),
            Self::File { file, highlighted } => {
                let block = highlighted.get(&(index / HIGHLIGHT_BLOCK));
                let coloured = block.and_then(|block| block.get(index % HIGHLIGHT_BLOCK));
                Cow::Owned(file.styled_row(index, coloured))
            }
        }
    }

    fn find(
        &self,
        pattern: &Regex,
        mut range: Range<usize>,
        direction: Direction,
    ) -> Option<usize> {
        if range.is_empty() {
            return None;
        }
        match self {
            Self::File { file, .. } => file.find(pattern, range, direction),
            Self::Lines(lines) => {
                let has_match = |index: &usize| pattern.is_match(&lines[*index].text());
                match direction {
                    Direction::Forward => range.find(has_match),
                    Direction::Backward => range.rfind(has_match),
                }
            }
        }
    }
}
