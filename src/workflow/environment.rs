//! A workflow's `environment`: all that its commands see of the world's variables.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::definition::{Program, Step, Workflow};

/// What stands in place of a secret.
pub const MASK: &str = "***";

/// Few programs work without these, so they are always kept.
pub const BASIC_VARIABLES: [&str; 6] = ["PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR"];

/// The starter's value of each kept variable, or `None` if they had none.
pub type Kept = BTreeMap<String, Option<String>>;

/// Each declared variable, by its name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Environment(pub BTreeMap<String, Variable>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variable {
    /// Taken from whoever starts the run.
    Kept,
    Set(String),
    Secret(SecretSource),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretSource {
    Command(Program),
    /// A variable of the process that moves the run.
    Env(String),
    File(String),
}

impl Environment {
    /// Every variable that has a value and is no secret.
    pub fn plain_variables(&self, kept: &Kept) -> Vec<(String, String)> {
        let basics = BASIC_VARIABLES
            .into_iter()
            .map(|name| (name, &Variable::Kept));
        let declared = self
            .0
            .iter()
            .map(|(name, variable)| (name.as_str(), variable));
        let with_value = |(name, variable): (&str, &Variable)| match variable {
            Variable::Kept => Some((name.to_owned(), kept.get(name)?.clone()?)),
            Variable::Set(value) => Some((name.to_owned(), value.clone())),
            Variable::Secret(_) => None,
        };
        basics.chain(declared).filter_map(with_value).collect()
    }

    pub fn secrets(&self) -> Vec<(String, SecretSource)> {
        let mut secrets = Vec::new();
        for (name, variable) in &self.0 {
            if let Variable::Secret(source) = variable {
                secrets.push((name.clone(), source.clone()));
            }
        }
        secrets
    }

    /// Each declared variable as `NAME=value`, for an approver.
    pub fn describe(&self, kept: &Kept) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, variable)| {
            let value = match variable {
                Variable::Kept => kept
                    .get(name)
                    .and_then(Option::as_deref)
                    .unwrap_or("(unset)"),
                Variable::Set(value) => value,
                Variable::Secret(_) => MASK,
            };
            format!("{name}={value}")
        })
    }
}

impl Workflow {
    /// That of the step's own file, over those of the files that called it. `None` if none has one.
    pub fn environment_of(&self, step: &Step) -> Option<Environment> {
        let Some(call) = self.caller_of(step) else {
            return self.environment.clone();
        };
        let mut environment = self.environment_of(call);
        if let Some(own) = call.callee().and_then(|callee| callee.environment.as_ref()) {
            environment.get_or_insert_default().0.extend(own.0.clone());
        }
        environment
    }

    /// The variables to take from whoever starts a run. There are none without an `environment`.
    pub fn kept_names(&self) -> BTreeSet<&str> {
        let callees = self.steps.iter().filter_map(Step::callee);
        let environments = callees
            .map(|callee| &callee.environment)
            .chain([&self.environment]);
        let mut names = BTreeSet::new();
        for environment in environments.flatten() {
            names.extend(BASIC_VARIABLES);
            for (name, variable) in &environment.0 {
                if matches!(variable, Variable::Kept) {
                    names.insert(name.as_str());
                }
            }
        }
        names
    }
}
