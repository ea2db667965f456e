//! `holdpoint ask`.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{column, mentions};
use crate::support::{Background, Project, eventually, gate_id, text};

/// A script that has said what it waits for, and its gate.
fn asking(project: &Project, args: &[&str]) -> (Background, Value) {
    let mut script = project.spawn(&[&["ask", "Apply {{ this }}?"], args].concat());
    let mut said = BufReader::new(script.0.as_mut().unwrap().stderr.as_mut().unwrap()).lines();
    let line = said.next().unwrap().unwrap();
    assert!(
        line.starts_with("Waiting") && line.ends_with("Apply {{ this }}?"),
        "{line}"
    );
    (script, project.json(&["gates"])[0].take())
}

#[test]
fn it_exits_0_only_on_approval_and_prints_the_answer() {
    let project = Project::new();
    for (verb, exit, printed) in [("approve", 0, "7\n"), ("reject", 3, ""), ("cancel", 3, "")] {
        let (script, gate) = asking(&project, &["--answer", r#"{"type": "integer"}"#]);
        match verb {
            "cancel" => project.json(&[verb, text(&gate["run_id"])]),
            _ => project.json(&[verb, gate_id(&gate), "--value", "7"]),
        };
        let ran = script.finish();
        assert_eq!((ran.status, ran.stdout.as_str()), (exit, printed));
    }
}

#[test]
fn it_keeps_its_own_deadline_even_if_its_artifact_has_changed() {
    let project = Project::new();
    let ran = project.run(&["--json", "ask", "Go?", "--timeout", "200ms"]);
    assert_eq!((ran.status, text(&ran.json()["status"])), (3, "timed_out"));

    project.write("plan", "one");
    let (script, gate) = asking(&project, &["--artifact", "plan", "--timeout", "1h"]);
    project.write("plan", "two");
    project.refused("BLOCKED", &["approve", gate_id(&gate)]);
    project.oversleep();
    assert_eq!(
        (script.finish().status, project.json(&["gates"])),
        (3, json!([]))
    );
}

#[test]
fn a_role_must_exist_and_must_sign() {
    let project = Project::new();
    project.write("holdpoint.toml", "[roles]\nops = ['olga']");
    mentions(
        &project.refused("INVALID_WORKFLOW", &["ask", "Go?", "--role", "opps"])["message"],
        "`ops`",
    );
    project.refused(
        "INVALID_WORKFLOW",
        &["ask", "Go?", "--answer", r#"{"type": "text"}"#],
    );
    project.refused("NOT_FOUND", &["ask", "Go?", "--artifact", "missing"]);
    let (script, gate) = asking(&project, &["--role", "ops", "--json"]);
    project.refused("NOT_ALLOWED", &["approve", gate_id(&gate)]);
    project.by("olga").json(&["approve", gate_id(&gate)]);
    assert_eq!(
        column(&script.finish().json()["resolutions"], "by"),
        ["olga"]
    );
}

#[test]
fn a_signal_withdraws_a_gate_that_has_no_key() {
    let project = Project::new();
    for signal in [Signal::INT, Signal::TERM] {
        let (script, gate) = asking(&project, &[]);
        script.signal(signal);
        assert_eq!(
            (
                script.finish().status,
                text(&project.json(&["gate", gate_id(&gate)])["status"])
            ),
            (3, "cancelled")
        );
    }
}

#[test]
fn a_key_rejoins_its_gate_but_only_for_the_same_content() {
    let project = Project::new();
    project.write("plan", "one");
    let args = ["--key", "deploy-7", "--artifact", "plan"];
    let (script, gate) = asking(&project, &args);
    script.signal(Signal::INT);
    assert_eq!(script.finish().status, 3);
    let (script, _) = asking(&project, &args);
    assert_eq!(
        column(&project.json(&["gates"]), "gate_id"),
        [gate_id(&gate)]
    );
    project.json(&["approve", gate_id(&gate)]);
    assert_eq!(script.finish().status, 0);

    let again = [&["ask", "Apply {{ this }}?"][..], &args].concat();
    assert_eq!(project.run(&again).status, 0);
    project.refused("NOT_ALLOWED", &[&["ask", "Destroy?"][..], &args].concat());
    project.write("plan", "two");
    project.refused("NOT_ALLOWED", &again);
}

#[test]
fn stdin_and_pipes_are_read_once_and_shown_with_the_inputs() {
    let project = Project::new();
    let line = r#"echo one | "$0" ask Q --with '{"n": 1.10, "t": "{{ x }}"}' --artifact - --artifact <(echo two) --artifact <(echo three)"#;
    let template = project.command(&[]);
    let mut shell = std::process::Command::new("bash");
    shell
        .args(["-c", line])
        .arg(template.get_program())
        .current_dir(project.dir());
    shell.env_clear().envs(
        template
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let script = Background(Some(
        shell.stderr(std::process::Stdio::null()).spawn().unwrap(),
    ));
    let gate = eventually("the gate", || project.json(&["gates"]).get(0).cloned());
    assert_eq!(gate["inputs"].to_string(), r#"{"n":1.10,"t":"{{ x }}"}"#);
    assert_eq!(
        gate["then"]["after_approve"],
        json!({"kind": "script", "approved": true})
    );
    assert_eq!(
        column(&gate["artifacts"], "name"),
        ["stdin", "pipe", "pipe-3"]
    );
    let shown = column(&gate["artifacts"], "ref")
        .into_iter()
        .map(|copy| project.run(&["artifact", copy]).stdout);
    assert_eq!(shown.collect::<String>(), "one\ntwo\nthree\n");
    project.json(&["approve", gate_id(&gate)]);
    assert_eq!(script.finish().status, 0);
    project.refused(
        "INVALID_WORKFLOW",
        &["ask", "Q", "--artifact", "-", "--with", "-"],
    );
}

#[test]
fn a_killed_script_leaves_no_gate_unless_it_has_a_key() {
    let project = Project::new();
    let killed = |args| {
        let (script, gate) = asking(&project, args);
        script.signal(Signal::KILL);
        script.finish();
        gate
    };
    mentions(
        &project.refused("STALE_GATE", &["approve", gate_id(&killed(&[]))])["message"],
        "cancelled",
    );
    killed(&[]);
    assert_eq!(project.json(&["gates"]), json!([]));

    let kept = killed(&["--key", "k", "--artifact", "-", "--with", "1"]);
    assert_eq!(
        project.json(&["approve", gate_id(&kept)])["status"],
        "completed"
    );
    project.refused(
        "NOT_ALLOWED",
        &[
            "ask",
            "Apply {{ this }}?",
            "--key",
            "k",
            "--artifact",
            "-",
            "--with",
            "2",
        ],
    );
}
