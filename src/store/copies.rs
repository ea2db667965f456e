//! The store's own copies of artifacts and pinned files. Each is named by its SHA-256.

use std::cell::OnceCell;
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rusqlite::params;
use tempfile::NamedTempFile;

use super::hashing::{Hashed, hash_file, read_and_hash};
use super::{Store, Tx};
use crate::model::{Code, Pin, Refusal, Result, RunId, RunRecord, text};

pub(super) const COPIES: &str = "artifacts";
/// Starts the name of a copy that is still being written.
pub(super) const DRAFT_PREFIX: &str = ".copying-";

/// Copies files into the store.
///
/// Keep it alive until the run that uses the copies is committed. Until then they look unused, and
/// only its lock stops `prune` from deleting them.
pub struct Copier<'a> {
    store: &'a Store,
    lock: OnceCell<File>,
}

impl Copier<'_> {
    /// Copies the file at `path`, which is relative to `dir`.
    pub fn pin(&self, dir: &Path, path: &str) -> Result<Pin> {
        self.block_pruning()?;
        let Hashed { digest, size } = self.store.add_copy(&dir.join(path))?;
        Ok(Pin {
            path: path.into(),
            digest,
            size,
        })
    }

    /// Makes the scratch folder of a run that has not been committed yet.
    pub fn scratch(&self, run: &RunId) -> Result<PathBuf> {
        self.block_pruning()?;
        self.store.folder(self.store.scratch(run))
    }

    fn block_pruning(&self) -> Result<()> {
        if self.lock.get().is_none() {
            let lock = self.store.lock_copies(File::lock_shared)?;
            let _ = self.lock.set(lock);
        }
        Ok(())
    }
}

impl Store {
    pub fn copier(&self) -> Copier<'_> {
        Copier {
            store: self,
            lock: OnceCell::new(),
        }
    }

    /// Locks the folder of copies until the result is dropped. Copiers pass `File::lock_shared`,
    /// and pruning passes `File::lock`.
    pub(super) fn lock_copies(&self, lock: fn(&File) -> std::io::Result<()>) -> Result<File> {
        let cannot_write = |error| self.cannot_write(&error);
        let folder = File::open(self.folder(COPIES)?).map_err(cannot_write)?;
        lock(&folder).map_err(cannot_write)?;
        Ok(folder)
    }

    /// The copy is on disk, under its final name, by the time this returns.
    fn add_copy(&self, original: &Path) -> Result<Hashed> {
        let cannot_write = |error| self.cannot_write(&error);
        let folder = self.dir().join(COPIES);
        let mut draft =
            NamedTempFile::with_prefix_in(DRAFT_PREFIX, &folder).map_err(cannot_write)?;
        let hashed = read_and_hash(original, |bytes| {
            draft.write_all(bytes).map_err(cannot_write)
        })?;
        draft.as_file().sync_all().map_err(cannot_write)?;
        draft
            .persist(self.copy_path(&hashed.digest))
            .map_err(|failed| cannot_write(failed.error))?;
        // The new name survives a power cut only once the folder is synced too.
        let folder = File::open(folder).map_err(cannot_write)?;
        folder.sync_all().map_err(cannot_write)?;
        Ok(hashed)
    }

    /// The path of the pin's copy, after checking that it still has the pinned bytes.
    pub fn checked_copy(&self, pin: &Pin) -> Result<PathBuf> {
        self.verify_copy(&pin.digest, &pin.path)
    }

    /// Like [`Store::checked_copy`], for the one copy whose digest starts with `prefix`.
    pub fn find_copy(&self, prefix: &str) -> Result<PathBuf> {
        match self.read(|tx| tx.only_digest_with_prefix(prefix))? {
            Some(digest) if !prefix.is_empty() => {
                let name = format!("artifact {}", text::head(&digest, 12));
                self.verify_copy(&digest, &name)
            }
            _ => {
                let message = format!("no single artifact has the ref `{prefix}`");
                let hint = "`holdpoint gate GATE` lists a gate's artifacts with their refs.";
                Err(Refusal::new(Code::NotFound, message, hint))
            }
        }
    }

    /// Puts the approved bytes at [`Pin::approved_path`], read-only. If the file there is missing
    /// or has been changed, it is replaced.
    pub fn write_approved_copy(&self, run: &RunId, pin: &Pin) -> Result<()> {
        let path = pin.approved_path(&self.scratch(run));
        if has_digest(&path, &pin.digest) {
            return Ok(());
        }
        let cannot_write = |error| self.cannot_write(&error);
        let folder = self.folder(path.parent().unwrap_or(&path))?;
        let mut draft =
            NamedTempFile::with_prefix_in(DRAFT_PREFIX, folder).map_err(cannot_write)?;
        // Hash while copying, so that the bytes we check are the bytes the step gets.
        let write = |bytes: &[u8]| draft.write_all(bytes).map_err(cannot_write);
        match read_and_hash(&self.copy_path(&pin.digest), write) {
            Ok(hashed) if hashed.digest == pin.digest => {}
            // Writing failed, which says nothing about the store's copy.
            Err(refusal) if refusal.code == Code::StoreError => return Err(refusal),
            _ => return Err(damaged_copy(&pin.path)),
        }
        let read_only = Permissions::from_mode(0o444);
        draft
            .as_file()
            .set_permissions(read_only)
            .map_err(cannot_write)?;
        draft
            .persist(path)
            .map_err(|failed| cannot_write(failed.error))?;
        Ok(())
    }

    fn copy_path(&self, digest: &str) -> PathBuf {
        self.dir().join(COPIES).join(digest)
    }

    /// `name` is what to call the copy if it is damaged.
    fn verify_copy(&self, digest: &str, name: &str) -> Result<PathBuf> {
        let path = self.copy_path(digest);
        if has_digest(&path, digest) {
            Ok(path)
        } else {
            Err(damaged_copy(name))
        }
    }
}

impl Tx<'_> {
    /// Records that the run uses these copies, so that pruning keeps them.
    pub fn keep_copies(&self, run: &RunRecord, pins: &[Pin]) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO copies VALUES (?, ?)";
        for pin in pins {
            self.execute(sql, params![run.seq, pin.digest])?;
        }
        Ok(())
    }

    /// `None` if no digest starts with `prefix`, or if several do.
    fn only_digest_with_prefix(&self, prefix: &str) -> Result<Option<String>> {
        // A digest has a row for each run that uses it. Comparing the first and the last in the
        // range takes two index look-ups, however many rows lie between.
        let range = "FROM copies WHERE digest >= ?1 AND digest < ?1 || '~'";
        let first = format!("(SELECT min(digest) {range})");
        let last = format!("(SELECT max(digest) {range})");
        let sql = format!("SELECT {first} WHERE {first} = {last}");
        self.first(&sql, [prefix.to_lowercase()], |row| Ok(row.get(0)?))
    }
}

fn has_digest(path: &Path, digest: &str) -> bool {
    hash_file(path).is_ok_and(|found| found == digest)
}

fn damaged_copy(name: &str) -> Refusal {
    let message = format!("the store's copy of {name} is missing or does not match its digest");
    let hint = "It cannot be shown, approved or used. \
                Restore .holdpoint/artifacts from a backup, or re-run to copy it again.";
    Refusal::new(Code::StoreError, message, hint)
}
