//! What an operator can learn of a driver, which has no terminal.

use super::mentions;
use crate::support::{Project, eventually, run_id};

const FLOW: &str = "steps:
  - {id: login, effect: cat, with: '{{ params }}', env: {TOKEN: '{{ params.token }}'}}
  - {id: wrong, pure: 'echo $TOKEN >&2; exit 3', env: {TOKEN: '{{ params.token }}'}}";

fn log_path(run: &str) -> String {
    format!(".holdpoint/logs/{run}.log")
}

/// The id of a run that has failed, and its driver log once the driver has left.
fn run_and_read_log(project: &Project) -> (String, String) {
    project.write("flow.yaml", FLOW);
    let run = project.json(&["run", "flow.yaml", "--params", r#"{"token": "s3cret"}"#]);
    let log = eventually("the driver to finish", || {
        let log = project.read(&log_path(run_id(&run)));
        log.contains("driver finished").then_some(log)
    });
    (run_id(&run).into(), log)
}

#[test]
fn show_names_a_log_of_what_the_driver_did_and_pruning_removes_it() {
    let project = Project::new();
    let (id, log) = run_and_read_log(&project);
    assert!(log.contains(r#"stored step_failed step="wrong""#), "{log}");
    assert!(!log.contains("DEBUG"), "{log}");

    let path = log_path(&id);
    let shown = project.run(&["show", &id]).stdout;
    let line = shown.lines().find(|line| line.starts_with("driver log"));
    assert!(line.is_some_and(|line| line.ends_with(&path)), "{shown}");

    project.json(&["prune", "--older-than", "0s"]);
    assert!(!project.path(&path).exists());
}

#[test]
fn the_level_is_set_by_a_variable_and_no_level_logs_a_runs_values() {
    let project = Project::new().with_env("HOLDPOINT_LOG", "Trace");
    let (_, log) = run_and_read_log(&project);
    assert!(log.contains("DEBUG starting /bin/sh"), "{log}");
    assert!(!log.contains("s3cret"), "{log}");
    let ran = project.run(&["run", "flow.yaml"]);
    assert!(ran.stderr.contains("started a driver"), "{}", ran.stderr);

    let project = Project::new().with_env("HOLDPOINT_LOG", "loud");
    let error = project.refused("INVALID_CONFIG", &["runs"]);
    mentions(&error["message"], "HOLDPOINT_LOG is `loud`");
}

#[test]
fn a_driver_that_cannot_go_on_says_why() {
    let project = Project::new();
    let run = project.start("steps: [{id: soak, gate: timer, for: 1h}, {id: a, pure: 'true'}]");
    // As if its driver had died, and its workflow had then been lost.
    let damage = "DELETE FROM definitions;
                  UPDATE runs SET needs_driver = 1, state = json_set(state, '$.status', 'running')";
    project.database().execute_batch(damage).unwrap();
    let log = eventually("the driver to give up", || {
        project.json(&["tick", "--detach"]);
        let log = project.read(&log_path(run_id(&run)));
        log.contains("driver gave up").then_some(log)
    });
    assert!(log.contains("has lost its definition"), "{log}");
}

#[test]
fn the_log_tells_of_a_driver_that_died() {
    let project = Project::new();
    let run = project.start("steps: [{id: ship, effect: 'kill -9 $PPID; sleep 5'}]");
    let id = run_id(&run);
    let log = eventually("the next driver to finish", || {
        Some(project.read(&log_path(id))).filter(|log| log.contains("driver finished"))
    });
    for told in [
        &format!(r#"operation_key="{id}-ship-1""#),
        "an earlier driver died during this step",
        "reason=ambiguous",
    ] {
        assert!(log.contains(told), "{log}");
    }
}
