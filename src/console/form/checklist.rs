//! A list of values that is made by checking boxes. Typing an option's name moves the cursor to it.

use crossterm::event::KeyCode;
use serde_json::Value;

use super::invalid::InvalidEntry;
use super::option_search::{OptionSearch, labels_for, without_duplicates};
use crate::console::text::Direction;

#[derive(Clone)]
pub struct Checklist {
    pub options: Vec<Value>,
    /// Indexes into `options`, in the order in which they are sent.
    pub checked: Vec<usize>,
    pub cursor: usize,
    pub search: OptionSearch,
}

impl Checklist {
    pub fn new(options: &[&Value], initial: &[Value]) -> Self {
        let options = without_duplicates(options);
        let index_of = |value| options.iter().position(|option| option == value);
        Self {
            checked: initial.iter().filter_map(index_of).collect(),
            cursor: 0,
            search: OptionSearch::new(labels_for(&options), options.iter().map(Some)),
            options,
        }
    }

    pub fn value(&self) -> Value {
        self.checked
            .iter()
            .map(|index| self.options[*index].clone())
            .collect()
    }

    /// Whether the values are sent as the boxes read: from left to right, and once each.
    pub fn is_in_listed_order(&self) -> bool {
        self.checked.is_sorted_by(|left, right| left < right)
    }

    /// False if the key means nothing here.
    pub fn handle_key(&mut self, code: KeyCode) -> bool {
        match code {
            KeyCode::Left => self.step(Direction::Backward),
            KeyCode::Right => self.step(Direction::Forward),
            KeyCode::Char(' ') if self.space_toggles() => self.toggle(),
            KeyCode::Char(character) => {
                self.search.typed.push(character);
                self.go_to_match();
            }
            KeyCode::Backspace => {
                self.search.typed.pop();
                self.go_to_match();
            }
            KeyCode::Delete => self.search.typed.clear(),
            _ => return false,
        }
        true
    }

    pub fn set_typed(&mut self, text: &str) {
        self.search.typed = text.into();
        self.go_to_match();
    }

    /// Any typed text is a problem. Even if it names an option, the person may think that typing
    /// the name has checked the box.
    pub fn problem(&self) -> Option<InvalidEntry> {
        let Some(found) = self.search.only_match() else {
            return self.search.problem();
        };
        Some(InvalidEntry::OptionNotToggled {
            label: self.search.labels[found].clone(),
            is_checked: self.checked.contains(&found),
        })
    }

    fn step(&mut self, direction: Direction) {
        self.search.typed.clear();
        self.cursor = self.search.neighbour(Some(self.cursor), direction);
    }

    fn go_to_match(&mut self) {
        if let Some(index) = self.search.first_match() {
            self.cursor = index;
        }
    }

    /// In the middle of a name that has a space in it, the space bar types a space.
    fn space_toggles(&self) -> bool {
        if self.search.typed.is_empty() {
            return true;
        }
        let with_space = format!("{} ", self.search.typed).to_lowercase();
        let goes_on = |label: &String| label.to_lowercase().starts_with(&with_space);
        !self.search.labels.iter().any(goes_on) && self.search.only_match().is_some()
    }

    fn toggle(&mut self) {
        self.search.typed.clear();
        if self.checked.contains(&self.cursor) {
            self.checked.retain(|index| *index != self.cursor);
            return;
        }
        // If the list came in an order of its own, that order may matter, so the new value goes
        // last.
        let was_in_listed_order = self.is_in_listed_order();
        self.checked.push(self.cursor);
        if was_in_listed_order {
            self.checked.sort_unstable();
        }
    }
}
