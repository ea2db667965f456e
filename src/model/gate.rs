//! A gate: the place where a run waits for a decision.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::policy::{Policy, Signoff};
use super::{
    Actor, Agent, Attention, Code, GateId, Offers, Reason, Refusal, Result, RunId, Time, Verb, limits, schema, time,
};

super::words! {
    #[derive(Default)]
    GateKind { #[default] Approval = "approval", Input = "input", Agent = "agent", Timer = "timer" }
}

super::words! {
    #[derive(Default)]
    GateStatus {
        #[default]
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
        TimedOut = "timed_out",
        Cancelled = "cancelled",
    }
}

super::words! {
    Decision { Approve = "approve", Reject = "reject", Wake = "wake", Timeout = "timeout", Cancel = "cancel" }
}

super::words! {
    DueAction { Wake = "wake", Timeout = "timeout" }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gate {
    pub gate_id: GateId,
    pub run_id: RunId,
    pub source: String,
    pub workflow: String,
    pub step: String,
    pub kind: GateKind,
    pub title: String,
    pub status: GateStatus,
    pub inputs: Value,
    /// Inputs that the workflow names but that had no value.
    pub absent: Vec<String>,
    pub answer_schema: Option<Value>,
    /// The decided value, or the one that the standing votes are for.
    pub answer: Value,
    pub due: Option<Due>,
    pub policy: Option<Policy>,
    pub outstanding: Vec<String>,
    pub distinct_approvers: Vec<String>,
    pub resolutions: Vec<Resolution>,
    pub artifacts: Vec<Artifact>,
    pub signoffs: Vec<Signoff>,
    pub progress: Option<Progress>,
    /// Votes that a changed value or a repin set aside.
    pub voided: Vec<Resolution>,
    pub opened_at: Time,
    pub started_by: String,
    pub assistant: Option<String>,
    pub correlation_id: Option<String>,
    pub agent: Option<Agent>,
    pub attention: Option<Attention>,
    /// What an approver should know about this gate, such as a rule its engine does not apply.
    pub notes: Vec<String>,
    /// Changes whenever what is being asked changes. Send it back as `seen`.
    pub revision: String,
    /// The schema of a value that a rejection needs, on engines that want one.
    pub reject_schema: Option<Value>,
    /// What the caller may do, to the gate and to its run.
    pub actions: Offers,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Due {
    pub at: Time,
    pub action: DueAction,
    /// The step, or the ending, that the clock leads to.
    #[serde(default)]
    pub then: Option<String>,
}

/// Approvals so far, out of those needed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub have: usize,
    pub need: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resolution {
    pub by: String,
    pub actor: Actor,
    pub decision: Decision,
    pub comment: Option<String>,
    pub at: Option<Time>,
    #[serde(default)]
    pub roles: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Artifact {
    pub name: String,
    #[serde(rename = "ref")]
    pub reference: String,
    /// SHA-256 in hex, where the source knows it.
    pub digest: Option<String>,
    pub size: Option<u64>,
}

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
            answering: self.agent.as_ref().is_some_and(Agent::at_work),
            mine: self.actions.has(Verb::Answer),
            revision: self.revision.clone(),
        }
    }

    pub fn inbox_order(&self) -> (bool, Time, Time) {
        inbox_order(self.actions.has(Verb::Answer), self.due.as_ref(), self.opened_at)
    }

    pub fn takes_value(&self) -> bool {
        self.answer_schema.is_some() || self.kind != GateKind::Approval
    }

    /// The value to record for an answer, once it is known to fit.
    pub fn checked_answer(&self, value: Option<Value>) -> Result<Value> {
        let value = value.unwrap_or_else(|| match &self.answer_schema {
            // So that the error names the missing fields.
            Some(schema) if schema["type"] == "object" => json!({}),
            _ => Value::Null,
        });
        limits::check_value("the answer", &value)?;
        match &self.answer_schema {
            Some(schema) => schema::check(schema, &value, Code::InvalidAnswer, "the answer")?,
            None if !self.takes_value() && !value.is_null() => {
                let hint = "Leave the value out; a remark goes in the comment.";
                return Err(Refusal::new(Code::InvalidAnswer, "this approval takes no value", hint));
            }
            None => {}
        }
        Ok(value)
    }

    /// Refuses unless the gate is pending and, if `seen` is given, is still what was shown.
    pub fn check_current(&self, seen: Option<&str>) -> Result<()> {
        let message = if self.status != GateStatus::Pending {
            format!("this gate {}", self.fate())
        } else if seen.is_some_and(|seen| seen != self.revision) {
            "this gate changed after it was shown".into()
        } else {
            return Ok(());
        };
        Err(Refusal::stale_gate(message, &self.run_id))
    }

    /// Completes "this gate …", naming who decided it.
    pub fn fate(&self) -> String {
        let last = self.resolutions.last();
        let by = last.filter(|last| !last.by.is_empty()).map(|last| format!(" by {}", last.by)).unwrap_or_default();
        match self.status {
            GateStatus::Pending => "is waiting".into(),
            GateStatus::TimedOut => "timed out: the clock decided it".into(),
            GateStatus::Approved if last.is_some_and(|last| last.actor == Actor::Clock) => {
                "was woken by the clock".into()
            }
            status => format!("was already {status}{by}"),
        }
    }
}

impl GateRow {
    pub fn inbox_order(&self) -> (bool, Time, Time) {
        inbox_order(self.mine, self.due.as_ref(), self.opened_at)
    }

    /// It is mine, and will not move unless a person moves it.
    pub fn needs_me(&self) -> bool {
        self.mine && !self.answering && self.kind != GateKind::Timer
    }

    /// A few words on what it waits for: "in 12m", "answering", "blocked".
    pub fn wait(&self, now: Time) -> String {
        match (&self.due, self.attention) {
            (_, Some(reason)) => reason.word().replace('_', " "),
            _ if self.answering => "answering".into(),
            (Some(due), _) if due.at <= now => "overdue".into(),
            (Some(due), _) if due.action == DueAction::Wake => format!("wakes {}", due.at.relative(now)),
            (Some(due), _) => due.at.relative(now),
            (None, _) => String::new(),
        }
    }
}

/// What I can decide, then soonest due, then oldest.
fn inbox_order(mine: bool, due: Option<&Due>, opened_at: Time) -> (bool, Time, Time) {
    (!mine, due.map_or(Time(i64::MAX), |due| due.at), opened_at)
}

impl Due {
    /// `Times out in 12m (17:40), then goes to "tell"`.
    pub fn describe(&self, now: Time, zone: &jiff::tz::TimeZone) -> String {
        let clock = self.at.clock(now, zone);
        let when = match self.action {
            _ if self.at <= now => format!("Overdue by {}", time::brief(now.since(self.at))),
            DueAction::Wake => format!("Wakes in {}", time::brief(self.at.since(now))),
            DueAction::Timeout => format!("Times out in {}", time::brief(self.at.since(now))),
        };
        match self.then.as_deref() {
            None => format!("{when} ({clock})"),
            Some(end @ ("completed" | "rejected" | "failed")) => {
                format!("{when} ({clock}), then the run ends as {end}")
            }
            Some(step) => format!("{when} ({clock}), then goes to \"{step}\""),
        }
    }
}

impl Decision {
    pub fn past(self) -> &'static str {
        match self {
            Self::Approve => "approved",
            Self::Reject => "rejected",
            Self::Wake => "woken",
            Self::Timeout => "timed out",
            Self::Cancel => "cancelled",
        }
    }
}

impl Resolution {
    /// `approved by bob: "diff is small"`.
    pub fn describe(&self) -> String {
        let by = match self.actor {
            Actor::Person if self.by.is_empty() => String::new(),
            Actor::Person => format!(" by {}", self.by),
            Actor::Assistant => format!(" by {}'s assistant", self.by),
            Actor::Agent => format!(" by agent {}", self.by),
            Actor::Clock => " by the clock".into(),
        };
        let comment = self.comment.as_ref().map(|comment| format!(": \"{comment}\"")).unwrap_or_default();
        format!("{}{by}{comment}", self.decision.past())
    }
}
