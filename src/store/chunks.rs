//! Step logs and agent transcripts, stored in chunks as they arrive.
//!
//! Both use the `chunks` table. For a step's log, `log` is the trace entry at which the step
//! started, and `block` is the chunk's byte offset. For the transcript, `log` is [`TRANSCRIPT`],
//! and `block` numbers the passage.

use rusqlite::{Row, params};

use super::{Tx, errors};
use crate::model::{Chunk, ChunkKind, LogChunk, Result, RunId, RunRecord, limits};

const TRANSCRIPT: i64 = -1;
const INSERT: &str = "INSERT INTO chunks (run, log, block, kind, bytes) VALUES (?, ?, ?, ?, ?)";

impl Tx<'_> {
    /// Appends `bytes`, which begin at `offset`, to the log of the step that started at trace entry
    /// `entry`. Chunks that begin more than `keep` bytes before `offset` are deleted.
    pub fn append_log(
        &self,
        run: &RunRecord,
        entry: u64,
        offset: u64,
        bytes: &[u8],
        keep: u64,
    ) -> Result<()> {
        let log = entry as i64;
        self.execute(INSERT, params![run.seq, log, offset as i64, "log", bytes])?;
        if offset > keep {
            let oldest_kept = (offset - keep) as i64;
            let sql = "DELETE FROM chunks WHERE run = ?1 AND log = ?2 AND seq < (
                           SELECT seq FROM chunks WHERE run = ?1 AND log = ?2 AND block >= ?3
                           ORDER BY seq LIMIT 1
                       )";
            self.execute(sql, [run.seq, log, oldest_kept])?;
        }
        Ok(())
    }

    /// The last `max_bytes` of the log of the step that started at trace entry `entry`.
    pub fn log(&self, run: &RunRecord, entry: u64, max_bytes: usize) -> Result<String> {
        let mut chunks = Vec::new();
        let mut size = 0;
        let sql = "SELECT bytes FROM chunks WHERE run = ? AND log = ? ORDER BY seq DESC";
        self.each(sql, [run.seq, entry as i64], |row| {
            let chunk: Vec<u8> = row.get(0)?;
            size += chunk.len();
            chunks.push(chunk);
            Ok(size < max_bytes)
        })?;
        chunks.reverse();
        let bytes = chunks.concat();
        let start = size.saturating_sub(max_bytes);
        Ok(String::from_utf8_lossy(&bytes[start..]).into_owned())
    }

    /// One page of the steps' logs, from just past the chunk whose `seq` is `after`.
    pub fn logs(&self, run: &RunRecord, after: u64) -> Result<Vec<LogChunk>> {
        let sql = "SELECT chunks.seq, log, step, bytes
                   FROM chunks CROSS JOIN events ON events.run = chunks.run AND entry = log
                   WHERE chunks.run = ?1 AND chunks.seq > ?2
                   AND log >= coalesce((SELECT log FROM chunks WHERE seq = ?2 AND run = ?1 AND log > 0), 0)
                   ORDER BY log, chunks.seq";
        // A step's chunks are joined before they are read as text, since one may end inside a character.
        let mut pieces: Vec<(LogChunk, Vec<u8>)> = Vec::new();
        let mut size = 0;
        self.each(sql, [run.seq, after as i64], |row| {
            let seq = row.get::<_, i64>(0)? as u64;
            let entry = row.get::<_, i64>(1)? as u64;
            let bytes: Vec<u8> = row.get(3)?;
            size += bytes.len();
            match pieces.last_mut() {
                Some((chunk, so_far)) if chunk.entry == entry => {
                    chunk.seq = seq;
                    so_far.extend(bytes);
                }
                _ => pieces.push((
                    LogChunk {
                        seq,
                        entry,
                        step: row.get(2)?,
                        text: String::new(),
                    },
                    bytes,
                )),
            }
            Ok(size < limits::PAGE_BYTES)
        })?;
        let with_text = |(chunk, bytes): (LogChunk, Vec<u8>)| LogChunk {
            text: String::from_utf8_lossy(&bytes).into_owned(),
            ..chunk
        };
        Ok(pieces.into_iter().map(with_text).collect())
    }

    pub fn append_transcript(
        &self,
        run: &RunRecord,
        block: u64,
        kind: ChunkKind,
        text: &str,
    ) -> Result<()> {
        let block = block as i64;
        let values = params![run.seq, TRANSCRIPT, block, kind.word(), text.as_bytes()];
        self.execute(INSERT, values)?;
        Ok(())
    }

    /// How many chunks the transcript has, and how many bytes.
    pub fn transcript_size(&self, run: &RunRecord) -> Result<(u64, usize)> {
        let sql = "SELECT count(*), coalesce(sum(length(bytes)), 0) FROM chunks WHERE run = ? AND log = ?";
        let sizes = self.first(sql, [run.seq, TRANSCRIPT], |row| {
            Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?))
        })?;
        let (chunks, bytes) = sizes.unwrap_or_default();
        Ok((chunks as u64, bytes as usize))
    }

    /// One page of the transcript, from just past the chunk whose `seq` is `after`.
    pub fn transcript(&self, run: &RunRecord, after: u64) -> Result<Vec<Chunk>> {
        let sql = "SELECT seq, block, kind, bytes FROM chunks
                   WHERE run = ? AND log = ? AND seq > ? ORDER BY seq LIMIT 2000";
        self.all(sql, [run.seq, TRANSCRIPT, after as i64], read_chunk)
    }

    /// The runs whose step logs have grown since the chunk whose `seq` is `after`.
    pub fn runs_with_new_logs(&self, after: i64) -> Result<Vec<RunId>> {
        let sql = "SELECT DISTINCT runs.id FROM chunks CROSS JOIN runs ON runs.seq = chunks.run
                   WHERE chunks.seq > ? AND log >= 0";
        self.all(sql, [after], |row| Ok(RunId(row.get(0)?)))
    }
}

fn read_chunk(row: &Row) -> Result<Chunk> {
    let seq: i64 = row.get(0)?;
    let block: i64 = row.get(1)?;
    let kind: String = row.get(2)?;
    let bytes: Vec<u8> = row.get(3)?;
    Ok(Chunk {
        seq: seq as u64,
        block: block as u64,
        kind: kind.parse().map_err(errors::damaged)?,
        text: String::from_utf8_lossy(&bytes).into_owned(),
    })
}
