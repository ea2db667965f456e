//! Why a run cannot move until someone repairs it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Time, text};

super::words! {
    Reason {
        Blocked = "blocked",
        Skipped = "skipped",
        Ambiguous = "ambiguous",
        AgentFailed = "agent_failed",
        Stuck = "stuck",
    }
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

/// Someone accepted changes to files that a gate had shown or approved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repinned {
    pub by: String,
    pub files: Vec<ChangedPin>,
    /// The gate had approved the old files, and was not merely waiting.
    pub after_approval: bool,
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

    /// Says which gates a repin would reopen, as in "asks review again, …". `None` if there are
    /// none.
    pub fn repin_asks_again(&self) -> Option<String> {
        let gates = text::list(&self.asks_again, "and");
        if gates.is_empty() {
            return None;
        }
        Some(format!(
            "asks {gates} again, since the old files were approved there"
        ))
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
