//! A run's transcript: whole prompts and responses from the workspace. Without a workspace, or for
//! a run that has called no model, it is the job's progress lines.

use std::time::Duration;

use super::api::Job;
use super::client::Client;
use super::events::open_requests;
use crate::model::{ChunkKind, Refusal, Result, RunId};
use crate::net;
use crate::outside::http::REPLY_BYTES;
use crate::outside::transcript::{Transcript, passage};

/// The progress stream never says that its replay is over, and stays open on a job that waits.
/// So we go by spells of silence of this length.
const QUIET_SPELL: Duration = Duration::from_millis(500);
/// How many quiet spells to wait for a line that must come.
const MOST_QUIET_SPELLS: u32 = 20;
/// Progress lines are numbered below this and prompts above, so either can continue the other.
const FIRST_PROMPT_SEQ: u64 = 1 << 32;

pub async fn send(client: &Client, run: &RunId, out: &Transcript) -> Result<()> {
    let mut last_seq = out.after;
    if client.workspace.is_given() {
        last_seq = send_model_calls(client, run, out).await?;
    }
    if last_seq < FIRST_PROMPT_SEQ {
        send_progress_lines(client, run, out).await?;
    }
    Ok(())
}

/// Returns the `seq` of the last chunk that the reader has.
async fn send_model_calls(client: &Client, run: &RunId, out: &Transcript) -> Result<u64> {
    let mut last_seq = out.after;
    loop {
        let writes = client.watch.writes();
        let more_may_come = is_working(client, run).await? && out.follow;
        // Each call is two chunks.
        let calls_sent = last_seq.saturating_sub(FIRST_PROMPT_SEQ) / 2;
        let mut seq = FIRST_PROMPT_SEQ + calls_sent * 2;
        let mut chunks = Vec::new();
        for (prompt, response) in client.workspace.model_calls(run, calls_sent).await? {
            chunks.push(passage(seq + 1, ChunkKind::Prompt, prompt));
            chunks.push(passage(seq + 2, ChunkKind::Text, response));
            seq += 2;
        }
        if !chunks.is_empty() {
            last_seq = seq;
            out.send(chunks).await;
        } else if more_may_come {
            client.watch.wait(writes, QUIET_SPELL).await;
        } else {
            return Ok(last_seq);
        }
    }
}

/// Every connection replays from the start, so a line's number is its `seq`.
async fn send_progress_lines(client: &Client, run: &RunId, out: &Transcript) -> Result<()> {
    let http = &client.api.http;
    let was_active = job(client, run).await?.status.active();
    let mut stream = client.api.progress_stream(run).await?;
    let mut unfinished_line = Vec::new();
    let mut total_bytes = 0;
    let mut seq = 0;
    let mut replay_is_over = false;
    let mut quiet_spells = 0;
    let mut following = out.follow;
    loop {
        let Ok(piece) = tokio::time::timeout(QUIET_SPELL, stream.chunk()).await else {
            quiet_spells += 1;
            if !following && (replay_is_over || quiet_spells >= MOST_QUIET_SPELLS) {
                return Ok(());
            }
            // One more spell after the job stops lets its last lines through.
            following = following && is_working(client, run).await?;
            continue;
        };
        let Some(piece) = piece.map_err(|error| http.unreachable(&net::cause(error)))? else {
            return Ok(());
        };
        quiet_spells = 0;
        total_bytes += piece.len();
        if total_bytes > REPLY_BYTES {
            return Err(http.unreachable("the run's progress is larger than 64 MiB"));
        }
        // By line and not by event, since a message's own newlines break SwarmKit's event format.
        let lines = whole_lines(&mut unfinished_line, &piece);
        let mut chunks = Vec::new();
        for line in lines.lines().filter(|line| !line.is_empty()) {
            let text = line.strip_prefix("data: ").unwrap_or(line);
            // The stream is plain text, so these words are the only sign of its last line.
            let is_last = text.starts_with("Deferred:") || text.starts_with("Stopped:");
            replay_is_over = was_active || is_last;
            seq += 1;
            if !text.starts_with("[done] status=") {
                chunks.push(passage(seq, ChunkKind::Notice, text.into()));
            }
        }
        out.send(chunks).await;
    }
}

/// Adds `piece` to the buffer, and takes out everything before its last newline.
fn whole_lines(buffer: &mut Vec<u8>, piece: &[u8]) -> String {
    let start = buffer.len();
    buffer.extend_from_slice(piece);
    let end = memchr::memrchr(b'\n', piece).map_or(0, |newline| start + newline);
    String::from_utf8_lossy(buffer.drain(..end).as_slice()).into_owned()
}

async fn job(client: &Client, run: &RunId) -> Result<Job> {
    let job = client.api.job(run).await?;
    job.ok_or_else(|| Refusal::no_run(run))
}

async fn is_working(client: &Client, run: &RunId) -> Result<bool> {
    let job = job(client, run).await?;
    Ok(job.status.active()
        && !client.jobs().await?.is_lost(&job)
        && open_requests(&client.api, run).await?.is_empty())
}
