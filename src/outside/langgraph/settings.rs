//! What a new run takes over from the thread's earlier ones, since LangGraph keeps none of it.

use serde_json::{Value, json};

use super::api::GraphRun;

/// Without the breakpoints, one approval would pass all the later ones too.
const CARRIED: [&str; 5] = [
    "context",
    "interrupt_before",
    "interrupt_after",
    "webhook",
    "durability",
];
const CARRIED_IN_CONFIG: [&str; 2] = ["recursion_limit", "tags"];
/// What the server or holdpoint writes afresh in each run's metadata, besides `langgraph_*`.
const NOT_THE_USERS: [&str; 8] = [
    "holdpoint",
    "created_by",
    "graph_id",
    "assistant_id",
    "run_id",
    "thread_id",
    "user_id",
    "run_attempt",
];

/// The body of a new run. `earlier` is newest first.
pub fn run_settings(earlier: &[GraphRun]) -> Value {
    let mut body = json!({
        "assistant_id": earlier.first().map(|run| &run.assistant_id),
        "multitask_strategy": "reject",
        "stream_mode": ["messages-tuple", "updates"],
        "stream_subgraphs": true,
        "stream_resumable": true,
    });
    // New input begins a new turn, which owes nothing to the turns before it.
    let turn = earlier
        .split_inclusive(|run| !run.kwargs["input"].is_null())
        .next();
    // Oldest first, so that the newest setting stays.
    for run in turn.unwrap_or_default().iter().rev() {
        for key in CARRIED.into_iter().filter(|key| is_set(&run.kwargs[key])) {
            body[key] = run.kwargs[key].clone();
        }
        let config = &run.kwargs["config"];
        for key in CARRIED_IN_CONFIG
            .into_iter()
            .filter(|key| is_set(&config[key]))
        {
            body["config"][key] = config[key].clone();
        }
        for (key, value) in run.metadata.as_object().into_iter().flatten() {
            if !key.starts_with("langgraph_") && !NOT_THE_USERS.contains(&key.as_str()) {
                body["metadata"][key] = value.clone();
            }
        }
    }
    body
}

fn is_set(value: &Value) -> bool {
    !value.is_null() && *value != json!({})
}
