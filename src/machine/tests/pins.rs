//! What is approved is what runs: changed files hold a run, and a repin asks again.

use serde_json::json;

use super::host::Do::*;
use super::host::*;
use crate::machine::{Input, preview};
use crate::model::schema::MASK;
use crate::model::{Code, EventKind, GateKind, digest};

const RELEASE: &str = "pins: [ship.sh]
steps:
  - {id: review, gate: approval, artifacts: [plan], policy: {roles: [engineering]}, on_reject: tell}
  - {id: build, pure: build}
  - {id: go, gate: approval}
  - {id: stage, effect: stage}
  - {id: promote, gate: approval}
  - {id: ship, effect: ship, next: completed}
  - {id: tell, effect: tell, next: rejected}";

const YES: Do = Approve("bob");
const NO: Do = Reject("bob");
const TICK: Do = Wait("1s");
const NEW_PLAN: Do = Write("plan", "new plan");
const OLD_PLAN: Do = Write("plan", "old plan");
const NEW_SCRIPT: Do = Write("ship.sh", "new script");
const OLD_SCRIPT: Do = Write("ship.sh", "old script");

#[test]
fn a_file_is_held_to_its_approval_until_the_first_effect() {
    check_paths(
        RELEASE,
        &[
            (&[NEW_PLAN, TICK], "review => blocked"),
            (&[NEW_PLAN, TICK, OLD_PLAN, YES], "review build => running"),
            (&[YES, OK, NEW_PLAN, TICK], "review build go => blocked"),
            (&[YES, NEW_SCRIPT, OK], "review build => blocked"),
            (
                &[YES, NEW_SCRIPT, OK, OLD_SCRIPT, TICK],
                "review build go => waiting",
            ),
            // A step of the run itself may change it.
            (
                &[YES, NEW_PLAN, OK, YES],
                "review build go stage => running",
            ),
            (
                &[YES, OK, YES, OK, NEW_PLAN, YES],
                "review build go stage promote ship => running",
            ),
            (&[NO, NEW_PLAN, OK], "review tell => rejected"),
        ],
    );
    let host = Host::start(RELEASE).after(&[YES, NEW_PLAN, OK]);
    assert_eq!(host.data(EventKind::Unpinned), json!({"files": ["plan"]}));
    let host = Host::start(RELEASE).after(&[YES, OK]);
    assert!(host.texts(EventKind::Unpinned).is_empty());
}

#[test]
fn the_pins_are_checked_before_each_effect_that_an_approval_covers() {
    let yaml = |first: &str| {
        format!(
            "pins: [ship.sh]\nsteps: [{{id: a, {first}}}, {{id: b, pure: b}}, {{id: c, pure: c}}, {{id: d, effect: d}}]"
        )
    };
    check_paths(
        &yaml("gate: approval"),
        &[(&[YES, NEW_SCRIPT, OK, OK], "a b c => blocked")],
    );
    check_paths(
        &yaml("pure: a"),
        &[(&[OK, NEW_SCRIPT, OK, OK], "a b c d => running")],
    );
    check_paths(
        &yaml("gate: timer, for: 1s"),
        &[(&[TICK, NEW_SCRIPT, OK, OK], "a b c d => running")],
    );
}

#[test]
fn a_hold_says_what_changed_and_is_recorded_once() {
    let mut host = Host::start(RELEASE).after(&[YES, OK, NEW_PLAN, TICK, TICK]);
    let changed = "plan has changed since it was approved, so the gate cannot be decided";
    assert_eq!(host.refusal(NO), format!("BLOCKED: {changed}"));
    assert_eq!(host.run.attention.as_ref().unwrap().asks_again, ["review"]);
    let host = host.after(&[Write("plan", "newer"), TICK, Remove("ship.sh"), TICK]);
    let both = "ship.sh is missing and plan has changed since it was pinned, so the gate cannot be decided";
    assert_eq!(host.texts(EventKind::Attention), [changed, changed, both]);
}

