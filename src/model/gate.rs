//! A gate: the place where a run waits for a decision.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::policy::{Policy, Signoff};
use super::{
    Actor, Agent, Attention, Code, GateId, Offers, Reason, Refusal, Repinned, Result, RunId, Then,
    Time, Verb, limits, same_person, schema, time,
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
    /// The places where its answer itself says yes or no, as it does for each of an agent's tool calls.
    pub verdicts: Vec<Verdict>,
    /// What each decision leads to, where the engine says.
    pub then: Option<Then>,
    /// Each repin of its files since it opened, or since it approved them before.
    pub repinned: Vec<Repinned>,
    pub summary: Summary,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// A JSON Pointer into the answer.
    pub at: String,
    /// The words there that approve.
    pub approving: Vec<String>,
    pub rejecting: Vec<String>,
}

impl Verdict {
    /// What `answer` amounts to, if all of `verdicts` agree.
    pub fn of_all(verdicts: &[Self], answer: &Value) -> Option<Decision> {
        let all = |words: fn(&Self) -> &Vec<String>| {
            verdicts.iter().all(|verdict| {
                answer
                    .pointer(&verdict.at)
                    .is_some_and(|word| words(verdict).iter().any(|known| word == known))
            })
        };
        if verdicts.is_empty() {
            None
        } else if all(|verdict| &verdict.approving) {
            Some(Decision::Approve)
        } else {
            all(|verdict| &verdict.rejecting).then_some(Decision::Reject)
        }
    }
}

/// A few words on a gate, for when many are listed together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Summary {
    /// The run's params, such as `version: 1.4.0`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub params: String,
    /// The commands that an approval leads to, such as `build and ship`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub runs_next: String,
    /// Files have been repinned, which the gate's `repinned` tells of.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repinned: bool,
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
    #[serde(default)]
    pub step: String,
    #[serde(default)]
    pub summary: Summary,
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
            step: self.step.clone(),
            summary: self.summary.clone(),
        }
    }

    pub fn inbox_order(&self) -> (bool, Time, Time) {
        inbox_order(
            self.actions.has(Verb::Answer),
            self.due.as_ref(),
            self.opened_at,
        )
    }

    /// Whose user and environment run the commands that follow an approval, or else a rejection.
    pub fn runner(&self, approved: bool) -> Option<String> {
        let others_to_come = approved
            && self
                .progress
                .is_some_and(|progress| progress.need > progress.have + 1);
        self.then.as_ref()?.runner(approved, others_to_come)
    }

    /// `name` may vote, but only for roles that have signed, and no more people are needed.
    pub fn has_no_need_of(&self, name: &str) -> bool {
        let mine = self.signoffs.iter().filter(|signoff| {
            signoff
                .waiting_for
                .iter()
                .any(|other| same_person(other, name))
        });
        let signed: Vec<_> = mine.map(|signoff| !signoff.signed_by.is_empty()).collect();
        let only_roles = self
            .outstanding
            .iter()
            .all(|need| self.signoffs.iter().any(|signoff| signoff.role == *need));
        !signed.is_empty() && !signed.contains(&false) && only_roles
    }

    /// The answer, without what its schema marks as secret.
    pub fn shown_answer(&self) -> Value {
        schema::without_secrets(self.answer_schema.as_ref(), &self.answer)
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
                return Err(Refusal::new(
                    Code::InvalidAnswer,
                    "this approval takes no value",
                    hint,
                ));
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
        let by = last
            .filter(|last| !last.by.is_empty())
            .map(|last| format!(" by {}", last.by))
            .unwrap_or_default();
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

    /// As [`GateRow::inbox_order`], but what needs me comes before what will move by itself.
    pub fn needs_me_first(&self) -> (bool, (bool, Time, Time)) {
        (
            !self.needs_me(),
            inbox_order(!self.moves_by_itself(), self.due.as_ref(), self.opened_at),
        )
    }

    fn moves_by_itself(&self) -> bool {
        self.attention.is_none() && (self.answering || self.kind == GateKind::Timer)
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
            (Some(due), _) if due.action == DueAction::Wake => {
                format!("wakes {}", due.at.relative(now))
            }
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
        let comment = self
            .comment
            .as_ref()
            .map(|comment| format!(": \"{comment}\""))
            .unwrap_or_default();
        format!("{}{by}{comment}", self.decision.past())
    }
}
