//! The state of triggers: how far each schedule has got, and the queue of deliveries.
//!
//! A delivery is *queued* while its `next_at` is set. It is *stuck* once that is null and its `run`
//! names the run that a person must retry or cancel.

use std::collections::HashMap;
use std::time::Duration;

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Actor, Result, RunId, Time, Who};
use crate::store::Tx;
use crate::store::migrations::TEAM_FORMAT;
use crate::store::transaction::{from_json, to_json};

/// How long an event's key is remembered, so that a repeat of it is dropped.
const EVENT_KEY_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
/// More than a day's worth, for a schedule that fires every minute.
const SLOTS_REMEMBERED: i64 = 1_500;
const SMALL_CORRECTION_MS: i64 = 10 * 60 * 1000;
/// No try is put off for this long, so one that lies further ahead was timed by a wrong clock.
const LONGEST_POSTPONEMENT: Duration = Duration::from_secs(60);
const SELECT: &str = "SELECT seq, tries, state FROM deliveries";

/// A run that a trigger has yet to start. It is stored as JSON: add fields, but never rename one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Delivery {
    #[serde(skip)]
    pub seq: i64,
    /// How often it has failed.
    #[serde(skip)]
    pub tries: u32,
    /// The trigger's id.
    pub trigger: String,
    pub workflow: String,
    /// Shown as the run's trigger, such as "event github push".
    pub cause: String,
    /// The trigger's `params` templates, as they were when it matched.
    pub params: Value,
    /// The variables for those templates: `event` or `slot`.
    pub values: Value,
    /// Who emitted the event. `None` for a cron slot.
    pub by: Option<Emitter>,
    /// Whom they emitted it for.
    pub authors: Vec<String>,
}

/// The stored part of the [`Who`] that emitted an event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Emitter {
    pub name: String,
    pub actor: Actor,
    pub assistant: Option<String>,
    pub os_user: Option<String>,
    pub verified: bool,
}

impl From<&Who> for Emitter {
    fn from(who: &Who) -> Self {
        Self {
            name: who.name.clone(),
            actor: who.actor,
            assistant: who.assistant.clone(),
            os_user: who.os_user.clone(),
            verified: who.verified,
        }
    }
}

impl Emitter {
    pub fn who(&self) -> Who {
        Who {
            assistant: self.assistant.clone(),
            os_user: self.os_user.clone(),
            verified: self.verified,
            ..Who::new(self.name.clone(), self.actor)
        }
    }
}

fn read_delivery(row: &Row) -> Result<Delivery> {
    Ok(Delivery {
        seq: row.get(0)?,
        tries: row.get(1)?,
        ..from_json(row, 2)?
    })
}

