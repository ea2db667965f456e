//! Enters a called workflow, and comes back from it. Its steps follow the call step in the run's
//! own list, so nothing but the step that the run is at says which calls are under way.

use serde_json::Value;

use super::transition::Transition;
use super::values::as_run_error;
use crate::model::{Code, Event, Outcome, RunStatus, ValueKey, is_inside_call, schema};
use crate::workflow::Callee;

impl Transition<'_> {
    pub fn enter_call(&mut self, callee: &Callee) {
        let params = match self.call_params(callee) {
            Ok(params) => params,
            Err(why) => return self.fail_step(format!("cannot call {}: {why}", callee.file), None),
        };
        let call_index = self.run.step_index;
        let call_id = self.run.step.clone();
        if self.values.has_called(&call_id) {
            self.forget_earlier_call(call_index);
        }
        self.set_value(ValueKey::CallParams(call_id), Some(params.clone()));
        self.values.note_secrets(self.workflow);
        self.record(Event::Called {
            file: callee.file.clone(),
            input: self.values.masked(&params),
        });
        self.move_to(call_index + 1);
    }

    fn call_params(&self, callee: &Callee) -> Result<Value, String> {
        let mut params = self.expanded_with()?;
        if let Some(schema) = &callee.params {
            schema::fill_defaults(schema, &mut params);
            let checked = schema::check(schema, &params, Code::InvalidParams, "its params");
            checked.map_err(|refusal| as_run_error(&refusal))?;
        }
        Ok(params)
    }

    /// A loop has come back to this call, which must not see what it did the time before.
    fn forget_earlier_call(&mut self, call_index: usize) {
        // If the failure lay outside it, a result that this call gives again is noticed then.
        let call = &self.run.step;
        let steps = &self.workflow.steps;
        self.run
            .resume
            .take_if(|resume| is_inside_call(&steps[resume.step_index].id, call));
        for step in &self.workflow.steps {
            if step.caller == Some(call_index) {
                self.set_value(ValueKey::Step(step.id.clone()), None);
                self.set_value(ValueKey::Gate(step.id.clone()), None);
            }
        }
    }

    /// The workflow that the step at `call_index` called has ended with this status.
    pub fn return_from_call(&mut self, call_index: usize, status: RunStatus) {
        let mut output = None;
        if status == RunStatus::Completed
            && let Some(callee) = self.workflow.steps[call_index].callee()
        {
            match self.values.expand(&callee.output, "the output") {
                Ok(value) => output = Some(value),
                Err(why) => return self.fail_output(&why),
            }
        }
        self.move_to(call_index);
        if let Some(output) = output {
            return self.finish_command(output, false);
        }
        // The run's error and failure stay those of the step inside, which say more.
        let (event, outcome) = match status {
            RunStatus::Rejected => (Event::CallRejected {}, Outcome::Rejected),
            _ => (
                Event::StepFailed {
                    why: "failed".into(),
                    exit_status: None,
                },
                Outcome::Failed,
            ),
        };
        self.record(event);
        self.set_value(ValueKey::Step(self.run.step.clone()), None);
        self.leave_step(outcome);
    }
}
