//! Steps that are tried again, and steps that are given time to stop.

use serde_json::json;

use super::{items, mentions, pid_in};
use crate::support::{Project, eventually, gate_id, run_id};

#[test]
fn every_try_has_one_operation_key_and_on_failure_follows_the_last() {
    let project = Project::new();
    let flow = |needed: u32| {
        format!(
            "steps:
- id: flaky
  effect: echo $HOLDPOINT_OPERATION_KEY >> keys{needed}; test $(wc -l < keys{needed}) = {needed}
  repeatable: true
  tries: {{max: 3, wait: 10ms, backoff: 2}}
  on_failure: rejected"
        )
    };
    let run = project.start(&flow(3));
    assert_eq!(
        json!([run["status"], run["effects"]]),
        json!(["completed", [{"step": "flaky", "certain": true}]])
    );
    assert_eq!(
        project.read("keys3"),
        format!("{}-flaky-1\n", run_id(&run)).repeat(3)
    );
    let run = project.start(&flow(4));
    assert_eq!(run["status"], "rejected");
    mentions(&run["error"], "on the last of 3 tries");
    assert_eq!(project.read("keys4").lines().count(), 3);
}

#[test]
fn a_long_wait_holds_no_process_and_keeps_the_approved_file_pinned() {
    let project = Project::new();
    project.write("plan", "approved");
    let run = project.start(
        "steps:
- {id: ok, gate: approval, artifacts: [plan]}
- {id: apply, effect: cat plan >> applied; test -e mended, repeatable: true, tries: {max: 2, wait: 1h}}",
    );
    let (id, waiting) = (run_id(&run), project.json(&["approve", gate_id(&run)]));
    assert_eq!(
        json!([
            waiting["status"],
            waiting["gate"],
            waiting["next_try"]["number"]
        ]),
        json!(["waiting", null, 2])
    );
    let lock = std::fs::File::open(project.path(&format!(".holdpoint/locks/{id}"))).unwrap();
    eventually("the driver to go", || lock.try_lock().ok());
    drop(lock);

    project.write("plan", "swapped");
    project.write("mended", "");
    assert_eq!(
        project.json(&["retry", id])["attention"]["reason"],
        "blocked"
    );
    project.write("plan", "approved");
    project.run_when(id, |run| run["status"] == "completed");
    assert_eq!(project.read("applied"), "approvedapproved");
}

#[test]
fn only_what_is_safe_to_repeat_may_have_tries() {
    let project = Project::new();
    for (step, cause) in [
        ("effect: x, tries: 2", "happen twice"),
        ("pure: x, tries: 0", "from 1 to"),
        ("pure: x, tries: {wait: 1s}", "needs `max`"),
        ("gate: input, tries: 2", "no meaning"),
    ] {
        project.write("flow.yaml", format!("steps: [{{id: a, {step}}}]"));
        mentions(
            &project.refused("INVALID_WORKFLOW", &["run", "flow.yaml"])["message"],
            cause,
        );
    }
}

#[test]
fn a_cancelled_step_has_its_grace_and_keeps_its_groups_turn_meanwhile() {
    let project = Project::new();
    // It takes longer to stop than a step with no `grace` is given.
    let slow = project.launch(
        "concurrency: one
steps:
- id: a
  grace: 1m
  effect: trap 'sleep 2.5; echo stopped >> order; exit' TERM; UNTIL_GO",
    );
    pid_in(&project, "driver");
    let next = project.launch("concurrency: one\nsteps: [{id: b, effect: echo next >> order}]");
    project.json(&["cancel", &slow]);
    assert_eq!(project.json(&["wait", &next])["status"], "completed");
    assert_eq!(project.read("order"), "stopped\nnext\n");
    assert_eq!(
        items(&project.json(&["runs", "--status", "waiting"])).len(),
        0
    );
}
