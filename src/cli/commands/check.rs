//! `holdpoint check`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::files;
use crate::model::{Problem, Result, text};
use crate::workflow::Report;

/// How much of a line is quoted under a problem, in terminal cells.
const QUOTE_WIDTH: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let mut all_problems = Vec::new();
    let mut all_warnings = Vec::new();
    let mut first_refusal = None;
    for file in &args.files {
        let report = context.local.engine.check(file)?;
        let refusal = report.refusal(file);
        let problems = match &refusal {
            Some(refusal) => refusal.problems.as_slice(),
            None => &[],
        };
        all_problems.extend(problems.iter().map(|problem| to_json(file, problem)));
        all_warnings.extend(report.warnings.iter().map(|warning| to_json(file, warning)));
        if !context.flags.json {
            print(file, problems, &report)?;
        }
        first_refusal = first_refusal.or(refusal);
    }
    if context.flags.json {
        let mut summary = json!({"problems": all_problems, "warnings": all_warnings});
        if let Some(refusal) = &first_refusal {
            summary["error"] = json!(refusal);
        }
        output::json(&summary);
    }
    Ok(Exit::failed_if(first_refusal.is_some()))
}

fn to_json(file: &Path, problem: &Problem) -> Value {
    let mut entry = json!(problem);
    entry["file"] = file.to_string_lossy().into();
    entry
}

fn print(file: &Path, problems: &[Problem], report: &Report) -> Result<()> {
    let source = files::read_text(file)?;
    let lines: Vec<_> = source.trim_start_matches('\u{feff}').lines().collect();
    for problem in problems {
        print_problem(file, &lines, "", problem);
    }
    for warning in &report.warnings {
        print_problem(file, &lines, "warning: ", warning);
    }
    if problems.is_empty() {
        let mut counts = vec![text::count(report.workflow.steps.len(), "step")];
        if !report.warnings.is_empty() {
            counts.push(text::count(report.warnings.len(), "warning"));
        }
        output::line(&format!("{}: ok, {}", file.display(), counts.join(", ")));
    }
    Ok(())
}

/// Prints the problem, then its line of the file with a caret under its column.
fn print_problem(file: &Path, lines: &[&str], label: &str, problem: &Problem) {
    let line = problem.line.unwrap_or(1);
    let column = problem.column.unwrap_or(1);
    let source = lines.get(line as usize - 1).copied().unwrap_or_default();
    let before_column: String = source.chars().take(column as usize - 1).collect();
    let indent = text::clean(&before_column).width().min(QUOTE_WIDTH);

    let place = format!("{}:{line}:{column}", file.display());
    let quote = format!("{line:>5} | {}", text::truncate(source, QUOTE_WIDTH));
    let caret = format!("      | {}^", " ".repeat(indent));
    let message = &problem.message;
    output::note(&format!("{place}: {label}{message}\n{quote}\n{caret}"));
}
