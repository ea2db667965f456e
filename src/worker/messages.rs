//! What the workflows and their activities give each other. All of it is in Temporal's histories.
//!
//! Add fields freely, but never change the JSON name of one: runs in flight are replayed from them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Action, GateId, GateStatus, Refusal, RunId, Time, Usage, Who};
use crate::outside::temporal::own::Summary;

pub const REQUEST_UPDATE: &str = "holdpoint_request";
pub const JOIN_UPDATE: &str = "join";
pub const ARRIVE_SIGNAL: &str = "arrive";
/// In a group's memo: the run that has the turn.
pub const FIRST_KEY: &str = "first";

/// A run as its workflow knows it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub summary: Summary,
    pub work: Work,
    /// When the clock should next look at it.
    pub wake_at: Option<Time>,
    /// The workflow id of its concurrency group.
    pub group: Option<String>,
    pub question: Option<Question>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    #[default]
    Wait,
    Join,
    Step,
    Agent,
    /// Nothing more can happen to it.
    Close,
}

/// The pending gate, as the gate convention publishes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub id: String,
    pub published: Value,
    /// Nothing was left out for being large or secret.
    pub is_whole: bool,
}

/// Names a book.
#[derive(Clone, Serialize, Deserialize)]
pub struct At {
    pub folder: RunId,
    pub book: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The action's value may be large or secret, so holdpoint's own is in the shared store as `stored`.
    Act {
        who: Who,
        action: Action,
        stored: Option<String>,
    },
    Tick,
    TakeTurn,
    Supersede {
        who: Who,
        by: RunId,
    },
    /// A re-run from the top is about to start.
    NoteRerun,
    /// This run has taken over from its failure.
    NoteContinued(RunId),
    AgentEnded(AgentEnd),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentEnd {
    pub gate: GateId,
    /// An [`Action`] in the shared store, unless it reached no verdict.
    pub vote: Option<String>,
    /// Why it reached none.
    pub failure: String,
    pub usage: Usage,
}

#[derive(Serialize, Deserialize)]
pub struct Apply {
    pub at: At,
    pub request: Request,
    /// By Temporal's clock, which its timers go by too.
    pub now: Time,
    /// Someone waits for the reply, and would rather hear of trouble than have it waited out.
    pub is_awaited: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Applied {
    /// `None` if nothing has changed.
    pub head: Option<Head>,
    pub reply: Reply,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub refusal: Option<Refusal>,
    pub has_ended: bool,
    /// Only for a vote.
    pub tally: Option<Tally>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tally {
    pub status: GateStatus,
    pub votes: usize,
    pub quorum: usize,
}

/// A run that has to be started by a worker, since that has the project.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// `action` is a re-run of either kind, and `stored` its params.
    Rerun {
        id: RunId,
        who: Who,
        action: Action,
        stored: Option<String>,
    },
    Slot(Scheduled),
}

/// A cron trigger, as its schedule in Temporal knows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scheduled {
    pub queue: String,
    pub workflow: String,
    pub label: String,
    pub cron: String,
    pub zone: String,
}

/// A run's request for its place in a group. The reply names those that are ahead of it.
#[derive(Serialize, Deserialize)]
pub struct Join {
    pub run: RunId,
    /// Otherwise only the first is named.
    pub wants_all: bool,
}

impl At {
    pub fn of(summary: &Summary) -> Self {
        Self {
            folder: summary.run.scratch_owner().clone(),
            book: summary.book.clone(),
        }
    }
}

impl Request {
    pub fn is_cancel(&self) -> bool {
        matches!(
            self,
            Self::Act {
                action: Action::Cancel { .. },
                ..
            }
        )
    }
}

/// The gate that an action names.
pub fn gate_of(action: &Action) -> Option<&GateId> {
    match action {
        Action::Answer(vote) | Action::Reject(vote) => Some(&vote.gate),
        Action::Cancel { gate, .. } => gate.as_ref(),
        Action::Extend { gate, .. }
        | Action::AskAgain { gate, .. }
        | Action::HandBack { gate, .. } => Some(gate),
        _ => None,
    }
}

/// Where an action holds a value.
pub fn value_of(action: &mut Action) -> Option<&mut Option<Value>> {
    match action {
        Action::Answer(vote) | Action::Reject(vote) => Some(&mut vote.value),
        Action::Resolve { output, .. } => Some(output),
        Action::Rerun { params, .. } => Some(params),
        _ => None,
    }
}
