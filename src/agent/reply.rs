//! One reply from a model, whatever wire format it came in.

use serde_json::Value;

use super::profile::TokenCounts;
use super::tools::{self, REJECT, SUBMIT};

/// Sent back in place of a reply that has nothing usable in it, since servers refuse an empty one.
pub const NO_USABLE_REPLY: &str = "(no usable reply)";

#[derive(Default)]
pub struct Reply {
    pub text: String,
    /// DeepSeek refuses the next request unless this goes back, even if it is empty.
    pub reasoning_content: Option<String>,
    pub calls: Vec<ToolCall>,
    /// Its content blocks as they came, for a format that wants them sent back.
    pub blocks: Vec<Value>,
    pub stop_reason: Option<StopReason>,
    pub tokens: TokenCounts,
}

#[derive(Default)]
pub struct ToolCall {
    pub id: String,
    pub tool: String,
    /// JSON text, which may be malformed.
    pub arguments: String,
    /// Gemini puts its thought signature here, and refuses the next request unless it goes back.
    pub extra_content: Option<Value>,
}

#[derive(PartialEq)]
pub enum StopReason {
    Finished,
    /// The server found that the call did not fit the tool's schema. The model may try again.
    SchemaViolation,
    TokenLimit,
    Other(String),
}

/// A reply that did not settle the question, and what the model was told about it.
pub struct Turn {
    pub reply: Reply,
    pub feedback: String,
}

impl Reply {
    /// The tool call and its parsed arguments, if it can be sent back as part of the conversation.
    /// Malformed arguments or an unknown tool would make the server refuse the next request.
    pub fn well_formed_call(&self) -> Option<(&ToolCall, Value)> {
        let call = self.calls.first()?;
        if call.tool != SUBMIT && call.tool != REJECT {
            return None;
        }
        let arguments = tools::parse_arguments(&call.arguments).ok()?;
        Some((call, arguments))
    }
}
