//! Finds, opens and makes a store, and runs transactions on it.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Params, Row, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{errors, migrations};
use crate::model::{Code, Refusal, Result, RunId, Time};

pub const STORE_DIR: &str = ".holdpoint";
pub(super) const SCRATCH: &str = "runs";
const DRIVER_LOGS: &str = "logs";
const DATABASE: &str = "store.sqlite";
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const BULK_CACHE_KIB: i32 = 256 << 10;
const IDLE_CONNECTIONS: usize = 4;

/// Cheap to clone. Reading a store that does not exist finds nothing and makes nothing.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

/// Tells the time. Tests give their own.
pub type Clock = Box<dyn Fn() -> Time + Send + Sync>;

struct Inner {
    dir: PathBuf,
    read_only: bool,
    clock: Clock,
    /// Open connections that no transaction is using.
    idle: Mutex<Vec<Connection>>,
    /// Stands in for a store that does not exist yet.
    empty: Mutex<Option<Connection>>,
}

/// One transaction.
pub struct Tx<'a> {
    pub(super) sql: &'a Connection,
    /// Read after the write lock was taken, so that decisions and the clock agree on their order.
    pub now: Time,
}

impl Store {
    /// `dir` must be absolute.
    pub fn at(dir: PathBuf, read_only: bool) -> Self {
        Self::with_clock(dir, read_only, Box::new(Time::now))
    }

    pub fn with_clock(dir: PathBuf, read_only: bool, clock: Clock) -> Self {
        Self(Arc::new(Inner {
            dir,
            read_only,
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

    pub fn exists(&self) -> bool {
        // One that cannot be looked at counts as there, so that opening it reports why.
        self.dir().join(DATABASE).try_exists().unwrap_or(true)
    }

    /// The folder that the run's steps may keep files in.
    pub fn scratch(&self, run: &RunId) -> PathBuf {
        self.dir().join(SCRATCH).join(&run.0)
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
        let mut connection = match self.connection(false) {
            Ok(Some(connection)) => connection,
            Ok(None) => return self.read_nothing(work),
            // Even a reader needs side files, which a full or read-only disk will not take.
            Err(_) if self.checkpointed() => {
                let mut snapshot = self.snapshot()?;
                // Whoever was making the store was killed before it had tables.
                if migrations::version(&snapshot)? == 0 {
                    return self.read_nothing(work);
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

    /// The database file alone holds every commit.
    fn checkpointed(&self) -> bool {
        let log = self.dir().join(format!("{DATABASE}-wal")).metadata();
        match log {
            Ok(log) => log.len() == 0,
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        }
    }

    /// Reads without side files. It would not notice a later writer, so it serves one transaction
    /// only.
    fn snapshot(&self) -> Result<Connection> {
        let path = self.dir().join(DATABASE);
        let path = percent_encoding::percent_encode(
            path.as_os_str().as_encoded_bytes(),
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
        let mut connection = self
            .connection(true)?
            .ok_or_else(|| errors::damaged("it has no tables"))?;
        connection.pragma_update(None, "synchronous", synchronous)?;
        let before = connection.total_changes();
        let result = self.transact(&mut connection, TransactionBehavior::Immediate, work);
        if result.is_ok() && connection.total_changes() != before {
            self.ring();
        }
        self.keep(connection);
        result
    }

    /// A folder inside the store, made along with the store itself if need be.
    pub fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        if self.read_only() {
            return Err(Refusal::read_only());
        }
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
        if let Some(connection) = idle {
            // A newer release may have migrated the store under a long-lived console.
            migrations::version(&connection)?;
            return Ok(Some(connection));
        }
        if !create && !self.exists() {
            return Ok(None);
        }
        let access = if self.read_only() {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        } else {
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE
        };
        let mut connection = Connection::open_with_flags(
            self.dir().join(DATABASE),
            access | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(48);
        match migrations::version(&connection)? {
            version if migrations::is_current(version) => {}
            0 if !create => return Ok(None),
            // Later formats only add to the first, so an older store can be looked at as it is.
            _ if self.read_only() => {}
            _ => self.migrate(&mut connection)?,
        }
        Ok(Some(connection))
    }

    fn migrate(&self, connection: &mut Connection) -> Result<()> {
        // Switching to WAL fails at once, without waiting, if another process is doing the same.
        let cannot_write = |error| self.cannot_write(&error);
        let folder = File::open(self.dir()).map_err(cannot_write)?;
        folder.lock().map_err(cannot_write)?;
        while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy) {
                return Err(error.into());
            }
        }
        migrations::apply(connection)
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

fn has_entries(folder: &Path) -> bool {
    let entries = folder.read_dir();
    entries.is_ok_and(|mut entries| entries.next().is_some())
}

impl Tx<'_> {
    /// Undoes `work` alone if it fails. The outer error is a failure of the whole transaction.
    pub fn savepoint<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
        self.execute("SAVEPOINT attempt", [])?;
        let result = work();
        match &result {
            // SQLite gave up on all of it, as it does on a full disk.
            Err(refusal) if self.sql.is_autocommit() => return Err(refusal.clone()),
            Err(_) => {
                self.execute("ROLLBACK TO attempt", [])?;
            }
            Ok(_) => {}
        }
        self.execute("RELEASE attempt", [])?;
        Ok(result)
    }

    /// `--read-only` leaves an older store as it is, without the tables of later formats.
    pub(super) fn has_format(&self, format: i64) -> Result<bool> {
        Ok(self.number("SELECT user_version FROM pragma_user_version", [])? >= format)
    }

    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)?)
    }

    /// Calls `visit` on each row until it returns false.
    pub(super) fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.sql.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()?
            && visit(row)?
        {}
        Ok(())
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.sql
            .prepare_cached(sql)?
            .query_and_then(params, read)?
            .collect()
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.sql
            .prepare_cached(sql)?
            .query_and_then(params, read)?
            .next()
            .transpose()
    }

    /// The first column of the first row.
    pub(super) fn number(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self
            .sql
            .prepare_cached(sql)?
            .query_row(params, |row| row.get(0))?)
    }
}

pub(super) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| {
        Refusal::new(
            Code::StoreError,
            format!("this cannot be stored: {error}"),
            "Use paths and text that are valid UTF-8.",
        )
    })
}

pub(super) fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str().map_err(errors::damaged)?)
        .map_err(errors::damaged)
}
