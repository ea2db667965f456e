//! A gate or run that a dialog acts on, and whether it is still what the person was shown.

use std::fmt;

use crate::console::actions::ActionSpec;
use crate::console::item::{ListedGate, Target};
use crate::model::{Gate, GateRow, GateStatus, Run, RunStatus, Verb};

/// It is fixed when the dialog opens, so a list that changes underneath cannot redirect the action.
pub struct Subject {
    pub target: Target,
    pub title: String,
    /// Tells it from the others in a list of marked gates.
    pub summary: String,
    /// The revision that was on the screen.
    pub seen: Option<String>,
    /// Set once it can no longer be acted on, and never cleared.
    pub stale: Option<Stale>,
}

pub enum Stale {
    /// A marked gate is no longer in the inbox.
    LeftInbox,
    ChangedSinceMarked,
    GateReplaced,
    /// Holds [`Gate::describe_status`].
    GateClosed(String),
    RunEnded(RunStatus),
    ChangedSinceOpened,
    /// The source said so, in these words.
    Refused(String),
}

impl fmt::Display for Stale {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::LeftInbox => write!(f, "no longer waiting"),
            Self::ChangedSinceMarked => write!(f, "changed since it was marked"),
            Self::GateReplaced => write!(f, "this gate is no longer waiting"),
            Self::GateClosed(fate) => write!(f, "this gate {fate}"),
            Self::RunEnded(status) => write!(f, "this run has ended as {status}"),
            Self::ChangedSinceOpened => write!(f, "this has changed since the dialog was opened"),
            Self::Refused(message) => write!(f, "{message}"),
        }
    }
}

pub struct MarkedGate<'a> {
    pub gate: ListedGate<'a>,
    /// The revision that the gate had when it was marked.
    pub revision: &'a str,
}

impl Subject {
    pub fn of_marked(action: &ActionSpec, marked: &MarkedGate) -> Self {
        let ListedGate { source, row } = marked.gate;
        Self {
            target: Target::of_row(source, row),
            title: row.title.clone(),
            summary: summary(action, row),
            seen: Some(marked.revision.to_owned()),
            stale: None,
        }
    }

    /// Compares the subject with a newer copy of its run, and of the gate on screen.
    pub fn staleness(&self, action: &ActionSpec, run: &Run, gate: Option<&Gate>) -> Option<Stale> {
        let gate = gate.filter(|gate| self.target.is_gate(gate));
        if self.target.gate.is_some() && gate.is_none() {
            return Some(Stale::GateReplaced);
        }
        if let Some(gate) = gate
            && gate.status != GateStatus::Pending
        {
            return Some(Stale::GateClosed(gate.describe_status()));
        }
        if action.verb == Verb::Cancel && run.status.finished() {
            return Some(Stale::RunEnded(run.status));
        }
        let seen = self.seen.as_ref()?;
        let changed = action.revision.current(run, gate) != Some(seen);
        changed.then_some(Stale::ChangedSinceOpened)
    }
}

/// Such as `release at review; version: 1.4.0; then ship`.
fn summary(action: &ActionSpec, row: &GateRow) -> String {
    if let Some(project) = &row.project {
        return format!(
            "{} in {project}",
            row.assistant.as_deref().unwrap_or("asked")
        );
    }
    let mut summary = row.workflow.clone();
    if !row.step.is_empty() {
        summary += &format!(" at {}", row.step);
    }
    if !row.summary.params.is_empty() {
        summary += &format!("; {}", row.summary.params);
    }
    if action.is_approval() && !row.summary.runs_next.is_empty() {
        summary += &format!("; then {}", row.summary.runs_next);
    }
    if row.summary.repinned {
        summary += "; FILES WERE REPINNED";
    }
    summary
}
