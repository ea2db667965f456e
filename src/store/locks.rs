//! OS locks. The kernel frees one when its holder dies, so a free lock on a running run means a crash.

use std::fs::{File, TryLockError};

use super::Store;
use crate::model::Result;

const LOCKS: &str = "locks";

/// An open lock file. Copies of it, in child processes too, share the lock until the last is closed.
pub struct Lock(pub File);

impl Store {
    /// Opens the lock called `name` without taking it.
    pub fn lock(&self, name: &str) -> Result<Lock> {
        let path = self.folder(LOCKS)?.join(name);
        File::options()
            .append(true)
            .create(true)
            .open(path)
            .map(Lock)
            .map_err(|error| self.cannot_write(&error))
    }

    /// The lock, taken, unless someone holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let lock = self.lock(name)?;
        match lock.0.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(self.cannot_write(&error)),
        }
    }

    /// Only for a finished run, which nobody will drive again.
    pub fn remove_lock(&self, name: &str) {
        // A leftover file is harmless.
        let _ = std::fs::remove_file(self.dir().join(LOCKS).join(name));
    }
}
