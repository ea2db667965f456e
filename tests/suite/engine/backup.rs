//! `holdpoint backup`, and restoring what it wrote.

use serde_json::json;

use super::{ONE_GATE, mentions, pid_in};
use crate::support::{Project, gate_id, run_id};

#[test]
fn a_backup_of_a_busy_store_can_be_restored_and_finished() {
    let project = Project::new();
    let run = project.start(
        r#"steps:
  - {id: plan, pure: cd "$HOLDPOINT_RUN_DIR" && mkdir out && echo plan > out/plan && ln -s out link && mkfifo pipe}
  - {id: review, gate: approval, title: Ship it?, artifacts: ["{{ run.dir }}/out/plan"], policy: {quorum: 2}}
  - {id: ship, effect: cat "$HOLDPOINT_RUN_DIR/link/plan" > shipped}"#,
    );
    project.by("bob").json(&["approve", gate_id(&run)]);
    let busy = project.launch("steps:\n- id: a\n  pure: (while [ -e holdpoint.toml ]; do echo x >&2; sleep 0.01; done) & UNTIL_GO");
    pid_in(&project, "driver");
    // Not even a writer that never lets go is in its way.
    let database = project.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(project.json(&["backup", "../saved"])["runs"], 2);
    drop(database);
    project.json(&["cancel", &busy]);

    project.shell("rm -r .holdpoint; mv ../saved .holdpoint; touch go");
    // Both runs may have gone further since, so neither goes on by itself.
    assert_eq!(project.json(&["tick"])["moved"], json!([]));
    mentions(&project.peek(&busy)["attention"]["detail"], "from a backup");
    assert_eq!(
        project.json(&["adopt"]),
        json!({"adopted": [run_id(&run), busy]})
    );
    assert_eq!(
        project.json(&["runs", "--filter", "ship"])[0]["run_id"],
        run_id(&run)
    );
    let done = project.by("sam").json(&["approve", gate_id(&run)]);
    assert_eq!(
        json!([done["status"], project.read("shipped")]),
        json!(["completed", "plan\n"])
    );
    assert_eq!(project.stopped(&busy)["status"], "completed");
    let mode = project
        .database()
        .query_row("PRAGMA journal_mode", [], |row| row.get(0));
    assert_eq!(mode, Ok("wal".to_owned()));
}

#[test]
fn a_backup_holds_the_artifacts_that_are_kept_on_another_disk() {
    let project = Project::new();
    let run = project.start("steps: [{id: g, gate: approval, artifacts: [flow.yaml]}]");
    project.shell("mv .holdpoint/artifacts ../disk; ln -s ../../disk .holdpoint/artifacts");
    project.json(&["backup", "../saved"]);
    project.shell("rm -r .holdpoint ../disk; mv ../saved .holdpoint");
    project.json(&["adopt"]);
    let done = project.json(&["approve", gate_id(&run)]);
    assert_eq!(done["status"], "completed");
}

#[test]
fn a_backup_overwrites_nothing() {
    let project = Project::new();
    project.refused("NOT_FOUND", &["backup", "saved"]);
    project.start(ONE_GATE);
    project.write("mine/notes", "mine");
    for (dir, cause) in [
        ("mine", "is not empty"),
        (".holdpoint/runs/saved", "inside the store"),
        ("mine/notes", "cannot write the backup"),
    ] {
        mentions(
            &project.refused("IO_ERROR", &["backup", dir])["message"],
            cause,
        );
    }
    assert_eq!(project.read("mine/notes"), "mine");
    project.shell("mkdir empty");
    assert_eq!(project.json(&["--read-only", "backup", "empty"])["runs"], 1);
}

#[test]
fn a_store_that_has_lost_its_database_does_not_read_as_empty() {
    for (damage, cause) in [
        ("rm .holdpoint/store.sqlite", "missing"),
        (": > .holdpoint/store.sqlite", "empty"),
        ("cp blank .holdpoint/store.sqlite", "no tables"),
    ] {
        let project = Project::new();
        project.start(ONE_GATE);
        let blank = rusqlite::Connection::open(project.path("blank")).unwrap();
        blank.execute_batch("VACUUM").unwrap();
        project.json(&["backup", "saved"]);
        project.shell(&format!("mv .holdpoint old; mv saved .holdpoint; {damage}"));
        for args in [
            &["runs"][..],
            &["--read-only", "gates"],
            &["run", "flow.yaml"],
        ] {
            mentions(&project.refused("STORE_ERROR", args)["message"], cause);
        }
    }
}
