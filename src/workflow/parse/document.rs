//! Reads the top level of a workflow file.

use super::field::Field;
use super::reader::Reader;
use super::{shell, steps, triggers, variables, yaml};
use crate::model::policy::Roles;
use crate::model::{Problem, limits};
use crate::workflow::definition::Workflow;

const KEYS: &[&str] = &[
    "name",
    "description",
    "params",
    "pins",
    "shell",
    "triggers",
    "steps",
    "output",
];

/// A workflow, and everything that is wrong with its file.
#[derive(Default)]
pub struct Report {
    /// Must not be run if there are `errors`.
    pub workflow: Workflow,
    pub(in crate::workflow) errors: Vec<Problem>,
    /// Template variables that cannot exist. They fail `check`, but `run` only warns of them.
    pub(in crate::workflow) unknown_variables: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl Report {
    fn unreadable(error: Problem) -> Self {
        Self {
            errors: vec![error],
            ..Self::default()
        }
    }
}

pub fn workflow(text: &str, default_name: &str, roles: &Roles, authors: &[String]) -> Report {
    let (value, source_map) = match yaml::parse(text) {
        Ok(parsed) => parsed,
        Err(problem) => return Report::unreadable(problem),
    };
    if let Err(refusal) = limits::check_value("this workflow", &value) {
        return Report::unreadable(source_map.locate(Problem::new("", refusal.message)));
    }
    let root = Field::root(&value);
    let mut reader = Reader::new(source_map);
    reader.check_keys(&root, KEYS);
    let shell = shell::read(&mut reader, &root.get("shell"));
    let name = reader.text(&root.get("name"));
    let workflow = Workflow {
        name: name.unwrap_or_else(|| default_name.into()),
        params: reader.schema(&root.get("params")),
        pins: reader.text_list(&root.get("pins")),
        steps: steps::read(&mut reader, &root.get("steps"), shell.as_deref()),
        output: reader.value_with_templates(&root.get("output")),
        roles: roles.clone(),
        ..Workflow::default()
    };
    // They are only checked here. A server reads them through `Header`.
    triggers::read(&mut reader, &root.get("triggers"));
    for problem in workflow.policy_problems(authors) {
        reader.add_error(problem);
    }
    let unknown_variables = variables::check(&mut reader, &workflow);
    Report {
        workflow,
        errors: reader.errors,
        unknown_variables,
        warnings: reader.warnings,
    }
}
