//! The console's one owner of state. Nothing in here does IO or reads a clock.

mod alerts;
mod briefing;
mod deciding;
mod detail;
mod dialog;
mod input;
mod list;
mod overlay;
mod reading;
mod replies;

use std::collections::{BTreeMap, HashMap};

use jiff::tz::TimeZone;
use ratatui::layout::Size;
use serde_json::Value;

pub use self::alerts::Alerts;
pub use self::briefing::Section;
pub use self::detail::{Detail, Tab};
pub use self::dialog::{Dialog, Stage};
pub use self::list::{Item, List, Row};
pub use self::overlay::{Overlay, Prompt};
use super::commands::{Command, Keymap};
use super::event::{Effect, Event, Target};
use super::form::Form;
use super::layout::Layout;
use super::theme::{Theme, Tone};
use crate::model::{GateId, Refusal, Time, Trigger};

/// How long a word stays in the footer, in milliseconds.
const FLASH_MS: i64 = 6_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    Inbox,
    Runs,
    Attention,
    Triggers,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    List,
    Detail,
}

pub enum Health {
    Connecting,
    Ok,
    /// Its rows stay, marked stale.
    Down(Refusal),
}

pub struct SourceState {
    pub name: String,
    pub health: Health,
    /// Who it takes the user to be, where that differs from the name claimed.
    pub user: Option<String>,
    pub triggers: Vec<Trigger>,
    /// Pending gates that the first page left out.
    unlisted: usize,
    /// Its whole inbox has been seen, so a gate that appears now is new.
    listed: bool,
    warned: bool,
}

/// What the console is opened with.
pub struct Settings {
    pub me: String,
    pub sources: Vec<String>,
    pub read_only: bool,
    pub keymap: Keymap,
    pub theme: Theme,
    pub themes: Vec<String>,
    pub filters: BTreeMap<String, String>,
    pub alerts: Alerts,
    pub zone: TimeZone,
}

pub struct App {
    pub me: String,
    pub sources: Vec<SourceState>,
    pub read_only: bool,
    pub keymap: Keymap,
    pub theme: Theme,
    pub zone: TimeZone,
    pub now: Time,
    pub size: Size,
    pub view: View,
    pub focus: Focus,
    pub full_screen: bool,
    pub detail: Detail,
    pub overlay: Option<Overlay>,
    /// Each marked gate, with the revision that it had when it was marked.
    pub marks: HashMap<(usize, GateId), String>,
    pub flash: Option<(String, Tone, Time)>,
    /// How far the Triggers view is scrolled.
    pub trigger_top: usize,
    lists: [List; 4],
    themes: Vec<String>,
    filters: BTreeMap<String, String>,
    alerts: Alerts,
    /// What was typed in dialogs that were left, each with the answer that its gate then had.
    drafts: HashMap<(Target, Command), (Form, Value)>,
    /// A command that runs as soon as the detail has loaded what it needs.
    awaited: Option<Command>,
    dialogs_opened: u64,
    /// Dialogs that were left while their actions were on the way.
    unanswered: Vec<Dialog>,
    effects: Vec<Effect>,
}

impl View {
    pub fn name(self) -> &'static str {
        ["Inbox", "Runs", "Attention", "Triggers"][self as usize]
    }
}

impl App {
    pub fn new(settings: Settings, size: Size, now: Time) -> Self {
        let source = |name| SourceState {
            name,
            health: Health::Connecting,
            user: None,
            triggers: Vec::new(),
            unlisted: 0,
            listed: false,
            warned: false,
        };
        Self {
            me: settings.me,
            sources: settings.sources.into_iter().map(source).collect(),
            read_only: settings.read_only,
            keymap: settings.keymap,
            theme: settings.theme,
            zone: settings.zone,
            now,
            size,
            view: View::Inbox,
            focus: Focus::List,
            full_screen: false,
            detail: Detail::default(),
            overlay: None,
            marks: HashMap::new(),
            flash: None,
            trigger_top: 0,
            lists: Default::default(),
            themes: settings.themes,
            filters: settings.filters,
            alerts: settings.alerts,
            drafts: HashMap::new(),
            awaited: None,
            dialogs_opened: 0,
            unanswered: Vec::new(),
            effects: Vec::new(),
        }
    }

