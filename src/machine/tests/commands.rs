//! What a command is given, what its ending means, and what follows a crash.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use serde_json::json;

use super::host::Do::*;
use super::host::*;
use crate::machine::Ending;
use crate::model::schema::MASK;
use crate::model::{EventKind, ValueKey, limits};

fn one_step(keys: &str) -> String {
    format!("steps: [{{id: ship, {keys}}}]\noutput: '{{{{ steps.ship }}}}'")
}

fn effects(host: &Host) -> Vec<String> {
    let effects = host.run.effects.iter();
    effects.map(|effect| effect.describe()).collect()
}

#[test]
fn a_command_is_given_its_input_and_an_effect_its_key() {
    let host = Host::start(
        "steps:
  - {id: plan, pure: [plan, -v], timeout: 5s}
  - {id: ship, effect: ship, with: '{{ steps.plan }}', env: {A: 'n={{ steps.plan.n }}', B: [1], C: null}}",
    );
    let call = host.call();
    assert_eq!(
        json!([call.argv, call.input.with, call.operation_key]),
        json!([["plan", "-v"], {}, null])
    );
    assert_eq!(call.timeout, Some(Duration::from_secs(5)));
    let host = host.after(&[Print(r#"{"n": 2}"#)]);
    assert_eq!(
        json!(host.call().input.env),
        json!([["A", "n=2"], ["B", "[1]"], ["C", ""]])
    );
    assert_eq!(
        host.data(EventKind::StepStarted).to_string(),
        r#"{"class":"effect","input":{"n":2},"operation_key":"run-ship-2","log_ref":"log-run-3"}"#
    );
    assert_eq!(effects(&host.after(&[OK])), ["ship happened"]);
}

#[test]
fn output_is_json_if_it_parses_and_keeps_its_spelling() {
    for (printed, output) in [
        ("[1]\r\n", json!([1])),
        ("12", json!(12)),
        ("done\n", json!("done")),
        ("12e4567", json!("12e4567")),
    ] {
        let host = Host::start(&one_step("pure: p")).after(&[Print(printed)]);
        assert_eq!(*host.output(), output);
    }
}

#[test]
fn an_effect_that_was_cut_short_may_have_happened() {
    let too_much = "printed too much: TOO_LARGE: its output is past the limit of 4 MiB";
    let killed = || Ending::Exited(ExitStatus::from_raw(9), Vec::new());
    let flood = || exited(0, &"x".repeat(limits::VALUE_BYTES + 1));
    type MakeEnding = fn() -> Ending;
    let table: [(MakeEnding, &str); 5] = [
        (killed, "was killed by signal 9"),
        (flood, too_much),
        (|| Ending::TooMuchOutput, too_much),
        (|| Ending::TimedOut, "timed out after 5s"),
        (|| Ending::Stopped, "was stopped"),
    ];
    for (ending, why) in table {
        for (class, doubt) in [("pure", ""), ("effect", "; it may also have happened")] {
            let mut host = Host::start(&one_step(&format!("{class}: p, timeout: 5s")));
            host.end_command(ending()).unwrap();
            assert_eq!(host.error(), format!("step ship {why}{doubt}"));
            assert_eq!(
                effects(&host) == ["ship may have happened"],
                class == "effect"
            );
        }
    }
    let mut host = Host::start(&one_step("effect: p"));
    let ending = Ending::CouldNotStart("no shell".into());
    host.end_command(ending).unwrap();
    assert_eq!(host.error(), "step ship could not start `p` in : no shell");
    assert!(effects(&host).is_empty());
}

#[test]
fn after_a_crash_only_what_is_safe_runs_again() {
    let happened = Print(r#"{"happened": true, "output": 5}"#);
    let did_not = Print(r#"{"happened": false}"#);
    for (keys, after_crash, path, said) in [
        ("pure: p", None, "ship ship => running", "it is pure"),
        (
            "effect: e, repeatable: true",
            None,
            "ship ship => running",
            "it is repeatable",
        ),
        ("effect: e", None, "ship => ambiguous", ""),
        (
            "effect: e, recover: r",
            Some(&happened),
            "ship => completed",
            "",
        ),
        (
            "effect: e, recover: r",
            Some(&did_not),
            "ship ship => running",
            "`recover` says that it did not happen",
        ),
        (
            "effect: e, recover: r",
            Some(&Exit(1)),
            "ship => ambiguous",
            "",
        ),
    ] {
        let host = Host::start(&one_step(keys));
        let key = host.call().operation_key.clone();
        let host = host.after(&[Crash]).after(after_crash.cloned().as_slice());
        assert_eq!(host.path(), path, "{keys}");
        if !said.is_empty() {
            let text = format!("its driver died; {said}, so it runs again");
            assert_eq!(host.texts(EventKind::Recovered), [text]);
            assert_eq!(host.call().operation_key, key);
        }
    }
    let host = Host::start(&one_step("effect: e, recover: r")).after(&[Crash]);
    assert_eq!(host.call().argv.last().unwrap(), "r");
    assert_eq!(host.call().timeout, Some(Duration::from_secs(300)));
    assert_eq!(*host.after(&[happened]).output(), json!(5));
}

#[test]
fn an_unclear_recover_is_quoted_to_the_operator() {
    for (ending, said) in [
        (exited(0, "maybe"), r#"printed no verdict: "maybe""#),
        (
            exited(2, r#"{"happened": true}"#),
            r#"failed (exit status: 2) {"happened": true}"#,
        ),
        (Ending::TimedOut, "timed out"),
    ] {
        let mut host = Host::start(&one_step("effect: e, recover: r")).after(&[Crash]);
        host.end_command(ending).unwrap();
        let effect = host.run.attention.unwrap().effect.unwrap();
        assert_eq!(
            json!([effect.recover, effect.operation_key, effect.log]),
            json!([said, "run-ship-1", "its log"])
        );
    }
}

#[test]
fn a_step_that_keeps_killing_its_driver_fails() {
    let host = Host::start(&one_step("pure: p")).after(&vec![Crash; 19]);
    assert_eq!(host.error(), "");
    let host = host.after(&[Crash]);
    assert_eq!(host.error(), "step ship lost its driver 20 times");
}

#[test]
fn secrets_reach_commands_and_stay_out_of_the_trace() {
    let mut host = Host::new(parse(
        "params: {type: object, properties: {key: {writeOnly: true}}}
steps:
  - {id: first, pure: p, with: ['{{ params.key }}', 'a {{ params.key.long }} and an abc', '', true]}
  - {id: ask, gate: input, answer: {type: string, format: password}}
  - {id: second, pure: p}",
    ));
    let key = json!({"long": "abcd", "rest": ["abc", 7, "", true]});
    host.values.insert(ValueKey::Params, json!({"key": key}));
    let host = host.started();
    assert_eq!(host.call().input.with[0], key);
    assert_eq!(
        host.data(EventKind::StepStarted)["input"],
        json!([{"long": MASK, "rest": [MASK, MASK, "", true]}, format!("a {MASK} and an abc"), "", true])
    );
    let host = host.after(&[OK, Answer("bob", json!("hunter2")), Print("hunter2")]);
    assert_eq!(host.data(EventKind::Decision)["value"], MASK);
    assert_eq!(host.data(EventKind::StepFinished)["output"], MASK);
}
