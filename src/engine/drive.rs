//! Drives one run until it next stops. The caller holds the run's lock.

use std::os::unix::process::ExitStatusExt;
use std::process::Command as Process;

use serde_json::{Value, json};

use super::command::{self, Ending};
use super::progress::{Progress, coded, move_to};
use super::{Engine, approvals, pins};
use crate::model::{Code, Result, RunId, RunStatus, limits, text, time};
use crate::store::{Event, InFlight, Lock, RunRecord, Tx, hash_file};
use crate::workflow::{Command, Program, StepKind};

/// How much of one step's log is kept: its end.
const LOG_BYTES: u64 = 4 << 20;

pub struct Driver<'a> {
    pub engine: &'a Engine,
    pub lock: &'a Lock,
    pub run: RunRecord,
    pub progress: Progress,
}

/// What a command is given.
pub struct Input {
    with: Value,
    env: Vec<(String, String)>,
}

impl Engine {
    pub(super) fn drive(&self, id: &RunId, lock: &Lock) -> Result<()> {
        let mut run = self.store.read(|tx| tx.run(id))?;
        if run.status == RunStatus::Running {
            let progress = self.store.read(|tx| self.progress(tx, &run))?;
            let mut driver = Driver {
                engine: self,
                lock,
                run,
                progress,
            };
            driver.resume()?;
            run = driver.run;
        }
        // Whoever decides the gate, the agent included, starts the next driver.
        if run.needs_driver() {
            self.work_agent(&run, lock)?;
        }
        if run.status.finished() {
            self.store.remove_lock(&id.0);
        }
        Ok(())
    }
}

