//! The `openai` wire format: Chat Completions, as the many compatible servers speak it.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::profile::Tokens;
use super::reply::{
    self, Call, Fault, HOW_TO_REPLY, NOTHING_USABLE, Reply, Stop, Turn, Wire, words,
};
use super::{Profile, Question, Transcript};
use crate::model::{ChunkKind, text};

#[derive(Default)]
pub struct Openai {
    reply: Reply,
    /// Which of the reply's calls each `index` now stands for.
    call_at: HashMap<u64, usize>,
    refused: bool,
}

impl Wire for Openai {
    fn request(profile: &Profile, question: &Question, earlier: &[Turn]) -> Value {
        let mut messages = vec![
            json!({"role": "system", "content": question.system(profile, HOW_TO_REPLY)}),
            json!({"role": "user", "content": question.prompt}),
        ];
        messages.extend(
            earlier
                .iter()
                .enumerate()
                .flat_map(|(number, turn)| exchange(number, turn)),
        );
        let tools = question.tools().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
            json!({"type": "function", "function": function})
        });
        let mut body = json!({
            "model": profile.model,
            "stream": true,
            "stream_options": {"include_usage": true},
            "tools": tools,
            "messages": messages,
        });
        // Servers disagree on this field's name, so it is sent only when asked for.
        if let Some(most) = profile.max_tokens {
            body["max_tokens"] = most.into();
        }
        body
    }

    fn read(&mut self, data: &str, transcript: &Transcript) -> Result<bool, Fault> {
        if data.trim() == "[DONE]" {
            return Ok(true);
        }
        let event = reply::parse_event(data)?;
        if !event["error"].is_null() {
            return Err(Fault::reported(&event));
        }
        if let Some(input) = event["usage"]["prompt_tokens"].as_u64() {
            let count = |pointer| {
                event["usage"]
                    .pointer(pointer)
                    .and_then(Value::as_u64)
                    .unwrap_or(0)
            };
            let cached = count("/prompt_tokens_details/cached_tokens");
            self.reply.tokens = Tokens {
                input,
                cached,
                output: count("/completion_tokens"),
            };
        }
        let (choice, delta) = (&event["choices"][0], &event["choices"][0]["delta"]);
        let thinking = delta["reasoning_content"]
            .as_str()
            .or(delta["reasoning"].as_str());
        transcript.more(ChunkKind::Thinking, thinking.unwrap_or_default());
        for said in [words(&delta["content"]), words(&delta["refusal"])] {
            self.reply.text.push_str(said);
            transcript.more(ChunkKind::Text, said);
        }
        self.refused |= !words(&delta["refusal"]).is_empty();
        delta["tool_calls"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|part| self.grow_call(part, transcript));
        match words(&choice["finish_reason"]) {
            "" => {}
            // Some servers say `stop` after a call.
            "tool_calls" | "stop" => _ = self.reply.stop.get_or_insert(Stop::Clean),
            "length" => self.reply.stop = Some(Stop::TokenLimit),
            other => self.reply.stop = Some(Stop::Other(other.into())),
        }
        Ok(false)
    }

    fn tokens(&self) -> Tokens {
        self.reply.tokens
    }

    fn reply(mut self) -> Reply {
        if self.refused {
            self.reply.stop = Some(Stop::Other("refusal".into()));
        }
        self.reply
    }
}

impl Openai {
    fn grow_call(&mut self, part: &Value, transcript: &Transcript) {
        let (index, id, tool) = (
            part["index"].as_u64().unwrap_or(0),
            words(&part["id"]),
            words(&part["function"]["name"]),
        );
        let calls = &mut self.reply.calls;
        // Behind a proxy, two calls can share an index.
        let differs = |old: &str, new: &str| !old.is_empty() && !new.is_empty() && old != new;
        let same = self
            .call_at
            .get(&index)
            .filter(|at| !differs(&calls[**at].id, id) && !differs(&calls[**at].tool, tool));
        let at = same.copied().unwrap_or_else(|| {
            calls.push(Call::default());
            calls.len() - 1
        });
        self.call_at.insert(index, at);
        let call = &mut calls[at];
        if call.id.is_empty() {
            call.id = id.into();
        }
        if call.tool.is_empty() && !tool.is_empty() {
            call.tool = tool.into();
            transcript.passage(ChunkKind::ToolCall, &format!("{tool} "));
        }
        if let Some(arguments) =
            Some(&part["function"]["arguments"]).filter(|arguments| !arguments.is_null())
        {
            let fragment = text::plain(arguments);
            call.arguments.push_str(&fragment);
            transcript.more(ChunkKind::ToolCall, &fragment);
        }
    }
}

/// An earlier reply, and what was said to it.
fn exchange(number: usize, turn: &Turn) -> [Value; 2] {
    let text = &turn.reply.text;
    let Some((call, _)) = turn.whole_call() else {
        let said = if text.trim().is_empty() {
            NOTHING_USABLE
        } else {
            text
        };
        return [
            json!({"role": "assistant", "content": said}),
            json!({"role": "user", "content": turn.feedback}),
        ];
    };
    let id = if call.id.is_empty() {
        format!("call_{number}")
    } else {
        call.id.clone()
    };
    let calls = json!([{"id": id, "type": "function", "function": {"name": call.tool, "arguments": call.arguments}}]);
    [
        json!({"role": "assistant", "content": text, "tool_calls": calls}),
        json!({"role": "tool", "tool_call_id": id, "content": turn.feedback}),
    ]
}
