//! The console's one owner of state.

use std::collections::{BTreeMap, HashMap};

use jiff::tz::TimeZone;
use ratatui::layout::Size;
use serde_json::Value;

use super::alerts::Alerts;
use super::detail::Detail;
use super::list::{List, Lists};
use super::overlay::{Overlay, Prompt};
use crate::console::commands::Command;
use crate::console::dialog::Dialog;
use crate::console::effect::{DialogId, Effect, TerminalEffect};
use crate::console::event::Neighbour;
use crate::console::form::{Editor, Form};
use crate::console::item::{GateKey, Item, Row, SourceIndex, Target};
use crate::console::keymap::Keymap;
use crate::console::theme::{Theme, Tone};
use crate::console::view::{Focus, View};
use crate::model::{AgentProfile, Refusal, Rule, Time, WorkflowInfo};
use crate::source::{ASSISTANTS, LOCAL};

/// What the console is opened with.
pub struct Settings {
    pub me: String,
    pub source_names: Vec<String>,
    pub read_only: bool,
    pub keymap: Keymap,
    pub theme: Theme,
    pub theme_names: Vec<String>,
    pub saved_filters: BTreeMap<String, String>,
    pub alerts: Alerts,
    pub zone: TimeZone,
}

pub struct App {
    pub me: String,
    pub sources: Vec<SourceState>,
    pub read_only: bool,
    pub keymap: Keymap,
    pub theme: Theme,
    pub theme_names: Vec<String>,
    /// Each filter's text, by its name.
    pub saved_filters: BTreeMap<String, String>,
    pub alerts: Alerts,
    pub zone: TimeZone,
    pub now: Time,
    pub size: Size,

    pub view: View,
    pub focus: Focus,
    /// The detail pane fills the screen.
    pub full_screen: bool,
    pub lists: Lists,
    pub detail: Detail,
    pub neighbours: Vec<Neighbour>,
    pub overlay: Option<Overlay>,
    pub message: Option<Message>,
    /// Each marked gate, with the revision that it had when it was marked.
    pub marks: HashMap<GateKey, String>,

    pub drafts: HashMap<DraftKey, Draft>,
    /// A command that was given too early. It runs once the detail pane has loaded what it needs.
    pub deferred_command: Option<Command>,
    pub last_dialog_id: DialogId,
    /// Dialogs that the user closed after confirming, and whose results are still to come.
    pub dialogs_in_flight: Vec<Dialog>,
    /// What the event being handled has asked for so far.
    pub effects: Vec<Effect>,
}

pub struct SourceState {
    pub name: String,
    pub health: Health,
    /// The user's name at this source, if it is not the name that the console was opened with.
    pub user: Option<String>,
    /// How many pending gates did not fit in the first page of its inbox.
    pub unlisted_gates: usize,
    /// Its whole inbox has been read once, so any gate that appears from now on is new.
    pub fully_listed: bool,
    /// A source's warning is shown once, and not after each reconnection.
    pub warning_shown: bool,
    /// What it says is wrong with it, though it answers.
    pub problems: Vec<String>,
}

pub enum Health {
    Connecting,
    Ok,
    /// Its rows stay in the lists, marked as stale.
    Down(Refusal),
}

/// Shown in the footer for a few seconds, in place of the keys.
pub struct Message {
    pub text: String,
    pub tone: Tone,
    pub shown_at: Time,
}

#[derive(PartialEq, Eq, Hash)]
pub struct DraftKey {
    pub target: Target,
    pub action_name: &'static str,
}

/// What was typed in a dialog that was closed, kept for when the same dialog is opened again.
pub struct Draft {
    pub form: Form,
    /// The value that others had approved at the time.
    pub proposal: Value,
    pub dialog: DialogId,
}

impl SourceState {
    fn new(name: String) -> Self {
        Self {
            name,
            health: Health::Connecting,
            user: None,

            unlisted_gates: 0,
            fully_listed: false,
            warning_shown: false,
            problems: Vec::new(),
        }
    }

    pub fn is_ok(&self) -> bool {
        matches!(self.health, Health::Ok)
    }

    /// Why the source is down, if it is.
    pub fn outage(&self) -> Option<&Refusal> {
        match &self.health {
            Health::Down(why) => Some(why),
            Health::Connecting | Health::Ok => None,
        }
    }
}

