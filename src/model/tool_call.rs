//! A tool call that waits for a person's permission.
//!
//! Doc comments on these types are published, as descriptions in the API's schemas.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LazyValue, text};
use serde_json::Value;

/// The name of the artifact that shows what an edit would change.
pub const DIFF_ARTIFACT: &str = "change.diff";
/// Codex sends a patch as the `command` of this tool.
pub const PATCH_TOOL: &str = "apply_patch";
/// Claude Code's tool for having a plan approved.
pub const PLAN_TOOL: &str = "ExitPlanMode";
/// Claude Code's tool for putting questions to a person.
pub const QUESTION_TOOL: &str = "AskUserQuestion";
/// The assistants' tools whose `command` is given to a shell.
const SHELL_TOOLS: [&str; 2] = ["Bash", "run_shell_command"];
/// The arguments of those tools that give a command no more power.
const ORDINARY_SHELL_ARGUMENTS: [&str; 6] = [
    "command",
    "description",
    "dir_path",
    "timeout",
    "run_in_background",
    "is_background",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub tool: String,
    /// The tool's arguments.
    pub input: LazyValue,
    /// The folder that it would run in, where that is known.
    pub cwd: Option<String>,
    /// What the workflow's author says about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// What makes an ask a coding assistant's permission request. The tool's arguments are the ask's inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PermissionRequest {
    pub tool: String,
    /// The folder that the tool would run in.
    pub cwd: String,
    /// The root of the repository around that folder, or else the folder itself.
    pub project: String,
    /// The assistant's id for the conversation.
    pub conversation: String,
    /// The files that it would change, or that its arguments seem to name. A path is relative if its folder is in doubt.
    #[serde(default)]
    pub files: Vec<String>,
    /// What an approver should know.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl ToolCall {
    /// Any tool's `command` is shown as one. Rules go by [`ToolCall::shell_command`].
    pub fn command(&self) -> Option<&str> {
        let command = self.input["command"].as_str();
        command.filter(|_| self.tool != PATCH_TOOL)
    }

    /// The text that a shell would run, if this is one of the assistants' shell tools.
    pub fn shell_command(&self) -> Option<&str> {
        self.command().filter(|_| self.is_for_shell())
    }

    pub fn is_for_shell(&self) -> bool {
        SHELL_TOOLS.contains(&self.tool.as_str())
    }

    /// A shell tool's other arguments that are switched on, such as one that leaves the sandbox.
    pub fn unusual_shell_arguments(&self) -> Value {
        let arguments = self.input.as_object().into_iter().flatten();
        let unusual = arguments.filter(|(name, value)| {
            !ORDINARY_SHELL_ARGUMENTS.contains(&name.as_str())
                && !value.is_null()
                && **value != false
        });
        unusual.map(|(name, value)| (name, value.clone())).collect()
    }

    /// The one file that its arguments name.
    pub fn file(&self) -> Option<&str> {
        let name = if self.tool == "NotebookEdit" {
            "notebook_path"
        } else {
            "file_path"
        };
        self.input[name].as_str()
    }

    /// The arguments that a diff of this call stands for. Any others must be shown beside it.
    pub fn arguments_in_diff(&self) -> &'static [&'static str] {
        match self.tool.as_str() {
            "Write" | "write_file" => &["file_path", "content"],
            "Edit" | "replace" => &["file_path", "old_string", "new_string"],
            "MultiEdit" => &["file_path", "edits"],
            _ => &[],
        }
    }

    /// The call on one line, with no argument left out that changes what it does.
    pub fn in_one_line(&self) -> String {
        let is_lone_argument = self.input.as_object().is_some_and(|all| all.len() == 1);
        let words = match (
            self.shell_command(),
            text::pairs(&self.unusual_shell_arguments()),
        ) {
            (Some(command), unusual) if unusual.is_empty() => command.trim().into(),
            (Some(command), unusual) => format!("({unusual}) {}", command.trim()),
            _ if is_lone_argument => format!("{} {}", self.tool, self.brief_arguments()),
            _ => format!("{} {}", self.tool, text::pairs(&self.input)),
        };
        text::one_line(&words)
    }

    /// Its chief argument on one line, or else all of them.
    pub fn brief_arguments(&self) -> String {
        match self.command().or(self.file()) {
            Some(subject) => text::one_line(subject),
            None => text::one_line(&text::pairs(&self.input)),
        }
    }
}

impl PermissionRequest {
    pub fn tool_call(&self, input: LazyValue) -> ToolCall {
        ToolCall {
            tool: self.tool.clone(),
            input,
            cwd: Some(self.cwd.clone()),
            description: None,
        }
    }
}

/// What lists show in their workflow column: for a permission request, the name of its project.
pub fn workflow_or_project<'a>(workflow: &'a str, project: Option<&'a str>) -> &'a str {
    project.map_or(workflow, project_name)
}

/// The last part of a project's path.
pub fn project_name(project: &str) -> &str {
    let name = Path::new(project).file_name();
    name.and_then(|name| name.to_str()).unwrap_or(project)
}
