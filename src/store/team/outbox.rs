//! Notifications that have not been delivered, the destinations that are failing, and when each
//! waiting gate is next worth a reminder.

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use crate::model::{GateId, Notification, Result, RunId, Time};
use crate::store::Tx;
use crate::store::migrations::RECORDS_FORMAT;
use crate::store::transaction::{from_json, to_json};

/// How many are dealt with in one transaction, so that no decision waits long for the lock.
const BATCH: i64 = 100;

pub struct Queued {
    pub seq: i64,
    pub tries: u32,
    pub message: Notification,
}

/// Kept for a destination from its first failure until it next works.
#[derive(Default, Serialize, Deserialize)]
pub struct Failing {
    pub name: String,
    pub why: String,
    /// How many tries in a row have failed.
    pub failures: u32,
    pub failed_at: Time,
    pub paused_until: Time,
}

/// What one target has been told of one waiting gate.
#[derive(Serialize, Deserialize)]
pub struct Reminded {
    pub at: Time,
    /// The due time that it has been warned of.
    pub warned_of: Option<Time>,
}

fn read_queued(row: &Row) -> Result<Queued> {
    Ok(Queued {
        seq: row.get(0)?,
        tries: row.get(1)?,
        message: from_json(row, 2)?,
    })
}

impl Tx<'_> {
    /// With no destination, it waits for the server to say which want it.
    pub fn queue_notification(
        &self,
        destination: Option<&str>,
        message: &Notification,
    ) -> Result<()> {
        let run = message.run_id.clone().unwrap_or_default();
        let sql = "INSERT INTO outbox (run_id, destination, state) VALUES (?, ?, ?)";
        self.execute(sql, params![run.0, destination, to_json(message)?])?;
        Ok(())
    }

    /// The oldest of those that have no destination yet.
    pub fn unaddressed_notifications(&self) -> Result<Vec<Queued>> {
        let sql =
            "SELECT seq, tries, state FROM outbox WHERE destination IS NULL ORDER BY seq LIMIT ?";
        self.all(sql, [BATCH], read_queued)
    }

    /// The oldest that is not put off. One put off past `latest` was timed by a wrong clock.
    pub fn next_notification(&self, destination: &str, latest: Time) -> Result<Option<Queued>> {
        let sql = "SELECT seq, tries, state FROM outbox WHERE destination = ? AND next_at NOT BETWEEN ? AND ?
                   ORDER BY seq LIMIT 1";
        self.first(
            sql,
            params![destination, self.now.0 + 1, latest.0],
            read_queued,
        )
    }

    /// Whether one about the same run and occasion has yet to reach the destination.
    pub fn has_notification_like(&self, destination: &str, message: &Notification) -> Result<bool> {
        let run = message.run_id.clone().unwrap_or_default();
        let sql = "SELECT count(*) FROM outbox INDEXED BY outbox_by_run
                   WHERE run_id = ? AND destination = ? AND state ->> 'event' = ?";
        Ok(self.number(sql, params![run.0, destination, message.event.word()])? > 0)
    }

    pub fn postpone_notification(&self, seq: i64, until: Time) -> Result<()> {
        self.execute(
            "UPDATE outbox SET tries = tries + 1, next_at = ? WHERE seq = ?",
            [until.0, seq],
        )?;
        Ok(())
    }

    pub fn remove_notification(&self, seq: i64) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE seq = ?", [seq])?;
        Ok(())
    }

    pub fn remove_notifications_of(&self, run: &RunId) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE run_id = ?", [&run.0])?;
        Ok(())
    }

    /// `None` counts those that have no destination yet.
    pub fn count_notifications(&self, destination: Option<&str>) -> Result<i64> {
        self.number(
            "SELECT count(*) FROM outbox WHERE destination IS ?",
            [destination],
        )
    }

    pub fn failing_destinations(&self) -> Result<Vec<(String, Failing)>> {
        if !self.has_format(RECORDS_FORMAT)? {
            return Ok(Vec::new());
        }
        let sql = "SELECT destination, state FROM failing_destinations";
        self.all(sql, [], |row| Ok((row.get(0)?, from_json(row, 1)?)))
    }

    pub fn failing(&self, destination: &str) -> Result<Option<Failing>> {
        let sql = "SELECT state FROM failing_destinations WHERE destination = ?";
        self.first(sql, [destination], |row| from_json(row, 0))
    }

    /// `None` says that it works.
    pub fn set_failing(&self, destination: &str, failing: Option<&Failing>) -> Result<()> {
        match failing {
            Some(failing) => self.execute(
                "INSERT OR REPLACE INTO failing_destinations VALUES (?, ?)",
                [destination, &to_json(failing)?],
            )?,
            None => self.execute(
                "DELETE FROM failing_destinations WHERE destination = ?",
                [destination],
            )?,
        };
        Ok(())
    }

    /// Some waiting gates that are new to the target, whose due time has changed, or whose time has come.
    pub fn gates_to_remind(&self, target: &str) -> Result<Vec<(GateId, Option<Reminded>)>> {
        let sql = "SELECT id, coalesce(reminders.state, 'null')
                   FROM gates LEFT JOIN reminders ON gate = seq AND target = ?
                   WHERE pending AND (gate IS NULL OR reminders.due_at != gates.due_at OR next_at <= ?) LIMIT ?";
        self.all(sql, params![target, self.now.0, BATCH], |row| {
            Ok((GateId(row.get(0)?), from_json(row, 1)?))
        })
    }

    pub fn set_reminded(
        &self,
        target: &str,
        gate: &GateId,
        reminded: &Reminded,
        next_at: Option<Time>,
    ) -> Result<()> {
        let sql =
            "INSERT OR REPLACE INTO reminders SELECT seq, ?, due_at, ?, ? FROM gates WHERE id = ?";
        let next_at = next_at.map_or(i64::MAX, |time| time.0);
        self.execute(sql, params![target, next_at, to_json(reminded)?, gate.0])?;
        Ok(())
    }
}
