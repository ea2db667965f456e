//! A trigger, as a workflow declares it.

use serde_json::Value;

use super::schedule::Schedule;
use crate::model::text;

#[derive(Clone, Debug)]
pub struct DeclaredTrigger {
    /// "cron 0 9 * * 1-5 Europe/Paris" or "event github push". Unique within its workflow.
    pub label: String,
    pub kind: TriggerKind,
    /// Templates for the run's params; null if none were given.
    pub params: Value,
}

#[derive(Clone, Debug)]
pub enum TriggerKind {
    Cron(Box<Schedule>),
    Event(EventType),
}

/// What an event is matched by. Both fields have been through [`normalize_event_name`].
#[derive(Clone, Debug, PartialEq)]
pub struct EventType {
    pub source: String,
    pub kind: String,
}

/// Checks an event's source or type, and returns it in the form in which it is compared.
/// `field` says which of the two it is, for the error message.
pub fn normalize_event_name(field: &str, name: &str) -> Result<String, String> {
    let name = name.trim();
    let is_forbidden = |c: char| c.is_whitespace() || c == '*' || text::is_unsafe(c);
    if name.is_empty() || name.len() > 200 || name.contains(is_forbidden) {
        return Err(format!(
            "an event's {field} must be one word of at most 200 bytes, with no wildcard"
        ));
    }
    Ok(name.to_lowercase())
}
