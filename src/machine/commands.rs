//! Starts a command step, and takes its result.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use serde_json::{Value, json};

use super::approvals;
use super::contract::{Call, CommandInput, Ending, NeededCopy, Next};
use super::transition::Transition;
use super::values::{as_run_error, check_size, check_total};
use crate::model::{Code, Event, InFlight, Outcome, Pin, Result, ValueKey, limits, text, time};
use crate::workflow::{Command, Program, StepKind};

impl<'a> Transition<'a> {
    /// The command of the step that the run is at, if that step is a command.
    pub fn command(&self) -> Option<&'a Command> {
        match &self.step().kind {
            StepKind::Command(command) => Some(command),
            StepKind::Gate(_) | StepKind::Call(_) => None,
        }
    }

    pub fn expanded_with(&self) -> Result<Value, String> {
        match &self.step().with {
            Value::Null => Ok(json!({})),
            template => self.values.expand(template, "`with`"),
        }
    }

    /// Made only from stored values, so that a second try gets what the first one did.
    pub fn command_input(
        &self,
        command: &Command,
    ) -> Result<(CommandInput, Vec<NeededCopy>), String> {
        let with = self.expanded_with()?;
        let mut copies = self.copies_named_in(&with, None);
        let mut env = Vec::new();
        let mut bytes = 0;
        for (name, template) in &command.env {
            let text = match template {
                Value::Null => String::new(),
                Value::String(template) => {
                    let text = self.values.scope.expand_text(template);
                    text.map_err(|why| format!("{name}: {why}"))?
                }
                _ => self.values.expand(template, name)?.to_string(),
            };
            bytes += text.len();
            check_total("`env`", bytes)?;
            copies.extend(self.copies_named_in(&text, Some(name)));
            env.push((name.clone(), text));
        }
        let environment = self.workflow.environment_of(self.step());
        let declared = environment.map(|declared| declared.plain_variables(&self.values.kept));
        let input = CommandInput {
            with,
            env,
            declared,
            secrets: Vec::new(),
        };
        Ok((input, copies))
    }

    pub fn start_command(&mut self, input: CommandInput) {
        let Some(command) = self.command() else {
            return;
        };
        if command.effect {
            self.note_later_effect();
            approvals::effect_begins(&mut self.run, command.tries.is_some());
        }
        let entry = self.run.trace_count;
        let earlier_tries = self.run.in_flight.as_ref().map_or(0, |flight| flight.tries);
        self.run.in_flight = Some(InFlight {
            entry,
            started_at: self.now,
            effect: command.effect,
            tries: earlier_tries + 1,
        });
        let call = self.call(command, &command.program, input, command.timeout);
        let event = Event::StepStarted {
            command: command.program.to_string(),
            class: command.class(),
            input: self.values.masked(&call.input.with),
            operation_key: call.operation_key.clone(),
            log_ref: format!("log-{}-{entry}", self.run.id),
        };
        self.record(event);
        self.wish = Some(Next::RunCommand(call));
    }

    /// `program` is the command's own, or its `recover`.
    pub fn call(
        &self,
        command: &Command,
        program: &Program,
        input: CommandInput,
        timeout: Option<Duration>,
    ) -> Call {
        Call {
            argv: command.argv(program),
            input,
            operation_key: command.effect.then(|| self.operation_key()),
            timeout,
            grace: command.grace,
        }
    }

    /// The same for every try of this visit to this step. Stored runs rely on this exact form.
    pub fn operation_key(&self) -> String {
        let run = &self.run;
        // People put the key in file names and URLs, where a called step's slash would do harm.
        let step = run.step.replace('/', ".");
        let own_key = || format!("{}-{step}-{}", run.id, run.steps_taken + 1);
        run.inherited_key.clone().unwrap_or_else(own_key)
    }

    /// The command that has started and has no result yet.
    pub fn command_in_flight(&self) -> Result<&'a Command> {
        self.check_running()?;
        let command = self.run.in_flight.as_ref().and_then(|_| self.command());
        command.ok_or_else(|| self.moved_on())
    }

    pub fn command_ended(&mut self, ending: Ending, changed: &[Pin]) -> Result<()> {
        let command = self.command_in_flight()?;
        self.unpin(changed);
        // An effect that was cut short may have done its work first.
        let doubt = if command.effect {
            "; it may also have happened"
        } else {
            ""
        };
        let mut exit_status = None;
        let why = match ending {
            Ending::Exited(status, stdout) => {
                exit_status = status.code();
                match exit_status {
                    Some(0) => match read_output(&stdout) {
                        Ok(output) => {
                            self.finish_command(output, false);
                            return Ok(());
                        }
                        Err(why) => format!("printed too much: {why}{doubt}"),
                    },
                    Some(code) => format!("exited with status {code}"),
                    None => {
                        let signal = status.signal().unwrap_or_default();
                        format!("was killed by signal {signal}{doubt}")
                    }
                }
            }
            Ending::CouldNotStart(error) => {
                // It never ran, so it is not among the effects that may have happened.
                self.run.in_flight = None;
                let program = command.program.to_string();
                let program = text::truncate(&program, 80);
                let folder = self.run.dir.display();
                format!("could not start `{program}` in {folder}: {error}")
            }
            Ending::TimedOut => {
                let timeout = time::format_exact(command.timeout.unwrap_or_default());
                format!("timed out after {timeout}{doubt}")
            }
            Ending::TooMuchOutput => {
                let why = as_run_error(&limits::too_large("its output", "4 MiB"));
                format!("printed too much: {why}{doubt}")
            }
            Ending::Stopped => format!("was stopped{doubt}"),
        };
        self.fail_try(command, why, exit_status);
        Ok(())
    }

    /// The files were as approved when the step began, so a change since then is taken to be its
    /// work.
    fn unpin(&mut self, changed: &[Pin]) {
        if changed.is_empty() {
            return;
        }
        for approval in &mut self.run.approvals {
            approval.pinned.retain(|pin| !changed.contains(pin));
        }
        let names = changed.iter().map(|pin| self.run.shown_path(&pin.path));
        let files = names.map(str::to_owned).collect();
        self.record(Event::Unpinned { files });
    }

    pub fn finish_command(&mut self, output: Value, recovered: bool) {
        let event = Event::StepFinished {
            recovered,
            output: self.values.masked(&output),
        };
        self.record(event);
        self.take_output(output);
    }

    /// The command in flight has succeeded with this output.
    pub fn take_output(&mut self, output: Value) {
        self.clear_command(true);
        self.note_later_step();
        self.set_value(ValueKey::Step(self.run.step.clone()), Some(output));
        self.leave_step(Outcome::Done);
    }
}

/// What a command printed: JSON if it parses, else text. It fails only if that is past the limits.
pub fn read_output(stdout: &[u8]) -> Result<Value, String> {
    let text = String::from_utf8_lossy(stdout);
    let text = text.trim_end_matches(['\r', '\n']);
    match limits::parse_value("its output", text, Code::InvalidParams) {
        // JSON would turn the commit `12e4567` into `12e+4567`.
        Ok(Value::Number(number)) if !text.contains(number.as_str()) => Ok(text.into()),
        Ok(value) => Ok(value),
        Err(refusal) if refusal.code == Code::TooLarge => Err(as_run_error(&refusal)),
        Err(_) => {
            // Control characters take up to six bytes each in JSON.
            let value = text.into();
            check_size("its output", &value)?;
            Ok(value)
        }
    }
}
