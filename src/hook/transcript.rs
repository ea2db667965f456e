//! Follows an assistant's transcript file, and picks out what was said and which tools were called.
//!
//! Tools' results are left out, since they hold whatever the assistant read, secrets included. None
//! of these formats is promised, so a line that is not understood is skipped.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::assistant::Assistant;
use crate::model::{ChunkKind, Passage, ToolCall, text};

/// How much of the end of the file is read at a time.
const READ_BYTES: u64 = 2 << 20;
/// How much of the latest text is sent at a time. Each request keeps its own copy.
const SENT_BYTES: usize = 64 << 10;
const MESSAGE_BYTES: usize = 16 << 10;
const CALL_CELLS: usize = 200;

pub struct Transcript {
    assistant: Assistant,
    path: Option<PathBuf>,
    /// Where the first line that has not been read begins.
    offset: u64,
    /// The file's length when it was last read.
    length: u64,
    /// Gemini writes a message again each time that it grows.
    seen: HashSet<String>,
}

impl Transcript {
    pub fn new(assistant: Assistant, path: Option<PathBuf>) -> Self {
        Self {
            assistant,
            path,
            offset: 0,
            length: 0,
            seen: HashSet::new(),
        }
    }

    /// What has been added since the last call. A file that cannot be read has nothing.
    pub fn new_passages(&mut self) -> Vec<Passage> {
        let path = self.path.clone();
        let bytes = path
            .and_then(|path| self.new_lines(&path))
            .unwrap_or_default();
        let mut passages = Vec::new();
        for line in bytes.split(|byte| *byte == b'\n') {
            let line = serde_json::from_slice(line).unwrap_or(Value::Null);
            passages.extend(match self.assistant {
                Assistant::Claude => claude(&line),
                Assistant::Codex => codex(&line),
                Assistant::Gemini => gemini(&line, &mut self.seen),
            });
        }
        keep_latest(passages)
    }

    fn new_lines(&mut self, path: &Path) -> Option<Vec<u8>> {
        let length = path.metadata().ok().filter(|file| file.is_file())?.len();
        if std::mem::replace(&mut self.length, length) == length {
            return None;
        }
        let start = self.offset.max(length.saturating_sub(READ_BYTES));
        let mut file = File::open(path).ok()?;
        file.seek(SeekFrom::Start(start)).ok()?;
        let mut bytes = Vec::new();
        file.take(READ_BYTES).read_to_end(&mut bytes).ok()?;
        // The last line may still be being written.
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n')? + 1);
        self.offset = start + bytes.len() as u64;
        Some(bytes)
    }
}

fn keep_latest(mut passages: Vec<Passage>) -> Vec<Passage> {
    let mut bytes = 0;
    let overflows = |passage: &Passage| {
        bytes += passage.text.len();
        bytes > SENT_BYTES
    };
    if let Some(last_left_out) = passages.iter().rposition(overflows) {
        let notice = Passage {
            kind: ChunkKind::Notice,
            text: "Earlier messages are left out.".into(),
        };
        passages.splice(..=last_left_out, [notice]);
    }
    passages
}

fn claude(line: &Value) -> Vec<Passage> {
    let content = &line["message"]["content"];
    let kind = match line["type"].as_str() {
        Some("user") if line["isMeta"] != true => ChunkKind::Prompt,
        Some("assistant") => ChunkKind::Text,
        _ => return Vec::new(),
    };
    let uses = items(content).filter(|block| block["type"] == "tool_use");
    let calls = uses.map(|block| call(&block["name"], &block["input"]));
    message(kind, content).into_iter().chain(calls).collect()
}

fn codex(line: &Value) -> Vec<Passage> {
    let item = &line["payload"]["item"];
    if line["type"] != "event_msg" || line["payload"]["type"] != "item_completed" {
        return Vec::new();
    }
    let passage = match item["type"].as_str() {
        Some("UserMessage") => message(ChunkKind::Prompt, &item["content"]),
        Some("AgentMessage") => message(ChunkKind::Text, &item["content"]),
        // The words before the last are the shell and its flags.
        Some("CommandExecution") => items(&item["command"])
            .last()
            .map(|command| call(&"Bash".into(), &serde_json::json!({"command": command}))),
        _ => None,
    };
    passage.into_iter().collect()
}

fn gemini(line: &Value, seen: &mut HashSet<String>) -> Vec<Passage> {
    let kind = match line["type"].as_str() {
        Some("user") => ChunkKind::Prompt,
        Some("gemini") => ChunkKind::Text,
        _ => return Vec::new(),
    };
    let mut is_new = |part: &Value| seen.insert(part["id"].to_string());
    let said = message(kind, &line["content"]);
    let said = said.filter(|said| !said.text.starts_with("<session_context>") && is_new(line));
    let calls = items(&line["toolCalls"]).filter(|part| is_new(part));
    let calls = calls.map(|part| call(&part["name"], &part["args"]));
    said.into_iter().chain(calls).collect()
}

/// `content` is a text, or a list of parts of which some have `text`.
fn message(kind: ChunkKind, content: &Value) -> Option<Passage> {
    let parts = items(content).filter_map(|part| part["text"].as_str());
    let whole = Vec::from_iter(content.as_str().into_iter().chain(parts)).join("\n\n");
    let mut text = text::head(&whole, MESSAGE_BYTES).to_owned();
    if text.len() < whole.len() {
        text.push('…');
    }
    (!text.trim().is_empty()).then_some(Passage { kind, text })
}

fn call(tool: &Value, input: &Value) -> Passage {
    let call = ToolCall {
        input: input.clone().into(),
        ..ToolCall::default()
    };
    let line = format!("{} {}", text::plain(tool), call.brief_arguments());
    Passage {
        kind: ChunkKind::ToolCall,
        text: text::truncate(&line, CALL_CELLS).into_owned(),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
