//! Carries out what a caller asks: reads the files that the machine must know of, then asks it in
//! one transaction.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::handle::Engine;
use super::pins::cannot_repin;
use crate::machine::{self, Input, Repin};
use crate::model::{
    Action, Decision, GateId, GateRecord, Halt, Refusal, Result, RunId, RunRecord, Vote, Who,
    permissions,
};
use crate::store::Tx;

/// A little longer than a driver takes to stop its step by force, with the usual `grace`.
const STOP_WAIT: Duration = Duration::from_secs(5);

impl Engine {
    /// Returns the run that moved, or for a re-run the new one.
    pub fn act(&self, who: &Who, action: Action) -> Result<RunId> {
        let to_cancel = match &action {
            Action::Cancel { run, .. } => Some(self.read_run(run)?.0),
            _ => None,
        };
        permissions::check_actor(who, action.verb(), to_cancel.as_ref())?;
        self.check_place()?;
        match action {
            Action::Answer(vote) => self.decide(who, Decision::Approve, vote),
            Action::Reject(vote) => self.decide(who, Decision::Reject, vote),
            Action::Cancel { run, gate, comment } => self.cancel(who, run, gate, comment),
            Action::Rerun {
                run,
                params,
                critique,
            } => self.rerun(who, &run, params, critique),
            Action::Continue { run, comment } => self.continue_from_failure(who, &run, comment),
            Action::Dismiss { run, comment } => {
                self.read_run(&run)?;
                let input = Input::Dismiss { who, comment };
                self.store
                    .write(|tx| self.apply_without_workflow(tx, tx.run(&run)?, input))?;
                Ok(run)
            }
            Action::HandBack { gate, comment } => {
                let (_, run) = self.store.read(|tx| tx.gate(&gate))?;
                let input = Input::HandBack {
                    who,
                    gate: &gate,
                    comment,
                };
                self.request(run.id, Some(&gate), input)
            }
            Action::Reassign { run, comment } => self.reassign(who, run, comment),
            Action::Send { .. } | Action::MapWaits { .. } => Err(Refusal::only_on_temporal()),
            Action::Retry { run, comment } => self.retry(who, run, comment),
            Action::Repin { run, seen, comment } => self.repin(who, run, seen, comment),
            Action::Extend { gate, by, comment } => {
                let (record, run) = self.store.read(|tx| tx.gate(&gate))?;
                let input = Input::Extend {
                    who,
                    gate: &gate,
                    by,
                    comment,
                    files: &self.read_pinned_files(&run, Some(&record)),
                };
                self.request(run.id, Some(&gate), input)
            }
            Action::Resolve {
                run,
                happened,
                output,
                seen,
                comment,
            } => {
                self.read_run(&run)?;
                let input = Input::Resolve {
                    who,
                    output: happened.then(|| output.unwrap_or_default()),
                    seen,
                    comment,
                };
                self.request(run, None, input)
            }
            Action::AskAgain {
                gate,
                profile,
                hint,
            } => {
                let (_, run) = self.store.read(|tx| tx.gate(&gate))?;
                let workflow = self.store.read(|tx| tx.definition(&run))?;
                let input = Input::AskAgain {
                    who,
                    gate: &gate,
                    profile: self.profile_to_ask_again(&workflow, &run, profile),
                    hint,
                };
                self.request(run.id, Some(&gate), input)
            }
        }
    }

    /// Commits a caller's request, and starts a driver if the run then needs one. `gate` is the one
    /// that it names.
    fn request(&self, id: RunId, gate: Option<&GateId>, input: Input) -> Result<RunId> {
        let advanced = self.commit_and_drive(&id, |tx| {
            check_still_pending(tx, gate)?;
            self.apply(tx, tx.run(&id)?, input)
        })?;
        advanced.refusal.map_or(Ok(id), Err)
    }

