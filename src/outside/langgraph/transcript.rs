//! A thread's messages as a transcript: those in its state, then the tokens of the run at work.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Response;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::api::Api;
use super::snapshot::Snapshot;
use super::view::View;
use crate::model::{Batch, Chunk, ChunkKind, Result, digest, text};
use crate::outside::http::REPLY_BYTES;
use crate::outside::json::Lenient;
use crate::outside::transcript::Transcript;

/// The server sends a heartbeat every few seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const REJOIN_PAUSE: Duration = Duration::from_millis(500);

/// A graph can rewrite its messages, so there is no place to continue from: a later call starts
/// over.
pub async fn send(api: &Api, thread: &str, out: &Transcript) -> Result<()> {
    let mut writer = Writer {
        seq: out.after,
        ..Writer::default()
    };
    writer.batch.restart = out.after > 0;
    let mut last_event_by_run = HashMap::new();
    loop {
        let snapshot = Snapshot::read(api, thread).await?;
        let run = View::new(&snapshot).run;
        writer.add_messages(snapshot.state.messages());
        if let Some(error) = &run.error
            && !writer.blocks.is_empty()
        {
            let notice = format!("The run failed: {error}");
            writer.set("failure", Part::Content(ChunkKind::Notice), &notice);
        }
        writer.flush(out).await;
        if !out.follow || run.stopped() {
            return Ok(());
        }
        if let Some(active) = snapshot.runs.iter().rfind(|run| run.active()) {
            let last_event = last_event_by_run.entry(active.run_id.clone());
            let last_event: &mut String = last_event.or_insert("-1".into());
            let stream = api.stream(thread, &active.run_id, last_event).await?;
            relay(stream, last_event, &mut writer, out).await;
        }
        tokio::time::sleep(REJOIN_PAUSE).await;
    }
}

/// Errors just end it. The state then says whether the run goes on, and holds what was missed.
async fn relay(stream: Response, last_event: &mut String, writer: &mut Writer, out: &Transcript) {
    let bytes_in_event = AtomicUsize::new(0);
    let bytes = stream.bytes_stream().take_while(|bytes| {
        let size = bytes.as_ref().map_or(0, |bytes| bytes.len());
        std::future::ready(bytes_in_event.fetch_add(size, Ordering::Relaxed) < REPLY_BYTES)
    });
    let mut events = std::pin::pin!(SseByteStream::new(bytes));
    while let Ok(Some(Ok(event))) = tokio::time::timeout(LONGEST_SILENCE, events.next()).await {
        bytes_in_event.store(0, Ordering::Relaxed);
        let data = serde_json::from_str(&event.data.unwrap_or_default()).unwrap_or_default();
        writer.add_event(&event.event.unwrap_or_default(), &data);
        writer.flush(out).await;
        // It goes back in a header.
        if let Some(id) = event.id
            && id.bytes().all(|byte| byte.is_ascii_graphic())
        {
            *last_event = id;
        }
    }
}

/// A part of one message, which becomes one block of the transcript.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Content(ChunkKind),
    /// By the index that its tokens carry.
    StreamedCall(Option<u64>),
    /// By its place among the message's calls.
    WholeCall(usize),
}

/// Sends each text once, though it may arrive as tokens, as the text so far and as a whole message.
#[derive(Default)]
struct Writer {
    seq: u64,
    batch: Batch,
    /// By message id and part: the block's number, and what has been sent of it.
    blocks: HashMap<(String, Part), (u64, String)>,
    complete_messages: HashSet<String>,
}

impl Writer {
    async fn flush(&mut self, out: &Transcript) {
        out.send_batch(std::mem::take(&mut self.batch)).await;
    }

    fn add_event(&mut self, name: &str, data: &Value) {
        // A subgraph's events carry its name after a bar.
        match name.split('|').next() {
            Some("messages") if data[0]["type"] == "AIMessageChunk" => self.add_tokens(&data[0]),
            Some("messages") => self.add_messages([&data[0]]),
            Some("messages/partial") => self.add_partial_messages(data.items()),
            Some("messages/complete") => self.add_messages(data.items()),
            Some("values") => self.add_messages(data["messages"].items()),
            _ => {}
        }
    }