#[test]
fn a_repin_at_a_waiting_gate_voids_its_votes_and_shows_the_new_file() {
    let yaml = "steps: [{id: review, gate: approval, artifacts: [plan], policy: {quorum: 2}}]";
    let mut host = Host::start(yaml).after(&[YES, NEW_PLAN, TICK]);
    let seen = host.run.attention.clone().unwrap().revision;
    assert_eq!(host.repin(Some("older")).unwrap_err().code, Code::StaleGate);
    host.repin(Some(&seen)).unwrap();
    let gate = host.gate();
    assert_eq!(gate.artifacts[0].digest, digest("new plan"));
    assert_eq!(
        (
            gate.revision,
            gate.summary.repinned,
            gate.approvers().count()
        ),
        (1, true, 0)
    );
    assert_eq!(
        host.content().repinned[0].describe(),
        "olga repinned plan while this gate waited"
    );
    assert_eq!(
        host.data(EventKind::Repinned)["files"],
        json!([{"path": "plan", "from": digest("old plan"), "to": digest("new plan")}])
    );
    assert_eq!(host.after(&[YES]).path(), "review => waiting");
}

#[test]
fn a_repin_goes_back_to_the_gate_that_approved_unless_that_would_repeat_an_effect() {
    check_paths(
        RELEASE,
        &[
            (
                &[YES, OK, NEW_PLAN, Repin],
                "review build go review => waiting",
            ),
            (
                &[YES, OK, NEW_PLAN, Repin, YES, OK, YES],
                "review build go review build go stage => running",
            ),
            (
                &[YES, OK, NEW_PLAN, Repin, NO],
                "review build go review => blocked",
            ),
            (
                &[YES, OK, NEW_SCRIPT, Repin, NO],
                "review build go review => blocked",
            ),
            (
                &[YES, OK, NEW_SCRIPT, Repin, NO, OLD_SCRIPT, TICK],
                "review build go review tell => running",
            ),
            (
                &[YES, OK, YES, OK, NEW_SCRIPT, Repin, YES, YES],
                "review build go stage promote review promote ship => running",
            ),
            (
                &[YES, OK, YES, OK, NEW_SCRIPT, Repin, NO],
                "review build go stage promote review => blocked",
            ),
        ],
    );
    // Whoever repins could have given an approval that has no policy.
    check_paths(
        &RELEASE.replace("policy: {roles: [engineering]}, ", ""),
        &[(
            &[YES, OK, NEW_PLAN, Repin, YES],
            "review build go stage => running",
        )],
    );
}

#[test]
fn no_repin_reopens_a_gate_while_an_effect_is_in_doubt() {
    let mut host = Host::start(RELEASE).after(&[YES, OK, YES, NEW_SCRIPT, Crash]);
    assert_eq!(host.offered(), "cancel retry");
    assert_eq!(
        host.refusal(Repin),
        "NOT_OFFERED: effect stage began with the approved files; restore them, or cancel the run"
    );
}

#[test]
fn a_visit_shows_what_was_shown_and_keeps_the_earlier_answer() {
    let host = Host::start(
        "pins: [ship.sh]
steps:
  - {id: count, pure: count}
  - id: size
    gate: input
    title: 'Ship {{ steps.stage | default(0) }}?'
    with: {count: '{{ steps.stage | default(0) }}'}
    answer: {type: number}
    timeout: 1h
    artifacts: [plan]
    policy: {roles: [engineering]}
  - {id: second, gate: approval, policy: {roles: [security]}}
  - {id: stage, effect: stage}
  - {id: ship, effect: ship, with: '{{ steps.size }}'}",
    );
    let answered = [OK, Answer("bob", json!(3)), Approve("sam")];
    let host = host.after(&answered);
    let host = host.after(&[NEW_SCRIPT, NEW_PLAN, Print("9"), Repin]);
    let (gate, content) = (host.gate(), host.content());
    assert_eq!(
        (&*gate.title, gate.kind, &gate.due),
        ("Ship 0?", GateKind::Approval, &None)
    );
    assert_eq!(
        (&*content.inputs, &content.answer_schema),
        (&json!({"count": 0}), &None)
    );
    assert_eq!(
        json!(
            gate.artifacts
                .iter()
                .map(|pin| &pin.digest)
                .collect::<Vec<_>>()
        ),
        json!([digest("old plan")])
    );
    assert!(gate.summary.repinned && content.repinned[0].after_approval);
    assert_eq!(
        json!(content.then.as_ref().unwrap().after_approve)["step"],
        "second"
    );
    assert_eq!(
        preview::repin_notes(&host.run),
        [
            "No step is repeated, so whatever was made from the old files stands.",
            "Before any effect, second must approve the repinned files too.",
            "A rejection undoes the repin: no step then runs until the old files are back.",
        ]
    );
    let host = host.after(&[YES]);
    assert_eq!(
        host.content().then.as_ref().unwrap().commands(true),
        ["ship"]
    );
    let host = host.after(&[Approve("sam")]);
    assert_eq!(
        host.path(),
        "count size second stage size second ship => running"
    );
    assert_eq!(host.call().input.with, json!(3));
    assert_eq!(host.call().operation_key.as_deref(), Some("run-ship-5"));
    assert!(preview::repin_notes(&host.run).is_empty());
}

