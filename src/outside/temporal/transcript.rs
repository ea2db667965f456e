//! A run's transcript, from the signals that its activities send.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::api::number;
use super::history::Event;
use super::ids::Execution;
use super::memo::TRANSCRIPT_SIGNAL;
use super::payload;
use super::reader::Reader;
use crate::model::{Chunk, ChunkKind, Result, text};
use crate::outside::json::Lenient;
use crate::outside::transcript::{Transcript, passage};

/// A chunk's `seq` is its event's id, followed by this many bits for its place in that event.
const PLACE_BITS: u32 = 20;
const IDLE_PAUSE: Duration = Duration::from_millis(200);

pub async fn send(reader: &Reader, execution: &Execution, out: &Transcript) -> Result<()> {
    let history = reader.history(execution);
    let mut signals = Signals::default();
    let mut token = String::new();
    let mut last_read = 0;
    loop {
        let run = reader.describe(execution).await?.run;
        let is_last_round = !out.follow || run.stopped();
        // An open run always has a next page, so the history's length says when a round is over.
        while !is_last_round || last_read < run.trace_count {
            let page = history.long_poll(&token).await?;
            let read_before = last_read;
            let mut chunks = Vec::new();
            for event in page
                .events()
                .iter()
                .filter(|event| event.id() > read_before)
            {
                last_read = last_read.max(event.id());
                chunks.extend(signals.chunks(event));
            }
            out.send(chunks).await;
            token = page.next_page_token;
            if token.is_empty() {
                return Ok(());
            }
            if last_read == read_before {
                tokio::time::sleep(IDLE_PAUSE).await;
                break;
            }
            if last_read >= run.trace_count {
                break;
            }
        }
        if is_last_round {
            return Ok(());
        }
    }
}

/// The signals seen so far, since one can be sent twice.
#[derive(Default)]
struct Signals {
    /// The step, attempt and number of each.
    batches: HashSet<String>,
    attempts: HashSet<(String, u64)>,
}

impl Signals {
    fn chunks(&mut self, event: &Event) -> Vec<Chunk> {
        if let "ACTIVITY_TASK_COMPLETED" | "ACTIVITY_TASK_FAILED" | "ACTIVITY_TASK_TIMED_OUT" =
            event.kind()
        {
            // A step that runs again in a loop numbers its batches from the start.
            self.batches.clear();
        }
        if event.attributes()["signalName"] != TRANSCRIPT_SIGNAL {
            return Vec::new();
        }
        let encrypted = "A part of the transcript is encrypted.";
        let passages = match payload::arguments(&event.attributes()["input"]) {
            Some(batch) => self.passages(&batch),
            None => vec![(ChunkKind::Notice, encrypted.into())],
        };
        let mut chunks = Vec::new();
        for (place, (kind, text)) in (0..1 << PLACE_BITS).zip(passages) {
            chunks.push(passage((event.id() << PLACE_BITS) | place, kind, text));
        }
        chunks
    }

    fn passages(&mut self, batch: &Value) -> Vec<(ChunkKind, String)> {
        let step = text::plain(&batch["step"]);
        let attempt = number(&batch["attempt"]);
        let mut passages = Vec::new();
        let key = json!([step, attempt, batch["seq"]]).to_string();
        if !self.batches.insert(key) {
            return passages;
        }
        if attempt > 1 && self.attempts.insert((step.to_string(), attempt)) {
            let notice = format!("{step} started again, as attempt {attempt}.");
            passages.push((ChunkKind::Notice, notice));
        }
        for entry in batch["entries"].items() {
            let kind = match entry["role"].text() {
                "user" | "system" => ChunkKind::Prompt,
                "tool" => ChunkKind::ToolResult,
                role => role.parse().unwrap_or(ChunkKind::Text),
            };
            passages.extend(entry["text"].string().map(|text| (kind, text)));
        }
        passages
    }
}
