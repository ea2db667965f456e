//! Database failures, in words that say what to do.

use rusqlite::ErrorCode as Sqlite;

use crate::model::{Code, Refusal};

const FREE_SPACE: &str = "Nothing was recorded. Free some space and try again.";
const MAKE_WRITABLE: &str = "Nothing was recorded. Make it writable, or look with --read-only.";
const RESTORE: &str =
    "Nothing was changed. Restore .holdpoint from a backup, or move it aside to start afresh.";

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        let (cause, hint) = match (error.sqlite_error_code(), &error) {
            (Some(Sqlite::DiskFull), _) => ("the store's disk is full", FREE_SPACE),
            (_, rusqlite::Error::SqliteFailure(cause, _))
                if cause.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE =>
            {
                (
                    "the store's disk has no room for its side files",
                    FREE_SPACE,
                )
            }
            (Some(Sqlite::ReadOnly | Sqlite::PermissionDenied), _) => {
                ("the store is read-only", MAKE_WRITABLE)
            }
            (Some(Sqlite::CannotOpen), _) => (
                "the store cannot be opened",
                "Check the folder's permissions, or name another with --store.",
            ),
            (Some(Sqlite::DatabaseBusy | Sqlite::DatabaseLocked), _) => (
                "another process has kept the store locked",
                "Nothing was recorded. Try again, and look for a stopped process.",
            ),
            (Some(Sqlite::SystemIoFailure), _) => (
                "the store's disk failed a read or write",
                "Check that the disk has space and is writable, then try again.",
            ),
            (Some(Sqlite::DatabaseCorrupt | Sqlite::NotADatabase), _)
            | (
                None,
                rusqlite::Error::FromSqlConversionFailure(..)
                | rusqlite::Error::QueryReturnedNoRows,
            ) => ("the store is damaged", RESTORE),
            _ => ("the store refused a query", RESTORE),
        };
        Self::new(Code::StoreError, format!("{cause} ({error})"), hint)
    }
}

/// A stored record that does not parse.
pub fn damaged(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        Code::StoreError,
        format!("the store is damaged ({error})"),
        RESTORE,
    )
}

/// A failure to write one of the files beside the database.
pub fn cannot_write(store: &std::path::Path, error: &std::io::Error) -> Refusal {
    use std::io::ErrorKind::{
        FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
    };
    let hint = match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => FREE_SPACE,
        PermissionDenied | ReadOnlyFilesystem => MAKE_WRITABLE,
        _ => "Nothing was recorded. Check the folder, or name another with --store.",
    };
    Refusal::new(
        Code::StoreError,
        format!("cannot write in the store {}: {error}", store.display()),
        hint,
    )
}
