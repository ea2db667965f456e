//! Runs, their values and their frozen definitions.

use rusqlite::{Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::errors;
use super::transaction::{Tx, from_json, to_json};
use crate::model::{LazyValue, Reason, Refusal, Result, Run, RunId, RunRecord, ValueKey, digest};

/// Reads a run from its `seq`, which is in `column`, and its `state`, which is in the next.
pub(super) fn read_run(row: &Row, column: usize) -> Result<RunRecord> {
    Ok(RunRecord {
        seq: row.get(column)?,
        ..from_json(row, column + 1)?
    })
}

/// The text that the run is searched by.
fn search_words(run: &RunRecord, params: &Value) -> String {
    let params = if run.secret_params {
        Value::Null
    } else {
        params.clone()
    };
    Run {
        params: params.into(),
        ..run.outline()
    }
    .search_text()
}

impl Tx<'_> {
    pub fn run(&self, id: &RunId) -> Result<RunRecord> {
        let found = self.first("SELECT seq, state FROM runs WHERE id = ?", [&id.0], |row| {
            read_run(row, 0)
        })?;
        found.ok_or_else(|| Refusal::no_run(id))
    }

    pub fn run_with_key(&self, key: &str) -> Result<Option<RunRecord>> {
        self.first("SELECT seq, state FROM runs WHERE key = ?", [key], |row| {
            read_run(row, 0)
        })
    }

    /// A few of the ids that start with `prefix`.
    pub fn runs_starting(&self, prefix: &str) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || '~' LIMIT 5";
        self.all(sql, [prefix.to_lowercase()], |row| Ok(RunId(row.get(0)?)))
    }

    pub fn runs_needing_a_driver(&self) -> Result<Vec<RunId>> {
        self.all(
            "SELECT id FROM runs WHERE needs_driver ORDER BY seq",
            [],
            |row| Ok(RunId(row.get(0)?)),
        )
    }

    /// The process that last took each run that has work to do.
    pub fn driver_processes(&self) -> Result<Vec<(RunId, i32)>> {
        let sql = "SELECT id, state ->> '$.driver.pid' AS pid FROM runs
                   WHERE needs_driver AND CASE WHEN json_valid(state) THEN pid END";
        self.all(sql, [], |row| Ok((RunId(row.get(0)?), row.get(1)?)))
    }

    pub fn unfinished_runs(&self) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs WHERE status IN ('running', 'waiting') ORDER BY seq";
        self.all(sql, [], |row| Ok(RunId(row.get(0)?)))
    }

    pub fn runs_held_by_pins(&self) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs WHERE attention IS NOT NULL AND attention IN ('blocked', 'skipped')";
        self.all(sql, [], |row| Ok(RunId(row.get(0)?)))
    }

    /// Gives the run its `seq`. Follow it with [`Tx::save_run`].
    pub fn insert_run(&self, run: &mut RunRecord, params: &Value) -> Result<()> {
        let words = search_words(run, params);
        let sql =
            "INSERT INTO runs (id, status, needs_driver, parent, key, updated_at, words, state)
                   VALUES (?, ?, 0, ?, ?, 0, ?, '{}')";
        let parent = run.parent.as_ref().map(|id| &id.0);
        let key = run.key.as_ref().map(|key| &key.key);
        self.execute(
            sql,
            params![run.id.0, run.status.word(), parent, key, words],
        )?;
        run.seq = self.sql.last_insert_rowid();
        self.execute(
            "INSERT INTO run_words (rowid, words) VALUES (?, ?)",
            params![run.seq, words],
        )?;
        self.set_value(run, &ValueKey::Params, params)
    }

    /// Notes the title of a gate that has opened.
    pub fn add_title(&self, run: &mut RunRecord, title: &str) -> Result<()> {
        if !run.note_title(title) {
            return Ok(());
        }
        let words = search_words(run, &*self.value(run, &ValueKey::Params)?);
        self.forget_words(run.seq)?;
        self.execute(
            "UPDATE runs SET words = ? WHERE seq = ?",
            params![words, run.seq],
        )?;
        self.execute(
            "INSERT INTO run_words (rowid, words) VALUES (?, ?)",
            params![run.seq, words],
        )?;
        Ok(())
    }

    pub(super) fn forget_words(&self, seq: i64) -> Result<()> {
        let sql = "INSERT INTO run_words (run_words, rowid, words) SELECT 'delete', seq, words FROM runs WHERE seq = ?";
        self.execute(sql, [seq])?;
        Ok(())
    }

    pub fn save_run(&self, run: &RunRecord) -> Result<()> {
        let sql =
            "UPDATE runs SET status = ?, needs_driver = ?, attention = ?, updated_at = ?, state = ?
                   WHERE seq = ?";
        let row = params![
            run.status.word(),
            run.needs_driver(),
            run.attention_reason().map(Reason::word),
            run.updated_at.0,
            to_json(run)?,
            run.seq,
        ];
        self.execute(sql, row)?;
        self.index_run(run)
    }

    /// Gives `to` all that `from` had when it failed, besides its params.
    pub fn copy_values(&self, from: &RunRecord, to: &RunRecord) -> Result<()> {
        let later_steps = to_json(&from.resume.as_ref().map(|resume| &resume.later_steps))?;
        let sql = "INSERT INTO run_values SELECT ?1, part, name, run_values.value FROM run_values
                   WHERE run = ?2 AND name != '' AND (part != 'steps' OR name NOT IN (SELECT value FROM json_each(?3)))";
        self.execute(sql, params![to.seq, from.seq, later_steps])?;
        Ok(())
    }

    /// Null if it was never set.
    pub fn value(&self, run: &RunRecord, key: &ValueKey) -> Result<LazyValue> {
        let (part, name) = key.path();
        let sql = "SELECT value FROM run_values WHERE run = ? AND part = ? AND name = ?";
        let found = self.first(sql, params![run.seq, part, name], |row| from_json(row, 0))?;
        Ok(found.unwrap_or_default())
    }

    /// Each step's and gate's latest result, under its [`ValueKey::path`]. With `only_steps`, the
    /// results of other steps are left out.
    pub fn results(
        &self,
        run: &RunRecord,
        only_steps: Option<&[String]>,
    ) -> Result<Vec<(String, String, LazyValue)>> {
        let only_steps = only_steps.map(|ids| to_json(&ids)).transpose()?;
        let sql = "SELECT part, name, value FROM run_values WHERE run = ?1 AND name != ''
                   AND (part != 'steps' OR ?2 IS NULL OR name IN (SELECT value FROM json_each(?2)))";
        self.all(sql, params![run.seq, only_steps], |row| {
            Ok((row.get(0)?, row.get(1)?, from_json(row, 2)?))
        })
    }

    pub fn set_value(&self, run: &RunRecord, key: &ValueKey, value: &Value) -> Result<()> {
        let (part, name) = key.path();
        self.execute(
            "INSERT OR REPLACE INTO run_values VALUES (?, ?, ?, ?)",
            params![run.seq, part, name, to_json(value)?],
        )?;
        Ok(())
    }

    pub fn unset_value(&self, run: &RunRecord, key: &ValueKey) -> Result<()> {
        let (part, name) = key.path();
        self.execute(
            "DELETE FROM run_values WHERE run = ? AND part = ? AND name = ?",
            params![run.seq, part, name],
        )?;
        Ok(())
    }

    /// Keeps a definition once, however many runs use it, and returns its digest.
    pub fn freeze(&self, definition: &impl Serialize) -> Result<String> {
        let json = to_json(definition)?;
        let digest = digest(&json);
        self.execute(
            "INSERT OR IGNORE INTO definitions VALUES (?, ?)",
            [&digest, &json],
        )?;
        Ok(digest)
    }

    pub fn definition<T: DeserializeOwned>(&self, run: &RunRecord) -> Result<T> {
        let found = self.first(
            "SELECT workflow FROM definitions WHERE digest = ?",
            [&run.definition],
            |row| from_json(row, 0),
        )?;
        found.ok_or_else(|| errors::damaged(format_args!("run {} has lost its definition", run.id)))
    }
}
