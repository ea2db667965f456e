//! Reads what the `claude` program prints: one JSON event on each line.

use serde_json::Value;

use super::anthropic::{self, Anthropic};
use super::error::ClaudeError;
use super::profile::Profile;
use super::secret::{self, Secret};
use super::transcript::Transcript;
use super::wire::{WireFormat, as_text};
use crate::model::schema::resolve;
use crate::model::{ChunkKind, Usage, text};

/// The tool through which the program collects structured output. It has no side effects.
const OUTPUT_TOOL: &str = "StructuredOutput";

pub struct OutputReader<'a> {
    profile: &'a Profile,
    transcript: &'a Transcript,
    keys: &'a [Secret],
    /// The program has listed its tools, and has none that could act.
    tools_checked: bool,
    /// The message that is being streamed. `None` until the program streams one.
    message: Option<Anthropic>,
    earlier_messages: Usage,
}

impl<'a> OutputReader<'a> {
    /// `keys` are masked in everything that it reads.
    pub fn new(profile: &'a Profile, transcript: &'a Transcript, keys: &'a [Secret]) -> Self {
        Self {
            profile,
            transcript,
            keys,
            tools_checked: false,
            message: None,
            earlier_messages: Usage::default(),
        }
    }

    /// Returns the structured output, if this is the line that has it.
    pub fn read_line(&mut self, line: &[u8]) -> Result<Option<Value>, ClaudeError> {
        let line = secret::mask_in_reply(String::from_utf8_lossy(line).into_owned(), self.keys);
        let event: Value = serde_json::from_str(&line).unwrap_or_default();
        match (as_text(&event["type"]), as_text(&event["subtype"])) {
            ("system", "init") => self.check_tools(&event)?,
            ("system", "api_retry") => {
                let cause = secret::quote_error(&text::plain(&event["error"]), self.keys);
                let notice = format!("Retry by claude: {cause}");
                self.transcript.start_passage(ChunkKind::Notice, &notice);
            }
            ("stream_event", _) => self.read_stream_event(&event["event"]),
            // A whole message repeats what was streamed, so it is needed only if nothing was.
            ("assistant", _) if self.message.is_none() => {
                for block in resolve::items(&event["message"]["content"]) {
                    anthropic::transcribe_block(block, self.transcript);
                }
            }
            ("result", _) => {
                self.record_final_usage(&event);
                return self.structured_output(&event).map(Some);
            }
            _ => {}
        }
        Ok(None)
    }

    /// A gate's inputs are not trusted, so the program must have no tool that they could steer.
    fn check_tools(&mut self, init: &Value) -> Result<(), ClaudeError> {
        let tools = init["tools"].as_array().ok_or(ClaudeError::NoToolList)?;
        let other_tools = tools.iter().filter(|tool| *tool != OUTPUT_TOOL);
        let servers = resolve::items(&init["mcp_servers"]);
        let server_names = servers.iter().map(|server| &server["name"]);
        let unwanted: Vec<_> = other_tools.chain(server_names).map(text::plain).collect();
        if !unwanted.is_empty() {
            let names = secret::quote_error(&unwanted.join(", "), self.keys);
            return Err(ClaudeError::HasTools { names });
        }
        self.tools_checked = true;
        Ok(())
    }

    fn read_stream_event(&mut self, event: &Value) {
        if event["type"] == "message_start" && self.message.is_some() {
            self.message = None;
            self.earlier_messages = self.transcript.usage();
        }
        let message = self.message.get_or_insert_default();
        // These events only feed the transcript and the running count. The result line decides.
        let _ = message.apply_event(event, self.transcript);
        let this_message = self.profile.usage(message.tokens());
        self.transcript
            .set_request_usage(self.earlier_messages.plus(this_message));
    }

    fn record_final_usage(&self, result: &Value) {
        let mut usage = match result["usage"].as_object() {
            Some(counts) => self.profile.usage(anthropic::token_counts(counts)),
            None => self.transcript.usage(),
        };
        // The profile's own prices come before the program's figure.
        usage.cost_usd = usage.cost_usd.or(result["total_cost_usd"].as_f64());
        self.transcript.set_request_usage(usage);
    }

    fn structured_output(&self, result: &Value) -> Result<Value, ClaudeError> {
        if result["is_error"] == true || result["subtype"] != "success" {
            let reason = result["result"]
                .as_str()
                .or(result["errors"][0].as_str())
                .or(result["subtype"].as_str())
                .unwrap_or("it gave no reason");
            let reason = secret::quote_error(reason, self.keys);
            return Err(ClaudeError::Failed { reason });
        }
        if !self.tools_checked {
            return Err(ClaudeError::ToolsNeverChecked);
        }
        match &result["structured_output"] {
            Value::Null => Err(ClaudeError::NoOutput),
            output => Ok(output.clone()),
        }
    }
}
