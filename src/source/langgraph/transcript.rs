//! A thread's messages as a transcript: those in its state, then the tokens of the run at work.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::Value;
use sse_stream::SseByteStream;
use tokio::sync::mpsc;

use super::api::{Api, State};
use super::snapshot::Snapshot;
use super::view::View;
use crate::model::{Batch, Chunk, ChunkKind, Result, digest, text};

/// The server sends a heartbeat every few seconds.
const SILENCE: Duration = Duration::from_secs(30);
const REJOIN: Duration = Duration::from_millis(500);
const EVENT_BYTES: usize = 64 << 20;

/// Those of the thread, then those of its subgraphs.
pub fn messages(state: &State) -> Vec<&Value> {
    let inner = state
        .tasks
        .iter()
        .filter_map(|task| task.state.as_ref())
        .flat_map(messages);
    in_values(&state.values).chain(inner).collect()
}

fn in_values(values: &Value) -> impl Iterator<Item = &Value> {
    values["messages"].as_array().into_iter().flatten()
}

/// A graph can rewrite its messages, so there is no place to continue from: a later call starts over.
pub async fn send(
    api: &Api,
    thread: &str,
    after: u64,
    follow: bool,
    out: &mpsc::Sender<Batch>,
) -> Result<()> {
    let mut writer = Writer {
        seq: after,
        batch: Batch {
            restart: after > 0,
            chunks: Vec::new(),
        },
        ..Writer::default()
    };
    let mut last_events: HashMap<String, String> = HashMap::new();
    loop {
        let snapshot = Snapshot::of(api, thread).await?;
        let run = View::new("", &snapshot).run;
        writer.all(messages(&snapshot.state));
        if let Some(error) = run.error.as_ref().filter(|_| !writer.blocks.is_empty()) {
            writer.whole(
                "failure",
                "",
                ChunkKind::Notice,
                &format!("The run failed: {error}"),
            );
        }
        writer.flush(out).await;
        if !follow || run.stopped() {
            return Ok(());
        }
        if let Some(turn) = snapshot.turns.iter().rfind(|turn| turn.active()) {
            let last = last_events
                .entry(turn.run_id.clone())
                .or_insert_with(|| "-1".into());
            let response = api.stream(thread, &turn.run_id, last).await?;
            // Whatever ends the stream, the state says whether the run goes on, and holds what was missed.
            let unparsed = AtomicUsize::new(0);
            let bytes = response.bytes_stream().take_while(|bytes| {
                let size = bytes.as_ref().map_or(0, |bytes| bytes.len());
                std::future::ready(unparsed.fetch_add(size, Ordering::Relaxed) < EVENT_BYTES)
            });
            let mut events = std::pin::pin!(SseByteStream::new(bytes));
            while let Ok(Some(Ok(event))) = tokio::time::timeout(SILENCE, events.next()).await {
                unparsed.store(0, Ordering::Relaxed);
                let data = serde_json::from_str(event.data.as_deref().unwrap_or_default())
                    .unwrap_or_default();
                writer.event(event.event.as_deref().unwrap_or_default(), &data);
                writer.flush(out).await;
                if let Some(id) = event
                    .id
                    .filter(|id| id.bytes().all(|byte| byte.is_ascii_graphic()))
                {
                    *last = id;
                }
            }
        }
        tokio::time::sleep(REJOIN).await;
    }
}

/// Says each thing once, though it may arrive as tokens, as the text so far and as a whole message.
#[derive(Default)]
struct Writer {
    seq: u64,
    batch: Batch,
    /// By message and part: its block, and what has been sent of it.
    blocks: HashMap<(String, String), (u64, String)>,
    complete: HashSet<String>,
}

impl Writer {
    async fn flush(&mut self, out: &mpsc::Sender<Batch>) {
        if self.batch != Batch::default() {
            // The caller watches for a reader that has gone.
            let _ = out.send(std::mem::take(&mut self.batch)).await;
        }
    }

    fn event(&mut self, name: &str, data: &Value) {
        // A subgraph's events carry its name after a bar.
        match name.split('|').next() {
            Some("messages") if data[0]["type"] == "AIMessageChunk" => self.tokens(&data[0]),
            Some("messages") => self.all([&data[0]]),
            Some("messages/partial") => {
                for message in data.as_array().into_iter().flatten() {
                    let Some(id) = message["id"]
                        .as_str()
                        .filter(|id| !self.complete.contains(*id))
                    else {
                        continue;
                    };
                    for (kind, words) in content(message) {
                        self.whole(id, kind.word(), kind, &words);
                    }
                }
            }
            Some("messages/complete") => self.all(data.as_array().into_iter().flatten()),
            Some("values") => self.all(in_values(data)),
            _ => {}
        }
    }

