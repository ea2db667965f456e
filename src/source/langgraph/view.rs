//! A thread in holdpoint's words: a run and its gates.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::Thread;
use super::snapshot::{Pause, Snapshot};
use super::{trace, transcript};
use crate::model::{
    Attention, Gate, Offers, Reason, Run, RunId, RunStatus, Time, Verb, digest, text,
};

/// How long a run may wait for a worker before it needs attention.
const WORKER_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct View {
    pub run: Run,
    pub gates: Vec<Gate>,
    /// No gate of this thread has been answered yet.
    pub fresh: bool,
}

/// As much as a thread's row in a list tells, which is enough for one that has ended.
pub fn outline(source: &str, thread: &Thread) -> Run {
    let said = |key: &str| thread.metadata[key].as_str().map(String::from);
    let parent_job_id = said("parent_job_id").map(RunId);
    let attempt = thread.metadata["attempt"]
        .as_u64()
        .and_then(|attempt| u32::try_from(attempt).ok());
    Run {
        run_id: RunId(thread.thread_id.clone()),
        source: source.into(),
        workflow: said("graph_id").unwrap_or_default(),
        status: RunStatus::Completed,
        started_by: said("started_by").unwrap_or_default(),
        attempt: attempt.unwrap_or(1 + u32::from(parent_job_id.is_some())),
        parent_job_id,
        critique: said("critique"),
        correlation_id: said("correlation_id"),
        started_at: thread.created_at,
        updated_at: thread.updated_at.into(),
        actions: Offers::default().offer(Verb::Rerun),
        ..Run::default()
    }
}

impl View {
    pub fn new(source: &str, snapshot: &Snapshot) -> Self {
        let (mut run, pauses) = (outline(source, &snapshot.thread), snapshot.pauses());
        let first = snapshot.turns.last();
        run.params = first
            .map(|turn| turn.kwargs["input"].clone())
            .unwrap_or_default();
        run.started_by = first
            .and_then(|turn| turn.by())
            .map_or(run.started_by, String::from);
        run.output = snapshot.state.values.clone();
        run.trace_count = trace::count(snapshot);
        run.attention = attention(snapshot, &pauses);
        run.step = pauses
            .first()
            .map(|pause| pause.step.clone())
            .or_else(|| snapshot.next_steps().0.into_iter().next());
        run.status = match () {
            () if !pauses.is_empty() || run.attention.is_some() || first.is_none() => {
                RunStatus::Waiting
            }
            () if snapshot.busy() => RunStatus::Running,
            () if snapshot.cancellation().is_some() || snapshot.newest_is("interrupted") => {
                RunStatus::Cancelled
            }
            () if snapshot.newest_is("success") => RunStatus::Completed,
            () => RunStatus::Failed,
        };
        run.error = (run.status == RunStatus::Failed).then(|| failure(snapshot));
        run.notes = notes(snapshot, run.status);
        let no_input = run
            .params
            .is_null()
            .then(|| "the thread has no first input to start again from".into());
        run.actions = run.actions.unless(Verb::Rerun, no_input);
        if !run.status.finished() {
            run.actions = run.actions.unless(
                Verb::Cancel,
                first.is_none().then(|| "nothing has started".into()),
            );
        }
        if pauses.iter().any(|pause| pause.stuck.is_some()) {
            run.actions = run.actions.offer(Verb::Retry);
        }
        let gates: Vec<_> = pauses
            .iter()
            .map(|pause| gate(snapshot, &run, pause))
            .collect();
        if gates.len() > 1 {
            run.notes.push(format!(
                "{} gates are open; `holdpoint gates` lists them all.",
                gates.len()
            ));
        }
        run.title = gates
            .first()
            .map(|gate| gate.title.clone())
            .unwrap_or_default();
        run.gate = gates.first().cloned().map(Box::new);
        Self {
            run,
            gates,
            fresh: snapshot.turns.len() == 1,
        }
    }
}

