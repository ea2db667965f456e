//! Puts a run's gate to its agent profile, and streams what that says into the shared store.

use std::time::Duration;

use serde_json::json;

use super::growing::{Growing, Tail, transcript_name};
use super::lease::Lease;
use super::messages::{AgentEnd, At};
use super::open_run::OpenRun;
use super::site::Site;
use crate::agent::{Question, Transcript, Verdict};
use crate::engine::agents::vote_of;
use crate::engine::process::Owner;
use crate::engine::view;
use crate::model::{Action, Actor, Chunk, ChunkKind, Decision, Refusal, Result, Who};

const STORE_EVERY: Duration = Duration::from_millis(100);

/// The transcript is a chunk on each line. A chunk's `seq` is where in the stream its line ends.
pub fn chunks(transcript: &Tail, after: u64) -> Vec<Chunk> {
    let mut end = transcript.start;
    let mut chunks = Vec::new();
    for line in transcript.bytes.split_inclusive(|byte| *byte == b'\n') {
        end += line.len() as u64;
        // The first line may have lost its start.
        if end > after
            && let Ok(chunk) = serde_json::from_slice(line)
        {
            chunks.push(Chunk { seq: end, ..chunk });
        }
    }
    chunks
}

pub async fn ask(site: &Site, at: &At, lease: &Lease) -> Result<AgentEnd> {
    let open = OpenRun::open(site, at).await?;
    let run = &open.state.run;
    let (Some(agent), Some(gate)) = (&run.agent, &open.state.gate) else {
        return Ok(AgentEnd::default());
    };
    let name = transcript_name(&run.id);
    let so_far = Tail::read(&open.folder, &name).await?;
    // No passage so far can have a higher number than there are bytes.
    let transcript = Transcript::numbered_after(so_far.end());
    let stored = Growing::new(&open.folder, name, so_far);
    let store_new_words = || {
        for chunk in transcript.take() {
            stored.add(format!("{}\n", json!(chunk)).as_bytes());
        }
    };

    let shown = view::gate(gate, run, &Who::new(&agent.profile, Actor::Agent));
    let shown = view::with_this_content(run, shown, open.state.content.clone(), None);
    let question = Question::new(shown, agent.hint.as_deref());
    let watch = async {
        while lease.is_wanted() {
            tokio::time::sleep(STORE_EVERY).await;
            store_new_words();
        }
    };
    let said = tokio::select! {
        said = answer(site, &agent.profile, &question, &transcript, lease) => Some(said),
        () = watch => None,
    };

    let mut end = AgentEnd {
        gate: gate.id.clone(),
        usage: transcript.usage(),
        ..AgentEnd::default()
    };
    let notice = |text: &str| transcript.start_passage(ChunkKind::Notice, text);
    if end.usage.input_tokens > 0 || end.usage.output_tokens > 0 {
        notice(&end.usage.describe());
    }
    match said.map_or_else(
        || lease.check().map(|()| None).map_err(|lost| lost.message),
        |said| said.map(Some),
    ) {
        Ok(Some(verdict)) => {
            let action = match vote_of(verdict, gate) {
                (Decision::Approve, vote) => Action::Answer(vote),
                (_, vote) => Action::Reject(vote),
            };
            end.vote = Some(open.folder.put_salted(&action).await?);
        }
        Ok(None) => {
            notice("Stopped: this gate no longer waits for it.");
            end.failure = "it was stopped".into();
        }
        Err(why) => {
            notice(&format!("Failed: {why}"));
            end.failure = open
                .state
                .values
                .masked(&why.into())
                .as_str()
                .unwrap_or_default()
                .into();
        }
    }
    store_new_words();
    stored.finish(0).await;
    Ok(end)
}

async fn answer(
    site: &Site,
    profile: &str,
    question: &Question,
    transcript: &Transcript,
    lease: &Lease,
) -> Result<Verdict, String> {
    let set_up = || {
        let profile = site.project.profiles()?.get(profile)?;
        let group = lease
            .new_group()
            .map_err(|error| Refusal::io("start the agent", &error))?;
        Ok((profile, group))
    };
    let (profile, group) = set_up().map_err(|refusal: Refusal| refusal.message)?;
    profile.answer(question, transcript, group.id()).await
}
