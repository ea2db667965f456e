//! The agent that is answering a gate, and what it has spent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::words! {
    AgentStatus {
        /// Asked, and not yet picked up by a driver.
        Queued = "queued",
        Answering = "answering",
        Answered = "answered",
        Failed = "failed",
        /// The gate was decided some other way first.
        Stopped = "stopped",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    pub profile: String,
    pub status: AgentStatus,
    pub usage: Usage,
    pub error: Option<String>,
    /// A replayed script, not a model.
    #[serde(default)]
    pub scripted: bool,
    /// What a person added when asking again.
    #[serde(default)]
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
}

impl Agent {
    pub fn is_working(&self) -> bool {
        matches!(self.status, AgentStatus::Queued | AgentStatus::Answering)
    }

    /// "triage (scripted), answering".
    pub fn describe(&self) -> String {
        let scripted = if self.scripted { " (scripted)" } else { "" };
        format!("{}{scripted}, {}", self.profile, self.status)
    }
}

impl Usage {
    /// If either cost is unknown, so is the sum: a part of it would be mistaken for the whole.
    pub fn plus(self, other: Self) -> Self {
        let cost_usd = if self.cost_is_unknown() || other.cost_is_unknown() {
            None
        } else if let (Some(own), Some(other)) = (self.cost_usd, other.cost_usd) {
            Some(own + other)
        } else {
            self.cost_usd.or(other.cost_usd)
        };
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_usd,
        }
    }

    /// "120 tokens in, 30 out, $0.0012".
    pub fn describe(self) -> String {
        let cost = match self.cost_usd {
            None => String::new(),
            Some(cost) if cost > 0.0 && cost < 0.0001 => ", under $0.0001".into(),
            Some(cost) => format!(", ${cost:.4}"),
        };
        format!(
            "{} tokens in, {} out{cost}",
            self.input_tokens, self.output_tokens
        )
    }

    fn cost_is_unknown(self) -> bool {
        self.cost_usd.is_none() && (self.input_tokens > 0 || self.output_tokens > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_that_is_unknown_or_tiny_never_reads_as_nothing() {
        let usage = |cost_usd| Usage {
            input_tokens: 9,
            output_tokens: 1,
            cost_usd,
        };
        assert_eq!(
            usage(Some(0.5)).plus(usage(None)).describe(),
            "18 tokens in, 2 out"
        );
        assert_eq!(
            Usage::default().plus(usage(Some(0.000_02))).describe(),
            "9 tokens in, 1 out, under $0.0001"
        );
    }
}
