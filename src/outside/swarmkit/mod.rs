//! A SwarmKit server. A job is a run, and it can wait at two kinds of gate.
//!
//! An *approval* comes from what SwarmKit calls a funnel: the job is deferred until each role has
//! signed its draft. A *request* is an agent's question, or its request for a permission, and the
//! job keeps running while it waits. Both are items in the server's review queue.

mod api;
mod approval;
mod approvers;
mod client;
mod events;
mod funnel;
mod inbox;
mod lineage;
mod lookup;
mod polling;
mod queue;
mod request;
mod run;
mod run_list;
mod trace;
mod transcript;
mod workspace;
mod writes;

use std::collections::HashMap;

use async_trait::async_trait;
use serde::Deserialize;

use self::client::Client;
use self::inbox::Inbox;
use self::lookup::VoteTarget;
use self::polling::Poller;
use self::queue::request_id;
use super::contract::{
    Choice, GateReading, Ids, OutsideEngine, PendingGates, Poll, Polling, Purpose, Rerun, RunList,
    RunReading, ServerInfo, WantedRuns,
};
use super::transcript::Transcript;
use super::watch::Watch;
use crate::config::SourceSpec;
use crate::model::{Gate, GateId, Result, Run, RunId, TraceEntry, Verb, Vote, Who};

pub struct SwarmKit {
    client: Client,
    poller: Poller,
}

#[derive(Deserialize)]
struct Health {
    runtime_version: String,
}

#[derive(Deserialize)]
struct Draft {
    content: String,
}

#[async_trait]
impl OutsideEngine for SwarmKit {
    const NAME: &str = "SwarmKit";
    const UNSUPPORTED: &[(Verb, &str)] = &[
        (Verb::Extend, run::NO_DUE_TIME),
        (Verb::Repin, "SwarmKit pins no files"),
        (Verb::Resolve, "SwarmKit does not track effects"),
        (
            Verb::AskAgain,
            "SwarmKit runs its own agents; re-run instead",
        ),
    ];
    const POLLING: Polling = polling::PACE;

    type GateState = VoteTarget;
    type RunState = ();

    fn connect(spec: &SourceSpec, who: &Who) -> Result<Self> {
        spec.allow_options(&["workspace", "workers"])?;
        let client = Client::new(spec, who)?;
        let poller = Poller::new();
        Ok(Self { client, poller })
    }

    async fn server_info(&self) -> Result<ServerInfo> {
        let client = &self.client;
        let health = client.api.get::<Health>(&["health"], &[]);
        let (health, approvers) = tokio::try_join!(health, client.approvers())?;
        let mut warnings = approvers.undefined_roles(None);
        match client.workspace.parents().await {
            Ok(_) => warnings.extend(client.watch.warning()),
            Err(refusal) => warnings.push(refusal.message),
        }
        Ok(ServerInfo {
            version: Some(health.runtime_version),
            user: Some(approvers.me.clone()),
            warning: (!warnings.is_empty()).then(|| warnings.join(" ")),
        })
    }

    async fn pending_gates(&self) -> Result<PendingGates> {
        Ok(Inbox::read(&self.client, &self.poller).await?.pending)
    }

    /// No list has a job's input, which is its gate's title.
    async fn complete_gate(&self, gate: &mut Gate) -> Result<()> {
        let job = self.client.job(&gate.run_id).await?;
        if let Some(title) = job.and_then(|job| job.title()) {
            gate.title = title;
        }
        Ok(())
    }

    async fn read_gate(&self, id: &GateId, purpose: Purpose) -> Result<GateReading<VoteTarget>> {
        lookup::gate(&self.client, id, purpose).await
    }

    async fn read_run(&self, id: &RunId, purpose: Purpose) -> Result<RunReading<()>> {
        let mut run = lookup::run(&self.client, id).await?;
        // A job and its gate are two reads, so a job that resumed in between looks stuck once.
        if run.attention.is_some() {
            run = lookup::run(&self.client, id).await?;
        }
        if purpose == Purpose::Write {
            self.client.approvers().await?.check_may_write()?;
        }
        Ok(run.into())
    }

