//! New roles for runs that were taking steps when they were reassigned.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::transaction::{Tx, from_json, to_json};
use crate::model::policy::Roles;
use crate::model::{Result, RunRecord, Who};

#[derive(Serialize, Deserialize)]
pub struct Reassignment {
    pub who: Who,
    pub roles: Roles,
    pub comment: Option<String>,
}

impl Tx<'_> {
    pub fn put_off_reassignment(&self, run: &RunRecord, reassignment: &Reassignment) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO reassignments VALUES (?, ?)";
        self.execute(sql, params![run.seq, to_json(reassignment)?])?;
        Ok(())
    }

    pub fn take_reassignment(&self, run: &RunRecord) -> Result<Option<Reassignment>> {
        let sql = "DELETE FROM reassignments WHERE run = ? RETURNING state";
        self.first(sql, [run.seq], |row| from_json(row, 0))
    }
}