    fn id_if_incomplete<'a>(&self, message: &'a Value) -> Option<&'a str> {
        let id = message["id"].as_str()?;
        (!self.complete_messages.contains(id)).then_some(id)
    }

    fn add_tokens(&mut self, tokens: &Value) {
        let Some(id) = self.id_if_incomplete(tokens) else {
            return;
        };
        for (kind, text) in content(tokens) {
            self.append(id, Part::Content(kind), &text);
        }
        for call in tokens["tool_call_chunks"].items() {
            let text = match call["name"].text() {
                "" => call["args"].text().into(),
                name => format!("{name} {}", call["args"].text()),
            };
            self.append(id, Part::StreamedCall(call["index"].as_u64()), &text);
        }
    }

    fn add_partial_messages(&mut self, messages: &[Value]) {
        for message in messages {
            if let Some(id) = self.id_if_incomplete(message) {
                self.set_content(id, message);
            }
        }
    }

    fn add_messages<'a>(&mut self, messages: impl IntoIterator<Item = &'a Value>) {
        for (place, message) in messages.into_iter().enumerate() {
            let id = message["id"].string();
            let id = id.unwrap_or_else(|| digest(format!("{place} {message}")));
            if !self.complete_messages.insert(id.clone()) {
                continue;
            }
            self.set_content(&id, message);
            let calls = message["tool_calls"].items();
            // Providers number streamed calls from 0, or by their place among the content blocks.
            let indexes = 0..=2 * calls.len() as u64 + 1;
            let streamed: Vec<_> = indexes.filter_map(|n| self.streamed_call(&id, n)).collect();
            for (place, call) in calls.iter().enumerate() {
                let name = text::plain(&call["name"]).into_owned();
                let text = format!("{name} {}", call["args"]);
                if !streamed.contains(&(name, call["args"].clone())) {
                    self.append(&id, Part::WholeCall(place), &text);
                }
            }
        }
    }

    /// The name and arguments of a call whose tokens have all been sent.
    fn streamed_call(&self, message: &str, index: u64) -> Option<(String, Value)> {
        let key = (message.to_owned(), Part::StreamedCall(Some(index)));
        let (_, sent) = self.blocks.get(&key)?;
        let (name, args) = sent.split_once(' ')?;
        Some((name.into(), serde_json::from_str(args).ok()?))
    }

    fn set_content(&mut self, id: &str, message: &Value) {
        for (kind, text) in content(message) {
            self.set(id, Part::Content(kind), &text);
        }
    }

    /// Sends what is new in `text`. If we joined the stream part-way, it starts a new block.
    fn set(&mut self, message: &str, part: Part, text: &str) {
        let key = (message.to_owned(), part);
        let sent = self.blocks.get(&key).map_or("", |(_, sent)| sent);
        let unsent = text.strip_prefix(sent);
        if unsent.is_none() {
            self.blocks.remove(&key);
        }
        self.append(message, part, unsent.unwrap_or(text));
    }

    fn append(&mut self, message: &str, part: Part, text: &str) {
        if text.is_empty() {
            return;
        }
        self.seq = self.seq.saturating_add(1);
        let block = self.blocks.entry((message.into(), part));
        let (block, sent) = block.or_insert((self.seq, String::new()));
        sent.push_str(text);
        self.batch.chunks.push(Chunk {
            seq: self.seq,
            block: *block,
            kind: match part {
                Part::Content(kind) => kind,
                Part::StreamedCall(_) | Part::WholeCall(_) => ChunkKind::ToolCall,
            },
            text: text.into(),
        });
    }
}

/// A message's thinking, and its text.
fn content(message: &Value) -> [(ChunkKind, String); 2] {
    let mut thinking = String::new();
    let mut text = message.text().to_owned();
    for block in message["content"].one_or_many() {
        text.extend(block.as_str().or(block["text"].as_str()));
        thinking.extend(block["thinking"].as_str().or(block["reasoning"].as_str()));
    }
    let kind = match message["type"].as_str().or(message["role"].as_str()) {
        Some("ai" | "assistant" | "AIMessageChunk") => ChunkKind::Text,
        Some("tool") => ChunkKind::ToolResult,
        _ => ChunkKind::Prompt,
    };
    if kind == ChunkKind::ToolResult {
        // Results need not come in the order of their calls, so each names its tool.
        let call_id = message["tool_call_id"].as_str();
        let tool = message["name"].as_str().or(call_id).unwrap_or("tool");
        text = format!("{tool}: {text}");
    }
    [(ChunkKind::Thinking, thinking), (kind, text)]
}
