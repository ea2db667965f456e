//! What must hold for any workflow and any order of events.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::host::Do::*;
use super::host::*;
use crate::model::policy::{Policy, Quorum};
use crate::model::{Event, GateKind, GateStatus, RunStatus, SafeToRepeat, StepClass, digest};
use crate::workflow::{Command, GateStep, Program, Step, StepKind, Target, Tries, Workflow};

const STEPS: usize = 6;

fn target() -> impl Strategy<Value = Target> {
    let ends = [RunStatus::Completed, RunStatus::Rejected, RunStatus::Failed];
    prop_oneof![
        8 => (0..STEPS).prop_map(Target::Step),
        1 => select(ends.to_vec()).prop_map(Target::End),
    ]
}

fn command() -> impl Strategy<Value = StepKind> {
    any::<[bool; 4]>().prop_map(|[effect, repeatable, recover, has_tries]| {
        let tries = Tries {
            max: 3,
            wait: Duration::from_secs(1),
            backoff: 2.0,
        };
        let program = Program::Shell("run".into());
        StepKind::Command(Command {
            recover: (effect && recover).then(|| program.clone()),
            program,
            shell: None,
            effect,
            env: [].into(),
            timeout: None,
            grace: None,
            tries: (has_tries && (repeatable || !effect)).then_some(tries),
            repeatable: effect && repeatable,
        })
    })
}

fn gate() -> impl Strategy<Value = StepKind> {
    let kind = select(vec![
        GateKind::Approval,
        GateKind::Approval,
        GateKind::Timer,
    ]);
    let parts = (kind, 0..3_usize, any::<[bool; 2]>(), target(), target());
    parts.prop_map(|(kind, people, [artifact, due], on_reject, on_timeout)| {
        let is_timer = kind == GateKind::Timer;
        let policy = Policy {
            quorum: Quorum::People(people),
            ..Policy::default()
        };
        StepKind::Gate(Box::new(GateStep {
            kind,
            title: None,
            artifacts: artifact.then(|| "plan".into()).into_iter().collect(),
            answer: None,
            policy: (people > 0 && !is_timer).then_some(policy),
            after: (due || is_timer).then(|| "1h".into()),
            until: None,
            agent: None,
            on_reject,
            on_timeout,
        }))
    })
}

fn workflow() -> impl Strategy<Value = Workflow> {
    let step = (prop_oneof![command(), gate()], target(), target());
    vec(step, STEPS).prop_map(|steps| {
        let steps = steps.into_iter().enumerate();
        let steps = steps.map(|(index, (kind, next, on_failure))| Step {
            id: format!("s{index}"),
            kind,
            with: Value::Null,
            next,
            on_failure,
            route: None,
            routes: [].into(),
            caller: None,
        });
        Workflow {
            pins: vec!["ship.sh".into()],
            steps: steps.collect(),
            ..Workflow::default()
        }
    })
}

fn action() -> impl Strategy<Value = Do> {
    let usual = vec![OK, Approve("alice"), Approve("bob")];
    let unusual = vec![
        Print(r#"{"happened": true}"#),
        Print(r#"{"happened": false}"#),
        Exit(1),
        Crash,
        Crash,
        Reject("bob"),
        Wait("1s"),
        Wait("1h"),
        Write("plan", "new plan"),
        Write("plan", "old plan"),
        Write("ship.sh", "new script"),
        Write("ship.sh", "old script"),
        Retry,
        Repin,
        Repin,
        Repin,
        Extend("1h"),
        Resolve { happened: true },
        Resolve { happened: false },
    ];
    prop_oneof![80 => select(usual), 80 => select(unusual), 1 => Just(Cancel)]
}

fn step<'a>(host: &'a Host, id: &Option<String>) -> &'a Step {
    let mut steps = host.workflow.steps.iter();
    steps.find(|step| Some(&step.id) == id.as_ref()).unwrap()
}

