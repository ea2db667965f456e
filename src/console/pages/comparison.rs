//! What has changed from one attempt to the next: its params, and a gate's inputs and artifacts.

use std::fmt;

use serde_json::Value;

use super::{MAX_VALUE_LINES, heading};
use crate::console::text::tree::tree;
use crate::console::text::{Decoded, Line, diff};
use crate::console::theme::Tone;
use crate::model::{Artifact, Attempt, Gate, Refusal, Run, RunId, text};

pub struct Comparison<'a> {
    old: &'a Run,
    new: &'a Run,
    /// `None` if the two attempts have no gate in common.
    gates: Option<GatePair<'a>>,
}

/// The gate at one step, in each of the two attempts.
#[derive(Clone, Copy)]
struct GatePair<'a> {
    old: &'a Gate,
    new: &'a Gate,
}

/// The artifacts of one name. At least one of the two is there.
pub struct ArtifactPair<'a> {
    pub name: &'a str,
    pub old: Option<&'a Artifact>,
    pub new: Option<&'a Artifact>,
}

pub struct NamedChange<'a> {
    pub name: &'a str,
    pub change: Change,
}

pub enum Change {
    Same,
    Added,
    Removed,
    Diff(String),
    NoDiff(NoDiff),
}

/// Why there is no diff for something that differs, or that may.
pub enum NoDiff {
    NoGateInCommon,
    TooLarge,
    Binary,
    /// Some of its bytes are not valid in this encoding.
    InvalidIn(&'static str),
    OnlyEncodingDiffers,
    Unreadable(Refusal),
}

impl fmt::Display for NoDiff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoGateInCommon => {
                write!(
                    f,
                    "cannot be compared: the two attempts have no gate on record in common"
                )
            }
            Self::TooLarge => write!(f, "changed, and too large to compare"),
            Self::Binary => write!(f, "changed, and not text"),
            Self::InvalidIn(encoding) => {
                write!(
                    f,
                    "changed, and cannot be compared since it is not {encoding}"
                )
            }
            Self::OnlyEncodingDiffers => write!(f, "has the same text, saved in another encoding"),
            Self::Unreadable(refusal) => write!(f, "{}", refusal.message),
        }
    }
}

impl<'a> Comparison<'a> {
    /// Compares `run` with the attempt that it is a re-run of, at the gate of `step`. With no step,
    /// it takes the last gate that both reached. `None` if there is no such attempt.
    pub fn with_previous(attempts: &'a [Attempt], run: &RunId, step: Option<&str>) -> Option<Self> {
        let find = |id: &RunId| attempts.iter().find(|attempt| attempt.run.run_id == *id);
        let new = find(run)?;
        let old = find(new.run.parent_job_id.as_ref()?)?;
        let pair_up = |gate: &'a Gate| {
            let old = old.gates.iter().find(|old| old.step == gate.step)?;
            Some(GatePair { old, new: gate })
        };
        let is_wanted = |gate: &&Gate| step.is_none_or(|step| gate.step == step);
        Some(Self {
            old: &old.run,
            new: &new.run,
            gates: new.gates.iter().rev().filter(is_wanted).find_map(pair_up),
        })
    }

    /// The caller compares each pair, since that needs the source, and hands the results to
    /// [`Comparison::lines`].
    pub fn artifacts(&self) -> Vec<ArtifactPair<'a>> {
        let Some(gates) = self.gates else {
            return Vec::new();
        };
        let mut pairs = Vec::new();
        for new in &gates.new.artifacts {
            pairs.push(ArtifactPair {
                name: &new.name,
                old: artifact_named(gates.old, &new.name),
                new: Some(new),
            });
        }
        for old in &gates.old.artifacts {
            if artifact_named(gates.new, &old.name).is_none() {
                pairs.push(ArtifactPair {
                    name: &old.name,
                    old: Some(old),
                    new: None,
                });
            }
        }
        pairs
    }

    pub fn lines(&self, artifacts: Vec<NamedChange>) -> Vec<Line> {
        let mut out = Vec::new();
        heading(&mut out, &format!("Since attempt {}", self.old.attempt));
        let params = Change::between_values(&self.old.shown_params(), &self.new.shown_params());
        add_change(&mut out, "params", params);
        let inputs = match self.gates {
            Some(gates) => Change::between_values(&gates.old.inputs, &gates.new.inputs),
            None => Change::NoDiff(NoDiff::NoGateInCommon),
        };
        add_change(&mut out, "inputs", inputs);
        for NamedChange { name, change } in artifacts {
            add_change(&mut out, name, change);
        }
        out
    }
}

impl Change {
    pub fn between_files(old: Vec<u8>, new: Vec<u8>) -> Self {
        if old == new {
            return Self::Same;
        }
        let old = Decoded::new(old);
        let new = Decoded::new(new);
        if old.is_binary() || new.is_binary() {
            Self::NoDiff(NoDiff::Binary)
        } else if let Some(encoding) = old.invalid_in.or(new.invalid_in) {
            Self::NoDiff(NoDiff::InvalidIn(encoding))
        } else if old.text == new.text {
            Self::NoDiff(NoDiff::OnlyEncodingDiffers)
        } else {
            Self::Diff(text::diff(&old.text, &new.text))
        }
    }

    fn between_values(old: &Value, new: &Value) -> Self {
        if old == new {
            return Self::Same;
        }
        let diff = text::diff(&as_shown(old), &as_shown(new));
        if !diff.is_empty() {
            return Self::Diff(diff);
        }
        // The values differ in a way that the tree does not show, so compare them as JSON.
        Self::Diff(text::diff(&format!("{old:#}\n"), &format!("{new:#}\n")))
    }
}

fn artifact_named<'a>(gate: &'a Gate, name: &str) -> Option<&'a Artifact> {
    gate.artifacts.iter().find(|artifact| artifact.name == name)
}

fn as_shown(value: &Value) -> String {
    let lines = tree(value, 0, MAX_VALUE_LINES);
    lines.iter().map(|line| line.text() + "\n").collect()
}

fn add_change(out: &mut Vec<Line>, name: &str, change: Change) {
    let name = Line::new(format!("  {name}"), Tone::Label)
        .pad(14)
        .with("  ", Tone::Text);
    match change {
        Change::Same => out.push(name.with("unchanged", Tone::Muted)),
        Change::Added => out.push(name.with("new in this attempt", Tone::Added)),
        Change::Removed => out.push(name.with("no longer there", Tone::Removed)),
        Change::NoDiff(why) => out.push(name.hang().with(why.to_string(), Tone::Warn)),
        Change::Diff(text) => {
            let count = |sign| text.lines().filter(|line| line.starts_with(sign)).count();
            out.push(name.then(diff::counts(count('+'), count('-'))));
            out.extend(diff::coloured(&text, 4));
        }
    }
}
