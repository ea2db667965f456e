//! What `holdpoint serve` and the `holdpoint` source send each other, beyond the model's own types.
//!
//! Requests refuse unknown fields. Otherwise a misspelt `seen` would approve without the check,
//! and a `by` would seem to be honoured. The types' names are their names in the OpenAPI document.

pub mod actions;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Passage, PermissionRequest, Refusal, RunId, RunStatus};
use crate::source::contract::Changes;

/// The header for an assistant's name, percent-encoded. It can only narrow what a token may do.
pub const ASSISTANT: &str = "holdpoint-assistant";
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
pub const LAST_EVENT_ID: &str = "last-event-id";
/// On an ask: withdraw it unless it is renewed. This is a header rather than a field, because an
/// older server would refuse a field that it does not know.
pub const LEASE: &str = "holdpoint-lease";
/// On a request for runs or a trace: the reply may end early, once it is large.
pub const SHORT_PAGES: &str = "holdpoint-short-pages";
/// On a request for the runs that need attention: also the failed ones that nobody has dealt with.
pub const FAILURES: &str = "holdpoint-failures";
/// On a request for runs: of each conversation's permission requests, only the latest.
pub const GROUPED: &str = "holdpoint-grouped";
/// On a request for short pages of runs: a slow search ends its page early, even with no runs in it.
pub const IN_STEPS: &str = "holdpoint-in-steps";
/// On a page of runs: the `after` of the next page.
pub const NEXT: &str = "holdpoint-next";
/// The most runs or trace entries in one reply.
pub const PAGE_SIZE: usize = 1_000;

/// The names of server-sent events.
pub mod event {
    pub const CHANGES: &str = "changes";
    pub const TRANSCRIPT: &str = "transcript";
    /// Ends a transcript, so that a client can tell a whole one from a lost connection.
    pub const END: &str = "end";
    pub const ERROR: &str = "error";
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GatesQuery {
    /// All of them, unless limited.
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowsQuery {
    /// Only this many from the top.
    pub first: Option<usize>,
    /// Only the gates of these runs: ids joined by commas.
    pub runs: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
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

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PrefixQuery {
    pub prefix: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TraceQuery {
    pub start: Option<u64>,
    /// At most 1,000, which is the default.
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TranscriptQuery {
    /// Keep sending until the run stops.
    pub follow: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogsQuery {
    /// The last `seq` of the page before.
    pub after: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    pub comment: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LinksQuery {
    /// The last `seq` of the page before.
    pub after: Option<i64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteQuery {
    /// Reply at once, without waiting up to 10 seconds for the run to stop.
    pub detach: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// The name of one of the project's workflows.
    pub workflow: String,
    pub params: Option<Value>,
    pub correlation_id: Option<String>,
    #[serde(default)]
    pub no_agents: bool,
    /// Whose work it is, besides the caller's.
    #[serde(rename = "for", default, skip_serializing_if = "Vec::is_empty")]
    pub authors: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclude_author: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_approvers: Option<usize>,
    /// Whose work it is, besides the caller's.
    #[serde(rename = "for", default, skip_serializing_if = "Vec::is_empty")]
    pub authors: Vec<String>,
    /// Asking again with the same key and content rejoins the first gate.
    pub key: Option<String>,
    /// Makes it a coding assistant's permission request, whose arguments are in `with`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<PermissionRequest>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Passages {
    pub passages: Vec<Passage>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    /// What approvers see it as.
    pub name: String,
    /// From `POST /uploads`.
    #[serde(rename = "ref")]
    pub reference: String,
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

/// Adds to `changes` those that came next. Past a page of runs, it says only that any may have
/// changed.
pub fn merge_changes(changes: &mut Changes, later: &Changes) {
    fn add(ids: &mut Vec<RunId>, more: &[RunId]) {
        ids.extend_from_slice(more);
        ids.sort();
        ids.dedup();
    }
    changes.cursor.clone_from(&later.cursor);
    add(&mut changes.logs, &later.logs);
    changes.attention_unchanged &= later.attention_unchanged;
    match (&mut changes.runs, &later.runs) {
        (Some(runs), Some(more)) if runs.len() + more.len() <= PAGE_SIZE => add(runs, more),
        _ => changes.runs = None,
    }
}
