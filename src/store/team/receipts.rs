//! Finds what a request has already done, from the event that was committed along with it.

use crate::model::{Result, RunId};
use crate::store::Tx;

impl Tx<'_> {
    /// The whole `Who::request` of an earlier change whose request starts with `prefix`, and the run it changed.
    pub fn receipt(&self, prefix: &str) -> Result<Option<(String, RunId)>> {
        let sql = "SELECT json_extract(data, '$.request'), runs.id FROM events INDEXED BY events_by_request
                   CROSS JOIN runs ON runs.seq = events.run
                   WHERE by IS NOT NULL AND json_extract(data, '$.request') BETWEEN ?1 AND ?1 || '~' LIMIT 1";
        self.first(sql, [prefix], |row| Ok((row.get(0)?, RunId(row.get(1)?))))
    }
}
