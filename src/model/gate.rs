//! A gate: the place where a run waits for a decision.
//!
//! Doc comments on these types are published, as descriptions in the API's schemas.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::policy::{Policy, Signoff, needs_only_roles};
use super::{
    Actor, Agent, Attention, Code, Decision, Due, GateId, LazyValue, Offers, Progress, Refusal,
    Repinned, Resolution, Result, RunId, Then, Time, ToolCall, Verdict, limits, same_person,
    schema,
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
    pub inputs: LazyValue,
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
    /// The tool call that it asks about, if there is exactly one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call: Option<ToolCall>,
    /// The calls, if it asks about several at once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// Only on a coding assistant's permission request: the folder of the project that it works in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// What the caller may do, to the gate and to its run.
    pub actions: Offers,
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

impl Gate {
    /// Says whose user and environment will run the commands that follow an approval, or a
    /// rejection if `approved` is false.
    pub fn describe_runner(&self, approved: bool) -> Option<String> {
        let needs_several = |progress: Progress| progress.need > progress.have + 1;
        let more_votes_needed = approved && self.progress.is_some_and(needs_several);
        self.then
            .as_ref()?
            .describe_runner(approved, more_votes_needed)
    }

    /// True if `name` may vote, but the vote would not help: all their roles have signed, and the
    /// gate is waiting only for other roles.
    pub fn needs_no_approval_from(&self, name: &str) -> bool {
        let is_member = |signoff: &&Signoff| {
            let mut members = signoff.waiting_for.iter();
            members.any(|member| same_person(member, name))
        };
        let own_roles: Vec<_> = self.signoffs.iter().filter(is_member).collect();
        let all_signed = own_roles.iter().all(|role| !role.signed_by.is_empty());
        !own_roles.is_empty() && all_signed && needs_only_roles(&self.outstanding, &self.signoffs)
    }

    /// The answer, without what its schema marks as secret.
    pub fn shown_answer(&self) -> Value {
        schema::without_secrets(self.answer_schema.as_ref(), &self.answer)
    }

    /// The tool calls that it asks about, however many there are.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.tool_call.iter().chain(&self.tool_calls)
    }

    pub fn takes_value(&self) -> bool {
        self.answer_schema.is_some() || self.kind != GateKind::Approval
    }

    /// Checks an answer against the limits and the gate's schema, and returns the value to record.
    pub fn checked_answer(&self, value: Option<Value>) -> Result<Value> {
        let value = value.unwrap_or_else(|| self.empty_answer());
        limits::check_value("the answer", &value)?;
        if let Some(schema) = &self.answer_schema {
            schema::check(schema, &value, Code::InvalidAnswer, "the answer")?;
        } else if !self.takes_value() && !value.is_null() {
            let message = "this approval takes no value";
            let hint = "Leave the value out; a remark goes in the comment.";
            return Err(Refusal::new(Code::InvalidAnswer, message, hint));
        }
        Ok(value)
    }

    /// What no answer counts as. Where an object is wanted it is `{}`, so that the error names the
    /// missing fields.
    fn empty_answer(&self) -> Value {
        match &self.answer_schema {
            Some(schema) if schema["type"] == "object" => json!({}),
            _ => Value::Null,
        }
    }

    /// Refuses unless the gate is still pending, and still at the revision `seen` if one is given.
    pub fn check_current(&self, seen: Option<&str>) -> Result<()> {
        if self.status != GateStatus::Pending {
            let message = format!("this gate {}", self.describe_status());
            return Err(Refusal::stale_gate(message, &self.run_id));
        }
        if seen.is_some_and(|seen| seen != self.revision) {
            let message = "this gate changed after it was shown";
            return Err(Refusal::stale_gate(message, &self.run_id));
        }
        Ok(())
    }

    /// The end of a sentence that starts "this gate …", such as "was already approved by bob".
    pub fn describe_status(&self) -> String {
        match (self.status, self.resolutions.last()) {
            (GateStatus::Pending, _) => "is waiting".into(),
            (GateStatus::TimedOut, _) => "timed out: the clock decided it".into(),
            (GateStatus::Approved, Some(last)) if last.actor == Actor::Clock => {
                "was woken by the clock".into()
            }
            (_, Some(last)) if last.decision == Decision::HandBack || last.actor == Actor::Rule => {
                format!("was already {}", last.describe())
            }
            (GateStatus::Cancelled, Some(last))
                if last.actor != Actor::Person && self.project.is_some() =>
            {
                format!(
                    "was withdrawn: {}",
                    last.comment.as_deref().unwrap_or("nobody waits for it")
                )
            }
            (status, Some(last)) if !last.by.is_empty() => {
                format!("was already {status} by {}", last.by)
            }
            (status, _) => format!("was already {status}"),
        }
    }
}
