//! The `claude-cli` provider: the `claude` program, with no tools and an empty folder.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::fs::{Access, access};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use super::anthropic::{self, Anthropic};
use super::http::{STREAM_BYTES, stalled};
use super::question::{self, REJECT, SUBMIT};
use super::reply::{Wire, words};
use super::secret::Secret;
use super::{Outcome, Profile, Question, Transcript, Verdict};
use crate::model::{ChunkKind, Usage, text};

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
const HOW_TO_REPLY: &str = "Reply with structured output: the action submit_answer with your `answer`, \
                            or, if what is asked should not go ahead, the action reject with a `reason`.";
/// The tool through which the program collects structured output. It touches nothing.
const OUTPUT_TOOL: &str = "StructuredOutput";
/// Where the program looks for a key, which it might then repeat in an error.
const KEY_VARIABLES: [&str; 3] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
];
const STDERR_BYTES: u64 = 64 << 10;

pub fn program(profile: &Profile) -> Outcome<PathBuf> {
    let name = profile.command.as_deref().unwrap_or(Path::new("claude"));
    let (folders, place): (Vec<_>, _) = match name.components().count() {
        1 => (
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
            " on PATH",
        ),
        _ => (vec![profile.project.clone()], ""),
    };
    let mut paths = folders.iter().map(|folder| folder.join(name));
    let found = paths
        .find(|path| path.is_absolute() && path.is_file() && access(path, Access::EXEC_OK).is_ok());
    found.ok_or_else(|| {
        format!(
            "there is no program `{}`{place}; install it, or set `command`",
            name.display()
        )
    })
}

pub async fn ask(
    profile: &Profile,
    question: &Question,
    transcript: &Transcript,
    group: i32,
) -> Outcome<Verdict> {
    // Anywhere else it would load that folder's instructions.
    let empty =
        tempfile::tempdir().map_err(|error| format!("cannot make a folder for claude: {error}"))?;
    let mut command = command(profile, question)?;
    command
        .current_dir(empty.path())
        .process_group(group)
        .kill_on_drop(true);
    let own_key = profile.key()?;
    command.envs(own_key.iter().map(|key| (KEY_VARIABLES[0], key.reveal())));
    let keys = KEY_VARIABLES
        .iter()
        .filter_map(|variable| Secret::from_env(variable).ok())
        .chain(own_key)
        .collect();

    let mut child = command
        .spawn()
        .map_err(|error| format!("cannot start claude: {error}"))?;
    let pipes = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .zip(child.stderr.take());
    let ((mut stdin, stdout), stderr) = pipes.ok_or("cannot talk to claude")?;
    let prompt = question.prompt.clone();
    tokio::spawn(async move { stdin.write_all(prompt.as_bytes()).await });
    let complaints = tokio::spawn(first_words(stderr));

    let mut session = Session::new(profile, transcript, keys);
    let mut lines = BufReader::new(stdout.take(STREAM_BYTES as u64)).split(b'\n');
    while let Ok(Some(line)) = timeout(profile.stall_timeout, lines.next_segment())
        .await
        .map_err(|_| stalled(profile))?
    {
        if let Some(output) = session.read(&line)? {
            return verdict(question, output);
        }
    }
    drop(lines);
    let ended = timeout(profile.stall_timeout, async {
        (child.wait().await, complaints.await)
    });
    let (status, said) = ended.await.map_err(|_| stalled(profile))?;
    let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
    Err(format!(
        "claude ended with no result ({status}) {}",
        session.quote(&said.unwrap_or_default())
    )
    .trim_end()
    .into())
}

