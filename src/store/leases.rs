//! Leases: how the store knows that the script behind an `ask` is still waiting.
//!
//! A script on this machine holds an OS lock, which the kernel frees however the script ends. A
//! script elsewhere keeps asking the server to add one to `renewals`, which is null for a local
//! one.

use std::fs::File;
use std::io::ErrorKind;

use rusqlite::params;

use super::{Lock, Store, Tx};
use crate::model::{Lease, Result, RunId, RunRecord};

impl Store {
    /// Waits for the lock on the run's scratch folder, and holds it until the result is dropped. An
    /// ask's script holds it. For any other run, the driver does.
    pub fn take_lease(&self, run: &RunId) -> Result<Lock> {
        let cannot_write = |error| self.cannot_write(&error);
        let folder = File::open(self.scratch(run)).map_err(cannot_write)?;
        folder.lock().map_err(cannot_write)?;
        Ok(Lock(folder))
    }

    /// If that cannot be found out, the lease counts as held, so that no ask is wrongly withdrawn.
    pub fn lease_is_held(&self, run: &RunId) -> bool {
        match File::open(self.scratch(run)) {
            // Shared, so that two processes checking at once do not take each other for the script.
            Ok(folder) => folder.try_lock_shared().is_err(),
            Err(error) => error.kind() != ErrorKind::NotFound,
        }
    }
}

impl Tx<'_> {
    pub fn insert_lease(&self, run: &RunRecord, lease: Lease) -> Result<()> {
        let renewals = (lease == Lease::Renewed).then_some(0);
        let sql = "INSERT INTO leases VALUES (?, ?)";
        self.execute(sql, params![run.seq, renewals])?;
        Ok(())
    }

    pub fn remove_lease(&self, run: &RunRecord) -> Result<()> {
        self.execute("DELETE FROM leases WHERE run = ?", [run.seq])?;
        Ok(())
    }

    pub fn renew_lease(&self, id: &RunId) -> Result<()> {
        let run = self.run(id)?;
        let sql = "UPDATE leases SET renewals = renewals + 1 WHERE run = ?";
        self.execute(sql, [run.seq])?;
        Ok(())
    }

    /// The runs whose scripts are on this machine.
    pub fn process_leases(&self) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM leases CROSS JOIN runs ON runs.seq = leases.run
                   WHERE renewals IS NULL";
        self.all(sql, [], |row| Ok(RunId(row.get(0)?)))
    }

    /// The runs whose scripts are elsewhere, each with its count of renewals.
    pub fn renewed_leases(&self) -> Result<Vec<(RunId, i64)>> {
        let sql = "SELECT id, renewals FROM leases CROSS JOIN runs ON runs.seq = leases.run
                   WHERE renewals IS NOT NULL";
        self.all(sql, [], |row| Ok((RunId(row.get(0)?), row.get(1)?)))
    }
}
