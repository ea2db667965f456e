//! Drives one run: carries out the machine's wishes until the run waits or ends. The caller holds
//! the run's lock.

use tracing::{debug, error, info, warn};

use super::claim::{DriverLocks, is_still_ours};
use super::handle::Engine;
use super::pins::changed_approved_files;
use super::secrets::Fetcher;
use super::{driver_log, process};
use crate::machine::{
    Advanced, Call, CopyFailure, Ending, GateDraft, GateFacts, Input, Next, State,
};
use crate::model::{Code, Event, GateId, LoggedEvent, Result, RunId, RunRecord, RunStatus, limits};
use crate::notifications::secret_variables;
use crate::store::{Copier, Lock, Tx, new_id};
use crate::workflow::Workflow;

struct Driver<'a> {
    engine: &'a Engine,
    locks: &'a DriverLocks<'a>,
    workflow: Workflow,
}

impl Engine {
    pub(super) fn drive(&self, id: &RunId, lock: &Lock) -> Result<()> {
        let _logging = driver_log::start(&self.store, id);
        info!(pid = std::process::id(), "driver started");
        let result = self.drive_until_stopped(id, lock);
        match &result {
            Ok(status) => info!(%status, "driver finished"),
            Err(refusal) => error!(code = %refusal.code, "driver gave up: {refusal}"),
        }
        if result?.finished() {
            self.store.remove_lock(&id.0);
        }
        // This is done even if the run seems to wait: it may have been cancelled just now.
        self.pass_turns_on();
        Ok(())
    }

    fn drive_until_stopped(&self, id: &RunId, lock: &Lock) -> Result<RunStatus> {
        let run = self.store.read(|tx| tx.run(id))?;
        if !run.needs_driver() {
            return Ok(run.status);
        }
        let scratch = self.lock_scratch(&run);
        let claimed = self.claim(id)?;
        let driven = scratch.and_then(|scratch| {
            let locks = DriverLocks { run: lock, scratch };
            self.drive_claimed(claimed.clone(), &locks)
        });
        driven.inspect_err(|refusal| self.report_stall(&claimed, refusal))
    }

    fn drive_claimed(&self, mut run: RunRecord, locks: &DriverLocks) -> Result<RunStatus> {
        let claim = run.driver_id().map(str::to_owned);
        if run.status == RunStatus::Running {
            let workflow = self.store.read(|tx| tx.definition(&run))?;
            let load = |tx: &Tx| self.load_state(tx, &workflow, run, None);
            let state = self.store.read(load)?;
            let driver = Driver {
                engine: self,
                locks,
                workflow,
            };
            run = driver.run_steps(state)?;
        }
        // Whoever decides the gate, the agent included, starts the next driver.
        let is_ours = run.driver_id() == claim.as_deref();
        if run.status == RunStatus::Waiting && run.needs_driver() && is_ours {
            self.ask_agent(&run, locks)?;
        }
        Ok(run.status)
    }
}