fn command(profile: &Profile, question: &Question) -> Outcome<Command> {
    // One object stands in for the two tools.
    let properties = json!({
        "action": {"enum": [SUBMIT, REJECT]},
        "answer": question.schema_at("/properties/answer"),
        "reason": {"type": "string"},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["action"]});
    let mut command = Command::new(program(profile)?);
    command
        .args(FLAGS)
        .args(["--system-prompt", &question.system(profile, HOW_TO_REPLY)]);
    command.args([
        "--json-schema",
        &schema.to_string(),
        "--max-turns",
        &profile.max_iterations.to_string(),
    ]);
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

/// Keeps the start, and drains the rest so that the writer never blocks.
async fn first_words(mut pipe: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    if (&mut pipe)
        .take(STDERR_BYTES)
        .read_to_end(&mut bytes)
        .await
        .is_ok()
    {
        drop(tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn verdict(question: &Question, mut output: Value) -> Outcome<Verdict> {
    let answer = output.get_mut("answer").map(Value::take);
    match (words(&output["action"]), answer) {
        (SUBMIT, Some(answer)) => question.answer(answer),
        (REJECT, None | Some(Value::Null)) => question::rejection(&output["reason"]),
        (REJECT, Some(_)) => Err(format!(
            "it gave an answer and {REJECT} together, which is no answer"
        )),
        _ => Err("its output holds neither an answer nor a rejection".into()),
    }
}

/// Reads the program's output, line by line.
struct Session<'a> {
    profile: &'a Profile,
    transcript: &'a Transcript,
    keys: Vec<Secret>,
    tools_checked: bool,
    /// The message being streamed, once one has been.
    message: Option<Anthropic>,
    earlier_messages: Usage,
}

impl<'a> Session<'a> {
    fn new(profile: &'a Profile, transcript: &'a Transcript, keys: Vec<Secret>) -> Self {
        Self {
            profile,
            transcript,
            keys,
            tools_checked: false,
            message: None,
            earlier_messages: Usage::default(),
        }
    }

    /// Returns the structured output, once it has come.
    fn read(&mut self, line: &[u8]) -> Outcome<Option<Value>> {
        let line = self
            .keys
            .iter()
            .fold(String::from_utf8_lossy(line).into_owned(), |line, key| {
                key.mask_in_reply(line)
            });
        let event: Value = serde_json::from_str(&line).unwrap_or_default();
        match (words(&event["type"]), words(&event["subtype"])) {
            ("system", "init") => self.check_tools(&event)?,
            ("system", "api_retry") => {
                let notice = format!(
                    "Retry by claude: {}",
                    self.quote(&text::plain(&event["error"]))
                );
                self.transcript.passage(ChunkKind::Notice, &notice);
            }
            ("stream_event", _) => self.stream(&event["event"]),
            ("assistant", _) if self.message.is_none() => {
                let blocks = event["message"]["content"].as_array().into_iter().flatten();
                blocks.for_each(|block| anthropic::show_block(block, self.transcript));
            }
            ("result", _) => return self.result(&event).map(Some),
            _ => {}
        }
        Ok(None)
    }

    fn check_tools(&mut self, init: &Value) -> Outcome<()> {
        let tools = init["tools"]
            .as_array()
            .ok_or("claude did not list its tools, so it was stopped")?;
        let servers = init["mcp_servers"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|server| &server["name"]);
        let others: Vec<_> = tools
            .iter()
            .filter(|tool| *tool != OUTPUT_TOOL)
            .chain(servers)
            .map(text::plain)
            .collect();
        self.tools_checked = others.is_empty();
        match self.tools_checked {
            true => Ok(()),
            false => Err(format!(
                "claude started with tools, so it was stopped: {}",
                self.quote(&others.join(", "))
            )),
        }
    }

    /// For the transcript and the running count only: the result line decides.
    fn stream(&mut self, event: &Value) {
        if event["type"] == "message_start" && self.message.take().is_some() {
            self.earlier_messages = self.transcript.usage();
        }
        let message = self.message.get_or_insert_default();
        drop(message.event(event, self.transcript));
        self.transcript.count(
            self.earlier_messages
                .plus(self.profile.usage(message.tokens())),
        );
    }

    fn result(&self, result: &Value) -> Outcome<Value> {
        let tokens = result["usage"].as_object().map(anthropic::tokens);
        let usage = tokens.map_or_else(
            || self.transcript.usage(),
            |tokens| self.profile.usage(tokens),
        );
        self.transcript.count(Usage {
            cost_usd: usage.cost_usd.or(result["total_cost_usd"].as_f64()),
            ..usage
        });
        if result["is_error"] == true || result["subtype"] != "success" {
            let said = result["result"]
                .as_str()
                .or(result["errors"][0].as_str())
                .or(result["subtype"].as_str());
            return Err(format!(
                "claude failed: {}",
                self.quote(said.unwrap_or("it gave no reason"))
            ));
        }
        match &result["structured_output"] {
            _ if !self.tools_checked => {
                Err("claude never listed its tools, so its answer is not trusted".into())
            }
            Value::Null => Err("claude finished with no structured output".into()),
            output => Ok(output.clone()),
        }
    }

    fn quote(&self, said: &str) -> String {
        let masked = self
            .keys
            .iter()
            .fold(said.trim().to_owned(), |said, key| key.mask(&said));
        text::cut(text::head(&masked, 4_000), 400).into_owned()
    }
}
