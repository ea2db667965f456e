//! A workflow's steps as a map: what each is, and everywhere that it can lead.

use super::definition::{Step, StepKind, Target, Workflow};
use crate::model::{Branch, MapStep, RunStatus, When, text};

const ABOUT_CELLS: usize = 120;

impl Workflow {
    pub fn map(&self) -> Vec<MapStep> {
        let steps = self.steps.iter().enumerate();
        steps
            .map(|(index, step)| self.map_step(index, step))
            .collect()
    }

    fn map_step(&self, index: usize, step: &Step) -> MapStep {
        let (kind, about) = match &step.kind {
            StepKind::Command(command) => (command.class().word(), command.program.to_string()),
            StepKind::Gate(gate) => (gate.kind.word(), gate.title.clone().unwrap_or_default()),
            StepKind::Call(callee) => ("call", callee.file.clone()),
        };
        let branches = self
            .ways_on(index)
            .into_iter()
            .map(|(when, label, target)| Branch {
                when,
                label: label.map(str::to_owned),
                to: self.name_of(target).into(),
                taken: false,
            });
        MapStep {
            id: step.id.clone(),
            kind: kind.into(),
            about: text::truncate(&text::one_line(&about), ABOUT_CELLS).into_owned(),
            branches: branches.collect(),
            visit: None,
        }
    }

    /// Where the step at `index` can lead. A failure or a rejection that simply ends the run as that
    /// is left out.
    fn ways_on(&self, index: usize) -> Vec<(When, Option<&str>, Target)> {
        let step = &self.steps[index];
        // A call's own targets are reached from the steps that end it.
        if step.callee().is_some() {
            return vec![(When::Done, None, Target::Step(index + 1))];
        }
        let when_done = match step.route {
            Some(_) => self.routed_destinations(step),
            None => self.destinations(step, step.next),
        };
        let mut ways = Vec::from_iter(
            when_done
                .into_iter()
                .map(|(label, to)| (When::Done, label, to)),
        );
        let mut add = |when, target, usual: Option<RunStatus>| {
            for (label, to) in self.destinations(step, target) {
                if Some(to) != usual.map(Target::End) {
                    ways.push((when, label, to));
                }
            }
        };
        if let Some(gate) = step.gate() {
            add(When::Rejected, gate.on_reject, Some(RunStatus::Rejected));
            if gate.on_timeout != gate.on_reject {
                add(When::TimedOut, gate.on_timeout, None);
            }
        }
        add(When::Failed, step.on_failure, Some(RunStatus::Failed));
        ways
    }

    /// Whether the step at `from` can lead to the one at `to` with nothing failing or being refused.
    pub fn success_leads(&self, from: usize, to: usize) -> bool {
        self.reachable(vec![from], |when| when == When::Done)[to]
    }

    /// The first effect that can follow a gate and has no `environment`.
    pub(super) fn effect_in_approvers_environment(&self) -> Option<&Step> {
        let gates = (0..self.steps.len()).filter(|index| self.steps[*index].gate().is_some());
        let follows_gate = self.reachable(gates.collect(), |_| true);
        let mut after_gates = self
            .steps
            .iter()
            .zip(follows_gate)
            .filter_map(|(step, follows)| follows.then_some(step));
        after_gates.find(|step| step.kind.is_effect() && self.environment_of(step).is_none())
    }

    /// For each step, whether those in `to_see` lead to it by the ways that `may_take` allows.
    fn reachable(&self, mut to_see: Vec<usize>, may_take: impl Fn(When) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.steps.len()];
        while let Some(index) = to_see.pop() {
            for (when, _, target) in self.ways_on(index) {
                if let Target::Step(next) = target
                    && may_take(when)
                    && !std::mem::replace(&mut reached[next], true)
                {
                    to_see.push(next);
                }
            }
        }
        reached
    }
}
