//! The `openai` provider's newer wire format: the Responses API.

use serde_json::{Value, json};

use super::profile::{Profile, TokenCounts};
use super::question::Question;
use super::reply::{NO_USABLE_REPLY, Reply, StopReason, ToolCall, Turn};
use super::tools::{self, HOW_TO_REPLY};
use super::transcript::Transcript;
use super::wire::{self, RequestError, Stream, WireFormat, as_text};
use crate::model::ChunkKind;
use crate::model::schema::resolve;

/// The reply is made from whole output items. The deltas before them only feed the transcript.
#[derive(Default)]
pub struct Responses {
    reply: Reply,
}

impl WireFormat for Responses {
    fn request_body(profile: &Profile, question: &Question, earlier: &[Turn]) -> Value {
        let mut input = vec![json!({"role": "user", "content": question.prompt})];
        input.extend(earlier.iter().flat_map(turn_items));
        let tools = tools::definitions(&question.gate).map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.schema,
                // Strict mode takes only a part of JSON Schema, and a gate may use all of it.
                "strict": false,
            })
        });
        let mut body = json!({
            "model": profile.model,
            "stream": true,
            // The server would otherwise keep the gate's inputs.
            "store": false,
            "instructions": profile.system_prompt(HOW_TO_REPLY),
            "tools": tools,
            "input": input,
        });
        if let Some(max_tokens) = profile.max_tokens {
            body["max_output_tokens"] = max_tokens.into();
        }
        body
    }

    fn read_event(&mut self, data: &str, transcript: &Transcript) -> Result<Stream, RequestError> {
        let mut event = wire::parse_event(data)?;
        match as_text(&event["type"]) {
            // Only this copy of an item is sure to have all of its `encrypted_content`.
            "response.output_item.done" => self.reply.blocks.push(event["item"].take()),
            "response.completed" | "response.incomplete" => {
                self.finish(&event);
                return Ok(Stream::Ended);
            }
            "response.failed" => return Err(RequestError::from_event(&event["response"])),
            kind if kind == "error" || !event["error"].is_null() => {
                return Err(RequestError::from_event(&event));
            }
            _ => transcribe(&event, transcript),
        }
        Ok(Stream::Continues)
    }

    fn tokens(&self) -> TokenCounts {
        self.reply.tokens
    }

    fn into_reply(self) -> Reply {
        let mut reply = self.reply;
        for item in &reply.blocks {
            if item["type"] == "function_call" {
                reply.calls.push(ToolCall {
                    id: as_text(&item["call_id"]).into(),
                    tool: as_text(&item["name"]).into(),
                    arguments: as_text(&item["arguments"]).into(),
                    extra_content: None,
                });
            }
            let parts = resolve::items(&item["content"]);
            if parts.iter().any(|part| part["type"] == "refusal") {
                reply.stop_reason = Some(StopReason::Other("refusal".into()));
            }
        }
        reply
    }
}

impl Responses {
    fn finish(&mut self, event: &Value) {
        let response = &event["response"];
        // Some servers give an item only here, and others give none here.
        let output = resolve::items(&response["output"]);
        if output.len() > self.reply.blocks.len() {
            self.reply.blocks = output.to_vec();
        }
        let usage = &response["usage"];
        let cached = &usage["input_tokens_details"]["cached_tokens"];
        self.reply.tokens = TokenCounts {
            input: usage["input_tokens"].as_u64().unwrap_or(0),
            cached: cached.as_u64().unwrap_or(0),
            output: usage["output_tokens"].as_u64().unwrap_or(0),
        };
        let stop_reason = match response["incomplete_details"]["reason"].as_str() {
            Some("max_output_tokens") => StopReason::TokenLimit,
            Some(other) => StopReason::Other(other.into()),
            None if event["type"] == "response.completed" => StopReason::Finished,
            None => StopReason::Other("incomplete".into()),
        };
        self.reply.stop_reason = Some(stop_reason);
    }
}

fn transcribe(event: &Value, transcript: &Transcript) {
    let delta = as_text(&event["delta"]);
    match as_text(&event["type"]) {
        "response.output_item.added" if event["item"]["type"] == "function_call" => {
            let tool = as_text(&event["item"]["name"]);
            transcript.start_passage(ChunkKind::ToolCall, &format!("{tool} "));
        }
        "response.output_item.added" | "response.reasoning_summary_part.added" => {
            transcript.end_passage();
        }
        "response.output_text.delta" | "response.refusal.delta" => {
            transcript.append(ChunkKind::Text, delta);
        }
        "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
            transcript.append(ChunkKind::Thinking, delta);
        }
        "response.function_call_arguments.delta" => transcript.append(ChunkKind::ToolCall, delta),
        _ => {}
    }
}

/// The items for an earlier turn: the model's own, as they came, and then our feedback on them.
fn turn_items(turn: &Turn) -> Vec<Value> {
    let call = turn.reply.well_formed_call().map(|(call, _)| call);
    let mut items = turn.reply.blocks.clone();
    items.retain(|item| match as_text(&item["type"]) {
        "function_call" => call.is_some(),
        // With only an id, the server would look for reasoning that it was told not to store.
        "reasoning" => {
            item["encrypted_content"].is_string() || !resolve::items(&item["content"]).is_empty()
        }
        _ => true,
    });
    // The server refuses reasoning without the item that it led to.
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    if items.is_empty() {
        // OpenAI takes it without `type`, but llama.cpp does not.
        items.push(json!({"type": "message", "role": "assistant", "content": NO_USABLE_REPLY}));
    }
    items.push(match call {
        Some(call) => {
            json!({"type": "function_call_output", "call_id": call.id, "output": turn.feedback})
        }
        None => json!({"role": "user", "content": turn.feedback}),
    });
    items
}
