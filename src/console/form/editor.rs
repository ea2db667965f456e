//! Text that is being typed, and its cursor.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text;

const MAX_LINES_SHOWN: usize = 10;
/// How much of the cursor's line is shown on each side of the cursor.
const BYTES_BESIDE_CURSOR: usize = 600;
/// How much is shown of any other line.
pub(super) const MAX_LINE_BYTES: usize = 4_000;

#[derive(Clone, Debug, Default)]
pub struct Editor {
    pub text: String,
    /// A byte offset into `text`.
    cursor: usize,
}

impl Editor {
    /// The cursor starts at the end.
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
    pub fn handle_key(&mut self, key: KeyEvent) -> bool {
        let cursor = self.cursor;
        let line = self.line_at(cursor);
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let alt = key.modifiers.contains(KeyModifiers::ALT);
        match key.code {
            KeyCode::Char('u') if control => self.remove(line.start..cursor),
            KeyCode::Char('k') if control => self.remove(cursor..line.end),
            KeyCode::Char('w') if control => self.remove(self.previous_word()..cursor),
            KeyCode::Char('h') if control => self.remove(self.previous_grapheme()..cursor),
            KeyCode::Char('a') if control => self.cursor = line.start,
            KeyCode::Char(_) if control || alt => return false,
            KeyCode::Char(character) => self.insert(character.encode_utf8(&mut [0; 4])),
            KeyCode::Backspace => self.remove(self.previous_grapheme()..cursor),
            KeyCode::Delete => self.remove(cursor..self.next_grapheme()),
            KeyCode::Left => self.cursor = self.previous_grapheme(),
            KeyCode::Right => self.cursor = self.next_grapheme(),
            KeyCode::Home => self.cursor = line.start,
            KeyCode::End => self.cursor = line.end,
            KeyCode::Up if line.start > 0 => self.move_to_line_at(line.start - 1),
            KeyCode::Down if line.end < self.text.len() => self.move_to_line_at(line.end + 1),
            _ => return false,
        }
        true
    }

    /// Like [`Editor::handle_key`], but Enter starts a new line.
    pub(super) fn handle_multiline_key(&mut self, key: KeyEvent) -> bool {
        if key.code != KeyCode::Enter {
            return self.handle_key(key);
        }
        self.insert("\n");
        true
    }

    /// A few lines of the text, with a count of those that are left out above and below. If it is
    /// focused, they include the cursor's line.
    pub fn lines(&self, focused: bool) -> Vec<Line> {
        let total = self.text.split('\n').count();
        let cursor_index = self.text[..self.cursor].matches('\n').count();
        let first = if focused {
            (cursor_index + 1).saturating_sub(MAX_LINES_SHOWN)
        } else {
            0
        };
        let mut out = Vec::new();
        out.extend(more_lines(first));
        for (index, line) in self
            .text
            .split('\n')
            .enumerate()
            .skip(first)
            .take(MAX_LINES_SHOWN)
        {
            if focused && index == cursor_index {
                out.push(self.cursor_line());
            } else {
                let start = Line::new(text::head(line, MAX_LINE_BYTES), Tone::Text);
                out.push(start.with(dots_if_longer(line, MAX_LINE_BYTES), Tone::Muted));
            }
        }
        out.extend(more_lines(total.saturating_sub(first + MAX_LINES_SHOWN)));
        out
    }

    /// The line that the cursor is in, with the cursor drawn.
    pub fn cursor_line(&self) -> Line {
        let line = self.line_at(self.cursor);
        let before = &self.text[line.start..self.cursor];
        let rest = &self.text[self.cursor..line.end];
        let (under_cursor, after) = rest.split_at(first_grapheme_length(rest));
        let under_cursor = if under_cursor.is_empty() {
            " "
        } else {
            under_cursor
        };
        Line::new(dots_if_longer(before, BYTES_BESIDE_CURSOR), Tone::Muted)
            .with(text::tail(before, BYTES_BESIDE_CURSOR), Tone::Text)
            .with(under_cursor, Tone::Cursor)
            .with(text::head(after, BYTES_BESIDE_CURSOR), Tone::Text)
            .with(dots_if_longer(after, BYTES_BESIDE_CURSOR), Tone::Muted)
    }

    /// Whether [`Editor::lines`] leaves nothing out, wherever the cursor is.
    pub(super) fn is_shown_whole(&self, focused: bool) -> bool {
        let max_bytes = if focused {
            BYTES_BESIDE_CURSOR
        } else {
            MAX_LINE_BYTES
        };
        let mut lines = self.text.split('\n').enumerate();
        lines.all(|(index, line)| index < MAX_LINES_SHOWN && line.len() <= max_bytes)
    }

    /// A copy to show in place of a secret.
    pub(super) fn masked(&self) -> Self {
        self.map_characters(|_, _| '•')
    }

    /// A copy to show, with marks for white space that could not otherwise be seen: tabs, and
    /// spaces at either end of the text or at the end of a line.
    pub(super) fn with_spaces_marked(&self) -> Self {
        let leading_space = self.text.len() - self.text.trim_start().len();
        let content = leading_space..self.text.trim_end().len();
        self.map_characters(|offset, character| {
            let is_space = character.is_whitespace() && !character.is_control();
            match character {
                '\t' => '␉',
                ' ' if self.text[offset + 1..].starts_with('\n') => '␣',
                _ if is_space && !content.contains(&offset) => '␣',
                _ => character,
            }
        })
    }

    /// `replace` is given each character with its offset. The cursor stays on the same character.
    fn map_characters(&self, replace: impl Fn(usize, char) -> char) -> Self {
        let mut copy = Self::default();
        for (offset, character) in self.text.char_indices() {
            copy.text.push(replace(offset, character));
            if offset < self.cursor {
                copy.cursor = copy.text.len();
            }
        }
        copy
    }

    fn remove(&mut self, range: Range<usize>) {
        self.cursor = range.start;
        self.text.replace_range(range, "");
    }

    fn previous_grapheme(&self) -> usize {
        let last = self.text[..self.cursor].graphemes(true).next_back();
        self.cursor - last.map_or(0, str::len)
    }

    fn next_grapheme(&self) -> usize {
        self.cursor + first_grapheme_length(&self.text[self.cursor..])
    }

    fn previous_word(&self) -> usize {
        let before = self.text[..self.cursor].trim_end();
        before
            .trim_end_matches(|character: char| !character.is_whitespace())
            .len()
    }

    /// The line that holds this offset, without its line break.
    fn line_at(&self, offset: usize) -> Range<usize> {
        let (before, after) = self.text.split_at(offset);
        let start = before.rfind('\n').map_or(0, |found| found + 1);
        let end = offset + after.find('\n').unwrap_or(after.len());
        start..end
    }

    /// Keeps the cursor's column, if the other line is long enough.
    fn move_to_line_at(&mut self, offset: usize) {
        let from = self.line_at(self.cursor);
        let column = self.text[from.start..self.cursor].graphemes(true).count();
        let to = self.line_at(offset);
        self.cursor = match self.text[to.clone()].grapheme_indices(true).nth(column) {
            Some((within_line, _)) => to.start + within_line,
            None => to.end,
        };
    }
}

fn first_grapheme_length(text: &str) -> usize {
    text.graphemes(true).next().map_or(0, str::len)
}

fn more_lines(count: usize) -> Option<Line> {
    if count == 0 {
        return None;
    }
    let lines = text::count(count, "line");
    Some(Line::new(format!("… {lines} more"), Tone::Muted))
}

fn dots_if_longer(text: &str, max_bytes: usize) -> &'static str {
    if text.len() > max_bytes { "…" } else { "" }
}
