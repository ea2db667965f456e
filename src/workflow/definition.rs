//! A checked workflow.
//!
//! Each run stores its workflow as JSON, so these field names are part of the store's format. Never
//! rename one, and give each new field `#[serde(default)]` so that older runs can still be read.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::environment::Environment;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Concurrency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<Environment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Concurrency {
    /// A template over the params.
    pub group: String,
    pub supersede: bool,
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
    /// The index of the call step that it belongs to, if it is a called workflow's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Command(Command),
    Gate(Box<GateStep>),
    Call(Box<Callee>),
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tries: Option<Tries>,
    /// The time between SIGTERM and SIGKILL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tries {
    pub max: u32,
    /// Before the second try.
    pub wait: Duration,
    /// Each further wait is this many times the one before.
    pub backoff: f64,
}

/// A called workflow. Its steps follow the call step in the caller's own list, where a target that
/// would end the run ends only the call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Callee {
    /// As the caller spells it.
    pub file: String,
    pub name: String,
    pub params: Option<Value>,
    pub output: Value,
    pub environment: Option<Environment>,
    pub on_reject: Target,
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
        program.argv(self.shell.as_deref())
    }

    pub fn class(&self) -> StepClass {
        if self.effect {
            StepClass::Effect
        } else {
            StepClass::Pure
        }
    }
}

impl Program {
    /// The program and its arguments. Command text goes to `shell`, or else to `sh -c`.
    pub fn argv(&self, shell: Option<&[String]>) -> Vec<String> {
        match self {
            Self::Argv(argv) => argv.clone(),
            Self::Shell(text) => {
                let mut argv = shell.map_or_else(|| vec!["/bin/sh".into(), "-c".into()], Vec::from);
                argv.push(text.clone());
                argv
            }
        }
    }
}

impl Tries {
    /// A longer wait is more likely a slip in `backoff` than a wish.
    const LONGEST_BACKOFF: Duration = Duration::from_hours(24);

    pub fn wait_after(self, failures: u32) -> Duration {
        let seconds = self.wait.as_secs_f64() * self.backoff.powf(f64::from(failures - 1));
        let longest = self.wait.max(Self::LONGEST_BACKOFF);
        if self.wait.is_zero() {
            return self.wait;
        }
        Duration::try_from_secs_f64(seconds).map_or(longest, |wait| wait.min(longest))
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
            _ => None,
        }
    }

    pub fn callee(&self) -> Option<&Callee> {
        match &self.kind {
            StepKind::Call(callee) => Some(callee),
            _ => None,
        }
    }

    /// Where a rejection leads. `None` for a command.
    pub fn on_reject(&self) -> Option<Target> {
        let of_gate = self.gate().map(|gate| gate.on_reject);
        of_gate.or(self.callee().map(|callee| callee.on_reject))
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

    pub fn supersedes(&self) -> bool {
        self.concurrency
            .as_ref()
            .is_some_and(|concurrency| concurrency.supersede)
    }

    /// The call step that `step` belongs to.
    pub fn caller_of(&self, step: &Step) -> Option<&Step> {
        Some(&self.steps[step.caller?])
    }

    /// Where a target of `step` really leads, once any calls that it ends have returned. The error
    /// is a call whose `route` has yet to choose.
    pub fn resolve<'a>(&'a self, step: &'a Step, target: Target) -> Result<Target, &'a Step> {
        let (Target::End(status), Some(call)) = (target, self.caller_of(step)) else {
            return Ok(target);
        };
        let after_call = match status {
            RunStatus::Completed if call.route.is_some() => return Err(call),
            RunStatus::Completed => call.next,
            RunStatus::Rejected => call.on_reject().unwrap_or(target),
            _ => call.on_failure,
        };
        self.resolve(call, after_call)
    }

    /// Every step or ending that a target of `step` may lead to, each with the label of its route.
    pub fn destinations<'a>(
        &'a self,
        step: &'a Step,
        target: Target,
    ) -> Vec<(Option<&'a str>, Target)> {
        match self.resolve(step, target) {
            Ok(target) => vec![(None, target)],
            Err(call) => self.routed_destinations(call),
        }
    }

    /// Like [`Workflow::destinations`], for all of a step's `routes`.
    pub fn routed_destinations<'a>(&'a self, step: &'a Step) -> Vec<(Option<&'a str>, Target)> {
        let mut all = Vec::new();
        // Routes that end an outer call in the same way lead to the same places, which is said once.
        let mut endings_seen = Vec::new();
        for (label, target) in &step.routes {
            match self.resolve(step, *target) {
                Ok(target) => all.push((Some(label.as_str()), target)),
                Err(_) if endings_seen.contains(target) => {}
                Err(call) => {
                    endings_seen.push(*target);
                    all.extend(self.routed_destinations(call));
                }
            }
        }
        all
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

    /// The roles that its policies name, with their members.
    pub fn roles_in_use(&self) -> Roles {
        let policies = self
            .steps
            .iter()
            .filter_map(|step| step.gate()?.policy.as_ref());
        policies
            .flat_map(|policy| Rules::new(policy, &self.roles, &[]).members)
            .collect()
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