    fn tokens(&mut self, chunk: &Value) {
        let Some(id) = chunk["id"]
            .as_str()
            .filter(|id| !self.complete.contains(*id))
        else {
            return;
        };
        for (kind, words) in content(chunk) {
            self.more(id, kind.word(), kind, &words);
        }
        for call in chunk["tool_call_chunks"].as_array().into_iter().flatten() {
            let name = call["name"]
                .as_str()
                .filter(|name| !name.is_empty())
                .map(|name| format!("{name} "));
            let words = name.unwrap_or_default() + call["args"].as_str().unwrap_or_default();
            self.more(
                id,
                &format!("call {}", call["index"]),
                ChunkKind::ToolCall,
                &words,
            );
        }
    }

    fn all<'a>(&mut self, messages: impl IntoIterator<Item = &'a Value>) {
        for (place, message) in messages.into_iter().enumerate() {
            let id = message["id"]
                .as_str()
                .map_or_else(|| digest(format!("{place} {message}")), String::from);
            if !self.complete.insert(id.clone()) {
                continue;
            }
            for (kind, words) in content(message) {
                self.whole(&id, kind.word(), kind, &words);
            }
            let calls = message["tool_calls"]
                .as_array()
                .map_or(&[][..], Vec::as_slice);
            // Providers number streamed calls from 0, or by their place among the content blocks.
            let streamed: Vec<_> = (0..=2 * calls.len() + 1)
                .filter_map(|n| {
                    self.blocks
                        .get(&(id.clone(), format!("call {n}")))?
                        .1
                        .split_once(' ')
                })
                .filter_map(|(name, args)| {
                    Some((name.to_owned(), serde_json::from_str::<Value>(args).ok()?))
                })
                .collect();
            for (n, call) in calls.iter().enumerate() {
                if !streamed
                    .iter()
                    .any(|(name, args)| call["name"] == *name && call["args"] == *args)
                {
                    let words = format!("{} {}", text::plain(&call["name"]), call["args"]);
                    self.more(&id, &format!("whole call {n}"), ChunkKind::ToolCall, &words);
                }
            }
        }
    }

    /// Sends what is new in `words`. If we joined part-way, they get a passage of their own.
    fn whole(&mut self, id: &str, part: &str, kind: ChunkKind, words: &str) {
        let sent = self
            .blocks
            .get(&(id.into(), part.into()))
            .map_or("", |(_, sent)| sent);
        let rest = words.strip_prefix(sent).unwrap_or_else(|| {
            self.blocks.remove(&(id.into(), part.into()));
            words
        });
        self.more(id, part, kind, rest);
    }

    fn more(&mut self, id: &str, part: &str, kind: ChunkKind, words: &str) {
        if words.is_empty() {
            return;
        }
        self.seq = self.seq.saturating_add(1);
        let (block, sent) = self
            .blocks
            .entry((id.into(), part.into()))
            .or_insert((self.seq, String::new()));
        sent.push_str(words);
        self.batch.chunks.push(Chunk {
            seq: self.seq,
            block: *block,
            kind,
            text: words.into(),
        });
    }
}

/// A message's thinking and its words.
fn content(message: &Value) -> [(ChunkKind, String); 2] {
    let (mut thinking, mut words) = (
        String::new(),
        message.as_str().unwrap_or_default().to_owned(),
    );
    let content = &message["content"];
    for block in content
        .as_array()
        .map_or(std::slice::from_ref(content), Vec::as_slice)
    {
        words.extend(block.as_str().or(block["text"].as_str()));
        thinking.extend(block["thinking"].as_str().or(block["reasoning"].as_str()));
    }
    let kind = match message["type"].as_str().or(message["role"].as_str()) {
        Some("ai" | "assistant" | "AIMessageChunk") => ChunkKind::Text,
        Some("tool") => {
            // Results need not come in the order of their calls.
            words = format!(
                "{}: {words}",
                message["name"]
                    .as_str()
                    .or(message["tool_call_id"].as_str())
                    .unwrap_or("tool")
            );
            ChunkKind::ToolResult
        }
        _ => ChunkKind::Prompt,
    };
    [(ChunkKind::Thinking, thinking), (kind, words)]
}
