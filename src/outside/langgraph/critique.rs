//! Tells a re-run's model why the last attempt was turned down, as one more message of its input.

use serde_json::{Value, json};

use super::api::State;

/// By this the message is known again, so that the run's params stay what the user gave.
const MESSAGE_ID: &str = "holdpoint-critique";

/// A graph that keeps no `messages` has no model to tell in this way, so its input stays as it is.
pub fn added_to(mut input: Value, critique: Option<&str>, parent: &State) -> Value {
    let (Some(critique), Some(fields)) = (critique, input.as_object_mut()) else {
        return input;
    };
    if parent.values["messages"].is_array() {
        let mut messages = match fields.shift_remove("messages") {
            Some(Value::Array(messages)) => messages,
            one => Vec::from_iter(one),
        };
        let content =
            format!("A reviewer turned down an earlier attempt at this, and said: {critique}");
        messages.push(json!({"id": MESSAGE_ID, "role": "user", "content": content}));
        fields.insert("messages".into(), messages.into());
    }
    input
}

pub fn removed_from(mut input: Value) -> Value {
    if let Some(Value::Array(messages)) = input.get_mut("messages")
        && messages.pop_if(|last| last["id"] == MESSAGE_ID).is_some()
        && messages.is_empty()
        && let Some(fields) = input.as_object_mut()
    {
        fields.shift_remove("messages");
    }
    input
}
