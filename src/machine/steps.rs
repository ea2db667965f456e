//! What must hold before a step begins, whether it is a command, a gate or a call.

use std::fmt::Display;

use super::approvals;
use super::contract::{CommandInput, CopyFailure, NeededCopy, Next, Work};
use super::files::Files;
use super::transition::Transition;
use super::values::as_run_error;
use crate::model::{Halt, Pin, Result};
use crate::workflow::StepKind;

impl Transition<'_> {
    pub fn proceed(&mut self, files: Option<&Files>) -> Result<()> {
        self.check_running()?;
        if let Some(outcome) = self.run.leaving.take() {
            self.leave_step(outcome);
            if self.run.status.finished() || self.wish.is_some() {
                return Ok(());
            }
        }
        if let Some(attention) = files.and_then(|files| self.attention_for(files)) {
            self.hold(attention);
            return Ok(());
        }
        if let Some(gate_step) = self.gate_to_visit() {
            // This is stored only when that gate opens. After a crash it is worked out again.
            self.run.returns_to = Some(self.run.step_index);
            self.move_to(gate_step);
            return Ok(());
        }
        match &self.step().kind {
            StepKind::Command(command) => match self.command_input(command) {
                Ok((input, copies)) => self.begin_with_copies(Work::Command(input), copies),
                Err(why) => self.fail_input(&why),
            },
            StepKind::Gate(gate) => match self.draft_gate(gate) {
                Ok((draft, copies)) => self.begin_with_copies(Work::Gate(Box::new(draft)), copies),
                Err(why) => self.fail_opening(&why),
            },
            StepKind::Call(callee) => self.enter_call(callee),
        }
        Ok(())
    }

    /// The index of a gate that must approve repinned files before this step may begin.
    fn gate_to_visit(&self) -> Option<usize> {
        if self.run.returns_to.is_some() {
            return None;
        }
        approvals::to_visit_before(self.workflow, &self.run, self.run.step_index)
    }

    /// The approved copies whose paths occur in an expanded template.
    pub fn copies_named_in(
        &self,
        expanded: &impl Display,
        variable: Option<&String>,
    ) -> Vec<NeededCopy> {
        let approved = self.run.approvals.iter().flat_map(|gate| &gate.artifacts);
        let mut approved: Vec<_> = approved.collect();
        // A value can be large, so it is turned into text only if there is something to look for.
        if !approved.is_empty() {
            let text = expanded.to_string();
            approved.retain(|pin| text.contains(&pin.digest));
        }
        let needed = |pin: &Pin| NeededCopy {
            pin: pin.clone(),
            variable: variable.cloned(),
        };
        approved.into_iter().map(needed).collect()
    }

    fn begin_with_copies(&mut self, work: Work, copies: Vec<NeededCopy>) {
        if copies.is_empty() {
            self.begin(work);
        } else {
            self.wish = Some(Next::WriteCopies { copies, work });
        }
    }

    pub fn copies_written(&mut self, work: Work, result: Result<(), CopyFailure>) -> Result<()> {
        self.check_running()?;
        let Err(failure) = result else {
            self.begin(work);
            return Ok(());
        };
        let error = as_run_error(&failure.refusal);
        let why = match failure.name {
            Some(variable) => format!("{variable}: {error}"),
            None => error,
        };
        match work {
            Work::Command(_) => self.fail_input(&why),
            Work::Gate(_) => self.fail_opening(&why),
            Work::Output(_) => self.fail_output(&why),
        }
        Ok(())
    }

    fn begin(&mut self, work: Work) {
        match work {
            Work::Command(input) => self.begin_with_secrets(input),
            Work::Gate(draft) => self.wish = Some(Next::PrepareGate(draft)),
            Work::Output(output) => self.complete(output),
        }
    }

    fn begin_with_secrets(&mut self, input: CommandInput) {
        let sources = self
            .workflow
            .environment_of(self.step())
            .unwrap_or_default()
            .secrets();
        if sources.is_empty() {
            self.begin_command(input);
        } else {
            self.wish = Some(Next::FetchSecrets { sources, input });
        }
    }

    pub fn secrets_fetched(
        &mut self,
        input: CommandInput,
        secrets: Result<Vec<(String, String)>, String>,
        files: Option<&Files>,
    ) -> Result<()> {
        self.check_running()?;
        if let Some(attention) = files.and_then(|files| self.attention_for(files)) {
            self.hold(attention);
            return Ok(());
        }
        match secrets {
            Ok(secrets) => self.begin_command(CommandInput { secrets, ..input }),
            // Failing the step would lose track of an effect that a crash has left in doubt.
            Err(why) if self.run.has_effect_in_flight() => {
                let step = &self.run.step;
                self.halt(
                    Halt::Stalled,
                    format!("effect {step} lost its driver, and cannot be recovered: {why}"),
                );
            }
            Err(why) => self.fail_step(format!("cannot begin: {why}"), None),
        }
        Ok(())
    }

    fn begin_command(&mut self, input: CommandInput) {
        if self.run.in_flight.is_some() {
            self.recover(input);
        } else {
            self.start_command(input);
        }
    }

    fn fail_input(&mut self, why: &str) {
        self.fail_step(format!("cannot be given its input: {why}"), None);
    }

    fn fail_opening(&mut self, why: &str) {
        self.fail_step(format!("cannot open its gate: {why}"), None);
    }
}
