//! `rerun --from-failure` and `dismiss`.

use serde_json::{Value, json};

use super::{column, mentions};
use crate::support::{Project, gate_id, run_id};

const FLOW: &str = r#"
pins: [script]
steps:
  - {id: plan, pure: echo planned >> log; echo plan > "$HOLDPOINT_RUN_DIR/plan"; echo 7}
  - {id: review, gate: approval, artifacts: ["{{ run.dir }}/plan"]}
  - {id: first, effect: echo first >> log}
  - id: second
    effect: echo "$HOLDPOINT_OPERATION_KEY $N $(cat "$HOLDPOINT_RUN_DIR/plan")" >> log; test -e mended
    env: {N: "{{ steps.plan }}"}"#;

fn failed(flow: &str) -> (Project, Value) {
    let project = Project::new();
    project.write("script", "one");
    let run = project
        .by("bob")
        .json(&["approve", gate_id(&project.start(flow))]);
    (project, run)
}

fn from_failure(run: &Value) -> [&str; 3] {
    ["rerun", run_id(run), "--from-failure"]
}

#[test]
fn a_run_is_continued_at_its_failed_step_with_what_it_had() {
    let (project, parent) = failed(FLOW);
    project.write("flow.yaml", "no longer a workflow");
    let child = project.json(&from_failure(&parent));
    assert_eq!(
        json!([child["status"], child["parent_job_id"], child["attempt"]]),
        json!(["failed", run_id(&parent), 2])
    );
    mentions(
        &project.refused("NOT_OFFERED", &from_failure(&parent))["message"],
        run_id(&child),
    );

    project.write("mended", "");
    let last = project.json(&from_failure(&child));
    assert_eq!(
        json!([
            last["status"],
            last["decisions"][0]["by"],
            last["decisions"][0]["inherited"]
        ]),
        json!(["completed", "bob", true])
    );
    let each_try = format!("{}-second-4 7 plan\n", run_id(&parent));
    assert_eq!(
        project.read("log"),
        format!("planned\nfirst\n{}", each_try.repeat(3))
    );
    assert_eq!(project.audit(&[run_id(&last)])[0]["from_failure"], true);
    assert_eq!(project.json(&["prune", "--older-than", "0s"])["runs"], 3);
}

#[test]
fn a_changed_pin_or_approved_file_blocks_it_and_uses_nothing_up() {
    let (project, run) = failed(FLOW);
    let plan = format!(".holdpoint/runs/{}/plan", run_id(&run));
    for (file, name) in [("script", "script"), (plan.as_str(), "plan")] {
        let before = project.read(file);
        project.write(file, "swapped");
        mentions(
            &project.refused("BLOCKED", &from_failure(&run))["message"],
            name,
        );
        project.write(file, before);
    }
    project.write("mended", "");
    assert_eq!(project.json(&from_failure(&run))["status"], "completed");
}

#[test]
fn it_is_no_way_round_a_later_rejection_or_a_newer_plan() {
    let asks =
        format!("{FLOW}\n    on_failure: ask\n  - {{id: ask, gate: approval, on_reject: failed}}");
    let (project, run) = failed(&asks);
    project.json(&["reject", gate_id(&run)]);
    project.refused("NOT_OFFERED", &from_failure(&run));

    let replans = FLOW.replace(
        "echo 7}",
        "echo 7, route: '{{ run.error == none }}', routes: {true: review, false: failed}}",
    );
    let (project, run) = failed(&format!("{replans}\n    on_failure: plan"));
    assert_eq!(run["status"], "failed");
    project.refused("NOT_OFFERED", &from_failure(&run));
}

#[test]
fn it_repeats_no_effect_that_came_after_the_failure_and_does_not_outlive_a_rerun() {
    let tolerated =
        format!("{FLOW}\n    on_failure: third\n  - {{id: third, effect: 'true', next: failed}}");
    let (project, run) = failed(&tolerated);
    project.refused("NOT_OFFERED", &from_failure(&run));

    let (project, run) = failed(FLOW);
    project.json(&["reject", gate_id(&project.json(&["rerun", run_id(&run)]))]);
    project.refused("NOT_OFFERED", &from_failure(&run));
}

