//! What a driver does with a step that its predecessor left in flight.

use std::time::Duration;

use serde_json::Value;

use super::command::Ending;
use super::drive::{Driver, Input, read_output};
use super::pins;
use crate::model::{Attention, Reason, Result, UnsureEffect, text};
use crate::store::Event;
use crate::workflow::{Command, Program};

/// A step that kills its own driver would otherwise be tried for ever.
const MOST_TRIES: u32 = 20;
const RECOVER_TIMEOUT: Duration = Duration::from_secs(300);

enum Finding {
    Happened(Value),
    DidNot,
    Unclear(String),
}

impl Driver<'_> {
    pub fn recover(&mut self, command: &Command, input: &Input) -> Result<()> {
        let Some(flight) = self.run.in_flight.clone() else {
            return Ok(());
        };
        let finding = command
            .recover
            .as_ref()
            .map(|program| self.ask_recover(program, command, input))
            .transpose()?;
        let because = match finding {
            Some(Finding::Happened(output)) => {
                let event = Event::new(
                    "step_finished",
                    "its driver died; `recover` says that it happened",
                );
                return self
                    .commit(|tx, run, progress| progress.finish_command(tx, run, output, event));
            }
            Some(Finding::DidNot) => "`recover` says that it did not happen",
            _ if command.repeatable => "it is repeatable",
            _ if !command.effect => "it is pure",
            Some(Finding::Unclear(said)) => return self.give_up(command, Some(said)),
            None => return self.give_up(command, None),
        };
        if flight.tries >= MOST_TRIES {
            return self.fail(&format!("lost its driver {MOST_TRIES} times"), None);
        }
        self.commit(|tx, run, _| {
            tx.record(
                run,
                Event::new(
                    "recovered",
                    format!("its driver died; {because}, so it runs again"),
                ),
            )
        })?;
        self.run_step(command, input)
    }

    fn ask_recover(&self, program: &Program, command: &Command, input: &Input) -> Result<Finding> {
        Ok(
            match self.execute(
                program,
                command,
                input,
                command.timeout.or(Some(RECOVER_TIMEOUT)),
            )? {
                Ending::Exited(status, stdout) if status.success() => match read_output(&stdout) {
                    Ok(mut said) if said["happened"] == true => {
                        Finding::Happened(said["output"].take())
                    }
                    Ok(said) if said["happened"] == false => Finding::DidNot,
                    Ok(said) => Finding::Unclear(format!(
                        "printed no verdict: {}",
                        text::cut(&said.to_string(), 300)
                    )),
                    Err(why) => Finding::Unclear(why),
                },
                Ending::Exited(status, stdout) => Finding::Unclear(
                    format!(
                        "failed ({status}) {}",
                        text::cut(String::from_utf8_lossy(&stdout).trim(), 300)
                    )
                    .trim_end()
                    .into(),
                ),
                Ending::CouldNotStart(error) => {
                    Finding::Unclear(format!("could not start: {error}"))
                }
                Ending::TimedOut => Finding::Unclear("timed out".into()),
                Ending::TooMuchOutput => Finding::Unclear("printed too much".into()),
                Ending::Stopped => Finding::Unclear("was stopped".into()),
            },
        )
    }

    fn give_up(&mut self, command: &Command, recover: Option<String>) -> Result<()> {
        let operation_key = self.operation_key();
        self.commit(|tx, run, _| {
            let Some(flight) = &run.in_flight else {
                return Ok(());
            };
            let detail = format!(
                "effect {} started, then its driver died, so it may or may not have happened",
                run.step
            );
            let effect = UnsureEffect {
                step: run.step.clone(),
                command: command.program.to_string(),
                operation_key,
                started_at: flight.started_at,
                log: tx.log(run, flight.entry, 4 << 10)?,
                recover,
            };
            let revision = flight.entry.to_string();
            pins::flag(
                tx,
                run,
                Attention {
                    effect: Some(Box::new(effect)),
                    revision,
                    ..Attention::new(Reason::Ambiguous, detail)
                },
            )
        })
    }
}
