//! What `holdpoint serve` and the `holdpoint` source say to each other, beyond the model's own types.
//!
//! Unknown fields are refused: a misspelt `seen` must not approve unchecked, nor a `by` seem to be honoured.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{GateId, Refusal, RunId, RunStatus};
use crate::source::Changes;

/// Holds an assistant's name, percent-encoded. It can only narrow what a token may do.
pub const ASSISTANT: &str = "holdpoint-assistant";
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
pub const LAST_EVENT_ID: &str = "last-event-id";
/// On an ask: withdraw it unless it is renewed. A header, because a server that does not know a field refuses it.
pub const LEASE: &str = "holdpoint-lease";
/// On a page of runs: the `after` of the next page.
pub const NEXT: &str = "holdpoint-next";
/// The most runs or trace entries in one reply.
pub const PAGE: usize = 1_000;

/// The names of server-sent events.
pub mod event {
    pub const CHANGES: &str = "changes";
    pub const TRANSCRIPT: &str = "transcript";
    /// The transcript is whole, and was not merely cut off.
    pub const END: &str = "end";
    pub const ERROR: &str = "error";
}

macro_rules! requests {
    ($($item:item)+) => {
        $(#[derive(Default, Serialize, Deserialize, JsonSchema)] #[serde(deny_unknown_fields)] $item)+
    };
}

requests! {
    pub struct Nothing {}

    pub struct GatesQuery {
        /// All of them, unless limited.
        pub limit: Option<usize>,
    }

    pub struct RowsQuery {
        /// Only this many from the top.
        pub first: Option<usize>,
        /// Only the gates of these runs: ids joined by commas.
        pub runs: Option<String>,
    }

    pub struct RunsQuery {
        pub status: Option<RunStatus>,
        /// Only runs that cannot move.
        pub attention: Option<bool>,
        /// Words and fields, as in the console.
        pub filter: Option<String>,
        pub parent: Option<RunId>,
        /// The `Holdpoint-Next` header of the page before.
        pub after: Option<String>,
        /// At most 1,000, which is the default.
        pub limit: Option<usize>,
        /// Leave out params, output and the gate's inputs.
        pub brief: Option<bool>,
    }

    pub struct PrefixQuery {
        pub prefix: String,
    }

    pub struct TraceQuery {
        pub start: Option<u64>,
        /// At most 1,000, which is the default.
        pub limit: Option<usize>,
    }

    pub struct TranscriptQuery {
        /// Keep sending until the run stops.
        pub follow: Option<bool>,
    }

    pub struct AuditQuery {
        pub run: Option<RunId>,
        /// The last `seq` of the page before.
        pub after: Option<i64>,
    }

    pub struct WriteQuery {
        /// Reply at once, without waiting up to 10 seconds for the run to stop.
        pub detach: Option<bool>,
    }

    pub struct Ballot {
        pub value: Option<Value>,
        pub comment: Option<String>,
        /// Refuse unless the gate still has this `revision`.
        pub seen: Option<String>,
    }

    pub struct Extend {
        /// A duration, such as `2h`.
        pub by: String,
        pub comment: Option<String>,
    }

    pub struct AskAgain {
        pub profile: Option<String>,
        pub hint: Option<String>,
    }

    pub struct Cancel {
        /// Refuse unless the run still waits at this gate.
        pub gate: Option<GateId>,
        pub comment: Option<String>,
    }

    pub struct Rerun {
        pub params: Option<Value>,
        pub critique: Option<String>,
    }

    pub struct Retry {
        pub comment: Option<String>,
    }

    pub struct Repin {
        /// Refuse unless the run's `attention` still has this `revision`.
        pub seen: Option<String>,
        pub comment: Option<String>,
    }

    pub struct Resolve {
        pub happened: bool,
        pub output: Option<Value>,
        /// Refuse unless the run's `attention` still has this `revision`.
        pub seen: Option<String>,
        pub comment: Option<String>,
    }

    pub struct NewRun {
        /// The name of one of the project's workflows.
        pub workflow: String,
        pub params: Option<Value>,
        pub correlation_id: Option<String>,
        #[serde(default)]
        pub no_agents: bool,
    }

    pub struct Question {
        pub title: String,
        #[serde(default)]
        pub artifacts: Vec<Attachment>,
        /// The inputs that the gate shows.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub with: Option<Value>,
        /// A JSON Schema for the answer.
        pub answer: Option<Value>,
        /// A duration, such as `2h`.
        pub timeout: Option<String>,
        #[serde(default)]
        pub roles: Vec<String>,
        /// Asking again with the same key and content rejoins the first gate.
        pub key: Option<String>,
    }

    pub struct Attachment {
        /// What approvers see it as.
        pub name: String,
        /// From `POST /uploads`.
        #[serde(rename = "ref")]
        pub reference: String,
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Uploaded {
    #[serde(rename = "ref")]
    pub reference: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Refused {
    pub error: Refusal,
}

/// Adds the changes that came next.
pub fn merge(changes: &mut Changes, later: &Changes) {
    fn add(ids: &mut Vec<RunId>, more: &[RunId]) {
        ids.extend_from_slice(more);
        ids.sort();
        ids.dedup();
    }
    changes.cursor.clone_from(&later.cursor);
    add(&mut changes.logs, &later.logs);
    match (&mut changes.runs, &later.runs) {
        (Some(runs), Some(more)) if runs.len() + more.len() <= PAGE => add(runs, more),
        _ => changes.runs = None,
    }
}