impl Tx<'_> {
    /// For each cron trigger's id, the time up to which its slots have been handled.
    pub fn schedule_positions(&self) -> Result<HashMap<String, Time>> {
        let sql = "SELECT id, settled_at FROM triggers WHERE settled_at IS NOT NULL";
        let rows = self.all(sql, [], |row| Ok((row.get(0)?, Time(row.get(1)?))))?;
        Ok(rows.into_iter().collect())
    }

    /// Marks the trigger's slots as handled up to `until`. Returns false if that one already was.
    pub fn advance_schedule(&self, trigger: &str, until: Time) -> Result<bool> {
        let sql = "INSERT INTO triggers (id, settled_at) VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET settled_at = ?2
                   WHERE settled_at IS NULL OR settled_at < ?2";
        if self.execute(sql, params![trigger, until.0])? == 0 {
            return Ok(false);
        }
        let sql = "INSERT OR IGNORE INTO handled_slots (trigger, slot) VALUES (?, ?)";
        let is_new = self.execute(sql, params![trigger, until.0])? > 0;
        let sql = "DELETE FROM handled_slots WHERE seq IN (
                       SELECT seq FROM handled_slots WHERE trigger = ?
                       ORDER BY seq DESC LIMIT -1 OFFSET ?
                   )";
        self.execute(sql, params![trigger, SLOTS_REMEMBERED])?;
        Ok(is_new)
    }

    /// For a clock that has gone back to `now`. After a long jump it returns to the last slot
    /// handled by then, so that one missed meanwhile fires. A small correction has missed none.
    pub fn rewind_schedule(&self, trigger: &str, now: Time) -> Result<()> {
        let sql = "UPDATE triggers SET settled_at = coalesce(
                       (SELECT max(slot) FROM handled_slots
                        WHERE trigger = ?1 AND slot <= ?2 AND settled_at - ?2 > ?3), ?2
                   ) WHERE id = ?1 AND settled_at > ?2";
        self.execute(sql, params![trigger, now.0, SMALL_CORRECTION_MS])?;
        Ok(())
    }

    pub fn forget_schedule(&self, trigger: &str) -> Result<()> {
        self.execute("DELETE FROM handled_slots WHERE trigger = ?", [trigger])?;
        let sql = "UPDATE triggers SET settled_at = NULL WHERE id = ?";
        self.execute(sql, [trigger])?;
        Ok(())
    }

    /// When the trigger last started a run, and which run that was.
    pub fn last_firing(&self, trigger: &str) -> Result<Option<(Time, RunId)>> {
        if !self.has_format(TEAM_FORMAT)? {
            return Ok(None);
        }
        let sql = "SELECT last_at, last_run FROM triggers WHERE id = ? AND last_at IS NOT NULL";
        self.first(sql, [trigger], |row| {
            Ok((Time(row.get(0)?), RunId(row.get(1)?)))
        })
    }

    /// Records an event's key. Returns false if this source has used the key before.
    pub fn claim_event_key(&self, source: &str, key: &str) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO emitted VALUES (?, ?, ?)";
        let inserted = self.execute(sql, params![source, key, self.now.0])?;
        Ok(inserted > 0)
    }

    pub fn queue_delivery(&self, delivery: &Delivery) -> Result<()> {
        let sql = "INSERT INTO deliveries (trigger, tries, next_at, state) VALUES (?, 0, ?, ?)";
        let state = to_json(delivery)?;
        self.execute(sql, params![delivery.trigger, self.now.0, state])?;
        Ok(())
    }

    pub fn drop_queued_deliveries(&self, trigger: &str) -> Result<()> {
        let sql = "DELETE FROM deliveries WHERE trigger = ? AND next_at IS NOT NULL";
        self.execute(sql, [trigger])?;
        Ok(())
    }

    pub fn drop_queued_deliveries_to(&self, workflow: &str) -> Result<()> {
        let sql = "DELETE FROM deliveries WHERE next_at IS NOT NULL AND state ->> 'workflow' = ?";
        self.execute(sql, [workflow])?;
        Ok(())
    }

    /// The delivery that has been due longest.
    pub fn due_delivery(&self) -> Result<Option<Delivery>> {
        let sql = format!(
            "{SELECT} WHERE next_at IS NOT NULL AND next_at NOT BETWEEN ? AND ?
                     ORDER BY next_at, seq LIMIT 1"
        );
        let postponed = [self.now.0 + 1, self.now.plus(LONGEST_POSTPONEMENT).0];
        self.first(&sql, postponed, read_delivery)
    }

    pub fn queued_deliveries(&self) -> Result<Vec<Delivery>> {
        let sql = format!("{SELECT} WHERE next_at IS NOT NULL ORDER BY seq");
        self.all(&sql, [], read_delivery)
    }

    pub fn stuck_delivery(&self, run: &RunId) -> Result<Option<Delivery>> {
        self.first(&format!("{SELECT} WHERE run = ?"), [&run.0], read_delivery)
    }

    /// The trigger's stuck runs that still need attention.
    pub fn stuck_runs(&self, trigger: &str) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM deliveries JOIN runs ON id = run
                   WHERE trigger = ? AND attention IS NOT NULL";
        self.all(sql, [trigger], |row| Ok(RunId(row.get(0)?)))
    }

    /// Counts a failed try, and sets the time of the next.
    pub fn postpone_delivery(&self, delivery: &Delivery, until: Time) -> Result<()> {
        let sql = "UPDATE deliveries SET tries = tries + 1, next_at = ?
                   WHERE seq = ? AND next_at IS NOT NULL";
        self.execute(sql, [until.0, delivery.seq])?;
        Ok(())
    }

    /// Takes the delivery out of the queue, and ties it to `run`. Returns false if the delivery no
    /// longer exists.
    pub fn mark_delivery_stuck(&self, delivery: &Delivery, run: &RunId) -> Result<bool> {
        let sql = "UPDATE deliveries SET next_at = NULL, run = ? WHERE seq = ?";
        let changed = self.execute(sql, params![run.0, delivery.seq])?;
        Ok(changed > 0)
    }

    /// Deletes the delivery, and records `run` as its trigger's last.
    pub fn finish_delivery(&self, delivery: &Delivery, run: &RunId) -> Result<()> {
        self.execute("DELETE FROM deliveries WHERE seq = ?", [delivery.seq])?;
        let sql = "INSERT INTO triggers (id, last_at, last_run) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET last_at = ?2, last_run = ?3";
        self.execute(sql, params![delivery.trigger, self.now.0, run.0])?;
        Ok(())
    }

    /// Deletes old event keys, and stuck deliveries whose runs were cancelled.
    pub fn sweep_triggers(&self) -> Result<()> {
        let cutoff = self.now.0 - EVENT_KEY_LIFETIME.as_millis() as i64;
        self.execute("DELETE FROM emitted WHERE at < ?", [cutoff])?;
        let sql = "DELETE FROM deliveries WHERE run IS NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run AND attention IS NOT NULL)";
        self.execute(sql, [])?;
        Ok(())
    }
}
