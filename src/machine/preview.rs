//! Tells an approver what each decision will lead to, before it is made.

use std::collections::{BTreeSet, HashSet};

use super::approvals;
use crate::model::{GateKind, NextStep, RunRecord, Stop, Then, text};
use crate::workflow::{Step, StepKind, Target, Workflow};

/// Past this many steps the preview looks behind no more timers, since each one nests its JSON
/// deeper.
const MOST_AHEAD: usize = 40;

/// What follows each decision on the gate at `index`. With `instead`, an approval leads there.
pub fn then(workflow: &Workflow, index: usize, instead: Option<Target>) -> Then {
    let step = &workflow.steps[index];
    let from = |target| commands_from(workflow, target, &mut HashSet::new());
    let (approve, after_approve) = match instead {
        Some(target) => from(target),
        None if step.route.is_some() => (Vec::new(), branch(workflow, step)),
        None => from(step.next),
    };
    let (reject, after_reject) = from(step.gate().map_or(step.next, |gate| gate.on_reject));
    Then {
        approve,
        reject,
        after_approve,
        after_reject,
        runs_as: None,
        on_server: false,
    }
}

/// The commands from `target` up to the next gate or branch, and what they stop at.
fn commands_from(
    workflow: &Workflow,
    mut target: Target,
    seen: &mut HashSet<usize>,
) -> (Vec<NextStep>, Stop) {
    let mut commands = Vec::new();
    let stop = loop {
        let index = match target {
            Target::Step(index) => index,
            Target::End(status) => break Stop::End { status },
        };
        let step = &workflow.steps[index];
        let name = step.id.clone();
        if !seen.insert(index) {
            break Stop::Loop { step: name };
        }
        match &step.kind {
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
                let (steps, after) = commands_from(workflow, step.next, seen);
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
    let name = |target: &Target| workflow.name_of(*target).to_owned();
    let names: BTreeSet<_> = step.routes.values().map(name).collect();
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
