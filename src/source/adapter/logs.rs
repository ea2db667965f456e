//! Steps' logs, for an engine that hands them out one step at a time.

use futures_util::future::join_all;

use crate::model::{EventKind, LogChunk, Result, RunId, TraceEntry, text};
use crate::outside::contract::OutsideEngine;

/// Each log costs requests, so a timeline shows only so many.
const IN_A_TIMELINE: usize = 3;
const TAIL_BYTES: usize = 16 << 10;
/// A chunk's `seq` is its entry's index, followed by this many bits for where in the log it ends.
const PLACE_BITS: u32 = 32;
const PAGE_BYTES: usize = 4 << 20;

fn has_log(entry: &TraceEntry) -> bool {
    !entry.data["log"].is_null()
}

/// The indexes of the entries whose logs are worth showing: those of failed steps, then the latest.
pub fn worth_showing(trace: &[TraceEntry]) -> Vec<u64> {
    let failures = trace
        .iter()
        .filter(|entry| entry.event_kind() == Some(EventKind::StepFailed));
    let failed: Vec<_> = failures.map(|entry| &entry.step).collect();
    let mut logged: Vec<_> = trace.iter().rev().filter(|entry| has_log(entry)).collect();
    logged.sort_by_key(|entry| !failed.contains(&&entry.step));
    logged
        .iter()
        .take(IN_A_TIMELINE)
        .map(|entry| entry.index)
        .collect()
}

/// A log that cannot be read says why, so that the rest of the timeline still shows.
pub async fn add_tails(
    engine: &impl OutsideEngine,
    run: &RunId,
    entries: &mut [TraceEntry],
    wanted: &[u64],
) {
    let wanted = entries
        .iter_mut()
        .filter(|entry| wanted.contains(&entry.index));
    join_all(wanted.map(async |entry| {
        let log = engine.step_log(run, &entry.data["log"]).await;
        let log = log.unwrap_or_else(|refusal| format!("(The log cannot be read: {refusal})"));
        entry.log = (!log.is_empty()).then(|| text::tail(&log, TAIL_BYTES).into());
    }))
    .await;
}

pub async fn chunks(engine: &impl OutsideEngine, run: &RunId, after: u64) -> Result<Vec<LogChunk>> {
    let (first, already_read) = (after >> PLACE_BITS, after as u32 as usize);
    let mut chunks = Vec::new();
    let mut bytes = 0;
    for entry in engine.trace(run, first, usize::MAX).await? {
        if entry.index < first || !has_log(&entry) {
            continue;
        }
        let log = engine.step_log(run, &entry.data["log"]).await?;
        let start = if entry.index == first {
            already_read
        } else {
            0
        };
        if let Some(text) = log.get(start..).filter(|text| !text.is_empty()) {
            bytes += text.len();
            chunks.push(LogChunk {
                seq: entry.index << PLACE_BITS | log.len() as u64,
                step: entry.step.unwrap_or_default(),
                entry: entry.index,
                text: text.into(),
            });
        }
        if bytes > PAGE_BYTES {
            break;
        }
    }
    Ok(chunks)
}
