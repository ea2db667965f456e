//! What the checks need to know about a source, and steps that they share.

use serde_json::Value;

use crate::support::{Project, eventually, gate_id};

pub trait Rig {
    /// A project whose commands reach only this source, as someone who can decide the gate alone.
    fn project(&self) -> &Project;

    /// Starts a run that stops at one gate and ends once that is answered. Returns the run's id.
    fn start(&self) -> String;

    /// JSON that answers the gate, if it takes a value.
    fn answer(&self) -> Option<&str> {
        None
    }

    /// JSON that the gate's schema refuses, if there is any.
    fn misfit(&self) -> Option<&str> {
        None
    }

    /// JSON that a rejection needs, if it needs any.
    fn rejection(&self) -> Option<&str> {
        None
    }

    /// Checks that a run which has ended after a rejection did not do what was asked.
    fn assert_rejected(&self, run: &Value) {
        assert_eq!(run["status"], "rejected", "{run}");
    }

    /// Whether a waiting run offers `reject`, `cancel` or `rerun`.
    fn offers(&self, _verb: &str) -> bool {
        true
    }
}

/// A source that holdpoint reaches over HTTP.
pub trait NetworkRig: Rig {
    /// Text that is in the path or body of the request that carries an answer, and of no other.
    const ANSWER_REQUEST: &str;
    /// Whether the server applies a repeated request only once, so that holdpoint may repeat it.
    const TAKES_REPEATS: bool = false;
    /// Whether holdpoint refuses a second answer after an unconfirmed one, until someone retries.
    const NEEDS_RETRY_AFTER_A_LOST_ANSWER: bool = false;

    fn url(&self) -> &str;

    /// As [`Rig::project`], but it looks for the source at `url`.
    fn project_at(&self, url: &str) -> Project;
}

/// The run's gate as the inbox lists it.
pub fn listed(rig: &impl Rig, run: &str) -> Option<Value> {
    rig.project()
        .json(&["gates"])
        .as_array()
        .unwrap()
        .iter()
        .find(|gate| gate["run_id"] == run)
        .cloned()
}

pub fn waiting(rig: &impl Rig) -> (String, Value) {
    let run = rig.start();
    let gate = eventually("the gate to be listed", || listed(rig, &run));
    (run, gate)
}

pub fn with_value<'a>(verb: &'a str, gate: &'a Value, value: Option<&'a str>) -> Vec<&'a str> {
    [verb, gate_id(gate), "--comment", "needs tests"]
        .into_iter()
        .chain(value.into_iter().flat_map(|value| ["--value", value]))
        .collect()
}

/// Answers the gate, and waits for its run to complete.
pub fn finish(rig: &impl Rig, run: &str, gate: &Value) {
    let project = rig.project();
    project.json(&with_value("answer", gate, rig.answer()));
    project.run_when(run, |run| run["status"] == "completed");
}

/// One field of each row that a command lists.
pub fn column(project: &Project, args: &[&str], field: &str) -> Vec<Value> {
    let rows = project.json(args);
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| row[field].clone()).collect()
}
