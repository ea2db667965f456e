//! The ways in which an agent can fail, and what a person is told about each.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::tools::{InvalidCall, REJECT};
use crate::model::{Refusal, text, time};

/// Why an agent gave no verdict. Text from a server or a program must have its keys masked before
/// it is put in one of these, since the message is stored.
pub enum AgentError {
    Setup(SetupError),
    Claude(ClaudeError),
    InputsTooLarge { bytes: usize, limit: usize },
    TimedOut(Duration),
    Stalled(Duration),
    NoFirstToken(Duration),
    RequestFailed { cause: String },
    OutOfRetries { cause: String, tries: usize },
    NoTimeToRetry { cause: String, wait: Duration },
    TokenLimit,
    StoppedEarly { reason: String },
    PromptTruncated { tokens_read: u64, words_sent: u64 },
    NoToolCall,
    SeveralToolCalls(Vec<String>),
    InvalidCall(InvalidCall),
    OutOfIterations { limit: usize, last: InvalidCall },
    ScriptEnded { last: Option<InvalidCall> },
}

/// Why a profile cannot be asked at all.
pub enum SetupError {
    NoModel,
    InvalidBaseUrl,
    SecretInBaseUrl,
    /// `variable` is `None` if what was given may be the key itself, and so must not be shown.
    NoKey {
        variable: Option<String>,
        is_set: bool,
    },
    NoProgram {
        name: PathBuf,
        searched_path: bool,
    },
    NoScript,
    InvalidScript {
        file: PathBuf,
        line: usize,
        cause: String,
    },
    Refused(Refusal),
}

/// What went wrong with the `claude` program.
pub enum ClaudeError {
    NoFolder(io::Error),
    CannotStart(io::Error),
    NoPipes,
    NoResult { status: String, stderr: String },
    Failed { reason: String },
    NoToolList,
    HasTools { names: String },
    ToolsNeverChecked,
    NoOutput,
    AnswerAndRejection,
    NoVerdict,
}

impl From<SetupError> for AgentError {
    fn from(error: SetupError) -> Self {
        Self::Setup(error)
    }
}

impl From<ClaudeError> for AgentError {
    fn from(error: ClaudeError) -> Self {
        Self::Claude(error)
    }
}

/// In these messages "it" is the agent, which the caller names first.
impl fmt::Display for AgentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setup(error) => error.fmt(f),
            Self::Claude(error) => error.fmt(f),
            Self::InputsTooLarge { bytes, limit } => {
                let size = text::size(*bytes as u64);
                let limit = text::size(*limit as u64);
                write!(
                    f,
                    "the gate's inputs are {size}, past its `max_input_bytes` of {limit}"
                )
            }
            Self::TimedOut(limit) => {
                let limit = time::format_exact(*limit);
                write!(f, "it gave no answer within its `timeout` of {limit}")
            }
            Self::Stalled(limit) => {
                let limit = time::format_exact(*limit);
                write!(
                    f,
                    "it stalled: nothing came within its `stall_timeout` of {limit}"
                )
            }
            Self::NoFirstToken(limit) => {
                let limit = time::format_exact(*limit);
                write!(
                    f,
                    "it did not begin: nothing came within its `first_token_timeout` of {limit}"
                )
            }
            Self::RequestFailed { cause } => f.write_str(cause),
            Self::OutOfRetries { cause, tries } => write!(f, "{cause} (tried {tries} times)"),
            Self::NoTimeToRetry { cause, wait } => {
                let wait = time::format_exact(*wait);
                write!(f, "{cause} (there is no time to wait {wait} and try again)")
            }
            Self::TokenLimit => f.write_str(
                "its reply was cut off at the token limit; \
                 raise the profile's `max_tokens`, or the limit in its `extra`",
            ),
            Self::StoppedEarly { reason } => {
                write!(f, "it stopped with `{}`", text::truncate(reason, 60))
            }
            Self::PromptTruncated {
                tokens_read,
                words_sent,
            } => write!(
                f,
                "the server read {tokens_read} tokens of a prompt with {words_sent} words, \
                 so it dropped input; raise its context size"
            ),
            Self::NoToolCall => f.write_str("it replied with no tool call"),
            Self::SeveralToolCalls(tools) => {
                let shown = tools.iter().take(4).map(|tool| text::truncate(tool, 60));
                let tools = text::list(&shown.collect::<Vec<_>>(), "and");
                write!(f, "it called {tools} together, which is no answer")
            }
            Self::InvalidCall(mistake) => mistake.fmt(f),
            Self::OutOfIterations { limit, last } => write!(
                f,
                "it gave no usable answer within its `max_iterations` of {limit}: {last}"
            ),
            Self::ScriptEnded { last: None } => f.write_str("its script ended with no tool call"),
            Self::ScriptEnded { last: Some(last) } => write!(f, "its script ended: {last}"),
        }
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoModel => f.write_str("it names no `model`"),
            Self::InvalidBaseUrl => {
                f.write_str("`base_url` must be a URL that starts with http:// or https://")
            }
            Self::SecretInBaseUrl => {
                f.write_str("`base_url` must hold no secret; name a variable with `api_key_env`")
            }
            Self::NoKey { variable, is_set } => {
                let problem = if *is_set {
                    "holds more than a key"
                } else {
                    "is not set"
                };
                match variable {
                    Some(name) => write!(f, "there is no key: ${name} {problem}"),
                    None => write!(
                        f,
                        "there is no key: the variable {problem}; \
                         `api_key_env` takes its name, never the key"
                    ),
                }
            }
            Self::NoProgram {
                name,
                searched_path,
            } => {
                let name = name.display();
                let place = if *searched_path { " on PATH" } else { "" };
                write!(
                    f,
                    "there is no program `{name}`{place}; install it, or set `command`"
                )
            }
            Self::NoScript => f.write_str("a replay needs a `script`"),
            Self::InvalidScript { file, line, cause } => {
                let file = file.display();
                write!(
                    f,
                    "{file}:{line}: {cause}; each line is an object with one key"
                )
            }
            Self::Refused(refusal) => refusal.fmt(f),
        }
    }
}

impl fmt::Display for ClaudeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoFolder(error) => write!(f, "cannot make a folder for claude: {error}"),
            Self::CannotStart(error) => write!(f, "cannot start claude: {error}"),
            Self::NoPipes => f.write_str("cannot talk to claude"),
            Self::NoResult { status, stderr } => {
                let message = format!("claude ended with no result ({status}) {stderr}");
                f.write_str(message.trim_end())
            }
            Self::Failed { reason } => write!(f, "claude failed: {reason}"),
            Self::NoToolList => f.write_str("claude did not list its tools, so it was stopped"),
            Self::HasTools { names } => {
                write!(f, "claude started with tools, so it was stopped: {names}")
            }
            Self::ToolsNeverChecked => {
                f.write_str("claude never listed its tools, so its answer is not trusted")
            }
            Self::NoOutput => f.write_str("claude finished with no structured output"),
            Self::AnswerAndRejection => {
                write!(
                    f,
                    "it gave an answer and {REJECT} together, which is no answer"
                )
            }
            Self::NoVerdict => f.write_str("its output holds neither an answer nor a rejection"),
        }
    }
}
