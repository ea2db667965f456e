//! Carries out what a caller asks: reads the files that the machine must know of, then asks it in
//! one transaction.

use std::time::{Duration, Instant};

use super::handle::Engine;
use super::host::save;
use crate::machine::{self, Input, Repin, State};
use crate::model::{
    Action, Code, Decision, GateId, GateRecord, Pin, Refusal, Result, RunId, RunRecord, RunStatus,
    Vote, Who, permissions,
};
use crate::store::{Copier, Tx};
use crate::workflow::Workflow;

/// A little longer than a driver takes to stop its step by force.
const STOP_WAIT: Duration = Duration::from_secs(5);

impl Engine {
    /// Returns the run that moved, or for a re-run the new one.
    pub fn act(&self, who: &Who, action: Action) -> Result<RunId> {
        permissions::check_actor(who, action.verb())?;
        match action {
            Action::Answer(vote) => self.decide(who, Decision::Approve, vote),
            Action::Reject(vote) => self.decide(who, Decision::Reject, vote),
            Action::Cancel { run, gate, comment } => self.cancel(who, run, gate, comment),
            Action::Rerun {
                run,
                params,
                critique,
            } => self.rerun(who, &run, params, critique),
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
                let input = Input::AskAgain {
                    who,
                    gate: &gate,
                    profile: self.profile_to_ask_again(&run, profile),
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

    pub(super) fn decide(&self, who: &Who, decision: Decision, vote: Vote) -> Result<RunId> {
        let (gate, run) = self.store.read(|tx| tx.gate(&vote.gate))?;
        if run.is_ask() && self.abandoned_asks()?.contains(&run.id) {
            // The transaction below then finds the gate cancelled.
            self.withdraw(run.id.clone())?;
        }
        // The machine checks this too. Asking first saves reading the files of a gate that is over.
        gate.check_current(&run.id, vote.seen.as_deref())?;
        if decision == Decision::Approve {
            // What cannot be shown cannot be approved.
            for artifact in &gate.artifacts {
                self.store.checked_copy(artifact)?;
            }
        }
        let input = Input::Vote {
            who,
            decision,
            vote,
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
        self.read_run(&id)?;
        self.store.write(|tx| {
            let gate = gate.as_ref();
            check_still_pending(tx, gate)?;
            // The workflow and values are left unread, so that a run can be cancelled even if they
            // are damaged.
            let run = tx.run(&id)?;
            let state = State {
                gate: tx.pending_gate(&run)?,
                run,
                ..State::default()
            };
            let input = Input::Cancel { who, gate, comment };
            let mut advanced = self.advance(&Workflow::default(), state, input, tx.now)?;
            save(tx, &mut advanced)
        })?;
        self.wait_for_driver_to_stop(&id);
        self.store.remove_lock(&id.0);
        Ok(id)
    }

    /// The driver sees the new status and stops its step. Its lock is free once that is done.
    fn wait_for_driver_to_stop(&self, id: &RunId) {
        let began = Instant::now();
        while matches!(self.store.try_lock(&id.0), Ok(None)) && began.elapsed() < STOP_WAIT {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn retry(&self, who: &Who, id: RunId, comment: Option<String>) -> Result<RunId> {
        let (run, gate) = self.read_run(&id)?;
        if run.is_stuck() {
            return self.redeliver(who, run, comment);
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
        if run.status != RunStatus::Waiting {
            let status = run.status;
            let why = format!("this run is {status}; only a waiting run can be repinned");
            return Err(Refusal::not_offered(why));
        }
        let copier = self.store.copier();
        let mut old = Vec::new();
        let mut new = Vec::new();
        for pin in machine::all_pins(&run, gate.as_ref()) {
            old.push(pin.clone());
            new.push(copy_again(&copier, &run, pin)?);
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

fn copy_again(copier: &Copier, run: &RunRecord, pin: &Pin) -> Result<Pin> {
    match copier.pin(&run.dir, &pin.path) {
        Err(refusal) if refusal.code == Code::NotFound => {
            let hint = "A missing file cannot be pinned. Restore it, cancel or re-run.";
            Err(Refusal::new(Code::Blocked, refusal.message, hint))
        }
        copied => copied,
    }
}
