//! Turns a thread into a run and its gates.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;

use super::api::{GraphRunStatus, Thread};
use super::critique;
use super::snapshot::{Pause, Snapshot};
use super::trace;
use crate::model::{
    Attention, Gate, GateKind, Offers, Reason, Run, RunId, RunStatus, Time, Verb, text,
};
use crate::outside::hash::revision;
use crate::outside::json::Lenient;
use crate::outside::messages::{several_gates, with_comment};

pub const NO_DUE_TIME: &str = "LangGraph has no due times";
/// How long a run may wait for a worker before it needs attention.
const WORKER_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct View {
    pub run: Run,
    pub gates: Vec<Gate>,
    /// No gate of this thread has been answered yet.
    pub never_answered: bool,
}

/// As much as a thread's row in a list tells, which is enough for one that has completed.
pub fn outline(thread: &Thread) -> Run {
    let metadata = &thread.metadata;
    let parent_job_id = metadata["parent_job_id"].string().map(RunId);
    let attempt = metadata["attempt"].count();
    Run {
        run_id: RunId(thread.thread_id.clone()),
        workflow: metadata["graph_id"].text().into(),
        status: RunStatus::Completed,
        started_by: metadata["started_by"].text().into(),
        attempt: attempt.unwrap_or(1 + u32::from(parent_job_id.is_some())),
        parent_job_id,
        critique: metadata["critique"].string(),
        correlation_id: metadata["correlation_id"].string(),
        started_at: thread.created_at,
        updated_at: thread.updated_at.into(),
        actions: Offers::default().offer(Verb::Rerun),
        ..Run::default()
    }
}

impl View {
    pub fn new(snapshot: &Snapshot) -> Self {
        let pauses = snapshot.pauses();
        let mut run = outline(&snapshot.thread);
        if let Some(first) = snapshot.runs.last() {
            run.params = critique::removed_from(first.kwargs["input"].clone()).into();
            run.started_by = first.started_by().unwrap_or(run.started_by);
        }
        run.output = snapshot.state.values.clone().into();
        run.trace_count = trace::count(snapshot);
        run.attention = attention(snapshot, &pauses);
        run.step = match pauses.first() {
            Some(pause) => Some(pause.step.clone()),
            None => snapshot.next_steps().0.into_iter().next(),
        };
        run.status = status(snapshot, !pauses.is_empty() || run.attention.is_some());
        run.error = (run.status == RunStatus::Failed).then(|| failure(snapshot));
        run.notes = notes(snapshot, run.status);
        run.notes.extend(several_gates(pauses.len()));
        run.actions = actions(snapshot, &run, &pauses);
        let to_gate = |pause| gate(snapshot, &run, pause);
        let gates: Vec<_> = pauses.iter().map(to_gate).collect();
        if let Some(first) = gates.first() {
            run.title = first.title.clone();
            run.gate = Some(Box::new(first.clone()));
        }
        Self {
            run,
            gates,
            never_answered: snapshot.runs.len() == 1,
        }
    }
}

fn status(snapshot: &Snapshot, needs_a_person: bool) -> RunStatus {
    if needs_a_person || snapshot.runs.is_empty() {
        RunStatus::Waiting
    } else if snapshot.busy() {
        RunStatus::Running
    } else if snapshot.cancellation().is_some() || snapshot.newest_is(GraphRunStatus::Cancelled) {
        RunStatus::Cancelled
    } else if snapshot.newest_is(GraphRunStatus::Success) {
        RunStatus::Completed
    } else {
        RunStatus::Failed
    }
}

fn actions(snapshot: &Snapshot, run: &Run, pauses: &[Pause]) -> Offers {
    let mut actions = Offers::default().offer(Verb::Rerun);
    if run.params.is_null() {
        let why = "the thread has no first input to start again from";
        actions = actions.withhold(Verb::Rerun, why);
    }
    if snapshot.runs.is_empty() {
        actions = actions.withhold(Verb::Cancel, "nothing has started");
    } else if !run.status.finished() {
        actions = actions.offer(Verb::Cancel);
    }
    if pauses.iter().any(|pause| pause.stuck.is_some()) {
        actions = actions.offer(Verb::Retry);
    }
    actions
}

