//! A vote that was meant for something else is refused, and changes nothing.

use serde_json::Value;

use super::rig::{Rig, finish, waiting, with_value};
use crate::support::{Project, gate_id, run_id};

/// A refused vote can leave an entry in a trace, but never a decision.
fn decisions(project: &Project, run: &str) -> Vec<Value> {
    let trace = project.json(&["trace", run]);
    let entries = trace.as_array().unwrap().iter().cloned();
    entries
        .filter(|entry| entry["kind"] == "decision")
        .collect()
}

/// An answer and a rejection, each in the form that the gate takes.
fn votes<'a>(rig: &'a impl Rig, gate: &'a Value) -> [Vec<&'a str>; 2] {
    [
        with_value("answer", gate, rig.answer()),
        with_value("reject", gate, rig.rejection()),
    ]
}

pub fn a_late_vote_leaves_the_first_outcome(rig: &impl Rig) {
    let project = rig.project();
    let (run, gate) = waiting(rig);
    finish(rig, &run, &gate);
    let decided = decisions(project, &run);
    assert_eq!(decided.len(), 1, "{decided:?}");
    for vote in votes(rig, &gate) {
        project.by("bob").refused("STALE_GATE", &vote);
    }
    assert_eq!(project.json(&["show", &run])["status"], "completed");
    assert_eq!(decisions(project, &run), decided);
}

pub fn a_vote_on_another_revision_changes_nothing(rig: &impl Rig) {
    let project = rig.project();
    let (run, gate) = waiting(rig);
    let shown = project.json(&["gate", gate_id(&gate)]);
    for mut vote in votes(rig, &gate) {
        vote.extend(["--seen", "an earlier revision"]);
        project.refused("STALE_GATE", &vote);
    }
    assert_eq!(project.json(&["gate", gate_id(&gate)]), shown);
    assert!(decisions(project, &run).is_empty());
    finish(rig, &run, &gate);
}

pub fn a_parents_gate_id_does_not_decide_its_rerun(rig: &impl Rig) {
    let project = rig.project();
    let (parent, gate) = waiting(rig);
    finish(rig, &parent, &gate);
    let child = project.json(&["rerun", &parent]);
    let child = project.run_when(run_id(&child), |run| !run["gate"].is_null());
    for vote in votes(rig, &gate) {
        project.refused("STALE_GATE", &vote);
    }
    let after = project.json(&["show", run_id(&child)]);
    assert_eq!(after["status"], "waiting");
    assert_eq!(after["gate"], child["gate"]);
}
