//! Marks what a search has found in a line.

use regex::Regex;

use super::line::Line;
use crate::console::theme::Tone;

impl Line {
    pub fn with_matches(&self, pattern: &Regex) -> Self {
        let text = self.text();
        let mut matches = pattern.find_iter(&text).peekable();
        let mut out = Self::default().hang_at(self.hanging_indent);
        let mut offset = 0;
        for (grapheme, tone) in self.graphemes() {
            // Skip the matches that end before this grapheme.
            while matches.next_if(|found| found.end() <= offset).is_some() {}
            let is_match = matches.peek().is_some_and(|found| found.start() <= offset);
            out.push_clean(grapheme, if is_match { Tone::Match } else { tone });
            offset += grapheme.len();
        }
        out.table_row.clone_from(&self.table_row);
        if let Some(row) = &mut out.table_row {
            for cell in &mut row.cells {
                *cell = cell.with_matches(pattern);
            }
        }
        out
    }
}
