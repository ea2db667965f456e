//! One gate or one run in full, laid out for people.

use std::path::Path;

use jiff::tz::TimeZone;
use serde_json::Value;

use super::layout::Facts;
use crate::model::{
    Agent, Attention, Effect, Gate, GateStatus, Offers, Run, Then, ThenLine, Time, Verb, text,
};

const LOG_LINES: usize = 12;

/// `run` is the gate's own run, if its source could give it.
pub fn gate(gate: &Gate, run: Option<&Run>) {
    let mut facts = Facts::default();
    facts.add("run", format!("{} ({})", gate.run_id, gate.workflow));
    if let Some(attention) = &gate.attention {
        add_attention(&mut facts, attention);
    }
    if let Some(run) = run {
        add_origin(&mut facts, run);
        add_history(&mut facts, run, Some(gate));
    }
    facts.add_optional("agent", gate.agent.as_ref().map(describe_agent));
    add_gate(&mut facts, gate);
    facts.print();
}

/// What went wrong comes first. `other_decisions` are those that the run does not list itself.
pub fn run(run: &Run, other_decisions: &[String], driver_log: Option<&Path>) {
    let mut facts = Facts::default();
    facts.add("run", format!("{} ({})", run.run_id, run.workflow));
    facts.add("status", run.status);
    if !run.status.finished() && run.gate.is_none() {
        facts.add_optional("step", run.step.as_ref());
    }
    if !run.went_on_after_failure() {
        facts.add_optional("error", run.error.as_ref());
        if let Some(failure) = &run.failure {
            facts.add("log", last_lines(&failure.log));
        }
    }
    if let Some(attention) = &run.attention {
        add_attention(&mut facts, attention);
    }
    add_origin(&mut facts, run);
    facts.add_optional("agent", run.agent.as_ref().map(describe_agent));
    for decision in other_decisions {
        facts.add("decided", decision);
    }
    add_history(&mut facts, run, run.gate.as_deref());
    facts.add("output", readable(&run.output));
    for note in &run.notes {
        facts.add("note", note);
    }
    for handler in run.idle.iter().flat_map(|idle| &idle.handlers) {
        facts.add("takes", handler.describe());
    }
    facts.add_optional("driver log", driver_log.map(Path::display));
    match &run.gate {
        Some(gate) => add_gate(&mut facts, gate),
        None => facts.add("you can", offered_commands(&run.actions)),
    }
    facts.print();
}

/// Who started the run, and with what.
fn add_origin(facts: &mut Facts, run: &Run) {
    let started = run.started_at.relative(Time::now());
    match run.describe_starter() {
        Some(starter) => facts.add("started", format!("{started} by {starter}")),
        None => facts.add("started", started),
    }
    if let Some(parent) = &run.parent_job_id {
        facts.add("attempt", format!("{}, after {parent}", run.attempt));
    }
    facts.add_optional("critique", run.critique.as_ref());
    facts.add_optional("correlation", run.correlation_id.as_ref());
    facts.add("params", readable(&run.shown_params()));
}

/// What has happened so far, apart from the votes that `gate` lists itself.
fn add_history(facts: &mut Facts, run: &Run, gate: Option<&Gate>) {
    for decided in run.decisions_at_other_gates(gate) {
        facts.add("decided", decided.describe());
    }
    let effects: Vec<_> = run.effects.iter().map(Effect::describe).collect();
    facts.add("effects", effects.join(", "));
    if let Some(failure) = &run.failure
        && run.went_on_after_failure()
    {
        facts.add_optional("earlier", run.error.as_ref());
        facts.add("log", last_lines(&failure.log));
    }
}

/// Why the run cannot move.
fn add_attention(facts: &mut Facts, attention: &Attention) {
    facts.add(attention.reason.word(), &attention.detail);
    for pin in &attention.pins {
        facts.add_optional(&pin.path, pin.diff.as_ref());
    }
    facts.add_optional("to repin", attention.repin_asks_again());
    if let Some(effect) = &attention.effect {
        let began = effect.started_at.clock(Time::now(), &TimeZone::system());
        facts.add("command", &effect.command);
        facts.add("key", &effect.operation_key);
        facts.add("began", began);
        facts.add("log", last_lines(&effect.log));
        facts.add_optional("recover", effect.recover.as_ref());
    }
}

