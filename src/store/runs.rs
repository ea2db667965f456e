//! Runs, their values and their frozen definitions.

use rusqlite::types::Value as Sql;
use rusqlite::{Row, params, params_from_iter};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::database::{from_json, to_json};
use super::{RunRecord, Tx, errors};
use crate::model::{Refusal, Result, Run, RunId, RunStatus, digest};

/// Which of a run's values.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Params,
    Output,
    Step(&'a str),
    Gate(&'a str),
}

impl<'a> Part<'a> {
    /// The first word is the name that templates know it by.
    pub fn key(self) -> (&'static str, &'a str) {
        match self {
            Self::Params => ("params", ""),
            Self::Output => ("output", ""),
            Self::Step(id) => ("steps", id),
            Self::Gate(id) => ("gates", id),
        }
    }
}

/// What the indexes can narrow a search of runs by.
#[derive(Default)]
pub struct RunSearch<'a> {
    pub status: Option<RunStatus>,
    pub attention: bool,
    pub parent: Option<&'a RunId>,
    /// Text that the run's words must hold.
    pub needles: Vec<&'a str>,
    /// Only runs older than the one with this `seq`.
    pub before: Option<i64>,
}

pub(super) fn read_run(row: &Row, column: usize) -> Result<RunRecord> {
    Ok(RunRecord { seq: row.get(column)?, ..from_json(row, column + 1)? })
}

