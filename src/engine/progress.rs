//! Moves a run past the step it is at, inside the transaction that settles that step.

use serde_json::{Value, json};

use super::secrets::Secrets;
use super::{Engine, approvals, view};
use crate::model::{
    AgentStatus, Code, Effect, Failure, GateStatus, Refusal, Result, RunStatus, limits,
};
use crate::store::{Event, GateRecord, Part, Pin, RunRecord, Store, Tx};
use crate::workflow::{Outcome, Scope, Step, Target, Workflow};

/// A run's frozen workflow, and what its templates can see.
pub struct Progress {
    pub workflow: Workflow,
    pub scope: Scope,
    pub secrets: Secrets,
    store: Store,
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
        let secrets = Secrets::of(&workflow, &values);
        let scope = Scope {
            values,
            literal: workflow.literal,
        };
        let mut progress = Progress {
            workflow,
            scope,
            secrets,
            store: self.store.clone(),
        };
        progress.name_approved_copies(run);
        Ok(progress)
    }
}

impl Progress {
    pub fn step(&self, run: &RunRecord) -> &Step {
        &self.workflow.steps[run.at]
    }

    pub fn finish_command(
        &mut self,
        tx: &Tx,
        run: &mut RunRecord,
        output: Value,
        event: Event,
    ) -> Result<()> {
        settle_flight(run, true);
        self.forget_cured_failure(run);
        tx.record(run, event.with("output", self.secrets.mask(&output)))?;
        self.set(tx, run, Part::Step(&run.step), Some(output))?;
        self.go_on(tx, run, Outcome::Done)
    }

    /// `why` completes "step NAME …".
    pub fn fail_step(
        &mut self,
        tx: &Tx,
        run: &mut RunRecord,
        why: &str,
        exit_status: Option<i32>,
    ) -> Result<()> {
        let log = run
            .in_flight
            .as_ref()
            .map(|flight| tx.log(run, flight.entry, 4 << 10))
            .transpose()?;
        settle_flight(run, false);
        run.error = Some(format!("step {} {why}", run.step));
        run.failure = Some(Failure {
            step: run.step.clone(),
            exit_status,
            log: log.unwrap_or_default(),
        });
        tx.record(
            run,
            Event::new("step_failed", why).with("exit_status", exit_status),
        )?;
        self.scope.values["run"]["error"] = run.error.clone().into();
        self.set(tx, run, Part::Step(&run.step), None)?;
        if self.step(run).gate().is_some() {
            approvals::not_approved(run);
            self.name_approved_copies(run);
        }
        self.go_on(tx, run, Outcome::Failed)
    }

    /// `gate` has its final status and resolution, and `answer` is the approved value.
    pub fn pass_gate(
        &mut self,
        tx: &Tx,
        run: &mut RunRecord,
        gate: &GateRecord,
        answer: Value,
    ) -> Result<()> {
        leave_gate(run);
        if gate.status == GateStatus::Approved {
            approvals::approved(run, gate);
            // A visit asks only about the files, so the earlier answer stands and the run has taken no step.
            if let Some(index) = run.returns_to.take() {
                return move_to(tx, run, &self.workflow, index);
            }
        }
        let last = gate.resolutions.last();
        let summary = json!({
            "status": gate.status,
            "by": last.map(|last| &last.by),
            "comment": last.and_then(|last| last.comment.as_ref()),
            "approvers": gate.approvers().collect::<Vec<_>>(),
        });
        self.set(tx, run, Part::Gate(&gate.step), Some(summary))?;
        let outcome = match gate.status {
            GateStatus::Approved => Outcome::Done,
            GateStatus::TimedOut => Outcome::TimedOut,
            _ => Outcome::Rejected,
        };
        if outcome == Outcome::Done {
            self.forget_cured_failure(run);
            // Asks have no file, and nothing to do with each other.
            if run.file.is_some() {
                tx.note_passed(run)?;
            }
        } else {
            approvals::not_approved(run);
        }
        self.name_approved_copies(run);
        self.set(
            tx,
            run,
            Part::Step(&gate.step),
            (outcome == Outcome::Done).then_some(answer),
        )?;
        self.go_on(tx, run, outcome)
    }

