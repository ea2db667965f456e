//! `holdpoint prune`.

use serde_json::{Value, json};

use super::{ONE_GATE, column, items};
use crate::support::{Project, eventually, gate_id, run_id, text};

const PRUNE: [&str; 3] = ["prune", "--older-than", "0s"];

/// A run that waits with an artifact of this content.
fn showing(project: &Project, content: &str) -> Value {
    project.write(content, content);
    project.start(&format!(
        "steps: [{{id: a, pure: 'echo x >&2; touch $HOLDPOINT_RUN_DIR/x'}}, {{id: g, gate: approval, artifacts: [{content}]}}]"
    ))
}

#[test]
fn old_finished_runs_go_with_all_that_only_they_used() {
    let project = Project::new();
    assert_eq!(project.json(&PRUNE)["runs"], 0);
    let [shares, alone, waiting] =
        ["shared", "alone", "shared"].map(|content| showing(&project, content));
    project.json(&["answer", gate_id(&shares)]);
    project.json(&["cancel", run_id(&alone)]);
    assert_eq!(project.json(&["prune", "--older-than", "1d"])["runs"], 0);
    let counts = |report: Value| {
        json!([
            report["runs"],
            report["artifacts"],
            report["artifact_bytes"]
        ])
    };
    assert_eq!(
        counts(project.json(&[&PRUNE[..], &["--dry-run", "--read-only"]].concat())),
        json!([2, 1, 5])
    );
    assert_eq!(
        (
            items(&project.json(&["runs"])).len(),
            project.stored("artifacts").len()
        ),
        (3, 2)
    );

    assert_eq!(counts(project.by("olga").json(&PRUNE)), json!([2, 1, 5]));
    assert_eq!(
        project.json(&["runs", "--filter", "flow"]),
        json!([waiting])
    );
    assert_eq!(project.stored("runs"), [run_id(&waiting)]);
    assert_eq!(
        project.stored("artifacts"),
        [text(&waiting["gate"]["artifacts"][0]["ref"])]
    );
    project.refused("NOT_FOUND", &["answer", gate_id(&shares)]);
    let record = project.audit(&[])[1].take();
    assert_eq!(
        json!([
            record["kind"],
            record["by"],
            record["runs"],
            record["run_id"]
        ]),
        json!(["pruned", "olga", 2, null])
    );

    project.json(&["answer", gate_id(&waiting)]);
    assert_eq!(
        project.run(&PRUNE).stdout,
        "Removed 1 run and 1 artifact (6 B).\n"
    );
    for table in [
        "runs",
        "run_values",
        "gates",
        "chunks",
        "copies",
        "definitions",
        "run_trigrams",
        "events WHERE run",
    ] {
        let sql = format!("SELECT count(*) FROM {table}");
        assert_eq!(
            project.database().query_row(&sql, [], |row| row.get(0)),
            Ok(0),
            "{table}"
        );
    }
}

#[test]
fn a_chain_stays_whole_while_any_attempt_is_live() {
    let project = Project::new();
    let first = project.json(&["reject", gate_id(&project.start(ONE_GATE))]);
    let [sibling, second] = [(); 2].map(|()| project.json(&["rerun", run_id(&first)]));
    let third = project.json(&["rerun", run_id(&second)]);
    for run in [&sibling, &second] {
        project.json(&["cancel", run_id(run)]);
    }
    let report = project.json(&PRUNE);
    assert_eq!(
        json!([report["runs"], report["chains_kept"]]),
        json!([0, 1])
    );
    project.json(&["answer", gate_id(&third)]);
    assert_eq!(project.json(&PRUNE)["runs"], 4);
}

#[test]
fn a_copy_is_not_removed_between_being_made_and_being_recorded() {
    let project = Project::new();
    let first = showing(&project, "other");
    project.write("pinned", "content");
    project.write("flow.yaml", format!("pins: [pinned]\n{ONE_GATE}"));
    // Holding the write lock stops the run just after it has made its copy.
    let database = project.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    let starter = project.spawn(&["run", "flow.yaml"]);
    let copies = || {
        project
            .stored("artifacts")
            .iter()
            .filter(|name| name.len() == 64)
            .count()
    };
    eventually("the copy", || (copies() == 2).then_some(()));
    let folder = std::fs::File::open(project.path(".holdpoint/artifacts")).unwrap();
    assert!(folder.try_lock().is_err(), "pruning would not have to wait");
    let pruner = project.spawn(&[&PRUNE[..], &["--json"]].concat());
    database.execute_batch("COMMIT").unwrap();
    assert_eq!(
        (
            starter.finish().status,
            &pruner.finish().json()["artifacts"],
            copies()
        ),
        (4, &json!(0), 2)
    );
    assert_eq!(
        column(&project.json(&["runs"]), "run_id")[1],
        run_id(&first)
    );
}
