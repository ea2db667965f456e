//! A little disk space that is kept back for `prune`. SQLite needs room even to delete rows, so
//! without this a full disk could not be emptied.

use super::Store;
use crate::model::Result;

const RESERVE: &str = ".reserve";
const RESERVE_BYTES: usize = 256 << 10;

impl Store {
    pub fn make_reserve(&self) {
        // The store works without it.
        let _ = std::fs::write(self.dir().join(RESERVE), vec![0; RESERVE_BYTES]);
    }

    pub fn release_reserve(&self) {
        let _ = std::fs::remove_file(self.dir().join(RESERVE));
    }

    /// How much room the store's disk has. If that cannot be found out, it counts as plenty.
    pub fn free_bytes(&self) -> u64 {
        let disk = rustix::fs::statvfs(self.dir());
        disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Moves the write-ahead log's commits into the database, which frees the log's space.
    pub fn empty_log(&self) -> Result<()> {
        self.without_transaction(|sql| sql.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))
    }
}