impl Tx<'_> {
    pub fn run(&self, id: &RunId) -> Result<RunRecord> {
        let found = self.first("SELECT seq, state FROM runs WHERE id = ?", [&id.0], |row| read_run(row, 0))?;
        found.ok_or_else(|| Refusal::no_run(id))
    }

    pub fn run_with_key(&self, key: &str) -> Result<Option<RunRecord>> {
        self.first("SELECT seq, state FROM runs WHERE key = ?", [key], |row| read_run(row, 0))
    }

    /// A few of the ids that start so.
    pub fn runs_starting(&self, prefix: &str) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || '~' LIMIT 5";
        self.all(sql, [prefix.to_lowercase()], |row| Ok(RunId(row.get(0)?)))
    }

    pub fn runs_needing_a_driver(&self) -> Result<Vec<RunId>> {
        self.all("SELECT id FROM runs WHERE needs_driver ORDER BY seq", [], |row| Ok(RunId(row.get(0)?)))
    }

    pub fn runs_held_by_pins(&self) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs WHERE attention IS NOT NULL AND attention IN ('blocked', 'skipped')";
        self.all(sql, [], |row| Ok(RunId(row.get(0)?)))
    }

    /// Visits candidates, newest first and each with its words, until `visit` returns false.
    pub fn search_runs(
        &self,
        search: &RunSearch,
        mut visit: impl FnMut(RunRecord, &str) -> Result<bool>,
    ) -> Result<()> {
        let trigrams = trigrams(&search.needles);
        let few = search.attention || search.parent.is_some();
        let (from, order) = match trigrams.is_empty() || few {
            true => ("runs", "seq"),
            false => ("run_words(?) AS found CROSS JOIN runs ON seq = found.rowid", "found.rowid"),
        };
        let mut values: Vec<Sql> = Vec::from_iter((from != "runs").then(|| trigrams.into()));
        let mut sql = format!("SELECT seq, state, runs.words FROM {from} WHERE true");
        let mut and = |condition: &str, value: Option<Sql>| {
            if let Some(value) = value {
                sql.extend([" AND ", condition]);
                values.push(value);
            }
        };
        and(&format!("{order} < ?"), search.before.map(Sql::from));
        // The plus keeps the planner off the status index when a narrower one applies.
        and(if few { "+status = ?" } else { "status = ?" }, search.status.map(|status| status.to_string().into()));
        and("parent = ?", search.parent.map(|parent| parent.0.clone().into()));
        and("attention IS NOT NULL AND ?", search.attention.then_some(Sql::Integer(1)));
        for needle in &search.needles {
            and("instr(runs.words, ?)", Some((*needle).to_owned().into()));
        }
        self.each(&format!("{sql} ORDER BY {order} DESC"), params_from_iter(values), |row| {
            visit(read_run(row, 0)?, row.get_ref(2)?.as_str().map_err(errors::damaged)?)
        })
    }

    /// Gives the run its `seq`. Follow it with [`Tx::record`].
    pub fn insert_run(&self, run: &mut RunRecord, params: &Value) -> Result<()> {
        let words = Run { params: params.clone(), ..run.outline() }.words();
        self.execute(
            "INSERT INTO runs (id, status, needs_driver, parent, key, updated_at, words, state) VALUES (?, ?, 0, ?, ?, 0, ?, '{}')",
            params![run.id.0, run.status.word(), run.parent.as_ref().map(|id| &id.0), run.key.as_ref().map(|key| &key.0), words],
        )?;
        run.seq = self.sql.last_insert_rowid();
        self.execute("INSERT INTO run_words (rowid, words) VALUES (?, ?)", params![run.seq, words])?;
        self.set_value(run, Part::Params, params)
    }

    /// Gives an untitled run its title, which joins the words it is found by.
    pub fn title_run(&self, run: &mut RunRecord, title: &str) -> Result<()> {
        if !run.title.is_empty() {
            return Ok(());
        }
        run.title = title.into();
        let words = Run { params: self.value(run, Part::Params)?, ..run.outline() }.words();
        self.forget_words(run.seq)?;
        self.execute("UPDATE runs SET words = ? WHERE seq = ?", params![words, run.seq])?;
        self.execute("INSERT INTO run_words (rowid, words) VALUES (?, ?)", params![run.seq, words]).map(drop)
    }

    pub(super) fn forget_words(&self, seq: i64) -> Result<()> {
        let sql = "INSERT INTO run_words (run_words, rowid, words) SELECT 'delete', seq, words FROM runs WHERE seq = ?";
        self.execute(sql, [seq]).map(drop)
    }

    pub fn save_run(&self, run: &RunRecord) -> Result<()> {
        let attention = run.attention.as_ref().map(|attention| attention.reason.word());
        self.execute(
            "UPDATE runs SET status = ?, needs_driver = ?, attention = ?, updated_at = ?, state = ? WHERE seq = ?",
            params![run.status.word(), run.needs_driver(), attention, run.updated_at.0, to_json(run)?, run.seq],
        )
        .map(drop)
    }

    /// Null if it was never set.
    pub fn value(&self, run: &RunRecord, part: Part) -> Result<Value> {
        let (part, name) = part.key();
        let sql = "SELECT value FROM run_values WHERE run = ? AND part = ? AND name = ?";
        Ok(self.first(sql, params![run.seq, part, name], |row| from_json(row, 0))?.unwrap_or_default())
    }

    /// Each step's and gate's latest result, under its [`Part::key`].
    pub fn results(&self, run: &RunRecord) -> Result<Vec<(String, String, Value)>> {
        let sql = "SELECT part, name, value FROM run_values WHERE run = ? AND name != ''";
        self.all(sql, [run.seq], |row| Ok((row.get(0)?, row.get(1)?, from_json(row, 2)?)))
    }

    pub fn set_value(&self, run: &RunRecord, part: Part, value: &Value) -> Result<()> {
        let (part, name) = part.key();
        self.execute(
            "INSERT OR REPLACE INTO run_values VALUES (?, ?, ?, ?)",
            params![run.seq, part, name, to_json(value)?],
        )
        .map(drop)
    }

    pub fn unset_value(&self, run: &RunRecord, part: Part) -> Result<()> {
        let (part, name) = part.key();
        self.execute("DELETE FROM run_values WHERE run = ? AND part = ? AND name = ?", params![run.seq, part, name])
            .map(drop)
    }

    /// Keeps a definition once, however many runs use it, and returns its digest.
    pub fn freeze(&self, definition: &impl Serialize) -> Result<String> {
        let json = to_json(definition)?;
        let digest = digest(&json);
        self.execute("INSERT OR IGNORE INTO definitions VALUES (?, ?)", [&digest, &json])?;
        Ok(digest)
    }

    pub fn definition<T: DeserializeOwned>(&self, run: &RunRecord) -> Result<T> {
        let found = self
            .first("SELECT workflow FROM definitions WHERE digest = ?", [&run.definition], |row| from_json(row, 0))?;
        found.ok_or_else(|| errors::damaged(format_args!("run {} has lost its definition", run.id)))
    }
}

/// A full-text query for rows that have every three-character piece of the needles.
fn trigrams(needles: &[&str]) -> String {
    let pieces = needles.iter().flat_map(|needle| {
        let chars: Vec<char> = needle.chars().filter(|c| *c != '\0').take(64).collect();
        let quoted = chars.windows(3).map(|three| format!("\"{}\"", String::from_iter(three).replace('"', "\"\"")));
        quoted.collect::<Vec<_>>()
    });
    pieces.take(64).collect::<Vec<_>>().join(" AND ")
}
