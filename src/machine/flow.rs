//! How a run starts, goes from one step to the next, and ends.

use serde_json::Value;

use super::approvals;
use super::contract::{Change, Next, Work};
use super::transition::Transition;
use super::values::as_run_error;
use crate::model::{
    Attention, Effect, Event, Failure, Outcome, Reason, Refusal, Result, RunStatus, ValueKey, Who,
    limits, text,
};
use crate::workflow::Target;

impl Transition<'_> {
    pub fn start(&mut self, who: &Who) {
        self.name_starter(who);
        self.move_to(0);
        let event = Event::RunStarted {
            starter: self.run.outline().describe_starter().unwrap_or_default(),
            parent_job_id: self.run.parent.clone(),
            other_authors: self.run.other_authors(),
        };
        self.record_by(who, event);
    }

    pub fn could_not_start(&mut self, who: &Who, detail: String) {
        self.name_starter(who);
        let cause = self.run.trigger.clone().unwrap_or_default();
        self.record_by(who, Event::RunTriggered { cause });
        self.hold(Attention::new(Reason::Stuck, detail));
    }

    pub fn name_starter(&mut self, who: &Who) {
        self.run.workflow.clone_from(&self.workflow.name);
        self.run.attempt = self.run.attempt.max(1);
        self.run.started_at = self.now;
        self.run.started_by.clone_from(&who.name);
        self.run.assistant.clone_from(&who.assistant);
    }

    pub fn slot_replaced(&mut self, who: &Who) {
        if self.run.failed_to_start() {
            self.record_by(who, Event::SlotReplaced {});
            self.end(RunStatus::Cancelled);
        }
    }

    pub fn start_again(&mut self, who: &Who, comment: Option<String>) -> Result<()> {
        limits::check_comment(comment.as_deref())?;
        if !self.run.failed_to_start() {
            return Err(Refusal::not_offered("this run is no longer stuck"));
        }
        self.move_to(0);
        self.record_by(who, Event::Retried { comment });
        Ok(())
    }

    /// Fails the step that the run is at. `why` completes the sentence "step NAME …".
    pub fn fail_step(&mut self, why: String, exit_status: Option<i32>) {
        let step = self.run.step.clone();
        let log = match self.run.in_flight {
            Some(_) => std::mem::take(&mut self.log),
            None => String::new(),
        };
        self.clear_command(false);
        self.note_where_to_resume();
        self.run.error = Some(format!("step {step} {why}"));
        self.run.failure = Some(Failure {
            step: step.clone(),
            exit_status,
            log,
        });
        self.record(Event::StepFailed { why, exit_status });
        self.values.describe_run(&self.run);
        self.set_value(ValueKey::Step(step), None);
        if self.step().gate().is_some() {
            approvals::not_approved(&mut self.run);
            self.values.name_approved_copies(&self.run);
        }
        self.leave_step(Outcome::Failed);
    }

    /// Forgets the command in flight. An effect is remembered: as `certain` to have happened, or as
    /// not.
    pub fn clear_command(&mut self, certain: bool) {
        let effect = Effect {
            step: self.run.step.clone(),
            certain,
        };
        if certain && self.run.failed_tries.is_some() {
            // This try settles the doubt that those before it left.
            self.run
                .effects
                .retain(|earlier| earlier.step != effect.step);
        }
        if self.run.has_effect_in_flight() && !self.run.effects.contains(&effect) {
            self.run.effects.push(effect);
        }
        self.run.in_flight = None;
    }

    /// Goes wherever the step's outcome leads. The step's result must already be set.
    pub fn leave_step(&mut self, outcome: Outcome) {
        if !self.in_driver && self.computes_on_leaving(outcome) {
            self.run.leaving = Some(outcome);
            return self.move_to(self.run.step_index);
        }
        if outcome == Outcome::Done {
            self.forget_earlier_failure();
        }
        self.run.steps_taken += 1;
        self.run.failed_tries = None;
        self.run.inherited_key = None;
        self.run.attention = None;
        match self.target_after(outcome) {
            Ok(Target::Step(_)) if self.run.steps_taken >= limits::RUN_STEPS => {
                let refusal = limits::too_large("this run", "100,000 steps");
                self.run.error = Some(as_run_error(&refusal));
                self.run.resume = None;
                self.end(RunStatus::Failed);
            }
            Ok(Target::Step(index)) => self.move_to(index),
            Ok(Target::End(RunStatus::Failed)) if self.run.error.is_none() => {
                self.fail_run(format!("step {} led to `failed`", self.run.step));
            }
            Ok(Target::End(status)) => self.end_workflow(status),
            Err(why) => self.fail_run(format!("step {}: {why}", self.run.step)),
        }
    }

    /// Ends the workflow that the step belongs to, which is the run's own unless it was called.
    fn end_workflow(&mut self, status: RunStatus) {
        match self.step().caller {
            Some(call_index) => self.return_from_call(call_index, status),
            None if status == RunStatus::Completed => self.make_output(),
            None => self.end(status),
        }
    }

    /// A step that failed on an earlier visit has now succeeded.
    fn forget_earlier_failure(&mut self) {
        let failed_step = self.run.failure.as_ref().map(|failure| &failure.step);
        if failed_step == Some(&self.run.step) {
            self.run.failure = None;
            self.run.error = None;
            self.run.resume = None;
            self.values.describe_run(&self.run);
        }
    }

    fn target_after(&self, outcome: Outcome) -> Result<Target, String> {
        match self.route_after(outcome) {
            Some(route) => self.choose_route(route),
            None => Ok(self.fixed_target(outcome)),
        }
    }

    /// The template that chooses where this outcome leads, if one does.
    pub fn route_after(&self, outcome: Outcome) -> Option<&str> {
        let route = self.step().route.as_deref();
        route.filter(|_| outcome == Outcome::Done)
    }

    /// Where an outcome leads if it has no route.
    pub fn fixed_target(&self, outcome: Outcome) -> Target {
        let step = self.step();
        match (outcome, step.gate()) {
            (Outcome::Done, _) => step.next,
            (Outcome::Rejected, _) => step.on_reject().unwrap_or(step.on_failure),
            (Outcome::TimedOut, Some(gate)) => gate.on_timeout,
            _ => step.on_failure,
        }
    }

    fn choose_route(&self, route: &str) -> Result<Target, String> {
        let routes = &self.step().routes;
        let label = self.values.scope.expand_route(route);
        let label = label.map_err(|why| format!("its route cannot be chosen: {why}"))?;
        routes.get(label.trim()).copied().ok_or_else(|| {
            let declared: Vec<_> = routes.keys().collect();
            format!(
                "its route is `{}`, but it declares only {}",
                text::truncate(&label, 80),
                text::list(&declared, "and")
            )
        })
    }

    pub fn move_to(&mut self, index: usize) {
        self.run.step_index = index;
        self.run.step.clone_from(&self.workflow.steps[index].id);
        self.run.status = RunStatus::Running;
        self.run.attention = None;
        self.run.next_try = None;
        self.values.look_from(self.workflow, &self.run);
    }

    fn make_output(&mut self) {
        let output = match self.values.expand(&self.workflow.output, "the output") {
            Ok(output) => output,
            Err(why) => return self.fail_output(&why),
        };
        let copies = self.copies_named_in(&output, None);
        if copies.is_empty() {
            self.complete(output);
        } else {
            // The last step may have been a gate, and the run is no longer waiting at it.
            self.run.status = RunStatus::Running;
            let work = Work::Output(output);
            self.wish = Some(Next::WriteCopies { copies, work });
        }
    }

    pub fn complete(&mut self, output: Value) {
        self.run.error = None;
        self.run.failure = None;
        self.changes
            .push(Change::Value(ValueKey::Output, Some(output)));
        self.end(RunStatus::Completed);
    }

    pub fn fail_output(&mut self, why: &str) {
        self.fail_run(format!("the output cannot be made: {why}"));
    }

    fn fail_run(&mut self, error: String) {
        self.run.error = Some(error);
        // No step has failed, so there is none to continue at.
        self.run.resume = None;
        self.values.describe_run(&self.run);
        self.end_workflow(RunStatus::Failed);
    }

    pub fn end(&mut self, status: RunStatus) {
        self.run.status = status;
        self.run.attention = None;
        self.run.halt = None;
        self.run.leaving = None;
        self.run.approvals.clear();
        self.run.before_repin = None;
        self.run.next_try = None;
        self.run.waits_turn = false;
        self.run.undismissed = status == RunStatus::Failed;
        if status != RunStatus::Failed {
            self.run.resume = None;
        }
        let error = self.run.error.clone();
        self.record(Event::RunEnded { status, error });
    }
}
