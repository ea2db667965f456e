//! What a project has besides its runs: workflows, and agent profiles.
//!
//! Doc comments on these types are published, as descriptions in the API's schemas.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{MapStep, Problem, Time, Trigger, Usage};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WorkflowInfo {
    pub name: String,
    /// From the project's root.
    pub file: String,
    pub description: Option<String>,
    pub params_schema: Option<Value>,
    /// Empty if the file has errors.
    pub steps: Vec<MapStep>,
    pub triggers: Vec<Trigger>,
    /// A new run cancels older ones of its group that wait for an answer or for their turn.
    pub supersedes: bool,
    pub enabled: bool,
    pub disabled: Option<Disabled>,
    /// What `holdpoint check` fails it for, and anything else that keeps it from starting.
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// Who disabled a workflow, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disabled {
    pub by: String,
    pub at: Time,
    pub comment: Option<String>,
}

/// A request to enable or disable a workflow.
#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    pub workflow: String,
    pub enabled: bool,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentProfile {
    pub name: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    /// The keys of `[agent_gates]` that name this profile.
    pub gates: Vec<String>,
    pub ready: bool,
    /// Why it is not ready.
    pub reason: Option<String>,
    /// All that it has spent in this store.
    pub usage: Usage,
    /// Those of its settings that a form can change. They never leave the machine.
    #[serde(skip)]
    pub settings: Option<Map<String, Value>>,
}

/// A request to add or change an agent profile.
#[derive(Clone, Debug, PartialEq)]
pub struct ProfileEdit {
    pub name: String,
    pub is_new: bool,
    /// Any of [`ProfileEdit::SETTINGS`] that is not here is removed.
    pub settings: Map<String, Value>,
    pub gates: Vec<String>,
}

impl Switch {
    pub fn describe_outcome(&self) -> String {
        let name = &self.workflow;
        if self.enabled {
            format!("The workflow {name} is enabled.")
        } else {
            format!("The workflow {name} is disabled. Its runs go on.")
        }
    }
}

impl AgentProfile {
    pub fn state(&self) -> &'static str {
        if self.ready { "ready" } else { "not ready" }
    }
}

impl ProfileEdit {
    /// The settings that an edit covers. Any others are left as they are.
    pub const SETTINGS: [&str; 9] = [
        "provider",
        "model",
        "base_url",
        "api_key_env",
        "script",
        "command",
        "system",
        "input_price",
        "output_price",
    ];
}

impl WorkflowInfo {
    /// One word: `disabled`, `broken` or `ready`.
    pub fn state(&self) -> &'static str {
        if !self.enabled {
            "disabled"
        } else if self.problems.is_empty() {
            "ready"
        } else {
            "broken"
        }
    }

    /// The soonest of its schedules' next slots.
    pub fn next_start(&self) -> Option<Time> {
        let slots = self.triggers.iter().filter_map(|trigger| trigger.next);
        slots.min().filter(|_| self.enabled)
    }
}

impl Disabled {
    /// `disabled by bob: "code freeze"`.
    pub fn describe(&self) -> String {
        match &self.comment {
            Some(comment) => format!("disabled by {}: \"{comment}\"", self.by),
            None => format!("disabled by {}", self.by),
        }
    }
}
