//! The Attempts tab: the chain of re-runs, and what changed since the attempt before.

use serde_json::Value;

use super::{VALUE_LINES, decision_line, heading, status_tone};
use crate::console::text::tree::tree;
use crate::console::text::{Line, diff};
use crate::console::theme::Tone;
use crate::model::{Artifact, Attempt, Decided, Gate, Resolution, RunId, Usage, text};

#[derive(Debug, Default)]
pub struct Chain {
    pub lines: Vec<Line>,
    pub length: usize,
    pub usage: Usage,
    /// The latest re-run of this run.
    pub child: Option<RunId>,
    /// Those of every gate that this run has had.
    pub artifacts: Vec<Artifact>,
}

/// How an artifact differs from its namesake in the attempt before.
pub enum Change {
    Same,
    New,
    Gone,
    Diff(String),
    /// It differs or may, and this is why no diff can be shown.
    Opaque(String),
}

pub struct Comparison<'a> {
    before: &'a Attempt,
    this: &'a Attempt,
    gates: Option<(&'a Gate, &'a Gate)>,
}

impl<'a> Comparison<'a> {
    /// Of the gate at `step`, or with no step of the last gate that both attempts reached.
    pub fn new(attempts: &'a [Attempt], run: &RunId, step: Option<&str>) -> Option<Self> {
        let find = |id: &RunId| attempts.iter().find(|attempt| attempt.run.run_id == *id);
        let this = find(run)?;
        let before = find(this.run.parent_job_id.as_ref()?)?;
        let mut pairs = this
            .gates
            .iter()
            .filter_map(|new| Some((before.gates.iter().find(|old| old.step == new.step)?, new)));
        Some(Self {
            before,
            this,
            gates: pairs.rfind(|(_, new)| step.is_none_or(|step| new.step == step)),
        })
    }

    /// Each artifact's name, with what it was and what it is.
    pub fn artifacts(&self) -> Vec<(&'a str, Option<&'a Artifact>, Option<&'a Artifact>)> {
        let Some((old, new)) = self.gates else {
            return Vec::new();
        };
        let named = |gate: &'a Gate, name: &str| {
            gate.artifacts.iter().find(|artifact| artifact.name == name)
        };
        let present = new
            .artifacts
            .iter()
            .map(|now| (now.name.as_str(), named(old, &now.name), Some(now)));
        let gone = old
            .artifacts
            .iter()
            .filter(|was| named(new, &was.name).is_none());
        present
            .chain(gone.map(|was| (was.name.as_str(), Some(was), None)))
            .collect()
    }
}

pub fn chain(
    attempts: &[Attempt],
    run: &RunId,
    comparison: Option<&Comparison>,
    artifacts: Vec<(&str, Change)>,
) -> Chain {
    let mut out = Vec::new();
    for (n, attempt) in attempts.iter().enumerate() {
        let (it, here) = (&attempt.run, attempt.run.run_id == *run);
        let name = Line::new(if here { "▸ " } else { "  " }, Tone::Focus).with(
            format!("Attempt {}", it.attempt),
            if here { Tone::Strong } else { Tone::Text },
        );
        let by = it
            .starter()
            .map(|starter| format!("by {starter}  "))
            .unwrap_or_default();
        let branch = it
            .parent_job_id
            .as_ref()
            .filter(|parent| n > 0 && **parent != attempts[n - 1].run.run_id);
        let from = branch
            .map(|parent| format!(", from {parent}"))
            .unwrap_or_default();
        out.push(
            name.pad(14)
                .with(format!("{:<11}", it.status), status_tone(it.status))
                .hang()
                .with(format!("{by}{}{from}", it.run_id), Tone::Muted),
        );
        let said = decisions(attempt);
        // An outside engine may have forgotten the gate while the next attempt still carries its comment.
        let critique = attempts
            .iter()
            .find(|next| next.run.parent_job_id.as_ref() == Some(&it.run_id))
            .and_then(|next| next.run.critique.as_ref());
        out.extend(
            critique
                .filter(|critique| {
                    !said
                        .iter()
                        .any(|line| line.text().contains(critique.as_str()))
                })
                .map(|critique| {
                    Line::new("    critique: ", Tone::Label)
                        .hang()
                        .with(critique, Tone::Text)
                }),
        );
        out.extend(said);
    }
    match comparison {
        Some(comparison) => changes(&mut out, comparison, artifacts),
        None => out.extend([
            Line::default(),
            Line::new("There is no earlier attempt to compare with.", Tone::Muted),
        ]),
    }
    let child = attempts
        .iter()
        .rfind(|attempt| attempt.run.parent_job_id.as_ref() == Some(run))
        .map(|child| child.run.run_id.clone());
    let usage = attempts
        .iter()
        .flat_map(|attempt| &attempt.run.agent)
        .map(|agent| agent.usage)
        .fold(Usage::default(), Usage::plus);
    let gates = attempts
        .iter()
        .filter(|attempt| attempt.run.run_id == *run)
        .flat_map(|attempt| &attempt.gates);
    Chain {
        lines: out,
        length: attempts.len(),
        usage,
        child,
        artifacts: gates.flat_map(|gate| gate.artifacts.clone()).collect(),
    }
}

