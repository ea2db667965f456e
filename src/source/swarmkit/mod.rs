//! A SwarmKit server as a source.

mod act;
mod api;
mod asking;
mod board;
mod changes;
mod log;
mod lookup;
mod queue;
mod roster;
mod runs;
mod signing;
mod story;
mod workspace;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde::Deserialize;
use tokio::sync::mpsc;

use self::api::Api;
use self::board::Memory;
use self::changes::Pulse;
use self::roster::Roster;
use self::workspace::Workspace;
use super::http::Http;
use super::ledger::Ledger;
use super::watch::Watch;
use super::{
    About, Changes, Content, Inbox, InboxQuery, RunPage, RunQuery, Source, lineage, listing,
};
use crate::config::SourceSpec;
use crate::model::{
    Action, Actor, Attempt, Batch, Code, Gate, GateId, Refusal, Result, Run, RunId, TraceEntry, Who,
};

/// How long roles and policies are shown without being read again. A decision always reads them.
const ROSTER_LIFE: Duration = Duration::from_secs(30);
/// How many gates a listing may look up one by one.
const SCREENFUL: usize = 50;

struct SwarmKit {
    name: String,
    api: Api,
    actor: Actor,
    /// Jobs run in other processes, so the server's memory says nothing of whether one is alive.
    workers: bool,
    workspace: Option<Workspace>,
    watch: Watch,
    ledger: Ledger,
    pulse: Pulse,
    memory: Mutex<Memory>,
    roster: tokio::sync::Mutex<Option<(Instant, Arc<Roster>)>>,
    resolutions: tokio::sync::Mutex<log::Resolutions>,
    starts: tokio::sync::Mutex<log::Starts>,
}

#[derive(Deserialize)]
struct Health {
    runtime_version: String,
}

#[derive(Deserialize)]
struct Draft {
    content: String,
}

pub fn connect(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    spec.allow_options(&["workspace", "workers"])?;
    let workspace = spec.folder("workspace").map(|dir| Workspace::new(&dir));
    Ok(Arc::new(SwarmKit {
        name: spec.name.clone(),
        api: Api(Http::new(spec)),
        actor: who.actor,
        workers: spec.switch("workers")?,
        watch: Watch::new(workspace.iter().flat_map(Workspace::folders)),
        workspace,
        ledger: Ledger::new(spec),
        pulse: Pulse::new(),
        memory: Mutex::default(),
        roster: Default::default(),
        resolutions: Default::default(),
        starts: Default::default(),
    }))
}

impl SwarmKit {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn roster(&self) -> Result<Arc<Roster>> {
        let mut kept = self.roster.lock().await;
        match &*kept {
            Some((at, roster)) if at.elapsed() < ROSTER_LIFE => Ok(roster.clone()),
            _ => Ok(kept
                .insert((Instant::now(), Arc::new(Roster::read(&self.api).await?)))
                .1
                .clone()),
        }
    }

    /// SwarmKit would count the vote as that of the key's owner.
    fn only_people(&self) -> Result<()> {
        match self.actor {
            Actor::Person => Ok(()),
            _ => Err(Refusal::new(
                Code::NotAllowed,
                "only a person can approve",
                "Ask a person to decide it.",
            )),
        }
    }

    /// Nothing, if no workspace was given.
    async fn workspace_read<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Some(workspace) = self.workspace.clone() else {
            return Ok(T::default());
        };
        let done = tokio::task::spawn_blocking(move || read(&workspace)).await;
        done.map_err(|error| Refusal::io("read the workspace", &error.into()))?
    }
}

#[async_trait]
impl Source for SwarmKit {
    fn name(&self) -> &str {
        &self.name
    }

