//! Notices when the database at the store's path is no longer the one that was opened.
//!
//! SQLite goes on using an open file after it has been deleted or replaced. Without this check, a
//! server would acknowledge decisions into a file that nobody else can see.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, OpenFlags};

use super::errors;
use crate::model::Result;

/// The database's path, and the files that this process has open there.
pub struct DatabaseFile {
    pub path: PathBuf,
    /// The write-ahead log, which holds the latest commits.
    log: PathBuf,
    opened: Mutex<Option<Opened>>,
}

struct Opened {
    database: FileId,
    /// SQLite keeps the same log for as long as any connection is open.
    log: Option<FileId>,
    /// The database's size at the last check.
    bytes: u64,
}

/// A device and an inode.
#[derive(Clone, Copy, PartialEq)]
struct FileId(u64, u64);

impl FileId {
    fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }

    fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }
}

/// Whether both paths lead to one thing, as a link or a second mount can.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    FileId::at(one).is_some_and(|id| FileId::at(other) == Some(id))
}

impl DatabaseFile {
    pub fn at(path: PathBuf) -> Self {
        let mut log = path.clone().into_os_string();
        log.push("-wal");
        Self {
            path,
            log: log.into(),
            opened: Mutex::default(),
        }
    }

    fn opened(&self) -> MutexGuard<'_, Option<Opened>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Call this once a connection is open. Only the first call counts.
    pub fn remember(&self) {
        let mut opened = self.opened();
        if opened.is_none()
            && let Ok(metadata) = self.path.metadata()
        {
            *opened = Some(Opened {
                database: FileId::of(&metadata),
                log: FileId::at(&self.log),
                bytes: metadata.len(),
            });
        }
    }

    pub fn was_opened(&self) -> bool {
        self.opened().is_some()
    }

    /// Another database has taken the place of the one that was opened.
    pub fn was_replaced(&self) -> bool {
        let opened = self.opened().as_ref().map(|opened| opened.database);
        let present = FileId::at(&self.path);
        opened.is_some() && present.is_some() && opened != present
    }

    /// Refuses if the database that was opened has been deleted, replaced or cut short.
    pub fn check_unchanged(&self) -> Result<()> {
        let mut opened = self.opened();
        let Some(opened) = opened.as_mut() else {
            return Ok(());
        };
        let Ok(metadata) = self.path.metadata() else {
            return Err(errors::not_the_same(&self.path, "deleted or moved"));
        };
        if FileId::of(&metadata) != opened.database {
            return Err(errors::not_the_same(&self.path, "replaced"));
        }
        if opened.log.is_some() && FileId::at(&self.log) != opened.log {
            return Err(errors::not_the_same(&self.log, "deleted or replaced"));
        }
        // A `VACUUM` shrinks it too, and does no harm.
        if metadata.len() < opened.bytes {
            self.check_has_content()?;
            self.check_pages()?;
        }
        opened.bytes = metadata.len();
        Ok(())
    }

    /// Refuses a database that is missing or empty, which SQLite would take for a new one.
    pub fn check_has_content(&self) -> Result<()> {
        match self.path.metadata() {
            Ok(metadata) if metadata.len() == 0 => Err(errors::damaged("its database is empty")),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(errors::damaged("its database is missing"))
            }
            _ => Ok(()),
        }
    }

    /// Reads the whole database, on a connection that has nothing cached.
    fn check_pages(&self) -> Result<()> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
        let connection = Connection::open_with_flags(&self.path, flags)?;
        let verdict: String =
            connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" {
            return Ok(());
        }
        Err(errors::damaged("its database has been cut short"))
    }

    /// The database file alone holds every commit.
    pub fn is_checkpointed(&self) -> bool {
        match self.log.metadata() {
            Ok(log) => log.len() == 0,
            Err(error) => error.kind() == ErrorKind::NotFound,
        }
    }
}
