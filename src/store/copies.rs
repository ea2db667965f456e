//! Copies of artifacts and pins, kept by SHA-256.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use rusqlite::params;
use sha2::{Digest, Sha256};

use super::{Pin, RunRecord, Store, Tx};
use crate::model::{Code, Refusal, Result, hex, limits};

pub(super) const COPIES: &str = "artifacts";
/// Starts the name of a copy that is still being made.
pub(super) const DRAFT: &str = ".copying-";

/// Makes copies. Keep it until the runs that use them are committed: while it lives, pruning removes none.
pub struct Copier<'a> {
    store: &'a Store,
    hold: OnceCell<File>,
}

impl Copier<'_> {
    /// Copies the file at `path`, which starts from `dir`.
    pub fn pin(&self, dir: &Path, path: &str) -> Result<Pin> {
        if self.hold.get().is_none() {
            drop(self.hold.set(self.store.lock_copies(File::lock_shared)?));
        }
        self.store.pin(dir, path)
    }
}

impl Store {
    pub fn copier(&self) -> Copier<'_> {
        Copier { store: self, hold: OnceCell::new() }
    }

    pub(super) fn lock_copies(&self, lock: fn(&File) -> std::io::Result<()>) -> Result<File> {
        let folder = File::open(self.folder(COPIES)?);
        folder.and_then(|folder| lock(&folder).map(|()| folder)).map_err(|error| self.cannot_write(&error))
    }

    fn pin(&self, dir: &Path, path: &str) -> Result<Pin> {
        let folder = self.dir().join(COPIES);
        let mut copy =
            tempfile::NamedTempFile::with_prefix_in(DRAFT, &folder).map_err(|error| self.cannot_write(&error))?;
        let (digest, size) =
            read_through(&dir.join(path), |bytes| copy.write_all(bytes).map_err(|error| self.cannot_write(&error)))?;
        let kept = copy.as_file().sync_all().and_then(|()| Ok(copy.persist(folder.join(&digest))?));
        kept.and_then(|_| File::open(&folder)?.sync_all()).map_err(|error| self.cannot_write(&error))?;
        Ok(Pin { path: path.into(), digest, size })
    }

    /// Where the copy with this digest, or the only one whose digest starts so, is.
    pub fn copy(&self, digest: &str) -> Result<PathBuf> {
        // The two ends of the range, since every run that uses a copy has a row within it.
        let end = |which| format!("(SELECT {which}(digest) FROM copies WHERE digest >= ?1 AND digest < ?1 || '~')");
        let sql = format!("SELECT {0} WHERE {0} = {1}", end("min"), end("max"));
        match self.read(|tx| tx.first(&sql, [digest.to_lowercase()], |row| Ok(row.get::<_, String>(0)?)))? {
            Some(only) if !digest.is_empty() => Ok(self.dir().join(COPIES).join(only)),
            _ => {
                let hint = "`holdpoint gate GATE` lists a gate's artifacts with their refs.";
                Err(Refusal::new(Code::NotFound, format!("no single artifact has the ref `{digest}`"), hint))
            }
        }
    }
}

impl Tx<'_> {
    /// Notes that the run uses these copies, so that pruning keeps them.
    pub fn keep_copies(&self, run: &RunRecord, pins: &[Pin]) -> Result<()> {
        pins.iter().try_for_each(|pin| {
            self.execute("INSERT OR IGNORE INTO copies VALUES (?, ?)", params![run.seq, pin.digest]).map(drop)
        })
    }
}

pub fn hash_file(path: &Path) -> Result<String> {
    read_through(path, |_| Ok(())).map(|(digest, _)| digest)
}

/// The digest and size of exactly the bytes that `take` was given.
fn read_through(path: &Path, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<(String, u64)> {
    let cannot = |error| Refusal::io(format_args!("read {}", path.display()), &error);
    let too_large = || limits::too_large(&path.display().to_string(), "256 MiB");
    let about = path.metadata().map_err(cannot)?;
    // Opening a pipe would wait for ever.
    if !about.is_file() {
        return Err(Refusal::new(Code::IoError, format!("{} is not a regular file", path.display()), "Name a file."));
    }
    if about.len() > limits::ARTIFACT_BYTES {
        return Err(too_large());
    }
    let mut file = File::open(path).map_err(cannot)?;
    let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 1 << 16]);
    loop {
        let read = file.read(&mut buffer).map_err(cannot)?;
        size += read as u64;
        match read {
            0 => return Ok((hex(&hasher.finalize()), size)),
            _ if size > limits::ARTIFACT_BYTES => return Err(too_large()),
            _ => hasher.update(&buffer[..read]),
        }
        take(&buffer[..read])?;
    }
}
