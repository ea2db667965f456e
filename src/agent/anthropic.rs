//! The `anthropic` wire format: the Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::profile::{Profile, TokenCounts};
use super::question::Question;
use super::reply::{NO_USABLE_REPLY, Reply, StopReason, ToolCall, Turn};
use super::tools::{self, HOW_TO_REPLY};
use super::transcript::Transcript;
use super::wire::{self, RequestError, Stream, WireFormat, as_text};
use crate::model::ChunkKind;
use crate::model::schema::resolve;

/// The API requires a limit. Thinking counts towards it, so it is generous.
const DEFAULT_MAX_TOKENS: u64 = 16_000;

#[derive(Default)]
pub struct Anthropic {
    /// The reply's content blocks, by their index.
    blocks: BTreeMap<u64, Block>,
    /// The latest value of each token count.
    usage: Map<String, Value>,
    stop_reason: Option<StopReason>,
}

struct Block {
    content: Map<String, Value>,
    /// For a tool call: the JSON text that has been streamed so far.
    arguments: String,
}

impl WireFormat for Anthropic {
    fn request_body(profile: &Profile, question: &Question, earlier: &[Turn]) -> Value {
        let mut messages = vec![json!({"role": "user", "content": question.prompt})];
        messages.extend(earlier.iter().flat_map(turn_messages));
        let tools = tools::definitions(&question.gate).map(|tool| {
            json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})
        });
        let mut body = json!({
            "model": profile.model,
            "max_tokens": profile.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            "stream": true,
            "system": profile.system_prompt(HOW_TO_REPLY),
            "tools": tools,
            "messages": messages,
        });
        if profile.thinking {
            body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        }
        body
    }

    fn read_event(&mut self, data: &str, transcript: &Transcript) -> Result<Stream, RequestError> {
        self.apply_event(&wire::parse_event(data)?, transcript)
    }

    fn tokens(&self) -> TokenCounts {
        token_counts(&self.usage)
    }

    fn into_reply(self) -> Reply {
        let mut reply = Reply {
            tokens: self.tokens(),
            stop_reason: self.stop_reason,
            ..Reply::default()
        };
        for Block { content, arguments } in self.blocks.into_values() {
            let block = Value::Object(content);
            if block["type"] == "tool_use" {
                reply.calls.push(tool_call(&block, arguments));
            }
            reply.blocks.push(block);
        }
        reply
    }
}

impl Anthropic {
    /// Public because the `claude` program passes on the same events.
    pub fn apply_event(
        &mut self,
        event: &Value,
        transcript: &Transcript,
    ) -> Result<Stream, RequestError> {
        let index = event["index"].as_u64().unwrap_or(0);
        match as_text(&event["type"]) {
            "message_start" => self.update_usage(&event["message"]["usage"]),
            "content_block_start" => {
                self.start_block(index, &event["content_block"], transcript)?
            }
            "content_block_delta" => {
                let Some(block) = self.blocks.get_mut(&index) else {
                    return Err(RequestError::transient(
                        "the server left out a block's start",
                    ));
                };
                block.append(&event["delta"], transcript);
            }
            "message_delta" => {
                self.update_usage(&event["usage"]);
                if let Some(reason) = event["delta"]["stop_reason"].as_str() {
                    self.stop_reason = Some(parse_stop_reason(reason));
                }
            }
            "message_stop" => return Ok(Stream::Ended),
            _ if !event["error"].is_null() => return Err(RequestError::from_event(event)),
            _ => {}
        }
        Ok(Stream::Continues)
    }

    fn start_block(
        &mut self,
        index: u64,
        content: &Value,
        transcript: &Transcript,
    ) -> Result<(), RequestError> {
        let block = Block {
            content: content.as_object().cloned().unwrap_or_default(),
            arguments: String::new(),
        };
        if self.blocks.insert(index, block).is_some() {
            return Err(RequestError::transient(
                "the server started the same block twice",
            ));
        }
        transcribe_block(content, transcript);
        Ok(())
    }

    fn update_usage(&mut self, usage: &Value) {
        for (name, count) in resolve::members(usage) {
            if count.is_number() {
                self.usage.insert(name.clone(), count.clone());
            }
        }
    }
}

