//! Recognises a request that has been sent before.
//!
//! There is no table of requests. The event that a request causes records its id, so the change and
//! the receipt for it are always committed together.

use crate::model::{Result, RunId};
use crate::store::Tx;

impl Tx<'_> {
    /// Finds an earlier change whose `Who::request` starts with `prefix`. Returns that whole
    /// request id, and the run that it changed.
    pub fn find_request(&self, prefix: &str) -> Result<Option<(String, RunId)>> {
        let sql = "SELECT json_extract(data, '$.request'), runs.id
                   FROM events INDEXED BY events_by_request
                   CROSS JOIN runs ON runs.seq = events.run
                   WHERE by IS NOT NULL
                     AND json_extract(data, '$.request') BETWEEN ?1 AND ?1 || '~'
                   LIMIT 1";
        self.first(sql, [prefix], |row| Ok((row.get(0)?, RunId(row.get(1)?))))
    }
}
