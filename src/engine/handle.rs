//! The engine's own state. Each of the other files adds the methods for one job.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::model::{Refusal, Result, Time};
use crate::store::{Lock, Store};

/// Cheap to clone. Every method blocks.
#[derive(Clone)]
pub struct Engine {
    pub store: Store,
    /// The program to start as a driver.
    pub(super) program: PathBuf,
    /// Saves the clock from reading the files of held runs again every second.
    pub(super) digest_cache: Arc<Mutex<HashMap<PathBuf, (FileStamp, String)>>>,
    /// The diffs that were made last, by the old and the new digest. Many runs may pin one file.
    pub(super) diff_cache: Arc<Mutex<HashMap<[String; 2], Option<String>>>>,
    /// The locks that show this process to be waiting for its asks.
    pub(super) leases: Arc<Mutex<Vec<Lock>>>,
    /// This process will not exit as soon as it has started a driver.
    pub is_long_lived: bool,
}

/// A file whose stamp is the same has very likely not changed.
#[derive(PartialEq)]
pub(super) struct FileStamp {
    pub inode: u64,
    pub size: u64,
    pub changed_seconds: i64,
    pub changed_nanoseconds: i64,
}

impl Engine {
    pub fn new(store: Store) -> Result<Self> {
        let program = std::env::current_exe()
            .map_err(|error| Refusal::io("find holdpoint's own program", &error))?;
        Ok(Self {
            store,
            program,
            digest_cache: Arc::default(),
            diff_cache: Arc::default(),
            leases: Arc::default(),
            is_long_lived: false,
        })
    }

    /// The time by the store's clock, which is the only one that the engine goes by.
    pub fn now(&self) -> Time {
        self.store.now()
    }
}
