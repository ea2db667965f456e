//! Choosing one of several options, with the arrow keys or by typing its name.

use crossterm::event::KeyCode;

use super::option_search::OptionSearch;
use crate::console::text::Direction;

#[derive(Clone)]
pub struct Choice {
    pub chosen: Option<usize>,
    pub search: OptionSearch,
}

impl Choice {
    /// False if the key means nothing here.
    pub fn handle_key(&mut self, code: KeyCode) -> bool {
        match code {
            KeyCode::Left => self.step(Direction::Backward),
            KeyCode::Right => self.step(Direction::Forward),
            KeyCode::Char(' ') if self.search.typed.is_empty() => self.step(Direction::Forward),
            KeyCode::Char(character) => {
                self.search.typed.push(character);
                self.choose_by_name();
            }
            KeyCode::Backspace if self.chosen.is_none() => {
                self.search.typed.pop();
                self.choose_by_name();
            }
            KeyCode::Backspace | KeyCode::Delete => self.set_typed(""),
            _ => return false,
        }
        true
    }

    pub fn set_typed(&mut self, text: &str) {
        self.search.typed = text.into();
        self.choose_by_name();
    }

    /// Call this when the focus leaves, so that the next typing starts a new name. Text that chose
    /// nothing stays, along with its warning.
    pub fn end_typing(&mut self) {
        if self.chosen.is_some() {
            self.search.typed.clear();
        }
    }

    /// Text that could mean several options chooses none of them.
    fn choose_by_name(&mut self) {
        self.chosen = self.search.only_match();
    }

    /// After text that could mean several options, an arrow goes to the first of those.
    fn step(&mut self, direction: Direction) {
        let next = match (self.chosen, self.search.first_match()) {
            (None, Some(first_match)) => first_match,
            _ => self.search.neighbour(self.chosen, direction),
        };
        self.chosen = Some(next);
        self.search.typed.clear();
    }
}