    async fn about(&self) -> Result<About> {
        let (health, roster): (Health, _) =
            tokio::try_join!(self.api.get(&["health"], &[]), self.roster())?;
        let unreadable = self
            .workspace_read(Workspace::parents)
            .await
            .err()
            .map(|refusal| refusal.message);
        let warnings: Vec<_> = roster
            .advisory(None)
            .into_iter()
            .chain(unreadable.or(self.watch.trouble()))
            .collect();
        Ok(About {
            kind: "swarmkit".into(),
            version: Some(health.runtime_version),
            user: Some(roster.me.clone()),
            warning: (!warnings.is_empty()).then(|| warnings.join(" ")),
        })
    }

    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>> {
        let board = self.board().await?;
        let mut gates = listing::inbox(board.gates, limit);
        if gates.len() <= SCREENFUL {
            self.entitle(&mut gates, &board.untitled, SCREENFUL).await?;
        }
        Ok(gates)
    }

    /// Titles are remembered, so each whole listing adds a screenful. The first paint waits for none.
    async fn inbox(&self, query: InboxQuery) -> Result<Inbox> {
        let board = self.board().await?;
        let (total, mut gates) = (board.gates.len(), listing::inbox(board.gates, None));
        if let InboxQuery::Of(runs) = &query {
            gates.retain(|gate| runs.contains(&gate.run_id));
        }
        if !matches!(query, InboxQuery::First(_)) {
            self.entitle(&mut gates, &board.untitled, SCREENFUL).await?;
        }
        Ok(Inbox {
            rows: gates.iter().map(Gate::row).collect(),
            total,
        })
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        self.one_gate(&id.0).await
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        if query.filter.admits_source(&self.name) {
            self.page_of_runs(query).await
        } else {
            Ok(RunPage::default())
        }
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        self.one_run(id).await
    }

    /// Decided gates count too, so that a prefix used twice never comes to mean a run's next gate.
    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        let queue = self.queue().await?;
        if queue.ask(prefix).is_some() {
            return Ok(vec![GateId(prefix.into())]);
        }
        let ids = queue
            .rounds
            .into_iter()
            .map(|round| round.id)
            .chain(queue.asks.iter().map(queue::ask_id));
        Ok(listing::matching(prefix, ids.map(|id| id.0))
            .into_iter()
            .map(GateId)
            .collect())
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        if let Some(job) = self.api.job(&RunId(prefix.into())).await? {
            return Ok(vec![job.job_id]);
        }
        let (jobs, queue) = (self.jobs().await?, self.queue().await?);
        let untraced = queue
            .asks
            .iter()
            .filter(|item| !asking::traceable(item))
            .map(|item| queue::ask_id(item).0);
        let ids = self
            .run_index(&jobs, &queue)
            .await?
            .into_keys()
            .map(|id| id.0)
            .chain(untraced);
        Ok(listing::matching(prefix, ids)
            .into_iter()
            .map(RunId)
            .collect())
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let events = self.events_of(run).await?.into_iter().enumerate();
        let page = events
            .skip(usize::try_from(start).unwrap_or(usize::MAX))
            .take(limit);
        Ok(page
            .map(|(index, event)| story::entry(index, event))
            .collect())
    }

    async fn transcript(
        &self,
        run: &RunId,
        after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        self.tell(run, after, follow, out).await
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        let draft: Draft = self.api.get(&["artifacts", reference], &[]).await?;
        Ok(Content::Bytes(draft.content.into_bytes()))
    }

    async fn attempts(&self, run: &RunId) -> Result<Vec<Attempt>> {
        let (chain, roster, queue) = (
            lineage::chain(self, run).await?,
            self.roster().await?,
            self.queue().await?,
        );
        let mut attempts = Vec::new();
        for run in chain {
            let (job, mut gates) = (self.job(&run.run_id).await?, Vec::new());
            for round in queue
                .rounds_of(&run.run_id)
                .into_iter()
                .filter(|round| !round.replaced)
            {
                gates.push(self.round_gate(round, job.as_ref(), &roster).await?);
            }
            attempts.push(Attempt { run, gates });
        }
        Ok(attempts)
    }

    async fn act(&self, action: Action) -> Result<Run> {
        self.apply(action).await
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        self.next_change(cursor).await
    }
}
