//! What is said when a run cannot start, or cannot move.

use super::rig::{Team, ended, held, start_worker};
use crate::support::net::free_port;
use crate::support::{Project, gate_id, run_id, text};
use crate::temporal::server::RealTemporal;

const GATE: &str = "steps: [{id: review, gate: approval}]";

#[track_caller]
fn assert_refused(project: &Project, words: &[&str], code: &str, said: &str) {
    let error = project.refused(code, words);
    assert!(
        format!("{} {}", text(&error["message"]), text(&error["hint"])).contains(said),
        "{error}"
    );
}

#[test]
fn a_worker_or_a_run_with_the_wrong_source_says_what_is_wrong() {
    let project = Project::new();
    project.write("flow.yaml", GATE);
    project.write("bad.yaml", "steps: [{id: a, puer: 'true'}]");
    let address = format!("127.0.0.1:{}", free_port());
    let with =
        |source: &str| project.with_flags(&["--source", &source.replace("ADDRESS", &address)]);
    let down = with("temporal=grpc://ADDRESS");
    assert_refused(
        &project,
        &["worker"],
        "INVALID_CONFIG",
        "one Temporal source",
    );
    assert_refused(
        &with("temporal=http://ADDRESS"),
        &["worker"],
        "INVALID_CONFIG",
        "gRPC port",
    );
    assert_refused(
        &with("temporal=grpc://ADDRESS,shared=here"),
        &["worker"],
        "INVALID_CONFIG",
        "whole path",
    );
    assert_refused(
        &with("temporal=grpc://ADDRESS,codec=http://ADDRESS"),
        &["worker"],
        "NOT_OFFERED",
        "`codec`",
    );
    assert_refused(&down, &["worker"], "UNREACHABLE", &address);
    down.beside("empty").write("notes.txt", "");
    assert_refused(
        &down.beside("empty"),
        &["worker"],
        "INVALID_CONFIG",
        "no workflow",
    );
    assert_refused(&down, &["run", "flow.yaml"], "UNREACHABLE", &address);
    assert_refused(
        &down,
        &["run", "bad.yaml"],
        "INVALID_WORKFLOW",
        "bad.yaml:1:",
    );
    assert!(!project.path(".holdpoint").exists());
}

#[test]
#[ignore = "needs the real server; run scripts/test-engines"]
fn real_what_cannot_be_honoured_is_refused_by_name_and_a_missing_worker_is_named() {
    let team = Team::new();
    team.write("flow.yaml", GATE);
    team.me.beside("elsewhere").write("flow.yaml", GATE);
    assert_refused(
        &team.me,
        &["run", "../elsewhere/flow.yaml"],
        "NOT_OFFERED",
        "outside the project",
    );
    assert_refused(
        &team.me,
        &["emit", "github", "push"],
        "NOT_OFFERED",
        "takes no events",
    );
    team.write(
        "marks.yaml",
        "steps: [{id: pay, effect: 'true', recover: 'cat $HOLDPOINT_RUN_DIR/paid'}]",
    );
    assert_refused(
        &team.me,
        &["run", "marks.yaml"],
        "NOT_OFFERED",
        "the `recover` of step pay",
    );
    team.me
        .write("holdpoint.toml", "[[notify]]\ncommand = ['true']\n");
    assert_refused(
        &team.me,
        &["run", "flow.yaml"],
        "NOT_OFFERED",
        "`[[notify]]`",
    );
    team.me.write("holdpoint.toml", "");
    team.local.json(&["disable", "flow"]);
    assert_refused(&team.me, &["run", "flow.yaml"], "NOT_ALLOWED", "disabled");
    team.local.json(&["enable", "flow"]);
    assert_eq!(team.executions(), []);

    let source = |options: &str| {
        team.local.with_flags(&[
            "--source",
            &format!("temporal=grpc://{},{options}", team.server.grpc()),
        ])
    };
    let hasty = source(&format!(
        "shared={},worker_wait=1s",
        team.shared().display()
    ));
    let ran = hasty.run(&["--json", "run", "flow.yaml"]);
    let run = ran.json();
    assert_eq!(ran.status, 4);
    assert!(
        text(&run["attention"]["detail"])
            .contains("No worker polls task queue holdpoint-workflows"),
        "{run}"
    );
    assert!(
        text(&held(&hasty, run_id(&run), "stuck")["attention"]["detail"])
            .contains("start one for task queue")
    );
    // With no worker to compare with, these start with a store that no worker has.
    let astray = source("worker_wait=1s");
    team.write("group.yaml", format!("{{concurrency: one, {GATE}}}"));
    let lost = astray.json(&["run", "group.yaml"]);
    assert_refused(
        &hasty,
        &["rerun", run_id(&run)],
        "UNREACHABLE",
        "no worker polls",
    );

    assert_refused(
        &source("shared=/nowhere/at/all"),
        &["worker"],
        "STORE_ERROR",
        "/nowhere/at/all",
    );
    let worker = team.worker(1);
    let run = team
        .me
        .run_when(run_id(&run), |run| run["gate"].is_object());
    // A console with another store sees the gate, and cannot approve what it cannot show.
    assert_refused(
        &astray,
        &["run", "flow.yaml"],
        "STORE_ERROR",
        "is not the one that the workers",
    );
    assert!(
        astray.json(&["gates"])[0]["notes"]
            .to_string()
            .contains("the same `shared` option")
    );
    assert_refused(
        &astray,
        &["approve", gate_id(&run)],
        "STORE_ERROR",
        "the same `shared` option",
    );
    let queued = team.me.json(&["run", "group.yaml"]);
    assert_eq!(queued["queued_behind"], lost["run_id"]);
    let says_why = |run: &serde_json::Value| run.to_string().contains("lacks the file");
    team.me.run_when(run_id(&lost), says_why);
    team.me.json(&["--detach", "cancel", run_id(&lost)]);
    assert_eq!(ended(&team.me, run_id(&lost))["status"], "cancelled");
    team.me
        .run_when(run_id(&queued), |run| run["gate"].is_object());
    drop(worker);
    assert_refused(
        &hasty,
        &["approve", gate_id(&run)],
        "UNCONFIRMED",
        "`holdpoint worker` is running",
    );
    let _worker = team.worker(2);
    team.me.run(&["approve", gate_id(&run)]);
    assert_eq!(
        ended(&team.me, run_id(&run))["decisions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    // With no `shared`, one folder is enough to try it out.
    let alone = source("task_queue=trial");
    let _alone = start_worker(&alone);
    let run = alone.json(&["run", "flow.yaml"]);
    let run = alone.run_when(run_id(&run), |run| run["gate"].is_object());
    assert_eq!(
        alone.json(&["approve", gate_id(&run)])["status"],
        "completed"
    );

    let plain = RealTemporal::start_plain();
    let on_plain = team
        .local
        .with_flags(&["--source", &format!("temporal=grpc://{}", plain.grpc())]);
    assert_refused(
        &on_plain,
        &["worker"],
        "INVALID_CONFIG",
        "search-attribute create",
    );
}
