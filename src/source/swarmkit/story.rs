//! What a run did and said: its trace and its transcript.

use std::time::Duration;

use tokio::sync::mpsc;

use super::SwarmKit;
use super::api::{Event, JobStatus};
use crate::model::{Batch, Chunk, ChunkKind, Decision, Refusal, Result, RunId, TraceEntry};

/// The stream never says that its replay is over, and stays open on a job that waits.
const QUIET: Duration = Duration::from_millis(500);
/// How many quiet spells to wait for a line that must come.
const MOST_QUIET_SPELLS: u32 = 20;
const STREAM_BYTES: usize = 64 << 20;
/// Progress lines are numbered below this and a workspace's prompts above, so either can continue the other.
const PROMPTS_FROM: u64 = 1 << 32;

pub fn entry(index: usize, event: Event) -> TraceEntry {
    let remark = match event.says("comment") {
        "" => String::new(),
        comment => format!(": \"{comment}\""),
    };
    let (outcome, role) = (event.says("outcome"), event.says("role"));
    let (kind, text) = match event.event_type.as_str() {
        "agent.started" => ("step_started", "started".into()),
        "agent.completed" => ("step_finished", "finished".into()),
        "funnel.gate_opened" => ("gate_opened", "waits for approval".into()),
        "approval.role_task_resolved" if event.payload["allowed"] == false => (
            "refused",
            format!(
                "an attempt to {outcome} was refused: {}",
                event.says("reason")
            ),
        ),
        "approval.role_task_resolved" => (
            "decision",
            format!("{outcome} by {} for {role}{remark}", event.says("identity")),
        ),
        "approval.gate_resolved" => ("gate_closed", event.says("status").into()),
        "executor.input_requested" => ("gate_opened", event.says("question").into()),
        "executor.input_response" => match event.says("answer") {
            "" if event.says("responder") == "timeout" => ("decision", "timed out".into()),
            "" => ("decision", "declined".into()),
            answer => ("decision", format!("answered \"{answer}\"")),
        },
        "run.stopped" => (
            "stop_requested",
            format!("{} asked it to stop", event.says("requested_by")),
        ),
        other => (other, other.replace(['.', '_'], " ")),
    };
    // On a vote, the agent is the voter.
    let (step, by) = match event.says("gate_id").rsplit_once(':') {
        Some((_, agent)) if event.run_id.is_none() => (Some(agent.into()), event.agent_id.clone()),
        _ => (event.agent_id.clone(), None),
    };
    let decision = match (kind, outcome, event.says("answer")) {
        ("decision", "approve", _) => Some(Decision::Approve),
        ("decision", "reject", _) => Some(Decision::Reject),
        ("decision", "", "") if event.says("responder") == "timeout" => Some(Decision::Timeout),
        ("decision", "", "") => Some(Decision::Reject),
        _ => None,
    };
    let kind = kind.into();
    let mut data = event.payload;
    if let (Some(decision), Some(data)) = (decision, data.as_object_mut()) {
        data.insert("decision".into(), decision.word().into());
    }
    TraceEntry {
        index: index as u64,
        at: Some(event.timestamp),
        kind,
        step,
        by,
        text,
        data,
        log: None,
    }
}

impl SwarmKit {
    /// Whole prompts and responses from the workspace. Without one, or for a run with none, the progress lines.
    pub async fn tell(
        &self,
        run: &RunId,
        mut after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        while self.workspace.is_some() && !out.is_closed() {
            let (seen, more) = (self.watch.writes(), self.at_work(run).await? && follow);
            let (id, skip) = (run.clone(), after.saturating_sub(PROMPTS_FROM) / 2);
            let calls = self
                .workspace_read(move |workspace| workspace.model_calls(&id, skip))
                .await?;
            let passages = calls.into_iter().flat_map(|(prompt, response)| {
                [(ChunkKind::Prompt, prompt), (ChunkKind::Text, response)]
            });
            let numbered = (PROMPTS_FROM + skip * 2 + 1..)
                .zip(passages)
                .filter(|(seq, _)| *seq > after);
            let chunks: Vec<_> = numbered
                .map(|(seq, (kind, text))| Chunk {
                    seq,
                    block: seq,
                    kind,
                    text,
                })
                .collect();
            match chunks.last() {
                Some(last) => {
                    after = last.seq;
                    drop(
                        out.send(Batch {
                            restart: false,
                            chunks,
                        })
                        .await,
                    );
                }
                None if more => self.watch.wait(seen, QUIET).await,
                None => break,
            }
        }
        if after >= PROMPTS_FROM {
            Ok(())
        } else {
            self.progress_lines(run, after, follow, out).await
        }
    }

    async fn job_status(&self, run: &RunId) -> Result<JobStatus> {
        Ok(self
            .api
            .job(run)
            .await?
            .ok_or_else(|| Refusal::no_run(run))?
            .status)
    }

    async fn at_work(&self, run: &RunId) -> Result<bool> {
        let job = self
            .api
            .job(run)
            .await?
            .ok_or_else(|| Refusal::no_run(run))?;
        Ok(job.status.moving()
            && !self.lost(&job, &self.jobs().await?.held)
            && self.open_requests(run).await?.is_empty())
    }

    /// Every connection replays from the start, so a line's number is its place.
    async fn progress_lines(
        &self,
        run: &RunId,
        after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        let status = self.job_status(run).await?;
        let mut stream = self.api.progress(run).await?;
        let (mut unread, mut bytes, mut seq) = (Vec::new(), 0, 0);
        let (mut caught_up, mut spells, mut working) = (false, 0, follow);
        while !out.is_closed() {
            let Ok(piece) = tokio::time::timeout(QUIET, stream.chunk()).await else {
                spells += 1;
                if !working && (caught_up || spells >= MOST_QUIET_SPELLS) {
                    break;
                }
                // One more spell after it stops lets its last lines through.
                working = working && self.at_work(run).await?;
                continue;
            };
            let piece = piece.map_err(|error| self.api.0.unreachable(&crate::net::cause(error)))?;
            let Some(piece) = piece else { break };
            (bytes, spells) = (bytes + piece.len(), 0);
            if bytes > STREAM_BYTES {
                return Err(self
                    .api
                    .0
                    .unreachable("the run's progress is larger than 64 MiB"));
            }
            unread.extend_from_slice(&piece);
            let Some(end) = memchr::memrchr(b'\n', &piece) else {
                continue;
            };
            let whole: Vec<_> = unread.drain(..unread.len() - piece.len() + end).collect();
            let mut chunks = Vec::new();
            // By line, since SwarmKit lets a message's own newlines break the event format.
            for line in String::from_utf8_lossy(&whole)
                .lines()
                .filter(|line| !line.is_empty())
            {
                let text = line.strip_prefix("data: ").unwrap_or(line);
                caught_up = status.moving()
                    || ["Deferred:", "Stopped:"]
                        .iter()
                        .any(|end| text.starts_with(end));
                seq += 1;
                if seq > after && !text.starts_with("[done] status=") {
                    chunks.push(Chunk {
                        seq,
                        block: seq,
                        kind: ChunkKind::Notice,
                        text: text.into(),
                    });
                }
            }
            if !chunks.is_empty() {
                drop(
                    out.send(Batch {
                        restart: false,
                        chunks,
                    })
                    .await,
                );
            }
        }
        Ok(())
    }
}
