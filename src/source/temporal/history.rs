//! A run's history, read as a timeline and as a transcript.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::api::{Api, Tokens, attributes, event_type, number};
use super::ids::Key;
use super::memo::{ANSWER_UPDATE, MEMO_KEY, Memo, TRANSCRIPT_SIGNAL};
use super::{Temporal, payload};
use crate::model::{Batch, Chunk, ChunkKind, Result, RunId, TraceEntry, text};

/// A chunk's `seq` is its event's id, then its place in that event.
const PLACE_BITS: u32 = 20;
const IDLE: Duration = Duration::from_millis(200);

/// A place in a history. Kept between calls, so that paging through a long one reads it once.
#[derive(Default)]
pub struct Timeline {
    run: RunId,
    /// The index of the first entry that has not been handed out or passed over.
    next: u64,
    ready: VecDeque<TraceEntry>,
    token: String,
    tokens: Tokens,
    ended: bool,
    /// By the id of the event that scheduled each.
    activities: HashMap<u64, String>,
}

impl Timeline {
    pub async fn read(
        &mut self,
        api: &Api,
        key: &Key,
        start: u64,
        limit: usize,
    ) -> Result<Vec<TraceEntry>> {
        if self.run != key.run() || start < self.next || (self.ended && self.ready.len() < limit) {
            *self = Self {
                run: key.run(),
                ..Self::default()
            };
        }
        let mut entries = Vec::new();
        while entries.len() < limit {
            if let Some(entry) = self.ready.pop_front() {
                self.next = entry.index + 1;
                entries.extend((entry.index >= start).then_some(entry));
            } else if self.ended {
                break;
            } else {
                let page = api
                    .events(key, "history", &[("nextPageToken", &self.token)])
                    .await?;
                self.tokens.check(api, &page.next_page_token)?;
                (self.ended, self.token) = (page.next_page_token.is_empty(), page.next_page_token);
                self.ready = page
                    .history
                    .events
                    .iter()
                    .map(|event| self.entry(event))
                    .collect();
            }
        }
        Ok(entries)
    }

    fn entry(&mut self, event: &Value) -> TraceEntry {
        let (id, about, what) = (
            number(&event["eventId"]),
            attributes(event),
            event_type(event),
        );
        if let Some(name) = about["activityType"]["name"].as_str() {
            self.activities.insert(id, name.into());
        }
        let mut entry = TraceEntry {
            index: id.saturating_sub(1),
            at: event["eventTime"].as_str().and_then(|at| at.parse().ok()),
            kind: what.to_lowercase(),
            step: self
                .activities
                .get(&id)
                .or(self.activities.get(&number(&about["scheduledEventId"])))
                .cloned(),
            text: what.to_lowercase().replace('_', " "),
            ..TraceEntry::default()
        };
        let kind = match what {
            "WORKFLOW_EXECUTION_STARTED" => Some("run_started"),
            "WORKFLOW_EXECUTION_COMPLETED" => Some("run_finished"),
            "ACTIVITY_TASK_SCHEDULED" => Some("step_started"),
            "ACTIVITY_TASK_COMPLETED" => Some("step_finished"),
            "ACTIVITY_TASK_FAILED" | "ACTIVITY_TASK_TIMED_OUT" => Some("step_failed"),
            "WORKFLOW_TASK_FAILED" => Some("attention"),
            _ => None,
        };
        entry.kind = kind.map_or(entry.kind, String::from);
        for (theirs, ours) in [("input", "input"), ("result", "output")] {
            if let Some(value) = payload::arguments(&about[theirs]).filter(|value| !value.is_null())
            {
                entry.data[ours] = value;
            }
        }
        let said = [
            &about["failure"]["message"],
            &about["reason"],
            &about["signalName"],
        ];
        if let Some(said) = said.into_iter().find_map(Value::as_str) {
            entry.text = format!("{}: {}", entry.text, text::cut(said, 300));
        }
        if matches!(
            what,
            "WORKFLOW_EXECUTION_CANCEL_REQUESTED" | "WORKFLOW_EXECUTION_TERMINATED"
        ) {
            entry.by = about["identity"].as_str().map(String::from);
        }
        if let Some(vote) = vote(event) {
            let did = if vote["decision"] == "reject" {
                "rejected"
            } else {
                "approved"
            };
            entry.text = vote["comment"]
                .as_str()
                .map_or(did.into(), |comment| format!("{did}: \"{comment}\""));
            (entry.kind, entry.by) = ("decision".into(), vote["by"].as_str().map(String::from));
            entry.step = vote["gate"]
                .as_str()
                .map(|gate| gate.rsplit_once('#').map_or(gate, |(step, _)| step).into());
            entry.data = json!({"decision": vote["decision"], "value": vote["value"]});
        }
        if let Some(gate) = memo(event).and_then(|mut memo| memo.gates.pop()) {
            let kind = if gate.votes.is_empty() {
                "gate_opened"
            } else {
                "gate_waiting"
            };
            (entry.kind, entry.step) = (kind.into(), Some(gate.step().into()));
            entry.text = format!("waiting: {}", gate.title);
        }
        entry
    }
}