impl Block {
    fn append(&mut self, delta: &Value, transcript: &Transcript) {
        match as_text(&delta["type"]) {
            "text_delta" => {
                let text = self.append_field("text", delta);
                transcript.append(ChunkKind::Text, text);
            }
            "thinking_delta" => {
                let thinking = self.append_field("thinking", delta);
                transcript.append(ChunkKind::Thinking, thinking);
            }
            "signature_delta" => {
                self.append_field("signature", delta);
            }
            "input_json_delta" => {
                let fragment = as_text(&delta["partial_json"]);
                self.arguments.push_str(fragment);
                transcript.append(ChunkKind::ToolCall, fragment);
            }
            _ => {}
        }
    }

    /// Adds the text in the delta's `field` to the block's own, and returns what was added.
    fn append_field<'a>(&mut self, field: &str, delta: &'a Value) -> &'a str {
        let added = as_text(&delta[field]);
        match self.content.entry(field).or_insert(Value::Null) {
            Value::String(text) => text.push_str(added),
            other => *other = added.into(),
        }
        added
    }
}

/// Starts a passage of the transcript with what the block holds so far.
pub fn transcribe_block(block: &Value, transcript: &Transcript) {
    match as_text(&block["type"]) {
        "text" => transcript.start_passage(ChunkKind::Text, as_text(&block["text"])),
        "thinking" => transcript.start_passage(ChunkKind::Thinking, as_text(&block["thinking"])),
        "tool_use" => {
            let tool = as_text(&block["name"]);
            // `{}` here only means that the arguments will be streamed.
            let call = match &block["input"] {
                input @ Value::Object(fields) if !fields.is_empty() => format!("{tool} {input}"),
                _ => format!("{tool} "),
            };
            transcript.start_passage(ChunkKind::ToolCall, &call);
        }
        _ => {}
    }
}

pub fn token_counts(usage: &Map<String, Value>) -> TokenCounts {
    let count = |name| usage.get(name).and_then(Value::as_u64).unwrap_or(0);
    let cached = count("cache_read_input_tokens");
    // `input_tokens` does not include what was written to the cache or read from it.
    let input = count("input_tokens")
        .saturating_add(count("cache_creation_input_tokens"))
        .saturating_add(cached);
    TokenCounts {
        input,
        cached,
        output: count("output_tokens"),
    }
}

fn tool_call(block: &Value, streamed_arguments: String) -> ToolCall {
    // If no arguments were streamed, the block had them from its start.
    let arguments = if !streamed_arguments.is_empty() {
        streamed_arguments
    } else if let Some(input) = block.get("input") {
        input.to_string()
    } else {
        "{}".into()
    };
    ToolCall {
        id: as_text(&block["id"]).into(),
        tool: as_text(&block["name"]).into(),
        arguments,
        extra_content: None,
    }
}

fn parse_stop_reason(reason: &str) -> StopReason {
    match reason {
        "tool_use" | "end_turn" => StopReason::Finished,
        "schema_enforcement_failed" => StopReason::SchemaViolation,
        "max_tokens" => StopReason::TokenLimit,
        other => StopReason::Other(other.into()),
    }
}

/// The two messages for an earlier turn: the model's reply, and our feedback on it.
fn turn_messages(turn: &Turn) -> [Value; 2] {
    let mut tool_use = None;
    let mut feedback = json!(turn.feedback);
    if let Some((call, input)) = turn.reply.well_formed_call() {
        tool_use = Some(json!({
            "type": "tool_use",
            "id": call.id,
            "name": call.tool,
            "input": input,
        }));
        feedback = json!([{
            "type": "tool_result",
            "tool_use_id": call.id,
            "is_error": true,
            "content": turn.feedback,
        }]);
    }
    [
        json!({"role": "assistant", "content": content_to_resend(&turn.reply, tool_use)}),
        json!({"role": "user", "content": feedback}),
    ]
}

/// The reply's blocks, without those that the server would refuse. Thinking must go back unchanged.
fn content_to_resend(reply: &Reply, tool_use: Option<Value>) -> Vec<Value> {
    let mut content = Vec::new();
    for block in &reply.blocks {
        match as_text(&block["type"]) {
            "tool_use" => content.extend(tool_use.clone()),
            "text" if as_text(&block["text"]).trim().is_empty() => {}
            _ => content.push(block.clone()),
        }
    }
    // A message may not be empty, or end with thinking.
    let last_type = content.last().map(|block| as_text(&block["type"]));
    if !matches!(last_type, Some("text" | "tool_use")) {
        content.push(json!({"type": "text", "text": NO_USABLE_REPLY}));
    }
    content
}