#[test]
fn an_approved_copy_is_written_before_anything_is_given_its_path() {
    let copy = "'{{ gates.review.artifacts.plan }}'";
    let path = format!("/store/runs/run/.approved/{}/plan", digest("old plan"));
    for (rest, error) in [
        (
            format!("  - {{id: a, pure: a, with: {copy}}}"),
            "step a cannot be given its input: ",
        ),
        (
            format!("  - {{id: a, pure: a, env: {{PLAN: {copy}}}}}"),
            "step a cannot be given its input: PLAN: ",
        ),
        (
            format!("  - {{id: a, gate: approval, with: {copy}}}"),
            "step a cannot open its gate: ",
        ),
        (
            format!("  - {{id: a, gate: approval, artifacts: [{copy}]}}"),
            "step a cannot open its gate: ",
        ),
        (format!("output: {copy}"), "the output cannot be made: "),
    ] {
        let yaml = format!(
            "steps:\n  - {{id: review, gate: approval, artifacts: [plan, ship.sh]}}\n{rest}"
        );
        let mut host = Host::start(&yaml);
        host.disk.insert(path.clone(), "old plan".into());
        let host = host.after(&[YES]);
        assert_eq!((host.error(), &host.written), ("", &vec!["plan".into()]));
        if rest.starts_with("output") {
            assert_eq!(*host.output(), path);
        }

        let mut host = Host::start(&yaml);
        host.copies_are_damaged = true;
        assert_eq!(
            host.after(&[YES]).error(),
            format!("{error}STORE_ERROR: damaged")
        );
    }
}

#[test]
fn a_gate_that_is_asked_again_pins_the_new_file_or_gets_its_old_approval_back() {
    let repinned = || Host::start(RELEASE).after(&[YES, OK, NEW_PLAN, Repin]);
    let host = repinned().after(&[YES, OK]);
    assert!(preview::repin_notes(&host.run).is_empty());
    let host = host.after(&[OLD_PLAN, TICK]);
    assert_eq!(host.path(), "review build go review build go => blocked");

    let host = repinned().after(&[NO]);
    let [approval] = &host.run.approvals[..] else {
        panic!("{:?}", host.run.approvals);
    };
    assert_eq!(approval.pinned[0].digest, digest("old plan"));
}

#[test]
fn a_repin_leaves_the_run_where_it_is_if_the_gate_that_approved_lies_ahead() {
    let yaml = "pins: [ship.sh]
steps:
  - {id: first, gate: approval}
  - {id: second, gate: approval, policy: {roles: [engineering]}, next: first}";
    check_paths(
        yaml,
        &[
            (
                &[YES, YES, NEW_SCRIPT, Repin],
                "first second first => waiting",
            ),
            (
                &[YES, YES, NEW_SCRIPT, Repin, YES],
                "first second first second => waiting",
            ),
        ],
    );
}

