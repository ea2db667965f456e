//! What an operator can do to a run, each recorded with who and why. Repinning has a file of its
//! own.

use std::time::Duration;

use serde_json::Value;

use super::files::Files;
use super::holds::Stopped;
use super::offers;
use super::transition::Transition;
use crate::model::{
    Decision, Event, GateId, Halt, Result, RunStatus, Verb, Who, limits, permissions,
};

impl Transition<'_> {
    /// Reads neither the workflow nor the values, so that a run whose definition is damaged can be
    /// cancelled.
    pub fn cancel(
        &mut self,
        who: &Who,
        at_gate: Option<&GateId>,
        comment: Option<String>,
    ) -> Result<()> {
        if let Some(id) = at_gate {
            self.current_gate(id, None)?;
        }
        self.check_request(Verb::Cancel, comment.as_deref())?;
        if self.run.has_effect_in_flight() {
            let step = &self.run.step;
            let error = format!("effect {step} was cut short; it may also have happened");
            self.run.error = Some(error);
        }
        self.clear_command(false);
        if let Some(gate) = self.gate.clone() {
            self.decide(gate, who, Decision::Cancel, comment, Value::Null);
        } else {
            self.record_by(who, Event::Cancelled { comment });
        }
        self.end(RunStatus::Cancelled);
        Ok(())
    }

    /// Whoever sits at the assistant then decides, so it takes someone who could have decided here.
    pub fn hand_back(&mut self, who: &Who, id: &GateId, comment: Option<String>) -> Result<()> {
        let gate = self.current_gate(id, None)?;
        self.check_request(Verb::HandBack, comment.as_deref())?;
        permissions::check_voter(who, &gate)?;
        self.decide(gate, who, Decision::HandBack, comment, Value::Null);
        self.end(RunStatus::Cancelled);
        Ok(())
    }

    /// Looks at the pins again now, asks an ambiguous effect's `recover` again, gives a stalled
    /// run another driver, or cuts short the wait for a step's next try.
    pub fn retry(&mut self, who: &Who, comment: Option<String>, files: &Files) -> Result<()> {
        self.check_request(Verb::Retry, comment.as_deref())?;
        // These need more from the host: `Input::StartAgain` and `Input::Relocate` bring it.
        if self.run.failed_to_start() || self.run.halt == Some(Halt::Moved) {
            return Err(self.moved_on());
        }
        self.record_by(who, Event::Retried { comment });
        if self.run.halt.is_some() {
            self.release();
        } else if !self.run.is_held_by_pins() {
            self.move_to(self.run.step_index);
        } else if let Err(Stopped::Held(refusal)) = self.catch_up(files) {
            self.refusal = Some(refusal);
        }
        Ok(())
    }

    pub fn extend(
        &mut self,
        who: &Who,
        id: &GateId,
        extra: Duration,
        comment: Option<String>,
        files: &Files,
    ) -> Result<()> {
        let mut gate = self.current_gate(id, None)?;
        self.check_request(Verb::Extend, comment.as_deref())?;
        // Past its due time the clock wins, unless changed files made it skip the run.
        if let Err(Stopped::Expired(refusal)) = self.catch_up(files) {
            self.refusal = Some(refusal);
            return Ok(());
        }
        if let Some(due) = &mut gate.due {
            due.at = due.at.max(self.now).plus(extra);
        }
        let event = Event::Extended {
            extra,
            comment,
            gate_id: id.clone(),
            due: gate.due.as_ref().map(|due| due.at.to_string()),
        };
        self.record_by(who, event);
        self.save_gate(gate);
        // A run that was skipped is now only blocked.
        self.tick(files);
        Ok(())
    }

    /// `output` is the ambiguous effect's output if it happened, and `None` if it did not.
    pub fn resolve(
        &mut self,
        who: &Who,
        output: Option<Value>,
        seen: Option<String>,
        comment: Option<String>,
    ) -> Result<()> {
        limits::check_value("the output", output.as_ref().unwrap_or(&Value::Null))?;
        self.check_request(Verb::Resolve, comment.as_deref())?;
        let revision = self
            .run
            .attention
            .take()
            .map(|attention| attention.revision);
        if seen.is_some() && seen != revision {
            return Err(self.moved_on());
        }
        let masked = |output| self.values.masked(output);
        let event = Event::Resolved {
            comment,
            happened: output.is_some(),
            output: output.as_ref().map(masked),
        };
        self.record_by(who, event);
        match output {
            Some(output) => self.take_output(output),
            None => {
                self.run.in_flight = None;
                self.move_to(self.run.step_index);
            }
        }
        Ok(())
    }

    pub fn dismiss(&mut self, who: &Who, comment: Option<String>) -> Result<()> {
        self.check_request(Verb::Dismiss, comment.as_deref())?;
        self.run.undismissed = false;
        self.record_by(who, Event::Dismissed { comment });
        Ok(())
    }

    fn check_request(&self, verb: Verb, comment: Option<&str>) -> Result<()> {
        limits::check_comment(comment)?;
        offers::check(&self.run, self.gate.as_ref(), verb)
    }
}
