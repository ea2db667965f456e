//! Removes old finished runs. A chain of re-runs goes whole or not at all.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::driver_log;
use super::handle::Engine;
use crate::model::{Event, LoggedEvent, Result, Time, Who, time};
use crate::store::{PrunableRun, Tx};

/// Chains removed in one transaction, so that nobody waits long to decide a gate.
const BATCH: usize = 1_000;

#[derive(Default, Serialize)]
pub struct Pruned {
    pub dry_run: bool,
    pub runs: usize,
    pub artifacts: usize,
    pub artifact_bytes: u64,
    /// Old chains that stay because one of their attempts is recent or unfinished.
    pub chains_kept: usize,
    /// Scratch folders that could not be removed, and why.
    pub warnings: Vec<String>,
}

impl Engine {
    /// `progress` hears how many runs are done so far. Stopping at any point leaves a sound store.
    pub fn prune(
        &self,
        who: &Who,
        age: Duration,
        dry_run: bool,
        mut progress: impl FnMut(usize),
    ) -> Result<Pruned> {
        let mut pruned = Pruned {
            dry_run,
            ..Pruned::default()
        };
        if !self.store.exists() {
            return Ok(pruned);
        }
        let age_millis = age.as_millis().try_into().unwrap_or(i64::MAX);
        let cutoff = Time(self.now().0.saturating_sub(age_millis));
        // The runs that a dry run would remove.
        let mut leaving = HashSet::new();
        let mut after = 0;
        loop {
            let store = &self.store;
            let first_attempts = store.read(|tx| tx.old_first_attempts(cutoff, after, BATCH))?;
            let Some(last) = first_attempts.last() else {
                break;
            };
            after = *last;
            let mut find_old_runs = |tx: &Tx| -> Result<Vec<PrunableRun>> {
                let mut runs = Vec::new();
                for first in &first_attempts {
                    match tx.old_chain(*first, cutoff)? {
                        Some(chain) => runs.extend(chain),
                        None => pruned.chains_kept += 1,
                    }
                }
                Ok(runs)
            };
            if dry_run {
                let runs = store.read(find_old_runs)?;
                leaving.extend(runs.iter().map(|run| run.seq));
                pruned.runs = leaving.len();
            } else {
                let began = Instant::now();
                let runs = store.write(|tx| {
                    let runs = find_old_runs(tx)?;
                    remove(tx, who, age, &runs)?;
                    Ok(runs)
                })?;
                for run in &runs {
                    store.remove_lock(&run.id.0);
                    driver_log::remove(store, &run.id);
                }
                pruned.runs += runs.len();
                // SQLite's waiting writers poll, and would never find the lock free otherwise.
                std::thread::sleep(began.elapsed() / 4);
            }
            progress(pruned.runs);
        }
        let copies = if dry_run {
            self.store.unused_copies(&leaving)?
        } else {
            self.store.remove_unused_definitions()?;
            pruned.warnings = self.store.remove_unused_scratch()?;
            self.store.remove_unused_copies()?
        };
        Ok(Pruned {
            artifacts: copies.len(),
            artifact_bytes: copies.iter().map(|copy| copy.bytes).sum(),
            ..pruned
        })
    }
}

fn remove(tx: &Tx, who: &Who, age: Duration, runs: &[PrunableRun]) -> Result<()> {
    if runs.is_empty() {
        return Ok(());
    }
    tx.remove_runs(runs)?;
    let event = Event::Pruned {
        runs: runs.len(),
        older_than: time::format_exact(age),
    };
    let logged = LoggedEvent {
        index: 0,
        at: tx.now,
        step: None,
        by: Some(who.clone()),
        event,
    };
    tx.insert_event(None, &logged)
}
