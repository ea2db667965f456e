//! A run: one execution of a workflow.
//!
//! Doc comments on these types are published, as descriptions in the API's schemas.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Agent, Attention, Gate, GateId, Idle, LazyValue, Offers, Resolution, RunId, RunStatus, Time,
    schema, text,
};

/// A command that follows a run sits out a wait between tries of up to this long.
const SHORT_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    pub run_id: RunId,
    pub source: String,
    pub workflow: String,
    pub status: RunStatus,
    pub gate: Option<Box<Gate>>,
    pub params: LazyValue,
    pub output: LazyValue,
    pub error: Option<String>,
    pub attention: Option<Attention>,
    pub started_by: String,
    /// Its authors, other than whoever started it.
    #[serde(rename = "for", skip_serializing_if = "Vec::is_empty")]
    pub other_authors: Vec<String>,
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
    /// It is running, but waits its turn behind other runs that the clock or a trigger has moved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    /// The name of its concurrency group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The run of its group that has the turn which it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_behind: Option<RunId>,
    /// The newer run of its group that cancelled it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<RunId>,
    /// Its step has failed, and waits to be tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_try: Option<NextTry>,
    /// Its timers wake at once.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fast: bool,
    /// It has failed, and nobody has re-run or dismissed it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub undismissed: bool,
    /// The failed run whose results and approvals it began with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherits_from: Option<RunId>,
    /// The run that took over from its failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continued_by: Option<RunId>,
    /// Only on a coding assistant's permission request: the folder of the project that it works in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// In a grouped list: how many requests of its conversation it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<u64>,
    /// Only on a Temporal run that has nothing to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle: Option<Idle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NextTry {
    pub at: Time,
    /// Counts from 1.
    pub number: u32,
    pub of: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub gate_id: GateId,
    pub step: String,
    /// A changed value or a repin set it aside.
    pub void: bool,
    /// It was made in an earlier run, which this one continues.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    #[serde(flatten)]
    pub resolution: Resolution,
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

impl Run {
    /// Marks it and its gate as coming from this source.
    pub fn of_source(mut self, source: &str) -> Self {
        self.source = source.into();
        if let Some(gate) = &mut self.gate {
            gate.source = source.into();
        }
        self
    }

    /// True if neither a driver nor an agent is working on it, and no try is about to begin.
    pub fn stopped(&self) -> bool {
        let agent_is_working = self.agent.as_ref().is_some_and(Agent::is_working);
        let is_soon = |next: NextTry| next.at.since(self.updated_at) <= SHORT_WAIT;
        let tries_soon = self.attention.is_none() && self.next_try.is_some_and(is_soon);
        self.status != RunStatus::Running && !agent_is_working && !tries_soon
    }

    /// One line on what the run is doing. Between gates it names the current step, since the last
    /// gate's title may be about something else.
    pub fn headline(&self) -> String {
        if let Some(ahead) = &self.queued_behind {
            return format!("{}, queued behind {ahead}", self.workflow);
        }
        if let Some(next_try) = self.next_try {
            return format!("{}: {}", next_try.describe(), self.activity());
        }
        if self.queued {
            return format!("queued: {}", self.activity());
        }
        self.activity()
    }

    fn activity(&self) -> String {
        if let Some(gate) = &self.gate
            && !gate.title.is_empty()
        {
            return gate.title.clone();
        }
        let title = self.latest_title.as_ref().unwrap_or(&self.title);
        match self.current_command() {
            Some(step) if title.is_empty() || *title == self.workflow => {
                format!("{} at {step}", self.workflow)
            }
            Some(step) => format!("{step}, after \"{title}\""),
            None if title.is_empty() => self.workflow.clone(),
            None => title.clone(),
        }
    }

    /// The id of the command step that the run is at, or that it failed at.
    fn current_command(&self) -> Option<&str> {
        let ended_without_failing = self.status.finished() && self.status != RunStatus::Failed;
        if self.gate.is_some() || ended_without_failing {
            return None;
        }
        self.step.as_deref().filter(|step| !step.is_empty())
    }

    /// How many other requests of its conversation a grouped list leaves out.
    pub fn earlier_requests(&self) -> u64 {
        self.requests.unwrap_or(0).saturating_sub(1)
    }

    /// The params, without what their schema marks as secret.
    pub fn shown_params(&self) -> Value {
        schema::without_secrets(self.params_schema.as_ref(), &self.params)
    }

    /// Its decisions at gates other than `gate`, which shows its own.
    pub fn decisions_at_other_gates(&self, gate: Option<&Gate>) -> impl Iterator<Item = &Decided> {
        let excluded = gate.map(|gate| &gate.gate_id);
        self.decisions
            .iter()
            .filter(move |decided| Some(&decided.gate_id) != excluded)
    }

    /// A step failed, and `on_failure` took the run on from there.
    pub fn went_on_after_failure(&self) -> bool {
        self.failure.is_some() && !matches!(self.status, RunStatus::Failed | RunStatus::Cancelled)
    }

    /// Who or what started it: "carol", "carol's assistant (claude-code)", or the trigger.
    pub fn describe_starter(&self) -> Option<String> {
        let starter = self.starter()?;
        if self.other_authors.is_empty() {
            return Some(starter);
        }
        Some(format!(
            "{starter}, for {}",
            text::list(&self.other_authors, "and")
        ))
    }

    fn starter(&self) -> Option<String> {
        if let Some(trigger) = &self.trigger {
            return Some(trigger.clone());
        }
        if self.started_by.is_empty() {
            return None;
        }
        Some(match &self.assistant {
            Some(assistant) => format!("{}'s assistant ({assistant})", self.started_by),
            None => self.started_by.clone(),
        })
    }
}

impl NextTry {
    /// `try 2 of 4`.
    pub fn describe(self) -> String {
        format!("try {} of {}", self.number, self.of)
    }
}

impl Decided {
    /// `review: approved by bob`.
    pub fn describe(&self) -> String {
        let void = if self.void { " (void)" } else { "" };
        let inherited = if self.inherited { " (inherited)" } else { "" };
        format!(
            "{}: {}{void}{inherited}",
            self.step,
            self.resolution.describe()
        )
    }
}

impl Effect {
    pub fn describe(&self) -> String {
        if self.certain {
            format!("{} happened", self.step)
        } else {
            format!("{} may have happened", self.step)
        }
    }
}
