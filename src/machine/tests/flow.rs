//! Which step follows which.

use serde_json::json;

use super::host::Do::*;
use super::host::*;
use crate::machine::{Input, Next};
use crate::model::{EventKind, Stop, Time, limits};

const RELEASE: &str = "steps:
  - {id: plan, pure: plan, on_failure: tell}
  - {id: review, gate: approval, timeout: 1h, on_reject: tell, on_timeout: failed}
  - {id: soak, gate: timer, for: 10m}
  - {id: ship, effect: ship, next: completed}
  - {id: tell, effect: tell, env: {WHY: '{{ run.error }}'}, next: rejected}
output: '{{ steps.ship }}'";

#[test]
fn each_outcome_leads_where_the_workflow_says() {
    let yes = || Approve("bob");
    check_paths(
        RELEASE,
        &[
            (&[], "plan => running"),
            (&[OK], "plan review => waiting"),
            (&[Exit(1), OK], "plan tell => rejected"),
            (&[Exit(1), Exit(1)], "plan tell => failed"),
            (&[OK, Wait("59m")], "plan review => waiting"),
            (&[OK, Wait("1h")], "plan review => failed"),
            (&[OK, Reject("bob"), OK], "plan review tell => rejected"),
            (&[OK, yes(), Wait("9m")], "plan review soak => waiting"),
            (&[OK, yes(), yes()], "plan review soak ship => running"),
            (
                &[OK, yes(), Wait("10m"), OK],
                "plan review soak ship => completed",
            ),
            (&[Cancel], "plan => cancelled"),
            (&[OK, Cancel], "plan review => cancelled"),
        ],
    );
}

#[test]
fn a_route_picks_among_the_declared_steps() {
    let yaml = "steps:
  - {id: test, pure: test, route: '{{ steps.test }}', routes: {red: fix, green: completed, bad: failed}}
  - {id: fix, pure: fix, next: test}";
    check_paths(
        yaml,
        &[
            (&[Print("green")], "test => completed"),
            (
                &[Print(" red"), OK, Print("green")],
                "test fix test => completed",
            ),
            (&[Exit(1)], "test => failed"),
        ],
    );
    for (printed, error) in [
        ("bad", "step test led to `failed`"),
        (
            "blue",
            "step test: its route is `blue`, but it declares only bad, green and red",
        ),
    ] {
        assert_eq!(Host::start(yaml).after(&[Print(printed)]).error(), error);
    }
}

#[test]
fn a_run_starts_under_its_starters_name_and_ends_with_its_output() {
    let mut host = Host::new(parse(RELEASE));
    host.now = Time(5);
    let script = [OK, Approve("bob"), Wait("10m"), Print("[1]")];
    let host = host.started().after(&script);
    let run = &host.run;
    assert_eq!(
        json!([run.workflow, run.started_by, run.attempt, run.started_at.0]),
        json!(["release", "carol", 1, 5])
    );
    assert_eq!(host.texts(EventKind::RunStarted), ["started by carol"]);
    assert_eq!(*host.output(), json!([1]));
    assert_eq!(host.passed, ["review", "soak"]);
    assert!(matches!(host.next, Next::End));
}

#[test]
fn a_failure_is_told_to_later_steps_and_forgotten_once_its_step_succeeds() {
    let host = Host::start(RELEASE).after(&[Exit(3)]);
    let why = "step plan exited with status 3";
    assert_eq!(host.call().input.env, [("WHY".into(), why.into())]);
    let failure = host.run.failure.as_ref().unwrap();
    assert_eq!((failure.exit_status, &*failure.log), (Some(3), "its log"));

    let yaml = "steps:
  - {id: test, pure: test, on_failure: fix, next: look}
  - {id: fix, pure: fix, next: test}
  - {id: look, pure: look, with: ['{{ run.error }}']}";
    let host = Host::start(yaml).after(&[Exit(1), OK]);
    assert_eq!(host.error(), "step test exited with status 1");
    let host = host.after(&[OK]);
    assert_eq!((host.error(), &host.run.failure), ("", &None));
    assert_eq!(host.call().input.with, json!([null]));
}

#[test]
fn a_step_with_no_result_does_not_show_its_earlier_one() {
    let yaml = "steps:
  - {id: test, pure: test, on_failure: look, next: look}
  - {id: look, pure: look, with: '{{ steps.test | default(0) }}', next: test, on_failure: completed}";
    let host = Host::start(yaml).after(&[Print("7")]);
    assert_eq!(host.call().input.with, json!(7));
    assert_eq!(host.after(&[OK, Exit(1)]).call().input.with, json!(0));
}

#[test]
fn a_run_may_take_so_many_steps_and_no_more() {
    for (taken, path) in [(2, "plan review => waiting"), (1, "plan => failed")] {
        let mut host = Host::new(parse(RELEASE));
        host.run.steps_taken = limits::RUN_STEPS - taken;
        let host = host.started().after(&[OK]);
        assert_eq!(host.path(), path);
        assert_eq!(host.error().starts_with("TOO_LARGE: this run"), taken == 1);
    }
}