    pub fn update(&mut self, event: Event, now: Time) -> Vec<Effect> {
        self.tick(now);
        match event {
            Event::Key(key) => self.press(key),
            Event::Paste(text) => self.paste(&text),
            Event::Mouse(mouse) => self.mouse(mouse),
            Event::Resize(size) => self.size = size,
            Event::About(source, about) => self.take_about(source, about),
            Event::Down(source, refusal) => self.take_outage(source, refusal),
            Event::Inbox(source, query, items, total) => {
                self.take_inbox(source, &query, items, total)
            }
            Event::Changed(source, changes) => self.take_changes(source, &changes),
            Event::Runs(view, source, query, found) => self.take_runs(view, source, &query, found),
            Event::Triggers(source, triggers) => self.sources[source].triggers = triggers,
            // The one place where a late reply is dropped.
            Event::Detail(ticket, _) if ticket != self.detail.ticket => {}
            Event::Detail(_, reply) => self.take_reply(reply),
            Event::Acted(dialog, results) => self.take_results(dialog, results),
            Event::Edited(edited) => self.take_edited(edited),
            Event::Theme(theme) => self.theme = theme,
            Event::Said(Ok(text)) => self.say(text, Tone::Good),
            Event::Said(Err(refusal)) => self.say(refusal.message, Tone::Bad),
        }
        self.follow_cursor();
        self.fetch_what_is_on_screen();
        std::mem::take(&mut self.effects)
    }

    pub fn list(&self) -> &List {
        self.list_of(self.view)
    }

    pub fn list_of(&self, view: View) -> &List {
        &self.lists[view as usize]
    }

    /// Its rows, whatever the filter.
    pub fn count(&self, view: View) -> usize {
        let unlisted = self
            .sources
            .iter()
            .map(|source| source.unlisted)
            .filter(|_| view == View::Inbox);
        self.list_of(view).live_count + unlisted.sum::<usize>()
    }

    pub fn triggers(&self) -> impl Iterator<Item = (&str, &Trigger)> {
        self.sources.iter().flat_map(|source| {
            source
                .triggers
                .iter()
                .map(|trigger| (source.name.as_str(), trigger))
        })
    }

    pub fn is_marked(&self, item: &Item) -> bool {
        matches!(&item.row, Row::Gate(row) if !self.marks.is_empty() && self.marks.contains_key(&(item.source, row.gate_id.clone())))
    }

    /// Why the source cannot be used now, if so.
    pub fn outage(&self, source: usize) -> Option<&Refusal> {
        if let Health::Down(why) = &self.sources[source].health {
            Some(why)
        } else {
            None
        }
    }

    pub fn outages(&self) -> impl Iterator<Item = &Refusal> {
        (0..self.sources.len()).filter_map(|source| self.outage(source))
    }

    pub fn user_at(&self, source: usize) -> &str {
        self.sources[source].user.as_deref().unwrap_or(&self.me)
    }

    fn list_mut(&mut self) -> &mut List {
        &mut self.lists[self.view as usize]
    }

    fn say(&mut self, text: impl Into<String>, tone: Tone) {
        self.flash = Some((text.into(), tone, self.now));
    }

    fn tick(&mut self, now: Time) {
        let new_second = now.0 / 1_000 != self.now.0 / 1_000;
        self.now = now;
        self.flash
            .take_if(|(_, _, since)| now.0 - since.0 > FLASH_MS);
        if new_second {
            if self.list().filter.text().to_lowercase().contains("overdue") {
                self.sift(self.view);
            }
            if self.view == View::Triggers {
                self.read_triggers();
            }
            self.alert_nearly_due();
        }
    }

    fn sift(&mut self, view: View) {
        let names: Vec<_> = self
            .sources
            .iter()
            .map(|source| source.name.as_str())
            .collect();
        self.lists[view as usize].sift(&names, self.now);
    }

    /// Keeps the detail on the row under the cursor, and that row on the screen.
    fn follow_cursor(&mut self) {
        let target = self.list().selected().map(Item::target);
        if target != self.detail.target {
            self.detail.show(target);
            self.awaited = None;
        }
        if self.detail.target.is_none() {
            (self.focus, self.full_screen) = (Focus::List, false);
        }
        let rows = Layout::of(self).rows().height;
        self.list_mut().keep_cursor_within(rows.into());
    }
}
