//! Turns a permission request into what a person is asked, and their approval into the tool's arguments.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use tempfile::{NamedTempFile, TempPath};

use super::assistant::Assistant;
use super::edits::Edits;
use super::event::{HookEvent, invalid};
use super::places::{likely_paths, readings};
use crate::model::tool_call::{DIFF_ARTIFACT, PATCH_TOOL, PLAN_TOOL, QUESTION_TOOL};
use crate::model::{
    Ask, AskedFile, Lease, PermissionRequest, Refusal, Result, ToolCall, limits, text,
};

/// Longer than a gate's title can be, so that it is the engine that shows where it was cut.
const TITLE_BYTES: usize = 8 << 10;
const FOLDER_IN_DOUBT: &str = "Codex may start these paths from another folder.";

pub struct Question {
    pub ask: Ask,
    pub edits: Edits,
    /// The artifact's bytes, until the source has its own copy.
    pub artifact: Option<TempPath>,
}

impl Question {
    /// `why_again` says why an earlier question about the same call no longer stands.
    pub fn new(assistant: Assistant, event: &HookEvent, why_again: Option<String>) -> Result<Self> {
        let Some(cwd) = event.cwd.as_ref().filter(|cwd| cwd.is_absolute()) else {
            return Err(invalid("its `cwd` is not a whole path"));
        };
        if event.tool_name.is_empty() || !event.tool_input.is_object() {
            return Err(invalid("it lacks `tool_name` or `tool_input`"));
        }
        limits::check_value("the tool's input", &event.tool_input)?;
        let call = event.tool_call();
        let cwd = folder_of(&call, assistant, cwd);
        let project = project_root(&cwd);
        let edits = Edits::of(&call, &cwd, project)?;

        let mut request = PermissionRequest {
            tool: call.tool.clone(),
            cwd: cwd.display().to_string(),
            project: project.display().to_string(),
            conversation: event.session_id.clone(),
            files: Vec::new(),
            notes: why_again.into_iter().chain(edits.notes.clone()).collect(),
        };
        add_files(&mut request, &call, &edits, &cwd);
        if let Some(subagent) = event.agent_type.as_ref().or(event.agent_id.as_ref()) {
            request
                .notes
                .push(format!("The subagent {subagent} asks this."));
        }
        let mut ask = Ask {
            title: text::head(&title(&call, &edits, project), TITLE_BYTES).into(),
            dir: cwd.clone(),
            with: Some(event.tool_input.clone()),
            answer: (assistant == Assistant::Claude)
                .then(|| form(&call))
                .flatten(),
            lease: Some(Lease::Process),
            request: Some(request),
            ..Ask::default()
        };
        let artifact = match plan(&call) {
            Some(plan) => Some(attach(&mut ask, "plan.md", plan)?),
            None if edits.diff.is_empty() => None,
            None => Some(attach(&mut ask, DIFF_ARTIFACT, &edits.diff)?),
        };
        Ok(Self {
            ask,
            edits,
            artifact,
        })
    }
}

/// Gemini's shell tool can name another folder to run in.
fn folder_of(call: &ToolCall, assistant: Assistant, cwd: &Path) -> PathBuf {
    let folder = match call.input["dir_path"].as_str() {
        Some(other) if assistant == Assistant::Gemini && call.is_for_shell() => cwd.join(other),
        _ => cwd.into(),
    };
    folder.canonicalize().unwrap_or(folder)
}

/// The root of the repository around `folder`, or else `folder` itself. A home folder that is kept
/// in git does not count, or a rule for one project would cover them all.
pub fn project_root(folder: &Path) -> &Path {
    let home = std::env::home_dir();
    let mut below_home = folder
        .ancestors()
        .take_while(|above| Some(*above) != home.as_deref());
    below_home
        .find(|above| above.join(".git").exists())
        .unwrap_or(folder)
}