/// The vote that this event records.
pub fn vote(event: &Value) -> Option<Value> {
    let input = &attributes(event)["acceptedRequest"]["input"];
    (input["name"] == ANSWER_UPDATE).then(|| payload::arguments(&input["args"]))?
}

/// The gates that this event published.
pub fn memo(event: &Value) -> Option<Memo> {
    Memo::read(payload::decode(
        &attributes(event)["upsertedMemo"]["fields"][MEMO_KEY],
    )?)
}

impl Temporal {
    pub(super) async fn send_transcript(
        &self,
        key: &Key,
        after: u64,
        follow: bool,
        out: &mpsc::Sender<Batch>,
    ) -> Result<()> {
        let (mut writer, mut token, mut read) = (Writer::default(), String::new(), 0);
        loop {
            let run = self.view(&self.api.describe(key).await?).run;
            let last_round = !follow || run.stopped();
            // A page that waits for news has a token while the run is open, so the history's length ends a round.
            while !(last_round && read >= run.trace_count) {
                let page = self
                    .api
                    .events(
                        key,
                        "history",
                        &[("waitNewEvent", "true"), ("nextPageToken", &token)],
                    )
                    .await?;
                let (before, mut chunks) = (read, Vec::new());
                for event in page
                    .history
                    .events
                    .iter()
                    .filter(|event| number(&event["eventId"]) > before)
                {
                    read = read.max(number(&event["eventId"]));
                    chunks.extend(
                        writer
                            .chunks(event)
                            .into_iter()
                            .filter(|chunk| chunk.seq > after),
                    );
                }
                token = page.next_page_token;
                let gone = !chunks.is_empty()
                    && out
                        .send(Batch {
                            restart: false,
                            chunks,
                        })
                        .await
                        .is_err();
                if gone || token.is_empty() {
                    return Ok(());
                }
                if read == before {
                    tokio::time::sleep(IDLE).await;
                    break;
                }
                if read >= run.trace_count {
                    break;
                }
            }
            if last_round {
                return Ok(());
            }
        }
    }
}

/// Turns transcript signals into chunks.
#[derive(Default)]
struct Writer {
    /// Step, attempt and number of each batch so far, since a signal can be sent twice.
    batches: HashSet<String>,
    attempts: HashSet<String>,
}

impl Writer {
    fn chunks(&mut self, event: &Value) -> Vec<Chunk> {
        let about = attributes(event);
        if matches!(
            event_type(event),
            "ACTIVITY_TASK_COMPLETED" | "ACTIVITY_TASK_FAILED" | "ACTIVITY_TASK_TIMED_OUT"
        ) {
            // A step that runs again in a loop counts from the start.
            self.batches.clear();
        }
        if about["signalName"] != TRANSCRIPT_SIGNAL {
            return Vec::new();
        }
        let mut passages = Vec::new();
        match payload::arguments(&about["input"]) {
            None => passages.push((
                ChunkKind::Notice,
                "A part of the transcript is encrypted.".to_owned(),
            )),
            Some(batch) => {
                let (step, attempt) = (text::plain(&batch["step"]), number(&batch["attempt"]));
                if !self
                    .batches
                    .insert(json!([step, attempt, batch["seq"]]).to_string())
                {
                    return Vec::new();
                }
                if attempt > 1 && self.attempts.insert(json!([step, attempt]).to_string()) {
                    passages.push((
                        ChunkKind::Notice,
                        format!("{step} started again, as attempt {attempt}."),
                    ));
                }
                passages.extend(
                    batch["entries"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .filter_map(|entry| {
                            let kind = match entry["role"].as_str().unwrap_or_default() {
                                "user" | "system" => ChunkKind::Prompt,
                                "tool" => ChunkKind::ToolResult,
                                role => role.parse().unwrap_or(ChunkKind::Text),
                            };
                            Some((kind, entry["text"].as_str()?.to_owned()))
                        }),
                );
            }
        }
        let first = number(&event["eventId"]) << PLACE_BITS;
        let places = (0..1 << PLACE_BITS).map(|place| first | place);
        passages
            .into_iter()
            .zip(places)
            .map(|((kind, text), seq)| Chunk {
                seq,
                block: seq,
                kind,
                text,
            })
            .collect()
    }
}
