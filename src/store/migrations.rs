//! Brings a database up to this release's format.

use rusqlite::{Connection, TransactionBehavior};

use crate::model::{Code, Refusal, Result};

/// A store in format N has had the first N of these. Never edit one that has been released.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_runs.sql"),
    include_str!("migrations/002_teams.sql"),
    include_str!("migrations/003_asks_and_passed_gates.sql"),
    include_str!("migrations/004_places_and_slots.sql"),
    include_str!("migrations/005_pipelines.sql"),
    include_str!("migrations/006_requests_and_rules.sql"),
    include_str!("migrations/007_teams_records.sql"),
];

/// The first format with tables for tokens and triggers. A store that is opened read-only is not
/// migrated, so it may be older.
pub const TEAM_FORMAT: i64 = 2;
/// The first with tables for tries, queues, failures and the project's own state.
pub const PIPELINE_FORMAT: i64 = 5;
/// The first with tables for permission requests and rules.
pub const REQUEST_FORMAT: i64 = 6;
/// The first with the audit's chain, tokens that expire, and notifications.
pub const RECORDS_FORMAT: i64 = 7;

/// How many migrations the database has had. A database from a newer release is refused.
pub fn version(connection: &Connection) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let version = version as usize;
    let newest = MIGRATIONS.len();
    if version > newest {
        let message = format!(
            "this store has format {version}, from a newer holdpoint; this one reads up to {newest}"
        );
        let hint = "Upgrade holdpoint. The store was not touched.";
        return Err(Refusal::new(Code::StoreError, message, hint));
    }
    Ok(version)
}

pub fn is_current(version: usize) -> bool {
    version == MIGRATIONS.len()
}

/// Runs the migrations that are missing. It reads the version under the write lock, so several
/// processes may call it at once.
pub fn apply(connection: &mut Connection) -> Result<()> {
    let tx = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for sql in &MIGRATIONS[version(&tx)?..] {
        tx.execute_batch(sql)?;
    }
    tx.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(tx.commit()?)
}