    /// The step that had failed has now succeeded.
    fn forget_cured_failure(&mut self, run: &mut RunRecord) {
        if run
            .failure
            .take_if(|failure| failure.step == run.step)
            .is_some()
        {
            run.error = None;
            self.scope.values["run"]["error"] = Value::Null;
        }
    }

    /// Fills in `gates.ID.artifacts`.
    fn name_approved_copies(&mut self, run: &RunRecord) {
        for approval in run
            .approvals
            .iter()
            .filter(|approval| !approval.artifacts.is_empty() && !approval.is_void())
        {
            let named = approval.artifacts.iter().map(|pin| {
                let path = self.store.approved_path(&run.id, pin);
                (
                    view::shown_path(run, &pin.path).to_owned(),
                    Value::from(path.to_string_lossy()),
                )
            });
            self.scope.values["gates"][&approval.step]["artifacts"] =
                Value::Object(named.collect());
        }
    }

    /// Makes each approved copy that `value` gives the path of. Most workflows use none, and pay for none.
    pub fn lay_out_copies(&self, run: &RunRecord, value: &Value) -> Result<(), String> {
        let mut approved = run
            .approvals
            .iter()
            .flat_map(|approval| &approval.artifacts)
            .peekable();
        let text = approved
            .peek()
            .map(|_| value.to_string())
            .unwrap_or_default();
        let named = |pin: &&Pin| text.contains(&pin.digest);
        approved
            .filter(named)
            .try_for_each(|pin| self.store.lay_out_approved(&run.id, pin))
            .map_err(|refusal| coded(&refusal))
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
                self.scope.values[group]
                    .as_object_mut()
                    .map(|group| group.shift_remove(name));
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
            Ok(Target::Step(index)) => return move_to(tx, run, &self.workflow, index),
            Ok(Target::End(RunStatus::Completed)) => {
                match self.values(run, &self.workflow.output, "the output") {
                    Ok(output) => {
                        (run.error, run.failure) = (None, None);
                        tx.set_value(run, Part::Output, &output)?;
                        return end(tx, run, RunStatus::Completed);
                    }
                    Err(why) => format!("the output cannot be made: {why}"),
                }
            }
            Ok(Target::End(RunStatus::Failed)) if run.error.is_none() => {
                format!("step {} led to `failed`", run.step)
            }
            Ok(Target::End(status)) => return end(tx, run, status),
            Err(why) => format!("step {}: {why}", run.step),
        };
        run.error = Some(error);
        end(tx, run, RunStatus::Failed)
    }

    /// Expands a value, within the limits.
    pub fn values(&self, run: &RunRecord, template: &Value, what: &str) -> Result<Value, String> {
        let value = self.scope.value(template)?;
        limits::check_value(what, &value).map_err(|refusal| coded(&refusal))?;
        self.lay_out_copies(run, &value)?;
        Ok(value)
    }

    pub fn text(&self, run: &RunRecord, template: &str) -> Result<String, String> {
        let text = self.scope.text(template)?;
        self.lay_out_copies(run, &text.as_str().into())?;
        Ok(text)
    }
}

/// A refusal as a run's error, where there is no field for its code.
pub fn coded(refusal: &Refusal) -> String {
    match refusal.code {
        Code::TooLarge | Code::StoreError => format!("{}: {}", refusal.code, refusal.message),
        _ => refusal.message.clone(),
    }
}

pub fn move_to(tx: &Tx, run: &mut RunRecord, workflow: &Workflow, index: usize) -> Result<()> {
    run.at = index;
    run.step.clone_from(&workflow.steps[index].id);
    run.status = RunStatus::Running;
    run.attention = None;
    tx.save_run(run)
}

pub fn end(tx: &Tx, run: &mut RunRecord, status: RunStatus) -> Result<()> {
    run.status = status;
    run.attention = None;
    run.approvals.clear();
    run.before_repin = None;
    tx.remove_lease(run)?;
    tx.record(
        run,
        Event::new("run_ended", status.word())
            .with("status", status.word())
            .with("error", run.error.clone()),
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
    let effect = Effect {
        step: run.step.clone(),
        certain,
    };
    if run.in_flight.take().is_some_and(|flight| flight.effect) && !run.effects.contains(&effect) {
        run.effects.push(effect);
    }
}
