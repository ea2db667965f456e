//! Lists runs. SwarmKit has no complete list, and a run in full costs a request.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::api::{Job, JobStatus};
use super::client::{Client, Jobs};
use super::events::Starts;
use super::inbox::Inbox;
use super::lineage::Parent;
use super::queue::Queue;
use super::run::{self, Context};
use crate::model::{Result, Run, RunId, RunStatus, Time};
use crate::outside::contract::{RunList, RunLoader, WantedRuns};

const JOBS_AT_ONCE: usize = 16;

struct Loader<'a> {
    client: &'a Client,
    wanted: WantedRuns<'a>,
    inbox: Inbox,
    starts: Starts,
    stored_parents: HashMap<RunId, RunId>,
    rejected: HashSet<RunId>,
}

/// Every run that any list, gate or event names, with about when it started.
pub fn start_times(jobs: &Jobs, queue: &Queue, starts: &Starts) -> HashMap<RunId, Time> {
    // From the roughest time to the most exact, since a later one replaces an earlier.
    let rounds = queue.rounds.iter().rev();
    let gated = rounds.map(|round| (&round.run, round.opened_at()));
    let started = starts.iter().map(|(id, (at, _))| (id, *at));
    let listed = jobs.listed.iter().map(|(id, job)| (id, job.created_at));
    let all = gated.chain(started).chain(listed);
    all.map(|(id, at)| (id.clone(), at)).collect()
}

pub async fn list<'a>(
    client: &'a Client,
    inbox: Inbox,
    wanted: WantedRuns<'a>,
) -> Result<RunList<'a>> {
    let starts = client.events.starts(&client.api).await?;
    let outcomes = client.events.outcomes(&client.api).await?;
    let rounds = inbox.queue.current_rounds();
    let rejected = rounds.filter(|round| outcomes.was_rejected(round));
    let rejected = rejected.map(|round| round.run.clone()).collect();
    let times = start_times(&inbox.jobs, &inbox.queue, &starts);
    let loader = Loader {
        client,
        wanted,
        inbox,
        starts,
        stored_parents: client.workspace.parents().await.unwrap_or_default(),
        rejected,
    };
    let mut index: Vec<_> = times.into_iter().map(|(id, at)| (at, id)).collect();
    index.retain(|(_, id)| loader.may_have_status(id) && loader.has_parent(id));
    Ok(RunList::Index(index, Box::new(loader)))
}

impl Loader<'_> {
    /// False if the lists already rule the run out, which saves a request.
    fn may_have_status(&self, id: &RunId) -> bool {
        let WantedRuns {
            status, attention, ..
        } = self.wanted;
        if let Some(gate) = self.inbox.gate_of(id) {
            let waiting_will_do = status.is_none_or(|status| status == RunStatus::Waiting);
            return waiting_will_do && (!attention || gate.attention.is_some());
        }
        let Some(listed) = self.inbox.jobs.status(id) else {
            return true;
        };
        let has_ended = listed.finished() || listed == JobStatus::Stopped;
        status.is_none_or(|status| status.finished() == has_ended) && !(attention && has_ended)
    }

    fn has_parent(&self, id: &RunId) -> bool {
        match self.wanted.parent {
            Some(wanted) => self.parent(id).is_some_and(|parent| parent.id == *wanted),
            None => true,
        }
    }

    fn parent(&self, id: &RunId) -> Option<Parent> {
        let labelled = self.starts.get(id).and_then(|(_, parent)| parent.clone());
        Parent::of(id, &self.client.ledger, labelled, &self.stored_parents)
    }

    async fn job(&self, id: &RunId) -> Result<Option<Job>> {
        let listed = self.inbox.jobs.status(id);
        if self.wanted.brief
            && let Some(cached) = self.client.cached_jobs.get(id)
            && listed.map_or(cached.status.finished(), |status| status == cached.status)
        {
            return Ok(Some(cached));
        }
        let mut job = self.client.job(id).await?;
        // A job that has been deferred since the inbox was read would lack its gate.
        if let (Some(job), Some(listed)) = (&mut job, listed)
            && listed.active()
        {
            job.status = listed;
        }
        Ok(job)
    }

    fn run(&self, job: Job) -> Run {
        let id = &job.job_id;
        let jobs = &self.inbox.jobs;
        let context = Context {
            gate: self.inbox.gate_of(id).cloned(),
            is_lost: jobs.listed.contains_key(id) && jobs.is_lost(&job),
            was_rejected: self.rejected.contains(id),
            parent: self.parent(id),
        };
        run::from_job(&job, context, &self.inbox.approvers)
    }
}

#[async_trait]
impl RunLoader for Loader<'_> {
    fn batch_size(&self) -> usize {
        JOBS_AT_ONCE
    }

    async fn load(&self, ids: &[RunId]) -> Result<Vec<Run>> {
        let jobs = try_join_all(ids.iter().map(|id| self.job(id))).await?;
        let jobs = jobs.into_iter().flatten();
        Ok(jobs.map(|job| self.run(job)).collect())
    }

    fn cuts_values(&self) -> bool {
        self.wanted.brief
    }
}
