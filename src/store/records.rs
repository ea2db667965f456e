//! What is stored of a run and a gate. These are JSON in the database: add fields, never rename one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::policy::{Rules, Standing};
use crate::model::{
    Agent, Attention, Code, Decision, Due, Effect, Failure, GateId, GateKind, GateStatus, Refusal,
    Repinned, Resolution, Result, Run, RunId, RunStatus, Summary, Then, Time,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    #[serde(skip)]
    pub seq: i64,
    pub id: RunId,
    pub workflow: String,
    pub title: String,
    pub status: RunStatus,
    /// The digest of its frozen workflow.
    pub definition: String,
    /// What a re-run reads. An `ask` has none.
    pub file: Option<PathBuf>,
    pub dir: PathBuf,
    pub started_by: String,
    /// Whose work this is, for `exclude_author`.
    pub authors: Vec<String>,
    pub attempt: u32,
    pub started_at: Time,
    pub updated_at: Time,
    /// The index and id of the step it is at.
    pub at: usize,
    pub step: String,
    pub steps_taken: u64,
    pub trace_count: u64,
    pub no_agents: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assistant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub critique: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    /// The key it was started under, and a digest of what was asked with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_flight: Option<InFlight>,
    /// The pending gate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention: Option<Attention>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// The gate that `agent` was asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_gate: Option<GateId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The latest rejection's comment: the next attempt's critique.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejection: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_title: Option<String>,
    /// The gates that have approved files, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    /// Kept for as long as any approval is void.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_repin: Option<Box<BeforeRepin>>,
    /// While it visits a gate to ask it again: the index of the step that it then returns to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returns_to: Option<usize>,
    /// Its params hold a secret, so it cannot be searched for by them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub secret_params: bool,
}

/// A gate's approval of its artifacts and of the workflow's pins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    /// The index and id of the gate's step.
    pub at: usize,
    pub step: String,
    pub gate: GateId,
    pub has_policy: bool,
    /// As they were approved.
    pub artifacts: Vec<Pin>,
    /// Those of the artifacts that are still pins, as they are pinned now.
    pub pinned: Vec<Pin>,
    pub lies: Whereabouts,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repinned: Vec<Repinned>,
}

/// Where a gate lies, as seen from the step that its run is at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Whereabouts {
    /// The run came from it with no effect or refusal on the way, so it could come that way again.
    Behind,
    /// The run has gone back to it, or to a step before it.
    Ahead,
    /// The run can only visit it.
    #[default]
    OffTheWay,
}

/// What a run goes back to if its repinned files are not approved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BeforeRepin {
    pub pins: Vec<Pin>,
    pub approvals: Vec<Approval>,
}

impl Approval {
    /// Files that it approved have been repinned, so its gate must approve again.
    pub fn is_void(&self) -> bool {
        !self.repinned.is_empty()
    }
}

/// A command that has started and has no result yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InFlight {
    /// Its `step_started` trace entry.
    pub entry: u64,
    pub started_at: Time,
    pub effect: bool,
    pub tries: u32,
}

/// A file as it was when copied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub path: String,
    pub digest: String,
    pub size: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GateRecord {
    pub id: GateId,
    pub step: String,
    pub kind: GateKind,
    pub title: String,
    pub status: GateStatus,
    pub opened_at: Time,
    /// Rises with each repin.
    pub revision: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<Due>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resolutions: Vec<Resolution>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub voided: Vec<Resolution>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Pin>,
    pub summary: Summary,
}

/// The bulky part of a gate, which lists leave unread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GateContent {
    pub inputs: Value,
    pub absent: Vec<String>,
    pub answer_schema: Option<Value>,
    pub answer: Value,
    /// Missing from a gate that a store of format 1 or 2 opened.
    pub then: Option<Then>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repinned: Vec<Repinned>,
}

impl RunRecord {
    /// It has work for a driver, whether or not one is alive.
    pub fn needs_driver(&self) -> bool {
        self.status == RunStatus::Running || self.agent.as_ref().is_some_and(Agent::at_work)
    }

    /// The run without its gate, values or offers.
    pub fn outline(&self) -> Run {
        Run {
            run_id: self.id.clone(),
            workflow: self.workflow.clone(),
            title: self.title.clone(),
            latest_title: self.latest_title.clone(),
            status: self.status,
            error: self.error.clone(),
            attention: self.attention.clone(),
            started_by: self.started_by.clone(),
            parent_job_id: self.parent.clone(),
            attempt: self.attempt,
            critique: self.critique.clone(),
            correlation_id: self.correlation_id.clone(),
            trace_count: self.trace_count,
            agent: self.agent.clone(),
            step: Some(self.step.clone()),
            assistant: self.assistant.clone(),
            trigger: self.trigger.clone(),
            started_at: self.started_at,
            updated_at: self.updated_at,
            failure: self.failure.clone(),
            effects: self.effects.clone(),
            ..Run::default()
        }
    }
}

impl GateRecord {
    pub fn approvers(&self) -> impl Iterator<Item = &str> {
        self.resolutions
            .iter()
            .filter(|vote| vote.decision == Decision::Approve)
            .map(|vote| vote.by.as_str())
    }

    pub fn standing(&self) -> Option<Standing> {
        self.rules
            .as_ref()
            .map(|rules| rules.standing(self.approvers()))
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.status == GateStatus::Pending && self.due.as_ref().is_some_and(|due| due.at <= now)
    }
}

const ID_LENGTH: usize = 12;
const ID_LETTERS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// 60 random bits, in letters that are hard to misread. Random, so that a short prefix is unique.
pub fn new_id() -> Result<String> {
    let bits = getrandom::u64().map_err(|error| {
        Refusal::new(
            Code::IoError,
            format!("the system gave no random bytes: {error}"),
            "Try again.",
        )
    })?;
    Ok((0..ID_LENGTH)
        .map(|n| char::from(ID_LETTERS[(bits >> (5 * n)) as usize & 31]))
        .collect())
}

pub(super) fn is_id(name: &str) -> bool {
    name.len() == ID_LENGTH && name.bytes().all(|byte| ID_LETTERS.contains(&byte))
}
