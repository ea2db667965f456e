//! Answering, rejecting and cancelling.

use rustix::process::Signal;
use serde_json::json;

use super::{HOLD, ONE_GATE, column, items, mentions, pid_in, wait_for_death};
use crate::support::{Project, eventually, gate_id, run_id, text};

const WINDOW: &str = "
steps:
  - id: review
    gate: approval
    answer: {type: object, required: [window], properties: {window: {enum: [now, tonight]}}}
output: '{{ steps.review.window }}'";

#[test]
fn of_many_deciders_one_wins_and_the_next_step_runs_once() {
    let project = Project::new();
    let run = project.start(
        "steps: [{id: review, gate: approval, on_reject: tell},
                 {id: ship, effect: echo answer >> log, next: completed},
                 {id: tell, effect: echo reject >> log, next: rejected}]",
    );
    let ballots: Vec<_> = (0..12)
        .map(|n| {
            (
                format!("person{n}"),
                if n % 3 == 2 { "reject" } else { "answer" },
            )
        })
        .collect();
    let racers: Vec<_> = ballots
        .iter()
        .map(|(name, verb)| project.by(name).spawn(&["--json", verb, gate_id(&run)]))
        .collect();
    let results = ballots
        .iter()
        .zip(racers.into_iter().map(|racer| racer.finish()));
    let (won, lost): (Vec<_>, Vec<_>) = results.partition(|(_, ran)| ran.status == 0);
    let [((winner, verb), _)] = &won[..] else {
        panic!("{} won", won.len())
    };
    for (_, ran) in lost {
        assert_eq!(ran.json()["error"]["code"], "STALE_GATE");
        assert!(
            text(&ran.json()["error"]["message"]).ends_with(&format!("by {winner}")),
            "{}",
            ran.stdout
        );
    }
    assert_eq!(project.read("log"), format!("{verb}\n"));
    assert_eq!(
        column(&project.json(&["gate", gate_id(&run)])["resolutions"], "by"),
        [winner]
    );
    eventually("the lock file to go", || {
        project.stored("locks").is_empty().then_some(())
    });
}

#[test]
fn a_used_gate_id_never_opens_the_next_gate_even_in_a_loop() {
    let project = Project::new();
    let first = project
        .start("steps: [{id: one, gate: approval, on_reject: one}, {id: two, gate: approval}]");
    let again = project.json(&["reject", gate_id(&first)]);
    assert_eq!(again["gate"]["step"], "one");
    mentions(
        &project.refused("STALE_GATE", &["answer", gate_id(&first)])["message"],
        "rejected by alice",
    );
    let second = project.json(&["answer", gate_id(&again)]);
    for used in [gate_id(&first), gate_id(&again), &gate_id(&again)[..8]] {
        project.refused("STALE_GATE", &["answer", used]);
    }
    mentions(
        &project.refused("NOT_FOUND", &["answer", run_id(&first)])["hint"],
        "That is a run",
    );
    assert_eq!(
        project.json(&["show", run_id(&first)])["gate"],
        second["gate"]
    );
}

