//! Calls `holdpoint hook` as an assistant does.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Background, Project};
use std::path::PathBuf;

impl Project {
    /// Starts a hook with this on its stdin.
    pub fn hook(&self, args: &[&str], event: impl ToString) -> Background {
        let mut command = self.command(&[&["hook"], args].concat());
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        // A hook that refuses its arguments or the size of its input does not read to the end.
        let _ = child
            .stdin
            .take()
            .unwrap()
            .write_all(event.to_string().as_bytes());
        Background(Some(child))
    }

    /// The store that hooks use by default.
    pub fn user_store_path(&self) -> PathBuf {
        self.beside("home")
            .path(".local/state/holdpoint/assistants/.holdpoint")
    }

    /// A request in the shape that Claude Code documents, which Codex shares.
    pub fn request(&self, tool: &str, input: Value) -> Value {
        json!({
            "session_id": "s1",
            "transcript_path": self.path("transcript.jsonl"),
            "cwd": self.dir(),
            "permission_mode": "default",
            "hook_event_name": "PermissionRequest",
            "tool_name": tool,
            "tool_input": input,
            "permission_suggestions": [],
        })
    }

    pub fn shell_request(&self, command: &str) -> Value {
        self.request("Bash", json!({"command": command}))
    }
}