fn nothing_follows_the_end(host: &Host) {
    let mut events = host.events.iter();
    let end = events.position(|logged| matches!(logged.event, Event::RunEnded { .. }));
    let last = host.events.len() - 1;
    assert_eq!(end, host.run.status.finished().then_some(last));
    assert!(
        host.events
            .iter()
            .map(|logged| logged.index)
            .eq(0..host.run.trace_count)
    );
}

/// An operation key is used again only if the effect is repeatable, or is known not to have
/// happened.
fn no_effect_runs_twice(host: &Host) {
    let mut maybe_done = HashSet::new();
    let mut latest = None;
    for logged in &host.events {
        let is_repeatable = matches!(&step(host, &logged.step).kind, StepKind::Command(command) if command.repeatable);
        match &logged.event {
            Event::StepStarted {
                operation_key: Some(key),
                ..
            } => {
                assert!(maybe_done.insert(key), "{key} ran twice");
                latest = Some(key);
            }
            Event::Recovered { because }
                if is_repeatable || *because == SafeToRepeat::DidNotHappen =>
            {
                maybe_done.remove(latest.unwrap());
            }
            Event::TryFailed { .. } if is_repeatable => {
                maybe_done.remove(latest.unwrap());
            }
            Event::Resolved {
                happened: false, ..
            } => {
                maybe_done.remove(latest.unwrap());
            }
            _ => {}
        }
    }
}

/// What begins after a gate has said no is its `on_reject` or `on_timeout`, and so never its
/// `next`.
fn a_refused_gate_leads_only_where_refusals_go(host: &Host) {
    let mut expected = None;
    for logged in &host.events {
        match &logged.event {
            Event::Decision(made) => {
                let gate = step(host, &logged.step).gate().unwrap();
                expected = match made.gate_status {
                    GateStatus::Rejected => Some(gate.on_reject),
                    GateStatus::TimedOut => Some(gate.on_timeout),
                    _ => None,
                };
            }
            Event::StepStarted { .. } | Event::GateOpened { .. } => {
                if let Some(target) = expected.take() {
                    assert_eq!(logged.step.as_deref(), Some(host.workflow.name_of(target)));
                }
            }
            Event::RunEnded { status, .. } if *status != RunStatus::Cancelled => {
                assert!(expected.is_none_or(|target| target == Target::End(*status)));
            }
            // Gates that approved the old files are asked again first.
            Event::Repinned { .. } => expected = None,
            _ => {}
        }
    }
}

/// An effect begins only with a script that each gate with a policy has approved, of those that
/// have said yes.
fn effects_run_the_approved_script(host: &Host, events_before: usize) {
    let mut approved = HashMap::new();
    for (index, logged) in host.events.iter().enumerate() {
        let gate = step(host, &logged.step).gate();
        let has_policy = gate.is_some_and(|gate| gate.policy.is_some());
        match &logged.event {
            Event::Decision(made) if made.gate_status == GateStatus::Approved && has_policy => {
                let digests: &mut Vec<_> = approved.entry(&logged.step).or_default();
                digests.push(made.pins[0].digest.clone());
            }
            Event::StepStarted {
                class: StepClass::Effect,
                ..
            } if index >= events_before => {
                let script = digest(&host.disk["ship.sh"]);
                let recovering = matches!(host.events[index - 1].event, Event::Recovered { .. });
                for (gate, digests) in approved.iter().filter(|_| !recovering) {
                    assert!(
                        digests.contains(&script),
                        "{gate:?} never approved this script"
                    );
                }
            }
            _ => {}
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(12),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_promises_hold_whatever_happens(workflow in workflow(), script in vec(action(), 60)) {
        let mut host = Host::new(workflow).started();
        for action in &script {
            let events_before = host.events.len();
            // Most are refused, as a vote is while a command runs. That is part of the test.
            let _ = host.attempt(action);
            effects_run_the_approved_script(&host, events_before);
            let pending = host.gates.iter().filter(|(gate, _)| gate.status == GateStatus::Pending);
            prop_assert!(pending.map(|(gate, _)| &gate.id).eq(&host.run.gate));
        }
        nothing_follows_the_end(&host);
        no_effect_runs_twice(&host);
        a_refused_gate_leads_only_where_refusals_go(&host);
    }
}
