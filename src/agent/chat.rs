//! A conversation with a model over HTTP: ask, check the reply, and let the model correct it.

use super::endpoint::Endpoint;
use super::error::AgentError;
use super::profile::Profile;
use super::question::Question;
use super::reply::{Reply, StopReason, Turn};
use super::retry;
use super::tools::{self, HOW_TO_REPLY, InvalidCall, Verdict};
use super::transcript::Transcript;
use super::wire::WireFormat;
use crate::model::{ChunkKind, Time};

/// No server's context is so small that it would truncate a prompt with fewer words than this.
const MIN_WORDS_TO_TRUNCATE: u64 = 1_000;

/// What one reply amounts to, when it is not an outright failure.
enum Assessment {
    Verdict(Verdict),
    NoCall,
    Invalid(InvalidCall),
}

pub async fn ask<W: WireFormat>(
    profile: &Profile,
    question: &Question,
    transcript: &Transcript,
) -> Result<Verdict, AgentError> {
    let endpoint = Endpoint::new(profile)?;
    let deadline = deadline(profile, question);
    let mut turns = Vec::new();
    let mut reminded = false;
    loop {
        let body = W::request_body(profile, question, &turns);
        let mut reply = retry::request::<W>(&endpoint, body, deadline, transcript).await?;
        let is_last_turn = turns.len() + 1 >= profile.max_iterations;
        let feedback = match assess(&mut reply, question)? {
            Assessment::Verdict(verdict) => return Ok(verdict),
            Assessment::NoCall if reminded || is_last_turn => return Err(AgentError::NoToolCall),
            Assessment::NoCall => {
                reminded = true;
                transcript.start_passage(ChunkKind::Prompt, HOW_TO_REPLY);
                HOW_TO_REPLY.to_owned()
            }
            Assessment::Invalid(mistake) => {
                let feedback = mistake.to_string();
                let kind = if reply.calls.is_empty() {
                    ChunkKind::Prompt
                } else {
                    ChunkKind::ToolResult
                };
                transcript.start_passage(kind, &feedback);
                if is_last_turn {
                    return Err(AgentError::OutOfIterations {
                        limit: profile.max_iterations,
                        last: mistake,
                    });
                }
                feedback
            }
        };
        turns.push(Turn { reply, feedback });
    }
}

/// When the profile's `timeout` ends or the gate is due, whichever comes first.
fn deadline(profile: &Profile, question: &Question) -> Time {
    let timeout = Time::now().plus(profile.timeout);
    match &question.gate.due {
        Some(due) => due.at.min(timeout),
        None => timeout,
    }
}

/// Also removes any call that the server has turned down, so that it is not sent back.
fn assess(reply: &mut Reply, question: &Question) -> Result<Assessment, AgentError> {
    check_not_cut_off(reply)?;
    check_prompt_was_read(reply, question)?;
    if reply.stop_reason == Some(StopReason::SchemaViolation) {
        reply.calls.clear();
        return Ok(Assessment::Invalid(InvalidCall::RefusedByServer));
    }
    match reply.calls.as_slice() {
        [] => Ok(Assessment::NoCall),
        [call] => match tools::check_call(&question.gate, &call.tool, &call.arguments) {
            Ok(verdict) => Ok(Assessment::Verdict(verdict)),
            Err(mistake) => Ok(Assessment::Invalid(mistake)),
        },
        calls => {
            let tools = calls.iter().map(|call| call.tool.clone());
            Err(AgentError::SeveralToolCalls(tools.collect()))
        }
    }
}

fn check_not_cut_off(reply: &Reply) -> Result<(), AgentError> {
    match &reply.stop_reason {
        Some(StopReason::TokenLimit) => Err(AgentError::TokenLimit),
        Some(StopReason::Other(reason)) => Err(AgentError::StoppedEarly {
            reason: reason.clone(),
        }),
        Some(StopReason::Finished | StopReason::SchemaViolation) | None => Ok(()),
    }
}

/// Some servers silently drop input that does not fit their context. A word is at least one token,
/// so a server that read fewer tokens than we sent words has done that.
fn check_prompt_was_read(reply: &Reply, question: &Question) -> Result<(), AgentError> {
    let words = question.prompt.split(|c: char| !c.is_alphanumeric());
    let words_sent = words.filter(|word| !word.is_empty()).count() as u64;
    let tokens_read = reply.tokens.input;
    let is_reported = tokens_read > 0;
    if is_reported && words_sent >= MIN_WORDS_TO_TRUNCATE && tokens_read < words_sent {
        return Err(AgentError::PromptTruncated {
            tokens_read,
            words_sent,
        });
    }
    Ok(())
}
