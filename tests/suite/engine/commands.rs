//! What a step's command is given, and what becomes of what it prints.

use serde_json::{Value, json};

use super::{HOLD, column, mentions, pid_in, wait_for_death};
use crate::support::{Project, eventually, gate_id, run_id, text};

fn output_of(project: &Project, command: Value) -> Value {
    project.start(
        &json!({"steps": [{"id": "a", "pure": command}], "output": "{{ steps.a }}"}).to_string(),
    )["output"]
        .take()
}

#[test]
fn stdout_is_json_if_it_parses_and_else_text() {
    let project = Project::new();
    let exact = r#"{"z":1,"a":123456789012345678901234567890123456789012,"f":0.10}"#;
    assert_eq!(
        output_of(&project, json!(["echo", exact])).to_string(),
        exact
    );
    assert_eq!(
        output_of(&project, json!("printf '1 2\\nthree\\r\\n'")),
        "1 2\nthree"
    );
    assert_eq!(output_of(&project, json!("printf 'a\\377'")), "a\u{fffd}");
    assert_eq!(output_of(&project, json!(["echo", "$HOME; *"])), "$HOME; *");
}

#[test]
fn steps_run_where_the_run_was_started_and_know_their_run() {
    let project = Project::new();
    project.write(
        "sub/flow.yaml",
        r#"steps:
          - {id: a, pure: 'echo kept > "$HOLDPOINT_RUN_DIR/note"; echo "key=$HOLDPOINT_OPERATION_KEY"'}
          - {id: g, gate: approval}
          - {id: b, effect: 'echo "$HOLDPOINT_RUN_ID $(cat "$HOLDPOINT_RUN_DIR/note")" > here'}
output: '{{ steps.a }}'"#,
    );
    let mut start = project
        .with_env("HOLDPOINT_OPERATION_KEY", "inherited")
        .command(&["--json", "run", "flow.yaml"]);
    let run =
        crate::support::Ran::from(start.current_dir(project.path("sub")).output().unwrap()).json();
    assert_eq!(project.json(&["answer", gate_id(&run)])["output"], "key=");
    assert_eq!(project.read("sub/here"), format!("{} kept\n", run_id(&run)));
}

#[test]
fn stderr_is_the_live_log() {
    let project = Project::new();
    let id = project.launch("steps:\n- id: a\n  pure: echo early >&2; UNTIL_GO; echo late >&2");
    let started = eventually("the log", || {
        project
            .json(&["trace", &id])
            .get(1)
            .cloned()
            .filter(|entry| entry["log"] == "early\n")
    });
    project.write("go", "");
    project.stopped(&id);
    assert_eq!(
        project
            .run(&["artifact", text(&started["data"]["log_ref"])])
            .stdout,
        "early\nlate\n"
    );
    let kinds = ["run_started", "step_started", "step_finished", "run_ended"];
    assert_eq!(column(&project.json(&["trace", &id]), "kind"), kinds);
    assert_eq!(
        column(
            &project.json(&["trace", &id, "--start", "1", "--limit", "2"]),
            "kind"
        ),
        kinds[1..3]
    );
}

#[test]
fn a_failed_run_shows_its_step_status_and_the_end_of_its_log_first() {
    let project = Project::new();
    let run = project.start("steps: [{id: build, pure: 'echo no such target >&2; exit 2'}]");
    assert_eq!(
        run["failure"],
        json!({"step": "build", "exit_status": 2, "log": "no such target\n"})
    );
    let shown = project.run(&["show", run_id(&run)]).stdout;
    let top: Vec<_> = shown.lines().take(4).collect();
    assert!(
        top[2].ends_with("step build exited with status 2") && top[3].ends_with("no such target"),
        "{shown}"
    );
    let missing = project.start("steps: [{id: a, effect: [./no-such-program]}]");
    mentions(&missing["error"], "could not start");
    assert_eq!(missing["effects"], json!([]));
}

#[test]
fn a_timeout_stops_the_command_and_an_effect_may_have_happened() {
    let project = Project::new();
    for (class, error) in [
        ("pure", "step a timed out after 200ms"),
        (
            "effect",
            "step a timed out after 200ms; it may also have happened",
        ),
    ] {
        assert_eq!(
            project.start(&format!(
                "steps:\n- id: a\n  timeout: 200ms\n  {class}: {HOLD}"
            ))["error"],
            error
        );
    }
}

#[test]
fn a_daemon_that_a_step_leaves_behind_lives_on_and_holds_nothing_up() {
    let project = Project::new();
    let run = project.start(&format!(
        "steps:\n- id: a\n  effect: ({HOLD}; touch alive) & echo $! > daemon; echo started\noutput: '{{{{ steps.a }}}}'"
    ));
    assert_eq!(run["output"], "started");
    project.write("go", "");
    wait_for_death(pid_in(&project, "daemon"));
    assert!(project.path("alive").exists());
}

#[test]
fn all_of_the_output_is_kept_when_the_driver_is_held_up_as_the_command_ends() {
    let project = Project::new();
    let id = project.launch(
        "steps:\n- id: a\n  pure: echo $$ > step; UNTIL_GO; echo log >&2; printf %060000d 0\noutput: '{{ steps.a | length }}'",
    );
    let (step, driver) = (pid_in(&project, "step"), pid_in(&project, "driver"));
    rustix::process::kill_process(driver, rustix::process::Signal::STOP).unwrap();
    project.write("go", "");
    wait_for_death(step);
    rustix::process::kill_process(driver, rustix::process::Signal::CONT).unwrap();
    assert_eq!(project.stopped(&id)["output"], 60_000);
}

#[test]
fn a_large_input_blocks_nothing_whether_it_is_read_or_not() {
    let project = Project::new();
    project.write("big.json", json!({"text": "x".repeat(1 << 20)}).to_string());
    project.write(
        "flow.yaml",
        "steps: [{id: deaf, pure: 'true', with: '{{ params }}'}, {id: echo, pure: cat, with: '{{ params }}'}]
output: '{{ steps.echo.text | length }}'",
    );
    assert_eq!(
        project.json(&["run", "flow.yaml", "--params", "@big.json"])["output"],
        1 << 20
    );
}
