//! Finds runs, newest first, by whichever index narrows the search most.

use rusqlite::types::Value as SqlValue;
use rusqlite::{params, params_from_iter};

use super::migrations::{PIPELINE_FORMAT, REQUEST_FORMAT};
use super::requests::IS_LAST_OF_CONVERSATION;
use super::runs::read_run;
use super::{Tx, errors};
use crate::model::{Result, RunId, RunRecord, RunStatus};

/// If fewer runs than this have a status, reading them all beats looking up a common word.
const FEW_RUNS: i64 = 30_000;
/// How many trigrams one full-text query may have.
const MAX_TRIGRAMS: usize = 200;
/// SQLite limits the depth of an expression. Substrings past this many are left to the caller.
const MAX_SUBSTRINGS: usize = 32;
/// One run in this many is visited whatever its text, so that a long search can be stopped.
const ALWAYS_VISITED: i64 = 256;

/// The runs that cannot move, and the failures that nobody has dealt with.
pub(super) const IN_ATTENTION: &str =
    "SELECT seq FROM runs WHERE attention IS NOT NULL UNION ALL SELECT run FROM failures";

/// The parts of a filter that the indexes can help with.
#[derive(Default)]
pub struct RunSearch<'a> {
    pub status: Option<RunStatus>,
    /// Only runs that need attention.
    pub attention: bool,
    /// With `attention`: also the failed runs that nobody has dealt with.
    pub failures: bool,
    pub parent: Option<&'a RunId>,
    /// Substrings that the run's search text must contain.
    pub required_substrings: Vec<&'a str>,
    /// Substrings that it must not contain.
    pub excluded_substrings: Vec<&'a str>,
    /// Only runs older than the one with this `seq`.
    pub before: Option<i64>,
    /// Of each conversation, only its latest request.
    pub grouped: bool,
}

impl RunSearch<'_> {
    /// Few runs need attention or share a parent, so those indexes beat all others.
    fn has_narrow_index(&self) -> bool {
        self.attention || self.parent.is_some()
    }
}

/// A `SELECT` that is being built, and the values for its placeholders.
struct Query {
    sql: String,
    values: Vec<SqlValue>,
}

impl Query {
    /// With `full_text`, the query reads from the full-text index, and otherwise from `runs`.
    fn new(search: &RunSearch, full_text: Option<String>, format: i64) -> Self {
        let (tables, seq) = if full_text.is_some() {
            (
                "run_words(?) AS found CROSS JOIN runs ON seq = found.rowid",
                "found.rowid",
            )
        } else {
            ("runs", "seq")
        };
        let mut query = Self {
            sql: format!("SELECT seq, state, runs.words FROM {tables} WHERE true"),
            values: full_text.into_iter().map(SqlValue::from).collect(),
        };
        if let Some(before) = search.before {
            query.and(&format!("{seq} < ?"), before);
        }
        if let Some(status) = search.status {
            // The `+` stops SQLite from using the index on `status`.
            let condition = if search.has_narrow_index() {
                "+status = ?"
            } else {
                "status = ?"
            };
            query.and(condition, status.to_string());
        }
        if let Some(parent) = search.parent {
            query.and("parent = ?", parent.0.clone());
        }
        if search.grouped && format >= REQUEST_FORMAT {
            query.sql += " AND ";
            query.sql += IS_LAST_OF_CONVERSATION;
        }
        if search.attention && search.failures && format >= PIPELINE_FORMAT {
            query.sql += &format!(" AND seq IN ({IN_ATTENTION})");
        } else if search.attention {
            query.sql += " AND attention IS NOT NULL";
        }
        query.sql += &format!(" AND ({seq} % {ALWAYS_VISITED} = 0 OR true");
        for substring in search.required_substrings.iter().take(MAX_SUBSTRINGS) {
            query.and("instr(runs.words, ?)", substring.to_string());
        }
        for substring in search.excluded_substrings.iter().take(MAX_SUBSTRINGS) {
            query.and("NOT instr(runs.words, ?)", substring.to_string());
        }
        query.sql += &format!(") ORDER BY {seq} DESC");
        query
    }

