//! Moves a run past the step it is at, inside the transaction that settles that step.

use serde_json::{Value, json};

use super::Engine;
use crate::model::{AgentStatus, Code, Effect, Failure, GateStatus, Refusal, Result, RunStatus, limits};
use crate::store::{Event, GateRecord, Part, RunRecord, Tx};
use crate::workflow::{Outcome, Scope, Step, Target, Workflow};

/// A run's frozen workflow, and what its templates can see.
pub struct Progress {
    pub workflow: Workflow,
    pub scope: Scope,
}

impl Engine {
    pub(super) fn progress(&self, tx: &Tx, run: &RunRecord) -> Result<Progress> {
        let workflow: Workflow = tx.definition(run)?;
        let about = json!({
            "id": run.id,
            "run_id": run.id,
            "workflow": run.workflow,
            "dir": self.store.scratch(&run.id).to_string_lossy(),
            "attempt": run.attempt,
            "started_by": run.started_by,
            "parent_job_id": run.parent,
            "correlation_id": run.correlation_id,
            "error": run.error,
        });
        let mut values = json!({"steps": {}, "gates": {}, "critique": run.critique, "run": about});
        values["params"] = tx.value(run, Part::Params)?;
        for (part, name, value) in tx.results(run)? {
            values[part][name] = value;
        }
        Ok(Progress { scope: Scope { values, literal: workflow.literal }, workflow })
    }
}

impl Progress {
    pub fn step(&self, run: &RunRecord) -> &Step {
        &self.workflow.steps[run.at]
    }

    pub fn finish_command(&mut self, tx: &Tx, run: &mut RunRecord, output: Value, event: Event) -> Result<()> {
        settle_flight(run, true);
        tx.record(run, event.with("output", output.clone()))?;
        self.set(tx, run, Part::Step(&run.step), Some(output))?;
        self.go_on(tx, run, Outcome::Done)
    }

    /// `why` completes "step NAME …".
    pub fn fail_step(&mut self, tx: &Tx, run: &mut RunRecord, why: &str, exit_status: Option<i32>) -> Result<()> {
        let log = run.in_flight.as_ref().map(|flight| tx.log(run, flight.entry, 4 << 10)).transpose()?;
        settle_flight(run, false);
        run.error = Some(format!("step {} {why}", run.step));
        run.failure = Some(Failure { step: run.step.clone(), exit_status, log: log.unwrap_or_default() });
        tx.record(run, Event::new("step_failed", why).with("exit_status", exit_status))?;
        self.scope.values["run"]["error"] = run.error.clone().into();
        self.set(tx, run, Part::Step(&run.step), None)?;
        self.go_on(tx, run, Outcome::Failed)
    }

    /// `gate` has its final status and resolution, and `answer` is the approved value.
    pub fn pass_gate(&mut self, tx: &Tx, run: &mut RunRecord, gate: &GateRecord, answer: Value) -> Result<()> {
        leave_gate(run);
        let last = gate.resolutions.last();
        let summary = json!({
            "status": gate.status,
            "by": last.map(|last| &last.by),
            "comment": last.and_then(|last| last.comment.as_ref()),
            "approvers": gate.approvers().collect::<Vec<_>>(),
        });
        self.set(tx, run, Part::Gate(&gate.step), Some(summary))?;
        self.set(tx, run, Part::Step(&gate.step), (gate.status == GateStatus::Approved).then_some(answer))?;
        let outcome = match gate.status {
            GateStatus::Approved => Outcome::Done,
            GateStatus::TimedOut => Outcome::TimedOut,
            _ => Outcome::Rejected,
        };
        self.go_on(tx, run, outcome)
    }

    /// A step with no result this time must not show the one from its last visit.
    fn set(&mut self, tx: &Tx, run: &RunRecord, part: Part, value: Option<Value>) -> Result<()> {
        let (group, name) = part.key();
        match value {
            Some(value) => {
                tx.set_value(run, part, &value)?;
                self.scope.values[group][name] = value;
            }
            None => {
                tx.unset_value(run, part)?;
                self.scope.values[group].as_object_mut().map(|group| group.shift_remove(name));
            }
        }
        Ok(())
    }

    fn go_on(&self, tx: &Tx, run: &mut RunRecord, outcome: Outcome) -> Result<()> {
        run.steps_taken += 1;
        run.attention = None;
        let error = match self.step(run).after(outcome, &self.scope) {
            Ok(Target::Step(_)) if run.steps_taken >= limits::RUN_STEPS => {
                coded(&limits::too_large("this run", "100,000 steps"))
            }
            Ok(Target::Step(index)) => {
                (run.at, run.step, run.status) = (index, self.workflow.steps[index].id.clone(), RunStatus::Running);
                return tx.save_run(run);
            }
            Ok(Target::End(RunStatus::Completed)) => match self.values(&self.workflow.output, "the output") {
                Ok(output) => {
                    (run.error, run.failure) = (None, None);
                    tx.set_value(run, Part::Output, &output)?;
                    return end(tx, run, RunStatus::Completed);
                }
                Err(why) => format!("the output cannot be made: {why}"),
            },
            Ok(Target::End(RunStatus::Failed)) if run.error.is_none() => format!("step {} led to `failed`", run.step),
            Ok(Target::End(status)) => return end(tx, run, status),
            Err(why) => format!("step {}: {why}", run.step),
        };
        run.error = Some(error);
        end(tx, run, RunStatus::Failed)
    }

    /// Expands a value, within the limits.
    pub fn values(&self, template: &Value, what: &str) -> Result<Value, String> {
        let value = self.scope.value(template)?;
        limits::check_value(what, &value).map_err(|refusal| coded(&refusal))?;
        Ok(value)
    }
}

/// A refusal as a run's error, where there is no field for its code.
pub fn coded(refusal: &Refusal) -> String {
    match refusal.code {
        Code::TooLarge => format!("{}: {}", refusal.code, refusal.message),
        _ => refusal.message.clone(),
    }
}

pub fn end(tx: &Tx, run: &mut RunRecord, status: RunStatus) -> Result<()> {
    run.status = status;
    run.attention = None;
    tx.record(
        run,
        Event::new("run_ended", status.word()).with("status", status.word()).with("error", run.error.clone()),
    )
}

pub fn leave_gate(run: &mut RunRecord) {
    run.gate = None;
    if let Some(agent) = run.agent.as_mut().filter(|agent| agent.at_work()) {
        agent.status = AgentStatus::Stopped;
    }
}

/// Clears the command in flight. An effect is remembered, as having happened or as perhaps having.
pub fn settle_flight(run: &mut RunRecord, certain: bool) {
    let effect = Effect { step: run.step.clone(), certain };
    if run.in_flight.take().is_some_and(|flight| flight.effect) && !run.effects.contains(&effect) {
        run.effects.push(effect);
    }
}
