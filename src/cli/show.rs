//! Gates and runs, laid out for people.

use jiff::tz::TimeZone;
use serde_json::Value;

use super::output::{self, Facts};
use crate::model::{
    Agent, Attention, Effect, Gate, GateRow, GateStatus, Run, Sequel, Then, Time, TraceEntry, Verb,
    text,
};

/// Each row comes with its source's name.
pub fn gates(gates: &[(&str, &GateRow)], several_sources: bool) {
    let now = Time::now();
    let rows = gates.iter().map(|(source, gate)| {
        let signed = gate
            .progress
            .map(|progress| format!("{}/{}", progress.have, progress.need))
            .unwrap_or_default();
        let source = if several_sources {
            (*source).into()
        } else {
            String::new()
        };
        let title = text::cut(&gate.title, 50).into_owned();
        [
            gate.gate_id.to_string(),
            gate.kind.to_string(),
            title,
            signed,
            gate.wait(now),
            gate.workflow.clone(),
            source,
        ]
    });
    output::table(
        [
            "GATE", "KIND", "TITLE", "SIGNED", "DUE", "WORKFLOW", "SOURCE",
        ],
        rows,
    );
}

pub fn runs(runs: &[Run], several_sources: bool) {
    let now = Time::now();
    let rows = runs.iter().map(|run| {
        let (status, about) = match &run.attention {
            Some(attention) => (attention.reason.to_string(), attention.detail.clone()),
            None => (run.status.to_string(), {
                let error = run
                    .error
                    .as_deref()
                    .filter(|_| !run.went_on_after_failure());
                text::cut(&error.map_or_else(|| run.headline(), str::to_owned), 50).into_owned()
            }),
        };
        let source = if several_sources {
            run.source.clone()
        } else {
            String::new()
        };
        [
            run.run_id.to_string(),
            status,
            run.workflow.clone(),
            run.started_at.relative(now),
            run.started_by.clone(),
            source,
            about,
        ]
    });
    output::table(
        [
            "RUN", "STATUS", "WORKFLOW", "STARTED", "BY", "SOURCE", "ABOUT",
        ],
        rows,
    );
}

pub fn trace(entries: &[TraceEntry]) {
    let (now, zone) = (Time::now(), TimeZone::system());
    let rows = entries.iter().map(|entry| {
        let result = ["output", "value"]
            .iter()
            .map(|key| &entry.data[key])
            .find(|value| !value.is_null() && **value != "");
        let what = result.map_or_else(
            || entry.text.clone(),
            |result| format!("{} -> {}", entry.text, text::head(&result.to_string(), 400)),
        );
        let at = entry.at.map(|at| at.clock(now, &zone)).unwrap_or_default();
        [
            entry.index.to_string(),
            at,
            entry.step.clone().unwrap_or_default(),
            entry.kind.clone(),
            what,
        ]
    });
    output::table(["#", "AT", "STEP", "EVENT", "WHAT"], rows);
}

/// `run` is the gate's own, if its source could give it.
pub fn gate(gate: &Gate, run: Option<&Run>) {
    let mut facts = Facts::default();
    facts.add("run", format!("{} ({})", gate.run_id, gate.workflow));
    gate.attention
        .iter()
        .for_each(|attention| attention_facts(&mut facts, attention));
    if let Some(run) = run {
        origin_facts(&mut facts, run);
        earlier_facts(&mut facts, run, Some(gate));
    }
    facts.maybe("agent", gate.agent.as_ref().map(agent));
    gate_facts(&mut facts, gate);
    facts.print();
}

/// What went wrong comes first. `other_decisions` are those that the run does not list itself.
pub fn run(run: &Run, other_decisions: Vec<String>) {
    let mut facts = Facts::default();
    facts.add("run", format!("{} ({})", run.run_id, run.workflow));
    facts.add("status", run.status);
    facts.maybe(
        "step",
        run.step
            .as_ref()
            .filter(|_| !run.status.finished() && run.gate.is_none()),
    );
    if !run.went_on_after_failure() {
        facts.maybe("error", run.error.as_ref());
        facts.maybe(
            "log",
            run.failure.as_ref().map(|failure| last_lines(&failure.log)),
        );
    }
    run.attention
        .iter()
        .for_each(|attention| attention_facts(&mut facts, attention));
    origin_facts(&mut facts, run);
    facts.maybe("agent", run.agent.as_ref().map(agent));
    other_decisions
        .iter()
        .for_each(|decided| facts.add("decided", decided));
    earlier_facts(&mut facts, run, run.gate.as_deref());
    facts.add("output", readable(&run.output));
    run.notes.iter().for_each(|note| facts.add("note", note));
    match &run.gate {
        Some(gate) => gate_facts(&mut facts, gate),
        None => facts.add("you can", verbs(run.actions.offered())),
    }
    facts.print();
}

fn origin_facts(facts: &mut Facts, run: &Run) {
    let by = run
        .starter()
        .map(|starter| format!(" by {starter}"))
        .unwrap_or_default();
    facts.add(
        "started",
        format!("{}{by}", run.started_at.relative(Time::now())),
    );
    facts.maybe(
        "attempt",
        run.parent_job_id
            .as_ref()
            .map(|parent| format!("{}, after {parent}", run.attempt)),
    );
    facts.maybe("critique", run.critique.as_ref());
    facts.maybe("correlation", run.correlation_id.as_ref());
    facts.add("params", readable(&run.shown_params()));
}

