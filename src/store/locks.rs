//! File locks.
//!
//! The kernel frees a lock when its holder dies. So if a run is `running` and its lock is free, its
//! driver has crashed.

use std::fs::{File, TryLockError};

use super::Store;
use crate::model::Result;

const LOCKS: &str = "locks";

/// An open lock file. Duplicates of it, even in child processes, keep the lock until all are
/// closed.
pub struct Lock(pub File);

impl Store {
    /// Opens the lock called `name` without taking it.
    pub fn open_lock(&self, name: &str) -> Result<Lock> {
        let path = self.folder(LOCKS)?.join(name);
        File::options()
            .append(true)
            .create(true)
            .open(path)
            .map(Lock)
            .map_err(|error| self.cannot_write(&error))
    }

    /// Takes the lock without waiting. Returns `None` if someone else holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let lock = self.open_lock(name)?;
        match lock.0.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(self.cannot_write(&error)),
        }
    }

    /// Whether someone holds the lock. Asking makes no file.
    pub fn is_locked(&self, name: &str) -> bool {
        let file = File::open(self.dir().join(LOCKS).join(name));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Deletes the lock's file. This is safe only for a finished run, which nobody will drive
    /// again.
    pub fn remove_lock(&self, name: &str) {
        // A leftover file is harmless.
        let _ = std::fs::remove_file(self.dir().join(LOCKS).join(name));
    }
}
