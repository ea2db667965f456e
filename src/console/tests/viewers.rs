//! Files and output as programs and people really write them. The screen must say what they say.

mod diffs;
mod markdown;
mod output;
mod tables;
mod text;

use ratatui::buffer::Cell;

use super::harness::Console;
use super::reading::viewing;
use crate::console::draw::draw;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!(
        "{}/tests/fixtures/viewers/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// The artifact, on the whole of an 80 by 24 screen.
fn reading(name: &str, content: impl Into<Vec<u8>>) -> Console {
    let mut console = viewing(name, content);
    console.press("f");
    console
}

fn reading_fixture(name: &str) -> Console {
    reading(name, fixture(name))
}

impl Console {
    /// The cell in which `word` first starts.
    #[track_caller]
    fn cell_of(&self, word: &str) -> Cell {
        let buffer = draw(&self.app, Default::default());
        let spells = |cells: &&[Cell]| cells.iter().map(Cell::symbol).collect::<String>() == word;
        let found = buffer.content().windows(word.chars().count()).find(spells);
        found.unwrap_or_else(|| panic!("no {word:?} in\n{}", self.screen()))[0].clone()
    }

    /// Asserts that these are whole rows of a pane, one after the other, apart from their indent.
    #[track_caller]
    fn shows_rows(&self, wanted: &[&str]) {
        let screen = self.screen();
        let rows: Vec<_> = screen
            .lines()
            .map(|row| row.trim_matches(['│', ' ']))
            .collect();
        assert!(
            rows.windows(wanted.len()).any(|rows| rows == wanted),
            "no {wanted:#?} in\n{screen}"
        );
    }

    fn search_for(&mut self, text: &str) {
        self.press("/");
        self.write(text);
        self.press("enter");
    }
}