/// What has happened so far, apart from the votes that `gate` lists itself.
fn earlier_facts(facts: &mut Facts, run: &Run, gate: Option<&Gate>) {
    run.decisions_beside(gate)
        .for_each(|decided| facts.add("decided", decided.describe()));
    facts.add(
        "effects",
        run.effects
            .iter()
            .map(Effect::describe)
            .collect::<Vec<_>>()
            .join(", "),
    );
    if let (Some(failure), true) = (&run.failure, run.went_on_after_failure()) {
        facts.maybe("earlier", run.error.as_ref());
        facts.add("log", last_lines(&failure.log));
    }
}

fn agent(agent: &Agent) -> String {
    format!("{}; {}", agent.describe(), agent.usage.describe())
}

fn gate_facts(facts: &mut Facts, gate: &Gate) {
    let pending = gate.status == GateStatus::Pending;
    facts.add(
        "gate",
        format!("{} ({}, {})", gate.gate_id, gate.kind, gate.status),
    );
    facts.add("step", &gate.step);
    facts.add("title", &gate.title);
    gate.notes.iter().for_each(|note| facts.add("note", note));
    for repinned in &gate.repinned {
        facts.add("note", repinned.describe());
        repinned
            .files
            .iter()
            .for_each(|file| facts.maybe(&file.path, file.diff.as_ref()));
    }
    facts.maybe(
        "due",
        gate.due
            .as_ref()
            .filter(|_| pending)
            .map(|due| due.describe(Time::now(), &TimeZone::system())),
    );
    facts.maybe(
        "policy",
        gate.policy.as_ref().map(|policy| policy.describe()),
    );
    for vote in &gate.resolutions {
        let roles = if vote.roles.is_empty() {
            String::new()
        } else {
            format!(" (as {})", text::list(&vote.roles, "and"))
        };
        facts.add("decision", format!("{}{roles}", vote.describe()));
    }
    gate.voided
        .iter()
        .for_each(|vote| facts.add("void", vote.describe()));
    facts.add(
        "outstanding",
        gate.outstanding
            .iter()
            .map(|need| outstanding(gate, need))
            .collect::<Vec<_>>()
            .join(", "),
    );
    facts.add("inputs", readable(&gate.inputs));
    facts.add("absent", gate.absent.join(", "));
    for artifact in &gate.artifacts {
        let size = artifact
            .size
            .map(|size| format!("  {}", text::size(size)))
            .unwrap_or_default();
        facts.add(
            "artifact",
            format!(
                "{}  {}{size}",
                text::one_line(&artifact.name),
                artifact.reference
            ),
        );
    }
    facts.maybe("schema", gate.answer_schema.as_ref().filter(|_| pending));
    facts.maybe("to reject", gate.reject_schema.as_ref().filter(|_| pending));
    facts.maybe(
        "value",
        Some(gate.shown_answer()).filter(|answer| !answer.is_null()),
    );
    if let Some(then) = &gate.then {
        facts.add("if approved", account(gate, then, true));
        facts.add("if rejected", account(gate, then, false));
    }
    if pending {
        facts.add("revision", &gate.revision);
        facts.maybe(
            "not for you",
            gate.actions
                .why_not(Verb::Answer)
                .filter(|_| gate.attention.is_none()),
        );
        facts.add("you can", verbs(gate.actions.offered()));
    }
}

/// A role with those who could sign for it.
fn outstanding(gate: &Gate, need: &str) -> String {
    match gate
        .signoffs
        .iter()
        .find(|signoff| signoff.role == need && !signoff.waiting_for.is_empty())
    {
        Some(signoff) => format!("{need} ({})", text::list(&signoff.waiting_for, "or")),
        None => need.into(),
    }
}

fn account(gate: &Gate, then: &Then, approved: bool) -> String {
    let lines = then.account(approved).into_iter().map(|line| match line {
        Sequel::Command(next) => format!(
            "{} ({}): {}",
            next.step,
            next.class,
            next.command.replace('\n', "\n  ")
        ),
        Sequel::Remark(remark) => remark,
    });
    let runner = gate
        .runner(approved)
        .map(|runner| format!("run by {runner}"));
    lines.chain(runner).collect::<Vec<_>>().join("\n")
}

fn attention_facts(facts: &mut Facts, attention: &Attention) {
    facts.add(attention.reason.word(), &attention.detail);
    attention
        .pins
        .iter()
        .for_each(|pin| facts.maybe(&pin.path, pin.diff.as_ref()));
    facts.maybe("to repin", attention.repin_asks_again());
    if let Some(effect) = &attention.effect {
        facts.add("command", &effect.command);
        facts.add("key", &effect.operation_key);
        facts.add(
            "began",
            effect.started_at.clock(Time::now(), &TimeZone::system()),
        );
        facts.add("log", last_lines(&effect.log));
        facts.maybe("recover", effect.recover.as_ref());
    }
}

/// As the commands are spelled.
fn verbs(offered: impl Iterator<Item = Verb>) -> String {
    offered
        .map(|verb| verb.word().replace('_', "-"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn last_lines(log: &str) -> String {
    let log = text::readable(log);
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(12)..].join("\n")
}

/// One `key: value` a line; nothing for an empty value.
fn readable(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(map) => {
            let lines = map.iter().map(|(key, item)| {
                format!(
                    "{}: {}",
                    text::one_line(key),
                    text::readable(&text::plain(item)).replace('\n', "\n  ")
                )
            });
            lines.collect::<Vec<_>>().join("\n")
        }
        other => text::readable(&text::plain(other)).into_owned(),
    }
}
