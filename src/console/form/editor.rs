//! Text being typed.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text;

const SHOWN_LINES: usize = 10;
/// How much of a very long line is shown on each side of the cursor.
const SHOWN_BYTES: usize = 600;
/// How much is shown of a long line that the cursor is not in.
pub(super) const LINE_BYTES: usize = 4_000;

#[derive(Clone, Debug, Default)]
pub struct Editor {
    pub text: String,
    cursor: usize,
}

impl Editor {
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            cursor: text.len(),
            text,
        }
    }

    pub fn insert(&mut self, text: &str) {
        // Terminals paste line breaks as CR.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.text.insert_str(self.cursor, &text);
        self.cursor += text.len();
    }

    /// False if the key means nothing here, as Up does on the first line.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        let (before, after) = self.text.split_at(self.cursor);
        let back = self.cursor - before.graphemes(true).next_back().map_or(0, str::len);
        let on = self.cursor + after.graphemes(true).next().map_or(0, str::len);
        let (start, end) = self.line_at(self.cursor);
        let word = before
            .trim_end()
            .trim_end_matches(|c: char| !c.is_whitespace())
            .len();
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Char('u') if control => self.remove(start..self.cursor),
            KeyCode::Char('k') if control => self.remove(self.cursor..end),
            KeyCode::Char('w') if control => self.remove(word..self.cursor),
            KeyCode::Char('h') if control => self.remove(back..self.cursor),
            KeyCode::Char('a') if control => self.cursor = start,
            KeyCode::Char(_) if control || key.modifiers.contains(KeyModifiers::ALT) => {
                return false;
            }
            KeyCode::Char(c) => self.insert(c.encode_utf8(&mut [0; 4])),
            KeyCode::Backspace => self.remove(back..self.cursor),
            KeyCode::Delete => self.remove(self.cursor..on),
            KeyCode::Left => self.cursor = back,
            KeyCode::Right => self.cursor = on,
            KeyCode::Home => self.cursor = start,
            KeyCode::End => self.cursor = end,
            KeyCode::Up if start > 0 => self.cursor = self.same_column(start - 1),
            KeyCode::Down if end < self.text.len() => self.cursor = self.same_column(end + 1),
            _ => return false,
        }
        true
    }

    /// A few lines round the cursor, saying how many more there are.
    pub fn lines(&self, focused: bool) -> Vec<Line> {
        let (total, row) = (
            self.text.split('\n').count(),
            self.text[..self.cursor].matches('\n').count(),
        );
        let first = if focused {
            (row + 1).saturating_sub(SHOWN_LINES)
        } else {
            0
        };
        let more = |n: usize| {
            (n > 0).then(|| Line::new(format!("… {} more", text::count(n, "line")), Tone::Muted))
        };
        let shown = self
            .text
            .split('\n')
            .enumerate()
            .skip(first)
            .take(SHOWN_LINES)
            .map(|(n, line)| {
                if focused && n == row {
                    return self.cursor_line();
                }
                Line::new(text::head(line, LINE_BYTES), Tone::Text)
                    .with(dots(line, LINE_BYTES), Tone::Muted)
            });
        more(first)
            .into_iter()
            .chain(shown)
            .chain(more(total.saturating_sub(first + SHOWN_LINES)))
            .collect()
    }

    pub fn cursor_line(&self) -> Line {
        let (start, end) = self.line_at(self.cursor);
        let (before, rest) = (&self.text[start..self.cursor], &self.text[self.cursor..end]);
        let (under, after) = rest.split_at(rest.graphemes(true).next().map_or(0, str::len));
        Line::new(dots(before, SHOWN_BYTES), Tone::Muted)
            .with(text::tail(before, SHOWN_BYTES), Tone::Text)
            .with(if under.is_empty() { " " } else { under }, Tone::Cursor)
            .with(text::head(after, SHOWN_BYTES), Tone::Text)
            .with(dots(after, SHOWN_BYTES), Tone::Muted)
    }

    /// Whether [`Editor::lines`] leaves nothing out, wherever the cursor is.
    pub(super) fn is_shown_whole(&self, focused: bool) -> bool {
        let longest = if focused { SHOWN_BYTES } else { LINE_BYTES };
        self.text
            .split('\n')
            .enumerate()
            .all(|(n, line)| n < SHOWN_LINES && line.len() <= longest)
    }

    /// A copy to show in place of a secret.
    pub(super) fn masked(&self) -> Self {
        self.rewritten(|_, _| '•')
    }

    /// A copy to show, with a mark for each tab and for spaces that nothing stands beside.
    pub(super) fn with_spaces_marked(&self) -> Self {
        let start = self.text.len() - self.text.trim_start().len();
        let words = start..self.text.trim_end().len();
        self.rewritten(|at, c| match c {
            '\t' => '␉',
            ' ' if self.text[at + 1..].starts_with('\n') => '␣',
            _ if c.is_whitespace() && !c.is_control() && !words.contains(&at) => '␣',
            _ => c,
        })
    }

    fn rewritten(&self, rewrite: impl Fn(usize, char) -> char) -> Self {
        let mut copy = Self::default();
        for (at, c) in self.text.char_indices() {
            copy.text.push(rewrite(at, c));
            if at < self.cursor {
                copy.cursor = copy.text.len();
            }
        }
        copy
    }

    fn remove(&mut self, range: std::ops::Range<usize>) {
        self.cursor = range.start;
        self.text.replace_range(range, "");
    }

    fn line_at(&self, at: usize) -> (usize, usize) {
        (
            self.text[..at].rfind('\n').map_or(0, |found| found + 1),
            self.text[at..]
                .find('\n')
                .map_or(self.text.len(), |found| at + found),
        )
    }

    /// The cursor's column, in the line that holds `at`.
    fn same_column(&self, at: usize) -> usize {
        let column = self.text[self.line_at(self.cursor).0..self.cursor]
            .graphemes(true)
            .count();
        let (start, end) = self.line_at(at);
        self.text[start..end]
            .grapheme_indices(true)
            .nth(column)
            .map_or(end, |(offset, _)| start + offset)
    }
}

fn dots(text: &str, shown: usize) -> &'static str {
    if text.len() > shown { "…" } else { "" }
}
