//! The gate convention: what a workflow publishes in its memo, and the update that answers it.
//! `examples/temporal/gates.py` is the workflow's side.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::policy::{Policy, Quorum, Rules};
use crate::model::{Decision, GateStatus, Time};
use crate::outside::hash::{revision, short_digest};

pub const MEMO_KEY: &str = "holdpoint";
pub const PARENT_KEY: &str = "holdpoint_parent_job_id";
pub const ATTEMPT_KEY: &str = "holdpoint_attempt";
pub const CRITIQUE_KEY: &str = "holdpoint_critique";
pub const STARTER_KEY: &str = "holdpoint_started_by";
pub const CORRELATION_KEY: &str = "holdpoint_correlation_id";
pub const ANSWER_UPDATE: &str = "holdpoint_answer";
pub const TRANSCRIPT_SIGNAL: &str = "holdpoint_transcript";
pub const ANSWER_BYTES: usize = 16 << 10;
const ROLE: &str = "approvers";

#[derive(Deserialize)]
pub struct Memo {
    /// The version of the convention.
    v: u64,
    pub gates: Vec<MemoGate>,
    /// The gate that closed most recently.
    pub last: Option<MemoGate>,
}

#[derive(Clone, Default, Deserialize)]
pub struct MemoGate {
    /// `STEP#N`, where `N` counts the run's gates from 1.
    pub id: String,
    pub title: String,
    pub opened_at: Time,
    pub due_at: Option<Time>,
    pub schema: Option<Value>,
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    pub status: GateStatus,
    #[serde(default)]
    pub inputs: Value,
    #[serde(default)]
    pub artifacts: Vec<Value>,
    #[serde(default)]
    pub policy: MemoPolicy,
    #[serde(default)]
    pub votes: Vec<MemoVote>,
    /// Only at a mapped wait.
    #[serde(skip)]
    pub note: Option<&'static str>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct MemoPolicy {
    pub quorum: usize,
    pub approvers: Vec<String>,
    pub author: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct MemoVote {
    pub by: String,
    pub decision: Decision,
    pub at: Option<Time>,
    #[serde(default)]
    pub comment: Value,
    #[serde(default)]
    pub value: Value,
}

impl Memo {
    /// `None` if it follows some other version of the convention, or none.
    pub fn read(value: Value) -> Option<Self> {
        let memo = serde_json::from_value(value).ok();
        memo.filter(Self::follows_convention)
    }

    /// Stands in for a memo that cannot be read, with the gate ids from the search attribute.
    pub fn unreadable(gate_ids: Vec<String>, opened_at: Time) -> Self {
        let placeholder = |id| MemoGate {
            title: format!("Unreadable gate {id}"),
            id,
            opened_at,
            ..MemoGate::default()
        };
        Self {
            v: 0,
            gates: gate_ids.into_iter().map(placeholder).collect(),
            last: None,
        }
    }

    pub fn follows_convention(&self) -> bool {
        self.v == 1
    }

    pub fn all(&self) -> impl Iterator<Item = &MemoGate> {
        self.gates.iter().chain(&self.last)
    }

    pub fn artifact(&self, key: &str) -> Option<Vec<u8>> {
        let mut artifacts = self.all().flat_map(|gate| &gate.artifacts);
        let artifact = artifacts.find(|artifact| artifact_key(artifact) == key)?;
        Some(artifact_content(artifact).into())
    }
}

impl MemoGate {
    /// Covers what is asked and of whom, but not the votes.
    pub fn revision(&self) -> String {
        revision(json!([
            self.id,
            self.title,
            self.inputs,
            self.schema,
            self.artifacts,
            self.policy.quorum,
            self.policy.approvers,
            self.policy.author
        ]))
    }

    pub fn rules(&self) -> Rules {
        let published = &self.policy;
        let policy = Policy {
            roles: Vec::from_iter((!published.approvers.is_empty()).then(|| ROLE.into())),
            quorum: Quorum::People(published.quorum.clamp(1, u32::MAX as usize)),
            min_distinct_approvers: 0,
            exclude_author: published.author.is_some(),
        };
        Rules {
            policy,
            members: [(ROLE.into(), published.approvers.clone())].into(),
            authors: Vec::from_iter(published.author.clone()),
        }
    }
}

/// A gate's id without its counter.
pub fn step_of(gate: &str) -> String {
    gate.rsplit_once('#').map_or(gate, |(step, _)| step).into()
}

/// Names an artifact by its content, so that a reference always finds what was shown.
pub fn artifact_key(artifact: &Value) -> String {
    short_digest(artifact_content(artifact), 16)
}

/// An artifact is its text, or else a link, which is shown and never fetched.
fn artifact_content(artifact: &Value) -> &str {
    let text = artifact["text"].as_str();
    text.or(artifact["url"].as_str()).unwrap_or_default()
}
