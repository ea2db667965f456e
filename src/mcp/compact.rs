//! Runs, workflows and traces as compact JSON, since every byte takes up a model's context.

use serde_json::{Value, json};

use crate::model::{Gate, Run, TraceEntry, Verb, WorkflowInfo, text};

const VALUE_BYTES: usize = 16 << 10;
/// The limit for each of a trace entry's text, data and log.
const ENTRY_PART_BYTES: usize = 1 << 10;
const TRACE_PAGE_BYTES: usize = 24 << 10;
const ROW_TITLE_BYTES: usize = 120;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// No params, and only the beginning of a large value.
    Clipped,
    Full,
}

pub fn run(run: &Run, detail: Detail) -> Value {
    let max_bytes = match detail {
        Detail::Clipped => VALUE_BYTES,
        Detail::Full => usize::MAX,
    };
    let attention = run
        .attention
        .as_ref()
        .map(|attention| json!({"reason": attention.reason, "detail": attention.detail}));
    without_nulls(json!({
        "run_id": run.run_id,
        "workflow": run.workflow,
        "status": run.status,
        "gate": run.gate.as_ref().map(|pending| gate(pending, max_bytes)),
        "params": (detail == Detail::Full).then_some(&run.params),
        "output": clipped(&run.output, max_bytes),
        "last_decision": last_decision(run, max_bytes),
        "error": run.error,
        "attention": attention,
        "started_by": run.started_by,
        "assistant": run.assistant,
        "parent_job_id": run.parent_job_id,
        "critique": clipped(&json!(run.critique), max_bytes),
        "correlation_id": run.correlation_id,
        "trace_count": run.trace_count,
    }))
}

/// Only for a run that has ended, where a person's comment may be all that says why.
fn last_decision(run: &Run, max_bytes: usize) -> Option<Value> {
    let last = &run.decisions.last()?.resolution;
    run.status.finished().then(|| {
        without_nulls(json!({
            "decision": last.decision,
            "by": last.by,
            "actor": last.actor,
            "comment": clipped(&json!(last.comment), max_bytes),
        }))
    })
}

fn gate(gate: &Gate, max_bytes: usize) -> Value {
    without_nulls(json!({
        "gate_id": gate.gate_id,
        "step": gate.step,
        "kind": gate.kind,
        "title": gate.title,
        "inputs": clipped(&gate.inputs, max_bytes),
        "absent": unless_empty(&gate.absent),
        "answer_schema": clipped(&json!(gate.answer_schema), max_bytes),
        "due": gate.due.as_ref().map(|due| json!({"at": due.at, "action": due.action})),
        "outstanding": unless_empty(&gate.outstanding),
        "you_can_answer": gate.actions.has(Verb::Answer),
    }))
}

/// One run in a list.
pub fn row(run: &Run) -> Value {
    let title = text::head(&run.title, ROW_TITLE_BYTES);
    without_nulls(json!({
        "run_id": run.run_id,
        "workflow": run.workflow,
        "status": run.status,
        "title": (!title.is_empty()).then_some(title),
        "gate": run.gate.as_ref().map(|gate| json!({"gate_id": gate.gate_id, "kind": gate.kind})),
        "attention": run.attention.as_ref().map(|attention| json!({"reason": attention.reason})),
        "started_by": run.started_by,
    }))
}

/// One workflow in a list. `file` is what starts it.
pub fn workflow(workflow: &WorkflowInfo, file: &str) -> Value {
    let first_problem = workflow.problems.first().map(|problem| &problem.message);
    without_nulls(json!({
        "name": workflow.name,
        "file": file,
        "description": clipped(&json!(workflow.description), VALUE_BYTES),
        "params_schema": clipped(&json!(workflow.params_schema), VALUE_BYTES),
        "enabled": workflow.enabled,
        "problem": first_problem,
    }))
}

/// As many of the entries as fit, and at least one. `next` is where the next page starts.
pub fn trace(entries: &[TraceEntry], trace_count: u64) -> Value {
    let mut page = Vec::new();
    let mut size = 0;
    let mut next = None;
    for entry in entries {
        let compact = trace_entry(entry);
        size += compact.to_string().len();
        if size > TRACE_PAGE_BYTES && !page.is_empty() {
            break;
        }
        page.push(compact);
        let following = entry.index + 1;
        next = (following < trace_count).then_some(following);
    }
    json!({"entries": page, "next": next, "trace_count": trace_count})
}

fn trace_entry(entry: &TraceEntry) -> Value {
    let log = entry.log.as_deref().filter(|log| !log.is_empty());
    without_nulls(json!({
        "index": entry.index,
        "at": entry.at,
        "kind": entry.kind,
        "step": entry.step,
        "by": entry.by,
        "text": text::head(&entry.text, ENTRY_PART_BYTES),
        "data": clipped(&entry.data, ENTRY_PART_BYTES),
        "log": log.map(|log| text::tail(log, ENTRY_PART_BYTES)),
    }))
}

/// The value itself, or if it is larger than `max_bytes`, its size and how it begins.
fn clipped(value: &Value, max_bytes: usize) -> Value {
    let json = value.to_string();
    if json.len() <= max_bytes {
        return value.clone();
    }
    json!({"truncated": true, "bytes": json.len(), "begins": text::head(&json, ENTRY_PART_BYTES)})
}

fn unless_empty<T>(items: &[T]) -> Option<&[T]> {
    (!items.is_empty()).then_some(items)
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
