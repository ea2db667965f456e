//! Opening, confirming and leaving dialogs, and what reaches the source.

use serde_json::json;

use super::harness::{Console, due_in, waiting};
use crate::console::event::Event;
use crate::model::*;

#[test]
fn two_keys_approve_the_gate_on_screen_and_move_to_the_next() {
    let mut console = Console::with(&["one", "two", "three"]);
    console.press("j a");
    console.shows("release, gate two, on local as alice");
    console.press("enter");
    assert_eq!(
        console.votes(),
        [Vote {
            gate: GateId("two".into()),
            seen: Some("0".into()),
            ..Vote::default()
        }]
    );
    assert!(console.cursor().contains("Ship three?"));
    console.shows("Approved \"Ship two?\"");
    console.shows("2 of 2");
}

#[test]
fn the_cursor_follows_its_gate_when_rows_reorder() {
    let mut console = Console::with(&["one", "two"]);
    console.change(|world| {
        world.gate("two").due = due_in(60);
        world.runs.insert(0, waiting("new"));
    });
    assert!(console.cursor().contains("Ship one?"));
    console.press("a enter");
    assert_eq!(console.voted_on(), ["one"]);
}

#[test]
fn keys_for_a_vanished_gate_do_not_land_on_its_neighbour() {
    let mut console = Console::with(&["one", "two"]);
    console.change(|world| world.decide("one", "bob", GateStatus::Approved));
    assert!(console.cursor().contains("gone"));
    console.press("a");
    console.shows("Not now: this gate was already approved by bob.");
    console.press("enter x enter c enter");
    assert_eq!(console.world().acts, []);
    console.press("esc j");
    console.lacks("Ship one?");
    assert!(console.cursor().contains("Ship two?"));
}

#[test]
fn a_dialog_says_when_its_gate_is_decided_elsewhere_or_times_out() {
    for (status, says) in [
        (GateStatus::Rejected, "already rejected by bob"),
        (GateStatus::TimedOut, "timed out"),
    ] {
        for open in ["a", "x", "c", "2 a"] {
            let mut console = Console::with(&["one", "two"]);
            console.press(open);
            console.change(|world| world.decide("one", "bob", status));
            console.shows(says);
            console.shows("Nothing was sent");
            console.press("enter ctrl-s enter a enter");
            assert_eq!(console.world().acts, [], "{open}");
        }
    }
}

#[test]
fn a_dialog_does_not_approve_files_that_were_repinned_under_it() {
    let mut console = Console::with(&["one"]);
    console.press("a");
    console.change(|world| world.gate("one").revision = "1".into());
    console.shows("changed since the dialog was opened");
    console.press("enter");
    assert_eq!(console.world().acts, []);
}

#[test]
fn a_key_just_after_a_run_moves_to_its_next_gate_is_held_back() {
    let mut console = Console::with(&["one"]);
    console.press("2");
    console.change(|world| world.gate("one").gate_id = GateId("production".into()));
    console.press("a");
    console.shows("has just changed");
    console.pass(1);
    console.press("a enter");
    assert_eq!(console.voted_on(), ["production"]);
}

#[test]
fn an_enter_typed_before_the_gate_has_loaded_confirms_nothing() {
    let mut console = Console::with(&["one", "two"]);
    console.held = Some(Vec::new());
    console.press("j a enter");
    console.release();
    console.shows("gate two");
    assert_eq!(console.world().acts, []);
}

#[test]
fn a_late_reply_about_another_gate_is_dropped() {
    let mut console = Console::with(&["one", "two", "three"]);
    console.held = Some(Vec::new());
    console.press("j j");
    console.held.as_mut().unwrap().reverse();
    console.release();
    console.press("a enter");
    assert_eq!(console.voted_on(), ["three"]);
}

#[test]
fn pasted_text_never_acts_as_keys() {
    let mut console = Console::with(&["one"]);
    console.send(Event::Paste("a\r".into()));
    console.lacks("enter approve");
    console.press("a");
    console.send(Event::Paste("fine\r\nreally\r".into()));
    assert_eq!(console.world().acts, []);
    console.press("enter");
    assert_eq!(
        console.votes()[0].comment.as_deref(),
        Some("fine\nreally\n")
    );
}

#[test]
fn enter_held_down_sends_one_vote() {
    let mut console = Console::with(&["one", "two"]);
    console.press("a");
    console.held = Some(Vec::new());
    console.press("enter enter enter");
    console.release();
    console.press("enter enter");
    assert_eq!(console.voted_on(), ["one"]);
}

#[test]
fn leaving_a_dialog_keeps_the_draft_for_that_gate_alone() {
    let mut console = Console::with(&["one", "two"]);
    console.press("x");
    console.write("no tests");
    console.press("esc j x");
    console.lacks("no tests");
    console.press("esc k x");
    console.shows("no tests");
}

#[test]
fn a_refusal_keeps_what_was_typed_and_an_unconfirmed_vote_is_not_sent_again() {
    let mut console = Console::with(&["one"]);
    console.world().refusals.insert(
        "one".into(),
        Refusal::new(Code::Blocked, "plan.diff has changed", "Restore it."),
    );
    console.press("a o k enter");
    console.shows("plan.diff has changed");
    console.shows("comment   ok");
    console.world().refusals.insert(
        "one".into(),
        Refusal::new(Code::Unconfirmed, "no reply", "It may have been applied."),
    );
    console.press("enter");
    console.shows("It may have been applied.");
    console.press("ctrl-s enter");
    assert_eq!(console.votes().len(), 2);
}

#[test]
fn a_result_that_arrives_after_its_dialog_was_left_is_still_told() {
    let mut console = Console::with(&["one"]);
    console.world().refusals.insert(
        "one".into(),
        Refusal::new(Code::NotAllowed, "not in security", ""),
    );
    console.held = Some(Vec::new());
    console.press("a enter esc");
    console.release();
    console.shows("Ship one?: not in security");
}

