//! A tool call that waits for a person's permission.
//!
//! Doc comments on these types are published, as descriptions in the API's schemas.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LazyValue, text};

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
    /// The files that it would change. A path is relative if its folder is in doubt.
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

    /// The one file that its arguments name.
    pub fn file(&self) -> Option<&str> {
        let file = self.input["file_path"].as_str();
        file.or(self.input["notebook_path"].as_str())
    }

    /// Its arguments on one line, for a title or a transcript.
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
