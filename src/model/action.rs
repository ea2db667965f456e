//! What a caller can ask a source to do.

use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::policy::Policy;
use super::{GateId, PermissionRequest, RunId, Verb};

/// `seen` is the `revision` that was on the screen; if it has moved on, the action is refused.
///
/// A run on Temporal has its actions in its history as JSON, so never change the name of a field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Answer(Vote),
    Reject(Vote),
    /// With `gate`, only while the run still waits at that gate.
    Cancel {
        run: RunId,
        gate: Option<GateId>,
        comment: Option<String>,
    },
    /// `critique` defaults to the comment that rejected the run.
    Rerun {
        run: RunId,
        params: Option<Value>,
        critique: Option<String>,
    },
    Retry {
        run: RunId,
        comment: Option<String>,
    },
    Repin {
        run: RunId,
        seen: Option<String>,
        comment: Option<String>,
    },
    Extend {
        gate: GateId,
        by: Duration,
        comment: Option<String>,
    },
    Resolve {
        run: RunId,
        happened: bool,
        output: Option<Value>,
        seen: Option<String>,
        comment: Option<String>,
    },
    AskAgain {
        gate: GateId,
        profile: Option<String>,
        hint: Option<String>,
    },
    /// Starts a new run at the step where this one failed.
    Continue {
        run: RunId,
        comment: Option<String>,
    },
    /// Takes a failed run out of Attention.
    Dismiss {
        run: RunId,
        comment: Option<String>,
    },
    /// Takes the members of each role afresh from `holdpoint.toml`.
    Reassign {
        run: RunId,
        comment: Option<String>,
    },
    /// Sends a signal or an update that a Temporal workflow declares.
    Send {
        run: RunId,
        name: String,
        args: Vec<Value>,
        seen: Option<String>,
    },
    /// Saves in `config.toml` how the waits of this run's Temporal workflow type become gates.
    MapWaits {
        run: RunId,
        mapping: Value,
    },
    /// Leaves a permission request to the assistant's own prompt.
    HandBack {
        gate: GateId,
        comment: Option<String>,
    },
}

impl Action {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Answer(_) => Verb::Answer,
            Self::Reject(_) => Verb::Reject,
            Self::Cancel { .. } => Verb::Cancel,
            Self::Rerun { .. } => Verb::Rerun,
            Self::Retry { .. } => Verb::Retry,
            Self::Repin { .. } => Verb::Repin,
            Self::Extend { .. } => Verb::Extend,
            Self::Resolve { .. } => Verb::Resolve,
            Self::AskAgain { .. } => Verb::AskAgain,
            Self::Continue { .. } => Verb::Continue,
            Self::Dismiss { .. } => Verb::Dismiss,
            Self::HandBack { .. } => Verb::HandBack,
            Self::Reassign { .. } => Verb::Reassign,
            Self::Send { .. } => Verb::Send,
            Self::MapWaits { .. } => Verb::MapWaits,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    pub gate: GateId,
    pub value: Option<Value>,
    pub comment: Option<String>,
    pub seen: Option<String>,
}

/// A request for a new run.
#[derive(Clone, Debug, Default)]
pub struct Start {
    /// A workflow file; for a server, the name of one of its workflows.
    pub file: PathBuf,
    /// `file` is the name of one of the project's workflows, whose steps run in the project's root.
    pub by_name: bool,
    /// Where its steps run.
    pub dir: PathBuf,
    pub params: Option<Value>,
    pub correlation_id: Option<String>,
    pub no_agents: bool,
    /// Its timers wake at once.
    pub fast: bool,
    pub trigger: Option<String>,
    /// Whose work it is, besides the caller's.
    pub authors: Vec<String>,
    /// A second start with the same key returns the first run.
    pub key: Option<String>,
}

/// A request for one gate, with no workflow file.
#[derive(Clone, Debug, Default)]
pub struct Ask {
    pub title: String,
    /// Where relative artifact paths start.
    pub dir: PathBuf,
    pub artifacts: Vec<AskedFile>,
    /// The inputs that the gate shows.
    pub with: Option<Value>,
    pub answer: Option<Value>,
    pub timeout: Option<Duration>,
    pub roles: Vec<String>,
    pub exclude_author: bool,
    pub min_approvers: Option<usize>,
    /// Whose work it is, besides the caller's.
    pub authors: Vec<String>,
    pub key: Option<String>,
    /// With none, the gate stays whatever becomes of the script that asked.
    pub lease: Option<Lease>,
    /// Set by a coding assistant's hook. A standing rule may then answer at once.
    pub request: Option<PermissionRequest>,
}

#[derive(Clone, Debug)]
pub struct AskedFile {
    /// Its path, or what to call it if it came through a pipe.
    pub name: String,
    /// Holds what was read from the pipe, for as long as the request takes.
    pub piped: Option<PathBuf>,
}

/// How the engine knows that the script which asked is still waiting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lease {
    /// The process that calls the engine is the script.
    Process,
    /// The script says so to a server, every [`Lease::RENEW_EVERY`].
    Renewed,
}

impl Ask {
    /// `None` if any one person may decide.
    pub fn policy(&self) -> Option<Policy> {
        let has_one = !self.roles.is_empty() || self.exclude_author || self.min_approvers.is_some();
        has_one.then(|| Policy {
            roles: self.roles.clone(),
            min_distinct_approvers: self.min_approvers.unwrap_or(1),
            exclude_author: self.exclude_author,
            ..Policy::default()
        })
    }
}

impl Lease {
    pub const RENEW_EVERY: Duration = Duration::from_secs(4);
    /// Several renewals may be lost before a server gives the script up.
    pub const LAPSES_AFTER: Duration = Duration::from_secs(20);
}

impl AskedFile {
    /// Where its bytes are, for an ask made in `dir`.
    pub fn path(&self, dir: &Path) -> PathBuf {
        self.piped.clone().unwrap_or_else(|| dir.join(&self.name))
    }
}

/// What one tick of the clock did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ticked {
    pub moved: Vec<RunId>,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub run_id: RunId,
    pub reason: String,
}

/// Something that happened elsewhere, for triggers to match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Emit {
    pub source: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// A second event with the same source and key is dropped.
    pub key: Option<String>,
    #[serde(default)]
    pub data: Value,
    /// Whose work its runs are, besides the caller's.
    #[serde(rename = "for", default, skip_serializing_if = "Vec::is_empty")]
    pub authors: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Emitted {
    pub duplicate: bool,
    /// The workflow of each trigger that matched.
    pub workflows: Vec<String>,
    /// Workflows that matched nothing since they are disabled, or their triggers cannot be read.
    pub warnings: Vec<String>,
}
