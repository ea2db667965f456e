//! The lists: their order, filters, paging, the mouse, and alerts.

use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use super::harness::{Console, NOW, due_in, waiting};
use crate::console::effect::{Effect, TerminalEffect};
use crate::console::event::Event;
use crate::console::item::Item;
use crate::console::view::View;
use crate::model::*;

fn titles(console: &Console) -> Vec<String> {
    console
        .app
        .list()
        .visible()
        .map(|item| item.title().replace("Ship ", "").replace('?', ""))
        .collect()
}

#[test]
fn the_inbox_is_what_i_can_decide_then_soonest_due_then_oldest() {
    let mut console = Console::with(&["theirs", "new", "old", "late", "soon"]);
    console.change(|world| {
        world.gate("theirs").actions = Offers::default();
        world.gate("theirs").due = due_in(1);
        world.gate("late").due = due_in(900);
        world.gate("soon").due = due_in(90);
        world.gate("old").opened_at = Time(0);
    });
    assert_eq!(titles(&console), ["soon", "late", "old", "new", "theirs"]);
}

#[test]
fn the_countdown_is_live_and_says_what_the_clock_will_do() {
    let mut console = Console::with(&["one"]);
    console.change(|world| world.gate("one").due = due_in(720));
    console.shows("Times out in 12m (12:12), then goes to \"tell\"");
    console.pass(675);
    assert!(console.cursor().contains("in 45s"));
    console.pass(50);
    assert!(console.cursor().contains("overdue"));
}

#[test]
fn filters_take_words_and_fields_and_apply_as_typed() {
    let mut console = Console::with(&["api", "web", "docs"]);
    console.change(|world| {
        world.gate("web").kind = GateKind::Input;
        world.gate("web").due = due_in(-5);
        (world.gate("docs").workflow, world.gate("docs").actions) =
            ("publish".into(), Offers::default());
    });
    let cases = [
        ("WEB", "web"),
        ("kind:input", "web"),
        ("overdue", "web"),
        ("workflow:pub", "docs"),
        ("mine !web", "api"),
        ("source:prod", ""),
    ];
    for (filter, found) in cases {
        console.press("/");
        console.write(filter);
        assert_eq!(titles(&console).concat(), found, "{filter}");
        console.press("esc");
    }
    assert_eq!(titles(&console).len(), 3);
}

#[test]
fn runs_are_fetched_a_page_at_a_time_and_found_by_correlation() {
    let mut console = Console::with(&[]);
    console.change(|world| {
        world.runs = (0..400).map(|n| waiting(&n.to_string())).collect();
        for n in [0, 399] {
            world.runs[n].correlation_id = Some("T 1".into());
        }
        world.runs[7].correlation_id = Some("T 10".into());
    });
    console.press("2");
    console.shows("1 of 150+");
    console.press("G G G");
    console.shows("400 of 400");
    console.press("L");
    assert_eq!(titles(&console), ["0", "399"]);
}

#[test]
fn a_source_that_goes_down_keeps_its_rows_marked_stale() {
    let mut console = Console::with(&["one"]);
    console.send(Event::SourceDown(
        0,
        Refusal::new(
            Code::Unreachable,
            "cannot reach local: refused",
            "Check it.",
        ),
    ));
    console.shows("local down");
    console.shows("cannot reach local: refused");
    assert!(console.cursor().contains("Ship one?") && console.cursor().contains("stale"));
    console.change(|_| ());
    console.shows("local ok");
    console.lacks("stale");
}

#[test]
fn the_mouse_selects_and_scrolls_but_never_decides() {
    let mut console = Console::with(&["one", "two", "three"]);
    let mouse = |console: &mut Console, kind, column, row| {
        console.send(Event::Mouse(MouseEvent {
            kind,
            column,
            row,
            modifiers: KeyModifiers::NONE,
        }))
    };
    let click = MouseEventKind::Down(MouseButton::Left);
    mouse(&mut console, click, 10, 4);
    assert!(console.cursor().contains("three"));
    mouse(&mut console, MouseEventKind::ScrollUp, 10, 4);
    assert!(console.cursor().contains("two"));
    mouse(&mut console, click, 14, 8);
    console.shows("There are no artifacts here.");
    console.press("a");
    for row in 0..24 {
        mouse(&mut console, click, 10, row);
    }
    console.shows("gate two");
    console.press("esc");
    mouse(&mut console, click, 26, 0);
    console.shows("╭ Runs");
    assert_eq!(console.world().acts, []);
}

#[test]
fn the_title_counts_my_gates_and_only_new_or_nearly_due_ones_alert() {
    let mut console = Console::configured(
        &["old"],
        "[notify]\nbell = true\ndesktop = true\ncommand = 'x'\ndue_within = '5m'",
        false,
    );
    let heard = |console: &mut Console| -> Vec<String> {
        let said = std::mem::take(&mut console.noted)
            .into_iter()
            .map(|effect| match effect {
                Effect::Terminal(
                    TerminalEffect::SetTitle(text) | TerminalEffect::DesktopNotification(text),
                ) => text,
                Effect::Notify(notification) => {
                    let event = notification.payload;
                    format!("{} {}", event["event"], event["gate_id"]).replace('"', "")
                }
                _ => "bell".into(),
            });
        said.collect()
    };
    assert_eq!(heard(&mut console), ["(1) holdpoint"]);
    console.change(|world| {
        world.runs.extend(["new", "theirs", "timer"].map(waiting));
        world.gate("new").due = due_in(600);
        world.gate("theirs").actions = Offers::default();
        world.gate("timer").kind = GateKind::Timer;
    });
    assert_eq!(
        heard(&mut console),
        [
            "bell",
            "Waiting for you: Ship new?",
            "new_gate new",
            "(2) holdpoint"
        ]
    );
    console.change(|_| ());
    console.pass(301);
    console.pass(5);
    assert_eq!(
        heard(&mut console),
        ["bell", "Nearly due: Ship new?", "nearly_due new"]
    );
}

#[test]
fn triggers_are_listed_with_their_next_and_last_firing() {
    let mut console = Console::with(&[]);
    console.press("4");
    let next = Some(Time(NOW.0 + 7_200_000));
    let last = Some(Time(NOW.0 - 300_000));
    let triggers = vec![Trigger {
        workflow: "nightly".into(),
        on: "cron 0 * * * *".into(),
        next,
        last,
        last_run: None,
    }];
    let info = WorkflowInfo {
        name: "nightly".into(),
        enabled: true,
        triggers,
        ..WorkflowInfo::default()
    };
    console.send(Event::Project {
        view: View::Workflows,
        source: 0,
        items: Ok(vec![Item::workflow(0, info)]),
    });
    console.shows("cron 0 * * * *  next 14:00, in 2h  last 5m ago");
}

#[test]
fn a_sources_warning_is_said_once() {
    let mut console = Console::with(&[]);
    let about = || {
        Event::SourceConnected(
            0,
            crate::source::About {
                warning: Some("it is polled".into()),
                ..Default::default()
            },
        )
    };
    console.send(about());
    console.shows("it is polled");
    console.pass(10);
    console.send(about());
    console.lacks("it is polled");
}
