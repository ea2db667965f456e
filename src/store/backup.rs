//! Makes a consistent copy of a store, even while it is in use.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::Path;

use rusqlite::Connection;
use serde::Serialize;

use super::copies::{COPIES, DRAFT_PREFIX};
use super::database::{BELL, DATABASE, DRIVER_LOGS, SCRATCH};
use super::team::{ASK_FOLDERS, UPLOADS};
use super::{Store, Tx};
use crate::model::{Code, Refusal, Result};

/// `--store` may name a folder that also holds the user's own files, so only these are copied.
const FOLDERS: [&str; 5] = [COPIES, SCRATCH, DRIVER_LOGS, ASK_FOLDERS, UPLOADS];
const UNFINISHED_DATABASE: &str = "store.sqlite.unfinished";

#[derive(Serialize)]
pub struct Backup {
    pub dir: String,
    pub runs: usize,
    /// Beside the database: artifacts, the runs' scratch files and driver logs.
    pub files: usize,
    pub bytes: u64,
    /// Scratch files that could not be read, such as those that a container left to another user.
    pub left_out: Vec<String>,
}

impl Store {
    /// `dir` must be absolute, and either empty or not there yet.
    pub fn back_up(&self, dir: &Path) -> Result<Backup> {
        self.check_destination(dir)?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
        made.map_err(|error| cannot_write(dir, &error))?;
        self.copy_into(dir).inspect_err(|_| empty(dir))
    }

    fn check_destination(&self, dir: &Path) -> Result<()> {
        if !self.exists() {
            let message = format!("there is no store at {}", self.dir().display());
            let hint = "Run this in the project's folder, or name the store with --store.";
            return Err(Refusal::new(Code::NotFound, message, hint));
        }
        self.check_usable()?;
        let is_store = |folder| super::is_same_file(folder, self.dir());
        let (fault, wanted) = if dir.ancestors().any(is_store) {
            ("is inside the store", "a folder outside it")
        } else if dir.read_dir().is_ok_and(|mut all| all.next().is_some()) {
            ("is not empty", "a new folder for each backup")
        } else {
            return Ok(());
        };
        let message = format!("{} {fault}", dir.display());
        let hint = format!("Nothing was written. Name {wanted}.");
        Err(Refusal::new(Code::IoError, message, hint))
    }

    fn copy_into(&self, dir: &Path) -> Result<Backup> {
        let cannot_write = |error| cannot_write(dir, &error);
        // While this is held, pruning deletes no file that the database's copy may refer to.
        let copies = File::open(self.dir().join(COPIES));
        if let Ok(copies) = &copies {
            copies.lock_shared().map_err(cannot_write)?;
        }
        // With a bell and no database, a backup that was cut short reads as damaged, not as empty.
        fs::write(dir.join(BELL), "\n").map_err(cannot_write)?;
        fs::write(dir.join(".gitignore"), "*\n").map_err(cannot_write)?;

        // The database goes first. Every file that it refers to was written before that commit.
        let database = dir.join(UNFINISHED_DATABASE);
        let mut backup = Backup {
            dir: dir.display().to_string(),
            runs: self.copy_database(&database)?,
            files: 0,
            left_out: Vec::new(),
            bytes: database.metadata().map_err(cannot_write)?.len(),
        };
        for folder in FOLDERS {
            // With a final slash, a link to a folder on another disk is followed.
            let from = self.dir().join(folder).join("");
            backup.copy(&from, &dir.join(folder), folder == SCRATCH)?;
        }
        sync(&database).map_err(cannot_write)?;
        fs::rename(database, dir.join(DATABASE)).map_err(cannot_write)?;
        sync(dir).map_err(cannot_write)?;
        Ok(backup)
    }

    /// Returns how many runs the copy has.
    fn copy_database(&self, to: &Path) -> Result<usize> {
        // This reads one snapshot and keeps no writer waiting. SQLite's backup API would start over
        // at each commit.
        let sql = "VACUUM INTO CAST(? AS TEXT)";
        let path = to.as_os_str().as_encoded_bytes();
        let copied = self.without_transaction(|database| Ok(database.execute(sql, [path])))?;
        copied.map_err(|error| {
            let message = format!("cannot copy the database to {}: {error}", to.display());
            let hint = "Check that the backup's disk has room, and that the store can be listed.";
            Refusal::new(Code::IoError, message, hint)
        })?;
        let copy = Tx {
            sql: &Connection::open(to)?,
            now: self.now(),
        };
        copy.mark_as_backup(self.dir())?;
        Ok(copy.number("SELECT count(*) FROM runs", [])? as usize)
    }
}

impl Backup {
    /// Copies a file, a link or a whole folder.
    fn copy(&mut self, from: &Path, to: &Path, is_scratch: bool) -> Result<()> {
        let entries = match self.copy_entry(from, to) {
            Ok(entries) => entries,
            // A step that is running may delete its own files.
            Err(_) if from.symlink_metadata().is_err_and(is_not_found) => return Ok(()),
            Err(error) if is_scratch && error.kind() == ErrorKind::PermissionDenied => {
                self.left_out.push(from.display().to_string());
                return Ok(());
            }
            Err(error) => {
                let doing = format!("copy {} to {}", from.display(), to.display());
                return Err(Refusal::io(doing, &error));
            }
        };
        for entry in &entries {
            let name = entry.file_name();
            if !name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()) {
                self.copy(&entry.path(), &to.join(name), is_scratch)?;
            }
        }
        if !entries.is_empty() {
            sync(to).map_err(|error| cannot_write(to, &error))?;
        }
        Ok(())
    }

    /// For a folder, returns what is in it. Pipes and sockets are left out.
    fn copy_entry(&mut self, from: &Path, to: &Path) -> io::Result<Vec<fs::DirEntry>> {
        let kind = from.symlink_metadata()?.file_type();
        if kind.is_dir() {
            DirBuilder::new().mode(0o700).create(to)?;
            return from.read_dir()?.collect();
        }
        if kind.is_symlink() {
            symlink(from.read_link()?, to)?;
        } else if kind.is_file() {
            self.bytes += fs::copy(from, to)?;
            self.files += 1;
            sync(to)?;
        }
        Ok(Vec::new())
    }
}

fn is_not_found(error: io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Removes what a failed backup wrote, so that the same command can be tried again.
fn empty(dir: &Path) {
    for folder in FOLDERS {
        let _ = fs::remove_dir_all(dir.join(folder));
    }
    for file in [UNFINISHED_DATABASE, DATABASE, BELL, ".gitignore"] {
        let _ = fs::remove_file(dir.join(file));
    }
}

fn cannot_write(dir: &Path, error: &io::Error) -> Refusal {
    Refusal::io(format_args!("write the backup in {}", dir.display()), error)
}