    /// Adds a condition that has one placeholder.
    fn and(&mut self, condition: &str, value: impl Into<SqlValue>) {
        self.sql += " AND ";
        self.sql += condition;
        self.values.push(value.into());
    }
}

impl Tx<'_> {
    /// Calls `visit` with each run that may match and its search text, newest first, until `visit`
    /// returns false. The caller must still check each run against the whole filter.
    pub fn search_runs(
        &self,
        search: &RunSearch,
        mut visit: impl FnMut(RunRecord, &str) -> Result<bool>,
    ) -> Result<()> {
        let full_text = if self.should_use_full_text(search)? {
            self.full_text_query(&search.required_substrings)?
        } else {
            None
        };
        let query = Query::new(search, full_text, self.format()?);
        self.each(&query.sql, params_from_iter(query.values), |row| {
            let run = read_run(row, 0)?;
            let search_text = row.get_ref(2)?.as_str().map_err(errors::damaged)?;
            visit(run, search_text)
        })
    }

    fn should_use_full_text(&self, search: &RunSearch) -> Result<bool> {
        if search.required_substrings.is_empty() || search.has_narrow_index() {
            return Ok(false);
        }
        let Some(status) = search.status else {
            return Ok(true);
        };
        let sql = "SELECT count(*) FROM (SELECT 1 FROM runs WHERE status = ? LIMIT ?)";
        let runs_with_status = self.number(sql, params![status.word(), FEW_RUNS])?;
        Ok(runs_with_status >= FEW_RUNS)
    }

    /// A full-text query that finds at least every run with all of `substrings`.
    /// `None` if the index cannot help.
    fn full_text_query(&self, substrings: &[&str]) -> Result<Option<String>> {
        let trigrams: Vec<_> = substrings
            .iter()
            .flat_map(|substring| quoted_trigrams(substring))
            .take(MAX_TRIGRAMS)
            .collect();
        if !trigrams.is_empty() {
            return Ok(Some(trigrams.join(" AND ")));
        }
        // Every substring is shorter than a trigram, so search by the longest alone.
        let Some(longest) = substrings.iter().max_by_key(|substring| substring.len()) else {
            return Ok(None);
        };
        // One letter or digit is in the id of nearly every run, so it would narrow nothing.
        if longest.len() <= 1 && longest.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Ok(None);
        }
        self.prefix_query(longest)
    }

    /// A query for any indexed trigram that starts with `prefix`, which is one or two characters.
    /// `None` if there are too many such trigrams.
    fn prefix_query(&self, prefix: &str) -> Result<Option<String>> {
        // The index stores these two as U+FFFD, so it would not find them.
        if prefix.contains(['\u{fffe}', '\u{ffff}']) {
            return Ok(None);
        }
        let sql = "SELECT term FROM run_trigrams WHERE term >= ? LIMIT 1";
        let mut terms = vec![quoted(prefix)];
        let mut lower_bound = prefix.to_owned();
        while terms.len() < MAX_TRIGRAMS {
            let next: Option<String> = self.first(sql, [&lower_bound], |row| Ok(row.get(0)?))?;
            let Some(trigram) = next.filter(|trigram| trigram.starts_with(prefix)) else {
                return Ok(Some(terms.join(" OR ")));
            };
            terms.push(quoted(&trigram));
            // Sorts after this trigram, and before the next.
            lower_bound = trigram + " ";
        }
        Ok(None)
    }
}

/// Each run of three characters in `text`.
fn quoted_trigrams(text: &str) -> Vec<String> {
    let chars: Vec<char> = text.chars().take(MAX_TRIGRAMS).collect();
    let trigrams = chars.windows(3).map(String::from_iter);
    trigrams.map(|trigram| quoted(&trigram)).collect()
}

/// `text` as one term of a full-text query.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}
