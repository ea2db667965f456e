//! Reads a workflow file, and reports everything that is wrong with it.

use std::path::{Path, PathBuf};

use super::definition::Workflow;
use super::parse::{self, Report};
use super::template;
use crate::files;
use crate::model::policy::Roles;
use crate::model::{Code, Problem, Refusal, Result, limits};

const DEEPEST_CALL: usize = 16;
const MOST_CALLS: usize = 1_000;

impl Report {
    pub fn can_run(&self) -> bool {
        self.errors.is_empty()
    }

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
    let report = Loader::new(roles, authors).read(file)?;
    if !report.can_run() {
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
    let mut report = Loader::new(roles, authors).read(file)?;
    report.warnings.extend(report.advice.take());
    report.warnings = in_file_order(report.warnings);
    Ok(report)
}

/// Reads a workflow file, and those that it calls.
struct Loader<'a> {
    roles: &'a Roles,
    authors: &'a [String],
    /// The real paths of the files that are being read, the outermost first.
    chain: Vec<PathBuf>,
    /// A file that is called twice counts twice, since its steps are copied in twice.
    called_bytes: usize,
    calls: usize,
}

impl<'a> Loader<'a> {
    fn new(roles: &'a Roles, authors: &'a [String]) -> Self {
        Self {
            roles,
            authors,
            chain: Vec::new(),
            called_bytes: 0,
            calls: 0,
        }
    }

    fn read(&mut self, file: &Path) -> Result<Report> {
        Ok(self.parse(file, &files::read_text(file)?))
    }

    fn parse(&mut self, file: &Path, text: &str) -> Report {
        let default_name = file.file_stem().unwrap_or_default().to_string_lossy();
        let folder = file.parent().unwrap_or(file);
        let (roles, authors) = (self.roles, self.authors);
        self.chain.push(file.canonicalize().unwrap_or(file.into()));
        let mut read_called = |name: &str| self.read_called(&folder.join(name), name);
        let report = parse::workflow(text, &default_name, roles, authors, &mut read_called);
        self.chain.pop();
        report
    }

    fn read_called(&mut self, file: &Path, name: &str) -> Result<Report, Problem> {
        let refuse = |message: String| Err(Problem::new("", message));
        if name.trim().is_empty() || template::is_template(name) {
            return refuse("`call` needs the path of a workflow file, with no template".into());
        }
        let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) else {
            return refuse(format!(
                "there is no file `{name}`; a called file is found from its caller's folder"
            ));
        };
        if self.chain.contains(&real) {
            return refuse(format!(
                "`{name}` would call itself, without end; use `next` for a loop"
            ));
        }
        self.calls += 1;
        let too_large =
            |limit| Problem::too_large("", limits::too_large("what this workflow calls", limit));
        if self.chain.len() > DEEPEST_CALL || self.calls > MOST_CALLS {
            return Err(too_large("1,000 calls, nested 16 deep"));
        }
        let text = files::read_text(file).map_err(|refusal| Problem::new("", refusal.message))?;
        self.called_bytes += text.len();
        if self.called_bytes > limits::VALUE_BYTES {
            return Err(too_large("4 MiB in all"));
        }
        Ok(self.parse(file, &text))
    }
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
    let describe = |problem: &Problem| problem.with_position(file.display());
    problems.iter().map(describe).collect()
}
