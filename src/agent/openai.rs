//! The `openai` provider's older wire format: Chat Completions, as the many compatible servers speak it.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::profile::{Profile, TokenCounts};
use super::question::Question;
use super::reply::{NO_USABLE_REPLY, Reply, StopReason, ToolCall, Turn};
use super::tools::{self, HOW_TO_REPLY};
use super::transcript::Transcript;
use super::wire::{self, RequestError, Stream, WireFormat, as_text};
use crate::model::schema::resolve;
use crate::model::{ChunkKind, text};

#[derive(Default)]
pub struct Openai {
    reply: Reply,
    /// Maps the stream's `index` for a tool call to its position in `reply.calls`.
    call_positions: HashMap<u64, usize>,
    refused: bool,
}

impl WireFormat for Openai {
    fn request_body(profile: &Profile, question: &Question, earlier: &[Turn]) -> Value {
        let mut messages = vec![
            json!({"role": "system", "content": profile.system_prompt(HOW_TO_REPLY)}),
            json!({"role": "user", "content": question.prompt}),
        ];
        for (number, turn) in earlier.iter().enumerate() {
            messages.extend(turn_messages(number, turn));
        }
        let tools = tools::definitions(&question.gate).map(|tool| {
            let function = json!({
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.schema,
            });
            json!({"type": "function", "function": function})
        });
        let mut body = json!({
            "model": profile.model,
            "stream": true,
            "stream_options": {"include_usage": true},
            "tools": tools,
            "messages": messages,
        });
        if let Some(max_tokens) = profile.max_tokens {
            // OpenAI's reasoning models refuse the old name, and other servers know no other.
            let field = if profile.is_at_openai() {
                "max_completion_tokens"
            } else {
                "max_tokens"
            };
            body[field] = max_tokens.into();
        }
        body
    }

    fn read_event(&mut self, data: &str, transcript: &Transcript) -> Result<Stream, RequestError> {
        if data.trim() == "[DONE]" {
            // Some servers give no reason. A whole call shows that the model had finished.
            if self.reply.well_formed_call().is_some() {
                self.set_stop_reason("stop");
            }
            return Ok(Stream::Ended);
        }
        let event = wire::parse_event(data)?;
        if !event["error"].is_null() {
            return Err(RequestError::from_event(&event));
        }
        if let Some(tokens) = token_counts(&event["usage"]) {
            self.reply.tokens = tokens;
        }
        let choice = &event["choices"][0];
        self.append_delta(&choice["delta"], transcript);
        self.set_stop_reason(as_text(&choice["finish_reason"]));
        // The usage and `[DONE]` should follow the reason, but some servers end there.
        Ok(match self.reply.stop_reason {
            Some(_) => Stream::MayEnd,
            None => Stream::Continues,
        })
    }

    fn tokens(&self) -> TokenCounts {
        self.reply.tokens
    }

    fn into_reply(mut self) -> Reply {
        if self.refused {
            self.reply.stop_reason = Some(StopReason::Other("refusal".into()));
        }
        self.reply
    }
}

impl Openai {
    fn append_delta(&mut self, delta: &Value, transcript: &Transcript) {
        let reasoning_content = delta["reasoning_content"].as_str();
        if let Some(more) = reasoning_content {
            let so_far = self.reply.reasoning_content.get_or_insert_default();
            so_far.push_str(more);
        }
        // Servers use either name.
        let thinking = reasoning_content.or(delta["reasoning"].as_str());
        transcript.append(ChunkKind::Thinking, thinking.unwrap_or_default());

        let refusal = as_text(&delta["refusal"]);
        if !refusal.is_empty() {
            self.refused = true;
        }
        for text in [as_text(&delta["content"]), refusal] {
            self.reply.text.push_str(text);
            transcript.append(ChunkKind::Text, text);
        }
        for fragment in resolve::items(&delta["tool_calls"]) {
            self.append_to_call(fragment, transcript);
        }
    }

    fn append_to_call(&mut self, fragment: &Value, transcript: &Transcript) {
        let index = fragment["index"].as_u64().unwrap_or(0);
        let id = as_text(&fragment["id"]);
        let tool = as_text(&fragment["function"]["name"]);
        let arguments = &fragment["function"]["arguments"];

        let position = self.find_or_add_call(index, id, tool);
        let call = &mut self.reply.calls[position];
        if call.id.is_empty() {
            call.id = id.into();
        }
        if call.tool.is_empty() && !tool.is_empty() {
            call.tool = tool.into();
            transcript.start_passage(ChunkKind::ToolCall, &format!("{tool} "));
        }
        if !fragment["extra_content"].is_null() {
            call.extra_content = Some(fragment["extra_content"].clone());
        }
        if !arguments.is_null() {
            let arguments = text::plain(arguments);
            call.arguments.push_str(&arguments);
            transcript.append(ChunkKind::ToolCall, &arguments);
        }
    }

    /// The position in `reply.calls` of the call that a fragment belongs to. Behind some proxies
    /// two calls share an index, so a different id or tool also starts a new call.
    fn find_or_add_call(&mut self, index: u64, id: &str, tool: &str) -> usize {
        let differs = |old: &str, new: &str| !old.is_empty() && !new.is_empty() && old != new;
        if let Some(&position) = self.call_positions.get(&index) {
            let call = &self.reply.calls[position];
            if !differs(&call.id, id) && !differs(&call.tool, tool) {
                return position;
            }
        }
        let position = self.reply.calls.len();
        self.reply.calls.push(ToolCall::default());
        self.call_positions.insert(index, position);
        position
    }

    fn set_stop_reason(&mut self, finish_reason: &str) {
        let stop_reason = &mut self.reply.stop_reason;
        match finish_reason {
            "" => {}
            // Some servers say `stop` after a tool call. Neither may hide an earlier, worse reason.
            "tool_calls" | "stop" => {
                stop_reason.get_or_insert(StopReason::Finished);
            }
            "length" => *stop_reason = Some(StopReason::TokenLimit),
            other => *stop_reason = Some(StopReason::Other(other.into())),
        }
    }
}

fn token_counts(usage: &Value) -> Option<TokenCounts> {
    let cached = &usage["prompt_tokens_details"]["cached_tokens"];
    Some(TokenCounts {
        input: usage["prompt_tokens"].as_u64()?,
        cached: cached.as_u64().unwrap_or(0),
        output: usage["completion_tokens"].as_u64().unwrap_or(0),
    })
}

/// The two messages for an earlier turn: the model's reply, and our feedback on it.
fn turn_messages(number: usize, turn: &Turn) -> [Value; 2] {
    let text = &turn.reply.text;
    let mut reply = json!({"role": "assistant", "content": text});
    if let Some(reasoning) = &turn.reply.reasoning_content {
        reply["reasoning_content"] = json!(reasoning);
    }
    let Some((call, _)) = turn.reply.well_formed_call() else {
        if text.trim().is_empty() {
            reply["content"] = NO_USABLE_REPLY.into();
        }
        return [reply, json!({"role": "user", "content": turn.feedback})];
    };
    // Some servers give a call no id, but the feedback needs one to refer to.
    let id = if call.id.is_empty() {
        format!("call_{number}")
    } else {
        call.id.clone()
    };
    let function = json!({"name": call.tool, "arguments": call.arguments});
    reply["tool_calls"] = json!([{"id": id, "type": "function", "function": function}]);
    if let Some(extra_content) = &call.extra_content {
        reply["tool_calls"][0]["extra_content"] = extra_content.clone();
    }
    [
        reply,
        json!({"role": "tool", "tool_call_id": id, "content": turn.feedback}),
    ]
}
