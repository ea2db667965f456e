//! The `replay` provider: plays a script as if a model were saying it.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::profile::{self, Tokens};
use super::question::{self, REJECT, SUBMIT};
use super::{Outcome, Profile, Question, Transcript, Verdict};
use crate::files;
use crate::model::ChunkKind;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Thinking(String),
    Text(String),
    Wait(#[serde(deserialize_with = "profile::duration")] Duration),
    SubmitAnswer(Value),
    Reject(String),
}

pub fn script(profile: &Profile) -> Outcome<Vec<Line>> {
    let name = profile.script.as_ref().ok_or("a replay needs a `script`")?;
    let text = files::read_text(&profile.project.join(name)).map_err(|refusal| refusal.message)?;
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty());
    let parsed = lines.map(|(line, number): (_, u64)| {
        serde_json::from_str(line).map_err(|error| {
            let said = error.to_string();
            let why = said
                .rsplit_once(" at line ")
                .map_or(said.as_str(), |(why, _)| why);
            format!(
                "{}:{number}: {why}; each line is an object with one key",
                name.display()
            )
        })
    });
    parsed.collect()
}

pub async fn play(
    profile: &Profile,
    question: &Question,
    transcript: &Transcript,
) -> Outcome<Verdict> {
    let tokens = Tokens {
        input: question.prompt.split_whitespace().count() as u64,
        ..Tokens::default()
    };
    let mut player = Player {
        profile,
        transcript,
        tokens,
    };
    let (mut calls, mut misfit) = (0, None);
    for line in script(profile)? {
        let (kind, said, judged) = match line {
            Line::Wait(wait) => {
                sleep(wait).await;
                continue;
            }
            Line::Thinking(text) => (ChunkKind::Thinking, text, None),
            Line::Text(text) => (ChunkKind::Text, text, None),
            Line::SubmitAnswer(value) => (
                ChunkKind::ToolCall,
                format!("{SUBMIT} {value}"),
                Some(question.answer(value)),
            ),
            Line::Reject(reason) => {
                let call = format!("{REJECT} {}", json!({"reason": reason}));
                (
                    ChunkKind::ToolCall,
                    call,
                    Some(question::rejection(&reason.into())),
                )
            }
        };
        player.say(kind, &said).await;
        match judged {
            Some(Ok(verdict)) => return Ok(verdict),
            Some(Err(why)) => {
                transcript.passage(ChunkKind::ToolResult, &why);
                calls += 1;
                if calls == profile.max_iterations {
                    return Err(question::never_fitted(calls, &why));
                }
                misfit = Some(why);
            }
            None => {}
        }
    }
    Err(
        misfit.map_or("its script ended with no tool call".into(), |why| {
            format!("its script ended: {why}")
        }),
    )
}

struct Player<'a> {
    profile: &'a Profile,
    transcript: &'a Transcript,
    /// A word counts as a token.
    tokens: Tokens,
}

impl Player<'_> {
    async fn say(&mut self, kind: ChunkKind, text: &str) {
        let (began, pace) = (Instant::now(), self.profile.tokens_per_second as f64);
        let mut words = 0.0;
        self.transcript.end_passage();
        for piece in text.split_inclusive(char::is_whitespace) {
            self.transcript.more(kind, piece);
            if !piece.trim().is_empty() {
                words += 1.0;
                self.tokens.output += 1;
                self.transcript.count(self.profile.usage(self.tokens));
                sleep_until(began + Duration::from_secs_f64(words / pace)).await;
            }
        }
    }
}
