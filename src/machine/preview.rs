//! Tells an approver what each decision will lead to, before it is made.

use std::collections::{BTreeSet, HashSet};

use super::approvals;
use crate::model::RunsOn;
use crate::model::{DeclaredEnvironment, GateKind, NextStep, RunRecord, Stop, Then, text};
use crate::workflow::{Kept, Step, StepKind, Target, Workflow};

/// Past this many steps the preview looks behind no more timers, since each one nests its JSON
/// deeper.
const MOST_AHEAD: usize = 40;

/// What follows each decision on the gate at `index`. With `instead`, an approval leads there.
pub fn then(workflow: &Workflow, index: usize, instead: Option<Target>) -> Then {
    let step = &workflow.steps[index];
    let from = |target| commands_from(workflow, step, target, &mut HashSet::new());
    let (approve, after_approve) = match instead {
        Some(target) => from(target),
        None if step.route.is_some() => (Vec::new(), branch(workflow, step)),
        None => from(step.next),
    };
    let (reject, after_reject) = from(step.on_reject().unwrap_or(step.next));
    Then {
        approve,
        reject,
        after_approve,
        after_reject,
        runs_as: None,
        runs_on: RunsOn::default(),
        environment: None,
    }
}

/// The variables that the commands in `then` are given, if any of them has an `environment`.
pub fn environment(workflow: &Workflow, then: &Then, kept: &Kept) -> Option<DeclaredEnvironment> {
    let ids: HashSet<_> = then
        .commands(true)
        .into_iter()
        .chain(then.commands(false))
        .collect();
    let mut commands: Vec<_> = workflow
        .steps
        .iter()
        .filter(|step| ids.contains(step.id.as_str()))
        .collect();
    // The steps of one file share their environment.
    commands.dedup_by_key(|step| step.caller);
    let declared: Vec<_> = commands
        .iter()
        .filter_map(|step| workflow.environment_of(step))
        .collect();
    let variables: BTreeSet<_> = declared
        .iter()
        .flat_map(|declared| declared.describe(kept))
        .collect();
    (!declared.is_empty()).then(|| DeclaredEnvironment {
        variables: variables.into_iter().collect(),
        covers_all: declared.len() == commands.len(),
    })
}

/// The commands from `target`, which is one of `from`'s, up to the next gate or branch, and what
/// they stop at.
fn commands_from<'a>(
    workflow: &'a Workflow,
    mut from: &'a Step,
    mut target: Target,
    seen: &mut HashSet<usize>,
) -> (Vec<NextStep>, Stop) {
    let mut commands = Vec::new();
    let stop = loop {
        let index = match workflow.resolve(from, target) {
            Ok(Target::Step(index)) => index,
            Ok(Target::End(status)) => break Stop::End { status },
            Err(call) => break branch(workflow, call),
        };
        let step = &workflow.steps[index];
        let name = step.id.clone();
        if !seen.insert(index) {
            break Stop::Loop { step: name };
        }
        from = step;
        match &step.kind {
            StepKind::Call(_) => {
                target = Target::Step(index + 1);
                continue;
            }
            StepKind::Command(command) => commands.push(NextStep {
                step: name,
                class: command.class(),
                command: command.program.to_string(),
            }),
            StepKind::Gate(gate) => {
                let is_plain_timer = gate.kind == GateKind::Timer && step.route.is_none();
                if !is_plain_timer || seen.len() >= MOST_AHEAD {
                    break Stop::Gate { step: name };
                }
                // Nobody is asked at a timer, so what follows it belongs to this decision too.
                let (steps, after) = commands_from(workflow, step, step.next, seen);
                break Stop::Timer {
                    step: name,
                    steps,
                    after: Box::new(after),
                };
            }
        }
        if step.route.is_some() {
            break branch(workflow, step);
        }
        target = step.next;
    };
    (commands, stop)
}

fn branch(workflow: &Workflow, step: &Step) -> Stop {
    let destinations = workflow.routed_destinations(step).into_iter();
    let names: BTreeSet<_> = destinations
        .map(|(_, to)| workflow.name_of(to).to_owned())
        .collect();
    Stop::Branch {
        to: names.into_iter().collect(),
    }
}

/// What [`then`] leaves out while repinned files wait for approval.
pub fn repin_notes(run: &RunRecord) -> Vec<String> {
    let mut notes = Vec::new();
    if run.returns_to.is_some() {
        notes.push("No step is repeated, so whatever was made from the old files stands.".into());
    }
    let owed: Vec<_> = approvals::owed(run).map(|gate| &gate.step).collect();
    if !owed.is_empty() {
        let gates = text::list(&owed, "and");
        notes.push(format!(
            "Before any effect, {gates} must approve the repinned files too."
        ));
    }
    if run.before_repin.is_some() {
        notes.push(
            "A rejection undoes the repin: no step then runs until the old files are back.".into(),
        );
    }
    notes
}
