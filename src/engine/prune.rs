//! Removes old finished runs. A chain of re-runs goes whole or not at all.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Engine;
use crate::model::{Result, Time, Who, text, time};
use crate::store::{Event, Old, Tx};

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
        let cutoff = Time(
            Time::now()
                .0
                .saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)),
        );
        let (mut after, mut leaving) = (0, HashSet::new());
        while let firsts = self
            .store
            .read(|tx| tx.old_first_attempts(cutoff, after, BATCH))?
            && let Some(last) = firsts.last()
        {
            after = *last;
            let mut find = |tx: &Tx| -> Result<Vec<Old>> {
                let chains = firsts
                    .iter()
                    .map(|first| tx.old_chain(*first, cutoff))
                    .collect::<Result<Vec<_>>>()?;
                pruned.chains_kept += chains.iter().filter(|chain| chain.is_none()).count();
                Ok(chains.into_iter().flatten().flatten().collect())
            };
            if dry_run {
                leaving.extend(self.store.read(find)?.iter().map(|run| run.seq));
                pruned.runs = leaving.len();
            } else {
                let began = Instant::now();
                let runs = self.store.write(|tx| {
                    find(tx).and_then(|runs| remove(tx, who, age, &runs).map(|()| runs))
                })?;
                runs.iter()
                    .for_each(|run| self.store.remove_lock(&run.id.0));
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

fn remove(tx: &Tx, who: &Who, age: Duration, runs: &[Old]) -> Result<()> {
    if runs.is_empty() {
        return Ok(());
    }
    tx.remove_runs(runs)?;
    let text = format!("{} pruned by {}", text::count(runs.len(), "run"), who.name);
    tx.announce(
        Event::new("pruned", text)
            .by(who)
            .with("runs", runs.len())
            .with("older_than", time::exact(age)),
    )
}