/// Every decision in one attempt. An outside engine's run lists none, so there its gates are asked.
fn decisions(attempt: &Attempt) -> Vec<Line> {
    let from_gates = attempt.gates.iter().flat_map(|gate| {
        let decided = |vote: &Resolution| Decided {
            gate_id: gate.gate_id.clone(),
            step: gate.step.clone(),
            void: false,
            resolution: vote.clone(),
        };
        gate.resolutions.iter().map(decided)
    });
    let all = if attempt.run.decisions.is_empty() {
        from_gates.collect()
    } else {
        attempt.run.decisions.clone()
    };
    all.iter()
        .map(|decided| decision_line(decided, 4))
        .collect()
}

fn changes(out: &mut Vec<Line>, comparison: &Comparison, artifacts: Vec<(&str, Change)>) {
    heading(
        out,
        &format!("Since attempt {}", comparison.before.run.attempt),
    );
    let inputs = match comparison.gates {
        Some((old, new)) => between(&old.inputs, &new.inputs),
        None => Change::Opaque(
            "cannot be compared: the two attempts have no gate on record in common".into(),
        ),
    };
    let values = [
        (
            "params",
            between(
                &comparison.before.run.shown_params(),
                &comparison.this.run.shown_params(),
            ),
        ),
        ("inputs", inputs),
    ];
    for (name, change) in values.into_iter().chain(artifacts) {
        let name = Line::new(format!("  {name}"), Tone::Label)
            .pad(14)
            .with("  ", Tone::Text);
        match change {
            Change::Same => out.push(name.with("unchanged", Tone::Muted)),
            Change::New => out.push(name.with("new in this attempt", Tone::Added)),
            Change::Gone => out.push(name.with("no longer there", Tone::Removed)),
            Change::Opaque(why) => out.push(name.hang().with(why, Tone::Warn)),
            Change::Diff(text) => {
                let count = |sign| text.lines().filter(|line| line.starts_with(sign)).count();
                out.push(name.then(diff::counts(count('+'), count('-'))));
                out.extend(diff::coloured(&text, 4));
            }
        }
    }
}

fn between(old: &Value, new: &Value) -> Change {
    let shown = |value| {
        tree(value, 0, VALUE_LINES)
            .iter()
            .map(|line| line.text() + "\n")
            .collect::<String>()
    };
    match text::diff(&shown(old), &shown(new)) {
        _ if old == new => Change::Same,
        diff if diff.is_empty() => {
            Change::Diff(text::diff(&format!("{old:#}\n"), &format!("{new:#}\n")))
        }
        diff => Change::Diff(diff),
    }
}
