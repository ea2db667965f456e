//! Concurrency groups.

use serde_json::{Value, json};

use super::{mentions, pid_in};
use crate::support::{Project, eventually, gate_id, run_id};

fn start(project: &Project, params: Value) -> Value {
    project.json(&["run", "flow.yaml", "--params", &params.to_string()])
}

#[test]
fn a_groups_runs_move_one_at_a_time_in_order_with_nobody_ticking() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        "concurrency: 'deploy-{{ params.to }}'
steps:
- {id: ask, pure: 'true', route: '{{ params.n == 0 }}', routes: {true: ok, false: work}}
- {id: ok, gate: approval}
- {id: work, effect: echo $N >> order; sleep 0.02; echo $N >> order, env: {N: '{{ params.n }}'}}",
    );
    let runs: Vec<_> = (0..5)
        .map(|n| start(&project, json!({"to": "eu", "n": n})))
        .collect();
    let last = &runs[4];
    assert_eq!(
        json!([last["status"], last["gate"], last["queued_behind"]]),
        json!(["waiting", null, run_id(&runs[0])])
    );
    assert_eq!(
        start(&project, json!({"to": "us", "n": 9}))["status"],
        "completed"
    );
    mentions(
        &project.refused("INVALID_PARAMS", &["run", "flow.yaml"])["message"],
        "params.to",
    );

    project.json(&["cancel", run_id(&runs[2])]);
    assert_eq!(
        project.peek(run_id(last))["queued_behind"],
        run_id(&runs[0])
    );
    project.json(&["approve", gate_id(&runs[0]), "--detach"]);
    eventually("the queue to drain", || {
        (project.peek(run_id(last))["status"] == "completed").then_some(())
    });
    assert_eq!(project.read("order").replace('\n', ""), "9900113344");
}

#[test]
fn a_newer_run_supersedes_one_that_waits_for_an_answer_or_its_turn_but_not_one_at_work() {
    let project = Project::new();
    let first = project.launch(
        "concurrency: {group: g, supersede: true}
steps:
- {id: ok, gate: approval}
- id: work
  effect: UNTIL_GO
- {id: soak, gate: timer, for: 1h}",
    );
    project.stopped(&first);
    let second = start(&project, json!({}));
    let first = project.peek(&first);
    assert_eq!(
        json!([first["status"], first["superseded_by"]]),
        json!(["cancelled", run_id(&second)])
    );
    mentions(&first["decisions"][0]["comment"], run_id(&second));

    let second = project.run_when(run_id(&second), |run| run["gate"].is_object());
    project.json(&["approve", gate_id(&second), "--detach"]);
    pid_in(&project, "driver");
    let third = start(&project, json!({}));
    project.write("go", "");
    let soaking = project.stopped(run_id(&second));
    let fourth = start(&project, json!({}));
    assert_eq!(
        [&third["queued_behind"], &fourth["queued_behind"]],
        [run_id(&second); 2]
    );
    assert_eq!(
        project.peek(run_id(&third))["superseded_by"],
        run_id(&fourth)
    );
    assert_eq!(
        project.json(&["approve", gate_id(&soaking)])["status"],
        "completed"
    );
    project.run_when(run_id(&fourth), |run| run["gate"]["step"] == "ok");
}
