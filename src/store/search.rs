//! Finds runs, newest first, by whichever index narrows them most.

use rusqlite::types::Value as Sql;
use rusqlite::{params, params_from_iter};

use super::runs::read_run;
use super::{RunRecord, Tx, errors};
use crate::model::{Result, RunId, RunStatus};

/// Reading this many runs is quicker than reading every run that has a common word.
const FEW_RUNS: i64 = 30_000;
/// The most trigrams in one full-text query.
const MOST_TRIGRAMS: usize = 200;
/// Past this many, the caller's own check deals with the rest; SQLite bounds the depth of an expression.
const MOST_NEEDLES: usize = 32;

/// What the indexes can narrow a search of runs by.
#[derive(Default)]
pub struct RunSearch<'a> {
    pub status: Option<RunStatus>,
    pub attention: bool,
    pub parent: Option<&'a RunId>,
    /// Text that the run's words must hold.
    pub needles: Vec<&'a str>,
    /// Text that they must not.
    pub unwanted: Vec<&'a str>,
    /// Only runs older than the one with this `seq`.
    pub before: Option<i64>,
}

impl Tx<'_> {
    /// Visits candidates, newest first and each with its words, until `visit` returns false.
    pub fn search_runs(
        &self,
        search: &RunSearch,
        mut visit: impl FnMut(RunRecord, &str) -> Result<bool>,
    ) -> Result<()> {
        let few = search.attention || search.parent.is_some();
        let by_status = match search.status.filter(|_| !few && !search.needles.is_empty()) {
            Some(status) => self.is_rare(status)?,
            None => false,
        };
        let matching = if few || by_status {
            None
        } else {
            self.full_text(&search.needles)?
        };
        let (from, order) = match matching {
            None => ("runs", "seq"),
            Some(_) => (
                "run_words(?) AS found CROSS JOIN runs ON seq = found.rowid",
                "found.rowid",
            ),
        };
        let mut values = Vec::from_iter(matching.map(Sql::from));
        let mut sql = format!("SELECT seq, state, runs.words FROM {from} WHERE true");
        let mut and = |condition: &str, value: Option<Sql>| {
            if let Some(value) = value {
                sql.extend([" AND ", condition]);
                values.push(value);
            }
        };
        and(&format!("{order} < ?"), search.before.map(Sql::from));
        // The plus keeps the planner off the status index when a narrower one applies.
        and(
            if few { "+status = ?" } else { "status = ?" },
            search.status.map(|status| status.to_string().into()),
        );
        and(
            "parent = ?",
            search.parent.map(|parent| parent.0.clone().into()),
        );
        and(
            "attention IS NOT NULL AND ?",
            search.attention.then_some(Sql::Integer(1)),
        );
        for (condition, texts) in [
            ("instr(runs.words, ?)", &search.needles),
            ("NOT instr(runs.words, ?)", &search.unwanted),
        ] {
            texts
                .iter()
                .take(MOST_NEEDLES)
                .for_each(|text| and(condition, Some((*text).to_owned().into())));
        }
        self.each(
            &format!("{sql} ORDER BY {order} DESC"),
            params_from_iter(values),
            |row| {
                visit(
                    read_run(row, 0)?,
                    row.get_ref(2)?.as_str().map_err(errors::damaged)?,
                )
            },
        )
    }

    fn is_rare(&self, status: RunStatus) -> Result<bool> {
        let sql = "SELECT count(*) FROM (SELECT 1 FROM runs WHERE status = ? LIMIT ?)";
        Ok(self.number(sql, params![status.word(), FEW_RUNS])? < FEW_RUNS)
    }

    /// A query that every row holding the needles matches, if the index can help.
    fn full_text(&self, needles: &[&str]) -> Result<Option<String>> {
        let pieces = needles.iter().flat_map(|needle| {
            let chars: Vec<char> = needle.chars().take(MOST_TRIGRAMS).collect();
            chars
                .windows(3)
                .map(|three| quoted(&String::from_iter(three)))
                .collect::<Vec<_>>()
        });
        let pieces: Vec<_> = pieces.take(MOST_TRIGRAMS).collect();
        match needles.iter().max_by_key(|needle| needle.len()) {
            _ if !pieces.is_empty() => Ok(Some(pieces.join(" AND "))),
            // One letter or digit is in nearly every run's id.
            Some(short)
                if short.len() > 1 || short.contains(|c: char| !c.is_ascii_alphanumeric()) =>
            {
                self.continuations(short)
            }
            _ => Ok(None),
        }
    }

    /// A query for the indexed trigrams that begin with one or two characters, unless there are very many.
    fn continuations(&self, start: &str) -> Result<Option<String>> {
        // The index reads these two as U+FFFD.
        if start.contains(['\u{fffe}', '\u{ffff}']) {
            return Ok(None);
        }
        let (mut from, mut found) = (start.to_owned(), vec![quoted(start)]);
        while found.len() < MOST_TRIGRAMS {
            let sql = "SELECT term FROM run_trigrams WHERE term >= ? LIMIT 1";
            match self.first(sql, [&from], |row| Ok(row.get::<_, String>(0)?))? {
                Some(term) if term.starts_with(start) => {
                    found.push(quoted(&term));
                    from = term + " ";
                }
                _ => return Ok(Some(found.join(" OR "))),
            }
        }
        Ok(None)
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}