impl App {
    pub fn new(settings: Settings, size: Size, now: Time) -> Self {
        let sources = settings.source_names.into_iter().map(SourceState::new);
        Self {
            me: settings.me,
            sources: sources.collect(),
            read_only: settings.read_only,
            keymap: settings.keymap,
            theme: settings.theme,
            theme_names: settings.theme_names,
            saved_filters: settings.saved_filters,
            alerts: settings.alerts,
            zone: settings.zone,
            now,
            size,
            view: View::Inbox,
            focus: Focus::List,
            full_screen: false,
            lists: Lists::default(),

            detail: Detail::default(),
            neighbours: Vec::new(),
            overlay: None,
            message: None,
            marks: HashMap::new(),
            drafts: HashMap::new(),
            deferred_command: None,
            last_dialog_id: 0,
            dialogs_in_flight: Vec::new(),
            effects: Vec::new(),
        }
    }

    /// The list that is on screen.
    pub fn list(&self) -> &List {
        &self.lists[self.view]
    }

    pub fn list_mut(&mut self) -> &mut List {
        &mut self.lists[self.view]
    }

    /// How many rows a view has, with no filter. The inbox includes gates not yet fetched.
    pub fn count(&self, view: View) -> usize {
        let fetched = self.lists[view].live_count;
        if view != View::Inbox {
            return fetched;
        }
        let unlisted = self.sources.iter().map(|source| source.unlisted_gates);
        fetched + unlisted.sum::<usize>()
    }

    pub fn selected_workflow(&self) -> Option<&WorkflowInfo> {
        match &self.list().selected()?.row {
            Row::Workflow(row) => Some(&row.info),
            _ => None,
        }
    }

    pub fn selected_agent(&self) -> Option<&AgentProfile> {
        match &self.list().selected()?.row {
            Row::Agent(profile) => Some(profile),
            _ => None,
        }
    }

    pub fn selected_rule(&self) -> Option<&Rule> {
        match &self.list().selected()?.row {
            Row::Rule(rule) => Some(rule),
            _ => None,
        }
    }

    /// The sources that are worth naming on screen.
    pub fn named_sources(&self) -> impl Iterator<Item = &SourceState> {
        // Every console lists the user's store of permission requests, even if they use no assistant.
        let goes_without_saying = |source: &SourceState| {
            source.name == ASSISTANTS && source.outage().is_none() && self.sources.len() > 1
        };
        self.sources
            .iter()
            .filter(move |source| !goes_without_saying(source))
    }

    pub fn local_source(&self) -> Option<SourceIndex> {
        self.sources.iter().position(|source| source.name == LOCAL)
    }

    pub fn is_marked(&self, item: &Item) -> bool {
        // Making a key copies the gate's id, which most frames can do without.
        if self.marks.is_empty() {
            return false;
        }
        item.as_gate()
            .is_some_and(|gate| self.marks.contains_key(&gate.key()))
    }

    pub fn outages(&self) -> impl Iterator<Item = &Refusal> {
        self.sources.iter().filter_map(SourceState::outage)
    }

    pub fn problems(&self) -> impl Iterator<Item = &String> {
        self.sources.iter().flat_map(|source| &source.problems)
    }

    /// The name under which a source records this user's decisions.
    pub fn user_at(&self, source: SourceIndex) -> &str {
        self.sources[source].user.as_deref().unwrap_or(&self.me)
    }

    pub fn dialog(&self) -> Option<&Dialog> {
        match &self.overlay {
            Some(Overlay::Dialog(dialog)) => Some(dialog),
            _ => None,
        }
    }

    pub fn show_message(&mut self, text: impl Into<String>, tone: Tone) {
        self.message = Some(Message {
            text: text.into(),
            tone,
            shown_at: self.now,
        });
    }

    pub fn open_prompt(&mut self, prompt: Prompt, text: impl Into<String>) {
        self.overlay = Some(Overlay::Prompt(prompt, Editor::new(text)));
    }

    /// Also leaves full screen, which hides the list.
    pub fn focus_list(&mut self) {
        self.focus = Focus::List;
        self.full_screen = false;
    }

    pub fn ask_terminal(&mut self, effect: TerminalEffect) {
        self.effects.push(Effect::Terminal(effect));
    }

    /// Sets the filter of the list that is on screen.
    pub fn set_filter(&mut self, text: &str) {
        if self.list().filter.text() != text {
            self.list_mut().set_filter(text);
            self.apply_filter(self.view);
        }
    }

    pub fn apply_filter(&mut self, view: View) {
        let names: Vec<_> = self
            .sources
            .iter()
            .map(|source| source.name.as_str())
            .collect();
        self.lists[view].apply_filter(&names, self.now);
    }
}
