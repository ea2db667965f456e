use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::model::{Attention, Due, DueAction, Gate, GateKind, Offers, RunId, Verb, text};

const NOW: Time = Time(1_000);

fn gate() -> Gate {
    Gate {
        kind: GateKind::Input,
        title: "Refund order 41?".into(),
        workflow: "refund".into(),
        started_by: "Carol".into(),
        correlation_id: Some("T-10".into()),
        due: Some(Due {
            at: NOW,
            action: DueAction::Timeout,
            then: None,
        }),
        actions: Offers::default().offer(Verb::Answer),
        ..Gate::default()
    }
}

fn finds(filter: &str, gate: &Gate) -> bool {
    Filter::parse(filter).matches_gate("local", &gate.row(), &gate.row().search_text(), NOW)
}

#[test]
fn every_term_must_hold() {
    let found = [
        "",
        "ORDER",
        "fund 41",
        "\"order 41\"",
        "kind:in",
        "workflow:ref by:carol",
        "source:local",
        "mine overdue",
    ];
    for filter in found.into_iter().chain([
        "correlation_id:t-10",
        "!release",
        "!assistant:",
        "status:waiting",
    ]) {
        assert!(finds(filter, &gate()), "{filter}");
    }
    let missed = [
        "release",
        "order 42",
        "\"41 order\"",
        "kind:approval",
        "workflow:fund",
        "source:prod",
        "!mine",
    ];
    for filter in missed.into_iter().chain([
        "correlation:T-1",
        "assistant:",
        "status:blocked",
        "nofield:x",
    ]) {
        assert!(!finds(filter, &gate()), "{filter}");
    }
    assert!(!finds(
        "mine",
        &Gate {
            actions: Offers::default(),
            ..gate()
        }
    ));
    assert!(!finds(
        "overdue",
        &Gate {
            due: None,
            ..gate()
        }
    ));
}

#[test]
fn a_quoted_value_is_one_term_whatever_it_holds() {
    for id in ["a b", "a\" mine \"b", "\"", "\"\"x", "!x", "ΟΔΟΣ", "a\nb"] {
        let filter = format!("correlation:{}", Filter::quote(id));
        assert!(
            finds(
                &filter,
                &Gate {
                    correlation_id: Some(id.into()),
                    ..gate()
                }
            ),
            "{id}"
        );
        assert!(
            !finds(
                &filter,
                &Gate {
                    correlation_id: Some(format!("{id}\"")),
                    ..gate()
                }
            ),
            "{id}"
        );
    }
}

#[test]
fn a_run_is_found_by_its_params() {
    let run = Run {
        params: json!({"order": {"lines": ["Blue Kettle", 7731]}}).into(),
        ..Run::default()
    };
    let found = ["kettle 7731", "lines"]
        .map(|text| Filter::parse(text).matches_run(&run, &run.search_text(), NOW));
    assert_eq!(found, [true, false]);
}

#[test]
fn the_search_text_keeps_the_layout_that_stores_hold() {
    let run = Run {
        run_id: RunId("r1".into()),
        title: "Ship\nIt?".into(),
        latest_title: Some("Verify".into()),
        params: json!({"version": "1.4", "skip": null, "zones": [1, true]}).into(),
        workflow: "Release".into(),
        started_by: "Carol".into(),
        assistant: Some("codex".into()),
        correlation_id: Some("T-10".into()),
        ..Run::default()
    };
    let plain = "ship it?\nr1\n1.4 1 true \nverify\n";
    let fields = "\x01release\n\x02carol\n\x03codex\n\x04t-10\n";
    assert_eq!(run.search_text(), format!("{plain}{fields}\n"));
}

const NAMES: &[&str] = &[
    "", "a", "ab", "B", "ΟΔΟΣ", "οδοσ", "İ", "a\nb", "a\0", "\x01a", "\"a b\"",
];

prop_compose! {
    fn runs()(
        names in prop::array::uniform3(select(NAMES)),
        optional in prop::array::uniform2(prop::option::of(select(NAMES))),
        status in select(RunStatus::WORDS),
        reason in prop::option::of(select(Reason::WORDS)),
        at_gate: bool,
    ) -> Run {
        let [title, workflow, started_by] = names.map(str::to_owned);
        let [assistant, correlation_id] = optional.map(|name| name.map(str::to_owned));
        let attention = reason.map(|reason| Attention::new(reason.parse().unwrap(), ""));
        Run {
            title,
            workflow,
            started_by,
            assistant,
            correlation_id,
            status: status.parse().unwrap(),
            attention,
            gate: at_gate.then(|| Box::new(gate())),
            ..Run::default()
        }
    }
}

fn terms() -> impl Strategy<Value = String> {
    let term = prop_oneof![
        (
            select(&["", "workflow:", "by:", "assistant:", "correlation:"][..]),
            select(NAMES)
        )
            .prop_map(|(field, name)| format!("{field}{}", Filter::quote(name))),
        (
            select([RunStatus::WORDS, Reason::WORDS].concat()),
            0..6_usize
        )
            .prop_map(|(word, length)| format!("status:{}", text::head(word, length))),
        select(&["mine", "overdue", "kind:input"][..]).prop_map(str::to_owned),
    ];
    (select(&["", "!"][..]), term).prop_map(|(not, term)| format!("{not}{term}"))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn what_an_index_is_told_never_drops_a_match(
        run in runs(),
        terms in prop::collection::vec(terms(), 1..3),
    ) {
        let filter = Filter::parse(&terms.join(" "));
        let words = run.search_text();
        if filter.matches_run(&run, &words, NOW) {
            prop_assert!(filter.required_substrings().all(|needle| words.contains(needle)));
            prop_assert!(!filter.excluded_substrings().any(|text| words.contains(text)));
            prop_assert!(filter.required_status().is_none_or(|status| status == run.status));
            prop_assert!(!filter.requires_attention() || run.attention.is_some());
        }
    }
}
