//! LangGraph, against a fake that plays back recorded replies and against the real server.
//!
//! The traps of its API, each of which has a test named after it:
//! 1. A repeated answer reaches the same node's next question, even when keyed by interrupt id.
//! 2. A decision that the middleware refuses sticks, and fails every later one.
//! 3. An open gate can be on a thread in `error` or `idle`.
//! 4. A cancelled run looks like a static breakpoint.
//! 5. A thread's `interrupts` can be stale, and an older server's state keeps answered ones.
//! 6. A run's context is not carried into the answering run.
//! 7. Runs started with default settings stream no tokens.
//! 8. Ending a thread leaves no sign that it was cancelled.
//! 9. Rejecting a tool call does not stop the job, and results come in any order.
//! 10. There are no due times, approvers or artifacts.

mod deciding;
mod fake;
mod javascript;
mod reading;
mod real;

use serde_json::Value;

use crate::support::{Project, text};

fn project(url: &str, options: &str) -> Project {
    Project::new().with_flags(&["--source", &format!("langgraph={url}{options}")])
}

fn gates_of(project: &Project, thread: &str) -> Vec<Value> {
    project
        .json(&["gates"])
        .as_array()
        .unwrap()
        .iter()
        .filter(|gate| gate["run_id"] == thread)
        .cloned()
        .collect()
}

/// Each passage as `kind: text`.
fn passages(transcript: &Value) -> Vec<String> {
    transcript
        .as_array()
        .unwrap()
        .iter()
        .map(|chunk| format!("{}: {}", text(&chunk["kind"]), text(&chunk["text"])))
        .collect()
}
