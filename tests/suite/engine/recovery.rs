//! What happens after a driver dies, and the repairs for an ambiguous effect.

use serde_json::{Value, json};

use super::{column, mentions, pid_in, wait_for_death};
use crate::support::{Project, eventually, text};

/// A run whose driver died in the step `work`, which is now free to finish.
fn crashed(class: &str, more: &str) -> (Project, String) {
    let project = Project::new();
    project.write("pinned", "as it was");
    let id = project.launch(&format!(
        "pins: [pinned]
steps:
  - {{id: before, effect: echo before >> log; echo 41}}
  - id: work
    with: '{{{{ steps.before }}}}'
    {class}: echo $HOLDPOINT_OPERATION_KEY >> keys; echo work $(cat) >> log; echo $$ > step; echo half >&2; UNTIL_GO; echo 42
    {more}
  - {{id: after, effect: echo after >> log}}
output: '{{{{ steps.work }}}}'"
    ));
    eventually("the step's log", || {
        (project.json(&["trace", &id])[3]["log"] == "half\n").then_some(())
    });
    project.crash();
    wait_for_death(pid_in(&project, "step"));
    project.write("go", "");
    (project, id)
}

/// The run's output, and how often `work` began.
#[track_caller]
fn outcome(project: &Project, run: &Value) -> (Value, usize) {
    let (log, keys) = (project.read("log"), project.read("keys"));
    let tries = log.matches("work").count();
    assert_eq!(
        log,
        format!("before\n{}after\n", "work 41\n".repeat(tries)),
        "{run}"
    );
    assert!(
        keys.lines()
            .all(|key| keys.starts_with(&format!("{key}\n"))),
        "{keys}"
    );
    (run["output"].clone(), tries)
}

#[test]
fn a_step_runs_again_only_where_that_is_known_to_be_safe() {
    for (class, more, expected) in [
        ("pure", "", (json!(42), 2)),
        ("effect", "repeatable: true", (json!(42), 2)),
        (
            "effect",
            r#"recover: [echo, '{"happened": false}']"#,
            (json!(42), 2),
        ),
        (
            "effect",
            r#"recover: "grep -q $HOLDPOINT_OPERATION_KEY keys && echo '{\"happened\": true, \"output\": 7}'""#,
            (json!(7), 1),
        ),
    ] {
        let (project, id) = crashed(class, more);
        assert_eq!(project.peek(&id)["status"], "running");
        assert_eq!(outcome(&project, &project.stopped(&id)), expected, "{more}");
    }
}

#[test]
fn any_other_effect_waits_for_an_operator_who_says_it_happened() {
    let (project, id) = crashed("effect", "");
    let attention = project.stopped(&id)["attention"].take();
    let effect = &attention["effect"];
    assert_eq!(
        [&attention["reason"], &effect["step"], &effect["log"]],
        ["ambiguous", "work", "half\n"]
    );
    assert_eq!(text(&effect["operation_key"]), project.read("keys").trim());
    assert_eq!(
        column(
            &project.json(&["runs", "--filter", "status:ambiguous"]),
            "run_id"
        ),
        [&id]
    );
    assert_eq!(project.json(&["tick"])["moved"], json!([]));
    project.refused("AMBIGUOUS_EFFECT", &["rerun", &id]);
    project.refused("NOT_OFFERED", &["retry", &id]);
    assert_eq!(project.run(&["resolve", &id]).status, 2);

    let run = project.by("olga").json(&[
        "resolve",
        &id,
        "--happened",
        "--output",
        "-7",
        "-m",
        "saw the receipt",
    ]);
    assert_eq!(outcome(&project, &run), (json!(-7), 1));
    let record = project.audit(&[&id])[1].take();
    assert_eq!(
        json!([record["by"], record["happened"], record["comment"]]),
        json!(["olga", true, "saw the receipt"])
    );
}

#[test]
fn of_several_operators_who_say_it_did_not_happen_one_runs_it() {
    let (project, id) = crashed("effect", "");
    project.stopped(&id);
    let racers = [(); 4].map(|()| project.spawn(&["resolve", &id, "--not-happened"]));
    assert_eq!(
        racers
            .map(|racer| racer.finish().status)
            .iter()
            .sum::<i32>(),
        3
    );
    assert_eq!(outcome(&project, &project.stopped(&id)), (json!(42), 2));
}

#[test]
fn cancelling_an_ambiguous_run_remembers_the_doubt() {
    let (project, id) = crashed("effect", "");
    project.stopped(&id);
    assert_eq!(
        project.json(&["cancel", &id])["effects"][1],
        json!({"step": "work", "certain": false})
    );
    assert_eq!(
        (
            project.json(&["runs", "--attention"]),
            project.read("log").as_str()
        ),
        (json!([]), "before\nwork 41\n")
    );
}

#[test]
fn an_unclear_recover_is_quoted_and_can_be_asked_again() {
    let (project, id) = crashed("effect", "recover: cat verdict");
    mentions(
        &project.stopped(&id)["attention"]["effect"]["recover"],
        "failed",
    );
    for unclear in ["[]", "maybe", r#"{"happened": "false"}"#] {
        project.write("verdict", unclear);
        mentions(
            &project.json(&["retry", &id])["attention"]["effect"]["recover"],
            "no verdict",
        );
    }
    project.write("verdict", r#"{"happened": true}"#);
    assert_eq!(
        outcome(&project, &project.json(&["retry", &id])),
        (json!(null), 1)
    );
}

#[test]
fn a_crashed_run_does_not_resume_past_a_changed_pin() {
    let (project, id) = crashed("pure", "");
    project.write("pinned", "changed");
    assert_eq!(project.stopped(&id)["attention"]["reason"], "blocked");
    assert_eq!(project.read("log"), "before\nwork 41\n");
    project.write("pinned", "as it was");
    assert_eq!(
        outcome(
            &project,
            &project.run_when(&id, |run| run["status"] == "completed")
        ),
        (json!(42), 2)
    );
}

#[test]
fn a_tick_leaves_a_living_driver_alone() {
    let project = Project::new();
    let id = project.launch("steps:\n- id: a\n  pure: echo began >> log; UNTIL_GO");
    pid_in(&project, "driver");
    assert_eq!(project.json(&["tick"])["moved"], json!([]));
    project.write("go", "");
    assert_eq!(
        (
            text(&project.stopped(&id)["status"]),
            project.read("log").as_str()
        ),
        ("completed", "began\n")
    );
}

#[test]
fn a_step_that_always_kills_its_driver_is_given_up_on() {
    let project = Project::new();
    let id = project.launch("steps: [{id: a, pure: kill -9 $PPID}]");
    mentions(&project.stopped(&id)["error"], "lost its driver 20 times");
}
