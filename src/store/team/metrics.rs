//! The counts that `GET /metrics` reports.

use rusqlite::params;

use crate::model::{Result, Time};
use crate::store::Tx;
use crate::store::search::IN_ATTENTION;

/// The upper bounds of the histogram of decision times, in seconds. The last takes all the rest.
pub const DECISION_BUCKETS: [i64; 9] = [10, 60, 300, 900, 3_600, 14_400, 86_400, 604_800, i64::MAX];

/// The decisions that fell in one bucket.
#[derive(Default)]
pub struct DecisionTimes {
    pub count: i64,
    pub millis: i64,
}

impl Tx<'_> {
    /// Counts a gate that was opened at that time, and has now been approved or rejected.
    pub fn note_decision_time(&self, opened_at: Time) -> Result<()> {
        let millis = (self.now.0 - opened_at.0).max(0);
        let bucket = DECISION_BUCKETS
            .into_iter()
            .find(|seconds| millis <= seconds.saturating_mul(1_000));
        let sql = "INSERT INTO decision_times VALUES (?1, 1, ?2)
                   ON CONFLICT DO UPDATE SET count = count + 1, millis = millis + ?2";
        self.execute(sql, params![bucket, millis])?;
        Ok(())
    }

    pub fn decision_times(&self, bucket: i64) -> Result<DecisionTimes> {
        let sql = "SELECT count, millis FROM decision_times WHERE within_seconds = ?";
        let read = self.first(sql, [bucket], |row| {
            Ok(DecisionTimes {
                count: row.get(0)?,
                millis: row.get(1)?,
            })
        });
        Ok(read?.unwrap_or_default())
    }

    /// How many gates wait for an answer, and when the first of them opened. Timers wait for nobody.
    pub fn unanswered_gates(&self) -> Result<(i64, Option<Time>)> {
        let sql = "SELECT count(*), CAST(1000 * min(unixepoch(state ->> 'opened_at', 'subsec')) AS INTEGER)
                   FROM gates WHERE pending AND state ->> 'kind' != 'timer'";
        let read = self.first(sql, [], |row| {
            Ok((row.get(0)?, row.get::<_, Option<_>>(1)?.map(Time)))
        });
        Ok(read?.unwrap_or_default())
    }

    pub fn attention_count(&self) -> Result<i64> {
        self.number(&format!("SELECT count(*) FROM ({IN_ATTENTION})"), [])
    }
}
