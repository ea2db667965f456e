//! When each assistant last called its hook, and what last went wrong, for `hook status`.

use std::path::PathBuf;

use serde::Serialize;

use super::assistant::Assistant;
use crate::config;
use crate::model::{Refusal, Time};

#[derive(Serialize)]
pub struct LastCall {
    #[serde(rename = "last_called")]
    pub at: Option<Time>,
    /// A fault is shown nowhere else, since assistants hide what a hook that succeeds prints.
    #[serde(rename = "last_fault")]
    pub fault: Option<String>,
}

impl LastCall {
    pub fn read(assistant: Assistant) -> Self {
        let read = |what| std::fs::read_to_string(file(assistant, what)?).ok();
        Self {
            at: read("called").and_then(|text| text.parse().ok()),
            fault: read("fault"),
        }
    }

    pub fn note(assistant: Assistant) {
        write(assistant, "called", &Time::now().to_string());
    }

    pub fn note_fault(assistant: Assistant, refusal: &Refusal) {
        write(
            assistant,
            "fault",
            &format!("{}: {refusal}. {}", Time::now(), refusal.hint),
        );
    }
}

fn file(assistant: Assistant, what: &str) -> Option<PathBuf> {
    Some(config::state_dir()?.join(format!("hooks/{assistant}.{what}")))
}

/// These are only notes, so a failure must not cost the assistant its answer.
fn write(assistant: Assistant, what: &str, text: &str) {
    if let Some(file) = file(assistant, what)
        && let Some(folder) = file.parent()
    {
        let _ = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&file, text));
    }
}
