//! A mark on each run that this machine has sent an answer to and not heard back about.
//!
//! wf shows a run as paused while it resumes, and a resume names no gate, so a repeat would answer the next one.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::model::{Code, GateId, Refusal, Result, RunId, digest};
use crate::source::ledger::Ledger;

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Sent {
    /// Its sender still waits for the reply.
    OnItsWay,
    Unconfirmed,
}

/// The sole right to answer a run from this machine, for as long as it is held.
pub struct Claim {
    path: PathBuf,
    file: File,
}

fn path(ledger: &Ledger, run: &RunId) -> Result<PathBuf> {
    Ok(ledger.folder("sent")?.join(digest(&run.0)))
}

/// The gate that was answered, and how that stands.
fn read(path: PathBuf) -> Option<(String, Sent)> {
    let file = File::open(path).ok()?;
    let sent = if file.try_lock_shared().is_ok() {
        Sent::Unconfirmed
    } else {
        Sent::OnItsWay
    };
    Some((std::io::read_to_string(&file).ok()?, sent))
}

pub fn state(ledger: &Ledger, run: &RunId, gate: &GateId) -> Option<Sent> {
    read(path(ledger, run).ok()?)
        .filter(|(marked, _)| *marked == gate.0)
        .map(|(_, sent)| sent)
}

/// Every mark, to notice one change.
pub fn all(ledger: &Ledger) -> Vec<(String, Sent)> {
    let entries = ledger
        .folder("sent")
        .into_iter()
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten();
    let mut marks: Vec<_> = entries
        .filter_map(|entry| read(entry.path()))
        .filter(|mark| !mark.0.is_empty())
        .collect();
    marks.sort_by(|a, b| a.0.cmp(&b.0));
    marks
}

impl Claim {
    pub async fn take(ledger: &Ledger, run: &RunId) -> Result<Self> {
        let path = path(ledger, run)?;
        let cannot =
            |error: std::io::Error| Refusal::io(format_args!("write {}", path.display()), &error);
        std::fs::create_dir_all(ledger.folder("sent")?).map_err(cannot)?;
        // A reader holds the lock for an instant, and a finished sender removes the file.
        for _ in 0..20 {
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(&path)
                .map_err(cannot)?;
            match file.try_lock().map_err(std::io::Error::from) {
                Ok(()) if file.metadata().map_err(cannot)?.nlink() > 0 => {
                    return Ok(Self { path, file });
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(cannot(error)),
                _ => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
            }
        }
        let hint =
            format!("Nothing was sent. Wait for that one; `holdpoint show {run}` follows it.");
        Err(Refusal::new(
            Code::StaleGate,
            "an answer to this run is already on its way",
            hint,
        ))
    }

    /// Whether an earlier answer to `gate` was never confirmed.
    pub fn marked(&mut self, gate: &GateId) -> Result<bool> {
        let mut marked = Vec::new();
        self.file
            .read_to_end(&mut marked)
            .map_err(|error| self.cannot(&error))?;
        Ok(marked == gate.0.as_bytes())
    }

    /// Call before sending, so that the mark outlives a crash.
    pub fn mark(&mut self, gate: &GateId) -> Result<()> {
        let written = self.file.set_len(0).and_then(|()| self.file.rewind());
        written
            .and_then(|()| self.file.write_all(gate.0.as_bytes()))
            .map_err(|error| self.cannot(&error))
    }

    pub fn clear(&self) -> Result<()> {
        self.file.set_len(0).map_err(|error| self.cannot(&error))
    }

    fn cannot(&self, error: &std::io::Error) -> Refusal {
        Refusal::io(format_args!("write {}", self.path.display()), error)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|file| file.len() == 0) {
            // An empty file that stays marks nothing.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
