//! The `replay` provider: plays a script as if a model were saying it.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::error::{AgentError, SetupError};
use super::profile::{self, Profile, TokenCounts};
use super::question::Question;
use super::tools::{self, InvalidCall, REJECT, SUBMIT, Verdict};
use super::transcript::Transcript;
use crate::files;
use crate::model::ChunkKind;

/// One line of a script, such as `{"text": "Looks fine."}`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Thinking(String),
    Text(String),
    Wait(#[serde(deserialize_with = "profile::deserialize_duration")] Duration),
    SubmitAnswer(Value),
    Reject(String),
}

pub fn read_script(profile: &Profile) -> Result<Vec<Line>, SetupError> {
    let file = profile.script.as_ref().ok_or(SetupError::NoScript)?;
    let text = files::read_text(&profile.project.join(file)).map_err(SetupError::Refused)?;
    let mut script = Vec::new();
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        if line.trim().is_empty() {
            continue;
        }
        let parsed = serde_json::from_str(line).map_err(|error| SetupError::InvalidScript {
            file: file.clone(),
            line: index + 1,
            cause: without_position(&error),
        })?;
        script.push(parsed);
    }
    Ok(script)
}

/// Each line is parsed by itself, so the parser would always say "line 1".
fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once(" at line ") {
        Some((cause, _position)) => cause.into(),
        None => message,
    }
}

pub async fn play(
    profile: &Profile,
    question: &Question,
    transcript: &Transcript,
) -> Result<Verdict, AgentError> {
    let mut player = Player::new(profile, question, transcript);
    let mut invalid_calls = 0;
    let mut last_mistake = None;
    for line in read_script(profile)? {
        let mistake = match player.play_line(line).await {
            None => continue,
            Some(Ok(verdict)) => return Ok(verdict),
            Some(Err(mistake)) => mistake,
        };
        transcript.start_passage(ChunkKind::ToolResult, &mistake.to_string());
        invalid_calls += 1;
        if invalid_calls == profile.max_iterations {
            return Err(AgentError::OutOfIterations {
                limit: profile.max_iterations,
                last: mistake,
            });
        }
        last_mistake = Some(mistake);
    }
    Err(AgentError::ScriptEnded { last: last_mistake })
}

struct Player<'a> {
    profile: &'a Profile,
    question: &'a Question,
    transcript: &'a Transcript,
    /// Each word counts as one token.
    tokens: TokenCounts,
}

impl<'a> Player<'a> {
    fn new(profile: &'a Profile, question: &'a Question, transcript: &'a Transcript) -> Self {
        let tokens = TokenCounts {
            input: question.prompt.split_whitespace().count() as u64,
            ..TokenCounts::default()
        };
        Self {
            profile,
            question,
            transcript,
            tokens,
        }
    }

    /// If the line is a tool call, returns the result of checking it.
    async fn play_line(&mut self, line: Line) -> Option<Result<Verdict, InvalidCall>> {
        match line {
            Line::Wait(wait) => sleep(wait).await,
            Line::Thinking(text) => self.say(ChunkKind::Thinking, &text).await,
            Line::Text(text) => self.say(ChunkKind::Text, &text).await,
            Line::SubmitAnswer(answer) => {
                let call = format!("{SUBMIT} {answer}");
                self.say(ChunkKind::ToolCall, &call).await;
                return Some(tools::check_answer(&self.question.gate, answer));
            }
            Line::Reject(reason) => {
                let call = format!("{REJECT} {}", json!({"reason": reason}));
                self.say(ChunkKind::ToolCall, &call).await;
                return Some(tools::check_rejection(Some(&reason)));
            }
        }
        None
    }

    /// Writes a passage word by word, at the profile's `tokens_per_second`.
    async fn say(&mut self, kind: ChunkKind, text: &str) {
        let start = Instant::now();
        let words_per_second = self.profile.tokens_per_second as f64;
        let mut words_said = 0.0;
        self.transcript.end_passage();
        for piece in text.split_inclusive(char::is_whitespace) {
            self.transcript.append(kind, piece);
            if !piece.trim().is_empty() {
                words_said += 1.0;
                self.tokens.output += 1;
                let usage = self.profile.usage(self.tokens);
                self.transcript.set_request_usage(usage);
                sleep_until(start + Duration::from_secs_f64(words_said / words_per_second)).await;
            }
        }
    }
}
