//! Whole screens, at every size.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::harness::{Console, NOW, due_in};
use super::scripted::{World, vote};
use crate::console::commands::COMMANDS;
use crate::model::policy::{Policy, Signoff};
use crate::model::*;

fn busy() -> Console {
    let mut console = Console::with(&[
        "1.4.0",
        "日本語の長いタイトルが切れるところ 👩‍🚀 e\u{301}",
        "canary",
    ]);
    console.change(|world| {
        let diff = "--- a/x.rs\n+++ b/x.rs\n@@ -1 +1 @@\n-old\n+new\n";
        world.attach("1.4.0", "plan.diff", diff);
        let gate = world.gate("1.4.0");
        gate.due = due_in(720);
        gate.inputs = json!({
            "summary": "3 migrations",
            "checks": [{"name": "unit", "passed": true}],
        })
        .into();
        gate.answer_schema = Some(json!({
            "type": "object",
            "required": ["window"],
            "properties": {"window": {"enum": ["now", "tonight"]}},
        }));
        gate.policy = Some(Policy {
            roles: vec!["engineering".into(), "security".into()],
            ..Policy::default()
        });
        gate.resolutions = vec![vote("bob", Decision::Approve, Some("diff is small"))];
        gate.outstanding = vec!["security".into()];
        gate.progress = Some(Progress { have: 1, need: 2 });
        gate.signoffs = vec![
            Signoff {
                role: "engineering".into(),
                signed_by: vec!["bob".into()],
                waiting_for: vec![],
            },
            Signoff {
                role: "security".into(),
                signed_by: vec![],
                waiting_for: vec!["dana".into(), "Alice".into()],
            },
        ];
        world.gate("canary").kind = GateKind::Timer;
        world.gate("canary").due = Some(Due {
            at: Time(NOW.0 + 200_000_000),
            action: DueAction::Wake,
            then: None,
        });
        let step = |kind: &str, text: &str| TraceEntry {
            kind: kind.into(),
            text: text.into(),
            step: Some("plan".into()),
            ..TraceEntry::default()
        };
        world.trace = vec![
            TraceEntry {
                log: Some("comparing\n".into()),
                ..step("step_started", "./plan.sh")
            },
            TraceEntry {
                data: json!({"output": {"summary": "3 migrations"}}).into(),
                ..step("step_finished", "finished")
            },
        ];
    });
    console
}

#[test]
fn snapshots() {
    insta::assert_snapshot!("empty", Console::with(&[]).screen());
    let mut console = busy();
    insta::assert_snapshot!("inbox_80x24", console.screen());
    console.press("a enter");
    insta::assert_snapshot!("approve_80x24", console.screen());
    console.press("esc");
    console.resize(200, 50);
    insta::assert_snapshot!("inbox_200x50", console.screen());
}

#[test]
fn a_tiny_window_shows_a_notice_confirms_nothing_and_keeps_the_draft() {
    let mut console = Console::with(&["one"]);
    console.press("a o k");
    console.resize(20, 5);
    console.shows("Too small");
    console.press("enter");
    assert_eq!(console.world().acts, []);
    console.resize(0, 0);
    assert_eq!(console.screen(), "");
    console.resize(80, 24);
    console.shows("comment   ok");
}

#[test]
fn every_view_and_dialog_draws_at_any_size() {
    for keys in [
        "1", "2", "3", "4", "enter", "f ]", "a enter", "* x", "?", ":", "/ x",
    ] {
        let mut console = busy();
        console.press(keys);
        for (width, height) in [0, 1, 29, 30, 31, 69, 109, 110]
            .into_iter()
            .flat_map(|width| [0, 1, 7, 8, 15, 16, 30].map(|height| (width, height)))
        {
            console.resize(width, height);
            assert!(width == 0 || console.screen().lines().count() == usize::from(height));
        }
    }
}

fn approve_first_pending_gate_elsewhere(world: &mut World) {
    if let Some(gate) = world.runs.iter().find_map(|run| run.gate.as_ref()) {
        let id = gate.gate_id.0.clone();
        world.decide(&id, "bob", GateStatus::Approved);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// This holds whatever is pressed, while gates vanish and the window changes.
    #[test]
    fn a_vote_is_only_ever_for_a_gate_that_was_on_screen(
        steps in prop::collection::vec(0..COMMANDS.len() + 40, 60),
    ) {
        let mut console = busy();
        for step in steps {
            let before = console.screen();
            let earlier_votes = console.votes().len();
            match step.checked_sub(COMMANDS.len()) {
                None => console.press(&console.app.keymap.key(COMMANDS[step].command)),
                Some(0..2) => console.change(approve_first_pending_gate_elsewhere),
                Some(n @ 2..6) => console.resize(20 + 30 * n as u16, 12 * n as u16),
                Some(n) => console.press(["enter", "a", "esc", "x", "enter"][n % 5]),
            }
            for vote in &console.votes()[earlier_votes..] {
                let start = vote.gate.0.chars().next().unwrap();
                let was_named = before.contains(&format!("gate {start}"))
                    || before.contains(&format!(" Ship {start}"));
                prop_assert!(was_named, "{vote:?} from\n{before}");
            }
        }
    }
}
