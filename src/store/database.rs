//! Finds, opens and makes a store, and runs transactions on it.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::identity::DatabaseFile;
use super::transaction::Tx;
use super::{errors, migrations};
use crate::model::{Refusal, Result, RunId, Time};

pub const STORE_DIR: &str = ".holdpoint";
pub(super) const SCRATCH: &str = "runs";
pub(super) const DRIVER_LOGS: &str = "logs";
pub(super) const DATABASE: &str = "store.sqlite";
/// Made at the first commit, so it also shows that the folder has held a database.
pub(super) const BELL: &str = "bell";
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest wait that SQLite takes, which is about 24 days.
const LONGEST_BUSY_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);
const BULK_CACHE_KIB: i32 = 256 << 10;
const IDLE_CONNECTIONS: usize = 10;
const LOG_KEPT_BYTES: i64 = 8 << 20;

/// Cheap to clone. Reading a store that does not exist finds nothing and makes nothing.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

/// Tells the time. Tests give their own.
pub type Clock = Box<dyn Fn() -> Time + Send + Sync>;

struct Inner {
    dir: PathBuf,
    file: DatabaseFile,
    read_only: bool,
    is_patient: AtomicBool,
    clock: Clock,
    /// Open connections that no transaction is using.
    idle: Mutex<Vec<Connection>>,
    /// Stands in for a store that does not exist yet.
    empty: Mutex<Option<Connection>>,
}

impl Store {
    /// `dir` must be absolute.
    pub fn at(dir: PathBuf, read_only: bool) -> Self {
        Self::with_clock(dir, read_only, Box::new(Time::now))
    }

    pub fn with_clock(dir: PathBuf, read_only: bool, clock: Clock) -> Self {
        Self(Arc::new(Inner {
            file: DatabaseFile::at(dir.join(DATABASE)),
            dir,
            read_only,
            is_patient: AtomicBool::new(false),
            clock,
            idle: Mutex::default(),
            empty: Mutex::default(),
        }))
    }

    pub fn now(&self) -> Time {
        (self.0.clock)()
    }

    pub fn dir(&self) -> &Path {
        &self.0.dir
    }

    /// The folder that holds the store.
    pub fn project(&self) -> &Path {
        self.dir().parent().unwrap_or(self.dir())
    }

    pub fn read_only(&self) -> bool {
        self.0.read_only
    }

    /// One that has been lost, or cannot be looked at, counts as there. Using it then says why.
    pub fn exists(&self) -> bool {
        let file = &self.0.file;
        file.was_opened() || file.path.try_exists().unwrap_or(true) || self.has_been_used()
    }

    fn has_been_used(&self) -> bool {
        self.dir().join(BELL).is_file()
    }

    /// Another store has taken this one's place since it was opened.
    pub fn was_replaced(&self) -> bool {
        self.0.file.was_replaced()
    }

    /// From now on, waits for another process's write lock however long it is held. Call it before
    /// the first transaction.
    pub fn never_time_out(&self) {
        self.0.is_patient.store(true, Ordering::Relaxed);
    }

    fn check_file(&self) -> Result<()> {
        let file = &self.0.file;
        if !file.was_opened() && self.has_been_used() {
            return file.check_has_content();
        }
        file.check_unchanged()
    }

    /// Refuses if the database cannot be read afresh, or if any query has found it corrupt.
    pub fn check_health(&self) -> Result<()> {
        self.check_file()?;
        if errors::has_found_corruption() {
            return Err(errors::damaged("a query has found it corrupt"));
        }
        // A connection that is in use could answer from its cache.
        if let Some(connection) = self.open(false)? {
            self.keep(connection);
        }
        Ok(())
    }

    /// The folder that the run's steps may keep files in.
    pub fn scratch(&self, run: &RunId) -> PathBuf {
        Self::scratch_in(self.dir(), run)
    }

