//! How one call of the hook tells another that its request is over.
//!
//! An assistant does not tell a waiting hook that the person answered in its own prompt. It only
//! calls the hook again with a later event. So each waiting hook keeps a file, its ticket, and the
//! later call deletes that. This needs no right to list anything in the store.

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempPath;

use super::event::HookEvent;
use crate::config;
use crate::model::digest;
use crate::model::tool_call::{PLAN_TOOL, QUESTION_TOOL};

/// Deleted when it is dropped. A hook that cannot make its ticket goes on without one.
pub struct Ticket(Option<TempPath>);

impl Ticket {
    pub fn take(event: &HookEvent) -> Self {
        let make = |folder: PathBuf| {
            std::fs::create_dir_all(&folder).ok()?;
            let file = tempfile::NamedTempFile::with_prefix_in(call_prefix(event), folder);
            Some(file.ok()?.into_temp_path())
        };
        Self(folder().and_then(make))
    }

    pub fn is_torn_up(&self) -> bool {
        self.0.as_ref().is_some_and(|path| !path.exists())
    }
}

pub fn tear_up_for_call(event: &HookEvent) {
    tear_up(&call_prefix(event));
}

/// Those of other subagents in the same conversation are spared.
pub fn tear_up_all(event: &HookEvent) {
    tear_up(&agent_prefix(event));
}

fn tear_up(prefix: &str) {
    let entries = folder().and_then(|folder| folder.read_dir().ok());
    for entry in entries.into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            // Its hook may have just ended, and deleted it.
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

fn folder() -> Option<PathBuf> {
    Some(config::state_dir()?.join("hooks/waiting"))
}

fn agent_prefix(event: &HookEvent) -> String {
    digest(json!([event.session_id, event.agent_id]).to_string())
}

/// A request has no call id, and the arguments that come back after the call may have grown. So a
/// call is known by its command or file if it has one, and otherwise by all of its arguments.
fn call_prefix(event: &HookEvent) -> String {
    let call = event.tool_call();
    let mut subject = match call.shell_command().or(call.file()) {
        Some(subject) => subject.into(),
        None if [QUESTION_TOOL, PLAN_TOOL].contains(&call.tool.as_str()) => Value::Null,
        None => event.tool_input.clone(),
    };
    subject.sort_all_objects();
    let identity = json!([call.tool, subject]);
    agent_prefix(event) + &digest(identity.to_string())
}
