//! Which step comes next, and what `run` exits with.

use serde_json::json;

use super::{ONE_GATE, column, mentions};
use crate::support::{Project, gate_id, text};

#[test]
fn the_exit_status_of_run_tells_how_it_stopped() {
    let project = Project::new();
    for (step, status, exit) in [
        ("pure: 'true'", "completed", 0),
        ("pure: 'true', next: rejected", "rejected", 3),
        ("pure: 'true', next: failed", "failed", 3),
        ("pure: 'false'", "failed", 3),
        ("gate: approval", "waiting", 4),
    ] {
        project.write("flow.yaml", format!("steps: [{{id: a, {step}}}]"));
        let ran = project.run(&["--json", "run", "flow.yaml"]);
        assert_eq!((text(&ran.json()["status"]), ran.status), (status, exit));
    }
    assert_eq!(project.run(&["run"]).status, 2);
    project.refused("NOT_FOUND", &["run", "missing.yaml"]);
}

#[test]
fn a_rejection_ends_the_run_or_goes_to_on_reject() {
    let project = Project::new();
    assert_eq!(
        project.json(&["reject", gate_id(&project.start(ONE_GATE))])["status"],
        "rejected"
    );
    let run = project.start(
        "steps:
           - {id: review, gate: approval, on_reject: tell}
           - {id: ship, effect: echo ship >> log}
           - id: tell
             effect: cat >> log
             with: {status: '{{ gates.review.status }}', by: '{{ gates.review.by }}', why: '{{ gates.review.comment }}'}
             next: rejected",
    );
    assert_eq!(
        project
            .by("bob")
            .json(&["reject", gate_id(&run), "-m", "too big"])["status"],
        "rejected"
    );
    assert_eq!(
        project.read("log"),
        "{\"status\":\"rejected\",\"by\":\"bob\",\"why\":\"too big\"}\n"
    );
}

#[test]
fn on_failure_sees_the_error_and_can_save_the_run() {
    let run = Project::new().start(
        "steps: [{id: a, pure: exit 7, on_failure: c}, {id: b, pure: exit 1}, {id: c, pure: cat, with: '{{ run.error }}'}]
output: '{{ steps.c }}'",
    );
    assert_eq!(
        (text(&run["status"]), &run["error"]),
        ("completed", &json!(null))
    );
    assert_eq!(run["output"], "step a exited with status 7");
}

#[test]
fn a_route_picks_its_label_and_an_undeclared_one_fails_the_run() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        "steps:
           - {id: pick, pure: 'true', route: '{{ params.way }}', routes: {left: l, true: completed, 2: rejected}}
           - {id: skipped, pure: exit 1}
           - {id: l, gate: approval}",
    );
    let run = |params| project.json(&["run", "flow.yaml", "--params", params]);
    assert_eq!(run(r#"{"way": "left"}"#)["gate"]["step"], "l");
    assert_eq!(run(r#"{"way": true}"#)["status"], "completed");
    assert_eq!(run(r#"{"way": 2}"#)["status"], "rejected");
    for (params, cause) in [(r#"{"way": "l"}"#, "its route is `l`"), ("{}", "undefined")] {
        let failed = run(params);
        assert_eq!(failed["status"], "failed");
        mentions(&failed["error"], cause);
    }
}

#[test]
fn a_loop_sees_the_latest_output_and_each_visit_has_its_own_operation_key() {
    let project = Project::new();
    let run = project.start(
        "steps:
           - id: count
             effect: echo $HOLDPOINT_OPERATION_KEY >> keys; echo $((N + 1))
             env: {N: '{{ steps.count | default(0) }}'}
             route: '{{ steps.count < 3 }}'
             routes: {true: count, false: completed}
output: '{{ steps.count }}'",
    );
    assert_eq!(run["output"], 3);
    assert_eq!(
        project
            .read("keys")
            .lines()
            .collect::<std::collections::HashSet<_>>()
            .len(),
        3
    );
}

#[test]
fn a_rejected_visit_does_not_show_an_earlier_visits_answer() {
    let project = Project::new();
    let run = project.start(
        "steps:
           - {id: g, gate: input, next: g, on_reject: after}
           - {id: after, gate: approval, with: {answer: '{{ steps.g }}'}}",
    );
    let run = project.json(&["answer", gate_id(&run), "--value", "1"]);
    assert_eq!(
        project.json(&["reject", gate_id(&run)])["gate"]["absent"],
        json!(["answer"])
    );
}

#[test]
fn a_run_keeps_the_definition_it_started_with() {
    let project = Project::new();
    let run = project.start(ONE_GATE);
    project.write("flow.yaml", "not: [a workflow");
    assert_eq!(
        project.json(&["answer", gate_id(&run)])["status"],
        "completed"
    );
    assert_eq!(project.read("log"), "ship\n");
}

#[test]
fn params_are_checked_and_given_their_defaults_before_a_run_exists() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        "params: {type: object, required: [version], properties: {version: {type: string}, canary: {default: 5}}}
steps: [{id: a, pure: 'true'}]",
    );
    for params in ["{}", r#"{"version": 1}"#] {
        mentions(
            &project.refused("INVALID_PARAMS", &["run", "flow.yaml", "--params", params])["message"],
            "version",
        );
    }
    project.refused(
        "INVALID_PARAMS",
        &["run", "flow.yaml", "--params", "version=1"],
    );
    project.write("params.json", "\u{feff}{\"version\": \"1\"}\r\n");
    let run = project.json(&["run", "flow.yaml", "--params", "@params.json"]);
    assert_eq!(run["params"], json!({"version": "1", "canary": 5}));
    assert_eq!(column(&project.json(&["runs"]), "status"), ["completed"]);
}
