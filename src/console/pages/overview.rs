//! The Overview tab: what went wrong, if anything; who must sign; and what is being asked.

use jiff::tz::TimeZone;
use serde_json::Value;

use super::gate::{artifacts, inputs, next_steps, repin_warning};
use super::signatures::signatures;
use super::{
    MAX_VALUE_LINES, decision_line, due_tone, effect_lines, heading, log_lines, status_tone,
    tool_call,
};
use crate::console::text::tree::{is_nothing, tree};
use crate::console::text::{Line, diff, output_lines};
use crate::console::theme::Tone;
use crate::model::text::capitalise;
use crate::model::tool_call::workflow_or_project;
use crate::model::{Attention, ChangedPin, Gate, GateKind, GateStatus, Handler, Run, Time};

const FAILURE_LOG_LINES: usize = 12;
const EFFECT_LOG_LINES: usize = 40;
/// Where the values start in the facts about an ambiguous effect.
const EFFECT_VALUE_COLUMN: usize = 11;

/// The opening lines. They mention the time, so they are made again for every frame.
pub fn head(run: &Run, gate: Option<&Gate>, now: Time, zone: &TimeZone) -> Vec<Line> {
    let origin = origin(run, now);
    let Some(gate) = gate else {
        return vec![status(run).with("  ", Tone::Text).then(origin)];
    };
    let mut lines = vec![origin];
    if gate.status != GateStatus::Pending {
        let mut fate = format!(
            "This gate {}.",
            gate.describe_status().trim_end_matches('.')
        );
        if run.project.is_none() {
            fate += &format!(" The run is {}.", run.status);
        }
        lines.push(Line::new(fate, Tone::Warn));
    } else if let Some(due) = &gate.due {
        lines.push(Line::new(due.describe(now, zone), due_tone(due, now)));
    }
    lines
}

/// Such as `release, attempt 2, started by carol 10m ago`.
fn origin(run: &Run, now: Time) -> Line {
    let mut text = String::new();
    if run.attempt > 1 {
        text += &format!(", attempt {}", run.attempt);
    }
    text += ", started";
    if let Some(starter) = run.describe_starter() {
        text += &format!(" by {starter}");
    }
    text += &format!(" {}", run.started_at.min(now).relative(now));
    let name = workflow_or_project(&run.workflow, run.project.as_deref());
    Line::new(name, Tone::Strong).with(text, Tone::Muted)
}

/// Such as `Running at build`.
fn status(run: &Run) -> Line {
    let mut text = capitalise(run.status.word());
    if let Some(step) = &run.step
        && !run.status.finished()
    {
        text += &format!(" at {step}");
    }
    Line::new(text, status_tone(run.status))
}

/// Everything under [`head`]. `me` is the user's name at the run's source, and `change` the diff of
/// an edit that the gate asks about.
pub fn body(
    run: &Run,
    gate: Option<&Gate>,
    change: Option<&str>,
    me: &str,
    zone: &TimeZone,
) -> Vec<Line> {
    let mut out = Vec::new();
    if !run.went_on_after_failure() {
        add_failure(&mut out, run, 0, Tone::Bad);
    }
    let gate_attention = gate.and_then(|gate| gate.attention.as_ref());
    if let Some(attention) = run.attention.as_ref().or(gate_attention) {
        add_attention(&mut out, attention, run.updated_at, zone);
    }
    add_remarks(&mut out, run, gate);
    if let Some(gate) = gate {
        out.extend(signatures(gate, me));
        add_what_is_asked(&mut out, gate, change);
    }
    if run.went_on_after_failure() {
        heading(&mut out, "Earlier failure");
        add_failure(&mut out, run, 2, Tone::Warn);
    }
    if let Some(idle) = run.idle.as_ref().filter(|_| gate.is_none()) {
        let line = |handler: &Handler| Line::indent(2).hang().with(handler.describe(), Tone::Text);
        add_section(
            &mut out,
            "It is idle, and takes",
            idle.handlers.iter().map(line).collect(),
        );
    }
    add_value(&mut out, "Output", &run.output);
    if let Some(gate) = gate {
        add_next_steps(&mut out, gate);
    }
    add_value(&mut out, "Params", &run.shown_params());
    let decided = run
        .decisions_at_other_gates(gate)
        .map(|decided| decision_line(decided, 2));
    add_section(&mut out, "Decided", decided.collect());
    add_section(&mut out, "Effects", effects(run));
    out.push(Line::default());
    out.push(ids(run, gate));
    out
}

fn add_failure(out: &mut Vec<Line>, run: &Run, indent: usize, tone: Tone) {
    let Some(error) = &run.error else {
        return;
    };
    out.extend(output_lines(
        &Line::indent(indent),
        &capitalise(error),
        tone,
    ));
    if let Some(failure) = &run.failure {
        out.extend(log_lines(&failure.log, indent, FAILURE_LOG_LINES));
    }
}

