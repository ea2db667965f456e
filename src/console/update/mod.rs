//! How each event changes the state. `App::update` is the only way in; each file here adds the
//! methods for one kind of event or command.

mod alerts;
mod commands;
mod detail_replies;
mod dialogs;
mod export;
mod fetch;
mod keys;
mod list_replies;
mod mouse;
mod navigate;
mod neighbours;
mod project;
mod results;
mod scroll;

use super::effect::Effect;
use super::event::Event;
use super::item::Item;
use super::layout::Layout;
use super::state::App;
use super::theme::Tone;
use super::view::Tab;
use crate::model::Time;

/// How long a message stays in the footer.
const MESSAGE_MS: i64 = 6_000;

impl App {
    /// Applies one event, and returns the IO that is now wanted.
    pub fn update(&mut self, event: Event, now: Time) -> Vec<Effect> {
        self.advance_clock(now);
        match event {
            Event::Key(key) => self.on_key(key),
            Event::Paste(text) => self.on_paste(&text),
            Event::Mouse(mouse) => self.on_mouse(mouse),
            Event::Resize(size) => self.size = size,
            Event::SourceConnected(source, about) => self.on_source_connected(source, about),
            Event::SourceDown(source, refusal) => self.on_source_down(source, refusal),
            Event::SourceChanged(source, changes) => self.on_source_changed(source, &changes),
            Event::Inbox(reply) => self.on_inbox(reply),
            Event::Runs(reply) => self.on_runs(reply),
            Event::Project {
                view,
                source,
                items,
            } => self.on_project(view, source, items),
            Event::LastRuns {
                source,
                workflow,
                runs,
            } => self.on_last_runs(source, &workflow, runs),
            Event::ProjectResult(dialog, result) => self.on_project_result(dialog, result),
            Event::Detail(generation, reply) => self.on_detail_reply(generation, reply),
            Event::Neighbour(neighbour) => self.on_neighbour(neighbour),
            Event::ActionResults(dialog, results) => self.on_action_results(dialog, &results),
            Event::Edited(edited) => self.on_edited(edited),
            Event::ThemeLoaded(theme) => self.theme = theme,
            Event::Message(Ok(text)) => self.show_message(text, Tone::Good),
            Event::Message(Err(refusal)) => self.show_message(refusal.message, Tone::Bad),
        }
        self.follow_cursor();
        self.fetch_what_is_on_screen();
        std::mem::take(&mut self.effects)
    }

    fn advance_clock(&mut self, now: Time) {
        let is_new_second = now.0 / 1_000 != self.now.0 / 1_000;
        self.now = now;
        if let Some(message) = &self.message
            && now.0 - message.shown_at.0 > MESSAGE_MS
        {
            self.message = None;
        }
        if !is_new_second {
            return;
        }
        if self.list().filter.depends_on_time() {
            self.apply_filter(self.view);
        }
        if self.view.is_of_project() {
            self.fetch_project(self.view);
        }
        self.alert_nearly_due();
    }

    /// Keeps the detail pane on the row under the cursor, and that row on the screen.
    fn follow_cursor(&mut self) {
        let row = self.list().selected().map(Item::id);
        if row != self.detail.row {
            self.detail.switch_to(row);
            self.deferred_command = None;
            self.show_what_was_read_ahead();
        }
        if self.view.is_of_project() {
            self.detail.tab = Tab::Overview;
        }
        if self.detail.row.is_none() {
            self.focus_list();
        }
        let layout = Layout::of(self);
        self.detail.columns = layout.detail_text().width.into();
        let rows = layout.list_rows().height;
        self.list_mut().scroll_to_cursor(rows.into());
    }
}
