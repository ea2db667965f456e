//! `holdpoint check`.

use std::path::PathBuf;

use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::{Context, Exit, output};
use crate::files;
use crate::model::{Code, Problem, Result, text};

pub fn check(context: &Context, files: &[PathBuf]) -> Result<Exit> {
    let (mut problems, mut first) = (Vec::new(), None);
    for file in files {
        let refusal = match context.local.engine.load(file, &[]) {
            Ok(_) if context.flags.json => continue,
            Ok(workflow) => {
                output::line(&format!("{}: ok, {}", file.display(), text::count(workflow.steps.len(), "step")));
                continue;
            }
            Err(refusal) if refusal.code == Code::InvalidWorkflow => refusal,
            Err(refusal) => return Err(refusal),
        };
        let source = files::read_text(file)?;
        let lines: Vec<_> = source.trim_start_matches('\u{feff}').lines().collect();
        for problem in &refusal.problems {
            let mut entry = json!(problem);
            entry["file"] = file.to_string_lossy().into();
            problems.push(entry);
            if !context.flags.json {
                output::note(&format!("{}:{}", file.display(), in_place(problem, &lines)));
            }
        }
        first.get_or_insert(refusal);
    }
    if context.flags.json {
        let mut report = json!({"problems": problems});
        if let Some(refusal) = &first {
            report["error"] = json!(refusal);
        }
        output::json(&report);
    }
    Ok(if first.is_some() { Exit::Failed } else { Exit::Done })
}

/// The problem, then its line with a caret under the column.
fn in_place(problem: &Problem, lines: &[&str]) -> String {
    let (line, column) = (problem.line.unwrap_or(1), problem.column.unwrap_or(1));
    let source = lines.get(line as usize - 1).copied().unwrap_or_default();
    let before: String = source.chars().take(column as usize - 1).collect();
    let caret = " ".repeat(text::clean(&before).width().min(200));
    format!("{line}:{column}: {}\n{line:>5} | {}\n      | {caret}^", problem.message, text::cut(source, 200))
}
