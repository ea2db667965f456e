//! What a pane scrolls through: borrowed runs of lines, end to end. Cheap to put together for each frame.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use regex::Regex;

use super::{HIGHLIGHT_BLOCK, Line, Plain};

#[derive(Default)]
pub struct Document<'a>(Vec<Part<'a>>);

enum Part<'a> {
    Lines(Cow<'a, [Line]>),
    /// With the blocks that have been highlighted so far.
    File(&'a Plain, &'a HashMap<usize, Vec<Line>>),
}

impl Part<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Lines(lines) => lines.len(),
            Self::File(plain, _) => plain.len(),
        }
    }
}

impl<'a> Document<'a> {
    pub fn with(mut self, lines: impl Into<Cow<'a, [Line]>>) -> Self {
        self.0.push(Part::Lines(lines.into()));
        self
    }

    pub fn with_file(mut self, plain: &'a Plain, coloured: &'a HashMap<usize, Vec<Line>>) -> Self {
        self.0.push(Part::File(plain, coloured));
        self
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Part::len).sum()
    }

    pub fn line(&self, at: usize) -> Cow<'_, Line> {
        match self
            .parts()
            .find(|(_, lines)| lines.contains(&at))
            .map(|(part, lines)| (part, at - lines.start))
        {
            Some((Part::Lines(lines), at)) => Cow::Borrowed(&lines[at]),
            Some((Part::File(plain, coloured), at)) => Cow::Owned(
                plain.line(
                    at,
                    coloured
                        .get(&(at / HIGHLIGHT_BLOCK))
                        .and_then(|block| block.get(at % HIGHLIGHT_BLOCK)),
                ),
            ),
            None => Cow::Owned(Line::default()),
        }
    }

    /// The first, or last, of these lines that has a match.
    pub fn find(&self, pattern: &Regex, among: Range<usize>, backward: bool) -> Option<usize> {
        let mut found = self.parts().filter_map(|(part, lines)| {
            let mut own = among.start.clamp(lines.start, lines.end) - lines.start
                ..among.end.clamp(lines.start, lines.end) - lines.start;
            let at = match part {
                _ if own.is_empty() => None,
                Part::File(plain, _) => plain.find(pattern, own, backward),
                Part::Lines(all) if backward => own.rfind(|at| pattern.is_match(&all[*at].text())),
                Part::Lines(all) => own.find(|at| pattern.is_match(&all[*at].text())),
            };
            at.map(|at| at + lines.start)
        });
        if backward { found.last() } else { found.next() }
    }

    pub fn text(&self) -> String {
        (0..self.len())
            .map(|at| self.line(at).text() + "\n")
            .collect()
    }

    fn parts(&self) -> impl Iterator<Item = (&Part<'a>, Range<usize>)> {
        self.0.iter().scan(0, |start, part| {
            Some((part, std::mem::replace(start, *start + part.len())..*start))
        })
    }
}