#[test]
fn a_wrong_answer_names_the_field_and_records_nothing() {
    let project = Project::new();
    let run = project.start(WINDOW);
    for value in [
        &["--value", r#"{"window": "never"}"#][..],
        &["--value", "{}"],
        &[],
    ] {
        let error = project.refused(
            "INVALID_ANSWER",
            &[&["answer", gate_id(&run)], value].concat(),
        );
        mentions(&error["message"], "window");
        assert_eq!(error["problems"][0]["field"], "/window");
    }
    mentions(
        &project.refused(
            "INVALID_ANSWER",
            &["answer", gate_id(&run), "--value", "now"],
        )["message"],
        "not JSON",
    );
    assert_eq!(project.json(&["show", run_id(&run)]), run);
    assert_eq!(
        project.json(&["approve", gate_id(&run), "--value", r#"{"window": "now"}"#])["output"],
        "now"
    );
}

#[test]
fn with_no_schema_an_approval_takes_no_value_and_other_gates_take_any() {
    let project = Project::new();
    project.refused(
        "INVALID_ANSWER",
        &[
            "answer",
            gate_id(&project.start(ONE_GATE)),
            "--value",
            "true",
        ],
    );
    for kind in ["input", "agent", "timer, for: 1h"] {
        let run = project.start(&format!(
            "steps: [{{id: g, gate: {kind}}}]\noutput: '{{{{ steps.g }}}}'"
        ));
        assert_eq!(
            project.json(&["answer", gate_id(&run), "--value", "[-1, null]"])["output"],
            json!([-1, null])
        );
    }
}

#[test]
fn cancelling_at_any_kind_of_gate_runs_nothing_further() {
    let project = Project::new();
    for kind in ["approval, timeout: 1h", "input", "agent", "timer, for: 1h"] {
        let run = project.start(&format!(
            "steps: [{{id: g, gate: {kind}, on_reject: next, on_failure: next}}, {{id: next, effect: echo ran >> log}}]"
        ));
        let cancelled = project
            .by("bob")
            .json(&["cancel", run_id(&run), "-m", "wrong branch"]);
        assert_eq!(
            (&cancelled["status"], &cancelled["gate"]),
            (&json!("cancelled"), &json!(null))
        );
        mentions(
            &project.refused("STALE_GATE", &["answer", gate_id(&run)])["message"],
            "cancelled by bob",
        );
        project.refused("NOT_OFFERED", &["cancel", run_id(&run)]);
    }
    assert_eq!(project.json(&["tick"]), json!({"moved": [], "skipped": []}));
    assert_eq!(
        (project.read("log").as_str(), project.json(&["gates"])),
        ("", json!([]))
    );
}

#[test]
fn cancelling_stops_the_whole_process_group_even_if_it_ignores_term() {
    let project = Project::new();
    let id = project.launch(
        "steps:
           - id: deploy
             effect: trap '' TERM; (UNTIL_GO) & echo $! > child; echo $$ > parent; wait
             on_failure: later
           - {id: later, effect: echo ran >> log}",
    );
    let processes = [
        pid_in(&project, "child"),
        pid_in(&project, "parent"),
        pid_in(&project, "driver"),
    ];
    let run = project.json(&["cancel", &id]);
    processes.into_iter().for_each(wait_for_death);
    mentions(&run["error"], "may also have happened");
    assert_eq!(
        run["effects"],
        json!([{"step": "deploy", "certain": false}])
    );
    assert_eq!(
        (
            text(&project.stopped(&id)["status"]),
            project.read("log").as_str()
        ),
        ("cancelled", "")
    );
}

#[test]
fn interrupting_or_killing_a_waiting_command_leaves_its_run_alone() {
    use std::os::unix::process::CommandExt;
    for signal in [Signal::INT, Signal::HUP, Signal::KILL] {
        let project = Project::new();
        project.write(
            "flow.yaml",
            format!("steps:\n- id: deploy\n  effect: {HOLD}; echo done >> log"),
        );
        let mut command = project
            .command(&["run", "flow.yaml"])
            .process_group(0)
            .spawn()
            .unwrap();
        pid_in(&project, "driver");
        // A terminal signals the whole foreground group.
        rustix::process::kill_process_group(rustix::process::Pid::from_child(&command), signal)
            .unwrap();
        if signal != Signal::KILL {
            // The tests themselves may have been started with the signal ignored.
            command.kill().unwrap();
        }
        command.wait().unwrap();
        project.write("go", "");
        let id = column(&project.json(&["--read-only", "runs"]), "run_id").concat();
        eventually("the run to complete", || {
            (project.peek(&id)["status"] == "completed").then_some(())
        });
        assert_eq!(project.read("log"), "done\n");
    }
}

#[test]
fn the_audit_keeps_who_decided_what_and_the_digests_shown() {
    let project = Project::new();
    project.write("plan.txt", "abc");
    let run =
        project.start(&WINDOW.replace("gate: approval", "gate: approval\n    artifacts: plan.txt"));
    project.by("bob").json(&[
        "answer",
        gate_id(&run),
        "--value",
        r#"{"window": "now"}"#,
        "--comment",
        "small",
    ]);
    project.start(ONE_GATE);
    assert_eq!(
        column(&project.audit(&[]), "kind"),
        ["run_started", "decision", "run_started"]
    );
    let lines = project.audit(&[run_id(&run)]);
    let [_, line] = items(&lines) else {
        panic!("{lines}")
    };
    let digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let expected = json!({
        "run_id": run_id(&run), "gate_id": gate_id(&run), "by": "bob", "actor": "person", "verified": false,
        "decision": "approve", "value": {"window": "now"}, "comment": "small",
        "artifacts": [{"name": "plan.txt", "digest": digest}],
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&line[key], value, "{key}"));
    assert!(text(&line["at"]).parse::<jiff::Timestamp>().is_ok() && line["os_user"].is_string());
}
