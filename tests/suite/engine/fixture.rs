//! Stores of each older format, which every later release must open. Never make them again.

use std::path::Path;

use serde_json::{Value, json};

use super::{column, items, mentions};
use crate::support::{Project, gate_id, run_id, text};

fn copy(from: &Path, project: &Project, to: &str) {
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let name = format!("{to}/{}", entry.file_name().display());
        match entry.path().is_dir() {
            true => copy(&entry.path(), project, &name),
            false => project.write(&name, std::fs::read(entry.path()).unwrap()),
        }
    }
}

fn of_format(format: u32) -> Project {
    open(&format!("format-{format}"), format)
}

/// The fixture's project, moved to a scratch folder.
fn open(name: &str, format: u32) -> Project {
    let project = Project::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}"));
    copy(&fixture.join("project"), &project, ".");
    copy(&fixture.join("store"), &project, ".holdpoint");
    let database = project.database();
    assert_eq!(
        database.pragma_query_value(None, "user_version", |row| row.get(0)),
        Ok(format)
    );
    let moved = "UPDATE runs SET state = replace(state, '/srv/project', ?)";
    database
        .execute(moved, [project.dir().to_str().unwrap()])
        .unwrap();
    project
}

fn labelled(project: &Project, label: &str) -> Value {
    project.json(&["runs", "--correlation-id", label])[0].take()
}

#[test]
fn everything_in_format_1_can_be_read() {
    let project = of_format(1);
    // First as it is, then migrated.
    for project in [project.with_flags(&["--read-only"]), project] {
        let runs = project.json(&["runs"]);
        let statuses = [
            "waiting",
            "waiting",
            "waiting",
            "failed",
            "waiting",
            "rejected",
            "completed",
        ];
        assert_eq!(column(&runs, "status"), statuses);
        for run in items(&runs) {
            assert_eq!(
                run["trace_count"],
                items(&project.json(&["trace", run_id(run)])).len()
            );
        }
        assert_eq!(items(&project.json(&["gates"])).len(), 3);
        assert_eq!(
            column(
                &project.json(&["runs", "--filter", "by:carol ship 1.1"]),
                "status"
            ),
            ["waiting", "rejected"]
        );
        assert_eq!(
            labelled(&project, "done")["output"],
            json!({"shipped": "now"})
        );
        assert_eq!(labelled(&project, "failed")["failure"]["log"], "planning\n");
        let again = labelled(&project, "again");
        assert_eq!(
            json!([
                again["attempt"],
                again["critique"],
                again["gate"]["outstanding"]
            ]),
            json!([2, "needs tests", ["security"]])
        );
        assert_eq!(
            project
                .run(&["artifact", text(&again["gate"]["artifacts"][0]["ref"])])
                .stdout,
            "add one table\n"
        );
        assert_eq!(
            column(&project.audit(&[]), "kind")
                .iter()
                .filter(|kind| **kind == "decision")
                .count(),
            6
        );
    }
}

#[test]
fn every_run_in_format_1_can_be_finished() {
    let project = of_format(1);
    let blocked = labelled(&project, "blocked");
    mentions(&blocked["attention"]["pins"][0]["diff"], "+second");
    project.json(&["repin", run_id(&blocked)]);
    project.json(&["answer", gate_id(&blocked)]);
    project.json(&["answer", gate_id(&labelled(&project, "timer"))]);
    project.json(&[
        "resolve",
        run_id(&labelled(&project, "ambiguous")),
        "--not-happened",
    ]);
    let again = labelled(&project, "again");
    let shipped = project.by("sam").json(&[
        "answer",
        gate_id(&again),
        "--value",
        r#"{"window": "tonight"}"#,
    ]);
    assert_eq!(shipped["output"], json!({"shipped": "tonight"}));
    assert_eq!(
        items(&project.json(&["runs", "--status", "completed"])).len(),
        5
    );
    assert_eq!(project.json(&["rerun", run_id(&again)])["attempt"], 3);
    assert_eq!(project.json(&["prune", "--older-than", "0s"])["runs"], 5);
}

