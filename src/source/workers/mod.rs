//! Temporal as a source, with the runs of holdpoint's own workers among its others.
//!
//! The adapter makes every list, and has all that is not ours. What it cannot know of one of ours
//! is in the shared store, and is added here.

mod actions;
mod reads;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use self::reads::Reading;
use self::watch::Watch;
use super::contract::{About, Changes, Content, Inbox, InboxQuery, RunPage, RunQuery, Source};
use super::{adapter, lineage};
use crate::config::SourceSpec;
use crate::engine::Engine;
use crate::model::{
    Action, Attempt, Batch, Gate, GateId, LogChunk, MapStep, Refusal, Result, Run, RunId, Start,
    Time, TraceEntry, Trigger, Who,
};
use crate::outside::hash;
use crate::outside::http::found;
use crate::outside::temporal::Temporal;
use crate::store::{ID_LENGTH, is_id};
use crate::worker::growing::{Tail, transcript_name};
use crate::worker::{RERUNS, Site, agent};

const READS_AT_ONCE: usize = 8;
const TRANSCRIPT_PAUSE: Duration = Duration::from_millis(200);

struct Workers {
    site: Site,
    others: Arc<dyn Source>,
    who: Who,
    watch: Watch,
}

pub fn connect(spec: &SourceSpec, who: &Who, project: &Engine) -> Result<Arc<dyn Source>> {
    Ok(Arc::new(Workers {
        others: adapter::connect::<Temporal>(spec, who)?,
        site: Site::new(spec, who, project)?,
        who: who.clone(),
        watch: Watch::default(),
    }))
}

/// The id of any other run on Temporal has an `@`.
fn is_ours(run: &RunId) -> bool {
    is_id(&run.0)
}

fn our_run_of(gate: &GateId) -> Option<RunId> {
    hash::run_of(&gate.0).filter(is_ours)
}

impl Workers {
    async fn read(&self, id: &RunId) -> Result<Reading<'_>> {
        let found = self.site.find_run(id).await?;
        let (description, summary) = found.ok_or_else(|| Refusal::no_run(id))?;
        Ok(Reading {
            site: &self.site,
            who: &self.who,
            description,
            summary,
        })
    }

    /// Whoever reads one run is likely to want its changes, which no list would show.
    async fn read_and_watch(&self, id: &RunId) -> Result<Reading<'_>> {
        let reading = self.read(id).await?;
        self.watch.add(&reading).await;
        Ok(reading)
    }

    async fn reruns_of(&self, parent: &RunId, query: &RunQuery) -> Result<RunPage> {
        let mut runs = Vec::new();
        for id in self.site.shared.folder(parent).names_in(RERUNS).await? {
            // It may never have started, or be past Temporal's retention.
            runs.extend(found(self.run(&RunId(id)).await)?);
        }
        runs.retain(|run| query.admits(run, &run.search_text(), Time::now()));
        runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
        Ok(RunPage { runs, next: None })
    }
}

/// Replaces each item with a fuller one, a few at a time.
async fn fill_in<T: Send, F: Future<Output = Result<T>> + Send>(
    items: Vec<T>,
    fill: impl Fn(T) -> F,
) -> Result<Vec<T>> {
    let filled = Vec::from_iter(items.into_iter().map(fill));
    stream::iter(filled)
        .buffered(READS_AT_ONCE)
        .try_collect()
        .await
}

#[async_trait]
impl Source for Workers {
    fn name(&self) -> &str {
        self.others.name()
    }

    async fn about(&self) -> Result<About> {
        self.others.about().await
    }

    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>> {
        let with_inputs = async |gate: Gate| match our_run_of(&gate.gate_id) {
            // One that has just been decided is shown as it was listed.
            Some(run) => Ok(self
                .read(&run)
                .await?
                .full_run()
                .await?
                .gate
                .map(|now| *now)
                .filter(|now| now.gate_id == gate.gate_id)
                .unwrap_or(gate)),
            None => Ok(gate),
        };
        fill_in(self.others.gates(limit).await?, with_inputs).await
    }

    async fn inbox(&self, query: InboxQuery) -> Result<Inbox> {
        self.others.inbox(query).await
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        match our_run_of(id) {
            Some(run) => self.read_and_watch(&run).await?.gate(id).await,
            None => self.others.gate(id).await,
        }
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        if let Some(parent) = query.parent.as_ref().filter(|parent| is_ours(parent)) {
            return self.reruns_of(parent, query).await;
        }
        let page = self.others.runs(query).await?;
        let with_values = async |run: Run| {
            if query.brief || !is_ours(&run.run_id) {
                return Ok(run);
            }
            self.read(&run.run_id).await?.full_run().await
        };
        Ok(RunPage {
            runs: fill_in(page.runs, with_values).await?,
            next: page.next,
        })
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        if !is_ours(id) {
            return self.others.run(id).await;
        }
        self.read_and_watch(id).await?.full_run().await
    }

