//! The `anthropic` wire format: the Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::profile::Tokens;
use super::reply::{
    self, Call, Fault, HOW_TO_REPLY, NOTHING_USABLE, Reply, Stop, Turn, Wire, words,
};
use super::{Profile, Question, Transcript};
use crate::model::ChunkKind;

/// Thinking counts against it too.
const MAX_TOKENS: u64 = 16_000;

#[derive(Default)]
pub struct Anthropic {
    blocks: BTreeMap<u64, Block>,
    /// The latest of each count.
    usage: Map<String, Value>,
    stop: Option<Stop>,
}

struct Block {
    content: Map<String, Value>,
    arguments: String,
}

impl Wire for Anthropic {
    fn request(profile: &Profile, question: &Question, earlier: &[Turn]) -> Value {
        let mut messages = vec![json!({"role": "user", "content": question.prompt})];
        messages.extend(earlier.iter().flat_map(exchange));
        let tools = question.tools();
        let mut body = json!({
            "model": profile.model,
            "max_tokens": profile.max_tokens.unwrap_or(MAX_TOKENS),
            "stream": true,
            "system": question.system(profile, HOW_TO_REPLY),
            "tools": tools.map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})),
            "messages": messages,
        });
        if profile.thinking {
            body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        }
        body
    }

    fn read(&mut self, data: &str, transcript: &Transcript) -> Result<bool, Fault> {
        self.event(&reply::parse_event(data)?, transcript)
    }

    fn tokens(&self) -> Tokens {
        tokens(&self.usage)
    }

    fn reply(self) -> Reply {
        let mut reply = Reply {
            tokens: self.tokens(),
            stop: self.stop,
            ..Reply::default()
        };
        for Block { content, arguments } in self.blocks.into_values() {
            let block = Value::Object(content);
            if block["type"] == "tool_use" {
                // With no fragment, the start block holds the arguments.
                let whole = || {
                    block
                        .get("input")
                        .map_or_else(|| "{}".into(), Value::to_string)
                };
                let arguments = if arguments.is_empty() {
                    whole()
                } else {
                    arguments
                };
                reply.calls.push(Call {
                    id: words(&block["id"]).into(),
                    tool: words(&block["name"]).into(),
                    arguments,
                });
            }
            reply.blocks.push(block);
        }
        reply
    }
}

impl Anthropic {
    pub fn event(&mut self, event: &Value, transcript: &Transcript) -> Result<bool, Fault> {
        let index = event["index"].as_u64().unwrap_or(0);
        match words(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => {
                let content = event["content_block"]
                    .as_object()
                    .cloned()
                    .unwrap_or_default();
                if self
                    .blocks
                    .insert(
                        index,
                        Block {
                            content,
                            arguments: String::new(),
                        },
                    )
                    .is_some()
                {
                    return Err(Fault::passing("the server started the same block twice"));
                }
                show_block(&event["content_block"], transcript);
            }
            "content_block_delta" => {
                let block = self.blocks.get_mut(&index);
                block
                    .ok_or(Fault::passing("the server left out a block's start"))?
                    .grow(&event["delta"], transcript);
            }
            "message_delta" => {
                self.count(&event["usage"]);
                self.stop = event["delta"]["stop_reason"]
                    .as_str()
                    .map(stop)
                    .or(self.stop.take());
            }
            "message_stop" => return Ok(true),
            _ if !event["error"].is_null() => return Err(Fault::reported(event)),
            _ => {}
        }
        Ok(false)
    }

    fn count(&mut self, usage: &Value) {
        let counts = usage
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, count)| count.is_number());
        self.usage
            .extend(counts.map(|(name, count)| (name.clone(), count.clone())));
    }
}

impl Block {
    fn grow(&mut self, delta: &Value, transcript: &Transcript) {
        let (field, kind) = match words(&delta["type"]) {
            "text_delta" => ("text", Some(ChunkKind::Text)),
            "thinking_delta" => ("thinking", Some(ChunkKind::Thinking)),
            "signature_delta" => ("signature", None),
            "input_json_delta" => {
                self.arguments.push_str(words(&delta["partial_json"]));
                return transcript.more(ChunkKind::ToolCall, words(&delta["partial_json"]));
            }
            _ => return,
        };
        match self.content.entry(field).or_insert(Value::Null) {
            Value::String(text) => text.push_str(words(&delta[field])),
            other => *other = words(&delta[field]).into(),
        }
        kind.into_iter()
            .for_each(|kind| transcript.more(kind, words(&delta[field])));
    }
}

/// Starts a passage with what the block holds so far.
pub fn show_block(block: &Value, transcript: &Transcript) {
    match words(&block["type"]) {
        "text" => transcript.passage(ChunkKind::Text, words(&block["text"])),
        "thinking" => transcript.passage(ChunkKind::Thinking, words(&block["thinking"])),
        "tool_use" => {
            let input = block["input"].as_object().filter(|input| !input.is_empty());
            let input = input
                .map(|_| block["input"].to_string())
                .unwrap_or_default();
            transcript.passage(
                ChunkKind::ToolCall,
                &format!("{} {input}", words(&block["name"])),
            );
        }
        _ => {}
    }
}

/// `input_tokens` leaves out what went to or came from the cache.
pub fn tokens(usage: &Map<String, Value>) -> Tokens {
    let count = |name| usage.get(name).and_then(Value::as_u64).unwrap_or(0);
    let cached = count("cache_read_input_tokens");
    let input = count("input_tokens")
        .saturating_add(count("cache_creation_input_tokens"))
        .saturating_add(cached);
    Tokens {
        input,
        cached,
        output: count("output_tokens"),
    }
}

fn stop(reason: &str) -> Stop {
    match reason {
        "tool_use" | "end_turn" => Stop::Clean,
        "schema_enforcement_failed" => Stop::Disowned,
        "max_tokens" => Stop::TokenLimit,
        other => Stop::Other(other.into()),
    }
}

/// An earlier reply, with its thinking unchanged, and what was said to it.
fn exchange(turn: &Turn) -> [Value; 2] {
    let call = turn.whole_call();
    let kept = turn.reply.blocks.iter().filter_map(|block| match words(&block["type"]) {
        "tool_use" => call
            .as_ref()
            .map(|(call, input)| json!({"type": "tool_use", "id": call.id, "name": call.tool, "input": input})),
        "text" if words(&block["text"]).trim().is_empty() => None,
        _ => Some(block.clone()),
    });
    let mut content: Vec<_> = kept.collect();
    if content
        .last()
        .is_none_or(|block| !matches!(words(&block["type"]), "text" | "tool_use"))
    {
        content.push(json!({"type": "text", "text": NOTHING_USABLE}));
    }
    let feedback = match call {
        Some((call, _)) => {
            json!([{"type": "tool_result", "tool_use_id": call.id, "is_error": true, "content": turn.feedback}])
        }
        None => json!(turn.feedback),
    };
    [
        json!({"role": "assistant", "content": content}),
        json!({"role": "user", "content": feedback}),
    ]
}
