//! Who may decide a gate, and what their votes add up to.

use serde_json::json;

use super::host::Do::*;
use super::host::*;
use crate::machine::Input;
use crate::model::{Actor, Code, Decision, EventKind, GateId, ValueKey, Vote, Who, digest, limits};

const TWO_ROLES: &str = "steps:
  - id: review
    gate: approval
    artifacts: [plan]
    timeout: 1h
    policy: {roles: [engineering, security], exclude_author: true}
  - {id: ship, effect: ship, with: '{{ gates.review }}'}";

const FORM: &str = "steps:
  - id: size
    gate: input
    answer: {type: number}
    policy: {quorum: 2, exclude_author: true}
output: '{{ steps.size }}'";

#[test]
fn a_gate_passes_only_when_its_policy_is_met() {
    check_paths(
        TWO_ROLES,
        &[
            (&[Approve("alice")], "review => waiting"),
            (&[Approve("alice"), Approve("bob")], "review => waiting"),
            (
                &[Approve("alice"), Approve("sam")],
                "review ship => running",
            ),
            (&[Approve("alice"), Reject("sam")], "review => rejected"),
            (&[Approve("alice"), Reject("alice")], "review => rejected"),
            (&[Approve("alice"), Wait("1h")], "review => rejected"),
        ],
    );
    let host = Host::start(TWO_ROLES).after(&[Approve("alice"), Approve("sam")]);
    let summary = &host.call().input.with;
    assert_eq!(
        json!([summary["status"], summary["by"], summary["approvers"]]),
        json!(["approved", "sam", ["alice", "sam"]])
    );
}

#[test]
fn a_vote_that_may_not_count_changes_nothing() {
    let mut host = Host::start(TWO_ROLES).after(&[Approve("alice")]);
    let events = host.events.len();
    for (vote, refusal) in [
        (
            Approve("Alice"),
            "ALREADY_VOTED: Alice has already approved this gate",
        ),
        (
            Approve("eve"),
            "NOT_ALLOWED: eve is not in engineering or security",
        ),
        (
            Reject("eve"),
            "NOT_ALLOWED: eve is not in engineering or security",
        ),
        (
            Reject("carol"),
            "NOT_ALLOWED: carol is this run's author, and the policy excludes the author",
        ),
        (
            Answer("sam", json!(1)),
            "INVALID_ANSWER: this approval takes no value",
        ),
    ] {
        assert_eq!(host.refusal(vote), refusal);
    }
    let sam = &person("sam");
    let seen = Some("1".into());
    let comment = Some("x".repeat(limits::COMMENT_BYTES + 1));
    for (vote, code) in [
        (
            Vote {
                seen,
                ..Vote::default()
            },
            Code::StaleGate,
        ),
        (
            Vote {
                comment,
                ..Vote::default()
            },
            Code::TooLarge,
        ),
    ] {
        assert_eq!(
            host.vote(sam, Decision::Approve, vote).unwrap_err().code,
            code
        );
    }
    let on_another_gate = Input::Vote {
        who: sam,
        decision: Decision::Approve,
        vote: Vote {
            gate: GateId("another".into()),
            ..Vote::default()
        },
        answer: Ok(json!(null)),
        files: &host.files(),
    };
    assert_eq!(
        host.send(on_another_gate).unwrap_err().code,
        Code::StaleGate
    );
    assert_eq!(host.events.len(), events);
}

#[test]
fn a_late_vote_loses_to_the_clock_even_before_a_tick() {
    for voter in ["sam", "eve"] {
        let mut host = Host::start(TWO_ROLES).after(&[Approve("alice")]);
        host.pass_time("1h");
        assert_eq!(
            host.refusal(Approve(voter)),
            "STALE_GATE: this gate timed out: the clock decided it"
        );
        assert_eq!(host.path(), "review => rejected");
    }
}

