//! Runs and traces in few bytes, since each one takes up a model's context.

use serde_json::{Value, json};

use crate::model::{Gate, Run, TraceEntry, Verb, text};

const VALUE_BYTES: usize = 16 << 10;
/// For each of a trace entry's text, data and log.
const ENTRY_PART_BYTES: usize = 1 << 10;
const SLICE_BYTES: usize = 24 << 10;
const ROW_TITLE_BYTES: usize = 120;

pub fn run(run: &Run, full: bool) -> Value {
    let most = if full { usize::MAX } else { VALUE_BYTES };
    without_blanks(json!({
        "run_id": run.run_id,
        "workflow": run.workflow,
        "status": run.status,
        "gate": run.gate.as_ref().map(|pending| gate(pending, most)),
        "params": full.then_some(&run.params),
        "output": clipped(&run.output, most),
        "error": run.error,
        "attention": run.attention.as_ref().map(|held| json!({"reason": held.reason, "detail": held.detail})),
        "started_by": run.started_by,
        "assistant": run.assistant,
        "parent_job_id": run.parent_job_id,
        "critique": clipped(&json!(run.critique), most),
        "correlation_id": run.correlation_id,
        "trace_count": run.trace_count,
    }))
}

fn gate(gate: &Gate, most: usize) -> Value {
    without_blanks(json!({
        "gate_id": gate.gate_id,
        "step": gate.step,
        "kind": gate.kind,
        "title": gate.title,
        "inputs": clipped(&gate.inputs, most),
        "absent": (!gate.absent.is_empty()).then_some(&gate.absent),
        "answer_schema": clipped(&json!(gate.answer_schema), most),
        "due": gate.due.as_ref().map(|due| json!({"at": due.at, "action": due.action})),
        "outstanding": (!gate.outstanding.is_empty()).then_some(&gate.outstanding),
        "you_can_answer": gate.actions.has(Verb::Answer),
    }))
}

pub fn row(run: &Run) -> Value {
    without_blanks(json!({
        "run_id": run.run_id,
        "workflow": run.workflow,
        "status": run.status,
        "title": (!run.title.is_empty()).then(|| text::head(&run.title, ROW_TITLE_BYTES)),
        "gate": run.gate.as_ref().map(|gate| json!({"gate_id": gate.gate_id, "kind": gate.kind})),
        "attention": run.attention.as_ref().map(|held| json!({"reason": held.reason})),
        "started_by": run.started_by,
    }))
}

/// As many of the entries as fit, and where the next slice starts.
pub fn trace(entries: &[TraceEntry], trace_count: u64) -> Value {
    let (mut slice, mut size, mut next) = (Vec::new(), 0, None);
    for entry in entries {
        let brief = without_blanks(json!({
            "index": entry.index,
            "at": entry.at,
            "kind": entry.kind,
            "step": entry.step,
            "by": entry.by,
            "text": text::head(&entry.text, ENTRY_PART_BYTES),
            "data": clipped(&entry.data, ENTRY_PART_BYTES),
            "log": entry.log.as_deref().filter(|log| !log.is_empty()).map(|log| text::tail(log, ENTRY_PART_BYTES)),
        }));
        size += brief.to_string().len();
        if size > SLICE_BYTES && !slice.is_empty() {
            break;
        }
        slice.push(brief);
        next = Some(entry.index + 1).filter(|next| *next < trace_count);
    }
    json!({"entries": slice, "next": next, "trace_count": trace_count})
}

/// The value, or if it is larger than `most`, its size and how it begins.
fn clipped(value: &Value, most: usize) -> Value {
    let json = value.to_string();
    if json.len() <= most {
        return value.clone();
    }
    json!({"truncated": true, "bytes": json.len(), "begins": text::head(&json, ENTRY_PART_BYTES)})
}

fn without_blanks(mut object: Value) -> Value {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}
