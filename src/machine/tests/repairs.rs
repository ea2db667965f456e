//! What an operator can do, and when.

use serde_json::json;

use super::host::Do::*;
use super::host::*;
use crate::machine::{Input, offers};
use crate::model::{Code, EventKind, GateId};

const RELEASE: &str = "pins: [ship.sh]
steps:
  - {id: review, gate: approval, timeout: 1h}
  - {id: ship, effect: ship}
output: '{{ steps.ship }}'";

const YES: Do = Approve("bob");
const CHANGE: Do = Write("ship.sh", "new");
const RESTORE: Do = Write("ship.sh", "old script");

#[test]
fn a_run_offers_the_repairs_that_its_state_allows() {
    let table: [(&[Do], &str); 7] = [
        (&[], "cancel rerun extend"),
        (&[CHANGE, Wait("1s")], "cancel rerun retry repin extend"),
        (
            &[Remove("ship.sh"), Wait("1s")],
            "cancel rerun retry extend",
        ),
        (&[YES], "cancel"),
        (&[YES, Crash], "cancel resolve"),
        (&[YES, CHANGE, Crash], "cancel retry repin"),
        (&[YES, OK], "rerun"),
    ];
    for (script, offered) in table {
        assert_eq!(
            Host::start(RELEASE).after(script).offered(),
            offered,
            "{script:?}"
        );
    }
    assert_eq!(
        Host::start("steps: [{id: it, gate: approval}]").offered(),
        "cancel rerun"
    );
}

#[test]
fn a_repair_that_is_not_offered_is_refused_with_the_reason() {
    let resolve = || Resolve { happened: true };
    let table: [(&[Do], Do, &str); 8] = [
        (&[], Retry, "NOT_OFFERED: nothing is holding this run"),
        (
            &[],
            resolve(),
            "NOT_OFFERED: this run has no ambiguous effect",
        ),
        (
            &[CHANGE, Wait("1s")],
            resolve(),
            "NOT_OFFERED: this run has no ambiguous effect",
        ),
        (
            &[],
            Repin,
            "NOT_OFFERED: no pinned file of this run has changed",
        ),
        (
            &[YES, CHANGE],
            Repin,
            "STALE_GATE: this run changed after it was shown",
        ),
        (
            &[YES, OK],
            Cancel,
            "NOT_OFFERED: this run has already ended as completed",
        ),
        (
            &[YES, Crash],
            Retry,
            "NOT_OFFERED: this effect has no `recover` command to ask",
        ),
        (
            &[YES, CHANGE, Crash],
            resolve(),
            "BLOCKED: ship.sh has changed since it was pinned, so the run cannot go on",
        ),
    ];
    for (script, repair, refusal) in table {
        assert_eq!(Host::start(RELEASE).after(script).refusal(repair), refusal);
    }
}

#[test]
fn no_rerun_is_allowed_that_could_do_an_effect_twice() {
    let refusal = |script: &[Do]| {
        let checked = offers::check_rerun(&Host::start(RELEASE).after(script).run);
        checked.err().map(|refusal| (refusal.code, refusal.message))
    };
    let twice = |state| format!("effect ship {state}, and a re-run could do it twice");
    assert_eq!(refusal(&[]), None);
    assert_eq!(
        refusal(&[YES]),
        Some((Code::NotOffered, twice("is under way")))
    );
    assert_eq!(
        refusal(&[YES, Crash]),
        Some((Code::AmbiguousEffect, twice("may or may not have happened")))
    );
}

#[test]
fn extending_counts_from_the_due_time_or_from_now_if_that_was_skipped() {
    check_paths(
        RELEASE,
        &[
            (&[Extend("1h"), Wait("119m")], "review => waiting"),
            (&[Extend("1h"), Wait("2h")], "review => rejected"),
            (&[CHANGE, Wait("5h")], "review => skipped"),
            (
                &[CHANGE, Wait("5h"), RESTORE, Wait("1s")],
                "review => rejected",
            ),
            (&[CHANGE, Wait("5h"), Extend("1h")], "review => blocked"),
            (
                &[CHANGE, Wait("5h"), Extend("1h"), RESTORE, Wait("59m")],
                "review => waiting",
            ),
        ],
    );
    let host = Host::start(RELEASE).after(&[Extend("1h")]);
    assert_eq!(host.texts(EventKind::Extended), ["given 1h more by olga"]);
    assert_eq!(
        host.data(EventKind::Extended)["due"],
        "1970-01-01T02:00:00Z"
    );

    let mut host = Host::start(RELEASE);
    host.pass_time("1h");
    assert!(host.refusal(Extend("1h")).starts_with("STALE_GATE"));
    assert_eq!(host.path(), "review => rejected");
}

#[test]
fn retrying_looks_again() {
    let mut host = Host::start(RELEASE).after(&[CHANGE, Wait("1s")]);
    assert!(host.refusal(Retry).starts_with("BLOCKED"));
    assert_eq!(host.texts(EventKind::Retried), ["tried again by olga"]);
    assert_eq!(host.after(&[RESTORE, Retry]).path(), "review => waiting");

    let host = Host::start("steps: [{id: ship, effect: e, recover: r}]");
    let host = host.after(&[Crash, Exit(1), Retry, Print(r#"{"happened": true}"#)]);
    assert_eq!(host.path(), "ship => completed");
}

#[test]
fn an_ambiguous_effect_goes_on_as_the_operator_says() {
    let ambiguous = || Host::start(RELEASE).after(&[YES, Crash]);
    let host = ambiguous().after(&[Resolve { happened: true }]);
    assert_eq!(host.path(), "review ship => completed");
    assert_eq!(*host.output(), json!("by hand"));
    assert_eq!(host.data(EventKind::Resolved)["output"], "by hand");

    let host = ambiguous().after(&[Resolve { happened: false }]);
    assert_eq!(host.call().operation_key.as_deref(), Some("run-ship-2"));

    let revision = |host: &Host| host.run.attention.clone().unwrap().revision;
    let first_try = revision(&ambiguous());
    let mut host = ambiguous().after(&[Resolve { happened: false }, Crash]);
    for (seen, is_taken) in [(first_try, false), (revision(&host), true)] {
        let resolved = host.send(Input::Resolve {
            who: &person("olga"),
            output: None,
            seen: Some(seen),
            comment: None,
        });
        assert_eq!(resolved.is_ok(), is_taken);
    }
}

#[test]
fn cancelling_says_what_was_cut_short_and_takes_no_later_result() {
    let mut host = Host::start(RELEASE).after(&[YES, Cancel]);
    assert_eq!(
        host.error(),
        "effect ship was cut short; it may also have happened"
    );
    assert_eq!(host.run.effects[0].describe(), "ship may have happened");
    assert!(host.refusal(OK).starts_with("STALE_GATE"));
    let proceeded = host.send(Input::Proceed { files: None });
    assert_eq!(proceeded.unwrap_err().code, Code::StaleGate);

    let mut host = Host::start(RELEASE);
    for (gate, is_taken) in [("another", false), ("gate0", true)] {
        let cancelled = host.send(Input::Cancel {
            who: &person("olga"),
            gate: Some(&GateId(gate.into())),
            comment: Some("too late".into()),
        });
        assert_eq!(cancelled.is_ok(), is_taken);
    }
    assert_eq!(
        host.texts(EventKind::Decision),
        [r#"cancelled by olga: "too late""#]
    );
}