#[test]
fn all_of_a_gates_votes_are_for_one_answer() {
    let one = || Answer("alice", json!(1));
    let host = Host::start(FORM).after(&[one(), Answer("bob", json!(1.0))]);
    assert_eq!(host.output().to_string(), "1.0");

    let host = Host::start(FORM).after(&[one(), Answer("bob", json!(2))]);
    assert_eq!(host.path(), "size => waiting");
    assert_eq!(
        host.texts(EventKind::VotesVoided),
        ["the approval by alice no longer counts: bob approved a different value"]
    );
    assert_eq!(host.gate().voided[0].by, "alice");
    assert_eq!(*host.after(&[Answer("alice", json!(2))]).output(), json!(2));

    let refusal = Host::start(FORM).refusal(Answer("bob", json!("big")));
    assert!(refusal.starts_with("INVALID_ANSWER"), "{refusal}");
}

#[test]
fn a_decision_is_recorded_with_what_was_judged() {
    let mut host = Host::start(&format!("pins: [ship.sh]\n{TWO_ROLES}"));
    let commented = |comment: &str| Vote {
        comment: Some(comment.into()),
        ..Vote::default()
    };
    host.vote(&person("bob"), Decision::Approve, commented(" "))
        .unwrap();
    let record = json!({
        "actor": "person",
        "verified": false,
        "gate_id": "gate0",
        "title": "release: review",
        "decision": "approve",
        "value": null,
        "comment": null,
        "roles": ["engineering"],
        "artifacts": [{"name": "plan", "digest": digest("old plan")}],
        "pins": [{"name": "ship.sh", "digest": digest("old script")}],
        "gate_status": "pending",
    });
    assert_eq!(
        host.data(EventKind::Decision).to_string(),
        record.to_string()
    );
    host.vote(&person("sam"), Decision::Reject, commented("too big"))
        .unwrap();
    assert_eq!(host.run.rejection.as_deref(), Some("too big"));
    assert!(host.passed.is_empty());
    assert!(!host.values.contains_key(&ValueKey::Step("review".into())));
}

#[test]
fn assistants_and_agents_decide_only_the_gates_that_are_for_them() {
    for (gate, assistant_may, agent_may) in [
        ("approval", false, false),
        ("timer, for: 1h", false, false),
        ("input", true, false),
        ("agent", true, true),
        ("agent, policy: {roles: [engineering]}", false, false),
    ] {
        for (actor, may) in [
            (Actor::Assistant, assistant_may),
            (Actor::Agent, agent_may),
            (Actor::Clock, false),
        ] {
            let mut host = Host::start(&format!("steps: [{{id: it, gate: {gate}}}]"));
            let voted = host.vote(&Who::new("alice", actor), Decision::Reject, Vote::default());
            let expected = if may { Ok(()) } else { Err(Code::NotAllowed) };
            assert_eq!(
                voted.map_err(|refusal| refusal.code),
                expected,
                "{actor} at {gate}"
            );
        }
    }
}

#[test]
fn a_model_is_not_recorded_as_having_seen_artifacts() {
    let mut host = Host::start("steps: [{id: it, gate: agent, artifacts: [plan]}]");
    let who = Who::new("triage", Actor::Agent);
    host.vote(&who, Decision::Approve, Vote::default()).unwrap();
    let data = host.data(EventKind::Decision);
    assert_eq!(data["artifacts"], json!([]));
    assert_eq!(data["unseen_artifacts"][0]["name"], "plan");
}

#[test]
fn an_input_gate_with_no_schema_takes_any_value() {
    let host = Host::start("steps: [{id: it, gate: input}]\noutput: '{{ steps.it }}'");
    assert_eq!(
        *host.after(&[Answer("bob", json!([1]))]).output(),
        json!([1])
    );
}

#[test]
fn the_clock_holds_no_role_even_if_a_person_has_its_name() {
    let mut workflow = parse(TWO_ROLES);
    workflow
        .roles
        .insert("security".into(), vec!["clock".into()]);
    let host = Host::new(workflow).started().after(&[Wait("1h")]);
    assert_eq!(host.data(EventKind::Decision)["roles"], json!([]));
}
