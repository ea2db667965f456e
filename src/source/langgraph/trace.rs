//! A thread's timeline: one entry for each run and each checkpoint.

use serde_json::{Value, json};

use super::api::{Api, State, Turn};
use super::question::decision_in;
use super::snapshot::Snapshot;
use crate::model::{Decision, Result, TraceEntry, text};

/// Checkpoints are numbered from -1. A forked thread has more than this.
pub fn count(snapshot: &Snapshot) -> u64 {
    let checkpoints = snapshot.state.metadata["step"]
        .as_i64()
        .and_then(|step| u64::try_from(step.saturating_add(2)).ok());
    checkpoints
        .unwrap_or(0)
        .saturating_add(snapshot.turns.len() as u64)
}

pub async fn entries(api: &Api, id: &str) -> Result<Vec<TraceEntry>> {
    let thread = api.thread(id).await?;
    let mut entries = Vec::new();
    api.history(&thread.thread_id, |state| entries.push(checkpoint(state)))
        .await?;
    entries.extend(api.turns(id).await?.iter().map(turn));
    entries.reverse();
    entries.sort_by_key(|entry| entry.at);
    entries
        .iter_mut()
        .zip(0..)
        .for_each(|(entry, index)| entry.index = index);
    Ok(entries)
}

fn turn(turn: &Turn) -> TraceEntry {
    let (ours, input) = (&turn.metadata["holdpoint"], &turn.kwargs["input"]);
    let (kind, what, mut data) = match turn.keyed() {
        Some(keyed) if keyed.len() == 1 => (
            "decision",
            "answered",
            json!({"value": keyed.values().next()}),
        ),
        _ if !turn.resume().is_null() => ("decision", "answered", json!({"value": turn.resume()})),
        _ if input.is_null() => ("decision", "continued", json!({})),
        _ => ("run_started", "started", json!({"params": input})),
    };
    let decision = if ours["did"] == "rejected" {
        Some(Decision::Reject)
    } else {
        decision_in(&data["value"])
    };
    if let Some(decision) = decision {
        data["decision"] = decision.word().into();
    }
    data["langgraph_run_id"] = turn.run_id.as_str().into();
    let comment = ours["comment"]
        .as_str()
        .map(|comment| format!(": \"{comment}\""))
        .unwrap_or_default();
    let fate = match turn.status.as_str() {
        "error" | "timeout" => " (then failed)",
        "interrupted" => " (then cancelled)",
        _ => "",
    };
    TraceEntry {
        at: Some(turn.created_at),
        kind: kind.into(),
        step: ours["step"].as_str().map(String::from),
        by: turn.by().map(String::from),
        text: format!("{}{comment}{fate}", ours["did"].as_str().unwrap_or(what)),
        data,
        ..TraceEntry::default()
    }
}

/// A checkpoint's tasks are the nodes that ran from it.
fn checkpoint(state: State) -> TraceEntry {
    let tasks = &state.tasks;
    let asked: Vec<&Value> = tasks
        .iter()
        .flat_map(|task| &task.interrupts)
        .map(|interrupt| &interrupt.value)
        .collect();
    let output: Vec<&Value> = tasks
        .iter()
        .map(|task| &task.result)
        .filter(|result| !result.is_null())
        .collect();
    let (kind, words) = match tasks.iter().find_map(|task| task.error.as_ref()) {
        Some(error) => ("step_failed", format!("failed: {}", text::cut(error, 300))),
        None if tasks.is_empty() => ("run_finished", "ended".into()),
        None if !asked.is_empty() => ("gate_opened", "asked".into()),
        None if output.is_empty() => ("step_started", "is next".into()),
        None => ("step_finished", "finished".into()),
    };
    let mut data = json!({});
    for (key, values) in [("asked", asked), ("output", output)] {
        match values.as_slice() {
            [] => {}
            [one] => data[key] = (*one).clone(),
            many => data[key] = json!(many),
        }
    }
    let names: Vec<_> = tasks.iter().map(|task| task.name.as_str()).collect();
    let step = (!names.is_empty()).then(|| names.join(", "));
    TraceEntry {
        at: state.created_at,
        kind: kind.into(),
        step,
        text: words,
        data,
        ..TraceEntry::default()
    }
}
