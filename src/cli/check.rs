//! `holdpoint check`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{Context, Exit, output};
use crate::files;
use crate::model::{Problem, Result, text};
use crate::workflow::Report;

pub fn check(context: &Context, files: &[PathBuf]) -> Result<Exit> {
    let (mut problems, mut warnings) = (Vec::new(), Vec::new());
    let mut first_refusal = None;
    for file in files {
        let report = context.local.engine.check(file)?;
        let refusal = report.refusal(file);
        let faults = refusal
            .as_ref()
            .map_or(&[][..], |refusal| &refusal.problems);
        problems.extend(faults.iter().map(|problem| as_json(file, problem)));
        warnings.extend(report.warnings.iter().map(|warning| as_json(file, warning)));
        if !context.flags.json {
            print(file, faults, &report)?;
        }
        first_refusal = first_refusal.or(refusal);
    }
    if context.flags.json {
        let mut report = json!({"problems": problems, "warnings": warnings});
        if let Some(refusal) = &first_refusal {
            report["error"] = json!(refusal);
        }
        output::json(&report);
    }
    Ok(if first_refusal.is_some() {
        Exit::Failed
    } else {
        Exit::Done
    })
}

fn as_json(file: &Path, problem: &Problem) -> Value {
    let mut entry = json!(problem);
    entry["file"] = file.to_string_lossy().into();
    entry
}

fn print(file: &Path, faults: &[Problem], report: &Report) -> Result<()> {
    let source = files::read_text(file)?;
    let lines: Vec<_> = source.trim_start_matches('\u{feff}').lines().collect();
    for (label, problems) in [("", faults), ("warning: ", &report.warnings)] {
        for problem in problems {
            output::note(&format!(
                "{}:{}",
                file.display(),
                in_place(label, problem, &lines)
            ));
        }
    }
    if faults.is_empty() {
        let steps = text::count(report.workflow.steps.len(), "step");
        let warnings = match report.warnings.len() {
            0 => String::new(),
            some => format!(", {}", text::count(some, "warning")),
        };
        output::line(&format!("{}: ok, {steps}{warnings}", file.display()));
    }
    Ok(())
}

/// The problem, then its line with a caret under the column.
fn in_place(label: &str, problem: &Problem, lines: &[&str]) -> String {
    let (line, column) = (problem.line.unwrap_or(1), problem.column.unwrap_or(1));
    let source = lines.get(line as usize - 1).copied().unwrap_or_default();
    let before: String = source.chars().take(column as usize - 1).collect();
    let caret = " ".repeat(text::clean(&before).width().min(200));
    format!(
        "{line}:{column}: {label}{}\n{line:>5} | {}\n      | {caret}^",
        problem.message,
        text::cut(source, 200)
    )
}
