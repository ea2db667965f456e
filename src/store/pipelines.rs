//! The runs that wait for a try or for their turn, and the failures that nobody has dealt with.
//! These tables only index what each run's own record says.

use rusqlite::params;

use super::Tx;
use super::runs::read_run;
use crate::model::{Result, RunId, RunRecord};

/// A run's `state` in the queue. The order is that in which a group's runs are listed.
const HAS_TURN: i64 = 0;
const ENDED: i64 = 1;
const WAITS: i64 = 2;

pub struct GroupMember {
    pub run: RunId,
    pub waits_turn: bool,
}

impl Tx<'_> {
    /// Called with every save of a run.
    pub(super) fn index_run(&self, run: &RunRecord) -> Result<()> {
        match run.next_try.filter(|_| run.halt.is_none()) {
            Some(next) => self.execute(
                "INSERT OR REPLACE INTO next_tries VALUES (?, ?)",
                [run.seq, next.at.0],
            )?,
            None => self.execute("DELETE FROM next_tries WHERE run = ?", [run.seq])?,
        };
        if run.undismissed {
            self.execute("INSERT OR IGNORE INTO failures VALUES (?)", [run.seq])?;
        } else if run.status.finished() {
            self.execute("DELETE FROM failures WHERE run = ?", [run.seq])?;
        }
        let Some(group) = &run.group else {
            return Ok(());
        };
        if run.status.finished() {
            self.execute("UPDATE queue SET state = ? WHERE run = ?", [ENDED, run.seq])?;
        } else {
            let state = if run.waits_turn { WAITS } else { HAS_TURN };
            let sql = "INSERT INTO queue VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET state = ?3 WHERE state != ?3";
            self.execute(sql, params![run.seq, group, state])?;
        }
        Ok(())
    }

    /// Up to `limit` runs of the group: the one that has its turn, and then the rest in order.
    pub fn group_members(&self, group: &str, limit: u32) -> Result<Vec<GroupMember>> {
        let sql = "SELECT id, queue.state FROM queue CROSS JOIN runs ON seq = run
                   WHERE name = ? ORDER BY queue.state, run LIMIT ?";
        self.all(sql, params![group, limit], |row| {
            Ok(GroupMember {
                run: RunId(row.get(0)?),
                waits_turn: row.get::<_, i64>(1)? == WAITS,
            })
        })
    }

    /// The first run after this one that has had an effect, of the same group or else of the same
    /// workflow. It looks only so far, so that showing an old run stays quick.
    pub fn newer_run_with_effects(&self, run: &RunRecord) -> Result<Option<RunRecord>> {
        let (field, name) = match &run.group {
            Some(group) => ("group", group),
            None => ("workflow", &run.workflow),
        };
        let sql = "SELECT seq, state FROM runs WHERE seq > ?1 AND seq <= ?1 + 10000
                   AND CASE WHEN instr(state, '\"effects\"') AND json_valid(state)
                       THEN state ->> ?2 = ?3 AND state -> 'effects' IS NOT NULL END
                   ORDER BY seq LIMIT 1";
        self.first(sql, params![run.seq, field, name], |row| read_run(row, 0))
    }

    /// Each run that has ended and is still in its group, with the name of that group.
    pub fn ended_members(&self) -> Result<Vec<(RunId, String)>> {
        let sql = format!(
            "SELECT id, name FROM queue CROSS JOIN runs ON seq = run WHERE queue.state = {ENDED}"
        );
        self.all(&sql, [], |row| Ok((RunId(row.get(0)?), row.get(1)?)))
    }

    pub fn leave_group(&self, run: &RunId) -> Result<()> {
        self.execute(
            "DELETE FROM queue WHERE run = (SELECT seq FROM runs WHERE id = ?)",
            [&run.0],
        )?;
        Ok(())
    }
}
