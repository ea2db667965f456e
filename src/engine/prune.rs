//! Removes old finished runs. A chain of re-runs goes whole or not at all.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::driver_log;
use super::handle::Engine;
use crate::model::{Event, LoggedEvent, Result, Time, Who, audit, time};
use crate::store::{PrunableRun, Pruning, Tx, UnusedCopy};

/// Chains removed in one transaction, so that nobody waits long to decide a gate.
const BATCH: usize = 1_000;
/// About the most that removing one chain adds to the write-ahead log. On a disk that is nearly
/// full, batches shrink to fit.
const ROOM_PER_CHAIN: u64 = 128 << 10;
const DAY: Duration = Duration::from_hours(24);
const KEEP_REQUESTS: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Copy)]
pub struct PruneOptions {
    /// How long ago a run must have ended.
    pub age: Duration,
    pub dry_run: bool,
    pub keep_audit: bool,
    /// Rewrite a large database from before format 7, though that keeps writers waiting.
    pub rebuild: bool,
}

#[derive(Default, Serialize)]
pub struct Pruned {
    pub dry_run: bool,
    pub runs: usize,
    pub artifacts: usize,
    pub artifact_bytes: u64,
    /// By how much the database has shrunk.
    pub database_bytes: u64,
    /// Old chains that stay because one of their attempts is recent or unfinished.
    pub chains_kept: usize,
    /// What could not be removed or given back, and why.
    pub warnings: Vec<String>,
}

impl Engine {
    /// `progress` hears how many runs are done so far. Stopping at any point leaves a sound store.
    pub fn prune(
        &self,
        who: &Who,
        options: PruneOptions,
        progress: impl FnMut(usize),
    ) -> Result<Pruned> {
        let PruneOptions {
            age,
            dry_run,
            keep_audit,
            rebuild,
        } = options;
        if !self.store.exists() {
            return Ok(Pruned {
                dry_run,
                ..Pruned::default()
            });
        }
        let pruning = Pruning {
            cutoff: self.now().minus(age),
            only_requests: false,
            keep_audit,
        };
        if dry_run {
            return self.count_prunable(pruning, progress);
        }
        self.store.release_reserve();
        let pruned = self.remove_prunable(who, age, pruning, progress);
        self.store.make_reserve();
        let mut pruned = pruned?;
        // The runs have gone, whether or not the file can shrink now.
        match self.store.shrink(rebuild) {
            Ok(bytes) => pruned.database_bytes = bytes,
            Err(refusal) => pruned.warnings.push(format!("{refusal}. {}", refusal.hint)),
        }
        Ok(pruned)
    }

    /// Removes the permission requests of more than a week ago, and leaves their lines in the audit.
    /// It waits until a day's worth is due, so that the tick which calls it seldom has work to do.
    pub(super) fn prune_old_requests(&self) -> Result<()> {
        let cutoff = self.now().minus(KEEP_REQUESTS);
        let oldest = self.store.read(|tx| tx.oldest_request())?;
        if oldest.is_some_and(|oldest| oldest < cutoff.minus(DAY)) {
            let pruning = Pruning {
                cutoff,
                only_requests: true,
                keep_audit: true,
            };
            self.remove_prunable(&Who::clock(), KEEP_REQUESTS, pruning, |_| {})?;
        }
        Ok(())
    }

    fn count_prunable(&self, pruning: Pruning, mut progress: impl FnMut(usize)) -> Result<Pruned> {
        let store = &self.store;
        let mut pruned = Pruned {
            dry_run: true,
            ..Pruned::default()
        };
        let mut leaving = HashSet::new();
        let mut after = 0;
        loop {
            let firsts = store.read(|tx| tx.old_first_attempts(pruning, after, BATCH))?;
            let Some(&last) = firsts.last() else { break };
            after = last;
            let batch = store.read(|tx| Batch::find(tx, &firsts, pruning.cutoff))?;
            leaving.extend(batch.runs.iter().map(|run| run.seq));
            pruned.add(&batch);
            progress(pruned.runs);
        }
        Ok(pruned.with_copies(&store.unused_copies(&leaving)?))
    }

    fn remove_prunable(
        &self,
        who: &Who,
        age: Duration,
        pruning: Pruning,
        mut progress: impl FnMut(usize),
    ) -> Result<Pruned> {
        let store = &self.store;
        let mut pruned = Pruned::default();
        let mut after = 0;
        loop {
            let size = (store.free_bytes() / ROOM_PER_CHAIN).clamp(1, BATCH as u64) as usize;
            // The search may pass over many runs, so it is done without the write lock.
            let firsts = store.read(|tx| tx.old_first_attempts(pruning, after, size))?;
            let Some(&last) = firsts.last() else { break };
            let began = Instant::now();
            let batch = store.write(|tx| {
                let batch = Batch::find(tx, &firsts, pruning.cutoff)?;
                remove(tx, who, age, pruning, &batch.runs)?;
                Ok(batch)
            })?;
            after = last;
            for run in &batch.runs {
                store.remove_lock(&run.id.0);
                driver_log::remove(store, &run.id);
            }
            pruned.add(&batch);
            if size < BATCH {
                store.empty_log()?;
            }
            // SQLite's waiting writers poll, and would never find the lock free otherwise.
            std::thread::sleep(began.elapsed() / 4);
            progress(pruned.runs);
        }
        // Files go first, since that makes room for the last write.
        pruned.warnings = store.remove_unused_scratch()?;
        let copies = store.remove_unused_copies()?;
        store.remove_unused_definitions()?;
        Ok(pruned.with_copies(&copies))
    }
}

/// The runs that one transaction removes.
#[derive(Default)]
struct Batch {
    runs: Vec<PrunableRun>,
    chains_kept: usize,
}

impl Batch {
    /// The chains that begin with these runs, unless one of their attempts ended after `cutoff`.
    fn find(tx: &Tx, first_attempts: &[i64], cutoff: Time) -> Result<Self> {
        let mut batch = Self::default();
        for first in first_attempts {
            match tx.old_chain(*first, cutoff)? {
                Some(chain) => batch.runs.extend(chain),
                None => batch.chains_kept += 1,
            }
        }
        Ok(batch)
    }
}

impl Pruned {
    fn add(&mut self, batch: &Batch) {
        self.runs += batch.runs.len();
        self.chains_kept += batch.chains_kept;
    }

    fn with_copies(self, copies: &[UnusedCopy]) -> Self {
        Self {
            artifacts: copies.len(),
            artifact_bytes: copies.iter().map(|copy| copy.bytes).sum(),
            ..self
        }
    }
}

/// The line that records this says which lines went, so that the audit's chain still verifies.
fn remove(tx: &Tx, who: &Who, age: Duration, pruning: Pruning, runs: &[PrunableRun]) -> Result<()> {
    if runs.is_empty() {
        return Ok(());
    }
    let mut lines = Vec::new();
    if !pruning.keep_audit {
        for run in runs {
            lines.extend(tx.chained_lines(run.seq)?);
        }
    }
    lines.sort_unstable();
    tx.remove_runs(runs, pruning.keep_audit)?;
    let event = Event::Pruned {
        runs: runs.len(),
        older_than: time::format_exact(age),
        lines: audit::digest_of_lines(&lines),
    };
    let seq = tx.insert_event(None, &LoggedEvent::without_run(who, event, tx.now))?;
    tx.mark_pruned(&lines, seq)
}
