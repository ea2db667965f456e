//! Whether an action can be used on what is selected, and if not, why.

use std::fmt;

use super::app::App;
use crate::console::actions::{ActionSpec, Scope};
use crate::console::commands::Command;
use crate::console::event::LoadedRun;
use crate::console::view::{Focus, View};
use crate::model::{Gate, GateKind, GateStatus, Refusal};

pub enum Unavailable<'a> {
    ReadOnly,
    SourceDown(&'a Refusal),
    NothingSelected,
    LoadFailed(&'a Refusal),
    Loading,
    GateClosed(&'a Gate),
    NoGate,
    Because(&'static str),
    NotOffered(Refusal),
}

impl fmt::Display for Unavailable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ReadOnly => write!(f, "the console is read-only"),
            Self::SourceDown(refusal) => write!(f, "{}", refusal.message),
            Self::NothingSelected => write!(f, "nothing is selected"),
            Self::LoadFailed(refusal) => write!(f, "{refusal}"),
            Self::Loading => write!(f, "it is still loading"),
            Self::GateClosed(gate) => write!(f, "this gate {}", gate.describe_status()),
            Self::Because(why) => write!(f, "{why}"),
            Self::NoGate => write!(f, "this run is not waiting at a gate"),
            Self::NotOffered(refusal) => write!(f, "{}", refusal.message),
        }
    }
}

impl App {
    /// Whether gates are marked, and the user is where a key would act on them.
    pub fn marks_are_active(&self) -> bool {
        self.view == View::Inbox && self.focus == Focus::List && !self.marks.is_empty()
    }

    /// Whether the action would go to the marked gates, and not to the selected row.
    pub fn acts_on_marks(&self, action: &ActionSpec) -> bool {
        action.decides_gate && self.marks_are_active()
    }

    /// What the footer calls the action.
    pub fn label(&self, action: &ActionSpec) -> &'static str {
        if self.acts_on_marks(action) {
            return action.wording.label;
        }
        action.wording_at(self.selected_gate_kind()).label
    }

    /// A read-only console leaves the actions out of its help and its palette.
    pub fn hides(&self, command: Command) -> bool {
        self.read_only && command.writes()
    }

    /// Only a command that writes can be unavailable.
    pub fn why_unavailable(&self, command: Command) -> Option<Unavailable<'_>> {
        match command.action() {
            Some(action) => self.check_available(action).err(),
            None if self.hides(command) => Some(Unavailable::ReadOnly),
            None => self.why_no_project_form(command).map(Unavailable::Because),
        }
    }

    fn why_no_project_form(&self, command: Command) -> Option<&'static str> {
        const ON_A_SERVER: &str = "a server's profiles are changed on that server";
        match (command, self.view) {
            (Command::New, View::Agents) => self.local_source().is_none().then_some(ON_A_SERVER),
            (Command::New, View::Workflows) => match self.selected_workflow() {
                None => Some("there is no workflow to start"),
                Some(workflow) => {
                    (!workflow.enabled).then_some("this workflow is disabled; enable it first")
                }
            },
            (Command::SwitchWorkflow, _) => self
                .selected_workflow()
                .is_none()
                .then_some("no workflow is selected"),
            (Command::RemoveRule, _) => self
                .selected_rule()
                .is_none()
                .then_some("no rule is selected"),
            (Command::EditProfile, _) => match self.selected_agent() {
                None => Some("no agent profile is selected"),
                Some(profile) => profile.settings.is_none().then_some(ON_A_SERVER),
            },
            _ => None,
        }
    }

    pub fn check_available(&self, action: &ActionSpec) -> Result<(), Unavailable<'_>> {
        if self.read_only {
            return Err(Unavailable::ReadOnly);
        }
        if self.acts_on_marks(action) {
            let mut sources = self.marks.keys().map(|key| &self.sources[key.source]);
            return match sources.find_map(|source| source.outage()) {
                Some(outage) => Err(Unavailable::SourceDown(outage)),
                None => Ok(()),
            };
        }
        let Some(target) = &self.detail.target else {
            if self.view.is_of_project() {
                return Err(Unavailable::Because("no gate or run is selected"));
            }
            return Err(Unavailable::NothingSelected);
        };
        // What is on screen may be out of date, and nothing would reach the source anyway.
        if let Some(outage) = self.sources[target.source].outage() {
            return Err(Unavailable::SourceDown(outage));
        }
        if let Some(refusal) = &self.detail.error {
            return Err(Unavailable::LoadFailed(refusal));
        }
        match &self.detail.loaded {
            Some(loaded) => check_offered(action, loaded),
            None => Err(Unavailable::Loading),
        }
    }

    fn selected_gate_kind(&self) -> Option<GateKind> {
        match self.detail.gate() {
            Some(gate) => Some(gate.kind),
            None => Some(self.list().selected()?.as_gate()?.row.kind),
        }
    }
}

fn check_offered<'a>(action: &ActionSpec, loaded: &'a LoadedRun) -> Result<(), Unavailable<'a>> {
    let verb = action.verb;
    let offers = match &loaded.gate {
        None if action.scope == Scope::Gate => return Err(Unavailable::NoGate),
        Some(gate) if gate.status != GateStatus::Pending && action.scope != Scope::Run => {
            return Err(Unavailable::GateClosed(gate));
        }
        // The gate has the last word on any verb that it mentions.
        Some(gate) if gate.actions.has(verb) || gate.actions.why_not(verb).is_some() => {
            &gate.actions
        }
        Some(_) | None => &loaded.run.actions,
    };
    offers
        .check(verb, action.not_offered)
        .map_err(Unavailable::NotOffered)
}
