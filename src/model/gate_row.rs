//! A gate as a row in a list, and the order of those rows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Agent, Due, DueAction, Gate, GateId, GateKind, Progress, Reason, RunId, Summary, Time, Verb,
};

/// As much of a gate as a list needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateRow {
    pub gate_id: GateId,
    pub run_id: RunId,
    pub kind: GateKind,
    pub title: String,
    pub workflow: String,
    pub started_by: String,
    pub assistant: Option<String>,
    pub correlation_id: Option<String>,
    pub opened_at: Time,
    pub due: Option<Due>,
    pub progress: Option<Progress>,
    pub attention: Option<Reason>,
    /// An agent profile is at work on it.
    pub answering: bool,
    /// The caller can decide it.
    pub mine: bool,
    pub revision: String,
    #[serde(default)]
    pub step: String,
    #[serde(default)]
    pub summary: Summary,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

impl Gate {
    pub fn row(&self) -> GateRow {
        GateRow {
            gate_id: self.gate_id.clone(),
            run_id: self.run_id.clone(),
            kind: self.kind,
            title: self.title.clone(),
            workflow: self.workflow.clone(),
            started_by: self.started_by.clone(),
            assistant: self.assistant.clone(),
            correlation_id: self.correlation_id.clone(),
            opened_at: self.opened_at,
            due: self.due.clone(),
            progress: self.progress,
            attention: self.attention.as_ref().map(|attention| attention.reason),
            answering: self.agent.as_ref().is_some_and(Agent::is_working),
            mine: self.actions.has(Verb::Answer),
            revision: self.revision.clone(),
            step: self.step.clone(),
            summary: self.summary.clone(),
            project: self.project.clone(),
        }
    }

    /// The same sort key as [`GateRow::inbox_order`].
    pub fn inbox_order(&self) -> (bool, Time, Time) {
        let is_mine = self.actions.has(Verb::Answer);
        sort_key(is_mine, self.due.as_ref(), self.opened_at)
    }
}

impl GateRow {
    /// A sort key: gates that the caller can decide come first, then the soonest due, then the
    /// oldest.
    pub fn inbox_order(&self) -> (bool, Time, Time) {
        sort_key(self.mine, self.due.as_ref(), self.opened_at)
    }

    /// A sort key with three groups: gates that need the caller, gates that need someone else, and
    /// gates that will move by themselves. Within each, the soonest due and then the oldest.
    pub fn needs_me_first(&self) -> (bool, (bool, Time, Time)) {
        let needs_a_person = !self.moves_by_itself();
        let rest = sort_key(needs_a_person, self.due.as_ref(), self.opened_at);
        (!self.needs_me(), rest)
    }

    fn moves_by_itself(&self) -> bool {
        self.attention.is_none() && (self.answering || self.kind == GateKind::Timer)
    }

    /// The caller can decide it, and neither an agent nor a timer is about to.
    pub fn needs_me(&self) -> bool {
        self.mine && !self.answering && self.kind != GateKind::Timer
    }

    /// A few words on what it waits for: "in 12m", "answering", "blocked".
    pub fn describe_wait(&self, now: Time) -> String {
        if let Some(reason) = self.attention {
            return reason.word().replace('_', " ");
        }
        if self.answering {
            return "answering".into();
        }
        match &self.due {
            None => String::new(),
            Some(due) if due.at <= now => "overdue".into(),
            Some(due) if due.action == DueAction::Wake => format!("wakes {}", due.at.relative(now)),
            Some(due) => due.at.relative(now),
        }
    }
}

fn sort_key(comes_first: bool, due: Option<&Due>, opened_at: Time) -> (bool, Time, Time) {
    let never = Time(i64::MAX);
    let due_at = due.map_or(never, |due| due.at);
    // `false` sorts before `true`.
    (!comes_first, due_at, opened_at)
}
