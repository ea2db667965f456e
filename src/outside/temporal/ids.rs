//! A workflow id can be used again, so our ids also name the execution. A run's id is
//! `WORKFLOW@RUN`, and a gate's is `WORKFLOW@RUN:GATE`.

use serde::{Deserialize, Serialize};

use crate::model::{GateId, Refusal, Result, RunId, text};
use crate::outside::hash::is_hex;

const RERUN: &str = ".rerun-";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Execution {
    pub workflow_id: String,
    pub run_id: String,
}

impl Execution {
    /// The execution that a whole id names, and whatever follows its `:`.
    pub fn parse(id: &str) -> Option<(Self, Option<&str>)> {
        let (_, rest) = id.split_once('@')?;
        let mut parts = rest.splitn(2, ':');
        let run_id = parts.next()?;
        let is_uuid = run_id.len() == 36 && run_id.split('-').all(is_hex);
        let execution = Self {
            workflow_id: workflow_part(id),
            run_id: run_id.into(),
        };
        is_uuid.then_some((execution, parts.next()))
    }

    pub fn of_run(id: &RunId) -> Result<Self> {
        match Self::parse(&id.0) {
            Some((execution, None)) => Ok(execution),
            _ => Err(Refusal::no_run(id)),
        }
    }

    pub fn id(&self) -> RunId {
        let workflow = self.workflow_id.replace('%', "%25").replace('@', "%40");
        RunId(format!("{workflow}@{}", self.run_id))
    }

    pub fn gate_id(&self, gate: &str) -> GateId {
        GateId(format!("{}:{gate}", self.id()))
    }

    /// A memo cannot be searched, so re-runs are found by how their workflow ids start.
    pub fn rerun_prefix(&self) -> String {
        let original = self.workflow_id.split(RERUN).next().unwrap_or_default();
        format!("{original}{RERUN}")
    }
}

/// The workflow id, or the start of one, in an id or a prefix.
pub fn workflow_part(id: &str) -> String {
    let escaped = id.split('@').next().unwrap_or_default();
    escaped.replace("%40", "@").replace("%25", "%")
}

/// A search condition that matches at least the workflow ids that start with `prefix`.
pub fn starts_with(prefix: &str) -> String {
    // A literal with a backslash or a control character matches nothing, so stop before one.
    let is_special = |c: char| c == '\\' || c.is_control();
    let plain = prefix.split(is_special).next().unwrap_or_default();
    match text::head(plain, 200) {
        "" => "WorkflowId IS NOT NULL".into(),
        plain => format!("WorkflowId STARTS_WITH {}", quoted(plain)),
    }
}

/// Text as a literal in a search condition.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
