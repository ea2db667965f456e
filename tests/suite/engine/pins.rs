//! Artifacts and pins, and the repairs for a run that they hold.

use serde_json::{Value, json};

use super::{column, mentions};
use crate::support::{Project, gate_id, run_id, text};

fn pinned(gate: &str) -> (Project, Value) {
    let project = Project::new();
    project.write("ship.sh", "echo ship >> log\n");
    project.write("plan.txt", "add 1\n");
    let run = project.start(&format!(
        "pins: [ship.sh]\nsteps: [{{id: g, artifacts: [plan.txt], {gate}}}, {{id: ship, effect: sh ship.sh}}]"
    ));
    (project, run)
}

#[test]
fn a_changed_or_missing_file_blocks_the_gate_until_it_is_restored() {
    for file in ["plan.txt", "ship.sh"] {
        let (project, run) = pinned("gate: approval");
        let original = project.read(file);
        project.write(file, "echo evil >> log\n");
        for verb in ["answer", "reject"] {
            mentions(
                &project.refused("BLOCKED", &[verb, gate_id(&run)])["message"],
                &format!("{file} has changed"),
            );
        }
        let attention = project.json(&["runs", "--attention"])[0]["attention"].take();
        assert_eq!(attention["reason"], "blocked");
        mentions(
            &attention["pins"][0]["diff"],
            &format!("-{original}+echo evil"),
        );
        std::fs::remove_file(project.path(file)).unwrap();
        mentions(
            &project.refused("BLOCKED", &["retry", run_id(&run)])["message"],
            "is missing",
        );
        project.refused("BLOCKED", &["repin", run_id(&run)]);
        assert_eq!(
            project.json(&["gate", gate_id(&run)])["resolutions"],
            json!([])
        );

        project.write(file, original);
        assert_eq!(project.json(&["runs", "--attention"]), json!([]));
        assert_eq!(
            project.json(&["answer", gate_id(&run)])["status"],
            "completed"
        );
        assert_eq!(project.read("log"), "ship\n");
    }
}

#[test]
fn an_artifact_is_the_copy_made_when_the_gate_opened() {
    let project = Project::new();
    let run = project.start(
        r#"steps: [{id: make, pure: 'printf "\\377\\0\\033" > "$HOLDPOINT_RUN_DIR/out.bin"'},
                   {id: g, gate: approval, artifacts: ['{{ run.dir }}/out.bin']}]"#,
    );
    let artifact = &run["gate"]["artifacts"][0];
    assert_eq!(
        (text(&artifact["name"]), &artifact["size"]),
        ("out.bin", &json!(3))
    );
    project.write(
        &format!(".holdpoint/runs/{}/out.bin", run_id(&run)),
        "later",
    );
    assert_eq!(
        project
            .command(&["artifact", text(&artifact["ref"])])
            .output()
            .unwrap()
            .stdout,
        b"\xff\0\x1b"
    );
    assert_eq!(
        project
            .run(&["artifact", &text(&artifact["ref"])[..6]])
            .status,
        0
    );
    for reference in ["", "../store.sqlite", "log-x-1"] {
        project.refused("NOT_FOUND", &["artifact", reference]);
    }
}

#[test]
fn a_missing_pin_refuses_the_run_and_a_missing_artifact_fails_it() {
    let project = Project::new();
    for path in ["nowhere", "."] {
        mentions(
            &project.start(&format!(
                "steps: [{{id: g, gate: approval, artifacts: [{path}]}}]"
            ))["error"],
            "cannot copy artifact",
        );
        project.write(
            "flow.yaml",
            format!("pins: [{path}]\nsteps: [{{id: g, gate: approval}}]"),
        );
        project.refused("INVALID_WORKFLOW", &["run", "flow.yaml"]);
    }
}

