//! What the console shows before a read has ended: a neighbour's detail, and a search so far.

use super::harness::{Console, waiting};
use crate::console::effect::{Effect, Read};
use crate::console::event::{DetailReply, Event, LoadedRun, Neighbour, RunItems, RunsReply};
use crate::console::item::{Item, Target};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::console::view::View;
use crate::source::Changes;

fn with_second_row_read_ahead() -> Console {
    let mut console = Console::with(&["one", "two"]);
    let run = waiting("two");
    let gate = run.gate.as_deref().cloned();
    let target = Target {
        source: 0,
        run: run.run_id.clone(),
        gate: gate.as_ref().map(|gate| gate.gate_id.clone()),
    };
    let overview = vec![Line::new("as read ahead", Tone::Text)];
    let loaded = LoadedRun {
        run,
        gate,
        change: None,
        overview,
    };
    console.send(Event::Neighbour(Neighbour {
        target,
        replies: vec![DetailReply::Overview(Ok(loaded.into()))],
    }));
    console
}

#[test]
fn a_neighbours_detail_shows_at_once_until_it_has_been_read_again() {
    let mut console = with_second_row_read_ahead();
    console.held = Some(Vec::new());
    console.press("j");
    assert!(console.screen().contains("as read ahead"));
    console.release();
    assert!(!console.screen().contains("as read ahead"));
}

#[test]
fn a_neighbour_that_has_changed_is_not_shown() {
    let mut console = with_second_row_read_ahead();
    console.held = Some(Vec::new());
    let runs = Some(vec![waiting("two").run_id]);
    console.send(Event::SourceChanged(
        0,
        Changes {
            runs,
            ..Changes::default()
        },
    ));
    console.press("j");
    assert!(!console.screen().contains("as read ahead"));
}

#[test]
fn a_slow_search_shows_what_it_has_found_and_that_it_goes_on() {
    let mut console = Console::with(&["one"]);
    console.press("2");
    console.held = Some(Vec::new());
    console.press("/ s enter");
    let is_search = |effect: &Effect| match effect {
        Effect::Read(Read::Runs {
            view: View::Runs,
            query,
            ..
        }) => Some(query.clone()),
        _ => None,
    };
    let query = console
        .held
        .iter()
        .flatten()
        .filter_map(is_search)
        .next_back()
        .unwrap();
    for (found, is_partial) in [
        (&[][..], true),
        (&["old"], true),
        (&["old", "older"], false),
    ] {
        let items = found.iter().map(|id| Item::run(0, waiting(id))).collect();
        let result = Ok(RunItems {
            items,
            has_more: is_partial,
            is_partial,
        });
        console.send(Event::Runs(RunsReply {
            view: View::Runs,
            source: 0,
            query: query.clone(),
            result,
        }));
        let screen = console.screen();
        assert_eq!(screen.contains("Searching older runs"), is_partial);
        assert!(
            found
                .iter()
                .all(|id| screen.contains(&format!("Ship {id}?")))
        );
        assert!(!screen.contains("Nothing matches"));
    }
}
