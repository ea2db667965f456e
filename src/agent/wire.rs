//! What each wire format must provide, and the helpers that the formats share.

use std::time::Duration;

use serde_json::Value;

use super::profile::{Profile, TokenCounts};
use super::question::Question;
use super::reply::{Reply, Turn};
use super::transcript::Transcript;

/// The most that is read of one streamed reply.
pub const MAX_STREAM_BYTES: usize = 64 << 20;

/// Error types and codes that the same request would meet again.
const PERMANENT_ERRORS: &[&str] = &[
    "invalid_request_error",
    "authentication_error",
    "permission_error",
    "insufficient_quota",
    "invalid_prompt",
    "context_length_exceeded",
    "data_residency_mismatch",
    "bio_policy",
    "misalignment_policy_violation",
];

/// A server's format for requests and streamed replies. One value of it reads one reply.
pub trait WireFormat: Default {
    fn request_body(profile: &Profile, question: &Question, earlier: &[Turn]) -> Value;

    /// Reads the data of one server-sent event, and adds any text in it to the transcript.
    fn read_event(&mut self, data: &str, transcript: &Transcript) -> Result<Stream, RequestError>;

    /// The counts so far.
    fn tokens(&self) -> TokenCounts;

    fn into_reply(self) -> Reply;
}

/// Whether more events will follow the one that was just read.
#[derive(PartialEq)]
pub enum Stream {
    Continues,
    /// The reply is whole, whether or not more follows.
    MayEnd,
    Ended,
}

/// Why one request gave no reply.
#[derive(Debug)]
pub struct RequestError {
    /// It may quote the server, and so may contain the key.
    pub message: String,
    pub retryable: bool,
    /// How long the server asked us to wait before trying again.
    pub retry_after: Option<Duration>,
}

impl RequestError {
    pub fn transient(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            retryable: true,
            retry_after: None,
        }
    }

    pub fn permanent(message: impl Into<String>) -> Self {
        Self {
            retryable: false,
            ..Self::transient(message)
        }
    }

    /// For an error that the server sent inside the stream, after answering 200.
    pub fn from_event(event: &Value) -> Self {
        let message = format!("the server failed part-way: {}", error_message(event));
        let error = &event["error"];
        let kinds = [&error["type"], &error["code"], &event["code"]].map(as_text);
        if kinds.iter().any(|kind| PERMANENT_ERRORS.contains(kind)) {
            Self::permanent(message)
        } else {
            Self::transient(message)
        }
    }
}

impl std::fmt::Display for RequestError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for RequestError {}

/// An unreadable event is an error and is not skipped, since it may have held part of a tool call.
pub fn parse_event(data: &str) -> Result<Value, RequestError> {
    match serde_json::from_str(data) {
        Ok(event @ Value::Object(_)) => Ok(event),
        _ => Err(RequestError::transient(
            "the server sent an event that is not a JSON object",
        )),
    }
}

/// The message in an error body. Servers differ on where they put it.
pub fn error_message(body: &Value) -> String {
    // Gemini wraps it in a list.
    let body = body.get(0).unwrap_or(body);
    let candidates = [
        &body["error"]["message"],
        &body["error"],
        &body["message"],
        &body["detail"],
    ];
    match candidates.into_iter().find_map(Value::as_str) {
        Some(message) => message.into(),
        None => body.to_string(),
    }
}

/// The value if it is a string, and otherwise empty text.
pub fn as_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
