//! Reads a workflow file and finds everything wrong with it.

use std::path::Path;

use super::reader::{Field, Reader};
use super::{Workflow, names, shell, steps, triggers, yaml};
use crate::files;
use crate::model::policy::Roles;
use crate::model::{Code, Problem, Refusal, Result, limits};

#[derive(Default)]
pub struct Report {
    /// Not fit to run if there are `faults`.
    pub workflow: Workflow,
    faults: Vec<Problem>,
    /// Names that cannot exist. They fail `check`, but a run only warns of them.
    wrong_names: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl Report {
    /// What fails `check`, as a refusal.
    pub fn refusal(&self, file: &Path) -> Option<Refusal> {
        refuse(file, in_file_order(&self.faults, &self.wrong_names))
    }
}

/// A workflow that is fit to run. `authors` are those whom `exclude_author` would leave out of this run.
pub fn load(file: &Path, roles: &Roles, authors: &[String]) -> Result<Workflow> {
    let report = check(file, roles, authors)?;
    if let Some(refusal) = refuse(file, in_file_order(&report.faults, &[])) {
        return Err(refusal);
    }
    // By its name alone, since a server's paths mean nothing to its callers.
    let name = Path::new(file.file_name().unwrap_or_default());
    let warnings = in_file_order(&report.wrong_names, &report.warnings);
    Ok(Workflow {
        warnings: warnings
            .iter()
            .map(|warning| placed(name, warning))
            .collect(),
        ..report.workflow
    })
}

/// Fails only if the file cannot be read.
pub fn check(file: &Path, roles: &Roles, authors: &[String]) -> Result<Report> {
    let (value, places) = match yaml::parse(&files::read_text(file)?) {
        Ok(parsed) => parsed,
        Err(problem) => {
            return Ok(Report {
                faults: vec![problem],
                ..Report::default()
            });
        }
    };
    let root = Field {
        at: String::new(),
        value: &value,
    };
    let mut reader = Reader::new(places);
    if let Err(refusal) = limits::check_value("this workflow", &value) {
        reader.fault(&root, refusal.message);
        return Ok(Report {
            faults: reader.problems,
            ..Report::default()
        });
    }
    reader.keys(
        &root,
        &[
            "name",
            "description",
            "params",
            "pins",
            "shell",
            "triggers",
            "steps",
            "output",
        ],
    );
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let shell = shell::read(&mut reader, &root.get("shell"));
    let workflow = Workflow {
        name: reader
            .text(&root.get("name"))
            .unwrap_or_else(|| stem.into()),
        params: reader.schema(&root.get("params")),
        pins: reader.texts(&root.get("pins")),
        steps: steps::read(&mut reader, &root.get("steps"), shell),
        output: reader.templates(&root.get("output")),
        roles: roles.clone(),
        triggers: triggers::read(&mut reader, &root.get("triggers")),
        ..Workflow::default()
    };
    for problem in workflow.policy_problems(authors) {
        reader.report(problem);
    }
    let wrong_names = names::check(&mut reader, &workflow);
    Ok(Report {
        workflow,
        faults: reader.problems,
        wrong_names,
        warnings: in_file_order(&reader.warnings, &[]),
    })
}

fn in_file_order(some: &[Problem], more: &[Problem]) -> Vec<Problem> {
    let mut all = [some, more].concat();
    all.sort_by_key(|problem| (problem.line, problem.column));
    all
}

fn refuse(file: &Path, problems: Vec<Problem>) -> Option<Refusal> {
    let lines: Vec<_> = problems
        .iter()
        .map(|problem| placed(file, problem))
        .collect();
    let hint = "Correct the file; `holdpoint check FILE` shows each problem in place.";
    (!lines.is_empty()).then(|| {
        Refusal::new(Code::InvalidWorkflow, lines.join("\n"), hint).with_problems(problems)
    })
}

fn placed(file: &Path, problem: &Problem) -> String {
    format!(
        "{}:{}:{}: {}",
        file.display(),
        problem.line.unwrap_or(1),
        problem.column.unwrap_or(1),
        problem.message
    )
}