    async fn brief_run(&self, id: &RunId) -> Result<Run> {
        if !is_ours(id) {
            return self.others.brief_run(id).await;
        }
        Ok(self.read_and_watch(id).await?.brief_run().await)
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        let whole = GateId(prefix.into());
        if let Some(run) = our_run_of(&whole)
            && self.site.find_run(&run).await?.is_some()
        {
            return Ok(vec![whole]);
        }
        let mut ids = self.others.find_gates(prefix).await?;
        // Another engine's id must not cost a whole listing.
        if !prefix.is_empty()
            && hash::may_start_gate_id(prefix)
            && prefix.len() < "12345678-".len() + ID_LENGTH
        {
            let rows = self.others.inbox(InboxQuery::All).await?.rows.into_iter();
            ids.extend(
                rows.filter(|row| is_ours(&row.run_id) && row.gate_id.0.starts_with(prefix))
                    .map(|row| row.gate_id),
            );
        }
        Ok(ids)
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        let whole = RunId(prefix.into());
        // A list may not have a new run yet.
        if self.site.find_run(&whole).await?.is_some() {
            return Ok(vec![whole]);
        }
        self.others.find_runs(prefix).await
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        if !is_ours(run) {
            return self.others.trace(run, start, limit).await;
        }
        self.read(run).await?.trace(start, limit).await
    }

    async fn transcript(
        &self,
        run: &RunId,
        mut after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        if !is_ours(run) {
            return self.others.transcript(run, after, follow, out).await;
        }
        while !out.is_closed() {
            // This is read first, so that nothing which was said before the run stopped is missed.
            let reading = self.read(run).await?;
            let chunks = agent::chunks(
                &Tail::read(&reading.folder(), &transcript_name(run)).await?,
                after,
            );
            if let Some(last) = chunks.last() {
                after = last.seq;
                // If the receiver has gone, the loop ends.
                let _ = out
                    .send(Batch {
                        restart: false,
                        chunks,
                    })
                    .await;
            }
            if !follow || reading.brief_run().await.stopped() {
                break;
            }
            tokio::time::sleep(TRANSCRIPT_PAUSE).await;
        }
        Ok(())
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        if let Some((owner, digest)) = reads::parse_reference(reference) {
            return self
                .site
                .shared
                .folder(&owner)
                .get(digest)
                .await
                .map(Content::Bytes);
        }
        let of_log = reference
            .strip_prefix("log-")
            .and_then(|rest| rest.split_once('-'));
        let Some((run, _)) =
            of_log.filter(|(run, entry)| is_id(run) && entry.parse::<u64>().is_ok())
        else {
            return self.others.artifact(reference).await;
        };
        let folder = self.read(&RunId(run.into())).await?.folder();
        Ok(Content::Bytes(Tail::read(&folder, reference).await?.bytes))
    }

    async fn attempts(&self, run: &RunId) -> Result<Vec<Attempt>> {
        if !is_ours(run) {
            return self.others.attempts(run).await;
        }
        let mut attempts = Vec::new();
        for run in lineage::chain(self, run).await? {
            let gates = self.read(&run.run_id).await?.latest_gates().await?;
            attempts.push(Attempt { run, gates });
        }
        Ok(attempts)
    }

    async fn act(&self, action: Action) -> Result<Run> {
        match actions::our_run(&action) {
            Some(run) => self.act_on(&run, action).await,
            None => self.others.act(action).await,
        }
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        self.watch.changes(self, cursor).await
    }

    async fn outside_logs(&self, run: &RunId, after: u64) -> Option<Result<Vec<LogChunk>>> {
        let logs = async { self.read_and_watch(run).await?.logs(after).await };
        Some(is_ours(run).then_some(logs)?.await)
    }

    async fn start_on_workers(&self, start: Start) -> Option<Result<Run>> {
        Some(self.start_run(start).await)
    }

    async fn map_on_workers(&self, run: &RunId) -> Option<Result<Vec<MapStep>>> {
        let map = async { self.read(run).await?.map().await };
        Some(is_ours(run).then_some(map)?.await)
    }

    async fn triggers_on_workers(&self) -> Result<Vec<Trigger>> {
        self.site.triggers().await
    }
}
