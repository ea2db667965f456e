//! What a gate and a run tell a person, and what the record says of it.

use serde_json::{Value, json};

use super::{column, items, mentions};
use crate::support::{Project, gate_id, run_id, text};

const DEPLOY: &str = "name: deploy
steps:
  - {id: review, gate: approval, title: 'Deploy {{ params.version }}?'}
  - {id: deploy, effect: echo done}";

fn deploying(project: &Project, version: &str) -> Value {
    project.write("flow.yaml", DEPLOY);
    project.json(&[
        "run",
        "flow.yaml",
        "--params",
        &json!({"version": version}).to_string(),
    ])
}

#[track_caller]
fn prints(project: &Project, args: &[&str], parts: &[&str]) {
    let printed = project.run(args).stdout;
    parts
        .iter()
        .for_each(|part| assert!(printed.contains(part), "no {part:?} in\n{printed}"));
}

#[test]
fn a_gate_says_what_follows_each_decision() {
    let project = Project::new();
    let run = project.start(
        "steps:
          - {id: review, gate: approval, on_reject: tell}
          - {id: build, pure: [make, all of it]}
          - {id: soak, gate: timer, for: 1h}
          - {id: ship, effect: ./ship.sh, route: x, routes: {x: completed, y: review}}
          - {id: tell, effect: ./tell.sh, next: review}",
    );
    let mut then = run["gate"]["then"].clone();
    assert_eq!(then["runs_as"].take(), project.audit(&[])[0]["os_user"]);
    let ship = json!({"step": "ship", "class": "effect", "command": "./ship.sh"});
    let branch = json!({"kind": "branch", "to": ["completed", "review"]});
    let expected = json!({
        "approve": [{"step": "build", "class": "pure", "command": "make \"all of it\""}],
        "reject": [{"step": "tell", "class": "effect", "command": "./tell.sh"}],
        "after_approve": {"kind": "timer", "step": "soak", "steps": [ship], "after": branch},
        "after_reject": {"kind": "gate", "step": "review"},
        "runs_as": null,
    });
    assert_eq!(then, expected);
    prints(
        &project,
        &["gate", gate_id(&run)],
        &[
            "ship (effect): ./ship.sh",
            "run by your user",
            "started",
            "review",
        ],
    );

    let endless =
        project.start("steps: [{id: g, gate: approval}, {id: poll, pure: x, next: poll}]");
    assert_eq!(
        endless["gate"]["then"]["after_approve"],
        json!({"kind": "loop", "step": "poll"})
    );
}

#[test]
fn an_older_gate_says_that_a_newer_run_has_gone_past_it() {
    let project = Project::new();
    let [first, second, third] = ["1", "2", "3"].map(|version| deploying(&project, version));
    let notes = |run: &Value| project.json(&["gate", gate_id(run)])["notes"].take();
    assert_eq!(notes(&first), json!([]));
    project.json(&["approve", gate_id(&second)]);
    mentions(
        &notes(&first)[0],
        &format!("{}, \"Deploy 2?\"", run_id(&second)),
    );
    assert_eq!(notes(&third), json!([]));
    prints(
        &project,
        &["gate", gate_id(&first)],
        &["A newer run of deploy", "version: 1"],
    );
}

#[test]
fn every_decision_in_a_chain_of_reruns_is_shown_and_audited() {
    let project = Project::new();
    let first = deploying(&project, "2");
    project
        .by("bob")
        .json(&["approve", gate_id(&first), "-m", "small"]);
    let second = project.json(&["rerun", run_id(&first), "-y"]);
    project.by("carol").json(&["approve", gate_id(&second)]);
    assert_eq!(
        column(&project.audit(&[run_id(&second)]), "by"),
        ["alice", "carol"]
    );
    assert_eq!(
        column(&project.audit(&[run_id(&second), "--chain"]), "by"),
        ["alice", "bob", "alice", "carol"]
    );
    prints(
        &project,
        &["show", run_id(&second)],
        &[
            "attempt 1, review: approved by bob: \"small\"",
            "review: approved by carol",
        ],
    );
    assert_eq!(
        column(&project.json(&["show", run_id(&first)])["decisions"], "by"),
        ["bob"]
    );
}