impl Driver<'_> {
    fn resume(&mut self) -> Result<()> {
        let engine = self.engine;
        engine.store.folder(engine.store.scratch(&self.run.id))?;
        let mut resuming = true;
        while self.run.status == RunStatus::Running {
            let kind = self.progress.step(&self.run).kind.clone();
            let is_effect = kind.is_effect();
            let uses_approved_files = is_effect && !self.run.approvals.is_empty();
            if std::mem::take(&mut resuming)
                || uses_approved_files
                || approvals::pinned(&self.run).next().is_some()
            {
                let survey = engine.survey(&self.run, None);
                if let Some(attention) = survey.attention(engine, &self.run, None, false) {
                    return self.commit(|tx, run, _| pins::flag(tx, run, attention));
                }
            }
            if let Some(void) = approvals::to_visit_before(&self.run, self.run.at, is_effect)
                .filter(|_| self.run.returns_to.is_none())
            {
                let gate_step = void.at;
                self.commit(|tx, run, progress| {
                    run.returns_to = Some(run.at);
                    move_to(tx, run, &progress.workflow, gate_step)
                })?;
                continue;
            }
            match kind {
                StepKind::Gate(gate) => self.open_gate(&gate)?,
                StepKind::Command(command) => match self.input(&command) {
                    Err(why) => self.fail(&format!("cannot be given its input: {why}"), None)?,
                    Ok(input) if self.run.in_flight.is_some() => self.recover(&command, &input)?,
                    Ok(input) => self.run_step(&command, &input)?,
                },
            }
        }
        Ok(())
    }

    /// Changes the run, unless it has been cancelled meanwhile.
    pub fn commit(
        &mut self,
        change: impl FnOnce(&Tx, &mut RunRecord, &mut Progress) -> Result<()>,
    ) -> Result<()> {
        self.engine.store.write(|tx| {
            self.run = tx.run(&self.run.id)?;
            if self.run.status == RunStatus::Running {
                change(tx, &mut self.run, &mut self.progress)
            } else {
                Ok(())
            }
        })
    }

    pub fn fail(&mut self, why: &str, exit_status: Option<i32>) -> Result<()> {
        self.commit(|tx, run, progress| progress.fail_step(tx, run, why, exit_status))
    }

    pub fn run_step(&mut self, command: &Command, input: &Input) -> Result<()> {
        let key = command.effect.then(|| self.operation_key());
        self.commit(|tx, run, progress| {
            if command.effect {
                approvals::effect_begins(run);
            }
            let tries = run.in_flight.as_ref().map_or(1, |flight| flight.tries + 1);
            run.in_flight = Some(InFlight {
                entry: run.trace_count,
                started_at: tx.now,
                effect: command.effect,
                tries,
            });
            let event = Event::new("step_started", command.program.to_string())
                .with("class", command.class().word())
                .with("input", progress.secrets.mask(&input.with))
                .with("operation_key", key)
                .with("log_ref", format!("log-{}-{}", run.id, run.trace_count));
            tx.record(run, event)
        })?;
        if self.run.status != RunStatus::Running {
            return Ok(());
        }
        let doubt = if command.effect {
            "; it may also have happened"
        } else {
            ""
        };
        let ending = self.execute(&command.program, command, input, command.timeout)?;
        self.unpin_own_changes()?;
        match ending {
            Ending::Exited(status, stdout) if status.success() => match read_output(&stdout) {
                Ok(output) => self.commit(|tx, run, progress| {
                    progress.finish_command(
                        tx,
                        run,
                        output,
                        Event::new("step_finished", "finished"),
                    )
                }),
                Err(why) => self.fail(&format!("printed too much: {why}{doubt}"), Some(0)),
            },
            Ending::Exited(status, _) => match (status.code(), status.signal()) {
                (Some(code), _) => self.fail(&format!("exited with status {code}"), Some(code)),
                (None, signal) => self.fail(
                    &format!("was killed by signal {}{doubt}", signal.unwrap_or_default()),
                    None,
                ),
            },
            Ending::CouldNotStart(error) => {
                let why = format!(
                    "could not start `{}` in {}: {error}",
                    text::cut(&command.program.to_string(), 80),
                    self.run.dir.display()
                );
                self.commit(|tx, run, progress| {
                    run.in_flight = None;
                    progress.fail_step(tx, run, &why, None)
                })
            }
            Ending::TimedOut => self.fail(
                &format!(
                    "timed out after {}{doubt}",
                    time::exact(command.timeout.unwrap_or_default())
                ),
                None,
            ),
            Ending::TooMuchOutput => self.fail(
                &format!(
                    "printed too much: {}{doubt}",
                    coded(&limits::too_large("its output", "4 MiB"))
                ),
                None,
            ),
            Ending::Stopped => self.fail(&format!("was stopped{doubt}"), None),
        }
    }

    /// The approved files were as approved when this step began, so a change since then is taken for its work.
    fn unpin_own_changes(&mut self) -> Result<()> {
        let changed = approvals::pinned(&self.run).filter(|pin| {
            !hash_file(&self.run.dir.join(&pin.path)).is_ok_and(|digest| digest == pin.digest)
        });
        let changed: Vec<_> = changed.cloned().collect();
        if changed.is_empty() {
            return Ok(());
        }
        self.commit(|tx, run, _| approvals::unpin(tx, run, &changed))
    }

    /// Runs the step's program, or its `recover`, with the log going to the step in flight.
    pub fn execute(
        &self,
        program: &Program,
        command: &Command,
        input: &Input,
        timeout: Option<std::time::Duration>,
    ) -> Result<Ending> {
        let (store, run) = (&self.engine.store, &self.run);
        let argv = command.argv(program);
        let mut process = Process::new(&argv[0]);
        process
            .args(&argv[1..])
            .current_dir(&run.dir)
            .envs(input.env.iter().cloned());
        process
            .env("HOLDPOINT_RUN_ID", &run.id.0)
            .env("HOLDPOINT_RUN_DIR", store.scratch(&run.id));
        match command.effect {
            true => process.env("HOLDPOINT_OPERATION_KEY", self.operation_key()),
            false => process.env_remove("HOLDPOINT_OPERATION_KEY"),
        };
        let (entry, mut offset) = (run.in_flight.as_ref().map_or(0, |flight| flight.entry), 0);
        command::run(
            process,
            format!("{}\n", input.with).into_bytes(),
            timeout,
            self.lock,
            |log| {
                if !log.is_empty() {
                    // A log that cannot be stored is no reason to kill a deploy half-way.
                    drop(
                        store.write_lightly(|tx| tx.append_log(run, entry, offset, log, LOG_BYTES)),
                    );
                    offset += log.len() as u64;
                }
                Ok(store
                    .read(|tx| tx.run(&run.id))
                    .ok()
                    .is_none_or(|run| run.status == RunStatus::Running))
            },
        )
    }

    /// The same for every try of this visit to this step.
    pub fn operation_key(&self) -> String {
        format!(
            "{}-{}-{}",
            self.run.id,
            self.run.step,
            self.run.steps_taken + 1
        )
    }

    /// Made only from committed values, so a second try gets what the first did.
    fn input(&self, command: &Command) -> Result<Input, String> {
        let with = match &self.progress.step(&self.run).with {
            Value::Null => json!({}),
            with => self.progress.values(&self.run, with, "`with`")?,
        };
        let env = command.env.iter().map(|(name, value)| match value {
            Value::String(template) => Ok((
                name.clone(),
                self.progress
                    .text(&self.run, template)
                    .map_err(|why| format!("{name}: {why}"))?,
            )),
            Value::Null => Ok((name.clone(), String::new())),
            other => Ok((
                name.clone(),
                self.progress.values(&self.run, other, name)?.to_string(),
            )),
        });
        Ok(Input {
            with,
            env: env.collect::<Result<_, String>>()?,
        })
    }
}

/// JSON if it parses, else text. A number that JSON would spell another way stays text.
pub fn read_output(stdout: &[u8]) -> Result<Value, String> {
    let text = String::from_utf8_lossy(stdout);
    let text = text.trim_end_matches(['\r', '\n']);
    match limits::parse_value("its output", text, Code::InvalidParams) {
        // JSON would turn the commit `12e4567` into `12e+4567`.
        Ok(Value::Number(number)) if !text.contains(number.as_str()) => Ok(text.into()),
        Ok(value) => Ok(value),
        Err(refusal) if refusal.code == Code::TooLarge => Err(coded(&refusal)),
        Err(_) => Ok(text.into()),
    }
}
