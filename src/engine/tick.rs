//! One tick of the clock: wakes timers and tries, times out gates, watches held runs and finds runs
//! that lost their driver.

use std::collections::HashSet;

use tracing::{debug, warn};

use super::handle::Engine;
use crate::machine::{Files, Input};
use crate::model::{GateRecord, Reason, Result, RunId, RunRecord, Skipped, Ticked, Time};
use crate::store::Tx;

/// How many runs move in one transaction, so that thousands of timers do not cost a disk flush
/// each.
const BATCH: usize = 100;

/// A run that is due or held, as it was read before the write lock was taken.
struct Candidate {
    run: RunRecord,
    files: Files,
}

/// What the tick did with one run.
enum Outcome {
    Unmoved,
    Moved { finished: bool },
    Skipped(String),
}

impl Engine {
    /// Safe to call from any number of processes at once.
    pub fn tick(&self) -> Result<Ticked> {
        let mut ticked = Ticked::default();
        if self.store.read_only() || !self.store.exists() {
            return Ok(ticked);
        }
        // First of all, since a stopped driver may hold the write lock.
        self.continue_drivers()?;
        self.check_place()?;
        for id in self.abandoned_asks()? {
            if let Err(refusal) = self.withdraw(id.clone()) {
                skip(&mut ticked, &id, refusal.message);
            }
        }
        for batch in self.due_or_held_runs()?.chunks(BATCH) {
            let candidates = self.read_candidates(batch, &mut ticked);
            if !candidates.is_empty() {
                self.tick_batch(&candidates, &mut ticked)?;
            }
        }
        ticked.moved.extend(self.give_turns()?);
        let moved: HashSet<_> = ticked.moved.iter().cloned().collect();
        let mut driven = self.start_clock_drivers(self.runs_without_a_driver()?)?;
        driven.retain(|id| !moved.contains(id));
        ticked.moved.extend(driven);
        if let Err(refusal) = self.prune_old_requests() {
            warn!("old permission requests were not pruned: {refusal}");
        }
        if !ticked.moved.is_empty() {
            debug!(runs = ticked.moved.len(), "the clock moved runs");
        }
        Ok(ticked)
    }

    pub fn next_due(&self) -> Result<Option<Time>> {
        self.store.read(|tx| tx.next_due())
    }

    fn due_or_held_runs(&self) -> Result<Vec<RunId>> {
        let both = |tx: &Tx| Ok([tx.runs_due()?, tx.runs_held_by_pins()?].concat());
        let mut ids = self.store.read(both)?;
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        Ok(ids)
    }

    fn read_candidates(&self, ids: &[RunId], ticked: &mut Ticked) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for id in ids {
            match self.read_run(id) {
                Err(refusal) => skip(ticked, id, refusal.message),
                Ok((run, _)) if run.halt.is_some() => {
                    let reason = run.attention.map(|attention| attention.detail);
                    skip(ticked, id, reason.unwrap_or_default());
                }
                Ok((run, gate)) if self.is_held_as_before(&run, gate.as_ref()) => {
                    if let Some(reason) = why_skipped(&run) {
                        skip(ticked, id, reason);
                    }
                }
                Ok((run, gate)) => {
                    let files = self.read_pinned_files(&run, gate.as_ref());
                    candidates.push(Candidate { run, files });
                }
            }
        }
        candidates
    }

    /// Most ticks find a held run just as it was. Knowing that cheaply saves a write every second.
    fn is_held_as_before(&self, run: &RunRecord, gate: Option<&GateRecord>) -> bool {
        let Some(attention) = run.attention.as_ref().filter(|_| run.is_held_by_pins()) else {
            return false;
        };
        let files = self.read_pinned_files_cached(run, gate);
        let same_files = files.revision(&files.changed(run, gate)) == attention.revision;
        let was_due = attention.reason == Reason::Skipped;
        let is_due = gate.is_some_and(|gate| gate.is_due(self.now()));
        same_files && was_due == is_due
    }

    /// One damaged run is skipped, and holds up no other. A store that takes no write is an error.
    fn tick_batch(&self, candidates: &[Candidate], ticked: &mut Ticked) -> Result<()> {
        let outcomes: Vec<_> = self.store.write(|tx| {
            let tick_alone = |candidate| tx.savepoint(|| self.tick_run(tx, candidate));
            candidates.iter().map(tick_alone).collect()
        })?;
        for (candidate, outcome) in candidates.iter().zip(outcomes) {
            let id = &candidate.run.id;
            match outcome {
                Ok(Outcome::Unmoved) => {}
                Ok(Outcome::Moved { finished }) => {
                    if finished {
                        self.store.remove_lock(&id.0);
                    }
                    ticked.moved.push(id.clone());
                }
                Ok(Outcome::Skipped(reason)) => skip(ticked, id, reason),
                Err(refusal) => skip(ticked, id, refusal.message),
            }
        }
        Ok(())
    }

    fn tick_run(&self, tx: &Tx, candidate: &Candidate) -> Result<Outcome> {
        let mut run = tx.run(&candidate.run.id)?;
        // If someone else got there first, the files that were read may not be the ones that matter
        // now.
        let is_unchanged = run.trace_count == candidate.run.trace_count;
        let is_at_same_gate = run.gate.is_some() && run.gate == candidate.run.gate;
        if !is_unchanged && !is_at_same_gate {
            return Ok(Outcome::Unmoved);
        }
        let files = &candidate.files;
        // If this gives it work to do, that is for one of the clock's drivers.
        run.queued = run.driver.is_none();
        let advanced = self.apply(tx, run, Input::Tick { files })?;
        let run = &advanced.state.run;
        if let Some(reason) = why_skipped(run) {
            return Ok(Outcome::Skipped(reason));
        }
        if advanced.events.is_empty() || run.gate.is_some() || run.is_held_by_pins() {
            return Ok(Outcome::Unmoved);
        }
        let finished = run.status.finished();
        Ok(Outcome::Moved { finished })
    }
}

fn why_skipped(run: &RunRecord) -> Option<String> {
    let attention = run.attention.as_ref()?;
    (attention.reason == Reason::Skipped).then(|| attention.detail.clone())
}

fn skip(ticked: &mut Ticked, run: &RunId, reason: String) {
    let run_id = run.clone();
    ticked.skipped.push(Skipped { run_id, reason });
}
