//! Workflows that call others.

use serde_json::json;

use super::{column, mentions};
use crate::support::{Project, gate_id, run_id};

const DEPLOY: &str = r#"
params: {required: [target], properties: {target: {type: string}, size: {default: 2}}}
steps:
  - {id: review, gate: approval, title: "To {{ params.target }}?", with: {outer: "{{ steps.build }}"}}
  - {id: apply, effect: 'test $TO != nowhere && echo "$HOLDPOINT_OPERATION_KEY"', env: {TO: "{{ params.target }}"}}
output: {size: "{{ params.size }}", key: "{{ steps.apply }}"}"#;

fn with_deploy() -> Project {
    let project = Project::new();
    project.write("lib/deploy.yaml", DEPLOY);
    project
}

#[test]
fn each_call_has_its_own_params_gates_and_output_and_is_frozen_with_its_caller() {
    let project = with_deploy();
    let run = project.start(
        "steps:
  - {id: build, pure: echo 1}
  - {id: staging, call: lib/deploy.yaml, with: {target: staging}}
  - {id: production, call: lib/deploy.yaml, with: {target: production, size: 9}}
output: ['{{ steps.staging }}', '{{ steps.production.size }}']",
    );
    let gate = &run["gate"];
    assert_eq!(
        json!([gate["step"], gate["title"], gate["absent"]]),
        json!(["staging/review", "To staging?", ["outer"]])
    );
    assert_eq!(gate["then"]["approve"][0]["step"], "staging/apply");
    assert_eq!(gate["then"]["after_approve"]["step"], "production/review");
    project.write("lib/deploy.yaml", "broken");
    let second = project.json(&["approve", gate_id(&run)]);
    assert_eq!(second["gate"]["title"], "To production?");
    let key = format!("{}-staging.apply-3", run_id(&run));
    assert_eq!(
        project.json(&["approve", gate_id(&second)])["output"],
        json!([{"size": 2, "key": key}, 9])
    );
}

#[test]
fn a_calls_rejection_and_failure_take_its_own_branches() {
    let project = with_deploy();
    let flow = |target: &str| {
        format!(
            "steps:
  - {{id: go, call: lib/deploy.yaml, with: {{target: {target}}}, on_reject: sorry, on_failure: undo, next: completed}}
  - {{id: sorry, pure: 'true', next: rejected}}
  - {{id: undo, pure: 'true', next: failed}}"
        )
    };
    let run = project.start(&flow("staging"));
    assert_eq!(run["gate"]["then"]["reject"][0]["step"], "sorry");
    let rejected = project.json(&["reject", gate_id(&run)]);
    assert_eq!(
        json!([rejected["status"], rejected["step"]]),
        json!(["rejected", "sorry"])
    );

    let failed = project.json(&["approve", gate_id(&project.start(&flow("nowhere")))]);
    assert_eq!(
        json!([failed["status"], failed["step"], failed["error"]]),
        json!(["failed", "undo", "step go/apply exited with status 1"])
    );
    mentions(
        &project.start(&flow("7"))["error"],
        "cannot call lib/deploy.yaml",
    );
}

#[test]
fn a_call_in_a_loop_starts_afresh_however_deep_it_is() {
    let project = Project::new();
    project.write("inner.yaml", "steps:\n- id: n\n  pure: cat >> seen; wc -l < seen\n  with: {before: '{{ steps.n }}'}\noutput: '{{ steps.n }}'");
    project.write(
        "middle.yaml",
        "steps: [{id: in, call: inner.yaml}]\noutput: '{{ steps.in }}'",
    );
    let run = project.start("steps: [{id: out, call: middle.yaml, route: '{{ steps.out }}', routes: {1: out, 2: completed}}]");
    assert_eq!(
        json!([run["status"], project.read("seen")]),
        json!(["completed", "{}\n{}\n"])
    );
    assert_eq!(
        column(&project.json(&["trace", run_id(&run)]), "step")[1..4],
        ["out", "out/in", "out/in/n"]
    );
}

#[test]
fn a_call_that_could_not_work_is_refused_in_place() {
    let project = Project::new();
    project.write("back.yaml", "steps: [{id: a, call: ./flow.yaml}]");
    project.write("broken.yaml", "steps:\n- {id: a, pure: x, next: nowhere}");
    for level in 0..12 {
        let next = format!("call: l{}.yaml", level + 1);
        project.write(
            &format!("l{level}.yaml"),
            format!("steps: [{{id: a, {next}}}, {{id: b, {next}}}, {{id: c, {next}}}]"),
        );
    }
    project.write("l12.yaml", "steps: [{id: a, pure: x}]");
    for (file, code, cause) in [
        ("back.yaml", "INVALID_WORKFLOW", "would call itself"),
        (
            "broken.yaml",
            "INVALID_WORKFLOW",
            "flow.yaml:1:23: broken.yaml:2:26: there is no step",
        ),
        ("absent.yaml", "INVALID_WORKFLOW", "there is no file"),
        ("l0.yaml", "TOO_LARGE", "1,000 calls"),
    ] {
        project.write("flow.yaml", format!("steps: [{{id: a, call: {file}}}]"));
        mentions(
            &project.refused(code, &["run", "flow.yaml"])["message"],
            cause,
        );
    }
}
