//! The screen says what is being decided, what follows, and what was done.

use serde_json::json;

use super::harness::{Console, due_in};
use super::scripted::vote;
use crate::console::event::Event;
use crate::model::policy::{Policy, Signoff};
use crate::model::*;

fn then(commands: usize) -> Option<Then> {
    let command = |n| NextStep {
        step: format!("ship{n}"),
        class: StepClass::Effect,
        command: format!("./ship.sh {n}"),
    };
    Some(Then {
        approve: (1..=commands).map(command).collect(),
        reject: Vec::new(),
        environment: None,
        after_approve: Stop::End {
            status: RunStatus::Completed,
        },
        after_reject: Stop::End {
            status: RunStatus::Rejected,
        },
        runs_as: Some("deploy".into()),
        runs_on: crate::model::RunsOn::Server,
    })
}

#[test]
fn x_rejects_with_the_comment() {
    let mut console = Console::with(&["one"]);
    console.press("x");
    console.write("no rollback");
    console.press("enter");
    let vote = Vote {
        gate: GateId("one".into()),
        seen: Some("0".into()),
        comment: Some("no rollback".into()),
        value: None,
    };
    assert_eq!(console.world().acts, [Action::Reject(vote)]);
    console.shows("Rejected \"Ship one?\"");
}

#[test]
fn an_approval_keeps_the_step_the_params_and_what_follows_in_view_over_a_long_form() {
    let mut console = Console::with(&["one"]);
    let fields: serde_json::Map<_, _> = (1..=30)
        .map(|n| (format!("field{n}"), json!({"type": "string"})))
        .collect();
    console.change(|world| {
        world.run("one").params = json!({"version": "1.4.0", "token": "abc123"}).into();
        world.run("one").params_schema =
            Some(json!({"properties": {"token": {"writeOnly": true}}}));
        world.gate("one").then = then(9);
        world.gate("one").answer_schema = Some(json!({"properties": fields}));
    });
    console.press("a up");
    for text in [
        "field30",
        "step    review",
        "params  version: 1.4.0",
        "ship1 (effect): ./ship.sh 1",
        "… more",
        "the server's user (deploy)",
    ] {
        console.shows(text);
    }
    console.lacks("abc123");
    console.press("pageup pageup pageup pageup");
    console.shows("ship9 (effect)");
    console.press("esc x");
    console.shows("then    the run ends as rejected");
}

#[test]
fn a_long_title_is_shown_whole_or_says_that_there_is_more() {
    for (nodes, says) in [(60, "then wipe the backups"), (400, "… more")] {
        let mut console = Console::with(&["one"]);
        console.change(|world| {
            world.gate("one").title =
                format!("Restart {}then wipe the backups", "node, ".repeat(nodes))
        });
        console.press("a");
        console.shows(says);
        console.shows("comment");
    }
}

#[test]
fn a_repair_names_the_step_that_it_repairs_and_not_an_earlier_gate() {
    let mut console = Console::with(&["one"]);
    console.change(|world| {
        let run = world.run("one");
        run.gate = None;
        run.title = "To staging?".into();
        run.latest_title = Some("To production?".into());
        run.step = Some("deploy-prod".into());
        run.params = json!({"version": "2"}).into();
        run.attention = Some(Attention::new(Reason::Ambiguous, "its driver died"));
        run.actions = run.actions.clone().offer(Verb::Resolve);
    });
    for keys in ["3 h", "esc d", "esc c", "esc R"] {
        console.press(keys);
        for text in [
            "deploy-prod, after \"To production?\"",
            "release, run run-one",
            "step    deploy-prod",
            "params  version: 2",
        ] {
            console.shows(text);
        }
        console.lacks("staging");
    }
}

fn with_a_timer() -> Console {
    let mut console = Console::with(&[]);
    console.change(|world| {
        world.runs = ["soak", "one"].map(super::harness::waiting).into();
        world.gate("soak").kind = GateKind::Timer;
        world.gate("soak").due = due_in(60);
        world.gate("one").summary = Summary {
            params: "version: 2".into(),
            runs_next: "ship".into(),
            repinned: false,
        };
    });
    console
}

#[test]
fn timers_come_after_approvals_and_bulk_approval_leaves_them_alone() {
    let mut console = with_a_timer();
    assert!(console.cursor().contains("Ship one?"));
    console.press("* a");
    console.shows("1 timer left alone");
    console.shows("release at review; version: 2; then ship");
    console.press("enter");
    assert_eq!(console.voted_on(), ["one"]);
    console.lacks("marked");

    let mut console = with_a_timer();
    console.press("j space a enter");
    assert_eq!(console.world().acts, []);
}

#[test]
fn waking_a_timer_reads_as_skipping_the_wait() {
    let mut console = with_a_timer();
    console.press("j");
    console.shows("a skip the wait");
    console.press("a");
    console.shows("enter skip the wait");
    console.press("enter");
    console.shows("Skipped the wait of \"Ship soak?\"");
}

