//! The event log: each run's trace, the source of the audit, and the cursor for "what changed since".

use rusqlite::{Row, params};

use super::transaction::{Tx, from_json, to_json};
use crate::model::{
    Event, EventKind, LoggedEvent, Result, RunId, RunRecord, Time, TraceEntry, limits,
};

/// Past this many changes, reading everything again is quicker than naming each run.
const MOST_CHANGES: i64 = 1_000;

/// A point in the store's history: the last event, and the last chunk of a log or transcript.
#[derive(Clone, Copy, PartialEq)]
pub struct Cursor {
    pub event: i64,
    pub chunk: i64,
}

fn read_entry(row: &Row) -> Result<TraceEntry> {
    Ok(TraceEntry {
        bookkeeping: false,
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
    /// An event with no run is about the whole store, and makes those who follow changes read
    /// everything again. Returns its `seq`.
    pub fn insert_event(&self, run: Option<&RunRecord>, logged: &LoggedEvent) -> Result<i64> {
        let sql =
            "INSERT INTO events (run, entry, at, kind, step, by, text, data, run_id, workflow)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let audited_run = run.filter(|_| logged.by.is_some());
        let workflow = match &logged.event {
            Event::Switched { workflow, .. } => Some(workflow),
            _ => audited_run.map(|run| &run.workflow),
        };
        let row = params![
            run.map_or(0, |run| run.seq),
            logged.index as i64,
            logged.at.0,
            logged.event.kind().word(),
            logged.step,
            logged.by.as_ref().map(|who| &who.name),
            logged.text(),
            to_json(&logged.data())?,
            audited_run.map(|run| &run.id.0),
            workflow,
        ];
        self.execute(sql, row)?;
        let seq = self.sql.last_insert_rowid();
        if logged.by.is_some() {
            self.add_link(seq)?;
        }
        Ok(seq)
    }

    /// Up to `limit` entries, with the end of each step's log. A page of large ones ends early.
    pub fn trace(&self, run: &RunRecord, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let sql = "SELECT entry, at, kind, step, by, text, data FROM events WHERE run = ? AND entry >= ? ORDER BY entry LIMIT ?";
        let start = i64::try_from(start).unwrap_or(i64::MAX);
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let mut entries = Vec::new();
        let mut bytes = 0;
        self.each(sql, [run.seq, start, limit], |row| {
            let mut entry = read_entry(row)?;
            if entry.event_kind() == Some(EventKind::StepStarted) {
                entry.log = Some(self.log(run, entry.index, limits::TRACE_LOG_BYTES)?);
            }
            bytes += entry.bytes();
            entries.push(entry);
            Ok(bytes < limits::PAGE_BYTES)
        })?;
        Ok(entries)
    }

    /// Visits the whole trace, without its logs or any large data.
    pub fn each_short_entry(
        &self,
        run: &RunRecord,
        mut visit: impl FnMut(&TraceEntry),
    ) -> Result<()> {
        let sql = "SELECT entry, at, kind, step, by, text,
                       CASE WHEN octet_length(data) < 16384 THEN data
                       ELSE json_remove(data, '$.input', '$.output', '$.value') END
                   FROM events WHERE run = ? ORDER BY entry";
        self.each(sql, [run.seq], |row| {
            visit(&read_entry(row)?);
            Ok(true)
        })
    }

    pub fn cursor(&self) -> Result<Cursor> {
        let latest = |table| {
            self.number(
                "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?",
                [table],
            )
        };
        Ok(Cursor {
            event: latest("events")?,
            chunk: latest("chunks")?,
        })
    }

    /// Whether a run with an event since `after` has ever needed attention, has failed, or is a re-run,
    /// which deals with its parent's failure. A long trace is not searched, and counts as a yes.
    pub fn may_change_attention(&self, after: i64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM events CROSS JOIN runs ON runs.seq = events.run WHERE events.seq > ?
               AND (attention IS NOT NULL OR status = 'failed' OR parent IS NOT NULL OR entry > 200
                    OR EXISTS (SELECT 1 FROM events AS own WHERE own.run = runs.seq AND own.kind = 'attention')))";
        Ok(self.number(sql, [after])? == 1)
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
