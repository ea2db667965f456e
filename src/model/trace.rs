//! What a run did, and what its agents said.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Decision, EventKind, LazyValue, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TraceEntry {
    /// Its place in the run's trace, from 0.
    pub index: u64,
    pub at: Option<Time>,
    /// `step_started`, `step_finished`, `step_failed`, `gate_opened`, `decision`, `attention`, …
    pub kind: String,
    pub step: Option<String>,
    pub by: Option<String>,
    /// What happened, in a few words.
    pub text: String,
    /// The particulars. A step's result is under `output`, and an answer under `value`.
    pub data: LazyValue,
    /// The end of the step's log, on `step_started`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// It is an outside engine's own record keeping, which timelines fold away.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bookkeeping: bool,
}

impl TraceEntry {
    /// `None` for a kind that only an outside engine has.
    pub fn event_kind(&self) -> Option<EventKind> {
        self.kind.parse().ok()
    }

    /// Roughly how large it is, for bounding a page.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.data.text_bytes() + self.log.as_ref().map_or(0, String::len)
    }

    /// Which way a decision went. An outside engine may not say.
    pub fn decision(&self) -> Option<Decision> {
        self.data["decision"].as_str()?.parse().ok()
    }

    /// The step's result and the gate's answer. Each is null where the entry has none.
    pub fn values(&self) -> [&Value; 2] {
        [&self.data["output"], &self.data["value"]]
    }

    /// Its text, with who made the decision if an outside engine's text leaves that out.
    pub fn text_with_actor(&self) -> String {
        let is_decision = self.event_kind() == Some(EventKind::Decision);
        match &self.by {
            Some(by) if is_decision && !self.text.contains(by) => format!("{} ({by})", self.text),
            _ => self.text.clone(),
        }
    }
}

super::words! {
    ChunkKind {
        /// What the model was told.
        Prompt = "prompt",
        Text = "text",
        Thinking = "thinking",
        /// The tool's name and a space, then its arguments as they form.
        ToolCall = "tool_call",
        ToolResult = "tool_result",
        /// Our own words: a retry, a failure, progress.
        Notice = "notice",
    }
}

/// A piece of a transcript. Neighbours with the same `block` and `kind` join into one passage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Chunk {
    /// Rises through a run's transcript; pass the last one as `after` to continue.
    pub seq: u64,
    pub block: u64,
    pub kind: ChunkKind,
    pub text: String,
}

/// One whole message or tool call of an assistant's conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    pub kind: ChunkKind,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Batch {
    /// The source cannot continue from `after`: forget earlier chunks, these start over.
    pub restart: bool,
    pub chunks: Vec<Chunk>,
}

/// A piece of a step's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogChunk {
    /// Rises through a run's logs; pass the last one as `after` to continue.
    pub seq: u64,
    pub step: String,
    /// The index of the trace entry with which this try of the step started.
    pub entry: u64,
    pub text: String,
}
