//! Step logs and transcripts, which are written as they arrive.

use rusqlite::params;

use super::{RunRecord, Tx, errors};
use crate::model::{Chunk, ChunkKind, Result, RunId};

const TRANSCRIPT: i64 = -1;
const INSERT: &str = "INSERT INTO chunks (run, log, block, kind, bytes) VALUES (?, ?, ?, ?, ?)";

impl Tx<'_> {
    /// Adds bytes that begin `offset` into the log, and lets go of those more than `keep` behind.
    pub fn append_log(
        &self,
        run: &RunRecord,
        entry: u64,
        offset: u64,
        bytes: &[u8],
        keep: u64,
    ) -> Result<()> {
        self.execute(
            INSERT,
            params![run.seq, entry as i64, offset as i64, "log", bytes],
        )?;
        if offset > keep {
            let sql = "DELETE FROM chunks WHERE run = ?1 AND log = ?2 AND seq <
                       (SELECT seq FROM chunks WHERE run = ?1 AND log = ?2 AND block >= ?3 ORDER BY seq LIMIT 1)";
            self.execute(sql, [run.seq, entry as i64, (offset - keep) as i64])?;
        }
        Ok(())
    }

    /// The last `most` bytes of the log of the step that started at trace entry `entry`.
    pub fn log(&self, run: &RunRecord, entry: u64, most: usize) -> Result<String> {
        let (mut pieces, mut size) = (Vec::new(), 0);
        self.each(
            "SELECT bytes FROM chunks WHERE run = ? AND log = ? ORDER BY seq DESC",
            [run.seq, entry as i64],
            |row| {
                let bytes: Vec<u8> = row.get(0)?;
                size += bytes.len();
                pieces.push(bytes);
                Ok(size < most)
            },
        )?;
        pieces.reverse();
        Ok(String::from_utf8_lossy(&pieces.concat()[size.saturating_sub(most)..]).into_owned())
    }

    pub fn append_transcript(
        &self,
        run: &RunRecord,
        block: u64,
        kind: ChunkKind,
        text: &str,
    ) -> Result<()> {
        self.execute(
            INSERT,
            params![
                run.seq,
                TRANSCRIPT,
                block as i64,
                kind.word(),
                text.as_bytes()
            ],
        )
        .map(drop)
    }

    /// A page of the transcript.
    pub fn transcript(&self, run: &RunRecord, after: u64) -> Result<Vec<Chunk>> {
        let sql = "SELECT seq, block, kind, bytes FROM chunks WHERE run = ? AND log = ? AND seq > ? ORDER BY seq LIMIT 2000";
        self.all(sql, [run.seq, TRANSCRIPT, after as i64], |row| {
            Ok(Chunk {
                seq: row.get::<_, i64>(0)? as u64,
                block: row.get::<_, i64>(1)? as u64,
                kind: row.get::<_, String>(2)?.parse().map_err(errors::damaged)?,
                text: String::from_utf8_lossy(&row.get::<_, Vec<u8>>(3)?).into_owned(),
            })
        })
    }

    /// The runs whose logs grew after chunk `after`.
    pub fn runs_logging(&self, after: i64) -> Result<Vec<RunId>> {
        let sql = "SELECT DISTINCT runs.id FROM chunks CROSS JOIN runs ON runs.seq = chunks.run WHERE chunks.seq > ? AND log >= 0";
        self.all(sql, [after], |row| Ok(RunId(row.get(0)?)))
    }
}