impl Driver<'_> {
    /// Returns the run as it stands once there is no step to take.
    fn run_steps(&self, mut state: State) -> Result<RunRecord> {
        let engine = self.engine;
        if state.run.in_flight.is_some() {
            warn!(
                step = state.run.step,
                "an earlier driver died during this step"
            );
        }
        // Anything may have happened to the files since the last driver.
        let mut next = Next::Proceed { check_files: true };
        loop {
            let run = &state.run;
            let files;
            // While it lives, pruning leaves alone the copies that the commit below will refer to.
            let copier = engine.store.copier();
            let input = match next {
                Next::Proceed { check_files } => {
                    files = check_files.then(|| engine.read_pinned_files(run, None));
                    let files = files.as_ref();
                    Input::Proceed { files }
                }
                Next::WriteCopies { copies, work } => {
                    let result = engine.write_copies(run, copies);
                    Input::CopiesWritten { work, result }
                }
                Next::FetchSecrets { sources, input } => {
                    let fetcher = Fetcher {
                        dir: &run.dir,
                        owner: self.locks,
                        is_wanted: &|| self.is_wanted(run),
                    };
                    let secrets = fetcher.fetch_all(sources);
                    let has_approvals = !run.approvals.is_empty();
                    files = has_approvals.then(|| engine.read_pinned_files(run, None));
                    Input::SecretsFetched {
                        input,
                        secrets,
                        files: files.as_ref(),
                    }
                }
                Next::RunCommand(call) => {
                    let ending = self.execute(run, &call);
                    let changed = changed_approved_files(run);
                    Input::CommandEnded { ending, changed }
                }
                Next::RunRecover(call) => {
                    info!(step = run.step, "asking `recover`");
                    let ending = self.execute(run, &call);
                    let input = call.input;
                    Input::RecoverEnded { input, ending }
                }
                Next::PrepareGate(draft) => {
                    let facts = self.gate_facts(run, &draft, &copier)?;
                    Input::GatePrepared { draft, facts }
                }
                Next::AskAgent | Next::Wait | Next::End => return Ok(state.run),
            };
            if let Some(flight) = &run.in_flight {
                // A log that cannot be read must not cost the step its result.
                let store = &engine.store;
                let log = store.read(|tx| tx.log(run, flight.entry, limits::FAILURE_LOG_BYTES));
                state.log = log.unwrap_or_default();
            }
            let before = state.run.clone();
            let mut advanced = engine.advance(&self.workflow, state, input, engine.now())?;
            if let Some(overtaken) = self.commit(&mut advanced, &before)? {
                info!(status = %overtaken.status, "someone else has changed the run");
                return Ok(overtaken);
            }
            state = advanced.state;
            next = advanced.next;
        }
    }

    /// Stores the result, unless someone else has changed the run, as cancelling does, or another
    /// driver has claimed it. It then returns that run.
    fn commit(&self, advanced: &mut Advanced, before: &RunRecord) -> Result<Option<RunRecord>> {
        if advanced.events.is_empty() {
            return Ok(None);
        }
        let overtaken = self.engine.store.write(|tx| {
            let stored = tx.run(&advanced.state.run.id)?;
            if !is_still_ours(&stored, before) {
                return Ok(Some(stored));
            }
            self.engine.save(tx, advanced)?;
            Ok(None)
        })?;
        if overtaken.is_none() {
            advanced.events.iter().for_each(log_stored);
        }
        Ok(overtaken)
    }

    /// Runs a command, with its stderr going to the log of the step in flight.
    fn execute(&self, run: &RunRecord, call: &Call) -> Ending {
        let store = &self.engine.store;
        debug!(step = run.step, timeout = ?call.timeout, "starting {}", call.argv[0]);

        let entry = run.in_flight.as_ref().map_or(0, |flight| flight.entry);
        let store_log = |offset, bytes: &[u8]| {
            let keep = process::LOG_BYTES as u64;
            let stored =
                store.write_without_sync(|tx| tx.append_log(run, entry, offset, bytes, keep));
            // A log that cannot be stored is no reason to kill a deploy half-way.
            if let Err(refusal) = stored {
                warn!(step = run.step, "part of the step's log is lost: {refusal}");
            }
        };
        let scratch = store.scratch(run.scratch_owner());
        let job =
            match process::Job::of_step(call, run, &scratch, &secret_variables(store.project())) {
                Ok(job) => job,
                Err(why) => return Ending::CouldNotStart(why),
            };
        process::run(job, self.locks, store_log, || self.is_wanted(run))
    }

    /// Whether the command that was started for the run, as it then stood, should go on.
    fn is_wanted(&self, run: &RunRecord) -> bool {
        let store = &self.engine.store;
        match store.read(|tx| tx.run(&run.id)) {
            Ok(stored) => is_still_ours(&stored, run),
            // A store that cannot be read is no reason to stop. But one that has been replaced gets
            // drivers of its own, which must not find this step still running.
            Err(_) => !store.was_replaced(),
        }
    }

    /// The outer error is the store's own failure, which is no fault of the step.
    fn gate_facts(
        &self,
        run: &RunRecord,
        draft: &GateDraft,
        copier: &Copier,
    ) -> Result<Result<GateFacts, CopyFailure>> {
        let mut facts = GateFacts {
            id: GateId(new_id()?),
            ..GateFacts::default()
        };
        for path in &draft.artifacts {
            match copier.pin(&run.dir, path) {
                Ok(pin) => facts.artifacts.push(pin),
                Err(refusal) if refusal.code == Code::StoreError => return Err(refusal),
                Err(refusal) => {
                    let name = Some(path.clone());
                    return Ok(Err(CopyFailure { name, refusal }));
                }
            }
        }
        if let Some(id) = &draft.earlier_gate {
            let earlier = self.engine.store.read(|tx| {
                let (gate, _) = tx.gate(id)?;
                Ok((gate, tx.gate_content(id)?))
            })?;
            facts.earlier_gate = Some(Box::new(earlier));
        }
        if draft.takes_agent {
            facts.profile = self.engine.profile_for(&self.workflow, run);
        }
        Ok(Ok(facts))
    }
}

/// Leaves out the event's text and most of its data, which may hold the run's values.
fn log_stored(logged: &LoggedEvent) {
    let step = &logged.step;
    let kind = logged.event.kind();
    match &logged.event {
        Event::StepStarted { operation_key, .. } => info!(step, operation_key, "stored {kind}"),
        Event::StepFailed { exit_status, .. } => info!(step, exit_status, "stored {kind}"),
        Event::Attention { reason, .. } => warn!(step, %reason, "stored {kind}"),
        _ => info!(step, "stored {kind}"),
    }
}
