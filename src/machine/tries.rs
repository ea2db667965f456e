//! Tries a failed command again, after a wait that needs no process.

use super::approvals;
use super::transition::Transition;
use crate::model::{Event, NextTry, RunStatus};
use crate::workflow::Command;

impl Transition<'_> {
    /// Fails the step, unless its command has a try left. `why` completes "step NAME …".
    pub fn fail_try(&mut self, command: &Command, why: String, exit_status: Option<i32>) {
        let failures = self.run.failed_tries.unwrap_or(0) + 1;
        let Some(tries) = command.tries.filter(|tries| failures < tries.max) else {
            let last = if failures > 1 {
                format!(", on the last of {failures} tries")
            } else {
                String::new()
            };
            return self.fail_step(why + &last, exit_status);
        };
        let next_try = NextTry {
            at: self.now.plus(tries.wait_after(failures)),
            number: failures + 1,
            of: tries.max,
        };
        self.clear_command(false);
        if command.effect {
            approvals::effect_waits(&mut self.run);
        }
        self.run.failed_tries = Some(failures);
        self.record(Event::TryFailed {
            why,
            exit_status,
            next_try,
        });
        if next_try.at > self.now {
            self.run.status = RunStatus::Waiting;
            self.run.next_try = Some(next_try);
        }
    }

    pub fn begin_try_if_due(&mut self) {
        let due = self.run.next_try.filter(|next_try| next_try.at <= self.now);
        if let Some(next_try) = due
            && self.run.halt.is_none()
        {
            self.record(Event::TryDue { next_try });
            self.move_to(self.run.step_index);
        }
    }
}
