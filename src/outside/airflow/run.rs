//! Turns a DAG run into a run, and its task instances into a timeline.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::gate::Question;
use crate::model::{
    Attention, Decided, EventKind, GateKind, Offers, Reason, Refusal, Result, Run, RunId,
    RunStatus, TraceEntry, Verb, text,
};
use crate::outside::json::Lenient;
use crate::outside::messages::several_gates;
use crate::outside::timeline::Timeline;

/// The key of a re-run's `conf` that holds its parent, attempt and critique.
pub const LINEAGE: &str = "holdpoint";
/// How the id of a re-run starts, by which re-runs are searched for.
pub const RERUN: &str = "rerun-";

/// Airflow can only mark a run as failed, so a line of its note says that it was cancelled. A clear
/// queues the run afresh, after which that line no longer counts.
pub fn cancel_label(row: &Value) -> String {
    format!(
        "The run queued at {} was cancelled by ",
        row["queued_at"].time().unwrap_or_default()
    )
}

/// `DAG@RUN`, from anything that names both. A DAG's id never has an `@`.
pub fn run_id(row: &Value) -> RunId {
    RunId(format!(
        "{}@{}",
        row["dag_id"].text(),
        row["dag_run_id"].text()
    ))
}

pub fn path_of(id: &RunId) -> Result<[&str; 4]> {
    // In some routes `~` stands for every DAG, or every run.
    let parts =
        id.0.split_once('@')
            .filter(|(dag, run)| *dag != "~" && *run != "~");
    parts
        .map(|(dag, run)| ["dags", dag, "dagRuns", run])
        .ok_or_else(|| Refusal::no_run(id))
}

pub fn step_of(task: &Value) -> String {
    match task["map_index"].count() {
        Some(index) => format!("{}[{index}]", task["task_id"].text()),
        None => task["task_id"].text().into(),
    }
}

pub fn is_active(row: &Value) -> bool {
    matches!(row["state"].text(), "queued" | "running")
}

/// `standstill` says why Airflow would not move it, if it would not.
pub fn run(
    row: &Value,
    questions: &[Question],
    user: Option<&str>,
    standstill: Option<&str>,
) -> Run {
    let was_cancelled = row["note"].text().contains(&cancel_label(row));
    let mut waiting: Vec<_> = questions
        .iter()
        .filter(|question| question.is_waiting())
        .collect();
    waiting.sort_by_key(|question| (question.opened_at(), step_of(question.task())));
    // A rejection ends in success unless the DAG makes the task fail, and a mapped one stops nothing.
    let ended_it = |question: &Question| match row["state"].text() {
        "success" => question.was_rejected() && !question.is_mapped(),
        _ => question.was_rejected() && question.task()["state"] == "failed",
    };
    let status = match row["state"].text() {
        _ if is_active(row) && (!waiting.is_empty() || standstill.is_some()) => RunStatus::Waiting,
        _ if is_active(row) => RunStatus::Running,
        "failed" if was_cancelled => RunStatus::Cancelled,
        _ if questions.iter().any(ended_it) => RunStatus::Rejected,
        "success" => RunStatus::Completed,
        _ => RunStatus::Failed,
    };
    let mut conf = row["conf"].as_object().cloned().unwrap_or_default();
    let lineage = conf.shift_remove(LINEAGE).unwrap_or_default();
    let started_at = row["run_after"].time().unwrap_or_default();
    let mut run = Run {
        run_id: run_id(row),
        workflow: row["dag_id"].text().into(),
        status,
        params: Value::Object(conf).into(),
        params_schema: Some(json!({"type": "object"})),
        attention: standstill.map(|why| Attention::new(Reason::Stuck, why)),
        started_by: row["triggering_user_name"].text().into(),
        trigger: row["run_type"].string().filter(|kind| kind != "manual"),
        parent_job_id: lineage["parent_job_id"].string().map(RunId),
        attempt: lineage["attempt"].count().unwrap_or(1),
        critique: lineage["critique"].string(),
        title: questions
            .first()
            .map(|first| first.gate(user).title)
            .unwrap_or_default(),
        started_at,
        updated_at: row["end_date"]
            .time()
            .or(row["start_date"].time())
            .unwrap_or(started_at),
        notes: Vec::from_iter(
            row["note"]
                .string()
                .into_iter()
                .chain(several_gates(waiting.len())),
        ),
        decisions: questions.iter().filter_map(decided).collect(),
        actions: Offers::default().offer(Verb::Rerun),
        ..Run::default()
    };
    run.decisions.sort_by_key(|decided| decided.resolution.at);
    if let Some(question) = waiting.first().filter(|_| is_active(row)) {
        let mut gate = question.gate(user);
        gate.started_by.clone_from(&run.started_by);
        gate.attention.clone_from(&run.attention);
        (run.step, run.title) = (Some(gate.step.clone()), gate.title.clone());
        run.gate = Some(Box::new(gate));
    }
    if is_active(row) {
        run.actions = run.actions.offer(Verb::Cancel);
    } else if row["state"] == "failed" && !was_cancelled {
        run.actions = run.actions.offer(Verb::Retry);
    }
    run
}

