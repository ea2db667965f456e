//! The runs that are assistants' permission requests, by conversation.

use rusqlite::params;

use super::Tx;
use super::prune::IS_FINISHED;
use crate::model::{Result, RunRecord, Time};

/// A condition on `runs`: no later request of the same conversation stands for this one.
pub(super) const IS_LAST_OF_CONVERSATION: &str = "NOT EXISTS (
    SELECT 1 FROM requests AS this CROSS JOIN requests AS later
    WHERE this.run = runs.seq AND later.conversation = this.conversation AND later.run > this.run
)";

impl Tx<'_> {
    pub fn insert_request(&self, run: &RunRecord, conversation: &str) -> Result<()> {
        let sql = "INSERT INTO requests VALUES (?, ?)";
        self.execute(sql, params![run.seq, conversation])?;
        Ok(())
    }

    pub fn count_requests(&self, conversation: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM requests WHERE conversation = ?";
        Ok(self.number(sql, [conversation])? as u64)
    }

    /// When the oldest of the finished requests ended.
    pub fn oldest_request(&self) -> Result<Option<Time>> {
        let sql = format!(
            "SELECT updated_at FROM requests CROSS JOIN runs ON seq = run
             WHERE {IS_FINISHED} ORDER BY run LIMIT 1"
        );
        self.first(&sql, [], |row| Ok(Time(row.get(0)?)))
    }
}
