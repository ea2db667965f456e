//! Works out what has changed in the store since a cursor.

use crate::model::Result;
use crate::source::contract::Changes;
use crate::store::{Cursor, Tx};

/// Callers hold a cursor as the text `EVENT.CHUNK`.
pub fn parse_cursor(text: &str) -> Option<Cursor> {
    let (event, chunk) = text.split_once('.')?;
    Some(Cursor {
        event: event.parse().ok()?,
        chunk: chunk.parse().ok()?,
    })
}

pub enum Check {
    Changed(Changes),
    /// There is nothing to report up to this point.
    Unchanged(Cursor),
}

/// With no cursor, reports that anything may have changed.
pub fn since(tx: &Tx, seen: Option<Cursor>) -> Result<Check> {
    let now = tx.cursor()?;
    let mut changes = Changes {
        cursor: format!("{}.{}", now.event, now.chunk),
        ..Changes::default()
    };
    let Some(seen) = seen else {
        return Ok(Check::Changed(changes));
    };
    if seen == now {
        return Ok(Check::Unchanged(now));
    }
    changes.runs = tx.runs_changed(seen.event, now.event)?;
    changes.attention_unchanged = changes.runs.is_some() && !tx.may_change_attention(seen.event)?;
    changes.logs = tx.runs_with_new_logs(seen.chunk)?;
    let no_run_changed = changes.runs.as_ref().is_some_and(Vec::is_empty);
    if no_run_changed && changes.logs.is_empty() {
        // Only a transcript grew. Whoever follows that has a stream of their own.
        return Ok(Check::Unchanged(now));
    }
    Ok(Check::Changed(changes))
}
