//! A checked workflow.
//!
//! Each run stores its workflow as JSON, so these field names are part of the store's format. Never
//! rename one, and give each new field `#[serde(default)]` so that older runs can still be read.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::policy::{Policy, Roles, Rules};
use crate::model::{GateKind, Problem, RunStatus, StepClass, text};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workflow {
    pub name: String,
    /// The JSON Schema of a run's params.
    pub params: Option<Value>,
    /// Files that must not change while a run is under way.
    pub pins: Vec<String>,
    pub steps: Vec<Step>,
    /// Templates for the run's output.
    pub output: Value,
    /// The project's roles as they stood when the file was read.
    pub roles: Roles,
    /// Set when it was built from a caller's text, as by `ask`. No template in it is expanded.
    pub literal: bool,
    /// Warnings for `run` to print, each with its line and column.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    pub kind: StepKind,
    /// Templates for the step's inputs.
    pub with: Value,
    pub next: Target,
    pub on_failure: Target,
    /// A template whose result picks one of `routes`, in place of `next`.
    pub route: Option<String>,
    pub routes: BTreeMap<String, Target>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Command(Command),
    Gate(Box<GateStep>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub program: Program,
    /// The program and flags that command text is given to, if not `sh -c`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<Vec<String>>,
    /// It has side effects, so after a crash it cannot simply be run again.
    pub effect: bool,
    pub env: BTreeMap<String, Value>,
    pub timeout: Option<Duration>,
    /// It is an effect that does no harm if it runs twice.
    pub repeatable: bool,
    /// Run after a crash, to find out whether the effect happened.
    pub recover: Option<Program>,
}

/// Command text. It is never a template.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    Shell(String),
    Argv(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateStep {
    pub kind: GateKind,
    pub title: Option<String>,
    pub artifacts: Vec<String>,
    /// The JSON Schema of the answer. Each `default` in it may be a template.
    pub answer: Option<Value>,
    pub policy: Option<Policy>,
    /// A timer's `for`, or another gate's `timeout`. May be a template.
    pub after: Option<String>,
    /// A timer's `until`. May be a template.
    pub until: Option<String>,
    /// The key under `[agent_gates]` that picks an agent profile.
    pub agent: Option<String>,
    pub on_reject: Target,
    pub on_timeout: Target,
}

/// Where a run goes after a step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// An index into the workflow's steps.
    Step(usize),
    End(RunStatus),
}

impl Command {
    /// The program and its arguments, for the step's command or its `recover`.
    pub fn argv(&self, program: &Program) -> Vec<String> {
        match program {
            Program::Argv(argv) => argv.clone(),
            Program::Shell(text) => {
                let default_shell = || vec!["/bin/sh".into(), "-c".into()];
                let mut argv = self.shell.clone().unwrap_or_else(default_shell);
                argv.push(text.clone());
                argv
            }
        }
    }

    pub fn class(&self) -> StepClass {
        if self.effect {
            StepClass::Effect
        } else {
            StepClass::Pure
        }
    }
}

impl StepKind {
    pub fn is_effect(&self) -> bool {
        matches!(self, Self::Command(command) if command.effect)
    }
}

impl Step {
    pub fn gate(&self) -> Option<&GateStep> {
        match &self.kind {
            StepKind::Gate(gate) => Some(gate),
            StepKind::Command(_) => None,
        }
    }
}

impl Workflow {
    /// The target's step id, or the status that it ends the run with.
    pub fn name_of(&self, target: Target) -> &str {
        match target {
            Target::Step(index) => &self.steps[index].id,
            Target::End(status) => status.word(),
        }
    }

    /// Finds policies that name an undefined role, or that could never be met without the votes
    /// of `authors`.
    pub fn policy_problems(&self, authors: &[String]) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let Some(policy) = step.gate().and_then(|gate| gate.policy.as_ref()) else {
                continue;
            };
            let pointer = format!("/steps/{index}/policy");
            let undefined = self.undefined_roles(policy, &pointer);
            if !undefined.is_empty() {
                problems.extend(undefined);
            } else if let Some(why) = Rules::new(policy, &self.roles, authors).why_impossible() {
                problems.push(Problem::new(pointer, why));
            }
        }
        problems
    }

    fn undefined_roles(&self, policy: &Policy, pointer: &str) -> Vec<Problem> {
        let defined: Vec<_> = self.roles.keys().collect();
        let mut problems = Vec::new();
        for (index, role) in policy.roles.iter().enumerate() {
            if !defined.contains(&role) {
                let suggestion = text::suggest(role, &defined);
                let message =
                    format!("role `{role}` is not under [roles] in holdpoint.toml; {suggestion}");
                problems.push(Problem::new(format!("{pointer}/roles/{index}"), message));
            }
        }
        problems
    }
}

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Shell(text) => f.write_str(text.trim_end()),
            Self::Argv(argv) => {
                let words: Vec<_> = argv.iter().map(|word| quote_if_needed(word)).collect();
                f.write_str(&words.join(" "))
            }
        }
    }
}

/// For display only: the result is not safe to give to a shell.
fn quote_if_needed(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("{word:?}")
    }
}
