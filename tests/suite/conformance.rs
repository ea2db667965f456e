//! What every source must do, told through the command line. Each source's tests call [`check`].
//!
//! A source that is reached over HTTP also gets [`check_outages`], and one where runs are cheap to
//! start gets [`check_a_long_list`].

mod changes;
mod outages;
mod paging;
mod proxy;
mod rig;
mod served;
mod stale;

use serde_json::Value;

pub use self::outages::check_outages;
pub use self::paging::check_a_long_list;
pub use self::rig::{NetworkRig, Rig};
use self::rig::{listed, waiting, with_value};
use crate::support::{Project, eventually, gate_id, run_id, text};

/// The source must have no waiting gate to begin with.
pub fn check(rig: &impl Rig) {
    changes::an_open_console_sees_a_gate_come_and_go(rig);
    paging::limits_and_offsets_cut_the_same_lists(rig);
    stale::a_late_vote_leaves_the_first_outcome(rig);
    stale::a_vote_on_another_revision_changes_nothing(rig);
    stale::a_parents_gate_id_does_not_decide_its_rerun(rig);
    a_waiting_gate_is_listed_and_shown_alike(rig);
    an_answer_applies_once(rig);
    rejecting_ends_the_run_or_says_why_it_cannot(rig);
    cancelling_ends_the_run_or_says_why_it_cannot(rig);
    a_rerun_has_a_parent_and_a_new_gate(rig);
    unknown_ids_are_not_found(rig);
}

/// If the verb is not offered, checks that the gate says why and that asking anyway changes nothing.
fn offered(rig: &impl Rig, verb: &str, gate: &Value, args: &[&str]) -> bool {
    let offer = &rig.project().json(&["gate", gate_id(gate)])["actions"][verb];
    assert_eq!(offer["offered"], rig.offers(verb), "{verb}: {offer}");
    if !rig.offers(verb) {
        assert!(!text(&offer["why"]).is_empty());
        rig.project().refused("NOT_OFFERED", args);
        assert!(listed(rig, run_id(gate)).is_some());
    }
    rig.offers(verb)
}

fn a_waiting_gate_is_listed_and_shown_alike(rig: &impl Rig) {
    let (project, (id, row)) = (rig.project(), waiting(rig));
    let (gate, run) = (
        project.json(&["gate", gate_id(&row)]),
        project.json(&["show", &id]),
    );
    for field in [
        "gate_id", "run_id", "source", "step", "kind", "title", "status", "revision",
    ] {
        assert_eq!(
            (&gate[field], &run["gate"][field]),
            (&row[field], &row[field]),
            "{field}"
        );
    }
    assert_eq!(
        (text(&gate["status"]), text(&run["status"])),
        ("pending", "waiting")
    );
    assert!(!text(&gate["title"]).is_empty() && !text(&gate["source"]).is_empty());
    assert_eq!(gate["actions"]["answer"]["offered"], true);
    let in_runs = |args: &[&str]| {
        project
            .json(args)
            .as_array()
            .unwrap()
            .iter()
            .any(|run| run["run_id"] == id)
    };
    eventually("the run to be listed", || {
        in_runs(&["runs", "--status", "waiting"]).then_some(())
    });
    assert!(!in_runs(&["runs", "--status", "completed"]));
    assert_eq!(
        project
            .json(&["trace", &id, "--limit", "1"])
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert!(project.json(&["transcript", &id]).is_array());
}

fn an_answer_applies_once(rig: &impl Rig) {
    let (project, (id, gate)) = (rig.project(), waiting(rig));
    let answer = with_value("answer", &gate, rig.answer());
    project
        .with_flags(&["--read-only"])
        .refused("NOT_ALLOWED", &answer);
    project.refused(
        "STALE_GATE",
        &[&answer[..], &["--seen", "something else"]].concat(),
    );
    if rig.misfit().is_some() {
        project.refused("INVALID_ANSWER", &with_value("answer", &gate, rig.misfit()));
    }
    assert_eq!(project.json(&["show", &id])["status"], "waiting");

    assert_eq!(
        project.json(&[&answer[..], &["--seen", text(&gate["revision"])]].concat())["run_id"],
        id
    );
    project.run_when(&id, |run| {
        run["status"] == "completed" && run["gate"].is_null()
    });
    project.refused("STALE_GATE", &answer);
    eventually("the gate to leave the inbox", || {
        listed(rig, &id).is_none().then_some(())
    });
}

fn rejecting_ends_the_run_or_says_why_it_cannot(rig: &impl Rig) {
    let (id, gate) = waiting(rig);
    let reject = with_value("reject", &gate, rig.rejection());
    if offered(rig, "reject", &gate, &reject) {
        rig.project().json(&reject);
        rig.assert_rejected(&rig.project().run_when(&id, |run| {
            !matches!(text(&run["status"]), "running" | "waiting")
        }));
        let trace = rig.project().json(&["trace", &id]);
        let decisions = trace
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["kind"] == "decision");
        assert_eq!(
            decisions
                .map(|entry| &entry["data"]["decision"])
                .collect::<Vec<_>>(),
            ["reject"],
            "{trace}"
        );
        let shown = rig.project().run(&["show", &id]).stdout;
        assert!(
            shown.lines().any(|line| line.starts_with("decided")),
            "{shown}"
        );
        rig.project()
            .refused("STALE_GATE", &with_value("answer", &gate, rig.answer()));
    }
}

fn cancelling_ends_the_run_or_says_why_it_cannot(rig: &impl Rig) {
    let (id, gate) = waiting(rig);
    if offered(rig, "cancel", &gate, &["cancel", &id]) {
        rig.project().json(&["cancel", &id]);
        rig.project()
            .run_when(&id, |run| run["status"] == "cancelled");
        rig.project()
            .refused("STALE_GATE", &with_value("answer", &gate, rig.answer()));
        eventually("the gate to leave the inbox", || {
            listed(rig, &id).is_none().then_some(())
        });
    }
}

fn a_rerun_has_a_parent_and_a_new_gate(rig: &impl Rig) {
    let (id, gate) = waiting(rig);
    if offered(rig, "rerun", &gate, &["rerun", &id]) {
        let child = rig.project().json(&["rerun", &id]);
        assert_ne!(child["run_id"], id);
        let child = rig
            .project()
            .run_when(run_id(&child), |run| !run["gate"].is_null());
        assert_eq!(
            (text(&child["parent_job_id"]), child["attempt"].as_u64()),
            (id.as_str(), Some(2))
        );
        assert_ne!(gate_id(&child), gate_id(&gate));
        assert_eq!(child["gate"]["distinct_approvers"], serde_json::json!([]));
    }
}

fn unknown_ids_are_not_found(rig: &impl Rig) {
    for id in ["no-such-id", "../x?y#z", "..", ""] {
        for command in ["show", "cancel", "gate", "answer"] {
            rig.project().refused("NOT_FOUND", &[command, id]);
        }
    }
}

struct Local(Project);

impl Rig for Local {
    fn project(&self) -> &Project {
        &self.0
    }

    fn start(&self) -> String {
        run_id(
            &self
                .0
                .start("steps: [{id: review, gate: approval, answer: {enum: [now, later]}}]"),
        )
        .into()
    }

    fn answer(&self) -> Option<&str> {
        Some(r#""now""#)
    }

    fn misfit(&self) -> Option<&str> {
        Some("7")
    }
}

#[test]
fn the_local_store_conforms() {
    check(&Local(Project::new()));
}
