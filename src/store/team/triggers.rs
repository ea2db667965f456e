//! How far each trigger has got, and the deliveries that it still owes.

use std::time::Duration;

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Actor, Result, RunId, Time};
use crate::store::Tx;
use crate::store::database::{from_json, to_json};

const KEYS_KEPT: Duration = Duration::from_secs(90 * 86_400);
const SELECT: &str = "SELECT seq, tries, state FROM deliveries";

/// One run that a trigger owes. It is JSON in the database: add fields, never rename one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Delivery {
    #[serde(skip)]
    pub seq: i64,
    /// How often it has failed.
    #[serde(skip)]
    pub tries: u32,
    pub trigger: String,
    pub workflow: String,
    /// What the run will say triggered it.
    pub cause: String,
    /// The trigger's `params` when it matched.
    pub params: Value,
    /// What those templates see.
    pub values: Value,
    /// Nobody emits a cron slot.
    pub by: Option<Emitter>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Emitter {
    pub name: String,
    pub actor: Actor,
    pub assistant: Option<String>,
    pub os_user: Option<String>,
    pub verified: bool,
}

fn read_delivery(row: &Row) -> Result<Delivery> {
    Ok(Delivery {
        seq: row.get(0)?,
        tries: row.get(1)?,
        ..from_json(row, 2)?
    })
}

impl Tx<'_> {
    /// Each cron trigger that a server has seen, with the time up to which its slots are settled.
    pub fn schedules(&self) -> Result<Vec<(String, Time)>> {
        let sql = "SELECT id, settled_at FROM triggers WHERE settled_at IS NOT NULL";
        self.all(sql, [], |row| Ok((row.get(0)?, Time(row.get(1)?))))
    }

    /// False if it was settled that far already.
    pub fn settle_schedule(&self, trigger: &str, at: Time) -> Result<bool> {
        let sql = "INSERT INTO triggers (id, settled_at) VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET settled_at = ?2 WHERE settled_at IS NULL OR settled_at < ?2";
        Ok(self.execute(sql, params![trigger, at.0])? > 0)
    }

    pub fn forget_schedule(&self, trigger: &str) -> Result<()> {
        self.execute(
            "UPDATE triggers SET settled_at = NULL WHERE id = ?",
            [trigger],
        )
        .map(drop)
    }

    pub fn last_firing(&self, trigger: &str) -> Result<Option<(Time, RunId)>> {
        if !self.has_team_tables()? {
            return Ok(None);
        }
        let sql = "SELECT last_at, last_run FROM triggers WHERE id = ? AND last_at IS NOT NULL";
        self.first(sql, [trigger], |row| {
            Ok((Time(row.get(0)?), RunId(row.get(1)?)))
        })
    }

    /// False if this source has used the key before.
    pub fn claim_event_key(&self, source: &str, key: &str) -> Result<bool> {
        Ok(self.execute(
            "INSERT OR IGNORE INTO emitted VALUES (?, ?, ?)",
            params![source, key, self.now.0],
        )? > 0)
    }

    pub fn queue_delivery(&self, delivery: &Delivery) -> Result<()> {
        let sql = "INSERT INTO deliveries (trigger, tries, next_at, state) VALUES (?, 0, ?, ?)";
        self.execute(
            sql,
            params![delivery.trigger, self.now.0, to_json(delivery)?],
        )
        .map(drop)
    }

    pub fn drop_queued_deliveries(&self, trigger: &str) -> Result<()> {
        self.execute(
            "DELETE FROM deliveries WHERE trigger = ? AND next_at IS NOT NULL",
            [trigger],
        )
        .map(drop)
    }

    /// The one that has been due longest.
    pub fn due_delivery(&self) -> Result<Option<Delivery>> {
        self.first(
            &format!("{SELECT} WHERE next_at <= ? ORDER BY next_at, seq LIMIT 1"),
            [self.now.0],
            read_delivery,
        )
    }

    pub fn stuck_delivery(&self, run: &RunId) -> Result<Option<Delivery>> {
        self.first(&format!("{SELECT} WHERE run = ?"), [&run.0], read_delivery)
    }

    /// The runs that stand in Attention for this trigger.
    pub fn stuck_runs(&self, trigger: &str) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM deliveries JOIN runs ON id = run WHERE trigger = ? AND attention IS NOT NULL";
        self.all(sql, [trigger], |row| Ok(RunId(row.get(0)?)))
    }

    pub fn postpone_delivery(&self, delivery: &Delivery, until: Time) -> Result<()> {
        let sql = "UPDATE deliveries SET tries = tries + 1, next_at = ? WHERE seq = ? AND next_at IS NOT NULL";
        self.execute(sql, [until.0, delivery.seq]).map(drop)
    }

    /// False if it has been dropped meanwhile.
    pub fn park_delivery(&self, delivery: &Delivery, run: &RunId) -> Result<bool> {
        let sql = "UPDATE deliveries SET next_at = NULL, run = ? WHERE seq = ?";
        Ok(self.execute(sql, params![run.0, delivery.seq])? > 0)
    }

    pub fn finish_delivery(&self, delivery: &Delivery, run: &RunId) -> Result<()> {
        self.execute("DELETE FROM deliveries WHERE seq = ?", [delivery.seq])?;
        let sql = "INSERT INTO triggers (id, last_at, last_run) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET last_at = ?2, last_run = ?3";
        self.execute(sql, params![delivery.trigger, self.now.0, run.0])
            .map(drop)
    }

    /// Forgets old event keys, and stuck deliveries whose runs were cancelled.
    pub fn sweep_triggers(&self) -> Result<()> {
        self.execute(
            "DELETE FROM emitted WHERE at < ?",
            [self.now.0 - KEYS_KEPT.as_millis() as i64],
        )?;
        let sql = "DELETE FROM deliveries WHERE run IS NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run AND attention IS NOT NULL)";
        self.execute(sql, []).map(drop)
    }
}
