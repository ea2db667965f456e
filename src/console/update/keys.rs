//! Sends each key, and pasted text, to whatever should get it: the overlay if one is open, and
//! otherwise the keymap.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::console::commands::Command;
use crate::console::effect::{Effect, Task};
use crate::console::form::Editor;
use crate::console::state::{App, Overlay, Palette, PaletteChoice, Prompt};
use crate::console::theme::Tone;
use crate::console::view::Focus;
use crate::console::{layout, popup};
use crate::model::text;

const CTRL_C: KeyEvent = KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL);
const HELP_PAGE_ROWS: usize = 10;
/// The most that can be pasted into a prompt or the palette.
const MAX_PASTED_BYTES: usize = 1_000;

impl App {
    pub(super) fn on_key(&mut self, key: KeyEvent) {
        let command = self.keymap.command(key);
        let works_anywhere = key.modifiers.contains(KeyModifiers::CONTROL)
            && matches!(command, Some(Command::Suspend | Command::Repaint));

        // A dialog that cannot be seen must not be confirmed.
        if layout::is_too_small(self.size) && !works_anywhere {
            if command == Some(Command::Quit) {
                self.run_command(Command::Quit);
            }
            return;
        }
        // Enter that is typed before its dialog has opened is ignored. Any other key calls the
        // deferred command off.
        if self.deferred_command.is_some() && key.code == KeyCode::Enter {
            return;
        }
        self.deferred_command = None;
        self.message = None;

        if !works_anywhere && let Some(overlay) = self.overlay.take() {
            let key = if key == CTRL_C {
                KeyCode::Esc.into()
            } else {
                key
            };
            self.on_overlay_key(overlay, key);
        } else if let Some(command) = command {
            self.run_command(command);
        }
    }

    /// Pasted text goes into a field or nowhere. It is never run as keys.
    pub(super) fn on_paste(&mut self, pasted: &str) {
        match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) => dialog.paste(pasted),
            Some(Overlay::Palette(Palette { query: editor, .. }) | Overlay::Prompt(_, editor)) => {
                let one_line = text::head(pasted, MAX_PASTED_BYTES).replace(char::is_control, " ");
                editor.insert(one_line.trim());
                self.filter_as_typed();
            }
            Some(Overlay::Help { .. }) | None => {
                self.show_message("Pasted text goes only into a field.", Tone::Muted);
            }
        }
    }

    /// The overlay has been taken out of the state. It stays closed unless its handler puts it
    /// back.
    fn on_overlay_key(&mut self, overlay: Overlay, key: KeyEvent) {
        match overlay {
            Overlay::Dialog(dialog) => self.on_dialog_key(dialog, key),
            Overlay::Help { top } => self.on_help_key(top, key),
            Overlay::Palette(palette) => self.on_palette_key(palette, key),
            Overlay::Prompt(prompt, editor) => self.on_prompt_key(prompt, editor, key),
        }
    }

    /// Any key that does not scroll the help closes it.
    fn on_help_key(&mut self, top: usize, key: KeyEvent) {
        let wanted = match self.keymap.command(key) {
            Some(Command::Down) => top + 1,
            Some(Command::Up) => top.saturating_sub(1),
            // Mark is on the space bar, which turns the page in a pager.
            Some(Command::PageDown | Command::ScrollDown | Command::Mark) => top + HELP_PAGE_ROWS,
            Some(Command::PageUp | Command::ScrollUp) => top.saturating_sub(HELP_PAGE_ROWS),
            _ => return,
        };
        let top = wanted.min(popup::help(self, top).max_top());
        self.overlay = Some(Overlay::Help { top });
    }

    fn on_palette_key(&mut self, mut palette: Palette, key: KeyEvent) {
        if key.code == KeyCode::Esc {
            return;
        }
        let entries = self.palette_entries(&palette.query.text);
        let count = entries.len().max(1);
        match key.code {
            KeyCode::Enter => {
                if let Some(entry) = entries.into_iter().nth(palette.selected) {
                    self.run_palette_choice(entry.choice);
                }
                return;
            }
            KeyCode::Down | KeyCode::Tab => palette.selected = (palette.selected + 1) % count,
            KeyCode::Up | KeyCode::BackTab => {
                palette.selected = (palette.selected + count - 1) % count;
            }
            _ => {
                if palette.query.handle_key(key) {
                    palette.selected = 0;
                }
            }
        }
        self.overlay = Some(Overlay::Palette(palette));
    }

    fn run_palette_choice(&mut self, choice: PaletteChoice) {
        match choice {
            PaletteChoice::Command(command) => self.run_command(command),
            PaletteChoice::Theme(name) => self.effects.push(Effect::Task(Task::LoadTheme(name))),
            PaletteChoice::SaveFilter => self.open_prompt(Prompt::NameFilter, ""),
            PaletteChoice::Filter(text) => {
                self.focus = Focus::List;
                self.set_filter(&text);
            }
        }
    }

    fn on_prompt_key(&mut self, prompt: Prompt, mut editor: Editor, key: KeyEvent) {
        match key.code {
            KeyCode::Esc if prompt == Prompt::Filter => self.set_filter(""),
            KeyCode::Esc => {}
            KeyCode::Enter => self.accept_prompt(prompt, editor.text.trim()),
            code => {
                let was_handled = editor.handle_key(key);
                // The arrows still move through the list while a filter is being typed.
                if !was_handled && prompt == Prompt::Filter {
                    match code {
                        KeyCode::Up => self.run_command(Command::Up),
                        KeyCode::Down => self.run_command(Command::Down),
                        _ => {}
                    }
                }
                self.overlay = Some(Overlay::Prompt(prompt, editor));
                self.filter_as_typed();
            }
        }
    }

    fn filter_as_typed(&mut self) {
        if let Some(Overlay::Prompt(Prompt::Filter, editor)) = &self.overlay {
            let text = editor.text.clone();
            self.set_filter(&text);
        }
    }

    fn accept_prompt(&mut self, prompt: Prompt, text: &str) {
        match prompt {
            Prompt::Search => self.start_search(text),
            // It has been applied as it was typed.
            Prompt::Filter => {}
            Prompt::SaveAs | Prompt::NameFilter if text.is_empty() => {}
            Prompt::SaveAs => self.save_to(text),
            Prompt::NameFilter => self.save_filter(text.to_owned()),
        }
    }

    fn save_filter(&mut self, name: String) {
        let filter = self.list().filter.text().to_owned();
        self.saved_filters.insert(name.clone(), filter.clone());
        self.effects
            .push(Effect::Task(Task::SaveFilter { name, filter }));
    }
}
