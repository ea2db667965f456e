//! What is in Temporal's histories, and what other clients can do through them.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::rig::{Team, ended, held, kinds, words_in};
use crate::support::{eventually, gate_id, run_id, text};
use crate::temporal::server::encode;

fn everything(team: &Team) -> String {
    team.executions()
        .iter()
        .map(|(workflow, run)| words_in(&team.history(workflow, run).into()))
        .collect()
}

/// Votes as any client of the convention would. Returns the result, or the refusal's message.
fn vote(team: &Team, id: &str, answer: Value) -> Value {
    let body = json!({
        "request": {"meta": {}, "input": {"args": {"payloads": [encode(&answer)]}}},
        "waitPolicy": {"lifecycleStage": "UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED"},
    });
    let outcome = team.server.post(id, "/update/holdpoint_answer", &body).1["outcome"].take();
    outcome
        .pointer("/failure/message")
        .unwrap_or(&outcome["success"][0])
        .clone()
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_any_client_can_vote_by_the_convention_and_a_refused_vote_leaves_nothing() {
    let team = Team::new();
    let _worker = team.worker(1);
    let run = team.start(
        "ship",
        "
steps:
  - id: review
    gate: approval
    title: Ship?
    with: {version: 1.4.0}
    answer: {enum: [now, tonight]}
    policy: {roles: [ops], min_distinct_approvers: 2, exclude_author: true}
output: '{{ steps.review }}'",
    );
    let id = run_id(&run);
    let info = || team.get(&format!("workflows/{id}"))["workflowExecutionInfo"].take();
    let gate = &info()["memo"]["fields"]["holdpoint"]["gates"][0];
    assert_eq!(
        json!([gate["id"], gate["title"], gate["inputs"], gate["policy"]]),
        json!(["review#1", "Ship?", {"version": "1.4.0"}, {"quorum": 2, "approvers": ["bob", "carol", "dana"], "author": "alice"}])
    );

    let answer = |gate: &str, by: &str, value: &str| json!({"gate": gate, "by": by, "decision": "approve", "value": value});
    let before = info()["historyLength"].take();
    for (code, answer) in [
        ("stale_gate", answer("review#2", "bob", "now")),
        ("not_approver", answer("review#1", "alice", "now")),
        ("not_approver", answer("review#1", "erin", "now")),
        ("bad_value", answer("review#1", "bob", "never")),
        ("bad_answer", answer("review#1", " ", "now")),
        ("bad_answer", json!("yes")),
    ] {
        let said = vote(&team, id, answer);
        assert!(text(&said).starts_with(&format!("{code}: ")), "{said}");
    }
    assert_eq!(info()["historyLength"], before);

    assert_eq!(
        vote(&team, id, answer("review#1", "bob", "now")),
        json!({"gate": "review#1", "status": "waiting", "votes": 1, "quorum": 2})
    );
    assert!(
        text(&vote(&team, id, answer("review#1", "Bob", "now"))).starts_with("already_voted: ")
    );
    assert_eq!(
        vote(&team, id, answer("review#1", "carol", "now"))["status"],
        "approved"
    );
    assert_eq!(ended(&team.me, id)["output"], "now");

    // A re-run by another tool copies the input, which names this run.
    let (_, execution) = team
        .executions()
        .into_iter()
        .find(|(workflow, _)| workflow == id)
        .unwrap();
    let input = team.history(id, &execution)[0]["workflowExecutionStartedEventAttributes"]["input"]
        ["payloads"]
        .take();
    team.server
        .begin_on("holdpoint-workflows", "copy", "holdpoint-run", input);
    let status = || team.get("workflows/copy")["workflowExecutionInfo"]["status"].take();
    eventually("the copy to be refused", || {
        (status() == "WORKFLOW_EXECUTION_STATUS_FAILED").then_some(())
    });
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_no_secret_log_or_large_value_enters_the_history() {
    let team = Team::new();
    let _worker =
        super::rig::start_worker(&team.copy(1).with_env("VAULT", "secret-from-the-worker"));
    team.write("flow.yaml", r#"
params: {type: object, properties: {password: {type: string, writeOnly: true}}}
environment: {keep: [PROFILE], secrets: {TOKEN: {env: VAULT}}}
steps:
  - {id: large, pure: 'head -c 200000 /dev/zero | tr "\0" z'}
  - id: ask
    gate: input
    title: "Log in with {{ params.password }}?"
    with: {password: "{{ params.password }}", large: "{{ steps.large }}"}
    answer: {type: object, properties: {code: {type: string, format: password}}}
  - {id: unmarked, gate: input}
  - {id: use, effect: 'echo "$TOKEN $PASSWORD $CODE $PROFILE" | tee /dev/stderr; exit 1', env: {PASSWORD: "{{ params.password }}", CODE: "{{ steps.ask.code }}"}}"#);
    let me = team.me.with_env("PROFILE", "secret-of-the-starter");
    let run = me.json(&[
        "run",
        "flow.yaml",
        "--params",
        r#"{"password": "secret-param"}"#,
    ]);
    assert_eq!(text(&run["gate"]["inputs"]["large"]).len(), 200_000);
    let blind = vote(
        &team,
        run_id(&run),
        json!({"gate": "ask#1", "by": "bob", "decision": "approve", "value": {"code": "secret-refused"}}),
    );
    assert!(text(&blind).contains("large or secret"), "{blind}");
    let unmarked = me.json(&[
        "approve",
        gate_id(&run),
        "--value",
        r#"{"code": "secret-answer"}"#,
    ]);
    let failed = me.json(&[
        "approve",
        gate_id(&unmarked),
        "--value",
        r#""secret-param""#,
    ]);
    assert_eq!(
        failed["failure"]["log"],
        "*** secret-param secret-answer secret-of-the-starter\n"
    );
    let again = me.json(&[
        "rerun",
        run_id(&run),
        "--params",
        r#"{"password": "secret-of-the-rerun"}"#,
    ]);
    assert_eq!(again["gate"]["inputs"]["password"], "secret-of-the-rerun");

    eventually("all three workflows to be listed", || {
        (team.executions().len() == 3).then_some(())
    });
    let history = everything(&team);
    assert!(history.contains("Log in with ••••••?"));
    assert_eq!(
        history
            .lines()
            .find(|line| line.contains("secret-") || line.contains("zzzzzzzz")),
        None
    );
    let grep = Command::new("grep")
        .args(["-r", "secret-from-the-worker"])
        .arg(team.shared())
        .output()
        .unwrap();
    assert_eq!(grep.status.code(), Some(1));
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_a_long_run_continues_as_new_and_keeps_its_id() {
    let team = Team::new();
    let _worker = team.worker(1);
    let run = team.start(
        "long",
        r#"
steps:
  - id: count
    pure: 'echo $((N + 1)); head -c 600 /dev/zero | tr "\0" . >&2'
    with: {padding: "{{ 'x' * 700 }}"}
    env: {N: "{{ steps.count | default(0) }}"}
    route: "{{ steps.count < 160 }}"
    routes: {"true": count, "false": review}
  - {id: review, gate: approval}
output: "{{ steps.count }}""#,
    );
    let id = run_id(&run);
    eventually("two executions", || {
        (team.executions().len() == 2).then_some(())
    });
    eventually("its gate to be listed", || {
        (team.me.json(&["gates"])[0]["gate_id"] == gate_id(&run)).then_some(())
    });
    assert_eq!(team.me.json(&["runs"]).as_array().unwrap().len(), 1);
    assert_eq!(
        team.me.json(&["approve", &gate_id(&run)[..6]])["output"],
        160
    );
    let trace = team.me.json(&["trace", &id[..6]]);
    assert_eq!(
        Vec::from_iter(
            trace
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| entry["index"].as_u64().unwrap())
        ),
        Vec::from_iter(0..324)
    );
    assert_eq!(
        team.me
            .run(&["logs", id])
            .stdout
            .matches("== count")
            .count(),
        160
    );
}

/// Makes what `worker/workflows/replay.rs` reads. A release adds a folder, and never changes an older
/// one: `HOLDPOINT_RECORD=tests/fixtures/workers/NAME scripts/test-engines temporal`.
#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_each_path_through_the_workflows_can_be_recorded() {
    let team = Team::new();
    team.write("holdpoint.toml", "[agents.quick]\nprovider = 'replay'\nscript = 'quick.jsonl'\n[agent_gates]\ndefault = 'quick'\n");
    team.write("quick.jsonl", r#"{"submit_answer": {"risk": "low"}}"#);
    team.write("pinned", "one");
    let _worker = team.worker(1);
    let flow = r#"
concurrency: {group: deploy, supersede: true}
steps:
  - {id: triage, gate: agent, answer: {type: object}}
  - {id: soak, gate: timer, for: 100ms}
  - {id: review, gate: approval, timeout: 1h}
  - {id: ship, effect: 'test -e "$WORLD/mended"', repeatable: true, tries: {max: 2, wait: 100ms}}
  - {id: last, gate: approval}"#;
    let at = |run: &Value, step: &str| {
        team.me
            .run_when(run_id(run), |run| run["gate"]["step"] == step)
    };
    at(&team.start("all", flow), "review");
    let run = at(&team.start("all", flow), "review");
    team.me.json(&["extend", gate_id(&run), "--by", "1h"]);
    vote(
        &team,
        run_id(&run),
        json!({"gate": "review#3", "by": "bob", "decision": "approve"}),
    );
    assert_eq!(ended(&team.me, run_id(&run))["status"], "failed");
    team.world().write("mended", "");
    at(
        &team.me.json(&["rerun", run_id(&run), "--from-failure"]),
        "last",
    );
    assert!(
        team.start(
            "queued",
            "{concurrency: deploy, steps: [{id: a, pure: 'true'}]}"
        )["queued_behind"]
            .is_string()
    );

    team.write(
        "slow.yaml",
        "steps: [{id: a, effect: 'echo begun >&2; sleep 600'}]",
    );
    for by_temporal in [false, true] {
        let id = run_id(&team.me.json(&["--detach", "run", "slow.yaml"])).to_owned();
        eventually("its step", || {
            kinds(&team.me, &id)
                .contains(&"step_started".into())
                .then_some(())
        });
        if by_temporal {
            team.server.post(&id, "/cancel", &json!({}));
        } else {
            team.me.json(&["cancel", &id]);
        }
        assert_eq!(ended(&team.me, &id)["status"], "cancelled");
    }
    // Its clock cannot move a run whose book is gone, but it can still be cancelled.
    let lost = team.start("lost", "steps: [{id: review, gate: approval, timeout: 3s}]");
    std::fs::remove_dir_all(team.shared().join(run_id(&lost))).unwrap();
    eventually("a tick to fail", || {
        team.copy(1)
            .read("worker.log")
            .contains(run_id(&lost))
            .then_some(())
    });
    assert_eq!(
        team.me.json(&["cancel", run_id(&lost)])["status"],
        "cancelled"
    );

    // A run that only waits must not let its history grow without end either.
    let waits = team.start("waits", "steps: [{id: review, gate: approval}]");
    let executions = || {
        team.executions()
            .iter()
            .filter(|(workflow, _)| workflow == run_id(&waits))
            .count()
    };
    eventually("it to continue as new", || {
        (0..50).for_each(|_| {
            drop(
                team.server
                    .post(run_id(&waits), "/signal/take_turn", &json!({})),
            )
        });
        (executions() > 1).then_some(())
    });
    assert_eq!(
        team.me.json(&["approve", gate_id(&waits)])["status"],
        "completed"
    );
    team.copy(1).write("pinned", "two");
    held(
        &team.me,
        run_id(&team.start("pins", "{pins: [pinned], steps: [{id: a, pure: 'true'}]}")),
        "blocked",
    );

    let Some(folder) = std::env::var_os("HOLDPOINT_RECORD") else {
        return;
    };
    let folder = Path::new(&folder);
    std::fs::create_dir(folder).expect("a folder that is new");
    std::fs::create_dir(folder.join("histories")).unwrap();
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(team.shared())
            .arg(folder)
            .status()
            .unwrap()
            .success()
    );
    // A worker's identity names this machine.
    let identity = regex::Regex::new(r#""\d+@[^"]*""#).unwrap();
    for (number, (workflow, run)) in team.executions().iter().enumerate() {
        let history = json!({"events": team.history(workflow, run)}).to_string();
        let history = identity.replace_all(&history, r#""worker""#);
        std::fs::write(
            folder.join(format!("histories/{number:02}-{workflow}.json")),
            history.as_bytes(),
        )
        .unwrap();
    }
}
