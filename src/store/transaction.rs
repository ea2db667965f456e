//! One transaction, and the helpers that every query goes through.

use rusqlite::{Connection, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::errors;
use crate::model::{Code, Refusal, Result, Time};

pub struct Tx<'a> {
    pub(super) sql: &'a Connection,
    /// Read after the write lock was taken, so that decisions and the clock agree on their order.
    pub now: Time,
}

impl Tx<'_> {
    /// Undoes `work` alone if it fails. The outer error is a failure of the whole transaction.
    pub fn savepoint<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
        self.execute("SAVEPOINT attempt", [])?;
        let result = work();
        match &result {
            // SQLite gave up on all of it, as it does on a full disk.
            Err(refusal) if self.sql.is_autocommit() => return Err(refusal.clone()),
            Err(_) => {
                self.execute("ROLLBACK TO attempt", [])?;
            }
            Ok(_) => {}
        }
        self.execute("RELEASE attempt", [])?;
        Ok(result)
    }

    /// `--read-only` leaves an older store as it is, without the tables of later formats.
    pub(super) fn has_format(&self, format: i64) -> Result<bool> {
        Ok(self.format()? >= format)
    }

    pub(super) fn format(&self) -> Result<i64> {
        self.number("SELECT user_version FROM pragma_user_version", [])
    }

    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)?)
    }

    /// Calls `visit` on each row until it returns false.
    pub(super) fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.sql.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()?
            && visit(row)?
        {}
        Ok(())
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.sql
            .prepare_cached(sql)?
            .query_and_then(params, read)?
            .collect()
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.sql
            .prepare_cached(sql)?
            .query_and_then(params, read)?
            .next()
            .transpose()
    }

    /// The first column of the first row.
    pub(super) fn number(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self
            .sql
            .prepare_cached(sql)?
            .query_row(params, |row| row.get(0))?)
    }
}

pub(super) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| {
        Refusal::new(
            Code::StoreError,
            format!("this cannot be stored: {error}"),
            "Use paths and text that are valid UTF-8.",
        )
    })
}

pub(super) fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str().map_err(errors::damaged)?)
        .map_err(errors::damaged)
}
