//! Gates, runs and trace entries as tables for people.

use jiff::tz::TimeZone;

use super::layout;
use crate::model::tool_call::workflow_or_project;
use crate::model::{GateRow, Run, Time, TraceEntry, text};

const TITLE_WIDTH: usize = 50;
const RESULT_BYTES: usize = 400;

/// A row of the inbox, with the name of the source that it came from.
pub struct SourcedRow<'a> {
    pub source: &'a str,
    pub gate: &'a GateRow,
}

pub fn gates(rows: &[SourcedRow], with_source: bool) {
    let now = Time::now();
    let cells = rows.iter().map(|SourcedRow { source, gate }| {
        let signed = match gate.progress {
            Some(progress) => format!("{}/{}", progress.have, progress.need),
            None => String::new(),
        };
        [
            gate.gate_id.to_string(),
            gate.kind.to_string(),
            text::truncate(&gate.title, TITLE_WIDTH).into_owned(),
            signed,
            gate.describe_wait(now),
            workflow_or_project(&gate.workflow, gate.project.as_deref()).into(),
            source_cell(source, with_source),
        ]
    });
    let headings = [
        "GATE", "KIND", "TITLE", "SIGNED", "DUE", "WORKFLOW", "SOURCE",
    ];
    layout::table(headings, cells);
}

pub fn runs(runs: &[Run], with_source: bool) {
    let now = Time::now();
    let cells = runs.iter().map(|run| {
        let status = match &run.attention {
            Some(attention) => attention.reason.to_string(),
            None => run.status.to_string(),
        };
        [
            run.run_id.to_string(),
            status,
            workflow_or_project(&run.workflow, run.project.as_deref()).into(),
            run.started_at.relative(now),
            run.started_by.clone(),
            source_cell(&run.source, with_source),
            about_run(run),
        ]
    });
    let headings = [
        "RUN", "STATUS", "WORKFLOW", "STARTED", "BY", "SOURCE", "ABOUT",
    ];
    layout::table(headings, cells);
}

/// What is wrong with the run, or else what it is about.
fn about_run(run: &Run) -> String {
    if let Some(attention) = &run.attention {
        return attention.detail.clone();
    }
    let about = match &run.error {
        Some(error) if !run.went_on_after_failure() => error.clone(),
        _ => run.headline(),
    };
    let about = text::truncate(&about, TITLE_WIDTH);
    match run.earlier_requests() {
        0 => about.into_owned(),
        earlier => format!("{about} (and {earlier} earlier)"),
    }
}

/// Empty unless `with_source`, and so left out of the table.
pub fn source_cell(source: &str, with_source: bool) -> String {
    if with_source {
        source.into()
    } else {
        String::new()
    }
}

pub fn trace(entries: &[TraceEntry]) {
    let now = Time::now();
    let zone = TimeZone::system();
    let clock = |at: Time| at.clock(now, &zone);
    let cells = entries.iter().map(|entry| {
        [
            entry.index.to_string(),
            entry.at.map(clock).unwrap_or_default(),
            entry.step.clone().unwrap_or_default(),
            entry.kind.clone(),
            what_happened(entry),
        ]
    });
    layout::table(["#", "AT", "STEP", "EVENT", "WHAT"], cells);
}

/// The entry's text, followed by the step's output or the gate's answer if it has one.
fn what_happened(entry: &TraceEntry) -> String {
    for result in entry.values() {
        if !result.is_null() && *result != "" {
            let result = result.to_string();
            return format!("{} -> {}", entry.text, text::head(&result, RESULT_BYTES));
        }
    }
    entry.text.clone()
}