#[test]
fn a_run_is_listed_and_found_by_where_it_is_now() {
    let project = Project::new();
    let run = project.start(
        "steps: [{id: a, gate: approval, title: To staging?}, {id: b, gate: approval, title: To production?}, {id: ship, effect: exit 1}]",
    );
    let run = project.json(&["approve", gate_id(&run)]);
    assert_eq!(
        [&run["title"], &run["latest_title"]],
        ["To staging?", "To production?"]
    );
    prints(
        &project,
        &["runs", "--filter", "production"],
        &["To production?"],
    );
}

#[test]
fn a_failure_is_forgotten_once_its_step_succeeds() {
    let project = Project::new();
    let run = project.start(
        "steps:
          - {id: test, pure: test -e fixed, on_failure: fix, next: review}
          - {id: fix, gate: approval, next: test}
          - {id: review, gate: approval}",
    );
    prints(
        &project,
        &["show", run_id(&run)],
        &["earlier", "step test exited with status 1"],
    );
    project.write("fixed", "");
    let run = project.json(&["approve", gate_id(&run)]);
    assert_eq!(
        json!([run["step"], run["error"], run["failure"]]),
        json!(["review", null, null])
    );
}

#[test]
fn a_password_reaches_the_next_step_and_no_record_or_screen() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        "params: {properties: {key: {type: string, writeOnly: true}}}
steps:
  - {id: g, gate: input, answer: {properties: {user: {type: string}, word: {type: string, format: password}}}}
  - {id: use, effect: tee got, with: {url: 'https://{{ steps.g.user }}:{{ steps.g.word }}@db', key: '{{ params.key }}'}}",
    );
    let run = project.json(&["run", "flow.yaml", "--params", r#"{"key": "k-98765"}"#]);
    project.json(&[
        "answer",
        gate_id(&run),
        "--value",
        r#"{"user": "ann", "word": "abc123"}"#,
    ]);
    assert_eq!(
        project.read("got"),
        "{\"url\":\"https://ann:abc123@db\",\"key\":\"k-98765\"}\n"
    );
    assert_eq!(project.json(&["runs", "--filter", "k-98765"]), json!([]));
    let id = run_id(&run);
    for args in [
        &["audit"][..],
        &["trace", id],
        &["--json", "trace", id],
        &["gate", gate_id(&run)],
    ] {
        let printed = project.run(args).stdout;
        assert!(
            printed.contains("ann") && !printed.contains("abc123") && !printed.contains("k-98765"),
            "{printed}"
        );
    }
}

#[test]
fn a_value_in_the_wrong_format_is_taken_with_a_warning() {
    let project = Project::new();
    let schema = "{properties: {day: {type: string, format: date}}}";
    project.write(
        "flow.yaml",
        format!("params: {schema}\nsteps: [{{id: g, gate: input, answer: {schema}}}]"),
    );
    let day = r#"{"day": "31/02/2027"}"#;
    let started = project.run(&["--json", "run", "flow.yaml", "--params", day]);
    let answered = project.run(&["--json", "answer", gate_id(&started.json()), "--value", day]);
    assert_eq!(answered.json()["status"], "completed");
    for ran in [started, answered] {
        assert!(
            ran.stderr.starts_with("warning: day: ") && ran.stderr.contains("date"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn an_agents_decision_is_not_recorded_against_files_that_it_was_not_given() {
    let project = Project::new();
    project.write(
        "holdpoint.toml",
        "[agents.a]\nprovider = 'replay'\nscript = 'a.jsonl'\n[agent_gates]\ndefault = 'a'",
    );
    project.write("a.jsonl", r#"{"submit_answer": "fine"}"#);
    project.write("plan.txt", "drop table");
    let run = project.start("steps: [{id: g, gate: agent, artifacts: [plan.txt]}]");
    mentions(&run["warnings"][0], "an agent is not given `artifacts`");
    let decision = project.audit(&[])[1].take();
    assert_eq!(
        (
            text(&decision["actor"]),
            items(&decision["artifacts"]).len()
        ),
        ("agent", 0)
    );
    assert_eq!(column(&decision["unseen_artifacts"], "name"), ["plan.txt"]);
}

#[test]
fn an_empty_list_does_not_speak_for_a_source_that_is_down() {
    let project = Project::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    project.write_config(
        "config.toml",
        &format!("[sources.prod]\nkind = 'wf'\nurl = 'http://{closed}'"),
    );
    for args in [&["gates"][..], &["runs"], &["runs", "--attention"]] {
        let ran = project.run(args);
        assert_eq!(
            (ran.status, ran.stdout.starts_with("The list is incomplete")),
            (1, true),
            "{}",
            ran.stdout
        );
    }
}
