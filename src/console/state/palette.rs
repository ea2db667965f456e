//! What the palette offers: commands, saved filters and themes.

use super::app::App;
use crate::console::commands::{COMMANDS, Command, CommandSpec};

pub struct PaletteEntry {
    pub name: String,
    /// What it does or, if it is not available, why not.
    pub help: String,
    pub key: String,
    pub available: bool,
    pub choice: PaletteChoice,
}

pub enum PaletteChoice {
    Command(Command),
    Theme(String),
    /// Holds the filter's text.
    Filter(String),
    SaveFilter,
}

impl PaletteEntry {
    fn new(name: impl Into<String>, help: impl Into<String>, choice: PaletteChoice) -> Self {
        Self {
            name: name.into(),
            help: help.into(),
            key: String::new(),
            available: true,
            choice,
        }
    }

    /// `word` must be in lower case.
    fn contains(&self, word: &str) -> bool {
        format!("{} {}", self.name, self.help)
            .to_lowercase()
            .contains(word)
    }
}

impl App {
    /// The entries that contain every word of `query`. Those that start with it come first.
    pub fn palette_entries(&self, query: &str) -> Vec<PaletteEntry> {
        let query = query.to_lowercase();
        let mut entries = self.all_palette_entries();
        for word in query.split_whitespace() {
            entries.retain(|entry| entry.contains(word));
        }
        entries.sort_by_key(|entry| !entry.name.to_lowercase().starts_with(&query));
        entries
    }

    fn all_palette_entries(&self) -> Vec<PaletteEntry> {
        let mut entries = Vec::new();
        for spec in COMMANDS.iter() {
            // The saved filters have entries of their own.
            if spec.command != Command::SavedFilters && !self.hides(spec.command) {
                entries.push(self.command_entry(spec));
            }
        }
        for (name, filter) in &self.saved_filters {
            let choice = PaletteChoice::Filter(filter.clone());
            entries.push(PaletteEntry::new(format!("saved {name}"), filter, choice));
        }
        let filter = self.list().filter.text();
        if !filter.is_empty() {
            let help = format!("to be saved: {filter}");
            entries.push(PaletteEntry::new(
                "save this filter",
                help,
                PaletteChoice::SaveFilter,
            ));
        }
        for name in &self.theme_names {
            let help = "Use this theme until you quit";
            let choice = PaletteChoice::Theme(name.clone());
            entries.push(PaletteEntry::new(format!("theme {name}"), help, choice));
        }
        entries
    }

    fn command_entry(&self, spec: &CommandSpec) -> PaletteEntry {
        let choice = PaletteChoice::Command(spec.command);
        let mut entry = PaletteEntry::new(spec.name, spec.help, choice);
        if let Some(key) = self.keymap.keys(spec.command).next() {
            entry.key = key.into();
        }
        if let Some(why) = self.why_unavailable(spec.command) {
            entry.available = false;
            entry.help = why.to_string();
        }
        entry
    }
}