#[test]
fn reject_and_rerun_is_an_explicit_choice() {
    let mut console = Console::with(&["one", "two"]);
    console.press("x enter");
    assert_eq!(console.world().acts.len(), 1);
    console.press("x");
    console.write("add tests");
    console.press("tab space enter");
    let rerun = Action::Rerun {
        run: RunId("run-two".into()),
        params: None,
        critique: Some("add tests".into()),
    };
    assert_eq!(console.world().acts[2..], [rerun]);
}

#[test]
fn a_rerun_lists_effects_edits_params_and_replaces_the_waiting_attempt() {
    let mut console = Console::with(&["one"]);
    console.change(|world| {
        let run = world.run("one");
        run.params = json!({"version": "1"}).into();
        run.params_schema = Some(json!({"properties": {"version": {"type": "string"}}}));
        run.effects = vec![
            Effect {
                step: "charge".into(),
                certain: true,
            },
            Effect {
                step: "mail".into(),
                certain: false,
            },
        ];
    });
    console.press("R");
    console.shows("charge happened");
    console.shows("mail may have happened");
    console.press("0 enter");
    let acts = console.world().acts.clone();
    assert!(matches!(
        &acts[..],
        [Action::Rerun { params: Some(params), .. }, Action::Cancel { .. }]
            if *params == json!({"version": "10"})
    ));
}

#[test]
fn many_are_decided_together_and_each_refusal_is_named() {
    let mut console = Console::with(&["one", "two", "three", "four", "five"]);
    console.change(|world| world.gate("three").kind = GateKind::Input);
    console.world().refusals.insert(
        "two".into(),
        Refusal::new(Code::NotAllowed, "alice is the author", ""),
    );
    console.press("space space space space a");
    console.shows("4 marked gates");
    console.shows("• Ship four?");
    console.press("enter");
    assert_eq!(console.voted_on(), ["one", "two", "four"]);
    console.shows("Approved 2 of 4");
    console.shows("Ship two?: alice is the author");
    console.shows("Ship three?: it takes a value");
}

#[test]
fn marks_vanish_with_their_gates_and_keep_the_revision_that_was_seen() {
    let mut console = Console::with(&["one", "two", "three"]);
    console.press("*");
    console.change(|world| {
        world.decide("two", "bob", GateStatus::Approved);
        world.gate("three").revision = "1".into();
    });
    console.shows("2 marked");
    console.press("a enter");
    assert_eq!(console.voted_on(), ["one"]);
    console.shows("Ship three?: this gate changed");
}

#[test]
fn read_only_offers_nothing_that_writes() {
    let mut console = Console::configured(&["one"], "", true);
    console.shows("read-only");
    console.lacks("a approve");
    console.press("a");
    console.shows("the console is read-only");
    console.press("enter esc * x enter c enter R enter ?");
    console.lacks("Reject the gate");
    assert_eq!(console.world().acts, []);
}

#[test]
fn a_gate_i_cannot_sign_says_why() {
    let mut console = Console::with(&["one"]);
    console.change(|world| {
        world.gate("one").actions =
            Offers::default().withhold(Verb::Answer, "alice is not in security")
    });
    console.shows("You cannot sign: alice is not in security");
    assert!(console.cursor().contains("(Ship one?)"));
    console.press("a enter");
    assert_eq!(console.world().acts, []);
}

#[test]
fn each_repair_is_on_a_key_and_carries_what_was_seen() {
    let run = RunId("run-one".into());
    let seen = Some("r1".to_owned());
    let gate = GateId("one".into());
    let cases = [
        (
            "t y enter",
            Verb::Retry,
            Action::Retry {
                run: run.clone(),
                comment: Some("y".into()),
            },
        ),
        (
            "p y enter",
            Verb::Repin,
            Action::Repin {
                run: run.clone(),
                seen: seen.clone(),
                comment: Some("y".into()),
            },
        ),
        (
            "e enter",
            Verb::Extend,
            Action::Extend {
                gate: gate.clone(),
                by: std::time::Duration::from_secs(3_600),
                comment: None,
            },
        ),
        (
            "h 7 enter",
            Verb::Resolve,
            Action::Resolve {
                run: run.clone(),
                happened: true,
                output: Some(json!(7)),
                seen: seen.clone(),
                comment: None,
            },
        ),
        (
            "d enter",
            Verb::Resolve,
            Action::Resolve {
                run,
                happened: false,
                output: None,
                seen,
                comment: None,
            },
        ),
        (
            "A h tab b enter",
            Verb::AskAgain,
            Action::AskAgain {
                gate,
                profile: Some("b".into()),
                hint: Some("h".into()),
            },
        ),
    ];
    for (keys, verb, action) in cases {
        let mut console = Console::with(&["one"]);
        console.change(|world| {
            let run = world.run("one");
            run.attention = Some(Attention {
                revision: "r1".into(),
                ..Attention::new(Reason::Blocked, "it is held")
            });
            run.actions = run.actions.clone().offer(verb);
        });
        console.press("3");
        console.shows("Blocked: it is held");
        console.press(keys);
        assert_eq!(console.world().acts, [action]);
    }
}

#[test]
fn a_partial_vote_keeps_its_row_when_the_run_names_its_other_gate() {
    let mut console = Console::with(&["one", "two"]);
    console.press("j a");
    let dialog = console.app.dialog().unwrap().id;
    console.held = Some(Vec::new());
    console.press("enter");
    console.send(Event::ActionResults(dialog, vec![Ok(waiting("one"))]));
    assert!(console.app.dialog().is_none());
    console.shows("Inbox 2");
}
