//! A model server that sends what a test tells it to, in any wire format.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use futures_util::stream;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{KEY, with_profile};
use crate::support::Project;
use crate::support::net::Fake;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Anthropic,
    Openai,
    Responses,
}

pub const FORMATS: [Format; 3] = [Format::Anthropic, Format::Openai, Format::Responses];
pub const LOW: (&str, &str) = ("submit_answer", r#"{"risk": "low"}"#);
pub const HIGH: (&str, &str) = ("submit_answer", r#"{"risk": "high"}"#);

#[derive(Clone)]
pub enum Part {
    Bytes(Vec<u8>),
    /// Sends nothing more until [`Model::go_on`].
    Hold,
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

pub struct Model {
    pub server: Fake,
    format: Format,
    requests: Arc<Mutex<Vec<Request>>>,
    go: Arc<Semaphore>,
    /// Each reply in progress holds a copy.
    replying: Arc<()>,
}

impl Request {
    /// The conversation so far.
    pub fn history(&self) -> &Value {
        self.body.get("input").unwrap_or(&self.body["messages"])
    }
}

impl Reply {
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let event = |data: Value| match data {
            Value::String(raw) => format!("data: {raw}\n\n"),
            data => format!(
                "event: {}\ndata: {data}\n\n",
                data["type"].as_str().unwrap_or("message")
            ),
        };
        let parts = events
            .into_iter()
            .map(|data| Part::Bytes(event(data).into()))
            .collect();
        Self {
            status: 200,
            headers: vec![("content-type", "text/event-stream".into())],
            parts,
        }
    }

    pub fn error(status: u16, message: &str) -> Self {
        let body = json!({"type": "error", "error": {"type": "api_error", "message": message}});
        Self {
            status,
            headers: Vec::new(),
            parts: vec![Part::Bytes(body.to_string().into())],
        }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn without_last(mut self, parts: usize) -> Self {
        self.parts.truncate(self.parts.len() - parts);
        self
    }

    /// Ends before the reason for stopping, with every call whole.
    pub fn cut(self, format: Format) -> Self {
        self.without_last(if format == Format::Openai { 3 } else { 1 })
    }

    /// Holds before its last event, with everything else said.
    pub fn held(mut self) -> Self {
        self.parts.insert(self.parts.len() - 1, Part::Hold);
        self
    }
}

impl Format {
    /// A whole reply that reads 100 tokens, 40 of them cached, and writes 20.
    pub fn reply(self, text: &str, calls: &[(&str, &str)]) -> Reply {
        let stop = match self {
            Self::Anthropic => ["end_turn", "tool_use"],
            Self::Openai => ["stop", "tool_calls"],
            Self::Responses => ["completed"; 2],
        };
        Reply::events(self.events(text, calls, stop[usize::from(!calls.is_empty())]))
    }

    pub fn events(self, text: &str, calls: &[(&str, &str)], stop: &str) -> Vec<Value> {
        let mut events = Vec::new();
        let halves = |whole: &str| {
            <[_; 2]>::from(whole.split_at(whole.floor_char_boundary(whole.len() / 2)))
                .map(str::to_owned)
        };
        if self == Self::Anthropic {
            let usage = json!({"input_tokens": 50, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 40, "output_tokens": 1});
            events.push(json!({"type": "message_start", "message": {"usage": usage}}));
            events.extend(block(
                1,
                json!({"type": "text", "text": ""}),
                halves(text).map(|text| json!({"type": "text_delta", "text": text})),
            ));
            for (index, (tool, arguments)) in (2..).zip(calls) {
                let start = json!({"type": "tool_use", "id": format!("call{index}"), "name": tool, "input": {}});
                events.extend(block(
                    index,
                    start,
                    halves(arguments)
                        .map(|half| json!({"type": "input_json_delta", "partial_json": half})),
                ));
            }
            events
                .push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}}));
            events.push(json!({"type": "message_stop"}));
            return events;
        }
        if self == Self::Responses {
            if !text.is_empty() {
                let content = [json!({"type": "output_text", "text": text, "annotations": []})];
                let message = json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content});
                events.extend(item(message, "output_text", halves(text)));
            }
            for (index, (tool, arguments)) in (2..).zip(calls) {
                let call = json!({"type": "function_call", "id": format!("fc_{index}"), "call_id": format!("call{index}"), "name": tool, "arguments": arguments});
                events.extend(item(call, "function_call_arguments", halves(arguments)));
            }
            let usage = json!({"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 40}});
            events.push(match stop {
                "completed" => json!({"type": "response.completed", "response": {"usage": usage, "incomplete_details": null}}),
                _ => json!({"type": "response.incomplete", "response": {"usage": usage, "incomplete_details": {"reason": stop}}}),
            });
            return events;
        }
        events.extend(halves(text).map(|text| delta(json!({"content": text}))));
        for (index, (tool, arguments)) in calls.iter().enumerate() {
            let [first, second] = halves(arguments);
            let start = json!({"index": index, "id": format!("call{}", index + 2), "function": {"name": tool, "arguments": first}});
            events.push(delta(json!({"content": null, "tool_calls": [start]})));
            events.push(delta(
                json!({"tool_calls": [{"index": index, "function": {"arguments": second}}]}),
            ));
        }
        events.push(json!({"choices": [{"delta": {}, "finish_reason": stop}]}));
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 40}});
        events.extend([json!({"choices": [], "usage": usage}), json!("[DONE]")]);
        events
    }
}

