//! Gives the database's free pages back to the disk, a little at a time, so that nobody waits long to
//! decide a gate.

use std::time::Instant;

use super::{Store, Tx};
use crate::model::{Refusal, Result, text};

/// SQLite's number for `auto_vacuum = INCREMENTAL`.
const CAN_SHRINK: i64 = 2;
const PAGES_AT_A_TIME: i64 = 2_000;
/// Rewriting this much keeps writers waiting for about a second.
const QUICK_TO_REBUILD: i64 = 64 << 20;

impl Store {
    /// Returns how many bytes went. A database that was made before format 7 has to be rewritten
    /// once. If it is large, that is done only with `rebuild`.
    pub fn shrink(&self, rebuild: bool) -> Result<u64> {
        let before = self.read(|tx| tx.bytes_in("page_count"))?;
        self.in_turns(|tx| tx.merge_search_index())?;
        if self.read(|tx| tx.pragma("auto_vacuum"))? == CAN_SHRINK {
            self.in_turns(|tx| tx.release_pages())?;
        } else {
            self.rebuild(rebuild)?;
        }
        // The file is cut short only once the log has been copied into it. This waits for nobody, and
        // if a reader is in the way, a later commit finishes the job.
        self.without_transaction(|sql| sql.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"))?;
        let after = self.read(|tx| tx.bytes_in("page_count"))?;
        Ok((before - after).max(0) as u64)
    }

    /// Repeats `step` until it returns false, each time in a transaction of its own.
    fn in_turns(&self, step: impl Fn(&Tx) -> Result<bool>) -> Result<()> {
        loop {
            let began = Instant::now();
            if !self.write_without_sync(&step)? {
                return Ok(());
            }
            // SQLite's waiting writers poll, and would never find the lock free otherwise.
            std::thread::sleep(began.elapsed() / 2);
        }
    }

    fn rebuild(&self, however_large: bool) -> Result<()> {
        let free = self.read(|tx| tx.bytes_in("freelist_count"))?;
        let used = self.read(|tx| tx.bytes_in("page_count"))? - free;
        if used <= QUICK_TO_REBUILD || however_large {
            let rewrite = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM";
            return self.without_transaction(|sql| sql.execute_batch(rewrite));
        }
        let mut refusal = Refusal::not_offered(format!(
            "this older database keeps its {} of free space for new runs",
            text::size(free as u64)
        ));
        refusal.hint =
            "To let it shrink from now on, prune once with --rebuild. Writers wait meanwhile."
                .into();
        Err(refusal)
    }
}

impl Tx<'_> {
    fn pragma(&self, name: &str) -> Result<i64> {
        Ok(self.sql.pragma_query_value(None, name, |row| row.get(0))?)
    }

    fn bytes_in(&self, pages: &str) -> Result<i64> {
        Ok(self.pragma(pages)? * self.pragma("page_size")?)
    }

    /// The index keeps deleted words until its segments are merged. Returns whether it did any work.
    fn merge_search_index(&self) -> Result<bool> {
        let before = self.sql.total_changes();
        self.execute(
            "INSERT INTO run_words (run_words, rank) VALUES ('merge', -500)",
            [],
        )?;
        Ok(self.sql.total_changes() - before > 1)
    }

    /// Returns whether there are more.
    fn release_pages(&self) -> Result<bool> {
        // It frees one page for each row that is read.
        self.each(
            &format!("PRAGMA incremental_vacuum({PAGES_AT_A_TIME})"),
            [],
            |_| Ok(true),
        )?;
        Ok(self.pragma("freelist_count")? > 0)
    }
}
