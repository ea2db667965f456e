//! A record of each answer that this machine has sent and not heard back about.
//!
//! Some engines show a run as paused while it resumes, and take an answer that names no gate.
//! A second answer would then reach the run's next gate.
//!
//! Each run has one file, which holds the id of the answered gate. The sender locks it until the
//! reply comes, so a file that is not locked is an answer that was never confirmed.

use std::fs::{File, TryLockError};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::SourceSpec;
use crate::model::{Code, GateId, Refusal, Result, RunId, digest};
use crate::outside::ledger::Ledger;

/// A reader also holds the lock, but only for an instant.
const LOCK_TRIES: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AnswerState {
    /// Its sender still waits for the reply.
    OnItsWay,
    Unconfirmed,
}

pub struct SentAnswers {
    folder: Result<PathBuf>,
    run_of: fn(&str) -> Option<RunId>,
}

/// While this is held, no other process on this machine can answer the run.
pub struct LockedRecord {
    path: PathBuf,
    file: File,
}

impl SentAnswers {
    pub fn new(spec: &SourceSpec, run_of: fn(&str) -> Option<RunId>) -> Self {
        let folder = Ledger::new(spec).folder("sent");
        Self { folder, run_of }
    }

    pub fn run_of(&self, gate: &GateId) -> Result<RunId> {
        (self.run_of)(&gate.0).ok_or_else(|| Refusal::no_gate(gate))
    }

    /// `None` if no answer to this gate is outstanding.
    pub fn state(&self, run: &RunId, gate: &GateId) -> Option<AnswerState> {
        let (answered, state) = read(&self.path(run).ok()?)?;
        (answered == *gate).then_some(state)
    }

    /// Every record, sorted, so that a poll can notice when one changes.
    pub fn all(&self) -> Vec<(GateId, AnswerState)> {
        let Ok(Ok(files)) = self.folder.as_ref().map(std::fs::read_dir) else {
            return Vec::new();
        };
        let files = files.flatten();
        let mut records: Vec<_> = files.filter_map(|file| read(&file.path())).collect();
        records.retain(|(gate, _)| !gate.0.is_empty());
        records.sort();
        records
    }

    pub async fn lock(&self, run: &RunId) -> Result<LockedRecord> {
        let folder = self.folder.clone()?;
        let path = self.path(run)?;
        let failed = |error| cannot_write(&path, &error);
        std::fs::create_dir_all(folder).map_err(failed)?;
        for _ in 0..LOCK_TRIES {
            if let Some(file) = try_lock(&path).map_err(failed)? {
                return Ok(LockedRecord { path, file });
            }
            tokio::time::sleep(LOCK_PAUSE).await;
        }
        let message = "an answer to this run is already on its way";
        let hint =
            format!("Nothing was sent. Wait for that one; `holdpoint show {run}` follows it.");
        Err(Refusal::new(Code::StaleGate, message, hint))
    }

    fn path(&self, run: &RunId) -> Result<PathBuf> {
        Ok(self.folder.clone()?.join(digest(&run.0)))
    }
}

impl LockedRecord {
    /// Whether an earlier answer to `gate` was never confirmed.
    pub fn names(&mut self, gate: &GateId) -> Result<bool> {
        let mut answered = Vec::new();
        let read = self.file.read_to_end(&mut answered);
        read.map_err(|error| cannot_write(&self.path, &error))?;
        Ok(answered == gate.0.as_bytes())
    }

    /// Call before sending, so that the record outlives a crash.
    pub fn write(&mut self, gate: &GateId) -> Result<()> {
        self.clear()?;
        let failed = |error| cannot_write(&self.path, &error);
        self.file.rewind().map_err(failed)?;
        self.file.write_all(gate.0.as_bytes()).map_err(failed)
    }

    pub fn clear(&self) -> Result<()> {
        let cleared = self.file.set_len(0);
        cleared.map_err(|error| cannot_write(&self.path, &error))
    }
}

impl Drop for LockedRecord {
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|file| file.len() == 0) {
            // If the empty file stays, it does no harm.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

fn read(path: &Path) -> Option<(GateId, AnswerState)> {
    let file = File::open(path).ok()?;
    let state = match file.try_lock_shared() {
        Ok(()) => AnswerState::Unconfirmed,
        Err(_) => AnswerState::OnItsWay,
    };
    let gate = std::io::read_to_string(&file).ok()?;
    Some((GateId(gate), state))
}

/// `None` if another process holds the lock, or removed the file just before we got it.
fn try_lock(path: &Path) -> std::io::Result<Option<File>> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    let file = options.open(path)?;
    match file.try_lock() {
        Ok(()) if file.metadata()?.nlink() > 0 => Ok(Some(file)),
        Ok(()) | Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn cannot_write(path: &Path, error: &std::io::Error) -> Refusal {
    Refusal::io(format_args!("write {}", path.display()), error)
}
