//! The gate convention, as a workflow publishes it in its memo. `examples/temporal/gates.py` is the other side.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::policy::{Policy, Quorum, Rules};
use crate::model::{Decision, GateStatus, Time, digest};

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

#[derive(Default, Deserialize)]
pub struct Memo {
    v: u64,
    pub gates: Vec<Published>,
    /// The gate that closed most recently.
    pub last: Option<Published>,
}

#[derive(Default, Deserialize)]
pub struct Published {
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
    pub policy: Voters,
    #[serde(default)]
    pub votes: Vec<Cast>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Voters {
    pub quorum: usize,
    pub approvers: Vec<String>,
    pub author: Option<String>,
}

#[derive(Deserialize)]
pub struct Cast {
    pub by: String,
    pub decision: Decision,
    pub at: Option<Time>,
    #[serde(default)]
    pub comment: Value,
    #[serde(default)]
    pub value: Value,
}

impl Memo {
    /// None if it follows some other version of the convention, or none.
    pub fn read(value: Value) -> Option<Self> {
        serde_json::from_value(value)
            .ok()
            .filter(Self::is_published)
    }

    pub fn is_published(&self) -> bool {
        self.v == 1
    }

    pub fn all(&self) -> impl Iterator<Item = &Published> {
        self.gates.iter().chain(&self.last)
    }
}

impl Published {
    /// Covers what is asked and of whom, but not the votes.
    pub fn revision(&self) -> String {
        let Voters {
            quorum,
            approvers,
            author,
        } = &self.policy;
        let asked = json!([
            self.id,
            self.title,
            self.inputs,
            self.schema,
            self.artifacts,
            quorum,
            approvers,
            author
        ]);
        digest(asked.to_string())[..16].into()
    }

    /// The id without its counter.
    pub fn step(&self) -> &str {
        self.id.rsplit_once('#').map_or(&self.id, |(step, _)| step)
    }

    pub fn rules(&self) -> Rules {
        let Voters {
            quorum,
            approvers,
            author,
        } = &self.policy;
        let policy = Policy {
            roles: Vec::from_iter((!approvers.is_empty()).then(|| ROLE.into())),
            quorum: Quorum::People((*quorum).clamp(1, u32::MAX as usize)),
            min_distinct_approvers: 0,
            exclude_author: author.is_some(),
        };
        Rules {
            policy,
            members: [(ROLE.into(), approvers.clone())].into(),
            authors: Vec::from_iter(author.clone()),
        }
    }
}

/// An artifact is its text, or else a link, which is shown and never fetched.
pub fn artifact_text(artifact: &Value) -> &str {
    artifact["text"]
        .as_str()
        .or(artifact["url"].as_str())
        .unwrap_or_default()
}
