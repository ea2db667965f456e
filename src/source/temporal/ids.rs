//! Ids. A workflow id can be used again, so ours also name the execution: `WORKFLOW@RUN` and `WORKFLOW@RUN:GATE`.

use serde::Deserialize;

use crate::model::{GateId, RunId};

const RERUN: &str = ".rerun-";

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub workflow_id: String,
    pub run_id: String,
}

impl Key {
    /// The execution that a whole id names, and the gate's own id if it is a gate's.
    pub fn parse(id: &str) -> Option<(Self, Option<&str>)> {
        let (_, rest) = id.split_once('@')?;
        let (run, gate) = rest
            .split_once(':')
            .map_or((rest, None), |(run, gate)| (run, Some(gate)));
        let is_uuid = run.len() == 36
            && run
                .bytes()
                .all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
        is_uuid.then(|| {
            (
                Self {
                    workflow_id: workflow_part(id),
                    run_id: run.into(),
                },
                gate,
            )
        })
    }

    pub fn run(&self) -> RunId {
        RunId(format!(
            "{}@{}",
            self.workflow_id.replace('%', "%25").replace('@', "%40"),
            self.run_id
        ))
    }

    pub fn gate(&self, gate: &str) -> GateId {
        GateId(format!("{}:{gate}", self.run()))
    }

    /// Temporal's HTTP routes cannot hold the others, however they are encoded.
    pub fn addressable(&self) -> bool {
        !self.workflow_id.contains('/') && !matches!(self.workflow_id.as_str(), "" | "." | "..")
    }

    /// A memo cannot be searched, so re-runs are found by how their workflow ids start.
    pub fn rerun_prefix(&self) -> String {
        format!(
            "{}{RERUN}",
            self.workflow_id
                .split_once(RERUN)
                .map_or(&*self.workflow_id, |(first, _)| first)
        )
    }
}

/// The workflow id, or the start of one, in an id or a prefix.
pub fn workflow_part(id: &str) -> String {
    id.split_once('@')
        .map_or(id, |(workflow, _)| workflow)
        .replace("%40", "@")
        .replace("%25", "%")
}

/// A condition that admits at least the workflow ids that start with `prefix`.
pub fn starts_with(prefix: &str) -> String {
    // The server matches no literal that holds a backslash or a control, so the search stops short of one.
    let plain = prefix
        .split(|c: char| c == '\\' || c.is_control())
        .next()
        .unwrap_or_default();
    match crate::model::text::head(plain, 200) {
        "" => "WorkflowId IS NOT NULL".into(),
        plain => format!("WorkflowId STARTS_WITH '{}'", plain.replace('\'', "\\'")),
    }
}
