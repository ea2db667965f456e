//! The audit's chain and its filters, and what pruning leaves of it.

use serde_json::{Value, json};

use super::{column, items, mentions};
use crate::support::{Project, gate_id, run_id, text};

/// Lines 1, 3, 5 and 7 are a start and a decision of `one`, and then of `two`.
fn with_history() -> Project {
    let project = Project::new();
    for (name, by, comment) in [
        ("one", "bob", "=cmd|' /C calc'!A0"),
        ("two", "Dana", "fine, \"really\"\n\u{1b}"),
    ] {
        let run = project.start(&format!(
            "name: {name}\nsteps: [{{id: g, gate: approval, title: '@{name}'}}]"
        ));
        project
            .by(by)
            .json(&["approve", gate_id(&run), "-m", comment]);
    }
    assert_eq!(seqs(&project), [1, 3, 5, 7]);
    project
}

fn seqs(project: &Project) -> Vec<Value> {
    items(&project.audit(&[]))
        .iter()
        .map(|line| line["seq"].clone())
        .collect()
}

fn verify(project: &Project, flags: &[&str]) -> Value {
    let ran = project.run(&[&["--json", "audit", "--verify"], flags].concat());
    assert_eq!(ran.status, i32::from(ran.json()["ok"] != true));
    ran.json()
}

#[test]
fn the_first_line_that_was_changed_removed_moved_or_added_is_named() {
    for (edit, seq) in [
        ("UPDATE events SET by = 'eve' WHERE seq IN (3, 7)", 3),
        ("UPDATE events SET by = NULL WHERE seq = 3", 3),
        (
            "UPDATE events SET data = replace(data, 'approve', 'reject') WHERE seq = 7",
            7,
        ),
        ("UPDATE events SET at = at - 1 WHERE seq = 5", 5),
        ("UPDATE events SET run = 2 WHERE seq = 3", 3),
        ("UPDATE events SET run = 99 WHERE seq = 3", 3),
        ("DELETE FROM events WHERE seq = 3", 3),
        ("DELETE FROM events WHERE seq = 7", 7),
        (
            "DELETE FROM events WHERE seq = 3; DELETE FROM audit_chain WHERE seq = 3",
            5,
        ),
        (
            "DELETE FROM events WHERE seq = 3; UPDATE audit_chain SET pruned_by = 99 WHERE seq = 3",
            3,
        ),
        (
            "DELETE FROM events WHERE seq = 3; UPDATE audit_chain SET pruned_by = 5 WHERE seq = 3",
            5,
        ),
        (
            "UPDATE events SET seq = -seq WHERE seq IN (3, 7); UPDATE events SET seq = 10 + seq WHERE seq < 0",
            3,
        ),
        ("UPDATE events SET by = 'eve' WHERE seq = 4", 4),
    ] {
        let project = with_history();
        assert_eq!(verify(&project, &[])["lines"], 4);
        project.database().execute_batch(edit).unwrap();
        assert_eq!(verify(&project, &[])["seq"], seq, "{edit}");
    }
}

#[test]
fn only_a_head_that_was_kept_elsewhere_shows_that_the_end_was_cut_off() {
    let project = with_history();
    let head = verify(&project, &[])["head"].take();
    assert_eq!(project.audit(&[])[3]["hash"], head);
    assert!(
        project
            .run(&["audit", "--verify"])
            .stdout
            .contains(text(&head))
    );
    project.start("steps: [{id: g, gate: approval}]");
    let kept = format!("{}\r\n", text(&head).to_uppercase());
    assert_eq!(verify(&project, &["--head", &kept])["ok"], true);

    let cut = "DELETE FROM events WHERE seq > 5; DELETE FROM audit_chain WHERE seq > 5";
    project.database().execute_batch(cut).unwrap();
    assert_eq!(verify(&project, &[])["ok"], true);
    mentions(
        &verify(&project, &["--head", &kept])["problem"],
        "No line has the hash",
    );
}

