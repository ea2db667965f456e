//! The `claude-cli` provider: runs the `claude` program, with no tools and in an empty folder.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::fs::{Access, access};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::claude_output::OutputReader;
use super::error::{AgentError, ClaudeError, SetupError};
use super::profile::Profile;
use super::question::Question;
use super::secret::{self, Secret};
use super::tools::{self, REJECT, SUBMIT, Verdict};
use super::transcript::Transcript;
use super::wire::{MAX_STREAM_BYTES, as_text};

const FLAGS: &[&str] = &[
    "-p",
    "--output-format",
    "stream-json",
    "--verbose",
    "--include-partial-messages",
    "--tools",
    "",
    "--strict-mcp-config",
    "--safe-mode",
    "--disable-slash-commands",
    "--no-session-persistence",
];
const HOW_TO_REPLY: &str = "Reply with structured output: the action submit_answer with your \
                            `answer`, or, if what is asked should not go ahead, \
                            the action reject with a `reason`.";
const API_KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";
/// The program may take a key from any of these, and might then repeat it in an error.
const KEY_VARIABLES: [&str; 3] = [
    API_KEY_VARIABLE,
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
];
const MAX_STDERR_BYTES: u64 = 64 << 10;

/// A bare name is looked for on `PATH`. A path is relative to the project.
pub fn find_program(profile: &Profile) -> Result<PathBuf, SetupError> {
    let name = profile.command.as_deref().unwrap_or(Path::new("claude"));
    let is_bare_name = name.components().count() == 1;
    let folders = if is_bare_name {
        let path = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&path).collect()
    } else {
        vec![profile.project.clone()]
    };
    let mut candidates = folders.iter().map(|folder| folder.join(name));
    let found = candidates.find(|path| path.is_absolute() && is_executable(path));
    found.ok_or_else(|| SetupError::NoProgram {
        name: name.into(),
        searched_path: is_bare_name,
    })
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

pub async fn ask(
    profile: &Profile,
    question: &Question,
    transcript: &Transcript,
    group: i32,
) -> Result<Verdict, AgentError> {
    // In any other folder, it would load that folder's instructions.
    let empty_folder = tempfile::tempdir().map_err(ClaudeError::NoFolder)?;
    let mut command = build_command(profile, question)?;
    command
        .current_dir(empty_folder.path())
        .process_group(group)
        .kill_on_drop(true);

    let mut keys: Vec<_> = KEY_VARIABLES
        .iter()
        .filter_map(|variable| Secret::from_env(variable).ok())
        .collect();
    if let Some(key) = profile.api_key()? {
        command.env(API_KEY_VARIABLE, key.reveal());
        keys.push(key);
    }

    let mut child = command.spawn().map_err(ClaudeError::CannotStart)?;
    let output = read_output(&mut child, &question.prompt, profile, transcript, &keys).await?;
    to_verdict(question, output)
}

fn build_command(profile: &Profile, question: &Question) -> Result<Command, SetupError> {
    // The program is given no tools, so one output schema stands in for both of ours.
    let properties = json!({
        "action": {"enum": [SUBMIT, REJECT]},
        "answer": tools::embedded_answer_schema(&question.gate, "/properties/answer"),
        "reason": {"type": "string"},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["action"]});
    let mut command = Command::new(find_program(profile)?);
    command
        .args(FLAGS)
        .args(["--system-prompt", &profile.system_prompt(HOW_TO_REPLY)])
        .args(["--json-schema", &schema.to_string()])
        .args(["--max-turns", &profile.max_iterations.to_string()]);
    if let Some(model) = &profile.model {
        command.args(["--model", model]);
    }
    if let Some(budget) = profile.max_budget_usd {
        command.args(["--max-budget-usd", &budget.to_string()]);
    }
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Ok(command)
}

/// Sends the prompt, and reads what the program prints until its structured output comes.
async fn read_output(
    child: &mut Child,
    prompt: &str,
    profile: &Profile,
    transcript: &Transcript,
    keys: &[Secret],
) -> Result<Value, AgentError> {
    let mut stdin = child.stdin.take().ok_or(ClaudeError::NoPipes)?;
    let stdout = child.stdout.take().ok_or(ClaudeError::NoPipes)?;
    let stderr = child.stderr.take().ok_or(ClaudeError::NoPipes)?;
    // Each pipe gets its own task, so that a full one cannot block the others.
    let prompt = prompt.to_owned();
    tokio::spawn(async move { stdin.write_all(prompt.as_bytes()).await });
    let stderr_task = tokio::spawn(read_start(stderr));

    let stall_timeout = profile.stall_timeout();
    let stalled = |_| AgentError::Stalled(stall_timeout);
    let mut reader = OutputReader::new(profile, transcript, keys);
    let mut lines = BufReader::new(stdout.take(MAX_STREAM_BYTES as u64)).split(b'\n');
    loop {
        let next = timeout(stall_timeout, lines.next_segment()).await;
        let Ok(Some(line)) = next.map_err(stalled)? else {
            break;
        };
        if let Some(output) = reader.read_line(&line)? {
            return Ok(output);
        }
    }

    // There was no result. Close its output in case it is still writing, and find out why.
    drop(lines);
    let explain = async {
        let status = match child.wait().await {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        let stderr = stderr_task.await.unwrap_or_default();
        let stderr = secret::quote_error(&stderr, keys);
        ClaudeError::NoResult { status, stderr }
    };
    let error = timeout(stall_timeout, explain).await.map_err(stalled)?;
    Err(error.into())
}

/// Returns the start of what comes through the pipe. The rest is read and thrown away, so that the
/// writer never blocks.
async fn read_start(mut pipe: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    let mut start = (&mut pipe).take(MAX_STDERR_BYTES);
    if start.read_to_end(&mut bytes).await.is_ok() {
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn to_verdict(question: &Question, mut output: Value) -> Result<Verdict, AgentError> {
    let answer = output.get_mut("answer").map(Value::take);
    let checked = match (as_text(&output["action"]), answer) {
        (SUBMIT, Some(answer)) => tools::check_answer(&question.gate, answer),
        (REJECT, None | Some(Value::Null)) => tools::check_rejection(output["reason"].as_str()),
        (REJECT, Some(_)) => return Err(ClaudeError::AnswerAndRejection.into()),
        _ => return Err(ClaudeError::NoVerdict.into()),
    };
    checked.map_err(AgentError::InvalidCall)
}