    pub(super) fn decide(&self, who: &Who, decision: Decision, mut vote: Vote) -> Result<RunId> {
        let (gate, run) = self.store.read(|tx| tx.gate(&vote.gate))?;
        if run.is_ask() && self.abandoned_asks()?.contains(&run.id) {
            // The transaction below then finds the gate cancelled.
            self.withdraw(run.id.clone())?;
        }
        // The machine checks this too. Asking first saves reading the files of a gate that is over.
        gate.check_current(&run.id, vote.seen.as_deref())?;
        let mut answer = Ok(Value::Null);
        if decision == Decision::Approve {
            // What cannot be shown cannot be approved.
            for artifact in &gate.artifacts {
                self.store.checked_copy(artifact)?;
            }
            let content = self.store.read(|tx| tx.gate_content(&gate.id))?;
            answer = machine::check_answer(&gate, &content, vote.value.take());
        }
        let input = Input::Vote {
            who,
            decision,
            vote,
            answer,
            files: &self.read_pinned_files(&run, Some(&gate)),
        };
        self.request(run.id, Some(&gate.id), input)
    }

    pub(super) fn cancel(
        &self,
        who: &Who,
        id: RunId,
        gate: Option<GateId>,
        comment: Option<String>,
    ) -> Result<RunId> {
        let (run, _) = self.read_run(&id)?;
        // This comes first, since a stopped driver may be holding the write lock.
        if let Some(pid) = run.driver.and_then(|driver| driver.pid) {
            self.continue_driver(&id, pid);
        }
        self.store.write(|tx| {
            let gate = gate.as_ref();
            check_still_pending(tx, gate)?;
            let run = tx.run(&id)?;
            self.apply_without_workflow(tx, run, Input::Cancel { who, gate, comment })
        })?;
        // The driver sees the new status and stops its step.
        let began = Instant::now();
        while self.has_driver(&id) {
            if began.elapsed() >= STOP_WAIT {
                return Ok(id);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        self.store.remove_lock(&id.0);
        self.pass_turns_on();
        Ok(id)
    }

    /// Whether some process holds the run's lock.
    pub fn has_driver(&self, id: &RunId) -> bool {
        self.store.is_locked(&id.0)
    }

    fn retry(&self, who: &Who, id: RunId, comment: Option<String>) -> Result<RunId> {
        let (run, gate) = self.read_run(&id)?;
        if run.failed_to_start() {
            return self.redeliver(who, run, comment);
        }
        if run.halt == Some(Halt::Moved) {
            return self.relocate(who, &run, comment);
        }
        let input = Input::Retry {
            who,
            comment,
            files: &self.read_pinned_files(&run, gate.as_ref()),
        };
        self.request(id, None, input)
    }

    fn repin(
        &self,
        who: &Who,
        id: RunId,
        seen: Option<String>,
        comment: Option<String>,
    ) -> Result<RunId> {
        let (run, gate) = self.read_run(&id)?;
        machine::offers::check_can_repin(&run)?;
        let copier = self.store.copier();
        let mut old = Vec::new();
        let mut new = Vec::new();
        for pin in machine::all_pins(&run, gate.as_ref()) {
            old.push(pin.clone());
            new.push(copier.pin(&run.dir, &pin.path).map_err(cannot_repin)?);
        }
        let repin = Repin {
            who,
            seen,
            comment,
            gate: run.gate.as_ref(),
            old: &old,
            new: &new,
            files: &self.files_as_copied(&run, gate.as_ref(), &new),
        };
        self.commit_and_drive(&id, |tx| {
            let advanced = self.apply(tx, tx.run(&id)?, Input::Repin(repin))?;
            tx.keep_copies(&advanced.state.run, &new)
        })?;
        Ok(id)
    }

    /// The run and its pending gate. Reading before writing keeps a wrong id from creating a store.
    pub(super) fn read_run(&self, id: &RunId) -> Result<(RunRecord, Option<GateRecord>)> {
        self.store.read(|tx| {
            let run = tx.run(id)?;
            let gate = tx.pending_gate(&run)?;
            Ok((run, gate))
        })
    }
}

/// The machine knows only the pending gate. For an earlier one, the store can say who decided it.
fn check_still_pending(tx: &Tx, gate: Option<&GateId>) -> Result<()> {
    let Some(id) = gate else { return Ok(()) };
    let (gate, run) = tx.gate(id)?;
    gate.check_current(&run.id, None)
}
