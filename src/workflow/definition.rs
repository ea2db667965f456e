//! A checked workflow. Runs store it as JSON, so its shape is part of the store's format.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::triggers::Declared;
use crate::model::policy::{Policy, Roles, Rules};
use crate::model::{GateKind, Problem, RunStatus, StepClass, text};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workflow {
    pub name: String,
    pub params: Option<Value>,
    pub pins: Vec<String>,
    pub steps: Vec<Step>,
    pub output: Value,
    /// The project's roles as they stood when the file was read.
    pub roles: Roles,
    /// Nothing in it is a template: it was built from a caller's own text.
    pub literal: bool,
    /// What `run` says about the file, each with its line and column.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub triggers: Vec<Declared>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    pub kind: StepKind,
    pub with: Value,
    pub next: Target,
    pub on_failure: Target,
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
    /// It touches the world, so a crash leaves it in doubt.
    pub effect: bool,
    pub env: BTreeMap<String, Value>,
    pub timeout: Option<Duration>,
    pub repeatable: bool,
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
    pub answer: Option<Value>,
    pub policy: Option<Policy>,
    /// A timer's `for`, or another gate's `timeout`. May be a template.
    pub after: Option<String>,
    /// A timer's `until`. May be a template.
    pub until: Option<String>,
    pub agent: Option<String>,
    pub on_reject: Target,
    pub on_timeout: Target,
}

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
                let mut argv = self
                    .shell
                    .clone()
                    .unwrap_or_else(|| vec!["/bin/sh".into(), "-c".into()]);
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
    pub fn name_of(&self, target: Target) -> &str {
        match target {
            Target::Step(index) => &self.steps[index].id,
            Target::End(status) => status.word(),
        }
    }

    /// Policies that name an undefined role, or that could never be met with these authors left out.
    pub fn policy_problems(&self, authors: &[String]) -> Vec<Problem> {
        let mut problems = Vec::new();
        let known: Vec<_> = self.roles.keys().collect();
        for (index, step) in self.steps.iter().enumerate() {
            let Some(policy) = step.gate().and_then(|gate| gate.policy.as_ref()) else {
                continue;
            };
            let at = format!("/steps/{index}/policy");
            let before = problems.len();
            for (n, role) in policy
                .roles
                .iter()
                .enumerate()
                .filter(|(_, role)| !known.contains(role))
            {
                let message = format!(
                    "role `{role}` is not under [roles] in holdpoint.toml; {}",
                    text::suggest(role, &known)
                );
                problems.push(Problem::new(format!("{at}/roles/{n}"), message));
            }
            if problems.len() == before {
                problems.extend(
                    Rules::new(policy, &self.roles, authors)
                        .unmeetable()
                        .map(|why| Problem::new(at, why)),
                );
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
                let bare = |word: &str| {
                    !word.is_empty()
                        && word
                            .chars()
                            .all(|c| c.is_alphanumeric() || "-_./=:".contains(c))
                };
                let words = argv.iter().map(|word| {
                    if bare(word) {
                        word.clone()
                    } else {
                        format!("{word:?}")
                    }
                });
                f.write_str(&words.collect::<Vec<_>>().join(" "))
            }
        }
    }
}