#[test]
fn an_approval_outlasts_another_gates_rejection_and_can_then_only_be_visited() {
    let host = Host::start(
        "steps:
  - {id: review, gate: approval, artifacts: [plan], policy: {roles: [engineering]}}
  - {id: go, gate: approval, on_reject: think, next: completed}
  - {id: think, gate: approval}",
    );
    let host = host.after(&[YES, NO, NEW_PLAN, TICK]);
    assert_eq!(host.path(), "review go think => blocked");
    let host = host.after(&[Repin]);
    assert_eq!(host.run.approvals[0].pinned, host.gate().artifacts);
    assert_eq!(host.gate().artifacts[0].digest, digest("new plan"));
    assert_eq!(
        host.after(&[YES]).path(),
        "review go think review think => waiting"
    );
}

#[test]
fn a_rejection_undoes_every_repin_since_the_approval() {
    let newer = Write("ship.sh", "newer script");
    let host = Host::start(RELEASE).after(&[YES, OK, NEW_SCRIPT, Repin, newer, Repin, NO]);
    assert_eq!(host.run.pins[0].digest, digest("old script"));
}

#[test]
fn steps_get_the_repinned_file_where_the_approval_had_no_policy() {
    let host = Host::start(
        "steps:
  - {id: review, gate: approval, artifacts: [plan]}
  - {id: go, gate: approval}
  - {id: ship, effect: ship, with: '{{ gates.review.artifacts.plan }}'}",
    );
    let host = host.after(&[YES, NEW_PLAN, Repin, YES]);
    let copy = format!("/store/runs/run/.approved/{}/plan", digest("new plan"));
    assert_eq!(host.call().input.with, copy);
}

#[test]
fn a_repinned_pin_that_was_also_an_artifact_is_shown_as_it_is_now() {
    let mut host = Host::new(parse(
        "steps:
  - {id: review, gate: approval, artifacts: [ship.sh, plan, twin], policy: {roles: [engineering]}}
  - {id: stage, effect: stage}
  - {id: promote, gate: approval}",
    ));
    // The workflow pins the plan under another spelling, and a second file has the same content.
    host.run.dir = "/project".into();
    let mut host = host.after(&[Write("./plan", "old plan"), Write("twin", "old plan")]);
    host.run.pins = vec![host.copy("./plan").unwrap()];
    let changed = Write("./plan", "new plan");
    let host = host.started().after(&[YES, OK, NEW_PLAN, changed, Repin]);
    let shown = host.gate().artifacts.iter().map(|pin| pin.digest.clone());
    let expected = ["old script", "new plan", "old plan"].map(digest);
    assert_eq!(shown.collect::<Vec<_>>(), expected);
}

#[test]
fn a_gate_that_cannot_open_again_withdraws_its_files_and_its_answer_stays_secret() {
    let host = Host::start(
        "steps:
  - id: login
    gate: input
    answer: {type: string, format: password}
    artifacts: [plan]
    on_failure: tell
  - {id: use, effect: use, next: login}
  - id: tell
    pure: tell
    with: ['{{ steps.use }}', '{{ gates.login.artifacts | default(0) }}']",
    );
    let answer = Answer("bob", json!("hunter2"));
    // After the crash, a new driver meets the failure before it has masked anything.
    let mut host = host.after(&[answer, Remove("plan"), Crash]);
    host.send(Input::Resolve {
        who: &person("olga"),
        output: Some(json!("token=hunter2")),
        seen: None,
        comment: None,
    })
    .unwrap();
    assert_eq!(host.call().input.with, json!(["token=hunter2", 0]));
    let shown = format!("token={}", MASK);
    assert_eq!(
        host.data(EventKind::StepStarted)["input"],
        json!([shown, 0])
    );
}

#[test]
fn a_void_approval_gives_no_step_its_files() {
    let host = Host::start(
        "steps:
  - id: review
    gate: approval
    artifacts: [plan]
    policy: {roles: [engineering]}
    with: {before: '{{ gates.review.artifacts.plan }}'}
  - {id: go, gate: approval}",
    );
    let host = host.after(&[YES, NEW_PLAN, Repin]);
    assert_eq!(host.path(), "review go review => waiting");
    assert_eq!(host.content().absent, ["before"]);
}
