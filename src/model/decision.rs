//! A decision on a gate, and the record of who made it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Actor, Time};

super::words! {
    Decision {
        Approve = "approve",
        Reject = "reject",
        Wake = "wake",
        Timeout = "timeout",
        Cancel = "cancel",
        HandBack = "hand_back",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resolution {
    pub by: String,
    pub actor: Actor,
    pub decision: Decision,
    pub comment: Option<String>,
    pub at: Option<Time>,
    #[serde(default)]
    pub roles: Vec<String>,
}

/// Approvals so far, out of those needed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub have: usize,
    pub need: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// A JSON Pointer into the answer.
    pub at: String,
    /// The words there that approve.
    pub approving: Vec<String>,
    pub rejecting: Vec<String>,
}

impl Decision {
    /// The past participle, as in "approved by bob".
    pub fn past_tense(self) -> &'static str {
        match self {
            Self::Approve => "approved",
            Self::Reject => "rejected",
            Self::Wake => "woken",
            Self::Timeout => "timed out",
            Self::Cancel => "cancelled",
            Self::HandBack => "handed back",
        }
    }
}

impl Resolution {
    /// `approved by bob: "diff is small"`.
    pub fn describe(&self) -> String {
        let by = match self.actor {
            Actor::Person if self.by.is_empty() => String::new(),
            Actor::Person => format!(" by {}", self.by),
            Actor::Assistant => format!(" by {}'s assistant", self.by),
            Actor::Agent => format!(" by agent {}", self.by),
            Actor::Clock => " by the clock".into(),
            Actor::Rule => format!(" by {}'s rule", self.by),
        };
        let comment = match &self.comment {
            Some(comment) => format!(": \"{comment}\""),
            None => String::new(),
        };
        format!("{}{by}{comment}", self.decision.past_tense())
    }
}

impl Verdict {
    /// The decision that `answer` expresses: `Approve` if it approves at every one of `verdicts`,
    /// `Reject` if it rejects at every one, and otherwise `None`.
    pub fn decision_in(verdicts: &[Self], answer: &Value) -> Option<Decision> {
        let approves = |verdict: &Self| verdict.is_one_of(&verdict.approving, answer);
        let rejects = |verdict: &Self| verdict.is_one_of(&verdict.rejecting, answer);
        if verdicts.is_empty() {
            None
        } else if verdicts.iter().all(approves) {
            Some(Decision::Approve)
        } else if verdicts.iter().all(rejects) {
            Some(Decision::Reject)
        } else {
            None
        }
    }

    fn is_one_of(&self, words: &[String], answer: &Value) -> bool {
        let Some(given) = answer.pointer(&self.at) else {
            return false;
        };
        words.iter().any(|word| given == word)
    }
}