fn gate(snapshot: &Snapshot, run: &Run, pause: &Pause) -> Gate {
    let step = &pause.step;
    let opened_by = snapshot.runs.iter().find(|run| run.succeeded());
    let no_policy =
        "LangGraph has no approval policy: anyone who can write to the thread can decide.";
    let mut gate = Gate {
        gate_id: pause.id.clone(),
        run_id: run.run_id.clone(),
        workflow: run.workflow.clone(),
        step: step.clone(),
        opened_at: opened_by.map_or(run.updated_at, |run| run.updated_at),
        started_by: run.started_by.clone(),
        correlation_id: run.correlation_id.clone(),
        attention: run.attention.clone(),
        notes: vec![no_policy.into()],
        revision: revision(format!("{} {}", pause.id, snapshot.newest_id())),
        actions: gate_actions(snapshot, run, pause),
        ..Gate::default()
    };
    let Some(question) = &pause.question else {
        gate.title = format!("Continue to {step}?");
        gate.inputs = json!({"state": snapshot.state.values}).into();
        return gate;
    };
    gate.title = question.title().unwrap_or_else(|| format!("Answer {step}"));
    gate.inputs = question.inputs().into();
    gate.answer_schema = question.schema();
    if let Some(review) = &question.review {
        gate.verdicts = review.verdicts();
        gate.tool_calls = review.tool_calls();
        if gate.tool_calls.len() == 1 {
            gate.tool_call = gate.tool_calls.pop();
        }
        let note = "Rejecting a call does not end the run: the graph is told, and goes on.";
        gate.notes.push(note.into());
    } else {
        gate.kind = GateKind::Input;
    }
    gate
}

fn gate_actions(snapshot: &Snapshot, run: &Run, pause: &Pause) -> Offers {
    let stuck =
        "the node would be given its earlier answer again; retry the run to reopen the gate";
    let no_answer = match snapshot.unreadable {
        Some(_) => Some("the server cannot read this thread's state".to_owned()),
        None => pause.stuck.map(|_| stuck.to_owned()),
    };
    let no_rejection = match &pause.question {
        Some(question) => question
            .rejection(None)
            .err()
            .map(|refusal| refusal.message),
        None => Some("a breakpoint can only be passed; cancel the run to stop it".into()),
    };
    run.actions
        .clone()
        .unless(Verb::Answer, no_answer.clone())
        .unless(Verb::Reject, no_answer.or(no_rejection))
        .withhold(Verb::Extend, NO_DUE_TIME)
}

fn attention(snapshot: &Snapshot, pauses: &[Pause]) -> Option<Attention> {
    let detail = if let Some(error) = pauses.iter().find_map(|pause| pause.stuck) {
        format!(
            "The node failed on its answer, and LangGraph would give it the same one again: {}",
            text::truncate(error, 300)
        )
    } else if lacks_a_worker(snapshot) {
        "No worker has picked up its queued run; check the server's workers.".into()
    } else if let Some(cause) = &snapshot.unreadable
        && !pauses.is_empty()
    {
        format!("The server cannot read its state: {cause}")
    } else {
        return None;
    };
    Some(Attention {
        revision: snapshot.newest_id().into(),
        ..Attention::new(Reason::Stuck, detail)
    })
}

fn lacks_a_worker(snapshot: &Snapshot) -> bool {
    let oldest = |status| snapshot.runs.iter().rfind(|run| run.status == status);
    let queued_at = oldest(GraphRunStatus::Pending).map(|run| run.created_at);
    let queued_too_long = queued_at.is_some_and(|at| Time::now().since(at) > WORKER_WAIT);
    queued_too_long && oldest(GraphRunStatus::Running).is_none()
}

fn failure(snapshot: &Snapshot) -> String {
    let tasks = &snapshot.state.tasks;
    let error = &snapshot.thread.error;
    if let Some(error) = tasks.iter().find_map(|task| task.error.clone()) {
        error
    } else if let Some(message) = error["message"].as_str() {
        format!("{}: {message}", text::plain(&error["error"]))
    } else if snapshot.newest_is(GraphRunStatus::Timeout) {
        "its run timed out".into()
    } else {
        "its run failed; see the server's log".into()
    }
}

fn notes(snapshot: &Snapshot, status: RunStatus) -> Vec<String> {
    let mut notes = Vec::new();
    if snapshot.runs.is_empty() {
        notes.push("No run has been started on this thread.".into());
    }
    if let Some(record) = snapshot.cancellation() {
        let cancelled = format!("Cancelled by {}", text::plain(&record["by"]));
        notes.push(with_comment(&cancelled, record["comment"].as_str()));
    }
    if status == RunStatus::Cancelled {
        notes.extend(calls_without_result(snapshot));
    }
    notes
}

fn calls_without_result(snapshot: &Snapshot) -> Option<String> {
    let mut calls = Vec::new();
    let mut answered = HashSet::new();
    for message in snapshot.state.messages() {
        calls.extend(message["tool_calls"].items());
        answered.extend(message["tool_call_id"].as_str());
    }
    let mut names = Vec::new();
    for call in calls {
        if call["id"].as_str().is_some_and(|id| !answered.contains(id)) {
            names.extend(call["name"].as_str());
        }
    }
    let list = text::list(&names, "and");
    (!names.is_empty()).then(|| format!("Tool calls left with no result: {list}."))
}
