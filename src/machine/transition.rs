//! One call of `advance` while it is under way. The other files add its rules; this one keeps its
//! books.

use serde_json::Value;

use super::approvals;
use super::contract::{Advanced, Change, Next, State};
use super::values::Values;
use crate::model::{
    Code, Event, GateContent, GateId, GateRecord, LoggedEvent, Refusal, Result, RunRecord,
    RunStatus, Time, ValueKey, Who,
};
use crate::workflow::{Step, Workflow};

pub struct Transition<'a> {
    pub workflow: &'a Workflow,
    pub now: Time,
    /// The input comes from the run's own driver, where slow work holds up nobody else.
    pub in_driver: bool,
    pub run: RunRecord,
    pub gate: Option<GateRecord>,
    pub content: GateContent,
    pub values: Values,
    pub log: String,
    pub changes: Vec<Change>,
    /// Set by a rule that needs something particular of the host. Otherwise the run's status
    /// decides.
    pub wish: Option<Next>,
    /// A refusal that leaves the changes so far standing.
    pub refusal: Option<Refusal>,
    events: Vec<LoggedEvent>,
}

impl<'a> Transition<'a> {
    pub fn new(workflow: &'a Workflow, state: State, now: Time) -> Self {
        Self {
            workflow,
            now,
            in_driver: false,
            run: state.run,
            gate: state.gate,
            content: state.content,
            values: state.values,
            log: state.log,
            changes: Vec::new(),
            wish: None,
            refusal: None,
            events: Vec::new(),
        }
    }

    pub fn finish(mut self) -> Advanced {
        let next = self.wish.take().unwrap_or_else(|| self.usual_wish());
        let state = State {
            run: self.run,
            gate: self.gate,
            content: self.content,
            values: self.values,
            log: self.log,
        };
        Advanced {
            state,
            events: self.events,
            changes: self.changes,
            next,
            refusal: self.refusal,
        }
    }

    fn usual_wish(&self) -> Next {
        match self.run.status {
            RunStatus::Running => {
                // Hashing files is slow, so between steps it is done only where an approval depends
                // on them.
                // There is no step to look at if the input needed no workflow.
                let step = self.workflow.steps.get(self.run.step_index);
                let is_approved_effect = step.is_some_and(|step| step.kind.is_effect())
                    && !self.run.approvals.is_empty();
                let has_approved_pins = approvals::approved_pins(&self.run).next().is_some();
                Next::Proceed {
                    check_files: is_approved_effect || has_approved_pins,
                }
            }
            RunStatus::Waiting if self.run.needs_driver() => Next::AskAgent,
            RunStatus::Waiting => Next::Wait,
            _ => Next::End,
        }
    }

    /// The step that the run is at.
    pub fn step(&self) -> &'a Step {
        &self.workflow.steps[self.run.step_index]
    }

    pub fn record(&mut self, event: Event) {
        self.events.push(self.run.log(event, None, self.now));
    }

    /// Records an event that belongs in the audit trail.
    pub fn record_by(&mut self, who: &Who, event: Event) {
        self.events.push(self.run.log(event, Some(who), self.now));
    }

    /// `None` removes the value, so that a step with no result does not show the one from its last
    /// visit.
    pub fn set_value(&mut self, key: ValueKey, value: Option<Value>) {
        self.values.set(&key, value.as_ref());
        self.changes.push(Change::Value(key, value));
    }

    /// The pending gate, if it is the one with this id and is still as it was `seen`.
    pub fn current_gate(&self, id: &GateId, seen: Option<&str>) -> Result<GateRecord> {
        match &self.gate {
            Some(gate) if gate.id == *id => {
                gate.check_current(&self.run.id, seen)?;
                Ok(gate.clone())
            }
            _ => Err(self.moved_on()),
        }
    }

    /// Keeps a change to the pending gate.
    pub fn save_gate(&mut self, gate: GateRecord) {
        self.changes.push(Change::Gate(Box::new(gate.clone())));
        self.gate = Some(gate);
    }

    pub fn save_gate_content(&mut self, id: &GateId) {
        let content = Box::new(self.content.clone());
        self.changes.push(Change::GateContent(id.clone(), content));
    }

    /// Refuses what a driver reports about a run that is not running.
    pub fn check_running(&self) -> Result<()> {
        if self.run.status == RunStatus::Running {
            Ok(())
        } else {
            Err(self.moved_on())
        }
    }

    pub fn moved_on(&self) -> Refusal {
        let hint = format!(
            "Nothing was recorded. Look again with `holdpoint show {}`.",
            self.run.id
        );
        Refusal::new(Code::StaleGate, "this run changed after it was shown", hint)
    }
}