/// One content block's events, in the Anthropic format.
pub fn block(index: u64, start: Value, deltas: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut events =
        vec![json!({"type": "content_block_start", "index": index, "content_block": start})];
    events.extend(
        deltas
            .into_iter()
            .map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
    );
    events.push(json!({"type": "content_block_stop", "index": index}));
    events
}

/// One output item's events, in the Responses format. `kind` names its deltas.
pub fn item(whole: Value, kind: &str, deltas: [impl Into<Value>; 2]) -> Vec<Value> {
    let start = json!({"type": whole["type"], "id": whole["id"], "name": whole["name"]});
    let mut events = vec![json!({"type": "response.output_item.added", "item": start})];
    events.extend(
        deltas
            .map(|delta| json!({"type": format!("response.{kind}.delta"), "delta": delta.into()})),
    );
    events.push(json!({"type": "response.output_item.done", "item": whole}));
    events
}

/// One event in the Chat Completions format.
pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": null}]})
}

impl Model {
    /// Sends the replies in turn, and the last from then on.
    pub fn serve(format: Format, replies: impl Into<VecDeque<Reply>>) -> Self {
        let (requests, go, replying) = (
            Arc::new(Mutex::new(Vec::new())),
            Arc::new(Semaphore::new(0)),
            Arc::new(()),
        );
        let shared = (
            Arc::new(Mutex::new(replies.into())),
            requests.clone(),
            go.clone(),
            Arc::downgrade(&replying),
        );
        let routes = axum::Router::new().fallback(
            move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
                let (replies, requests, go, replying) = shared.clone();
                requests.lock().unwrap().push(Request {
                    path: uri.path().into(),
                    headers,
                    body,
                });
                let mut replies = replies.lock().unwrap();
                let reply = if replies.len() > 1 {
                    replies.pop_front().unwrap()
                } else {
                    replies[0].clone()
                };
                std::future::ready(respond(reply, go, replying.upgrade()))
            },
        );
        Self {
            server: Fake::serve(routes),
            format,
            requests,
            go,
            replying,
        }
    }

    /// A project whose profile asks this model, with a key and these further settings.
    pub fn project(&self, settings: &str) -> Project {
        let provider = match self.format {
            Format::Anthropic => "provider = 'anthropic'",
            Format::Openai => "provider = 'openai'",
            Format::Responses => "provider = 'openai'\napi = 'responses'",
        };
        let basics = format!("{provider}\nmodel = 'm1'\nbase_url = '{}'", self.server.url);
        with_profile(&format!("{basics}\napi_key_env = 'BOT_KEY'\n{settings}"))
            .with_env("BOT_KEY", KEY)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn go_on(&self) {
        self.go.add_permits(1);
    }

    pub fn is_replying(&self) -> bool {
        Arc::strong_count(&self.replying) > 1
    }
}

fn respond(reply: Reply, go: Arc<Semaphore>, replying: Option<Arc<()>>) -> Response {
    let parts = stream::unfold(
        (reply.parts.into_iter(), go, replying),
        |(mut parts, go, replying)| async move {
            loop {
                match parts.next()? {
                    Part::Hold => go.acquire().await.unwrap().forget(),
                    Part::Bytes(bytes) => {
                        return Some((Ok::<_, std::io::Error>(bytes), (parts, go, replying)));
                    }
                }
            }
        },
    );
    let head = Response::builder().status(reply.status);
    let head = reply
        .headers
        .iter()
        .fold(head, |head, (name, value)| head.header(*name, value));
    head.body(Body::from_stream(parts)).unwrap()
}
