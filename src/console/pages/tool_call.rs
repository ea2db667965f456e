//! A tool call that waits for permission: a command with its folder, an edit as a diff, a plan as
//! Markdown, and any other arguments as a tree.

use serde_json::Value;

use super::{MAX_VALUE_LINES, beside_label, heading};
use crate::console::text::tree::{is_nothing, tree};
use crate::console::text::{Line, diff, markdown, syntax};
use crate::console::theme::Tone;
use crate::model::tool_call::{PATCH_TOOL, PLAN_TOOL, QUESTION_TOOL};
use crate::model::{Gate, ToolCall, text};

/// A longer command is not coloured, since that is slow.
const COLOURED_BYTES: usize = 8 << 10;
/// How many lines of a diff, a plan or the arguments a dialog repeats.
const DIALOG_LINES: usize = 8;

/// A call, split into the parts that are each shown in their own way.
struct Parts<'a> {
    command: Option<&'a str>,
    /// The diff, the plan or the questions.
    body: Vec<Line>,
    /// Codex's own text, which is shown as well as the diff, since the diff's folder may be wrong.
    patch: Option<&'a str>,
    other_arguments: Value,
}

impl<'a> Parts<'a> {
    /// `change` is the diff that the assistant's hook made, if it could.
    fn of(call: &'a ToolCall, change: Option<&str>, indent: usize) -> Self {
        let input = &*call.input;
        let patch = input["command"]
            .as_str()
            .filter(|_| call.tool == PATCH_TOOL);
        let replacement = input["old_string"]
            .as_str()
            .zip(input["new_string"].as_str());
        let plan = input["plan"].as_str().filter(|_| call.tool == PLAN_TOOL);
        let questions = input["questions"]
            .as_array()
            .filter(|_| call.tool == QUESTION_TOOL);
        let (body, shown): (Vec<_>, &[&str]) = if let Some(change) = change {
            (
                diff::coloured(change, indent).collect(),
                call.arguments_in_diff(),
            )
        } else if let Some((old, new)) = replacement {
            let change = text::diff(&format!("{old}\n"), &format!("{new}\n"));
            (
                diff::coloured(&change, indent).collect(),
                &["old_string", "new_string"],
            )
        } else if let Some(plan) = plan {
            (indented(markdown::render(plan), indent), &["plan"])
        } else if let Some(questions) = questions {
            (
                indented(questions.iter().flat_map(question), indent),
                &["questions"],
            )
        } else {
            (Vec::new(), &[])
        };
        let mut other_arguments = input.clone();
        if let Some(arguments) = other_arguments.as_object_mut() {
            let is_command = |name: &str, value: &Value| name == "command" && value.is_string();
            arguments
                .retain(|name, value| !shown.contains(&name.as_str()) && !is_command(name, value));
        }
        Self {
            command: call.command(),
            body,
            patch,
            other_arguments,
        }
    }
}

/// For the Overview tab. It colours the command, so never call it from the main loop.
pub fn add_in_full(out: &mut Vec<Line>, call: &ToolCall, change: Option<&str>) {
    let parts = Parts::of(call, change, 2);
    heading(out, &call.tool);
    if let (Some(title), Some(cwd)) = (out.last_mut(), &call.cwd) {
        title.push(&format!("  in {cwd}"), Tone::Muted);
    }
    out.extend(indented(description(call), 2));
    if let Some(command) = parts.command {
        out.extend(with_prompt(coloured(command), 2));
    }
    out.extend(parts.body);
    if !is_nothing(&parts.other_arguments) {
        out.extend(tree(&parts.other_arguments, 2, MAX_VALUE_LINES));
    }
    if let Some(patch) = parts.patch {
        heading(out, "The patch as it was sent");
        out.extend(diff::coloured(patch, 2));
    }
}

/// For a dialog. A command is always there in full, unless the title already has all of it.
pub fn in_brief(gate: &Gate, call: &ToolCall, change: Option<&str>) -> Vec<Line> {
    let mut parts = Parts::of(call, change, 0);
    let mut out = Vec::new();
    if gate.project.is_none() {
        out.extend(beside_label(
            "tool",
            [Line::new(&call.tool, Tone::Text)]
                .into_iter()
                .chain(description(call)),
        ));
    }
    if let Some(command) = parts.command.filter(|command| *command != gate.title) {
        out.extend(with_prompt(plain(command), 0));
    }
    out.extend(beside_label(
        "in",
        call.cwd.iter().map(|cwd| Line::new(cwd, Tone::Text)),
    ));
    if let Some(patch) = parts.patch.filter(|_| parts.body.is_empty()) {
        parts.body = diff::coloured(patch, 0).collect();
    }
    if parts.body.len() > DIALOG_LINES + 1 {
        let more = parts.body.len() - DIALOG_LINES;
        parts.body.truncate(DIALOG_LINES);
        parts.body.push(Line::new(
            format!("… {more} more lines are in the overview"),
            Tone::Warn,
        ));
    }
    out.extend(parts.body);
    if !is_nothing(&parts.other_arguments) {
        out.extend(beside_label(
            "with",
            tree(&parts.other_arguments, 0, DIALOG_LINES),
        ));
    }
    out
}

fn description(call: &ToolCall) -> impl Iterator<Item = Line> {
    let lines = call.description.iter().flat_map(|text| text.lines());
    lines.map(|line| Line::new(line, Tone::Text))
}

fn question(question: &Value) -> Vec<Line> {
    let mut lines = vec![Line::new(text::plain(&question["question"]), Tone::Strong)];
    for option in question["options"].as_array().into_iter().flatten() {
        let about = option["description"].as_str().unwrap_or_default();
        let label = Line::new("• ", Tone::Muted)
            .hang()
            .with(text::plain(&option["label"]), Tone::Label);
        lines.push(label.with(format!("  {about}"), Tone::Text));
    }
    lines
}

/// Only a line feed ends a line of a script, so any other control character is shown as a mark.
fn plain(command: &str) -> Vec<Line> {
    command
        .split('\n')
        .map(|line| Line::new(line, Tone::Code))
        .collect()
}

fn coloured(command: &str) -> Vec<Line> {
    let colour = || syntax::highlight_file("command.sh", "", command.split('\n'));
    let lines = (command.len() <= COLOURED_BYTES).then(colour).flatten();
    lines.unwrap_or_else(|| plain(command))
}

fn with_prompt(lines: Vec<Line>, indent: usize) -> impl Iterator<Item = Line> {
    lines.into_iter().enumerate().map(move |(index, line)| {
        let prompt = if index == 0 { "$ " } else { "> " };
        Line::indent(indent)
            .with(prompt, Tone::Muted)
            .hang()
            .then(line)
    })
}

fn indented(lines: impl IntoIterator<Item = Line>, indent: usize) -> Vec<Line> {
    lines
        .into_iter()
        .map(|line| Line::indent(indent).before(line))
        .collect()
}