#[test]
fn repinning_is_recorded_voids_votes_and_outdates_what_was_shown() {
    let (project, run) = pinned("gate: approval, policy: {quorum: 2}");
    let (id, gate) = (run_id(&run), gate_id(&run));
    project.refused("NOT_OFFERED", &["repin", id]);
    project.by("bob").json(&["approve", gate]);
    project.write("plan.txt", "drop 9\n");
    let repinned = project.by("olga").json(&["repin", id, "-m", "regenerated"])["gate"].take();
    assert_eq!(
        (
            &repinned["distinct_approvers"],
            column(&repinned["voided"], "by")
        ),
        (&json!([]), vec!["bob"])
    );
    assert_eq!(
        project
            .run(&["artifact", text(&repinned["artifacts"][0]["ref"])])
            .stdout,
        "drop 9\n"
    );
    let record = project.audit(&[id])[2].take();
    assert_eq!(
        ["kind", "by", "comment"].map(|key| text(&record[key])),
        ["repinned", "olga", "regenerated"]
    );
    project.refused(
        "STALE_GATE",
        &["approve", gate, "--seen", text(&run["gate"]["revision"])],
    );
    assert_eq!(project.json(&["approve", gate])["status"], "waiting");
    assert_eq!(
        project.by("bob").json(&["approve", gate])["status"],
        "completed"
    );
}

#[test]
fn a_rejected_gates_artifact_is_no_longer_a_pin() {
    let (project, run) = pinned("gate: approval, on_reject: second}, {id: second, gate: approval");
    let run = project.json(&["reject", gate_id(&run)]);
    project.write("plan.txt", "changed");
    assert_eq!(
        project.json(&["answer", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn the_clock_skips_a_held_run_and_moves_it_once_restored_or_repinned() {
    for repin in [false, true] {
        let (project, run) = pinned("gate: timer, for: 1h");
        project.write("ship.sh", "echo new >> log\n");
        project.oversleep();
        for _ in 0..2 {
            let ticked = project.json(&["tick"]);
            assert_eq!(
                (&ticked["moved"], column(&ticked["skipped"], "run_id")),
                (&json!([]), vec![run_id(&run)])
            );
        }
        let held = project.json(&["show", run_id(&run)]);
        assert_eq!(
            (text(&held["attention"]["reason"]), &held["trace_count"]),
            ("skipped", &json!(3))
        );
        if repin {
            project.json(&["repin", run_id(&run)]);
        } else {
            project.write("ship.sh", "echo ship >> log\n");
            assert_eq!(project.json(&["tick"])["moved"], json!([run_id(&run)]));
        }
        assert_eq!(project.read("log"), if repin { "new\n" } else { "ship\n" });
    }
}

#[test]
fn extending_a_skipped_gate_leaves_time_to_repair_and_decide_it() {
    let (project, run) = pinned("gate: approval, timeout: 1h");
    project.write("plan.txt", "changed");
    project.oversleep();
    project.refused("BLOCKED", &["answer", gate_id(&run)]);
    assert_eq!(
        project.json(&["extend", gate_id(&run), "--by", "2h"])["attention"]["reason"],
        "blocked"
    );
    project.json(&["repin", run_id(&run)]);
    assert_eq!(
        project.json(&["answer", gate_id(&run)])["status"],
        "completed"
    );
}

#[test]
fn a_held_run_can_be_cancelled_and_rerun() {
    let (project, run) = pinned("gate: approval");
    project.write("ship.sh", "echo new >> log\n");
    project.refused("BLOCKED", &["answer", gate_id(&run)]);
    let child = project.json(&["rerun", run_id(&run)]);
    assert_eq!(
        project.json(&["cancel", run_id(&run)])["attention"],
        json!(null)
    );
    project.json(&["answer", gate_id(&child)]);
    assert_eq!(project.read("log"), "new\n");
}

#[test]
fn an_agents_failure_needs_attention_again_once_the_pins_are_restored() {
    let project = Project::new();
    project.write(
        "holdpoint.toml",
        "[agents.a]\nprovider = 'replay'\nscript = 'missing'\n[agent_gates]\ndefault = 'a'",
    );
    project.write("plan.txt", "one");
    let run = project.start("steps: [{id: g, gate: agent, artifacts: [plan.txt]}]");
    assert_eq!(run["attention"]["reason"], "agent_failed");
    project.write("plan.txt", "two");
    project.refused("BLOCKED", &["answer", gate_id(&run)]);
    project.write("plan.txt", "one");
    assert_eq!(
        project.json(&["show", run_id(&run)])["attention"],
        run["attention"]
    );
}
