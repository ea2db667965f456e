//! The ways in which a careless client destroys a wf run or answers the wrong gate.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ANA, Server};
use crate::support::{eventually, gate_id, run_id, text};
use crate::swarmkit::assert_says;

#[test]
fn a_wrong_answer_would_destroy_the_run_so_it_is_never_sent() {
    let server = Server::new();
    let (run, gate) = server.waiting("release");
    for misfit in ["{}", "7", "null", r#"{"approver": "ana", "extra": 1}"#] {
        server
            .plain
            .refused("INVALID_ANSWER", &["answer", &gate, "--value", misfit]);
    }
    assert_eq!(server.world().count("runs.resume"), 0);
    assert_eq!(
        server.plain.json(&["answer", &gate, "--value", ANA])["output"],
        json!({"approver": "ana"})
    );
    assert_eq!(
        server.answers(&run),
        json!([["approved", {"approver": "ana"}]])
    );
}

#[test]
fn several_outcomes_are_chosen_by_name() {
    let server = Server::new();
    let (run, gate) = server.waiting("triage");
    let shown = server.plain.json(&["gate", &gate]);
    assert_eq!(
        shown["answer_schema"]["properties"]["outcome"]["enum"],
        json!(["escalate", "close", "drop"])
    );
    server.plain.refused("NOT_OFFERED", &["reject", &gate]);
    for misfit in [
        r#"{"payload": {"level": 1}}"#,
        r#"{"outcome": "submitted", "payload": {"level": 1}}"#,
        r#"{"outcome": "close", "payload": {"level": "high"}}"#,
        r#"{"outcome": "close"}"#,
    ] {
        server
            .plain
            .refused("INVALID_ANSWER", &["answer", &gate, "--value", misfit]);
    }
    server.plain.json(&[
        "answer",
        &gate,
        "--value",
        r#"{"outcome": "close", "payload": {"level": 1}}"#,
    ]);
    assert_eq!(server.answers(&run), json!([["close", {"level": 1}]]));

    let (_, gate) = server.waiting("triage");
    assert_eq!(
        server
            .with("reject=Drop")
            .json(&["reject", &gate, "--value", r#"{"level": 0}"#])["status"],
        "rejected"
    );
}

#[test]
fn approving_never_guesses_at_an_outcome() {
    let server = Server::new();
    let (_, gate) = server.waiting("lopsided");
    assert_says(
        &server.plain.refused("INVALID_ANSWER", &["approve", &gate]),
        "outcome: is required",
    );
    assert!(server.plain.json(&["gate", &gate])["reject_schema"].is_null());
    assert_eq!(server.plain.json(&["reject", &gate])["status"], "rejected");
}

#[test]
fn rejecting_needs_a_valid_payload_too() {
    let server = Server::new();
    let (_, gate) = server.waiting("release");
    assert_eq!(
        server.plain.json(&["gate", &gate])["reject_schema"]["required"],
        json!(["approver"])
    );
    assert_says(
        &server.plain.refused("INVALID_ANSWER", &["reject", &gate]),
        "approver: is required",
    );
    assert_eq!(
        server.plain.json(&["reject", &gate, "--value", ANA])["status"],
        "rejected"
    );
}

#[test]
fn fields_that_the_gate_copies_are_required_although_its_schema_is_open() {
    let server = Server::new();
    for (deployment, misfit, missing, fit) in [
        ("open", "{}", "amount", r#"{"amount": 5}"#),
        (
            "parent",
            r#"{"ticket": {}}"#,
            "ticket.id",
            r#"{"ticket": {"id": 5}}"#,
        ),
    ] {
        let (_, gate) = server.waiting(deployment);
        assert_says(
            &server
                .plain
                .refused("INVALID_ANSWER", &["answer", &gate, "--value", misfit]),
            missing,
        );
        assert_eq!(
            server.plain.json(&["answer", &gate, "--value", fit])["status"],
            "completed"
        );
    }
}

#[test]
fn a_copied_value_has_to_fit_the_state_field_that_it_lands_in() {
    let server = Server::new();
    let (_, gate) = server.waiting("typed_state");
    let shown = server.plain.json(&["gate", &gate]);
    assert_eq!(
        shown["answer_schema"]["properties"]["amount"],
        json!({"type": "integer", "minimum": 1})
    );
    assert!(
        shown["notes"]
            .to_string()
            .contains("wf merges notes, labels, extra and total")
    );
    // A merged value need not meet what only the result has to: five items, a key, a least total.
    let fit = json!({"amount": 5, "owner": {"name": "ana"}, "notes": "one", "labels": ["a"], "extra": {}, "total": 1});
    for (field, misfit) in [
        ("amount", json!("5")),
        ("amount", json!(0)),
        ("owner", json!({"name": 7})),
        ("notes", json!(7)),
        ("notes", json!([7])),
        ("labels", json!("a")),
        ("extra", json!([])),
        ("total", json!("1")),
    ] {
        let mut value = fit.clone();
        value[field] = misfit;
        for verb in ["answer", "reject"] {
            assert_says(
                &server.plain.refused(
                    "INVALID_ANSWER",
                    &[verb, &gate, "--value", &value.to_string()],
                ),
                field,
            );
        }
    }
    assert_eq!(server.world().count("runs.resume"), 0);
    assert_eq!(
        server
            .plain
            .json(&["answer", &gate, "--value", &fit.to_string()])["status"],
        "completed"
    );
}

#[test]
fn a_failed_run_has_no_gate_although_its_interrupt_says_resumable() {
    let server = Server::new();
    let (run, gate) = server.waiting("release");
    assert_eq!(
        server.world().resume(&run, "approved", &json!({})).unwrap()["interrupt"]["resumable"],
        true
    );
    let shown = server.plain.json(&["show", &run]);
    assert_eq!(
        (text(&shown["status"]), &shown["gate"]),
        ("failed", &Value::Null)
    );
    server
        .plain
        .refused("STALE_GATE", &["answer", &gate, "--value", ANA]);
}

#[test]
fn a_repeated_answer_never_reaches_the_next_gate_by_id_or_by_prefix() {
    let server = Server::new();
    let (run, gate) = server.waiting("loop");
    assert_ne!(
        gate_id(&server.plain.json(&["answer", &gate[..6], "--value", ANA])),
        gate
    );
    server
        .plain
        .refused("STALE_GATE", &["answer", &gate, "--value", ANA]);
    for prefix in [&gate[..6], &run] {
        server
            .plain
            .refused("NOT_FOUND", &["answer", prefix, "--value", ANA]);
    }
    assert_eq!(server.world().count("runs.resume"), 1);
}

#[test]
fn a_run_reads_running_while_it_resumes_and_takes_no_second_answer() {
    let server = Server::new();
    let (run, gate) = server.waiting("loop");
    server.world().stalled = true;
    let first = server.plain.spawn(&["answer", &gate, "--value", ANA]);
    eventually("the resume", || {
        (server.world().count("runs.resume") == 1).then_some(())
    });
    assert_eq!(server.plain.json(&["show", &run])["status"], "running");
    assert_eq!(server.plain.json(&["gates"]), json!([]));
    server
        .plain
        .refused("STALE_GATE", &["answer", &gate, "--value", ANA]);
    server.world().stalled = false;
    assert_eq!(
        (first.finish().status, server.world().count("runs.resume")),
        (0, 1)
    );
}

#[test]
fn an_unconfirmed_answer_bars_a_repeat_until_someone_reopens_the_gate() {
    let server = Server::new();
    let (run, gate) = server.waiting("loop");
    server.world().stalled = true;
    let sender = server.plain.spawn(&["answer", &gate, "--value", ANA]);
    eventually("the resume", || {
        (server.world().count("runs.resume") == 1).then_some(())
    });
    sender.signal(Signal::KILL);
    sender.finish();
    server
        .plain
        .refused("UNCONFIRMED", &["answer", &gate, "--value", ANA]);
    assert_eq!(
        server.plain.json(&["runs", "--attention"])[0]["attention"]["reason"],
        "stuck"
    );
    assert_eq!(
        server.plain.json(&["retry", &run])["gate"]["actions"]["answer"]["offered"],
        true
    );
    assert_eq!(server.world().count("runs.resume"), 1);
}

#[test]
fn a_resume_that_times_out_is_unconfirmed_and_sent_once() {
    let server = Server::new();
    let ((run, gate), project) = (server.waiting("loop"), server.with("timeout=2s"));
    server.world().stalled = true;
    // On a busy machine one of the reads before it may time out instead.
    eventually("the resume to time out", || {
        (project
            .run(&["--json", "answer", &gate, "--value", ANA])
            .json()["error"]["code"]
            == "UNCONFIRMED")
            .then_some(())
    });
    eventually("attention", || {
        project
            .run(&["show", &run])
            .stdout
            .contains("never confirmed")
            .then_some(())
    });
    assert_eq!(server.world().count("runs.resume"), 1);
}

#[test]
fn a_blocked_resume_shows_in_attention_and_may_be_answered_again() {
    let server = Server::new();
    let (run, gate) = server.waiting("release");
    server.world().source_missing = true;
    assert_says(
        &server
            .plain
            .refused("BLOCKED", &["answer", &gate, "--value", ANA]),
        "local.ship is gone: bind it",
    );
    server
        .plain
        .refused("BLOCKED", &["reject", &gate, "--value", ANA]);

    server.world().source_missing = false;
    let held = &server.plain.json(&["runs", "--attention"])[0];
    assert_eq!(
        (run_id(held), text(&held["attention"]["reason"])),
        (run.as_str(), "blocked")
    );
    assert_eq!(
        server.plain.json(&["answer", &gate, "--value", ANA])["status"],
        "completed"
    );
}

#[test]
fn a_start_that_fails_inside_its_result_is_not_called_a_success() {
    let server = Server::new();
    let run = server.start("release");
    assert_eq!(
        server.plain.json(&["rerun", &run, "--params", "{}"])["error"],
        "bad input"
    );
    server.world().source_missing = true;
    assert_says(
        &server
            .plain
            .refused("BLOCKED", &["rerun", &run, "--params", "{}"]),
        "source_missing",
    );
}

#[test]
fn an_unknown_input_must_be_given_and_lineage_is_kept_on_our_side() {
    let server = Server::new();
    let (run, gate) = server.waiting("release");
    let rejected = server
        .plain
        .json(&["reject", &gate, "--value", ANA, "-m", "too soon"]);
    assert_eq!(
        (
            &rejected["params"],
            &rejected["actions"]["rerun"]["offered"]
        ),
        (&Value::Null, &json!(true))
    );
    assert_says(
        &server.plain.refused("INVALID_PARAMS", &["rerun", &run]),
        "--params",
    );
    let second = server
        .plain
        .json(&["rerun", &run, "--params", r#"{"service": "mail"}"#]);
    assert_eq!(
        (text(&second["parent_job_id"]), text(&second["critique"])),
        (run.as_str(), "too soon")
    );
    let third = server.plain.json(&[
        "show",
        run_id(&server.plain.json(&["rerun", run_id(&second)])),
    ]);
    assert_eq!(
        (&third["attempt"], &third["params"]),
        (&json!(3), &json!({"service": "mail"}))
    );
}

#[test]
fn a_trace_is_read_in_bounded_pages_and_never_refreshes_the_run() {
    let server = Server::new();
    let run = server.start("loop");
    (0..249).for_each(|_| {
        drop(
            server
                .world()
                .resume(&run, "approved", &json!({"approver": "ana"})),
        )
    });
    assert_eq!(
        server
            .plain
            .json(&["trace", &run])
            .as_array()
            .unwrap()
            .len(),
        250
    );
    let tail = server
        .plain
        .json(&["trace", &run, "--start", "249", "--limit", "5"]);
    assert_eq!(
        (&tail[0]["index"], text(&tail[0]["kind"]), &tail[1]),
        (&json!(249), "decision", &Value::Null)
    );
    assert_eq!(server.plain.json(&["show", &run])["status"], "waiting");
}

#[test]
fn no_run_vanishes_when_another_is_answered_between_two_pages() {
    let server = Server::new();
    let mut newest = (0..150)
        .map(|_| server.start("release"))
        .collect::<Vec<_>>()
        .pop();
    server.world().hook = Some(Box::new(move |world, call| {
        if let Some(run) = newest.take_if(|_| call["params"]["cursor"].is_string()) {
            world
                .resume(&run, "approved", &json!({"approver": "ana"}))
                .unwrap();
        }
    }));
    assert_eq!(server.plain.json(&["gates"]).as_array().unwrap().len(), 149);
}

#[test]
fn each_list_parses_every_run_so_as_few_are_made_as_will_do() {
    let server = Server::new();
    let ids: Vec<_> = (0..520).map(|_| server.start("release")).collect();
    let runs = server.plain.json(&["runs"]);
    assert!(runs.as_array().unwrap().iter().rev().map(run_id).eq(&ids));
    let world = server.world();
    assert_eq!(
        [
            world.count("runs.list"),
            world.count("runs.inspect"),
            world.count("artifacts.inspect")
        ],
        [6, 520, 1]
    );
}