#[test]
fn every_run_in_format_2_can_be_read_and_finished() {
    let project = of_format(2);
    // First as it is, then migrated.
    for project in [project.with_flags(&["--read-only"]), project.clone()] {
        let statuses = ["waiting", "completed", "waiting", "waiting", "waiting"];
        assert_eq!(column(&project.json(&["runs"]), "status"), statuses);
        assert_eq!(
            column(&project.json(&["gates"]), "step"),
            ["soak", "ask", "review"]
        );
        assert_eq!(column(&project.json(&["token", "list"]), "name"), ["ci"]);
        let prunable = project.json(&["prune", "--older-than", "0s", "--dry-run"]);
        assert_eq!(prunable["runs"], 1);
        assert_eq!(project.json(&["workflows"])[0]["enabled"], true);
    }
    let older = labelled(&project, "half-signed");
    mentions(&older["gate"]["notes"][0], "Deploy done?");
    assert_eq!(
        older["gate"]["then"]["after_approve"]["steps"][0]["step"],
        "apply"
    );
    let crashed = labelled(&project, "crash");
    project.json(&["resolve", run_id(&crashed), "--not-happened"]);
    assert_eq!(
        project.read("live"),
        format!("crash {}-apply-3\n", run_id(&crashed))
    );
    project.json(&["approve", gate_id(&labelled(&project, "soaking"))]);
    let soaking = project
        .by("sam")
        .json(&["approve", gate_id(&labelled(&project, "half-signed"))]);
    project.json(&["approve", gate_id(&soaking)]);
    project.json(&["approve", gate_id(&project.json(&["gates"])[0])]);
    assert_eq!(
        project
            .run(&["ask", "Rotate the keys?", "--key", "rotate"])
            .status,
        0
    );
    assert_eq!(column(&project.json(&["runs"]), "status"), ["completed"; 5]);
    assert_eq!(
        project.json(&["emit", "ci", "tag", "--key", "k1"])["duplicate"],
        true
    );
}

/// The expected keys are those that the release itself gave when it finished a copy of this store.
#[test]
fn runs_left_by_release_7ed141f_finish_with_their_operation_keys() {
    let ids = ["v864rbw51n4r", "07xj6cxq3d4w", "pgmfrgqgh8cn"];
    finish_three_runs(open("release-7ed141f", 2), ids);
}

#[test]
fn every_run_in_format_3_can_be_finished() {
    let ids = ["xnjhr7efdear", "evzc7d91jt99", "p5jrs5jzjw02"];
    finish_three_runs(of_format(3), ids);
}

#[test]
fn every_run_in_format_4_can_be_finished() {
    let ids = ["m7gr3bx23fph", "atdywje1p70g", "cn3090zw8dfe"];
    finish_three_runs(at_its_place(of_format(4)), ids);
}

#[test]
fn every_run_in_format_5_can_be_finished() {
    let ids = ["x3azpmehmah2", "995724b9zg5w", "bwchq7qvs4qx"];
    finish_three_runs(at_its_place(of_format(5)), ids);
}

#[test]
fn every_run_in_format_6_can_be_finished_and_its_rule_still_answers() {
    let project = at_its_place(of_format(6));
    finish_three_runs(
        project.clone(),
        ["82911xqcke68", "h8v68h0fqyqw", "7k99h837kw7v"],
    );
    let hook = project.hook(
        &["codex", "--store", ".holdpoint"],
        project.shell_request("make all"),
    );
    assert!(hook.finish().stdout.contains("allow"));
}

/// From format 4, a store that finds itself in another folder holds its runs.
fn at_its_place(project: Project) -> Project {
    let here = project.path(".holdpoint").display().to_string();
    project
        .database()
        .execute("UPDATE places SET path = ?", [here])
        .unwrap();
    assert_eq!(items(&project.json(&["--read-only", "runs"])).len(), 3);
    project
}

/// `ids` are those of an ambiguous run, a blocked one and a half-signed one.
fn finish_three_runs(project: Project, ids: [&str; 3]) {
    let keys = ids.map(|id| format!("{id}-apply-3\n"));
    let ambiguous = labelled(&project, "ambiguous");
    let effect = &ambiguous["attention"]["effect"];
    assert_eq!(effect["operation_key"], keys[0].trim());
    project.json(&["resolve", run_id(&ambiguous), "--not-happened"]);

    let blocked = labelled(&project, "blocked");
    assert_eq!(blocked["attention"]["reason"], "blocked");
    project.json(&["repin", run_id(&blocked)]);
    project.by("bob").json(&["approve", gate_id(&blocked)]);
    project.by("sam").json(&["approve", gate_id(&blocked)]);

    let half_signed = labelled(&project, "half-signed");
    assert_eq!(half_signed["gate"]["distinct_approvers"], json!(["bob"]));
    project.by("sam").json(&["approve", gate_id(&half_signed)]);

    assert_eq!(column(&project.json(&["runs"]), "status"), ["completed"; 3]);
    assert_eq!(project.read("keys"), keys.concat());
}

#[test]
fn the_audits_chain_starts_at_the_upgrade_and_older_lines_stay_whole() {
    let project = of_format(1);
    let as_it_is = project.with_flags(&["--read-only"]);
    let older = as_it_is.audit(&[]);
    assert_eq!(
        as_it_is.json(&["audit", "--verify"])["unchained"],
        items(&older).len()
    );
    project.json(&["answer", gate_id(&labelled(&project, "timer"))]);
    assert!(
        project.json(&["prune", "--older-than", "0s", "--keep-audit"])["runs"].as_u64() > Some(0)
    );
    assert_eq!(
        items(&project.audit(&[]))[..items(&older).len()],
        *items(&older)
    );
    let report = project.json(&["audit", "--verify"]);
    assert_eq!(
        json!([report["ok"], report["unchained"], report["lines"]]),
        json!([true, items(&older).len(), 2])
    );
}