#[test]
fn a_run_that_rolls_back_can_be_continued_each_time_and_forgets_the_rollback() {
    let project = Project::new();
    project.write(
        "undo.yaml",
        "steps: [{id: undo, effect: echo undone}]\noutput: '{{ steps.undo }}'",
    );
    let mut run = project.start(
        "steps:
- {id: deploy, effect: test -e mended, on_failure: back, next: completed}
- {id: back, call: undo.yaml, next: failed}
output: {back: '{{ steps.back }}'}",
    );
    run = project.json(&from_failure(&run));
    project.write("mended", "");
    run = project.json(&from_failure(&run));
    assert_eq!(
        json!([run["status"], run["output"]]),
        json!(["completed", {}])
    );
}

#[test]
fn a_handler_that_is_continued_still_knows_of_the_failure_that_it_handles() {
    let project = Project::new();
    let run = project.start("steps:
- {id: test, pure: 'false', on_failure: tidy}
- {id: tidy, pure: test -e mended, route: '{{ run.error == none }}', routes: {true: completed, false: rejected}}");
    project.write("mended", "");
    assert_eq!(project.json(&from_failure(&run))["status"], "rejected");
}

#[test]
fn a_newer_run_of_the_same_group_is_pointed_out() {
    let project = Project::new();
    let flow = |group| format!("concurrency: {group}\nsteps: [{{id: a, effect: test -e mended}}]");
    let old = project.start(&flow("one"));
    project.write("mended", "");
    project.start(&flow("two"));
    assert_eq!(project.peek(run_id(&old))["notes"], json!([]));
    let newer = project.start(&flow("one"));
    mentions(&project.peek(run_id(&old))["notes"][0], run_id(&newer));
}

#[test]
fn a_failure_is_dealt_with_by_a_rerun_or_by_dismissing_it() {
    let project = Project::new();
    let runs = [(); 2].map(|()| project.start("steps: [{id: a, pure: 'false'}]"));
    assert_eq!(runs[0]["undismissed"], true);
    assert_eq!(project.json(&["runs", "--attention"]), json!([]));
    project.json(&["dismiss", run_id(&runs[0]), "-m", "known"]);
    project.json(&["rerun", run_id(&runs[1])]);
    for run in &runs {
        project.refused("NOT_OFFERED", &["dismiss", run_id(run)]);
    }
    assert_eq!(
        column(&project.audit(&[run_id(&runs[0])]), "kind"),
        ["run_started", "dismissed"]
    );
}

#[test]
fn the_release_example_is_superseded_survives_a_flaky_step_and_is_continued_in_production() {
    let project = Project::new();
    project.shell(concat!(
        "cp -r '",
        env!("CARGO_MANIFEST_DIR"),
        "'/examples/. ."
    ));
    let release = |params| {
        project
            .by("carol")
            .json(&["run", "release.yaml", "--fast", "--params", params])
    };
    let old = release(r#"{"version": "1"}"#);
    let new = release(r#"{"version": "2", "drill": true}"#);
    assert_eq!(project.peek(run_id(&old))["superseded_by"], run_id(&new));
    let new = project.run_when(run_id(&new), |run| run["gate"].is_object());
    mentions(&new["gate"]["notes"][0], "--fast");
    let approve = |name| {
        project
            .by(name)
            .json(&["approve", gate_id(&new), "--value", r#"{"window": "now"}"#])
    };
    approve("bob");
    let failed = approve("dana");
    assert_eq!(failed["failure"]["step"], "production/ship");
    let log = project
        .run(&["logs", run_id(&new), "--step", "staging/push"])
        .stdout;
    assert_eq!(
        log,
        "registry: 503 Service Unavailable\npushed 2 to eu-west-1\n"
    );
    let done = project.json(&from_failure(&failed));
    assert_eq!(
        json!([done["status"], done["output"]["production"]["live"]]),
        json!(["completed", "2"])
    );
    for workflow in super::items(&project.json(&["workflows"])) {
        assert_eq!(
            json!([workflow["problems"], workflow["warnings"]]),
            json!([[], []])
        );
    }
}