/// Why the run cannot move, with the changed files or the effect that is in doubt.
fn add_attention(out: &mut Vec<Line>, attention: &Attention, now: Time, zone: &TimeZone) {
    let reason = capitalise(&attention.reason.word().replace('_', " "));
    out.push(Line::new(format!("{reason}: "), Tone::Bad).with(&attention.detail, Tone::Text));
    for pin in &attention.pins {
        out.push(Line::default());
        add_changed_file(out, pin);
    }
    let Some(effect) = &attention.effect else {
        return;
    };
    let row = |label: &str, value: &str| {
        let label = Line::new(format!("  {label:<9}"), Tone::Label);
        label.hang().with(value, Tone::Text)
    };
    let recover = effect.recover.as_deref();
    out.extend([
        Line::default(),
        row("command", &effect.command),
        row("key", &effect.operation_key),
        row("started", &effect.started_at.clock(now, zone)),
        row(
            "recover",
            recover.unwrap_or("this step has no recover command"),
        ),
    ]);
    let mut log = log_lines(&effect.log, EFFECT_VALUE_COLUMN, EFFECT_LOG_LINES);
    if let Some(first) = log.first_mut() {
        first.overwrite_start(Line::new("  log", Tone::Label));
    }
    out.extend(log);
}

fn add_changed_file(out: &mut Vec<Line>, pin: &ChangedPin) {
    let state = if pin.missing {
        "is missing"
    } else if pin.diff.is_some() {
        "against its pinned text"
    } else {
        "has changed, and is too large or not text to compare"
    };
    out.push(Line::new(&pin.path, Tone::Heading).with(format!(" {state}"), Tone::Muted));
    if let Some(diff) = &pin.diff {
        // The diff's own header would only repeat the file's name.
        let first_hunk = diff.find("@@").unwrap_or(0);
        out.extend(diff::coloured(&diff[first_hunk..], 2));
    }
}

/// Notes, repinned files, the critique of the attempt before, and the agent.
fn add_remarks(out: &mut Vec<Line>, run: &Run, gate: Option<&Gate>) {
    for note in &run.notes {
        out.push(labelled("Note", note, Tone::Warn));
    }
    if let Some(gate) = gate {
        for note in gate.notes.iter().filter(|note| !run.notes.contains(note)) {
            out.push(labelled("Note", note, Tone::Warn));
        }
        for repinned in gate.repinned.iter() {
            out.push(repin_warning(repinned));
            for pin in &repinned.files {
                add_changed_file(out, pin);
            }
        }
    }
    if let Some(critique) = &run.critique {
        out.push(labelled("Critique", critique, Tone::Text));
    }
    let agent = match gate {
        Some(gate) => &gate.agent,
        None => &run.agent,
    };
    if let Some(agent) = agent {
        out.push(labelled("Agent", &agent.describe(), Tone::Agent));
    }
}

fn add_what_is_asked(out: &mut Vec<Line>, gate: &Gate, change: Option<&str>) {
    for call in gate.calls() {
        tool_call::add_in_full(out, call, change);
    }
    if gate.calls().next().is_none() {
        heading(out, "Inputs");
        out.extend(inputs(gate, 2, MAX_VALUE_LINES));
        if is_nothing(&gate.inputs) && gate.absent.is_empty() {
            out.push(Line::new("  This gate has no inputs.", Tone::Muted));
        }
    }
    let answer_title = match gate.status {
        GateStatus::Pending if gate.distinct_approvers.is_empty() => "Value last proposed",
        GateStatus::Pending => "Value approved so far",
        _ => "Answer",
    };
    add_value(out, answer_title, &gate.shown_answer());
    add_section(out, "Artifacts", artifacts(gate, 2));
}

fn add_next_steps(out: &mut Vec<Line>, gate: &Gate) {
    let title = if gate.kind == GateKind::Timer {
        "After the wait"
    } else {
        "Once approved"
    };
    let steps = next_steps(gate, true).into_iter();
    let indented = steps.map(|step| Line::indent(2).before(step));
    add_section(out, title, indented.collect());
}

fn effects(run: &Run) -> Vec<Line> {
    effect_lines(run)
        .map(|line| Line::indent(2).then(line))
        .collect()
}

fn ids(run: &Run, gate: Option<&Gate>) -> Line {
    let mut ids = format!("run {}", run.run_id);
    if let Some(gate) = gate {
        ids += &format!("   gate {}", gate.gate_id);
    }
    if let Some(id) = &run.correlation_id {
        ids += &format!("   correlation {id}");
    }
    Line::new(ids, Tone::Muted)
}

fn labelled(label: &str, value: &str, tone: Tone) -> Line {
    Line::new(format!("{label}: "), Tone::Label)
        .hang()
        .with(value, tone)
}

fn add_value(out: &mut Vec<Line>, title: &str, value: &Value) {
    if !is_nothing(value) {
        add_section(out, title, tree(value, 2, MAX_VALUE_LINES));
    }
}

/// An empty section gets no heading either.
fn add_section(out: &mut Vec<Line>, title: &str, lines: Vec<Line>) {
    if !lines.is_empty() {
        heading(out, title);
        out.extend(lines);
    }
}
