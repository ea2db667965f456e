//! Copies of artifacts and pins, kept by SHA-256.

use std::cell::OnceCell;
use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rusqlite::params;
use sha2::{Digest, Sha256};

use super::{Pin, RunRecord, Store, Tx};
use crate::model::{Code, Refusal, Result, RunId, hex, limits, text};

pub(super) const COPIES: &str = "artifacts";
/// Starts the name of a copy that is still being made.
pub(super) const DRAFT: &str = ".copying-";

/// In a run's scratch folder: the copies that its steps are given.
pub const APPROVED: &str = ".approved/";

/// Makes copies. Keep it until the runs that use them are committed: while it lives, pruning removes none.
pub struct Copier<'a> {
    store: &'a Store,
    hold: OnceCell<File>,
}

impl Copier<'_> {
    /// Copies the file at `path`, which starts from `dir`.
    pub fn pin(&self, dir: &Path, path: &str) -> Result<Pin> {
        self.hold()?;
        self.store.pin(dir, path)
    }

    /// Makes the scratch folder of a run that is still to be committed.
    pub fn scratch(&self, run: &RunId) -> Result<PathBuf> {
        self.hold()?;
        self.store.folder(self.store.scratch(run))
    }

    fn hold(&self) -> Result<()> {
        if self.hold.get().is_none() {
            drop(self.hold.set(self.store.lock_copies(File::lock_shared)?));
        }
        Ok(())
    }
}

impl Store {
    pub fn copier(&self) -> Copier<'_> {
        Copier {
            store: self,
            hold: OnceCell::new(),
        }
    }

    pub(super) fn lock_copies(&self, lock: fn(&File) -> std::io::Result<()>) -> Result<File> {
        let folder = File::open(self.folder(COPIES)?);
        folder
            .and_then(|folder| lock(&folder).map(|()| folder))
            .map_err(|error| self.cannot_write(&error))
    }

    fn pin(&self, dir: &Path, path: &str) -> Result<Pin> {
        let folder = self.dir().join(COPIES);
        let mut copy = tempfile::NamedTempFile::with_prefix_in(DRAFT, &folder)
            .map_err(|error| self.cannot_write(&error))?;
        let (digest, size) = read_through(&dir.join(path), |bytes| {
            copy.write_all(bytes)
                .map_err(|error| self.cannot_write(&error))
        })?;
        let kept = copy
            .as_file()
            .sync_all()
            .and_then(|()| Ok(copy.persist(folder.join(&digest))?));
        kept.and_then(|_| File::open(&folder)?.sync_all())
            .map_err(|error| self.cannot_write(&error))?;
        Ok(Pin {
            path: path.into(),
            digest,
            size,
        })
    }

    /// Where the pin's copy is, once it is known to hold the pinned bytes.
    pub fn checked_copy(&self, pin: &Pin) -> Result<PathBuf> {
        self.check(&pin.digest, &pin.path)
    }

    /// Where the run's steps find an approved artifact. It keeps its file name, which some programs go by.
    pub fn approved_path(&self, run: &RunId, pin: &Pin) -> PathBuf {
        let name = Path::new(&pin.path).file_name().unwrap_or_default();
        self.scratch(run)
            .join(APPROVED)
            .join(&pin.digest)
            .join(name)
    }

    /// Sees to it that [`Store::approved_path`] holds the approved bytes, whatever has been done to it.
    pub fn lay_out_approved(&self, run: &RunId, pin: &Pin) -> Result<()> {
        let path = self.approved_path(run, pin);
        if hash_file(&path).is_ok_and(|digest| digest == pin.digest) {
            return Ok(());
        }
        let folder = self.folder(path.parent().unwrap_or(&path))?;
        let cannot = |error| self.cannot_write(&error);
        let mut draft = tempfile::NamedTempFile::with_prefix_in(DRAFT, folder).map_err(cannot)?;
        // Checked as it is copied, so that the bytes which are checked are the bytes which are given.
        match read_through(&self.dir().join(COPIES).join(&pin.digest), |bytes| {
            draft.write_all(bytes).map_err(cannot)
        }) {
            Ok((digest, _)) if digest == pin.digest => {}
            Err(refusal) if refusal.code == Code::StoreError => return Err(refusal),
            _ => return Err(damaged_copy(&pin.path)),
        }
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(0o444))
            .map_err(cannot)?;
        draft
            .persist(path)
            .map(drop)
            .map_err(|failed| cannot(failed.error))
    }

    fn check(&self, digest: &str, name: &str) -> Result<PathBuf> {
        let path = self.dir().join(COPIES).join(digest);
        match hash_file(&path) {
            Ok(found) if found == digest => Ok(path),
            _ => Err(damaged_copy(name)),
        }
    }

    /// As [`Store::checked_copy`], for the copy with this digest, or the only one whose digest starts so.
    pub fn copy(&self, digest: &str) -> Result<PathBuf> {
        // The two ends of the range, since every run that uses a copy has a row within it.
        let end = |which| {
            format!(
                "(SELECT {which}(digest) FROM copies WHERE digest >= ?1 AND digest < ?1 || '~')"
            )
        };
        let sql = format!("SELECT {0} WHERE {0} = {1}", end("min"), end("max"));
        match self.read(|tx| {
            tx.first(&sql, [digest.to_lowercase()], |row| {
                Ok(row.get::<_, String>(0)?)
            })
        })? {
            Some(only) if !digest.is_empty() => {
                self.check(&only, &format!("artifact {}", text::head(&only, 12)))
            }
            _ => {
                let hint = "`holdpoint gate GATE` lists a gate's artifacts with their refs.";
                Err(Refusal::new(
                    Code::NotFound,
                    format!("no single artifact has the ref `{digest}`"),
                    hint,
                ))
            }
        }
    }
}

impl Tx<'_> {
    /// Notes that the run uses these copies, so that pruning keeps them.
    pub fn keep_copies(&self, run: &RunRecord, pins: &[Pin]) -> Result<()> {
        pins.iter().try_for_each(|pin| {
            self.execute(
                "INSERT OR IGNORE INTO copies VALUES (?, ?)",
                params![run.seq, pin.digest],
            )
            .map(drop)
        })
    }
}

fn damaged_copy(name: &str) -> Refusal {
    let message = format!("the store's copy of {name} is missing or does not match its digest");
    let hint = "It cannot be shown, approved or used. Restore .holdpoint/artifacts from a backup, or re-run to copy it again.";
    Refusal::new(Code::StoreError, message, hint)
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
        return Err(Refusal::new(
            Code::IoError,
            format!("{} is not a regular file", path.display()),
            "Name a file.",
        ));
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
