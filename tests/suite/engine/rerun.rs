//! New attempts.

use serde_json::json;

use super::{ONE_GATE, column, mentions};
use crate::support::{Project, Terminal, gate_id, run_id, text};

#[test]
fn a_rerun_reads_the_file_again_and_carries_params_and_critique_but_no_votes() {
    let project = Project::new();
    let flow = "steps: [{id: g, gate: approval, title: OLD, with: {critique: '{{ critique }}'}, policy: {quorum: 2}}]";
    project.write("flow.yaml", flow);
    let first = project.json(&[
        "run",
        "flow.yaml",
        "--params",
        r#"{"v": 1}"#,
        "--correlation-id",
        "T-1",
    ]);
    project.by("bob").json(&["approve", gate_id(&first)]);
    project
        .by("sam")
        .json(&["reject", gate_id(&first), "-m", "needs tests"]);
    assert_eq!(column(&project.json(&["runs"]), "status"), ["rejected"]);

    project.write("flow.yaml", flow.replace("OLD", "NEW"));
    let second = project.json(&["rerun", run_id(&first)]);
    let carried = [
        "parent_job_id",
        "attempt",
        "params",
        "critique",
        "correlation_id",
    ]
    .map(|key| &second[key]);
    assert_eq!(
        json!(carried),
        json!([run_id(&first), 2, {"v": 1}, "needs tests", "T-1"])
    );
    let gate = ["title", "inputs", "resolutions"].map(|key| &second["gate"][key]);
    assert_eq!(json!(gate), json!(["NEW", {"critique": "needs tests"}, []]));

    let third = project.json(&["rerun", run_id(&second), "--params", r#"{"v": 2}"#]);
    assert_eq!(
        json!([third["attempt"], third["params"], third["critique"]]),
        json!([3, {"v": 2}, null])
    );
    assert_eq!(
        project.json(&["show", run_id(&second)]),
        second,
        "an unfinished parent stays as it is"
    );
}

#[test]
fn whoever_reruns_becomes_an_author_only_by_changing_the_params() {
    let project = Project::new();
    let first = project.start("steps: [{id: g, gate: approval, policy: {exclude_author: true}}]");
    let bob = project.by("bob");
    let same = bob.json(&["rerun", run_id(&first), "--params", "{}"]);
    project.refused("NOT_ALLOWED", &["approve", gate_id(&same)]);
    assert_eq!(
        bob.json(&["approve", gate_id(&same)])["status"],
        "completed"
    );
    let edited = bob.json(&["rerun", run_id(&first), "--params", r#"{"v": 2}"#]);
    let later = project.by("carol").json(&["rerun", run_id(&edited)]);
    for author in [&project, &bob] {
        author.refused("NOT_ALLOWED", &["approve", gate_id(&edited)]);
        author.refused("NOT_ALLOWED", &["approve", gate_id(&later)]);
    }
}

#[test]
fn effects_that_already_happened_are_listed_before_a_rerun_is_confirmed() {
    let project = Project::new();
    let done = project.json(&["answer", gate_id(&project.start(ONE_GATE))]);
    for (reply, exit, runs) in [("\r", 1, 1), ("y\r", 0, 2)] {
        let mut terminal = Terminal::open(&project, &["rerun", run_id(&done)], 80, 24);
        terminal.shows("may repeat these effects: ship happened");
        terminal.shows("[y/N]");
        terminal.press(reply);
        assert_eq!(
            (
                terminal.exit_status(),
                column(&project.json(&["runs"]), "run_id").len()
            ),
            (exit, runs)
        );
    }
}

#[test]
fn a_run_is_not_rerun_while_its_effect_is_under_way() {
    let project = Project::new();
    let id = project.launch("steps:\n- id: pay\n  effect: UNTIL_GO");
    super::pid_in(&project, "driver");
    mentions(
        &project.refused("NOT_OFFERED", &["rerun", &id])["message"],
        "could do it twice",
    );
    project.write("go", "");
    assert_eq!(text(&project.stopped(&id)["status"]), "completed");
}
