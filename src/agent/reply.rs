//! One reply from a model, whatever its wire format, and what a wire format must provide.

use serde_json::Value;

use super::profile::Tokens;
use super::{Profile, Question, Transcript, question};

pub const HOW_TO_REPLY: &str = "Reply with exactly one tool call: submit_answer to answer, or reject if what is asked should not go ahead.";
/// Stands for a reply of which nothing can be sent back, since servers refuse an empty one.
pub const NOTHING_USABLE: &str = "(no usable reply)";

/// A wire format. A value of it reads one streamed reply.
pub trait Wire: Default {
    fn request(profile: &Profile, question: &Question, earlier: &[Turn]) -> Value;

    /// Takes one event's data, and returns whether that was the last.
    fn read(&mut self, data: &str, transcript: &Transcript) -> Result<bool, Fault>;

    fn tokens(&self) -> Tokens;

    fn reply(self) -> Reply;
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    /// Its content as it came, for a format that wants that back.
    pub blocks: Vec<Value>,
    pub stop: Option<Stop>,
    pub tokens: Tokens,
}

#[derive(Default)]
pub struct Call {
    pub id: String,
    pub tool: String,
    pub arguments: String,
}

#[derive(PartialEq)]
pub enum Stop {
    Clean,
    /// The server disowns this reply's calls; the model may try again.
    Disowned,
    TokenLimit,
    Other(String),
}

/// A reply that did not settle the question, and what the model was told about it.
pub struct Turn {
    pub reply: Reply,
    pub feedback: String,
}

/// Why a request gave no reply.
#[derive(Debug)]
pub struct Fault {
    pub why: String,
    pub retry: bool,
}

impl Turn {
    /// The call, unless it is half-written: sent back, that would make the server fail.
    pub fn whole_call(&self) -> Option<(&Call, Value)> {
        let call = self
            .reply
            .calls
            .first()
            .filter(|call| [question::SUBMIT, question::REJECT].contains(&&*call.tool))?;
        Some((call, question::parse_arguments(&call.arguments).ok()?))
    }
}

impl Fault {
    pub fn passing(why: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            retry: true,
        }
    }

    pub fn lasting(why: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            retry: false,
        }
    }

    /// An error that came in the stream, after a 200.
    pub fn reported(event: &Value) -> Self {
        let lasting = [
            "invalid_request_error",
            "authentication_error",
            "permission_error",
            "insufficient_quota",
        ];
        let retry = !lasting.iter().any(|kind| event["error"]["type"] == *kind);
        Self {
            why: format!("the server failed part-way: {}", error_message(event)),
            retry,
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.why)
    }
}

impl std::error::Error for Fault {}

/// An event that cannot be read may have held part of a call, so it is never passed over.
pub fn parse_event(data: &str) -> Result<Value, Fault> {
    let event = serde_json::from_str(data).ok().filter(Value::is_object);
    event.ok_or_else(|| Fault::passing("the server sent an event that is not a JSON object"))
}

/// The words in an error body, wherever the server put them.
pub fn error_message(body: &Value) -> String {
    let places = [
        &body["error"]["message"],
        &body["error"],
        &body["message"],
        &body["detail"],
    ];
    places
        .into_iter()
        .find_map(Value::as_str)
        .map_or_else(|| body.to_string(), str::to_owned)
}

/// A string field, or nothing.
pub fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