#[test]
fn the_title_has_first_claim_on_the_width() {
    let title = "Deploy checkout 1.4.0 to production?";
    let mut console = Console::with(&["one", "two", "three"]);
    console.change(|world| {
        for id in ["one", "two", "three"] {
            let gate = world.gate(id);
            gate.workflow = "checkout-release".into();
            gate.started_by = "continuous-delivery".into();
            gate.progress = Some(Progress { have: 1, need: 2 });
        }
        world.gate("one").title = title.into();
    });
    for width in [80, 170, 180, 200, 240] {
        console.resize(width, 40);
        assert!(
            console.cursor().split('│').nth(1).unwrap().contains(title),
            "{}",
            console.screen()
        );
    }
}

#[test]
fn a_source_that_is_down_keeps_saying_why_and_offers_nothing() {
    let revoked = Refusal::new(
        Code::NotAllowed,
        "the token was revoked",
        "Ask for another.",
    );
    let mut console = Console::with(&["one"]);
    console.send(Event::SourceDown(0, revoked.clone()));
    console.pass(60);
    console.shows("the token was revoked");
    console.lacks("a approve");
    console.press("a enter esc * a enter");
    assert_eq!(console.world().acts, []);

    let mut console = Console::with(&[]);
    console.send(Event::SourceDown(0, revoked));
    console.lacks("Nothing is waiting");
}

#[test]
fn a_member_of_a_role_that_has_signed_is_not_asked_to_sign() {
    let mut console = Console::with(&["one"]);
    let role = |role: &str, signed_by: &[&str], waiting_for: &str| Signoff {
        role: role.into(),
        signed_by: signed_by.iter().map(|name| name.to_string()).collect(),
        waiting_for: vec![waiting_for.into()],
    };
    console.change(|world| {
        let gate = world.gate("one");
        gate.policy = Some(Policy {
            roles: vec!["eng".into(), "sec".into()],
            ..Policy::default()
        });
        gate.signoffs = vec![role("eng", &["bob"], "alice"), role("sec", &[], "dana")];
        gate.outstanding = vec!["sec".into()];
    });
    console.lacks("You can sign");
    console.shows("Your role has signed");
    console.change(|world| world.gate("one").outstanding.push("1 more approver".into()));
    console.shows("You can sign");
}

#[test]
fn a_failure_that_the_run_got_past_comes_after_what_is_asked() {
    let mut console = Console::with(&["one"]);
    console.change(|world| {
        world.run("one").error = Some("step test exited with status 1".into());
        world.run("one").failure = Some(Failure {
            step: "test".into(),
            exit_status: Some(1),
            log: String::new(),
        });
    });
    let screen = console.screen();
    assert!(
        screen.find("Inputs").unwrap() < screen.find("exited with status 1").unwrap(),
        "{screen}"
    );
}

#[test]
fn choosing_reject_inside_an_answer_reads_as_rejecting() {
    for (choice, key, outcome) in [
        ("rej", "enter reject", "Rejected \""),
        ("app", "enter approve", "Approved \""),
        ("res", "enter answer", "Answered \""),
    ] {
        let mut console = Console::with(&["one"]);
        console.change(|world| {
            let gate = world.gate("one");
            gate.answer_schema = Some(json!({
                "required": ["type"],
                "properties": {"type": {"enum": ["approve", "reject", "respond"]}},
            }));
            gate.verdicts = vec![Verdict {
                at: "/type".into(),
                approving: vec!["approve".into()],
                rejecting: vec!["reject".into()],
            }];
        });
        console.press("a");
        console.write(choice);
        console.shows(key);
        console.press("enter");
        console.shows(outcome);
    }
}

#[test]
fn the_timeline_ticks_only_what_is_known_to_be_an_approval() {
    let mut console = Console::with(&["one"]);
    let entry = |text: &str, data| TraceEntry {
        kind: "decision".into(),
        text: text.into(),
        data,
        ..TraceEntry::default()
    };
    console.change(|world| {
        world.trace = vec![
            entry("yes", json!({"decision": "approve"}).into()),
            entry("no", json!({"decision": "reject"}).into()),
            entry("hm", json!({}).into()),
        ];
    });
    console.press("] ] ]");
    for row in ["✓ yes", "✗ no", "• hm"] {
        console.shows(row);
    }
}

#[test]
fn attempts_list_approvals_too() {
    let mut console = Console::with(&["one"]);
    let resolution = vote("bob", Decision::Approve, None);
    console.change(|world| {
        world.run("one").decisions = vec![Decided {
            gate_id: GateId("old".into()),
            step: "staging".into(),
            inherited: false,
            void: false,
            resolution,
        }];
    });
    console.press("[ [");
    console.shows("✓ staging: approved by bob");
}

#[test]
fn a_draft_is_dropped_once_someone_approves_another_value() {
    let mut console = Console::answering(json!({"type": "string"}));
    console.write("mine");
    console.press("esc");
    console.change(|world| world.gate("one").answer = json!("theirs"));
    console.press("a enter");
    assert_eq!(console.votes()[0].value, Some(json!("theirs")));
}