fn decided(question: &Question) -> Option<Decided> {
    let resolution = question.resolution()?;
    Some(Decided {
        gate_id: question.id(),
        step: step_of(question.task()),
        void: false,
        inherited: false,
        resolution,
    })
}

/// Adds what only its task instances say: where it is, or where it failed.
pub fn add_tasks(run: &mut Run, tasks: &[Value]) {
    let state = if run.status == RunStatus::Failed {
        "failed"
    } else {
        "running"
    };
    let steps = Vec::from_iter(
        tasks
            .iter()
            .filter(|task| task["state"] == state)
            .map(step_of),
    );
    run.step = run.step.take().or(steps.first().cloned());
    if run.status == RunStatus::Failed && !steps.is_empty() {
        run.error = Some(format!(
            "{} failed; `holdpoint logs` says why",
            text::list(&steps, "and")
        ));
    }
}

pub fn timeline(run: &Run, tasks: &[Value], questions: &[Question]) -> Vec<TraceEntry> {
    let mut timeline = Timeline::default();
    let earliest = tasks
        .iter()
        .filter_map(|task| task["start_date"].time())
        .min();
    let started = timeline.add(
        run.started_at.min(earliest.unwrap_or(run.started_at)),
        EventKind::RunStarted,
        "",
        "started",
    );
    started.data = json!({"params": run.params}).into();
    for question in questions
        .iter()
        .filter(|question| question.is_waiting() || question.is_answered())
    {
        let gate = question.gate(None);
        timeline.add(
            gate.opened_at,
            EventKind::GateOpened,
            &gate.step,
            gate.title,
        );
        for vote in gate.resolutions {
            let entry = timeline.add(
                vote.at.unwrap_or(gate.opened_at),
                EventKind::Decision,
                &gate.step,
                vote.describe(),
            );
            let mut value = question.0["params_input"]
                .as_object()
                .cloned()
                .unwrap_or_default();
            value.extend(
                (gate.kind != GateKind::Approval)
                    .then(|| ("chosen".into(), question.0["chosen_options"].clone())),
            );
            let value = Some(value).filter(|value| !value.is_empty());
            entry.data = json!({"decision": vote.decision, "value": value}).into();
            entry.by = Some(vote.by).filter(|name| !name.is_empty());
        }
    }
    let gate_tasks: HashSet<_> = questions
        .iter()
        .map(|question| &question.task()["id"])
        .collect();
    for task in tasks {
        let (step, state) = (step_of(task), task["state"].text().replace('_', " "));
        let is_gate = gate_tasks.contains(&task["id"]);
        let has_failed = matches!(&*state, "failed" | "up for retry");
        // A task that was skipped, or that the scheduler finished itself, never ran on a worker.
        let has_run = !task["hostname"].text().is_empty() && !state.is_empty();
        if let Some(at) = task["start_date"]
            .time()
            .filter(|_| has_run && (has_failed || !is_gate))
        {
            let words = format!(
                "{}, try {}",
                task["operator_name"].text(),
                task["try_number"]
            );
            let log = json!({"task": task["task_id"], "map_index": task["map_index"], "try": task["try_number"]});
            timeline.add(at, EventKind::StepStarted, &step, words).data =
                json!({"log": log}).into();
        }
        let kind = match &*state {
            _ if has_failed => EventKind::StepFailed.word(),
            "success" if !is_gate => EventKind::StepFinished.word(),
            "skipped" | "upstream failed" => "step_skipped",
            _ => continue,
        };
        if let Some(at) = task["end_date"].time() {
            timeline.add(at, EventKind::StepFinished, &step, state).kind = kind.into();
        }
    }
    if run.status.finished() {
        timeline.add(run.updated_at, EventKind::RunEnded, "", run.status.word());
    }
    timeline.entries()
}

/// A task's own lines, without the groups in which Airflow tells how it started and ended the task.
pub fn log_text(content: &[Value]) -> String {
    let mut log = String::new();
    let mut is_folded = false;
    for line in content {
        let event = line["event"].as_str().unwrap_or(line.text());
        // What a task prints is logged a moment late, and can land inside a group.
        let is_printed = matches!(line["logger"].text(), "task.stdout" | "task.stderr");
        if let Some(group) = event.strip_prefix("::group::") {
            is_folded = matches!(
                group,
                "Log message source details" | "Pre Execute" | "Post Execute"
            );
        } else if event == "::endgroup::" {
            is_folded = false;
        } else if !is_folded || is_printed || matches!(line["level"].text(), "error" | "critical") {
            log += &format!("{event}\n");
            for error in line["error_detail"].items() {
                log += &format!(
                    "{}: {}\n",
                    error["exc_type"].text(),
                    error["exc_value"].text()
                );
            }
        }
    }
    log
}