    /// The same, for the store whose folder is `store`.
    pub fn scratch_in(store: &Path, run: &RunId) -> PathBuf {
        store.join(SCRATCH).join(&run.0)
    }

    /// Where the run's drivers write their diagnostics.
    pub fn driver_log(&self, run: &RunId) -> PathBuf {
        self.dir().join(DRIVER_LOGS).join(format!("{run}.log"))
    }

    /// Refuses a store that cannot be opened, so that no file is put into it first.
    pub fn check_usable(&self) -> Result<()> {
        self.read(|_| Ok(()))
    }

    pub fn read<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.check_file()?;
        let mut connection = match self.connection(false) {
            Ok(Some(connection)) => connection,
            Ok(None) => return self.read_nothing(work),
            // Even a reader needs side files, which a full or read-only disk will not take.
            Err(refusal) if self.0.file.is_checkpointed() => {
                let mut snapshot = self.snapshot()?;
                match migrations::version(&snapshot)? {
                    0 if self.has_been_used() => return Err(refusal),
                    // Whoever was making the store was killed before it had tables.
                    0 => return self.read_nothing(work),
                    _ => {}
                }
                return self.transact(&mut snapshot, TransactionBehavior::Deferred, work);
            }
            Err(refusal) => return Err(refusal),
        };
        let result = self.transact(&mut connection, TransactionBehavior::Deferred, work);
        self.keep(connection);
        result
    }

    fn read_nothing<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let slot = || self.0.empty.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = slot().take();
        let empty = match kept {
            Some(empty) => empty,
            None => {
                let mut empty = Connection::open_in_memory()?;
                migrations::apply(&mut empty)?;
                empty
            }
        };
        let result = work(&Tx {
            sql: &empty,
            now: self.now(),
        });
        *slot() = Some(empty);
        result
    }

    /// Reads without side files. It would not notice a later writer, so it serves one transaction
    /// only.
    fn snapshot(&self) -> Result<Connection> {
        let path = percent_encoding::percent_encode(
            self.0.file.path.as_os_str().as_encoded_bytes(),
            percent_encoding::NON_ALPHANUMERIC,
        );
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        Ok(Connection::open_with_flags(
            format!("file:{path}?immutable=1"),
            flags,
        )?)
    }

    /// Commits to disk if `work` succeeds, then rings the bell.
    pub fn write<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.write_with("FULL", work)
    }

    /// For logs and transcripts, whose last moment may be lost in a power cut but must not wait for
    /// the disk.
    pub fn write_without_sync<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.write_with("NORMAL", work)
    }

    /// For a great many rows that can be made again if the power fails.
    pub fn write_in_bulk<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.write_with("OFF", |tx| {
            tx.sql.pragma_update(None, "cache_size", -BULK_CACHE_KIB)?;
            work(tx)
        })
    }

    fn write_with<T>(&self, synchronous: &str, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.folder("")?;
        let mut connection = self.connection(true)?.ok_or_else(no_tables)?;
        connection.pragma_update(None, "synchronous", synchronous)?;
        let before = connection.total_changes();
        let result = self.transact(&mut connection, TransactionBehavior::Immediate, work);
        if result.is_ok() && connection.total_changes() != before {
            self.ring();
        }
        self.keep(connection);
        let value = result?;
        // A commit to a file that was replaced meanwhile must not be acknowledged.
        self.check_file()?;
        Ok(value)
    }

    /// For a statement that SQLite does not allow inside a transaction.
    pub(super) fn without_transaction<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.check_file()?;
        let connection = self.connection(false)?.ok_or_else(no_tables)?;
        let result = work(&connection);
        self.keep(connection);
        Ok(result?)
    }

    /// A folder inside the store, made along with the store itself if need be.
    pub fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        if self.read_only() {
            return Err(Refusal::read_only());
        }
        self.check_file()?;
        let cannot_write = |error| self.cannot_write(&error);
        let make = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        // A folder that already holds something is the user's, and so is its .gitignore.
        if !self.exists() && !has_entries(self.dir()) {
            make(self.dir()).map_err(cannot_write)?;
            std::fs::write(self.dir().join(".gitignore"), "*\n").map_err(cannot_write)?;
        }
        let path = self.dir().join(name);
        make(&path).map_err(cannot_write)?;
        Ok(path)
    }

    pub(super) fn cannot_write(&self, error: &std::io::Error) -> Refusal {
        errors::cannot_write(self.dir(), error)
    }

    /// `None` while there is nothing to read.
    fn connection(&self, create: bool) -> Result<Option<Connection>> {
        let idle = self.idle_connections().pop();
        let Some(connection) = idle else {
            return self.open(create);
        };
        // A newer release may have migrated the store under a long-lived console.
        if let Err(refusal) = migrations::version(&connection) {
            self.keep(connection);
            return Err(refusal);
        }
        Ok(Some(connection))
    }

    fn open(&self, create: bool) -> Result<Option<Connection>> {
        // Asked first, since another process may be making the store at this moment.
        let must_have_tables = self.has_been_used();
        if !create && !self.exists() {
            return Ok(None);
        }
        let access = if self.read_only() {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        } else {
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE
        };
        let flags = access | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&self.0.file.path, flags)?;
        if self.0.is_patient.load(Ordering::Relaxed) {
            connection.busy_timeout(LONGEST_BUSY_TIMEOUT)?;
        } else {
            connection.busy_timeout(BUSY_TIMEOUT)?;
        }
        connection.set_prepared_statement_cache_capacity(48);
        // Without this, macOS leaves a commit in the drive's cache. Other systems ignore it.
        connection.pragma_update(None, "fullfsync", true)?;
        // Without this, the log keeps the size of the largest transaction that it ever held.
        connection.pragma_update(None, "journal_size_limit", LOG_KEPT_BYTES)?;
        match migrations::version(&connection)? {
            0 if must_have_tables => return Err(no_tables()),
            0 if !create => return Ok(None),
            // Later formats only add to the first, so an older store can be looked at as it is.
            _ if self.read_only() => {}
            // A restored backup has the right format, but not the right mode.
            version if migrations::is_current(version) && uses_wal(&connection)? => {}
            _ => self.migrate(&mut connection)?,
        }
        self.0.file.remember();
        Ok(Some(connection))
    }

    fn migrate(&self, connection: &mut Connection) -> Result<()> {
        // Switching to WAL fails at once, without waiting, if another process is doing the same.
        let cannot_write = |error| self.cannot_write(&error);
        let folder = File::open(self.dir()).map_err(cannot_write)?;
        folder.lock().map_err(cannot_write)?;
        // So that pruning can give space back. It takes effect only on a database that is still empty.
        if migrations::version(connection)? == 0 {
            connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
        while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy) {
                return Err(error.into());
            }
        }
        migrations::apply(connection)?;
        self.make_reserve();
        Ok(())
    }

    fn idle_connections(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self, connection: Connection) {
        let mut idle = self.idle_connections();
        if idle.len() < IDLE_CONNECTIONS {
            idle.push(connection);
        }
    }

    fn transact<T>(
        &self,
        connection: &mut Connection,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Tx) -> Result<T>,
    ) -> Result<T> {
        let tx = connection.transaction_with_behavior(behavior)?;
        let result = work(&Tx {
            sql: &tx,
            now: self.now(),
        })?;
        tx.commit()?;
        Ok(result)
    }
}

fn no_tables() -> Refusal {
    errors::damaged("its database has no tables")
}

fn uses_wal(connection: &Connection) -> Result<bool> {
    let mode: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    Ok(mode == "wal")
}

fn has_entries(folder: &Path) -> bool {
    let entries = folder.read_dir();
    entries.is_ok_and(|mut entries| entries.next().is_some())
}
