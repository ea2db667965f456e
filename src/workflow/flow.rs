//! Which step comes next.

use std::collections::{BTreeSet, HashSet};

use super::{Scope, Step, StepKind, Target, Workflow};
use crate::model::{GateKind, NextStep, Stop, Then, text};

/// Past this many steps `then` looks behind no more timers, since each one nests its JSON deeper.
const MOST_AHEAD: usize = 40;

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Rejected,
    TimedOut,
    Failed,
}

impl Step {
    /// `scope` already holds this step's result. An error fails the run.
    pub fn after(&self, outcome: Outcome, scope: &Scope) -> Result<Target, String> {
        match (outcome, self.gate(), &self.route) {
            (Outcome::Done, _, None) => Ok(self.next),
            (Outcome::Done, _, Some(route)) => {
                let label = scope
                    .label(route)
                    .map_err(|why| format!("its route cannot be chosen: {why}"))?;
                self.routes.get(label.trim()).copied().ok_or_else(|| {
                    let labels: Vec<_> = self.routes.keys().collect();
                    format!(
                        "its route is `{}`, but it declares only {}",
                        text::cut(&label, 80),
                        text::list(&labels, "and")
                    )
                })
            }
            (Outcome::Rejected, Some(gate), _) => Ok(gate.on_reject),
            (Outcome::TimedOut, Some(gate), _) => Ok(gate.on_timeout),
            _ => Ok(self.on_failure),
        }
    }
}

impl Workflow {
    /// What follows each decision on the gate at `index`. With `instead`, an approval leads there.
    pub fn then(&self, index: usize, instead: Option<Target>) -> Then {
        let step = &self.steps[index];
        let (approve, after_approve) = match (instead, &step.route) {
            (None, Some(_)) => (Vec::new(), self.branch(step)),
            _ => self.stretch(instead.unwrap_or(step.next), &mut HashSet::new()),
        };
        let on_reject = step.gate().map_or(step.next, |gate| gate.on_reject);
        let (reject, after_reject) = self.stretch(on_reject, &mut HashSet::new());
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
    fn stretch(&self, mut target: Target, seen: &mut HashSet<usize>) -> (Vec<NextStep>, Stop) {
        let mut commands = Vec::new();
        let stop = loop {
            let index = match target {
                Target::Step(index) => index,
                Target::End(status) => break Stop::End { status },
            };
            let step = &self.steps[index];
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
                // Nobody is asked at a timer, so what follows it belongs to this decision too.
                StepKind::Gate(gate)
                    if gate.kind == GateKind::Timer
                        && step.route.is_none()
                        && seen.len() < MOST_AHEAD =>
                {
                    let (steps, after) = self.stretch(step.next, seen);
                    break Stop::Timer {
                        step: name,
                        steps,
                        after: Box::new(after),
                    };
                }
                StepKind::Gate(_) => break Stop::Gate { step: name },
            }
            if step.route.is_some() {
                break self.branch(step);
            }
            target = step.next;
        };
        (commands, stop)
    }

    fn branch(&self, step: &Step) -> Stop {
        let names = step
            .routes
            .values()
            .map(|target| self.name_of(*target).to_owned());
        Stop::Branch {
            to: names.collect::<BTreeSet<_>>().into_iter().collect(),
        }
    }
}
