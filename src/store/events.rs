//! The event log: the audit trail, each run's trace, and the cursor for "what changed since".

use rusqlite::{Row, params};
use serde_json::{Value, json};

use super::database::{from_json, to_json};
use super::{RunRecord, Tx};
use crate::model::{Result, RunId, Time, TraceEntry, Who};

/// Past this many changes, reading everything again is quicker than naming each run.
const MOST_CHANGES: i64 = 1_000;

pub struct Event {
    kind: &'static str,
    text: String,
    by: Option<String>,
    data: Value,
}

impl Event {
    pub fn new(kind: &'static str, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            by: None,
            data: json!({}),
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.data[key] = value.into();
        self
    }

    /// Says who did it, which also puts it in the audit export.
    pub fn by(mut self, who: &Who) -> Self {
        self.by = Some(who.name.clone());
        let event = self
            .with("actor", who.actor.word())
            .with("verified", who.verified);
        let known = [
            ("os_user", &who.os_user),
            ("assistant", &who.assistant),
            ("request", &who.request),
        ];
        known
            .into_iter()
            .fold(event, |event, (key, value)| match value {
                Some(value) => event.with(key, value.as_str()),
                None => event,
            })
    }
}

fn read_entry(row: &Row) -> Result<TraceEntry> {
    Ok(TraceEntry {
        index: row.get::<_, i64>(0)? as u64,
        at: Some(Time(row.get(1)?)),
        kind: row.get(2)?,
        step: row.get(3)?,
        by: row.get(4)?,
        text: row.get(5)?,
        data: from_json(row, 6)?,
        log: None,
    })
}

impl Tx<'_> {
    /// Saves the run along with the event that explains its change.
    pub fn record(&self, run: &mut RunRecord, event: Event) -> Result<()> {
        self.append(run, event).and_then(|()| self.save_run(run))
    }

    /// As [`Tx::record`], for a caller that saves the run later in the transaction.
    pub fn append(&self, run: &mut RunRecord, event: Event) -> Result<()> {
        self.insert_event(run.seq, run.trace_count, Some(&run.step), event)?;
        run.trace_count += 1;
        run.updated_at = self.now;
        Ok(())
    }

    /// An event about the whole store. Those who follow changes read everything again.
    pub fn announce(&self, event: Event) -> Result<()> {
        self.insert_event(0, 0, None, event)
    }

    fn insert_event(&self, run: i64, entry: u64, step: Option<&str>, event: Event) -> Result<()> {
        self.execute(
            "INSERT INTO events (run, entry, at, kind, step, by, text, data) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![run, entry as i64, self.now.0, event.kind, step, event.by, event.text, to_json(&event.data)?],
        )
        .map(drop)
    }

    pub fn trace(&self, run: &RunRecord, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let sql = "SELECT entry, at, kind, step, by, text, data FROM events WHERE run = ? AND entry >= ? ORDER BY entry LIMIT ?";
        let [start, limit] = [start, limit as u64].map(|n| i64::try_from(n).unwrap_or(i64::MAX));
        self.all(sql, [run.seq, start, limit], read_entry)
    }

    /// A page of what someone did, oldest first, each with its place in the log and its run.
    pub fn audit(
        &self,
        run: Option<&RunRecord>,
        after: i64,
    ) -> Result<Vec<(i64, Option<RunId>, TraceEntry)>> {
        let only = if run.is_some() {
            "events.run = ?2"
        } else {
            "?2 IS NULL"
        };
        let sql = format!(
            "SELECT entry, at, kind, step, by, text, data, events.seq, runs.id FROM events LEFT JOIN runs ON runs.seq = events.run
             WHERE events.seq > ?1 AND by IS NOT NULL AND {only} ORDER BY events.seq LIMIT 500"
        );
        self.all(&sql, params![after, run.map(|run| run.seq)], |row| {
            Ok((
                row.get(7)?,
                row.get::<_, Option<String>>(8)?.map(RunId),
                read_entry(row)?,
            ))
        })
    }

    /// The latest event and the latest chunk.
    pub fn cursor(&self) -> Result<(i64, i64)> {
        let latest = |table| {
            self.number(
                "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?",
                [table],
            )
        };
        Ok((latest("events")?, latest("chunks")?))
    }

    /// The runs with events in `after..=last`, or `None` if everything should be read again.
    pub fn runs_changed(&self, after: i64, last: i64) -> Result<Option<Vec<RunId>>> {
        if !(0..=MOST_CHANGES).contains(&last.saturating_sub(after)) {
            return Ok(None);
        }
        let sql = "SELECT DISTINCT runs.id FROM events LEFT JOIN runs ON runs.seq = events.run WHERE events.seq > ?";
        let ids = self.all(sql, [after], |row| {
            Ok(row.get::<_, Option<String>>(0)?.map(RunId))
        })?;
        Ok(ids.into_iter().collect())
    }
}
