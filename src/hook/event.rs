//! The event that an assistant writes to its hook, and what it asks of holdpoint.

use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::assistant::Assistant;
use crate::model::{Code, Refusal, Result, ToolCall, limits};

/// More than a value may be, since the event after a call also holds the tool's result.
const EVENT_BYTES: u64 = 16 << 20;

/// Gemini calls its hook for every tool. These only read, or have a prompt of their own.
const LEFT_TO_GEMINI: [&str; 9] = [
    "read_file",
    "read_many_files",
    "list_directory",
    "glob",
    "grep_search",
    "write_todos",
    "ask_user",
    "enter_plan_mode",
    "exit_plan_mode",
];

#[derive(Deserialize)]
pub struct HookEvent {
    pub hook_event_name: String,
    pub session_id: String,
    /// Set inside a subagent.
    pub agent_id: Option<String>,
    pub agent_type: Option<String>,
    pub transcript_path: Option<PathBuf>,
    pub cwd: Option<PathBuf>,
    #[serde(default)]
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
}

pub enum Meaning {
    Request,
    /// The tool has run, so it was allowed in the assistant's own prompt.
    CallEnded,
    /// No request from before this can still be open in the assistant.
    TurnEnded,
    Other,
}

impl HookEvent {
    pub fn read(input: impl Read) -> Result<Self> {
        let text = std::io::read_to_string(input.take(EVENT_BYTES + 1));
        let text = text.map_err(|error| Refusal::io("read the hook's event", &error))?;
        if text.len() as u64 > EVENT_BYTES {
            return Err(limits::too_large("the hook's event", "16 MiB"));
        }
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(invalid)
    }

    pub fn meaning(&self, assistant: Assistant) -> Meaning {
        use Assistant::{Claude, Gemini};
        let name = self.hook_event_name.as_str();
        match (assistant, name) {
            (Gemini, _) if LEFT_TO_GEMINI.contains(&self.tool_name.as_str()) => Meaning::Other,
            _ if name == assistant.request_event() => Meaning::Request,
            (Claude, "PostToolUse" | "PostToolUseFailure") => Meaning::CallEnded,
            (Claude, "UserPromptSubmit" | "Stop" | "SubagentStop" | "Interrupt" | "SessionEnd")
            | (Gemini, "BeforeAgent" | "SessionEnd") => Meaning::TurnEnded,
            // Codex kills a hook that it gives up on, and may stop its turn while one still counts.
            _ => Meaning::Other,
        }
    }

    pub fn tool_call(&self) -> ToolCall {
        ToolCall {
            tool: self.tool_name.clone(),
            input: self.tool_input.clone().into(),
            ..ToolCall::default()
        }
    }
}

pub fn invalid(why: impl std::fmt::Display) -> Refusal {
    let message = format!("this is not a hook's event: {why}");
    let hint = "An assistant runs this command. Set that up with `holdpoint hook install NAME`.";
    Refusal::new(Code::InvalidParams, message, hint)
}
