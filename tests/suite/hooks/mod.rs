//! Assistants' permission requests. The events of Codex and Gemini CLI were recorded from the real
//! programs, and those of Claude Code are built from its documented shapes.

mod console;
mod deciding;
mod faults;
mod install;
mod rules;
mod served;
mod withdrawing;

use serde_json::{Value, json};

use crate::support::{Background, Project, eventually};

/// A recorded event, moved into the project.
fn recorded(project: &Project, name: &str) -> Value {
    let path = format!(
        "{}/tests/fixtures/hooks/{name}.json",
        env!("CARGO_MANIFEST_DIR")
    );
    let text = std::fs::read_to_string(path).unwrap();
    let moved = text.replace("/home/ana/project", project.dir().to_str().unwrap());
    serde_json::from_str(&moved).unwrap()
}

/// The pending gates, once there are so many.
#[track_caller]
pub fn waiting<const N: usize>(project: &Project) -> [Value; N] {
    eventually("the requests to be listed", || {
        let gates = project.json(&["gates"]).as_array()?.clone();
        gates.try_into().ok()
    })
}

/// What the hook printed, or null if nothing. It must exit 0, whatever has happened.
#[track_caller]
fn reply(hook: Background) -> Value {
    let ran = hook.finish();
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    if ran.stdout.is_empty() {
        Value::Null
    } else {
        ran.json()
    }
}

fn decision(decision: Value) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
}

fn allow() -> Value {
    decision(json!({"behavior": "allow"}))
}

fn deny(message: &str) -> Value {
    decision(json!({"behavior": "deny", "message": message}))
}

fn audit(project: &Project) -> Vec<Value> {
    let lines = project.run(&["audit"]).stdout;
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

/// The same user, looking only at the store that hooks use by default.
fn user_store(project: &Project) -> Project {
    project.with_flags(&["--source", "assistants"])
}