#[test]
fn a_template_that_cannot_be_expanded_fails_its_step_or_the_run() {
    for (rest, error) in [
        (
            "  - {id: b, pure: b, with: '{{ steps.a + 1 }}'}",
            "step b cannot be given its input: ",
        ),
        (
            "  - {id: b, gate: timer, for: '{{ steps.a }}'}",
            "step b cannot open its gate: ",
        ),
        (
            "  - {id: b, gate: approval, artifacts: [gone]}",
            "step b cannot copy artifact `gone`: no such file",
        ),
        ("output: '{{ steps.a + 1 }}'", "the output cannot be made: "),
    ] {
        let host = Host::start(&format!("steps:\n  - {{id: a, pure: a}}\n{rest}")).after(&[OK]);
        assert_eq!(host.path(), "a => failed");
        assert!(host.error().starts_with(error), "{}", host.error());
    }
}

#[test]
fn a_gate_says_what_each_decision_leads_to() {
    let host = Host::start(RELEASE).after(&[OK]);
    let then = host.content().then.as_ref().unwrap();
    assert_eq!(then.commands(true), ["ship"]);
    assert_eq!(then.commands(false), ["tell"]);
    assert_eq!(host.gate().summary.runs_next, "ship");
    assert_eq!(host.gate().title, "release: review");
    let due = |host: &Host| json!(host.gate().due);
    assert_eq!(
        due(&host),
        json!({"at": "1970-01-01T01:00:00Z", "action": "timeout", "then": "failed"})
    );
    assert_eq!(
        due(&host.after(&[Approve("bob")])),
        json!({"at": "1970-01-01T00:10:00Z", "action": "wake", "then": "ship"})
    );

    let branch = || Stop::Branch {
        to: vec!["completed".into(), "review".into()],
    };
    let gate = |step: &str| Stop::Gate { step: step.into() };
    let routed = "route: '{{ run.attempt }}', routes: {1: completed, 2: review}";
    for (review, second, stop) in [
        ("next: second", "gate: approval".into(), gate("second")),
        (
            "next: second",
            format!("gate: timer, for: 1h, {routed}"),
            gate("second"),
        ),
        ("next: second", format!("pure: p, {routed}"), branch()),
        (
            "next: second",
            "pure: p, next: second, on_failure: completed".into(),
            Stop::Loop {
                step: "second".into(),
            },
        ),
        (routed, "pure: p".into(), branch()),
    ] {
        let host = Host::start(&format!(
            "steps: [{{id: review, gate: approval, on_reject: second, {review}}}, {{id: second, {second}}}]"
        ));
        assert_eq!(host.content().then.as_ref().unwrap().after_approve, stop);
    }
}

#[test]
fn a_run_that_a_trigger_could_not_start_is_stuck_until_it_starts_or_is_replaced() {
    let who = &person("carol");
    let stuck = || {
        let mut host = Host::new(parse(RELEASE));
        host.run.trigger = Some("cron".into());
        let detail = "no file".into();
        host.send(Input::CouldNotStart { who, detail }).unwrap();
        host
    };
    let start_again = || Input::StartAgain { who, comment: None };
    let mut host = stuck();
    assert_eq!(host.path(), " => stuck");
    assert_eq!(host.texts(EventKind::RunStarted), ["triggered by cron"]);
    assert_eq!(host.offered(), "cancel retry");
    host.send(start_again()).unwrap();
    host.send(Input::SlotReplaced { who }).unwrap();
    assert_eq!(host.path(), "plan => running");

    let mut host = stuck();
    host.send(Input::SlotReplaced { who }).unwrap();
    assert_eq!(host.path(), " => cancelled");
    let refusal = host.send(start_again()).unwrap_err();
    assert_eq!(refusal.message, "this run is no longer stuck");
}

#[test]
fn a_gate_says_when_it_opened_and_what_is_missing_and_has_a_bounded_title() {
    let host = Host::start(
        "steps:
  - {id: plan, pure: plan}
  - {id: review, gate: approval, title: '{{ steps.plan }}', with: {risk: '{{ steps.plan.risk }}'}}",
    );
    let mut host = host.after(&[Wait("1s")]);
    // An accent takes two bytes and no room, so 4,000 bytes are reached before 500 cells.
    let title = format!("ab{}", "\u{301}".repeat(3_000));
    host.end_command(exited(0, &title)).unwrap();
    assert_eq!(host.gate().title, format!("{}…", &title[..4_000]));
    assert_eq!(host.gate().opened_at, Time(1_000));
    assert_eq!(host.content().absent, ["risk"]);
}

#[test]
fn a_value_past_the_limit_is_given_to_no_step() {
    let mut host = Host::start(
        "steps: [{id: a, pure: a}, {id: b, pure: b, with: ['{{ steps.a }}', '{{ steps.a }}']}]",
    );
    let half = "x".repeat(limits::VALUE_BYTES / 2);
    host.end_command(exited(0, &half)).unwrap();
    assert_eq!(
        host.error(),
        "step b cannot be given its input: TOO_LARGE: the result is past the limit of 4 MiB"
    );
}