#[test]
fn pruning_leaves_a_chain_that_verifies_and_can_keep_the_lines() {
    let project = with_history();
    let (before, head) = (project.audit(&[]), verify(&project, &[])["head"].take());
    project.json(&["prune", "--older-than", "0s", "--keep-audit"]);
    assert_eq!(project.json(&["runs"]), json!([]));
    assert_eq!(items(&project.audit(&[]))[..4], *items(&before));

    let run = project.start("steps: [{id: g, gate: approval}]");
    project.json(&["cancel", run_id(&run)]);
    project.json(&["prune", "--older-than", "0s"]);
    let report = verify(&project, &["--head", text(&head)]);
    assert_eq!(
        json!([report["ok"], report["lines"], report["pruned"]]),
        json!([true, 6, 2])
    );

    // A removal cannot be passed off as part of that pruning.
    let forge = "DELETE FROM events WHERE seq = 3;
                 UPDATE audit_chain SET pruned_by = (SELECT max(seq) FROM events) WHERE seq = 3";
    project.database().execute_batch(forge).unwrap();
    assert_eq!(verify(&project, &[])["ok"], false);
}

#[test]
fn lines_are_chosen_by_time_person_and_workflow() {
    let project = with_history();
    let at = |seq: i64, time: &str| {
        let time: jiff::Timestamp = time.parse().unwrap();
        project
            .database()
            .execute(
                "UPDATE events SET at = ? WHERE seq = ?",
                [time.as_millisecond(), seq],
            )
            .unwrap();
    };
    at(1, "2020-01-30T23:59:59Z");
    at(3, "2020-01-31T23:59:59Z");
    for (flags, expected) in [
        (&["--by", "DANA"][..], &["decision"][..]),
        (&["--workflow", "two"], &["run_started", "decision"]),
        (&["--workflow", "one", "--by", "alice"], &["run_started"]),
        (
            &["--since", "2020-01-31", "--until", "2020/01/31"],
            &["decision"],
        ),
        (&["--until", "2020-01-31 12:00"], &["run_started"]),
        (&["--until", "2020-01-31T01:00+01:00"], &["run_started"]),
        (&["--since", "1d"], &["run_started", "decision"]),
    ] {
        assert_eq!(column(&project.audit(flags), "kind"), expected, "{flags:?}");
    }
    assert_eq!(project.run(&["audit", "--since", "01/02/2020"]).status, 2);
}

#[test]
fn no_cell_of_the_csv_is_a_formula() {
    let printed = with_history().run(&["audit", "--format", "CSV"]).stdout;
    let mut reader = csv::Reader::from_reader(printed.as_bytes());
    let rows: Vec<std::collections::HashMap<String, String>> =
        reader.deserialize().map(Result::unwrap).collect();
    let cells = |row: usize| ["by", "title", "comment"].map(|name| rows[row][name].as_str());
    assert_eq!(cells(1), ["bob", "'@one", "'=cmd|' /C calc'!A0"]);
    assert_eq!(cells(3), ["Dana", "'@two", "fine, \"really\"\n␛"]);
    assert_eq!(
        rows[3]["details"].parse::<Value>().unwrap()["gate_status"],
        "approved"
    );
}

#[test]
fn pruning_gives_the_space_back_in_a_new_store_and_in_an_older_one() {
    for is_older in [false, true] {
        let project = Project::new();
        holdpoint::fill(&project.path(".holdpoint"), 1_500, 10, |_| {}).unwrap();
        if is_older {
            project
                .database()
                .execute_batch("PRAGMA auto_vacuum = NONE; VACUUM")
                .unwrap();
        }
        let size = || {
            project
                .path(".holdpoint/store.sqlite")
                .metadata()
                .unwrap()
                .len()
        };
        let before = size();
        assert!(
            project.json(&["prune", "--older-than", "0s"])["database_bytes"].as_u64()
                > Some(before / 2)
        );
        assert!(size() < before / 4, "{} of {before}", size());
        assert_eq!(items(&project.json(&["gates"])).len(), 10);
        assert_eq!(verify(&project, &[])["ok"], true);
    }
}
