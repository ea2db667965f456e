//! A run has one driver, whatever happens to its lock files, its driver or the store's write lock.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{column, items, mentions, pid_in, wait_for_death};
use crate::support::{Project, eventually, gate_id, run_id};

/// How many drivers have started on the run, by its driver log.
fn drivers_started(project: &Project, id: &str) -> usize {
    let log = project.read(&format!(".holdpoint/logs/{id}.log"));
    log.matches("driver started").count()
}

#[test]
fn with_its_lock_file_gone_a_run_goes_on_as_if_nothing_had_happened() {
    let project = Project::new();
    let id = project.launch(
        r#"steps:
  - id: build
    effect: echo build >> marks; UNTIL_GO
    recover: [echo, '{"happened": false}']
  - {id: test, pure: exit 1}
  - {id: ship, effect: echo shipped >> marks}"#,
    );
    pid_in(&project, "driver");
    project.shell("rm .holdpoint/locks/*");
    project.json(&["runs"]);
    eventually("a second driver", || {
        (drivers_started(&project, &id) == 2).then_some(())
    });
    project.write("go", "");
    let run = project.stopped(&id);
    assert_eq!(run["error"], "step test exited with status 1");
    assert_eq!(project.read("marks"), "build\n");
}

#[test]
fn a_driver_that_has_been_replaced_stops_its_step_and_stores_nothing() {
    let project = Project::new();
    let id = project.launch(
        "steps:
  - id: build
    pure: echo $$ > step; UNTIL_GO; echo $$
  - {id: test, pure: exit 1}
  - {id: ship, effect: echo shipped >> marks}",
    );
    let first = pid_in(&project, "step");
    project.shell("rm -r .holdpoint/locks .holdpoint/runs");
    project.json(&["runs"]);
    let second = pid_in(&project, "step");
    wait_for_death(first);
    project.write("go", "");
    assert_eq!(project.stopped(&id)["status"], "failed");
    let trace = project.json(&["trace", &id]);
    let outputs = items(&trace)
        .iter()
        .filter_map(|entry| entry["data"].get("output"));
    assert_eq!(
        json!(outputs.collect::<Vec<_>>()),
        json!([second.as_raw_pid()])
    );
    assert_eq!(project.read("marks"), "");
}

#[test]
fn a_stopped_driver_still_keeps_a_cancel_and_a_timeout() {
    let step = "steps:\n- id: a\n  effect: echo $$ > step; UNTIL_GO";
    let project = Project::new();
    let id = project.launch(step);
    kill_process(pid_in(&project, "driver"), Signal::STOP).unwrap();
    let run = project.json(&["cancel", &id]);
    assert_eq!(
        json!([run["status"], run["notes"]]),
        json!(["cancelled", []])
    );
    wait_for_death(pid_in(&project, "step"));

    let stops_its_driver = step.replace("UNTIL_GO", "kill -STOP $PPID; UNTIL_GO");
    let id = project.launch(&format!("{stops_its_driver}\n  timeout: 1s"));
    mentions(&project.stopped(&id)["error"], "timed out after 1s");
}

#[test]
fn a_locked_store_delays_no_timeout() {
    let project = Project::new();
    let slow = project.launch(
        "steps:
- id: a
  effect: echo $$ > slow; while :; do echo hi >&2; sleep 0.05; done
  timeout: 5s",
    );
    let quick = project.launch(
        "steps:\n- id: a\n  effect: echo $$ > quick; UNTIL_GO; echo 7\noutput: '{{ steps.a }}'",
    );
    let steps = ["slow", "quick"].map(|file| pid_in(&project, file));
    let database = project.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    project.write("go", "");
    steps.into_iter().for_each(wait_for_death);
    database.execute_batch("COMMIT").unwrap();
    mentions(&project.stopped(&slow)["error"], "timed out after 5s");
    assert_eq!(project.stopped(&quick)["output"], 7);
    mentions(&project.json(&["trace", &slow])[1]["log"], "hi\nhi\n");
}

#[test]
fn deciding_reads_no_result_that_it_does_not_need() {
    let project = Project::new();
    let run = project.start(
        "steps: [{id: big, pure: echo 1}, {id: small, pure: echo 2}, {id: g, gate: approval}]
output: '{{ steps.small }}'",
    );
    let damage = "UPDATE run_values SET value = '{' WHERE name = 'big'";
    assert_eq!(project.database().execute(damage, []), Ok(1));
    assert_eq!(project.json(&["approve", gate_id(&run)])["output"], 2);
    let trace = project.json(&["trace", run_id(&run)]);
    assert_eq!(column(&trace, "kind").last(), Some(&"run_ended"));
}

#[test]
fn an_output_that_prints_many_results_is_left_to_the_driver() {
    let project = Project::new();
    let steps: String = (1..=5)
        .map(|n| format!("{{id: s{n}, pure: echo {n}}}, "))
        .collect();
    let output: String = (1..=5).map(|n| format!("{{{{ steps.s{n} }}}}")).collect();
    let run = project.start(&format!(
        "steps: [{steps}{{id: g, gate: approval}}]\noutput: '{output}'"
    ));
    assert_eq!(project.json(&["approve", gate_id(&run)])["output"], "12345");
    let log = format!(".holdpoint/logs/{}.log", run_id(&run));
    eventually("its driver to say so", || {
        project
            .read(&log)
            .contains("stored run_ended")
            .then_some(())
    });
}
