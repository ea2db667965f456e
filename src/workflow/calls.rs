//! Puts the steps of called workflows into their caller's list, so that a run has one definition.

use super::definition::{Step, StepKind, Target, Workflow};

/// A step's id as the id of the call that it belongs to, which is empty if there is none, and its
/// id in its own file.
pub fn split_id(id: &str) -> (&str, &str) {
    id.rsplit_once('/').unwrap_or(("", id))
}

impl Workflow {
    /// `called` has the workflow of each call step, in order. Their own calls are already in place.
    pub(super) fn add_called(&mut self, called: Vec<Workflow>) {
        let mut called = called.into_iter();
        let own_steps = std::mem::take(&mut self.steps).into_iter();
        let with_called: Vec<_> = own_steps
            .map(|step| {
                let workflow = step.callee().and_then(|_| called.next());
                (step, workflow.unwrap_or_default())
            })
            .collect();

        let mut new_indexes = Vec::new();
        let mut count = 0;
        for (_, workflow) in &with_called {
            new_indexes.push(count);
            count += 1 + workflow.steps.len();
        }
        for (mut step, workflow) in with_called {
            renumber(&mut step, |index| new_indexes[index]);
            self.add_with_called(step, workflow);
        }
    }

    fn add_with_called(&mut self, mut step: Step, called: Workflow) {
        if let StepKind::Call(callee) = &mut step.kind {
            callee.name = called.name;
            callee.params = called.params;
            callee.output = called.output;
            callee.environment = called.environment;
        }
        let call_index = self.steps.len();
        let call_id = step.id.clone();
        self.steps.push(step);
        let shift = |index| call_index + 1 + index;
        for mut inner in called.steps {
            inner.id = format!("{call_id}/{}", inner.id);
            inner.caller = Some(inner.caller.map_or(call_index, shift));
            renumber(&mut inner, shift);
            self.steps.push(inner);
        }
        for pin in called.pins {
            if !self.pins.contains(&pin) {
                self.pins.push(pin);
            }
        }
    }
}

fn renumber(step: &mut Step, new_index: impl Fn(usize) -> usize) {
    let mut targets = vec![&mut step.next, &mut step.on_failure];
    targets.extend(step.routes.values_mut());
    match &mut step.kind {
        StepKind::Gate(gate) => targets.extend([&mut gate.on_reject, &mut gate.on_timeout]),
        StepKind::Call(callee) => targets.push(&mut callee.on_reject),
        StepKind::Command(_) => {}
    }
    for target in targets {
        if let Target::Step(index) = target {
            *index = new_index(*index);
        }
    }
}
