//! Database failures, in words that say what to do.

use rusqlite::ErrorCode as Sqlite;

use crate::model::{Code, Refusal};

const RESTORE: &str = "Nothing was changed. Restore .holdpoint from a backup, or move it aside to start afresh.";

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        let (cause, hint) = match (error.sqlite_error_code(), &error) {
            (Some(Sqlite::DiskFull), _) => {
                ("the store's disk is full", "Nothing was recorded. Free some space and try again.")
            }
            (Some(Sqlite::ReadOnly | Sqlite::PermissionDenied), _) => {
                ("the store is read-only", "Nothing was recorded. Make it writable, or look with --read-only.")
            }
            (Some(Sqlite::CannotOpen), _) => {
                ("the store cannot be opened", "Check the folder's permissions, or name another with --store.")
            }
            (Some(Sqlite::DatabaseBusy | Sqlite::DatabaseLocked), _) => (
                "another process has kept the store locked",
                "Nothing was recorded. Try again, and look for a stopped process.",
            ),
            (Some(Sqlite::SystemIoFailure), _) => (
                "the store's disk failed a read or write",
                "Check that the disk has space and is writable, then try again.",
            ),
            (Some(Sqlite::DatabaseCorrupt | Sqlite::NotADatabase), _)
            | (None, rusqlite::Error::FromSqlConversionFailure(..) | rusqlite::Error::QueryReturnedNoRows) => {
                ("the store is damaged", RESTORE)
            }
            _ => ("the store refused a query", RESTORE),
        };
        Self::new(Code::StoreError, format!("{cause} ({error})"), hint)
    }
}

/// A stored record that does not parse.
pub fn damaged(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(Code::StoreError, format!("the store is damaged ({error})"), RESTORE)
}
