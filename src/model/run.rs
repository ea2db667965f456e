//! A run: one execution of a workflow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Gate, Offers, RunId, Time};

super::words! {
    #[derive(Default)]
    RunStatus {
        #[default]
        Running = "running",
        Waiting = "waiting",
        Completed = "completed",
        Rejected = "rejected",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

super::words! {
    Reason {
        Blocked = "blocked",
        Skipped = "skipped",
        Ambiguous = "ambiguous",
        AgentFailed = "agent_failed",
        Stuck = "stuck",
    }
}

super::words! {
    AgentStatus {
        /// Asked, and not yet picked up by a driver.
        Queued = "queued",
        Answering = "answering",
        Answered = "answered",
        Failed = "failed",
        /// The gate was decided some other way first.
        Stopped = "stopped",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    pub run_id: RunId,
    pub source: String,
    pub workflow: String,
    pub status: RunStatus,
    pub gate: Option<Box<Gate>>,
    pub params: Value,
    pub output: Value,
    pub error: Option<String>,
    pub attention: Option<Attention>,
    pub started_by: String,
    pub parent_job_id: Option<RunId>,
    /// Counts from 1.
    pub attempt: u32,
    pub critique: Option<String>,
    pub correlation_id: Option<String>,
    pub trace_count: u64,
    pub agent: Option<Agent>,
    /// What it is about: the title of its first gate.
    pub title: String,
    /// The step it is at.
    pub step: Option<String>,
    /// The assistant that started it for `started_by`.
    pub assistant: Option<String>,
    pub trigger: Option<String>,
    pub started_at: Time,
    pub updated_at: Time,
    pub failure: Option<Failure>,
    /// Effects that touched the world, or may have.
    pub effects: Vec<Effect>,
    pub params_schema: Option<Value>,
    pub notes: Vec<String>,
    pub actions: Offers,
}

/// Why a run cannot move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attention {
    pub reason: Reason,
    /// One sentence.
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<ChangedPin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<Box<UnsureEffect>>,
    /// Changes whenever what needs repair changes. Send it back as `seen`.
    #[serde(default)]
    pub revision: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedPin {
    pub path: String,
    pub missing: bool,
    /// A unified diff from the pinned text, for text files of modest size.
    pub diff: Option<String>,
}

/// An effect that started and left no result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnsureEffect {
    pub step: String,
    pub command: String,
    pub operation_key: String,
    pub started_at: Time,
    pub log: String,
    /// What its `recover` command said, if it has one.
    pub recover: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub step: String,
    pub exit_status: Option<i32>,
    /// The end of the step's log.
    pub log: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Effect {
    pub step: String,
    /// False when it was stopped part-way, so that it only may have happened.
    pub certain: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    pub profile: String,
    pub status: AgentStatus,
    pub usage: Usage,
    pub error: Option<String>,
    /// A replayed script, not a model.
    #[serde(default)]
    pub scripted: bool,
    /// What a person added when asking again.
    #[serde(default)]
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
}

/// One run in a chain of re-runs, with the latest gate of each of its steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub run: Run,
    pub gates: Vec<Gate>,
}

/// Something that starts runs of a workflow by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trigger {
    pub workflow: String,
    /// "cron 0 9 * * 1-5 Europe/Paris" or "event github push".
    pub on: String,
    pub next: Option<Time>,
    pub last: Option<Time>,
    pub last_run: Option<RunId>,
}

impl RunStatus {
    pub fn finished(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

impl Run {
    /// Nothing is working on it. An agent at work is not a stop.
    pub fn stopped(&self) -> bool {
        self.status != RunStatus::Running && !self.agent.as_ref().is_some_and(Agent::at_work)
    }

    /// "carol", "carol's assistant (claude-code)" or the trigger.
    pub fn starter(&self) -> Option<String> {
        match (&self.trigger, &self.assistant) {
            (Some(trigger), _) => Some(trigger.clone()),
            _ if self.started_by.is_empty() => None,
            (None, Some(assistant)) => Some(format!("{}'s assistant ({assistant})", self.started_by)),
            (None, None) => Some(self.started_by.clone()),
        }
    }
}

impl Attention {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into(), pins: Vec::new(), effect: None, revision: String::new() }
    }
}

impl Effect {
    pub fn describe(&self) -> String {
        format!("{} {}", self.step, if self.certain { "happened" } else { "may have happened" })
    }
}

impl Agent {
    pub fn at_work(&self) -> bool {
        matches!(self.status, AgentStatus::Queued | AgentStatus::Answering)
    }

    /// "triage (scripted), answering".
    pub fn describe(&self) -> String {
        format!("{}{}, {}", self.profile, if self.scripted { " (scripted)" } else { "" }, self.status)
    }
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_usd: self.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| a + b),
        }
    }

    pub fn describe(self) -> String {
        let cost = self.cost_usd.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
        format!("{} tokens in, {} out{cost}", self.input_tokens, self.output_tokens)
    }
}