fn add_gate(facts: &mut Facts, gate: &Gate) {
    let pending = gate.status == GateStatus::Pending;
    let heading = format!("{} ({}, {})", gate.gate_id, gate.kind, gate.status);
    facts.add("gate", heading);
    facts.add("step", &gate.step);
    facts.add("title", &gate.title);
    add_gate_notes(facts, gate);
    if pending && let Some(due) = &gate.due {
        facts.add("due", due.describe(Time::now(), &TimeZone::system()));
    }
    add_votes(facts, gate);
    add_inputs_and_artifacts(facts, gate);
    if pending {
        facts.add_optional("schema", gate.answer_schema.as_ref());
        facts.add_optional("to reject", gate.reject_schema.as_ref());
    }
    let answer = gate.shown_answer();
    if !answer.is_null() {
        facts.add("value", answer);
    }
    if let Some(then) = &gate.then {
        facts.add("if approved", what_follows(gate, then, true));
        facts.add("if rejected", what_follows(gate, then, false));
    }
    if pending {
        facts.add("revision", &gate.revision);
        if gate.attention.is_none() {
            facts.add_optional("not for you", gate.actions.why_not(Verb::Answer));
        }
        facts.add("you can", offered_commands(&gate.actions));
    }
}

fn add_gate_notes(facts: &mut Facts, gate: &Gate) {
    for note in &gate.notes {
        facts.add("note", note);
    }
    for repinned in &gate.repinned {
        facts.add("note", repinned.describe());
        for file in &repinned.files {
            facts.add_optional(&file.path, file.diff.as_ref());
        }
    }
}

/// Who must sign, who has, and who has yet to.
fn add_votes(facts: &mut Facts, gate: &Gate) {
    if let Some(policy) = &gate.policy {
        facts.add("policy", policy.describe());
    }
    for vote in &gate.resolutions {
        let mut decision = vote.describe();
        if !vote.roles.is_empty() {
            decision.push_str(&format!(" (as {})", text::list(&vote.roles, "and")));
        }
        facts.add("decision", decision);
    }
    for vote in &gate.voided {
        facts.add("void", vote.describe());
    }
    let needs = gate.outstanding.iter();
    let needs: Vec<_> = needs.map(|need| with_signers(gate, need)).collect();
    facts.add("outstanding", needs.join(", "));
}

/// If `need` is a role, adds the people who could sign for it.
fn with_signers(gate: &Gate, need: &str) -> String {
    for signoff in &gate.signoffs {
        if signoff.role == need && !signoff.waiting_for.is_empty() {
            return format!("{need} ({})", text::list(&signoff.waiting_for, "or"));
        }
    }
    need.into()
}

fn add_inputs_and_artifacts(facts: &mut Facts, gate: &Gate) {
    if let Some(call) = &gate.tool_call {
        facts.add("tool", &call.tool);
        facts.add_optional("folder", call.cwd.as_ref());
    }
    facts.add("inputs", readable(&gate.inputs));
    facts.add("absent", gate.absent.join(", "));
    for artifact in &gate.artifacts {
        let mut line = format!("{}  {}", text::one_line(&artifact.name), artifact.reference);
        if let Some(size) = artifact.size {
            line.push_str(&format!("  {}", text::size(size)));
        }
        facts.add("artifact", line);
    }
}

/// The steps that follow the decision, one a line, and who will run them.
fn what_follows(gate: &Gate, then: &Then, approved: bool) -> String {
    let mut lines = Vec::new();
    for sequel in then.lines(approved) {
        lines.push(match sequel {
            ThenLine::Command(next) => {
                format!("{} ({}): {}", next.step, next.class, indent(&next.command))
            }
            ThenLine::Remark(remark) => remark,
        });
    }
    if let Some(runner) = gate.describe_runner(approved) {
        lines.push(format!("run by {runner}"));
    }
    lines.join("\n")
}

fn describe_agent(agent: &Agent) -> String {
    format!("{}; {}", agent.describe(), agent.usage.describe())
}

/// The offered actions, spelled as the commands that perform them.
fn offered_commands(offers: &Offers) -> String {
    // Every unfinished run offers `reassign`, whether or not its roles have changed. Only the console maps waits.
    let worth_naming = offers
        .offered()
        .filter(|verb| !matches!(verb, Verb::Reassign | Verb::MapWaits));
    let verbs: Vec<_> = worth_naming.map(Verb::word).collect();
    let commands = verbs.join(", ").replace('_', "-");
    commands.replace(Verb::Continue.word(), "rerun --from-failure")
}

fn last_lines(log: &str) -> String {
    let log = text::readable(log);
    let lines: Vec<_> = log.lines().collect();
    let first = lines.len().saturating_sub(LOG_LINES);
    lines[first..].join("\n")
}

/// An object as one `key: value` a line. Null is empty, and so is left out of the facts.
fn readable(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(fields) => {
            let mut lines = Vec::new();
            for (key, field) in fields {
                let field = indent(&plain_text(field));
                lines.push(format!("{}: {field}", text::one_line(key)));
            }
            lines.join("\n")
        }
        other => plain_text(other),
    }
}

fn plain_text(value: &Value) -> String {
    text::readable(&text::plain(value)).into_owned()
}

/// Indents every line but the first.
fn indent(lines: &str) -> String {
    lines.replace('\n', "\n  ")
}
