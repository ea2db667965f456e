//! A run: one execution of a workflow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Gate, GateId, Offers, Resolution, RunId, Time, schema, text};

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
    /// The title of its latest gate, if that is not its first.
    pub latest_title: Option<String>,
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
    /// What looks wrong in its workflow file.
    pub warnings: Vec<String>,
    /// What was decided at its gates, oldest first.
    pub decisions: Vec<Decided>,
    pub actions: Offers,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub gate_id: GateId,
    pub step: String,
    /// A changed value or a repin set it aside.
    pub void: bool,
    #[serde(flatten)]
    pub resolution: Resolution,
}

/// Someone accepted changes to files that a gate had shown or approved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repinned {
    pub by: String,
    pub files: Vec<ChangedPin>,
    /// The gate had approved the old files, and was not merely waiting.
    pub after_approval: bool,
}

/// Why a run cannot move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attention {
    pub reason: Reason,
    /// One sentence.
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<ChangedPin>,
    /// The gates that approved the old files under a policy, and that a repin would ask again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asks_again: Vec<String>,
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

    /// What it is about now. Between gates that is its step, since the last title may be about another one.
    pub fn headline(&self) -> String {
        let title = self.latest_title.as_ref().unwrap_or(&self.title);
        let at_a_command =
            self.gate.is_none() && (!self.status.finished() || self.status == RunStatus::Failed);
        match (
            &self.gate,
            self.step
                .as_ref()
                .filter(|step| at_a_command && !step.is_empty()),
        ) {
            (Some(gate), _) if !gate.title.is_empty() => gate.title.clone(),
            (_, Some(step)) if title.is_empty() || *title == self.workflow => {
                format!("{} at {step}", self.workflow)
            }
            (_, Some(step)) => format!("{step}, after \"{title}\""),
            _ if title.is_empty() => self.workflow.clone(),
            _ => title.clone(),
        }
    }

    /// The params, without what their schema marks as secret.
    pub fn shown_params(&self) -> Value {
        schema::without_secrets(self.params_schema.as_ref(), &self.params)
    }

    /// Its decisions, less those that `gate` lists itself.
    pub fn decisions_beside(&self, gate: Option<&Gate>) -> impl Iterator<Item = &Decided> {
        self.decisions
            .iter()
            .filter(move |decided| gate.is_none_or(|gate| gate.gate_id != decided.gate_id))
    }

    /// A step failed, and `on_failure` took the run on from there.
    pub fn went_on_after_failure(&self) -> bool {
        self.failure.is_some() && !matches!(self.status, RunStatus::Failed | RunStatus::Cancelled)
    }

    /// "carol", "carol's assistant (claude-code)" or the trigger.
    pub fn starter(&self) -> Option<String> {
        match (&self.trigger, &self.assistant) {
            (Some(trigger), _) => Some(trigger.clone()),
            _ if self.started_by.is_empty() => None,
            (None, Some(assistant)) => {
                Some(format!("{}'s assistant ({assistant})", self.started_by))
            }
            (None, None) => Some(self.started_by.clone()),
        }
    }
}

impl Decided {
    /// `review: approved by bob`.
    pub fn describe(&self) -> String {
        format!(
            "{}: {}{}",
            self.step,
            self.resolution.describe(),
            if self.void { " (void)" } else { "" }
        )
    }
}

impl Repinned {
    pub fn describe(&self) -> String {
        let names: Vec<_> = self.files.iter().map(|file| &file.path).collect();
        let when = if self.after_approval {
            "after this gate was approved, so it is asked again"
        } else {
            "while this gate waited"
        };
        format!("{} repinned {} {when}", self.by, text::list(&names, "and"))
    }
}

impl Attention {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self {
            reason,
            detail: detail.into(),
            pins: Vec::new(),
            asks_again: Vec::new(),
            effect: None,
            revision: String::new(),
        }
    }

    /// "asks review again, …", if a repin would.
    pub fn repin_asks_again(&self) -> Option<String> {
        let gates = text::list(&self.asks_again, "and");
        (!gates.is_empty())
            .then(|| format!("asks {gates} again, since the old files were approved there"))
    }
}

impl Effect {
    pub fn describe(&self) -> String {
        format!(
            "{} {}",
            self.step,
            if self.certain {
                "happened"
            } else {
                "may have happened"
            }
        )
    }
}

impl Agent {
    pub fn at_work(&self) -> bool {
        matches!(self.status, AgentStatus::Queued | AgentStatus::Answering)
    }

    /// "triage (scripted), answering".
    pub fn describe(&self) -> String {
        format!(
            "{}{}, {}",
            self.profile,
            if self.scripted { " (scripted)" } else { "" },
            self.status
        )
    }
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        // The known part of a sum would pass for all of it.
        let unknown = self.cost_is_unknown() || other.cost_is_unknown();
        let cost = self
            .cost_usd
            .into_iter()
            .chain(other.cost_usd)
            .reduce(|a, b| a + b);
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_usd: cost.filter(|_| !unknown),
        }
    }

    pub fn describe(self) -> String {
        let cost = match self.cost_usd {
            None => String::new(),
            Some(cost) if cost > 0.0 && cost < 0.0001 => ", under $0.0001".into(),
            Some(cost) => format!(", ${cost:.4}"),
        };
        format!(
            "{} tokens in, {} out{cost}",
            self.input_tokens, self.output_tokens
        )
    }

    fn cost_is_unknown(self) -> bool {
        self.cost_usd.is_none() && (self.input_tokens > 0 || self.output_tokens > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_that_is_unknown_or_tiny_never_reads_as_nothing() {
        let usage = |cost_usd| Usage {
            input_tokens: 9,
            output_tokens: 1,
            cost_usd,
        };
        assert_eq!(
            usage(Some(0.5)).plus(usage(None)).describe(),
            "18 tokens in, 2 out"
        );
        assert_eq!(
            Usage::default().plus(usage(Some(0.000_02))).describe(),
            "9 tokens in, 1 out, under $0.0001"
        );
    }
}
