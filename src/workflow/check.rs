//! Reads a workflow file, and reports everything that is wrong with it.

use std::path::Path;

use super::definition::Workflow;
use super::parse::{self, Report};
use crate::files;
use crate::model::policy::Roles;
use crate::model::{Code, Problem, Refusal, Result};

impl Report {
    /// The refusal that `holdpoint check` gives, or `None` if the file passes.
    pub fn refusal(&self, file: &Path) -> Option<Refusal> {
        let problems = [self.errors.as_slice(), &self.unknown_variables].concat();
        (!problems.is_empty()).then(|| invalid_workflow(file, problems))
    }
}

/// Reads a workflow in order to run it, and refuses one that has errors.
///
/// `authors` are the people whose votes `exclude_author` would not count in this run.
pub fn load(file: &Path, roles: &Roles, authors: &[String]) -> Result<Workflow> {
    let report = check(file, roles, authors)?;
    if !report.errors.is_empty() {
        return Err(invalid_workflow(file, report.errors));
    }
    // Leave the folder out, since a server's paths mean nothing to its callers.
    let file_name = Path::new(file.file_name().unwrap_or_default());
    let warnings = in_file_order([report.unknown_variables, report.warnings].concat());
    Ok(Workflow {
        warnings: with_positions(file_name, &warnings),
        ..report.workflow
    })
}

/// Returns an error only if the file cannot be read. Mistakes inside it go in the report.
pub fn check(file: &Path, roles: &Roles, authors: &[String]) -> Result<Report> {
    let text = files::read_text(file)?;
    let default_name = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut report = parse::workflow(&text, &default_name, roles, authors);
    report.warnings = in_file_order(report.warnings);
    Ok(report)
}

fn in_file_order(mut problems: Vec<Problem>) -> Vec<Problem> {
    problems.sort_by_key(|problem| (problem.line, problem.column));
    problems
}

fn invalid_workflow(file: &Path, problems: Vec<Problem>) -> Refusal {
    let problems = in_file_order(problems);
    let message = with_positions(file, &problems).join("\n");
    let hint = "Correct the file; `holdpoint check FILE` shows each problem in place.";
    let code = if problems.iter().any(|problem| problem.is_too_large) {
        Code::TooLarge
    } else {
        Code::InvalidWorkflow
    };
    Refusal::new(code, message, hint).with_problems(problems)
}

/// Each problem as `FILE:LINE:COLUMN: MESSAGE`.
fn with_positions(file: &Path, problems: &[Problem]) -> Vec<String> {
    let describe = |problem: &Problem| {
        let line = problem.line.unwrap_or(1);
        let column = problem.column.unwrap_or(1);
        format!("{}:{line}:{column}: {}", file.display(), problem.message)
    };
    problems.iter().map(describe).collect()
}
