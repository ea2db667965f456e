//! A thread's timeline: one entry for each of its runs and each checkpoint.

use serde_json::{Value, json};

use super::api::{Api, GraphRun, GraphRunStatus, State};
use super::snapshot::Snapshot;
use super::tool_review::decision_in;
use crate::model::{Decision, EventKind, Result, TraceEntry, text};
use crate::outside::json::Lenient;
use crate::outside::messages::with_comment;

/// How many entries there are. A forked thread has more than this.
pub fn count(snapshot: &Snapshot) -> u64 {
    // Checkpoints are numbered from -1.
    let newest = snapshot.state.metadata["step"].as_i64();
    let checkpoints = newest.map_or(0, |newest| newest.saturating_add(2));
    let checkpoints = u64::try_from(checkpoints).unwrap_or(0);
    checkpoints.saturating_add(snapshot.runs.len() as u64)
}

pub async fn entries(api: &Api, id: &str) -> Result<Vec<TraceEntry>> {
    let thread = api.thread(id).await?;
    let mut entries = Vec::new();
    let add = |state| entries.push(checkpoint_entry(state));
    api.history(&thread.thread_id, add).await?;
    entries.extend(api.runs(id).await?.iter().map(run_entry));
    entries.reverse();
    entries.sort_by_key(|entry| entry.at);
    for (index, entry) in (0..).zip(&mut entries) {
        entry.index = index;
    }
    Ok(entries)
}

fn run_entry(run: &GraphRun) -> TraceEntry {
    let record = run.our_record();
    let input = &run.kwargs["input"];
    let only_answer = run.answers_by_id().filter(|answers| answers.len() == 1);
    let only_answer = only_answer.and_then(|answers| answers.values().next());
    let (kind, did, mut data) = if !run.resume().is_null() {
        let value = only_answer.unwrap_or(run.resume());
        (
            EventKind::Decision.word(),
            "answered",
            json!({"value": value}),
        )
    } else if input.is_null() {
        (EventKind::Decision.word(), "continued", json!({}))
    } else {
        (
            EventKind::RunStarted.word(),
            "started",
            json!({"params": input}),
        )
    };
    let decision = match record["did"].text() {
        "rejected" => Some(Decision::Reject),
        _ => decision_in(&data["value"]),
    };
    if let Some(decision) = decision {
        data["decision"] = decision.word().into();
    }
    data["langgraph_run_id"] = json!(run.run_id);
    let did = record["did"].as_str().unwrap_or(did);
    let ending = match run.status {
        GraphRunStatus::Error | GraphRunStatus::Timeout => " (then failed)",
        GraphRunStatus::Cancelled => " (then cancelled)",
        _ => "",
    };
    TraceEntry {
        at: Some(run.created_at),
        kind: kind.into(),
        step: record["step"].string(),
        by: run.started_by(),
        text: with_comment(did, record["comment"].as_str()) + ending,
        data: data.into(),
        bookkeeping: run.only_closes(),
        ..TraceEntry::default()
    }
}

/// A checkpoint's tasks are the nodes that ran from it.
fn checkpoint_entry(state: State) -> TraceEntry {
    let mut names = Vec::new();
    let mut asked: Vec<Value> = Vec::new();
    let mut output = Vec::new();
    let mut error = None;
    for task in state.tasks {
        names.push(task.name);
        asked.extend(task.interrupts.into_iter().map(|interrupt| interrupt.value));
        output.extend((!task.result.is_null()).then_some(task.result));
        error = error.or(task.error);
    }
    // LangGraph's own entry node, and middleware that changed nothing.
    let is_internal = |name: &String| name == "__start__" || name.contains("Middleware.");
    let changed_nothing =
        names == ["__start__"] || output.iter().all(|result| *result == json!({}));
    let is_uneventful = error.is_none() && asked.is_empty() && changed_nothing;
    let bookkeeping = is_uneventful && !names.is_empty() && names.iter().all(is_internal);
    let (kind, text) = match error {
        Some(error) => (
            EventKind::StepFailed.word(),
            format!("failed: {}", text::truncate(&error, 300)),
        ),
        None if names.is_empty() => ("run_finished", "ended".into()),
        None if !asked.is_empty() => (EventKind::GateOpened.word(), "asked".into()),
        None if output.is_empty() => (EventKind::StepStarted.word(), "is next".into()),
        None => (EventKind::StepFinished.word(), "finished".into()),
    };
    let mut data = json!({});
    for (key, values) in [("asked", asked), ("output", output)] {
        match values.as_slice() {
            [] => {}
            [one] => data[key] = one.clone(),
            many => data[key] = json!(many),
        }
    }
    TraceEntry {
        at: state.created_at,
        kind: kind.into(),
        step: (!names.is_empty()).then(|| names.join(", ")),
        text,
        data: data.into(),
        bookkeeping,
        ..TraceEntry::default()
    }
}
