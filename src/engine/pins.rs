//! Reads a run's pinned files for the machine. Files can be large, so this is done outside the
//! write lock.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::PoisonError;
use std::time::{Duration, UNIX_EPOCH};

use super::handle::{Engine, FileStamp};
use crate::machine::{Files, all_pins, approved_pins};
use crate::model::{Code, GateRecord, Pin, Refusal, RunRecord, digest, text};
use crate::store::hash_file;

/// Larger files get no diff.
pub const DIFF_INPUT_BYTES: u64 = 1 << 20;
const DIFF_BYTES: usize = 32 << 10;
const CACHED_DIFFS: usize = 64;
const CACHED_DIGESTS: usize = 100_000;
/// A file changed more recently than this could change again without getting a new timestamp.
const SETTLED: Duration = Duration::from_secs(3);

impl Engine {
    /// Reads every pinned file in full.
    pub(super) fn read_pinned_files(&self, run: &RunRecord, gate: Option<&GateRecord>) -> Files {
        let files = digests(run, gate, |path| hash_file(path).ok());
        self.with_diffs(files, run, gate)
    }

    /// Trusts file times, and makes no diffs. That is good enough to keep a run held, but never to
    /// let one through.
    pub(super) fn read_pinned_files_cached(
        &self,
        run: &RunRecord,
        gate: Option<&GateRecord>,
    ) -> Files {
        digests(run, gate, |path| self.cached_digest(path))
    }

    /// The files as they were when these copies of them were taken.
    pub(super) fn files_as_copied(
        &self,
        run: &RunRecord,
        gate: Option<&GateRecord>,
        copies: &[Pin],
    ) -> Files {
        self.with_diffs(Files::as_copied(copies), run, gate)
    }

    fn cached_digest(&self, path: &Path) -> Option<String> {
        let metadata = path.metadata().ok()?;
        let stamp = FileStamp {
            inode: metadata.ino(),
            size: metadata.len(),
            changed_seconds: metadata.ctime(),
            changed_nanoseconds: metadata.ctime_nsec(),
        };
        let cache = self.digest_cache.lock();
        let mut cache = cache.unwrap_or_else(PoisonError::into_inner);
        if let Some((cached_stamp, digest)) = cache.get(path)
            && *cached_stamp == stamp
        {
            return Some(digest.clone());
        }
        let digest = hash_file(path).ok()?;
        // File times come from the system, so their age is measured by its clock and not the
        // store's.
        let changed = UNIX_EPOCH + Duration::from_secs(stamp.changed_seconds.unsigned_abs());
        if changed.elapsed().is_ok_and(|age| age >= SETTLED) {
            if cache.len() >= CACHED_DIGESTS {
                cache.clear();
            }
            cache.insert(path.into(), (stamp, digest.clone()));
        }
        Some(digest)
    }

    fn with_diffs(&self, mut files: Files, run: &RunRecord, gate: Option<&GateRecord>) -> Files {
        for pin in files.changed(run, gate) {
            if let Some(new_digest) = files.digests.get(&pin.path)
                && let Some(diff) = self.cached_diff(run, pin, new_digest)
            {
                let key = (pin.path.clone(), pin.digest.clone());
                files.diffs.insert(key, diff);
            }
        }
        files
    }

    fn cached_diff(&self, run: &RunRecord, pin: &Pin, new_digest: &str) -> Option<String> {
        let cache = || {
            self.diff_cache
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let key = [pin.digest.clone(), new_digest.to_owned()];
        if let Some(diff) = cache().get(&key) {
            return diff.clone();
        }
        let diff = self.diff(run, pin, new_digest);
        let mut cache = cache();
        if cache.len() >= CACHED_DIFFS {
            cache.clear();
        }
        cache.insert(key, diff.clone());
        diff
    }

    fn diff(&self, run: &RunRecord, pin: &Pin, new_digest: &str) -> Option<String> {
        if pin.size > DIFF_INPUT_BYTES {
            return None;
        }
        let old = read_small_text(&self.store.checked_copy(pin).ok()?)?;
        diff(&old, &run.dir.join(&pin.path), new_digest)
    }
}

/// From a pin's text to its file. `None` too if the file has changed again, and no longer has
/// `new_digest`.
pub fn diff(old: &str, file: &Path, new_digest: &str) -> Option<String> {
    let new = read_small_text(file)?;
    if digest(&new) != new_digest {
        return None;
    }
    let diff = format!("--- pinned\n+++ now\n{}", text::diff(old, &new));
    if diff.len() <= DIFF_BYTES {
        return Some(diff);
    }
    let head = text::head(&diff, DIFF_BYTES);
    Some(format!("{head}\n… the diff goes on\n"))
}

pub fn changed_approved_files(run: &RunRecord) -> Vec<Pin> {
    let is_intact = |pin: &Pin| {
        let digest = hash_file(&run.dir.join(&pin.path));
        digest.is_ok_and(|digest| digest == pin.digest)
    };
    approved_pins(run)
        .filter(|pin| !is_intact(pin))
        .cloned()
        .collect()
}

/// The refusal for a file that could not be copied as its run started.
pub fn cannot_pin(path: &str, refusal: Refusal) -> Refusal {
    if !matches!(refusal.code, Code::NotFound | Code::IoError) {
        return refusal;
    }
    let message = format!("pin `{path}`: {refusal}");
    let hint = "Pins are found from the folder where the run is started.";
    Refusal::new(Code::InvalidWorkflow, message, hint)
}

/// The same, for a repin.
pub fn cannot_repin(refusal: Refusal) -> Refusal {
    if refusal.code != Code::NotFound {
        return refusal;
    }
    let hint = "A missing file cannot be pinned. Restore it, cancel or re-run.";
    Refusal::new(Code::Blocked, refusal.message, hint)
}

fn digests(
    run: &RunRecord,
    gate: Option<&GateRecord>,
    digest_of: impl Fn(&Path) -> Option<String>,
) -> Files {
    let mut files = Files::default();
    for pin in all_pins(run, gate) {
        if let Some(digest) = digest_of(&run.dir.join(&pin.path)) {
            files.digests.insert(pin.path.clone(), digest);
        }
    }
    files
}

fn read_small_text(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    // Opening a pipe would wait for ever.
    if !metadata.is_file() || metadata.len() > DIFF_INPUT_BYTES {
        return None;
    }
    std::fs::read_to_string(path).ok()
}
