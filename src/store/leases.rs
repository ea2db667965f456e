//! Leases: how the store knows that the script behind an `ask` is still waiting.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;

use rusqlite::params;

use super::{Lock, RunRecord, Store, Tx};
use crate::model::{Lease, Result, RunId};

impl Store {
    /// A local script holds a lock on its run's scratch folder, which the kernel frees however the script ends.
    pub fn take_lease(&self, run: &RunId) -> Result<Lock> {
        let folder =
            File::open(self.scratch(run)).and_then(|folder| folder.lock().map(|()| folder));
        folder.map(Lock).map_err(|error| self.cannot_write(&error))
    }

    pub fn lease_is_held(&self, run: &RunId) -> bool {
        match File::open(self.scratch(run)) {
            // Shared, so that two who look at once do not take each other for the script.
            Ok(folder) => matches!(
                folder.try_lock_shared(),
                Err(TryLockError::WouldBlock | TryLockError::Error(_))
            ),
            Err(error) => error.kind() != ErrorKind::NotFound,
        }
    }
}

impl Tx<'_> {
    pub fn insert_lease(&self, run: &RunRecord, lease: Lease) -> Result<()> {
        let renewals = (lease == Lease::Renewed).then_some(0);
        self.execute(
            "INSERT INTO leases VALUES (?, ?)",
            params![run.seq, renewals],
        )
        .map(drop)
    }

    pub fn remove_lease(&self, run: &RunRecord) -> Result<()> {
        self.execute("DELETE FROM leases WHERE run = ?", [run.seq])
            .map(drop)
    }

    pub fn renew_lease(&self, id: &RunId) -> Result<()> {
        self.execute(
            "UPDATE leases SET renewals = renewals + 1 WHERE run = ?",
            [self.run(id)?.seq],
        )
        .map(drop)
    }

    /// The runs whose scripts are on this machine.
    pub fn process_leases(&self) -> Result<Vec<RunId>> {
        let sql =
            "SELECT id FROM leases CROSS JOIN runs ON runs.seq = leases.run WHERE renewals IS NULL";
        self.all(sql, [], |row| Ok(RunId(row.get(0)?)))
    }

    /// The runs whose scripts are elsewhere, each with its count of renewals.
    pub fn renewed_leases(&self) -> Result<Vec<(RunId, i64)>> {
        let sql = "SELECT id, renewals FROM leases CROSS JOIN runs ON runs.seq = leases.run WHERE renewals IS NOT NULL";
        self.all(sql, [], |row| Ok((RunId(row.get(0)?), row.get(1)?)))
    }
}
