//! Turns an event into an entry of its run's timeline.

use super::api::Event;
use crate::model::{Decision, EventKind, TraceEntry};
use crate::outside::messages::with_comment;

pub fn entry((index, event): (u64, Event)) -> TraceEntry {
    let (kind, text) = describe(&event);
    let mut entry = TraceEntry {
        index,
        at: Some(event.timestamp),
        kind: kind.into(),
        step: event.agent_id.clone(),
        text,
        ..TraceEntry::default()
    };
    // On a vote, `agent_id` is the voter, and the step is in the gate's id.
    if event.run_id.is_none()
        && let Some((_, agent)) = event.field("gate_id").rsplit_once(':')
    {
        entry.by = entry.step.replace(agent.into());
    }
    let decision = decision(&event).filter(|_| kind == EventKind::Decision.word());
    let mut data = event.payload;
    if let (Some(decision), Some(data)) = (decision, data.as_object_mut()) {
        data.insert("decision".into(), decision.word().into());
    }
    entry.data = data.into();
    entry
}

/// The entry's kind and text.
fn describe(event: &Event) -> (&str, String) {
    let field = |name| event.field(name);
    let outcome = field("outcome");
    match event.event_type.as_str() {
        "agent.started" => (EventKind::StepStarted.word(), "started".into()),
        "agent.completed" => (EventKind::StepFinished.word(), "finished".into()),
        "funnel.gate_opened" => (EventKind::GateOpened.word(), "waits for approval".into()),
        "approval.role_task_resolved" if event.payload["allowed"] == false => {
            let text = format!("an attempt to {outcome} was refused: {}", field("reason"));
            ("refused", text)
        }
        "approval.role_task_resolved" => {
            let vote = format!("{outcome} by {} for {}", field("identity"), field("role"));
            let comment = Some(field("comment")).filter(|comment| !comment.is_empty());
            (EventKind::Decision.word(), with_comment(&vote, comment))
        }
        "approval.gate_resolved" => ("gate_closed", field("status").into()),
        "executor.input_requested" => (EventKind::GateOpened.word(), field("question").into()),
        "executor.input_response" => match field("answer") {
            "" if field("responder") == "timeout" => {
                (EventKind::Decision.word(), "timed out".into())
            }
            "" => (EventKind::Decision.word(), "declined".into()),
            answer => (EventKind::Decision.word(), format!("answered \"{answer}\"")),
        },
        "run.stopped" => {
            let text = format!("{} asked it to stop", field("requested_by"));
            ("stop_requested", text)
        }
        other => (other, other.replace(['.', '_'], " ")),
    }
}

/// A vote has an outcome. A response to a question has an answer, unless it got none.
fn decision(event: &Event) -> Option<Decision> {
    match (event.field("outcome"), event.field("answer")) {
        ("approve", _) => Some(Decision::Approve),
        ("", "") if event.field("responder") == "timeout" => Some(Decision::Timeout),
        ("reject", _) | ("", "") => Some(Decision::Reject),
        _ => None,
    }
}