    async fn list_runs<'a>(&'a self, wanted: WantedRuns<'a>) -> Result<RunList<'a>> {
        let inbox = Inbox::read(&self.client, &self.poller).await?;
        run_list::list(&self.client, inbox, wanted).await
    }

    /// Decided gates count too, so that a prefix used twice never comes to mean a run's next gate.
    async fn gate_ids(&self, prefix: &str) -> Result<Ids> {
        let queue = self.client.queue().await?;
        if queue.request(prefix).is_some() {
            return Ok(Ids::Whole(prefix.into()));
        }
        let approvals = queue.rounds.into_iter().map(|round| round.id.0);
        let requests = queue.requests.iter().map(request_id);
        Ok(Ids::Candidates(approvals.chain(requests).collect()))
    }

    async fn run_ids(&self, prefix: &str) -> Result<Ids> {
        let client = &self.client;
        if client.api.job(&RunId(prefix.into())).await?.is_some() {
            return Ok(Ids::Whole(prefix.into()));
        }
        let jobs = client.jobs().await?;
        let queue = client.queue().await?;
        let starts = client.events.starts(&client.api).await?;
        let runs = run_list::start_times(&jobs, &queue, &starts).into_keys();
        let jobless = queue.requests.iter().filter(|item| !item.has_a_job());
        let ids = runs.map(|id| id.0).chain(jobless.map(request_id));
        Ok(Ids::Candidates(ids.collect()))
    }

    async fn trace(&self, run: &RunId, _start: u64, _limit: usize) -> Result<Vec<TraceEntry>> {
        let events = events::of_run(&self.client.api, run).await?;
        Ok((0..).zip(events).map(trace::entry).collect())
    }

    async fn transcript(&self, run: &RunId, out: &Transcript) -> Result<()> {
        transcript::send(&self.client, run, out).await
    }

    async fn artifact(&self, reference: &str) -> Result<Vec<u8>> {
        let draft: Draft = self.client.api.get(&["artifacts", reference], &[]).await?;
        Ok(draft.content.into_bytes())
    }

    async fn gate_history(&self, runs: &[Run]) -> Result<HashMap<RunId, Vec<Gate>>> {
        lookup::approvals_of(&self.client, runs).await
    }

    async fn poll(&self, cursor: Option<&str>) -> Result<Poll> {
        self.poller.poll(&self.client, cursor).await
    }

    fn watch(&self) -> Option<&Watch> {
        Some(&self.client.watch)
    }

    async fn decide(
        &self,
        gate: GateReading<VoteTarget>,
        choice: Choice,
        vote: Vote,
    ) -> Result<Run> {
        writes::decide(&self.client.api, gate, choice, vote).await
    }

    async fn cancel(&self, reading: RunReading<()>, _comment: Option<String>) -> Result<Run> {
        writes::command(&self.client.api, reading.run.run_id, "stop").await
    }

    async fn retry(&self, reading: RunReading<()>) -> Result<Run> {
        writes::command(&self.client.api, reading.run.run_id, "resume").await
    }

    async fn rerun(&self, parent: RunReading<()>, rerun: Rerun) -> Result<Run> {
        writes::rerun(&self.client, parent.run, rerun).await
    }

    /// A write knows only the run's id, so a failure to read the rest needs a note.
    async fn read_back(&self, expected: Run) -> Run {
        let mut run = match self.read_run(&expected.run_id, Purpose::Show).await {
            Ok(reading) => reading.run,
            Err(refusal) => {
                let note = "That was recorded, but the run could not be read afterwards";
                let mut run = writes::unread_run(expected.run_id);
                run.notes.push(format!("{note}: {refusal}"));
                run
            }
        };
        run.notes.extend(expected.notes);
        run
    }

    fn why_not_offered(run: &Run, verb: Verb) -> String {
        format!("a run that is {} has no {verb}", run.status)
    }
}