fn gate(snapshot: &Snapshot, run: &Run, pause: &Pause) -> Gate {
    let held = match (&snapshot.unreadable, &pause.stuck) {
        (Some(_), _) => Some("the server cannot read this thread's state".to_owned()),
        (_, Some(_)) => Some(
            "the node would be given its earlier answer again; retry the run to reopen the gate"
                .into(),
        ),
        _ => None,
    };
    let question = pause.question.as_ref();
    let no_rejection = match question {
        Some(question) => question.rejection(None).err(),
        None => Some("a breakpoint can only be passed; cancel the run to stop it".into()),
    };
    let actions = run
        .actions
        .clone()
        .unless(Verb::Answer, held.clone())
        .unless(Verb::Reject, held.or(no_rejection));
    let mut notes = vec![
        "LangGraph has no approval policy: anyone who can write to the thread can decide."
            .to_owned(),
    ];
    if question.is_some_and(|question| question.reviews_calls()) {
        notes.push("Rejecting a call does not end the run: the graph is told, and goes on.".into());
    }
    let opened = snapshot.turns.iter().find(|turn| turn.status == "success");
    Gate {
        gate_id: pause.id.clone(),
        run_id: run.run_id.clone(),
        source: run.source.clone(),
        workflow: run.workflow.clone(),
        step: pause.step.clone(),
        kind: question.map(|question| question.kind()).unwrap_or_default(),
        title: match question {
            Some(question) => question
                .title()
                .unwrap_or_else(|| format!("Answer {}", pause.step)),
            None => format!("Continue to {}?", pause.step),
        },
        inputs: question.map_or_else(
            || json!({"state": snapshot.state.values}),
            |question| question.inputs(),
        ),
        answer_schema: question.and_then(|question| question.schema()),
        verdicts: question
            .map(|question| question.verdicts())
            .unwrap_or_default(),
        opened_at: opened.map_or(run.updated_at, |turn| turn.updated_at),
        started_by: run.started_by.clone(),
        correlation_id: run.correlation_id.clone(),
        attention: run.attention.clone(),
        notes,
        revision: digest(format!("{} {}", pause.id, snapshot.newest_id()))[..16].into(),
        actions: actions.withhold(Verb::Extend, "LangGraph has no due times"),
        ..Gate::default()
    }
}

fn attention(snapshot: &Snapshot, pauses: &[Pause]) -> Option<Attention> {
    let running = snapshot.turns.iter().any(|turn| turn.status == "running");
    let queued = snapshot
        .turns
        .iter()
        .rfind(|turn| turn.status == "pending" && !running);
    let detail = if let Some(error) = pauses.iter().find_map(|pause| pause.stuck.as_ref()) {
        format!(
            "The node failed on its answer, and LangGraph would give it the same one again: {}",
            text::cut(error, 300)
        )
    } else if queued.is_some_and(|turn| Time::now().since(turn.created_at) > WORKER_WAIT) {
        "No worker has picked up its queued run; check the server's workers.".into()
    } else {
        format!(
            "The server cannot read its state: {}",
            snapshot
                .unreadable
                .as_ref()
                .filter(|_| !pauses.is_empty())?
        )
    };
    Some(Attention {
        revision: snapshot.newest_id().into(),
        ..Attention::new(Reason::Stuck, detail)
    })
}

fn failure(snapshot: &Snapshot) -> String {
    let error = &snapshot.thread.error;
    match (
        snapshot
            .state
            .tasks
            .iter()
            .find_map(|task| task.error.clone()),
        error["message"].as_str(),
    ) {
        (Some(error), _) => error,
        (None, Some(message)) => format!("{}: {message}", text::plain(&error["error"])),
        (None, None) if snapshot.newest_is("timeout") => "its run timed out".into(),
        (None, None) => "its run failed; see the server's log".into(),
    }
}

fn notes(snapshot: &Snapshot, status: RunStatus) -> Vec<String> {
    let mut notes = Vec::new();
    if snapshot.turns.is_empty() {
        notes.push("No run has been started on this thread.".into());
    }
    if let Some(record) = snapshot.cancellation() {
        let comment = record["comment"]
            .as_str()
            .map(|comment| format!(": \"{comment}\""))
            .unwrap_or_default();
        notes.push(format!(
            "Cancelled by {}{comment}",
            text::plain(&record["by"])
        ));
    }
    let open = if status == RunStatus::Cancelled {
        unanswered_calls(snapshot)
    } else {
        Vec::new()
    };
    if !open.is_empty() {
        notes.push(format!(
            "Tool calls left with no result: {}.",
            text::list(&open, "and")
        ));
    }
    notes
}

fn unanswered_calls(snapshot: &Snapshot) -> Vec<&str> {
    let messages = transcript::messages(&snapshot.state);
    let results: std::collections::HashSet<_> = messages
        .iter()
        .filter_map(|message| message["tool_call_id"].as_str())
        .collect();
    let calls = messages
        .iter()
        .filter_map(|message| message["tool_calls"].as_array())
        .flatten();
    let open = |call: &&Value| call["id"].as_str().is_some_and(|id| !results.contains(id));
    calls
        .filter(open)
        .filter_map(|call| call["name"].as_str())
        .collect()
}
