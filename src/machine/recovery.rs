//! What becomes of a command whose driver died while it was in flight.

use std::time::Duration;

use serde_json::Value;

use super::commands::read_output;
use super::contract::{CommandInput, Ending, Next};
use super::transition::Transition;
use crate::model::{Attention, Event, Reason, Result, SafeToRepeat, UnsureEffect, text};
use crate::workflow::Command;

/// A step that kills its own driver would otherwise be tried for ever.
const MOST_TRIES: u32 = 20;
/// For the `recover` command of a step that has no timeout.
const RECOVER_TIMEOUT: Duration = Duration::from_secs(300);
/// How much of an unclear answer the operator is shown.
const QUOTED_CELLS: usize = 300;

/// What a `recover` command said of its effect.
enum Finding {
    Happened(Value),
    DidNotHappen,
    Unclear(String),
}

impl Transition<'_> {
    pub fn recover(&mut self, input: CommandInput) {
        let Some(command) = self.command() else {
            return;
        };
        match &command.recover {
            Some(program) => {
                let timeout = command.timeout.unwrap_or(RECOVER_TIMEOUT);
                let call = self.call(command, program, input, Some(timeout));
                self.wish = Some(Next::RunRecover(call));
            }
            None => self.repeat_if_safe(command, input, None),
        }
    }

    pub fn recover_ended(&mut self, input: CommandInput, ending: Ending) -> Result<()> {
        let command = self.command_in_flight()?;
        match read_finding(ending) {
            Finding::Happened(output) => self.finish_command(output, true),
            Finding::DidNotHappen => self.repeat(input, SafeToRepeat::DidNotHappen),
            Finding::Unclear(said) => self.repeat_if_safe(command, input, Some(said)),
        }
        Ok(())
    }

    /// Nobody knows whether the command did its work. `said` is the unclear answer of its
    /// `recover`.
    fn repeat_if_safe(&mut self, command: &Command, input: CommandInput, said: Option<String>) {
        if command.repeatable {
            self.repeat(input, SafeToRepeat::Repeatable);
        } else if !command.effect {
            self.repeat(input, SafeToRepeat::Pure);
        } else {
            self.hold_as_ambiguous(command, said);
        }
    }

    fn repeat(&mut self, input: CommandInput, because: SafeToRepeat) {
        let tries = self.run.in_flight.as_ref().map_or(0, |flight| flight.tries);
        if tries >= MOST_TRIES {
            return self.fail_step(format!("lost its driver {MOST_TRIES} times"), None);
        }
        self.record(Event::Recovered { because });
        self.start_command(input);
    }

    fn hold_as_ambiguous(&mut self, command: &Command, said: Option<String>) {
        let Some(flight) = &self.run.in_flight else {
            return;
        };
        let step = &self.run.step;
        let detail = format!(
            "effect {step} started, then its driver died, so it may or may not have happened"
        );
        let effect = UnsureEffect {
            step: step.clone(),
            command: command.program.to_string(),
            operation_key: self.operation_key(),
            started_at: flight.started_at,
            log: self.log.clone(),
            recover: said,
        };
        self.hold(Attention {
            effect: Some(Box::new(effect)),
            revision: flight.entry.to_string(),
            ..Attention::new(Reason::Ambiguous, detail)
        });
    }
}

fn read_finding(ending: Ending) -> Finding {
    let said = match ending {
        Ending::Exited(status, stdout) if status.success() => match read_output(&stdout) {
            Ok(mut verdict) => match verdict["happened"].as_bool() {
                Some(true) => return Finding::Happened(verdict["output"].take()),
                Some(false) => return Finding::DidNotHappen,
                None => {
                    let printed = verdict.to_string();
                    format!(
                        "printed no verdict: {}",
                        text::truncate(&printed, QUOTED_CELLS)
                    )
                }
            },
            Err(why) => why,
        },
        Ending::Exited(status, stdout) => {
            let printed = String::from_utf8_lossy(&stdout);
            let printed = text::truncate(printed.trim(), QUOTED_CELLS);
            format!("failed ({status}) {printed}").trim_end().into()
        }
        Ending::CouldNotStart(error) => format!("could not start: {error}"),
        Ending::TimedOut => "timed out".into(),
        Ending::TooMuchOutput => "printed too much".into(),
        Ending::Stopped => "was stopped".into(),
    };
    Finding::Unclear(said)
}
