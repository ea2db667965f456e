//! Brings a database up to this release's format.

use rusqlite::{Connection, TransactionBehavior};

use crate::model::{Code, Refusal, Result};

/// Format N is the result of the first N. A released one is never edited.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_runs.sql"),
    include_str!("migrations/002_teams.sql"),
    include_str!("migrations/003_asks_and_passed_gates.sql"),
];

/// How many migrations the database has had. One from a newer release is refused.
pub fn version(connection: &Connection) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        let message = format!(
            "this store has format {version}, from a newer holdpoint; this one reads up to {}",
            MIGRATIONS.len()
        );
        return Err(Refusal::new(
            Code::StoreError,
            message,
            "Upgrade holdpoint. The store was not touched.",
        ));
    }
    Ok(version as usize)
}

pub fn is_current(version: usize) -> bool {
    version == MIGRATIONS.len()
}

/// Reads the version again under the write lock, since several processes may meet a new store at once.
pub fn apply(connection: &mut Connection) -> Result<()> {
    let tx = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for sql in &MIGRATIONS[version(&tx)?..] {
        tx.execute_batch(sql)?;
    }
    tx.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(tx.commit()?)
}
