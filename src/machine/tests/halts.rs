//! Runs that a fault outside their workflow stops, and work that is left to a driver.

use serde_json::json;

use super::host::Do::*;
use super::host::*;
use crate::machine::*;
use crate::model::*;

const RELEASE: &str = "
steps:
  - {id: review, gate: approval, timeout: 1h, artifacts: [plan]}
  - {id: ship, effect: ship}";

fn halt(host: &mut Host, halt: Halt) {
    let detail = "the cause".into();
    host.send(Input::Halt { halt, detail }).unwrap();
}

fn relocate(host: &mut Host) -> Result<()> {
    let relocation = Relocation {
        from: "/old/.holdpoint".into(),
        to: "/new/.holdpoint".into(),
    };
    host.send(Input::Relocate {
        who: &person("olga"),
        comment: None,
        relocation: &relocation,
    })
}

#[test]
fn nothing_moves_a_moved_run_until_it_is_relocated() {
    let mut host = Host::start(RELEASE);
    host.run.dir = "/old/work".into();
    assert_eq!(relocate(&mut host).unwrap_err().code, Code::StaleGate);
    halt(&mut host, Halt::Moved);
    let mut host = host.after(&[Wait("2h"), Write("plan", "new")]);
    for action in [Approve("bob"), Reject("bob"), Repin] {
        assert_eq!(host.refusal(action), "BLOCKED: the cause");
    }
    let mut host = host.after(&[Write("plan", "old plan"), Extend("1h")]);
    assert_eq!(host.path(), "review => stuck");
    relocate(&mut host).unwrap();
    assert_eq!(host.run.dir.to_str(), Some("/new/work"));
    let host = host.after(&[Approve("bob"), OK]);
    assert_eq!(host.path(), "review ship => completed");
}

#[test]
fn an_effect_that_was_in_doubt_before_a_halt_is_in_doubt_after_it() {
    let mut host = Host::start(RELEASE).after(&[Approve("bob")]);
    halt(&mut host, Halt::Stalled);
    assert_eq!(
        host.refusal(Resolve { happened: true }),
        "BLOCKED: the cause"
    );
    let mut host = host.after(&[Retry]);
    assert_eq!(host.path(), "review ship => ambiguous");
    halt(&mut host, Halt::Moved);
    relocate(&mut host).unwrap();
    assert_eq!(host.path(), "review ship => ambiguous");
}

#[test]
fn a_run_that_needs_no_driver_does_not_stall_and_one_that_has_ended_does_not_move() {
    let mut host = Host::start(RELEASE);
    halt(&mut host, Halt::Stalled);
    assert_eq!(host.path(), "review => waiting");
    let mut host = host.after(&[Cancel]);
    halt(&mut host, Halt::Moved);
    assert_eq!(host.path(), "review => cancelled");
}

#[test]
fn whoever_decides_expands_only_templates_that_merely_print() {
    for (output, is_left_to_a_driver, expected) in [
        ("{{ steps.a }}", false, json!(7)),
        ("v{{ steps['a'] }} {{ run.id }}", false, json!("v7 run")),
        ("{{ steps.a + 1 }}", true, json!(8)),
        ("{{ [0] * 2 }}", true, json!([0, 0])),
        ("{{ steps }}", true, json!({"a": 7, "g": null})),
    ] {
        let steps = "steps: [{id: a, pure: a}, {id: g, gate: approval}]";
        let host = Host::start(&format!("{steps}\noutput: \"{output}\""));
        let mut host = host.after(&[Print("7")]);
        let vote = Input::Vote {
            who: &person("bob"),
            decision: Decision::Approve,
            vote: Vote {
                gate: host.latest_gate_id(),
                ..Vote::default()
            },
            answer: Ok(json!(null)),
            files: &host.files(),
        };
        let voted = advance(&host.workflow, host.load(), vote, host.now).unwrap();
        let is_running = voted.state.run.status == RunStatus::Running;
        assert_eq!(is_running, is_left_to_a_driver, "{output}");
        host = host.after(&[Approve("bob")]);
        assert_eq!(*host.output(), expected);
    }
}