/// A relative path in a patch stays relative, so that no rule for one folder takes it on trust.
fn add_files(request: &mut PermissionRequest, call: &ToolCall, edits: &Edits, cwd: &Path) {
    if edits.files.is_empty() && !call.is_for_shell() {
        let named = likely_paths("", &call.input).into_iter();
        request
            .files
            .extend(named.flat_map(|path| readings(path, cwd)));
    }
    let mut any_in_doubt = false;
    for file in &edits.files {
        if request.tool == PATCH_TOOL && Path::new(&file.written).is_relative() {
            any_in_doubt = true;
            request.files.push(file.written.clone());
        } else {
            request.files.extend(readings(&file.written, cwd));
        }
    }
    request
        .notes
        .extend(any_in_doubt.then(|| FOLDER_IN_DOUBT.into()));
}

fn title(call: &ToolCall, edits: &Edits, project: &Path) -> String {
    let files = edits.files.iter();
    let files: Vec<_> = files
        .map(|file| format!("{} {}", file.verb, file.shown_in(project)))
        .collect();
    let first_question = questions(call).next().map(|(question, _)| question);
    let words = if !files.is_empty() {
        files.join(", ")
    } else if let Some(plan) = plan(call) {
        let heading = plan.lines().find(|line| !line.trim().is_empty());
        format!(
            "Plan: {}",
            heading.unwrap_or_default().trim_start_matches(['#', ' '])
        )
    } else if let Some(question) = first_question {
        question.into()
    } else {
        call.in_one_line()
    };
    text::one_line(&words)
}

fn attach(ask: &mut Ask, name: &str, content: &str) -> Result<TempPath> {
    let write = || {
        let mut file = NamedTempFile::new()?;
        file.write_all(content.as_bytes())?;
        Ok(file.into_temp_path())
    };
    let path = write().map_err(|error| Refusal::io("make a temporary file", &error))?;
    let piped = Some(path.to_path_buf());
    ask.artifacts.push(AskedFile {
        name: name.into(),
        piped,
    });
    Ok(path)
}

fn plan(call: &ToolCall) -> Option<&str> {
    call.input["plan"]
        .as_str()
        .filter(|_| call.tool == PLAN_TOOL)
}

/// Each of Claude Code's questions: its text, and the whole of it.
fn questions(call: &ToolCall) -> impl Iterator<Item = (&str, &Value)> {
    let list = call.input["questions"]
        .as_array()
        .filter(|_| call.tool == QUESTION_TOOL);
    let questions = list.into_iter().flatten();
    questions.filter_map(|question| Some((question["question"].as_str()?, question)))
}

/// A form with a field for each question, named by the question's text as Claude Code's answers are.
fn form(call: &ToolCall) -> Option<Value> {
    let fields: Map<_, _> = questions(call)
        .map(|(text, question)| (text.into(), field(question)))
        .collect();
    let required: Vec<_> = fields.keys().collect();
    let schema = json!({
        "type": "object", "properties": fields, "required": required,
        "additionalProperties": false,
    });
    (!fields.is_empty()).then_some(schema)
}

fn field(question: &Value) -> Value {
    let options = question["options"].as_array().into_iter().flatten();
    let labels: Vec<_> = options
        .filter_map(|option| option["label"].as_str())
        .collect();
    let mut field = if labels.is_empty() {
        json!({"type": "string", "minLength": 1})
    } else if question["multiSelect"] == true {
        json!({"type": "array", "items": {"enum": labels}, "uniqueItems": true, "minItems": 1})
    } else {
        json!({"enum": labels})
    };
    if let Some(header) = question["header"].as_str() {
        field["title"] = header.into();
    }
    field
}

/// Claude Code takes a question as answered, and a plan as approved, only if its arguments come back.
pub fn updated_input(assistant: Assistant, call: &ToolCall, answer: &Value) -> Option<Value> {
    if assistant != Assistant::Claude || ![QUESTION_TOOL, PLAN_TOOL].contains(&call.tool.as_str()) {
        return None;
    }
    let mut input = call.input.clone().into_value();
    if let Some(answers) = answer.as_object() {
        let as_text = |answer: &Value| match answer.as_array() {
            Some(chosen) => Vec::from_iter(chosen.iter().map(text::plain))
                .join(", ")
                .into(),
            None => answer.clone(),
        };
        let answers = answers
            .iter()
            .map(|(question, answer)| (question, as_text(answer)));
        input["answers"] = answers.collect();
    }
    Some(input)
}
