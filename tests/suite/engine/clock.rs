//! Timers and timeouts.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{HOLD, column, items, mentions};
use crate::support::{Project, eventually, gate_id, run_id, text};

fn due(run: &Value) -> i64 {
    text(&run["gate"]["due"]["at"])
        .parse::<Timestamp>()
        .unwrap()
        .as_second()
}

#[test]
fn a_timer_wakes_when_it_is_due_with_no_process_waiting() {
    let project = Project::new();
    let id = project
        .launch("steps: [{id: soak, gate: timer, for: 300ms}]\noutput: '{{ gates.soak.by }}'");
    assert_eq!(
        project.run_when(&id, |run| run["status"] == "completed")["output"],
        "clock"
    );
    eventually("the lock file to go", || {
        (!project.stored("locks").contains(&id)).then_some(())
    });

    let run =
        project.start("steps: [{id: soak, gate: timer, until: '{{ 2999 }}-01-01T01:00+01:00'}]");
    assert_eq!(
        run["gate"]["due"],
        json!({"at": "2999-01-01T00:00:00Z", "action": "wake", "then": "completed"})
    );
    assert_eq!(project.json(&["tick"])["moved"], json!([]));
    assert!(
        project
            .with_env("TZ", "EST5")
            .run(&["show", run_id(&run)])
            .stdout
            .contains("31 Dec 2998 19:00")
    );
}

#[test]
fn a_timeout_goes_to_on_timeout_or_else_where_a_rejection_would() {
    let project = Project::new();
    for (keys, end) in [
        ("", "rejected"),
        ("on_reject: failed", "failed"),
        ("on_reject: failed, on_timeout: completed", "completed"),
    ] {
        let run = project.start(&format!(
            "steps: [{{id: g, gate: approval, timeout: 4h, {keys}}}]"
        ));
        assert_eq!(
            ["action", "then"].map(|key| text(&run["gate"]["due"][key])),
            ["timeout", end]
        );
        project.oversleep();
        assert_eq!(project.json(&["show", run_id(&run)])["status"], end);
        let gate = project.json(&["gate", gate_id(&run)]);
        assert_eq!(
            (text(&gate["status"]), column(&gate["resolutions"], "actor")),
            ("timed_out", vec!["clock"])
        );
    }
}

#[test]
fn after_the_due_time_the_clock_wins_even_if_nothing_has_ticked() {
    let project = Project::new();
    for late in [&["answer"][..], &["reject"], &["extend", "--by", "1h"]] {
        let run = project.start(
            "steps: [{id: g, gate: approval, timeout: 1h}, {id: ship, effect: echo ship >> log}]",
        );
        project.oversleep();
        assert_eq!(project.peek(run_id(&run))["status"], "waiting");
        mentions(
            &project.refused("STALE_GATE", &[late, &[gate_id(&run)]].concat())["message"],
            "timed out",
        );
        assert_eq!(project.peek(run_id(&run))["status"], "rejected");
    }
    assert_eq!(project.read("log"), "");
}

#[test]
fn a_leftover_timeout_overwrites_neither_the_answer_nor_the_next_gate() {
    let project = Project::new();
    let run =
        project.start("steps: [{id: g, gate: approval, timeout: 1h}, {id: next, gate: approval}]");
    let answered = project.json(&["answer", gate_id(&run)]);
    let sql = "UPDATE gates SET due_at = 0, state = json_set(state, '$.due.at', '1970-01-01T00:00:00Z') WHERE id = ?";
    project.database().execute(sql, [gate_id(&run)]).unwrap();
    assert_eq!(project.json(&["tick"])["moved"], json!([]));
    assert_eq!(project.json(&["show", run_id(&run)]), answered);
    assert_eq!(project.json(&["gate", gate_id(&run)])["status"], "approved");
}

#[test]
fn extending_moves_the_due_time_and_is_recorded() {
    let project = Project::new();
    let run =
        project.start("steps: [{id: g, gate: approval, timeout: 1h}, {id: next, gate: approval}]");
    assert_eq!(
        due(&project.json(&["extend", gate_id(&run), "--by", "2h", "-m", "lunch"])),
        due(&run) + 7_200
    );
    assert_eq!(project.audit(&[])[1]["comment"], "lunch");
    project.refused(
        "NOT_OFFERED",
        &[
            "extend",
            gate_id(&project.json(&["answer", gate_id(&run)])),
            "--by",
            "1h",
        ],
    );
}

#[test]
fn many_timers_drain_once_each_through_a_bounded_number_of_drivers() {
    let project = Project::new();
    project.write(
        "flow.yaml",
        format!("steps:\n- {{id: soak, gate: timer, for: 1h}}\n- id: work\n  effect: echo $PPID >> drivers; {HOLD}"),
    );
    let runs: Vec<_> = (0..20)
        .map(|_| project.json(&["run", "flow.yaml"]))
        .collect();
    project.oversleep();
    let tickers = [(); 3].map(|()| project.spawn(&["tick", "--detach"]));
    assert_eq!(tickers.map(|ticker| ticker.finish().status), [0; 3]);
    eventually("every driver to be busy", || {
        project.json(&["tick", "--detach"]);
        (project.read("drivers").lines().count() == 16).then_some(())
    });
    // The four that queue have not moved, and nobody who waits for one may take it for a crash.
    assert_eq!(project.json(&["tick"]), json!({"moved": [], "skipped": []}));
    assert_eq!(project.read("drivers").lines().count(), 16);
    project.write("go", "");
    let completed =
        || items(&project.json(&["--read-only", "runs", "--status", "completed"])).len();
    eventually("the queue to drain with no further tick", || {
        (completed() == runs.len()).then_some(())
    });
    assert_eq!(project.read("drivers").lines().count(), runs.len());
}

#[test]
fn one_damaged_run_does_not_hold_up_the_rest() {
    let project = Project::new();
    let runs = ["a", "b", "c"]
        .map(|id| project.start(&format!("steps: [{{id: {id}, gate: timer, for: 1h}}]")));
    project.oversleep();
    let damage = "UPDATE runs SET state = '{' WHERE seq = 1; DELETE FROM definitions WHERE workflow LIKE '%\"id\":\"b\"%'";
    project.database().execute_batch(damage).unwrap();
    let ticked = project.json(&["tick"]);
    assert_eq!(ticked["moved"], json!([run_id(&runs[2])]));
    assert_eq!(
        column(&ticked["skipped"], "run_id"),
        [run_id(&runs[0]), run_id(&runs[1])]
    );
    assert_eq!(
        project.json(&["gate", gate_id(&runs[1])])["status"],
        "pending"
    );
}
