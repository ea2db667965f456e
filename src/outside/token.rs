//! A source's token: read from where it is kept, or asked for once and again when it is refused.

use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;

use crate::config::TokenPlace;
use crate::model::{Code, Refusal, Result};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// Something that hands out tokens, at a cost in time.
#[async_trait]
pub trait Issuer: Send + Sync {
    async fn issue(&self) -> Result<String>;
}

pub enum Token {
    Kept(TokenPlace),
    /// With the last one that it gave.
    Issued(Box<dyn Issuer>, Mutex<Option<String>>),
}

struct TokenCommand {
    source: String,
    script: String,
}

impl Token {
    pub fn new(source: &str, place: &TokenPlace) -> Self {
        match place.clone() {
            TokenPlace::Command(script) => Self::issued_by(TokenCommand {
                source: source.into(),
                script,
            }),
            kept => Self::Kept(kept),
        }
    }

    pub fn issued_by(issuer: impl Issuer + 'static) -> Self {
        Self::Issued(Box::new(issuer), Mutex::default())
    }

    /// One line of text, which fits in a header.
    pub async fn get(&self, source: &str) -> Result<String> {
        match self {
            Self::Kept(place) => Some(place.read())
                .filter(|token| fits(token))
                .ok_or_else(|| missing(source, place)),
            Self::Issued(issuer, last) => {
                // Held meanwhile, so that requests which start together ask only once.
                let mut last = last.lock().await;
                if let Some(token) = &*last {
                    return Ok(token.clone());
                }
                Ok(last.insert(issuer.issue().await?).clone())
            }
        }
    }

    /// Makes the next [`Self::get`] ask afresh, unless another request has seen to that.
    pub async fn forget(&self, refused: &str) {
        if let Self::Issued(_, last) = self {
            last.lock().await.take_if(|token| token == refused);
        }
    }
}

#[async_trait]
impl Issuer for TokenCommand {
    async fn issue(&self) -> Result<String> {
        let mut command = tokio::process::Command::new("/bin/sh");
        // Its own group has no terminal to read, so a prompt cannot take the console's keys.
        command
            .args(["-c", &self.script])
            .stdin(Stdio::null())
            .process_group(0)
            .kill_on_drop(true);
        let why = match tokio::time::timeout(COMMAND_TIMEOUT, command.output()).await {
            Err(_) => "did not end within 30 seconds".into(),
            Ok(Err(error)) => format!("could not start: {error}"),
            // What it printed is not repeated, since that may hold the token.
            Ok(Ok(output)) if !output.status.success() => format!("failed ({})", output.status),
            Ok(Ok(output)) => match String::from_utf8_lossy(&output.stdout).trim() {
                token if fits(token) => return Ok(token.into()),
                _ => "did not print one line of text".to_owned(),
            },
        };
        let message = format!("the token_command of {} {why}", self.source);
        let hint = "Run that command yourself to see why. You may need to sign in first.";
        Err(Refusal::new(Code::NotAllowed, message, hint))
    }
}

/// `$NAME`. A name with small letters is not repeated, since it may be the secret itself, given by mistake.
pub fn shown_variable(name: &str) -> String {
    match name.contains(char::is_lowercase) {
        true => "the variable that its settings name".into(),
        false => format!("${name}"),
    }
}

fn fits(token: &str) -> bool {
    !token.is_empty() && reqwest::header::HeaderValue::from_str(token).is_ok()
}

fn missing(source: &str, place: &TokenPlace) -> Refusal {
    let (place, hint) = match place {
        TokenPlace::File(path) => (
            format!("{}, which is missing, unreadable", path.display()),
            "Put the token in that file, and nothing else.".into(),
        ),
        TokenPlace::Variable(name) | TokenPlace::Command(name) => (
            format!("{}, which is unset", shown_variable(name)),
            format!(
                "Set {} and try again. \
                 An assistant may pass it to `holdpoint mcp` only if that server's settings name it: \
                 `env_vars` in Codex, `env` in Gemini CLI.",
                shown_variable(name).trim_start_matches('$')
            ),
        ),
    };
    let message = format!("{source} needs a token in {place} or not one line of text");
    Refusal::new(Code::NotAllowed, message, hint)
}
