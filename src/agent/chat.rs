//! The conversation with a model over HTTP: ask, judge the reply, and let it correct itself.

use super::http::Endpoint;
use super::question::never_fitted;
use super::reply::{HOW_TO_REPLY, Reply, Stop, Turn, Wire};
use super::{Outcome, Profile, Question, Transcript, Verdict};
use crate::model::{ChunkKind, Time, text};

/// No server's context is so small that it would drop part of a prompt with fewer words.
const FEWEST_WORDS_AT_RISK: u64 = 1_000;

pub async fn converse<W: Wire>(
    profile: &Profile,
    question: &Question,
    transcript: &Transcript,
) -> Outcome<Verdict> {
    let endpoint = Endpoint::of(profile)?;
    let timeout = Time::now().plus(profile.timeout);
    let deadline = question.due().map_or(timeout, |due| due.min(timeout));
    let (mut turns, mut reminded) = (Vec::new(), false);
    loop {
        let request = W::request(profile, question, &turns);
        let mut reply = endpoint.ask::<W>(request, deadline, transcript).await?;
        check_whole(&reply, question)?;
        let last_try = turns.len() + 1 >= profile.max_iterations;
        let (kind, feedback) = match reply.calls.as_slice() {
            _ if reply.stop == Some(Stop::Disowned) => {
                reply.calls.clear();
                (
                    ChunkKind::Prompt,
                    "That call did not fit the tool's schema.".into(),
                )
            }
            [] if reminded || last_try => return Err("it replied with no tool call".into()),
            [] => {
                reminded = true;
                (ChunkKind::Prompt, HOW_TO_REPLY.into())
            }
            [call] => match question.judge(&call.tool, &call.arguments) {
                Ok(verdict) => return Ok(verdict),
                Err(why) => (ChunkKind::ToolResult, why),
            },
            calls => {
                let tools: Vec<_> = calls
                    .iter()
                    .take(4)
                    .map(|call| text::cut(&call.tool, 60))
                    .collect();
                return Err(format!(
                    "it called {} together, which is no answer",
                    text::list(&tools, "and")
                ));
            }
        };
        transcript.passage(kind, &feedback);
        if last_try {
            return Err(never_fitted(profile.max_iterations, &feedback));
        }
        turns.push(Turn { reply, feedback });
    }
}

/// Refuses a reply that stopped early, or that came from a model which saw only part of the question.
fn check_whole(reply: &Reply, question: &Question) -> Outcome<()> {
    match &reply.stop {
        Some(Stop::TokenLimit) => {
            return Err("its reply was cut off at the token limit; raise `max_tokens`".into());
        }
        Some(Stop::Other(reason)) => {
            return Err(format!("it stopped with `{}`", text::cut(reason, 60)));
        }
        _ => {}
    }
    // A word is at least one token.
    let words = question
        .prompt
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .count() as u64;
    if words >= FEWEST_WORDS_AT_RISK && (1..words).contains(&reply.tokens.input) {
        return Err(format!(
            "the server read {} tokens of a prompt with {words} words, so it dropped input; raise its context size",
            reply.tokens.input
        ));
    }
    Ok(())
}
