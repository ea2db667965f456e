//! Whatever is open on top: a dialog, help, the palette or a one-line prompt.

use crossterm::event::{KeyCode, KeyEvent};

use super::{App, Dialog, Focus};
use crate::console::commands::{COMMANDS, Command};
use crate::console::event::Effect;
use crate::console::form::Editor;
use crate::console::popup::Popup;
use crate::console::theme::Tone;

pub enum Overlay {
    Dialog(Box<Dialog>),
    /// Scrolled by this many rows.
    Help(usize),
    /// With the chosen entry's place.
    Palette(Editor, usize),
    Prompt(Prompt, Editor),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Prompt {
    Filter,
    Search,
    SaveAs,
    NameFilter,
}

pub struct Entry {
    pub name: String,
    pub help: String,
    pub key: String,
    pub available: bool,
    choice: Choice,
}

enum Choice {
    Command(Command),
    Theme(String),
    Filter(String),
    SaveFilter,
}

impl App {
    /// The palette's entries that have every typed word, those that start with it first.
    pub fn palette(&self, typed: &str) -> Vec<Entry> {
        let entry = |name: String, help: &str, choice| Entry {
            name,
            help: help.into(),
            key: String::new(),
            available: true,
            choice,
        };
        let commands = COMMANDS
            .iter()
            .filter(|spec| {
                spec.command != Command::SavedFilters && !(self.read_only && spec.verb.is_some())
            })
            .map(|spec| {
                let why_not = self.why_not(spec.command);
                let key = self
                    .keymap
                    .keys(spec.command)
                    .next()
                    .unwrap_or_default()
                    .into();
                Entry {
                    key,
                    available: why_not.is_none(),
                    ..entry(
                        spec.name.into(),
                        why_not.as_deref().unwrap_or(spec.help),
                        Choice::Command(spec.command),
                    )
                }
            });
        let filters = self
            .filters
            .iter()
            .map(|(name, text)| entry(format!("saved {name}"), text, Choice::Filter(text.clone())));
        let current = self.list().filter.text();
        let save = (!current.is_empty()).then(|| {
            entry(
                "save this filter".into(),
                &format!("to be saved: {current}"),
                Choice::SaveFilter,
            )
        });
        let themes = self.themes.iter().map(|name| {
            entry(
                format!("theme {name}"),
                "Use this theme until you quit",
                Choice::Theme(name.clone()),
            )
        });
        let typed = typed.to_lowercase();
        let mut entries: Vec<_> = commands.chain(filters).chain(save).chain(themes).collect();
        entries.retain(|entry| {
            typed.split_whitespace().all(|word| {
                format!("{} {}", entry.name, entry.help)
                    .to_lowercase()
                    .contains(word)
            })
        });
        entries.sort_by_key(|entry| !entry.name.to_lowercase().starts_with(&typed));
        entries
    }

    pub(super) fn open_prompt(&mut self, prompt: Prompt, text: String) {
        self.overlay = Some(Overlay::Prompt(prompt, Editor::new(text)));
    }

    pub(super) fn press_in_overlay(&mut self, overlay: Overlay, key: KeyEvent) {
        match overlay {
            Overlay::Dialog(dialog) => self.press_in_dialog(dialog, key),
            Overlay::Help(top) => {
                let last = Popup::of_help(self, top).last_top();
                self.overlay = match self.keymap.command(key) {
                    Some(Command::Down) => Some(top + 1),
                    Some(Command::Up) => Some(top.saturating_sub(1)),
                    Some(Command::PageDown | Command::ScrollDown | Command::Mark) => Some(top + 10),
                    Some(Command::PageUp | Command::ScrollUp) => Some(top.saturating_sub(10)),
                    _ => None,
                }
                .map(|top| Overlay::Help(top.min(last)));
            }
            Overlay::Palette(mut editor, at) => match key.code {
                KeyCode::Esc => {}
                KeyCode::Enter => self
                    .palette(&editor.text)
                    .into_iter()
                    .nth(at)
                    .into_iter()
                    .for_each(|entry| self.choose(entry.choice)),
                code => {
                    let count = self.palette(&editor.text).len().max(1);
                    let at = match code {
                        KeyCode::Down | KeyCode::Tab => (at + 1) % count,
                        KeyCode::Up | KeyCode::BackTab => (at + count - 1) % count,
                        _ => at * usize::from(!editor.press(key)),
                    };
                    self.overlay = Some(Overlay::Palette(editor, at));
                }
            },
            Overlay::Prompt(prompt, mut editor) => match (key.code, prompt) {
                (KeyCode::Esc, Prompt::Filter) => self.set_filter(""),
                (KeyCode::Esc, _) => {}
                (KeyCode::Enter, _) => self.accept(prompt, editor.text.trim()),
                _ => {
                    if !editor.press(key)
                        && prompt == Prompt::Filter
                        && matches!(key.code, KeyCode::Up | KeyCode::Down)
                    {
                        self.run(if key.code == KeyCode::Up {
                            Command::Up
                        } else {
                            Command::Down
                        });
                    }
                    self.overlay = Some(Overlay::Prompt(prompt, editor));
                    self.filter_as_typed();
                }
            },
        }
    }

    /// Pasted text goes into a field or nowhere.
    pub(super) fn paste(&mut self, pasted: &str) {
        match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) => dialog.paste(pasted),
            Some(Overlay::Palette(editor, _) | Overlay::Prompt(_, editor)) => {
                editor.insert(
                    crate::model::text::head(pasted, 1_000)
                        .replace(char::is_control, " ")
                        .trim(),
                );
                self.filter_as_typed();
            }
            Some(Overlay::Help(_)) | None => {
                self.say("Pasted text goes only into a field.", Tone::Muted)
            }
        }
    }

    pub(super) fn set_filter(&mut self, text: &str) {
        if self.list().filter.text() != text {
            self.list_mut().set_filter(text);
            self.sift(self.view);
        }
    }

    fn filter_as_typed(&mut self) {
        if let Some(Overlay::Prompt(Prompt::Filter, editor)) = &self.overlay {
            self.set_filter(&editor.text.clone());
        }
    }

    fn accept(&mut self, prompt: Prompt, text: &str) {
        match prompt {
            Prompt::Search => self.search(text),
            Prompt::Filter => {}
            _ if text.is_empty() => {}
            Prompt::SaveAs => self.save(text),
            Prompt::NameFilter => {
                let filter = self.list().filter.text().to_owned();
                self.filters.insert(text.into(), filter.clone());
                self.effects.push(Effect::SaveFilter(text.into(), filter));
            }
        }
    }

    fn choose(&mut self, choice: Choice) {
        match choice {
            Choice::Command(command) => self.run(command),
            Choice::Theme(name) => self.effects.push(Effect::LoadTheme(name)),
            Choice::SaveFilter => self.open_prompt(Prompt::NameFilter, String::new()),
            Choice::Filter(text) => {
                self.focus = Focus::List;
                self.set_filter(&text);
            }
        }
    }

    pub(super) fn open_saved_filters(&mut self) {
        match self.filters.is_empty() {
            true if self.list().filter.is_empty() => self.say(
                "No filter is saved yet. Type one first, then come back to name it.",
                Tone::Muted,
            ),
            true => self.open_prompt(Prompt::NameFilter, String::new()),
            false => self.overlay = Some(Overlay::Palette(Editor::new("saved "), 0)),
        }
    }
}
