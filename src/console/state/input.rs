//! From keys and clicks to commands, and the commands that move about.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{App, Focus, Overlay, Prompt, Tab, View};
use crate::console::commands::Command;
use crate::console::event::{Effect, OnTerminal};
use crate::console::form::Editor;
use crate::console::layout::{self, Layout};
use crate::console::theme::Tone;

const WHEEL_ROWS: isize = 3;

impl App {
    pub(super) fn press(&mut self, key: KeyEvent) {
        let command = self.keymap.command(key);
        let anywhere = key.modifiers.contains(KeyModifiers::CONTROL)
            && matches!(command, Some(Command::Suspend | Command::Repaint));
        // A window too small to show a dialog must not let one be confirmed.
        if Layout::of(self).header.is_empty() && !anywhere {
            return command
                .filter(|command| *command == Command::Quit)
                .into_iter()
                .for_each(|command| self.run(command));
        }
        // An Enter typed ahead of its dialog confirms nothing.
        if self
            .awaited
            .take_if(|_| key.code != KeyCode::Enter)
            .is_none()
            && self.awaited.is_some()
        {
            return;
        }
        self.flash = None;
        let interrupt = key == KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL);
        match self.overlay.take_if(|_| !anywhere) {
            Some(overlay) => {
                self.press_in_overlay(overlay, if interrupt { KeyCode::Esc.into() } else { key })
            }
            None => command.into_iter().for_each(|command| self.run(command)),
        }
    }

    pub(super) fn run(&mut self, command: Command) {
        let layout = Layout::of(self);
        let in_list = self.focus == Focus::List;
        let page = if in_list {
            layout.rows()
        } else {
            layout.page()
        }
        .height
        .max(2) as isize
            - 1;
        match command {
            Command::Approve | Command::Reject | Command::Cancel | Command::Rerun => {
                self.begin(command)
            }
            Command::Retry
            | Command::Repin
            | Command::Extend
            | Command::Happened
            | Command::DidNot
            | Command::AskAgain => self.begin(command),
            Command::Mark | Command::MarkAll => self.mark(command == Command::MarkAll),
            Command::Down => self.step(1),
            Command::Up => self.step(-1),
            Command::PageDown => self.step(page),
            Command::PageUp => self.step(-page),
            Command::First if in_list => self.list_mut().go_to(0),
            Command::Last if in_list => self.list_mut().go_to(usize::MAX),
            Command::First => self.viewport().go_to(0),
            Command::Last => self.viewport().follow = true,
            Command::Open => self.focus = Focus::Detail,
            Command::OtherPane => {
                (self.focus, self.full_screen) =
                    (if in_list { Focus::Detail } else { Focus::List }, false)
            }
            Command::Back => self.back(),
            Command::NextTab => {
                self.detail.tab = Tab::ALL[(self.detail.tab as usize + 1) % Tab::ALL.len()]
            }
            Command::PreviousTab => {
                self.detail.tab =
                    Tab::ALL[(self.detail.tab as usize + Tab::ALL.len() - 1) % Tab::ALL.len()]
            }
            Command::Inbox => self.switch(View::Inbox),
            Command::Runs => self.switch(View::Runs),
            Command::Attention => self.switch(View::Attention),
            Command::Triggers => self.switch(View::Triggers),
            Command::Find | Command::SavedFilters if self.view == View::Triggers => {
                self.say("Triggers cannot be filtered.", Tone::Muted)
            }
            Command::Find if in_list => {
                self.open_prompt(Prompt::Filter, self.list().filter.text().into())
            }
            Command::Find => self.open_prompt(Prompt::Search, String::new()),
            Command::NextMatch => self.find(false),
            Command::PreviousMatch => self.find(true),
            Command::SavedFilters => self.open_saved_filters(),
            Command::Related | Command::Earlier | Command::Later => self.go_to_kin(command),
            Command::ScrollDown => self.scroll((layout.page().height / 2).max(1) as isize),
            Command::ScrollUp => self.scroll(-((layout.page().height / 2).max(1) as isize)),
            Command::Right | Command::Left => self.scroll_across(command == Command::Right),
            Command::NextArtifact | Command::PreviousArtifact => {
                self.turn_artifact(command == Command::NextArtifact)
            }
            Command::NextFile | Command::PreviousFile => {
                self.turn_file(command == Command::NextFile)
            }
            Command::Source => {
                self.detail.artifact.as_written ^= true;
                self.viewport().go_to(0);
            }
            Command::Wrap => self.viewport().no_wrap ^= true,
            Command::Follow if self.viewport().follow => self.hold_still(),
            Command::Follow => self.viewport().follow = true,
            Command::FullScreen => {
                self.full_screen ^= true;
                self.focus = if self.full_screen {
                    Focus::Detail
                } else {
                    Focus::List
                };
            }
            Command::Copy => self.copy(),
            Command::Save => self.ask_where_to_save(),
            Command::Pager => self.page(),
            Command::Palette => self.overlay = Some(Overlay::Palette(Editor::default(), 0)),
            Command::Help => self.overlay = Some(Overlay::Help(0)),
            Command::Repaint => self.effects.push(Effect::Terminal(OnTerminal::Repaint)),
            Command::Suspend => self.effects.push(Effect::Terminal(OnTerminal::Suspend)),
            Command::Quit => self.effects.push(Effect::Terminal(OnTerminal::Quit)),
        }
    }

    /// The mouse moves and scrolls. It never decides, and does nothing to what is open on top but scroll it.
    pub(super) fn mouse(&mut self, mouse: MouseEvent) {
        let (layout, at) = (Layout::of(self), Position::new(mouse.column, mouse.row));
        let wheel = match mouse.kind {
            MouseEventKind::ScrollDown => 1,
            MouseEventKind::ScrollUp => -1,
            MouseEventKind::Down(MouseButton::Left) => 0,
            _ => return,
        };
        self.awaited = None;
        match (wheel, &self.overlay) {
            (0, Some(_)) | (_, Some(Overlay::Palette(..) | Overlay::Prompt(..))) => {}
            (_, Some(_)) => self.press(
                if wheel > 0 {
                    KeyCode::PageDown
                } else {
                    KeyCode::PageUp
                }
                .into(),
            ),
            (0, None) if layout.header.contains(at) => layout::views(self)
                .at(at.x)
                .into_iter()
                .for_each(|view| self.switch(view)),
            (0, None) if layout.tabs().contains(at) => {
                self.detail.tab = layout::tabs(self)
                    .at(at.x - layout.tabs().x)
                    .unwrap_or(self.detail.tab)
            }
            (0, None) if layout.rows().contains(at) => {
                let row = self.list().top + usize::from(at.y - layout.rows().y);
                self.focus = Focus::List;
                if row < self.list().len() {
                    self.list_mut().go_to(row);
                }
            }
            (0, None) if layout.detail.contains(at) => self.focus = Focus::Detail,
            (_, None)
                if let Some((tab, _)) =
                    layout.extras.iter().find(|(_, pane)| pane.contains(at)) =>
            {
                self.detail.tab = *tab
            }
            (0, None) => {}
            (_, None) if layout.list.contains(at) => self.step_list(wheel),
            (_, None) => self.scroll(wheel * WHEEL_ROWS),
        }
    }

    fn step(&mut self, rows: isize) {
        if self.focus == Focus::List {
            self.step_list(rows)
        } else {
            self.scroll(rows)
        }
    }

    fn step_list(&mut self, rows: isize) {
        if self.view == View::Triggers {
            let last =
                (self.triggers().count() + 2).saturating_sub(Layout::of(self).rows().height.into());
            self.trigger_top = self.trigger_top.saturating_add_signed(rows).min(last);
        }
        let to = self.list().at.saturating_add_signed(rows);
        self.list_mut().go_to(to);
    }

    fn switch(&mut self, view: View) {
        (self.view, self.focus, self.full_screen) = (view, Focus::List, false);
        match view {
            View::Triggers => self.read_triggers(),
            // What is wrong is told there.
            View::Attention => self.detail.tab = Tab::Overview,
            View::Inbox | View::Runs => {}
        }
        if self.list().selected().is_some_and(|item| item.gone) {
            self.list_mut().go_to(0);
        }
    }

    /// One step at a time.
    fn back(&mut self) {
        if self.focus == Focus::Detail && self.detail.search.take().is_none() {
            (self.focus, self.full_screen) = (Focus::List, false);
        } else if self.focus == Focus::List && self.view == View::Inbox && !self.marks.is_empty() {
            self.marks.clear();
        } else if self.focus == Focus::List {
            self.set_filter("");
        }
    }

    fn mark(&mut self, all: bool) {
        if self.view != View::Inbox || self.focus != Focus::List || self.read_only {
            return self.say(
                if self.read_only {
                    "The console is read-only."
                } else {
                    "Gates are marked in the inbox's list."
                },
                Tone::Muted,
            );
        }
        let list = &self.lists[View::Inbox as usize];
        let items: Vec<_> = if all {
            list.shown().collect()
        } else {
            list.selected().into_iter().collect()
        };
        let rows = items
            .into_iter()
            .filter(|item| !item.gone)
            .filter_map(|item| Some((item.source, item.as_gate()?)));
        let rows: Vec<_> = rows
            .map(|(source, row)| ((source, row.gate_id.clone()), row.revision.clone()))
            .collect();
        if rows.iter().all(|(key, _)| self.marks.contains_key(key)) {
            rows.iter()
                .for_each(|(key, _)| drop(self.marks.remove(key)));
        } else {
            self.marks.extend(rows);
        }
        if !all {
            self.step_list(1);
        }
    }

    /// Shows a parent, a child or the correlated runs, by filtering Runs.
    fn go_to_kin(&mut self, command: Command) {
        let Some(shown) = &self.detail.shown else {
            return;
        };
        let (filter, otherwise) = match (command, &self.detail.chain) {
            (Command::Related, _) => (
                shown
                    .run
                    .correlation_id
                    .as_ref()
                    .map(|id| format!("correlation:\"{id}\"")),
                "This run has no correlation id.",
            ),
            (Command::Earlier, _) => (
                shown
                    .run
                    .parent_job_id
                    .as_ref()
                    .map(|id| format!("\"{id}\"")),
                "There is no earlier attempt.",
            ),
            (_, Some(chain)) => (
                chain.child.as_ref().map(|id| format!("\"{id}\"")),
                "There is no later attempt.",
            ),
            (_, None) => {
                self.awaited = Some(command);
                return self.fetch_attempts();
            }
        };
        let Some(filter) = filter else {
            return self.say(otherwise, Tone::Muted);
        };
        self.switch(View::Runs);
        self.set_filter(&filter);
    }
}
