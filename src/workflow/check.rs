//! Reads a workflow file and finds everything wrong with it.

use std::path::Path;

use super::reader::{Field, Reader};
use super::{Workflow, steps, triggers, yaml};
use crate::files;
use crate::model::policy::Roles;
use crate::model::{Code, Problem, Refusal, Result, limits};

/// `authors` are those whom `exclude_author` would leave out of this run.
pub fn load(file: &Path, roles: &Roles, authors: &[String]) -> Result<Workflow> {
    let text = files::read_text(file)?;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    check(&text, &stem, roles, authors).map_err(|problems| {
        let lines = problems.iter().map(|problem| {
            let (line, column) = (problem.line.unwrap_or(1), problem.column.unwrap_or(1));
            format!("{}:{line}:{column}: {}", file.display(), problem.message)
        });
        let message = lines.collect::<Vec<_>>().join("\n");
        let hint = "Correct the file; `holdpoint check FILE` shows each problem in place.";
        Refusal::new(Code::InvalidWorkflow, message, hint).with_problems(problems)
    })
}

/// `stem` names a workflow that gives no `name`.
fn check(text: &str, stem: &str, roles: &Roles, authors: &[String]) -> Result<Workflow, Vec<Problem>> {
    let (value, places) = yaml::parse(text).map_err(|problem| vec![problem])?;
    let root = Field { at: String::new(), value: &value };
    let mut reader = Reader::new(places);
    if let Err(refusal) = limits::check_value("this workflow", &value) {
        reader.fault(&root, refusal.message);
        return Err(reader.problems);
    }
    reader.keys(&root, &["name", "description", "params", "pins", "triggers", "steps", "output"]);
    let workflow = Workflow {
        name: reader.text(&root.get("name")).unwrap_or_else(|| stem.into()),
        params: reader.schema(&root.get("params")),
        pins: reader.texts(&root.get("pins")),
        steps: steps::read(&mut reader, &root.get("steps")),
        output: reader.templates(&root.get("output")),
        roles: roles.clone(),
        literal: false,
        triggers: triggers::read(&mut reader, &root.get("triggers")),
    };
    for problem in workflow.policy_problems(authors) {
        reader.report(problem);
    }
    reader.problems.sort_by_key(|problem| (problem.line, problem.column));
    if reader.problems.is_empty() { Ok(workflow) } else { Err(reader.problems) }
}
