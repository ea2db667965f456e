//! Turns failures of the database and the disk into refusals that say what to do next.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::{Error, ErrorCode};

use crate::model::{Code, Refusal};

const FREE_SPACE: &str = "Nothing was recorded. Free some space and try again.";
const MAKE_WRITABLE: &str = "Nothing was recorded. Make it writable, or look with --read-only.";
const RESTORE: &str =
    "Nothing was changed. Restore .holdpoint from a backup, or move it aside to start afresh.";
const CHECK_PERMISSIONS: &str = "Check the folder's permissions, or name another with --store.";
const CHECK_DISK: &str = "Check that the disk has space and is writable, then try again.";
const TRY_AGAIN: &str = "Nothing was recorded. Try again, and look for a stopped process.";

/// Damage may lie in any page, and a health check cannot read them all. So it is remembered once
/// any query has met it. A process has only one store.
static FOUND_CORRUPTION: AtomicBool = AtomicBool::new(false);

pub fn has_found_corruption() -> bool {
    FOUND_CORRUPTION.load(Ordering::Relaxed)
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if is_corruption(&error) {
            FOUND_CORRUPTION.store(true, Ordering::Relaxed);
        }
        let (cause, hint) = cause_and_hint(&error);
        Self::new(Code::StoreError, format!("{cause} ({error})"), hint)
    }
}

fn cause_and_hint(error: &Error) -> (&'static str, &'static str) {
    if let Error::SqliteFailure(failure, _) = error
        && failure.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE
    {
        return (
            "the store's disk has no room for its side files",
            FREE_SPACE,
        );
    }
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => ("the store's disk is full", FREE_SPACE),
        Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            ("the store is read-only", MAKE_WRITABLE)
        }
        Some(ErrorCode::CannotOpen) => ("the store cannot be opened", CHECK_PERMISSIONS),
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            ("another process has kept the store locked", TRY_AGAIN)
        }
        Some(ErrorCode::SystemIoFailure) => ("the store's disk failed a read or write", CHECK_DISK),
        _ if is_damage(error) => ("the store is damaged", RESTORE),
        _ => ("the store refused a query", RESTORE),
    }
}

fn is_corruption(error: &Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

/// Whether the file is corrupt, or a row is missing or has the wrong type.
fn is_damage(error: &Error) -> bool {
    let is_bad_row = matches!(
        error,
        Error::FromSqlConversionFailure(..) | Error::QueryReturnedNoRows
    );
    is_corruption(error) || is_bad_row
}

/// `fate` is what became of the file, such as "replaced".
pub fn not_the_same(file: &Path, fate: &str) -> Refusal {
    let file = file.display();
    let message = format!("the store's file {file} has been {fate} since it was opened");
    let hint = "Move that same file back. To use another, such as a restored backup, \
                restart the holdpoint that has the store open, which may be a server.";
    Refusal::new(Code::StoreError, message, hint)
}

/// A stored record that does not parse.
pub fn damaged(error: impl std::fmt::Display) -> Refusal {
    let message = format!("the store is damaged ({error})");
    Refusal::new(Code::StoreError, message, RESTORE)
}

/// A failure to write one of the files beside the database.
pub fn cannot_write(store: &Path, error: &std::io::Error) -> Refusal {
    use std::io::ErrorKind::{
        FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
    };
    let hint = match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => FREE_SPACE,
        PermissionDenied | ReadOnlyFilesystem => MAKE_WRITABLE,
        _ => "Nothing was recorded. Check the folder, or name another with --store.",
    };
    let message = format!("cannot write in the store {}: {error}", store.display());
    Refusal::new(Code::StoreError, message, hint)
}
