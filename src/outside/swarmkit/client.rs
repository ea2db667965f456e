//! The connection to a server, with what has been learned from it at the cost of a request each.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::api::{Api, Job, JobStatus, Verdict};
use super::approvers::Approvers;
use super::events::EventLog;
use super::queue::{Queue, Round};
use super::workspace::Workspace;
use crate::config::SourceSpec;
use crate::model::{Actor, Result, RunId, Who, text};
use crate::outside::cache::Cache;
use crate::outside::hash::fingerprint;
use crate::outside::http::Http;
use crate::outside::ledger::Ledger;
use crate::outside::watch::Watch;

/// How long roles and policies are shown without being read again. A decision always reads them.
const APPROVERS_LIFE: Duration = Duration::from_secs(30);
/// How much of a job's input, output and error is cached for lists.
const CACHED_BYTES: usize = 1_000;

pub struct Client {
    pub api: Api,
    pub actor: Actor,
    pub workspace: Workspace,
    pub watch: Watch,
    pub ledger: Ledger,
    pub events: EventLog,
    /// Each as it was last fetched, with its texts cut short.
    pub cached_jobs: Cache<RunId, Job>,
    /// By the fingerprint of all that a verdict depends on.
    cached_verdicts: Cache<u64, Verdict>,
    cached_approvers: Mutex<Option<(Instant, Arc<Approvers>)>>,
    uses_workers: bool,
}

/// The newest hundred jobs, and all that the server has touched since it started.
pub struct Jobs {
    pub listed: HashMap<RunId, Job>,
    /// Those in the server's memory, which a restart empties.
    in_memory: HashSet<RunId>,
    /// Jobs run in other processes, so the server's memory does not tell whether one is alive.
    uses_workers: bool,
}

impl Client {
    pub fn new(spec: &SourceSpec, who: &Who) -> Result<Self> {
        let http = Http::new(spec);
        let workspace = Workspace::new(spec.folder("workspace"));
        Ok(Self {
            api: Api { http },
            actor: who.actor,
            watch: workspace.watch(),
            workspace,
            ledger: Ledger::new(spec),
            events: EventLog::default(),
            cached_jobs: Cache::default(),
            cached_verdicts: Cache::default(),
            cached_approvers: Mutex::default(),
            uses_workers: spec.switch("workers")?,
        })
    }

    pub async fn approvers(&self) -> Result<Arc<Approvers>> {
        let mut cached = self.cached_approvers.lock().await;
        if let Some((read_at, approvers)) = &*cached
            && read_at.elapsed() < APPROVERS_LIFE
        {
            return Ok(approvers.clone());
        }
        let read_at = Instant::now();
        let approvers = Arc::new(Approvers::read(&self.api, self.actor).await?);
        *cached = Some((read_at, approvers.clone()));
        Ok(approvers)
    }

    pub async fn queue(&self) -> Result<Queue> {
        self.api.items().await.map(Queue::new)
    }

    pub async fn jobs(&self) -> Result<Jobs> {
        // In this order, a job that starts in between is never taken for one that the server lost.
        let stored: Vec<Job> = self.api.get(&["jobs", "history"], &[]).await?;
        let in_memory: Vec<Job> = self.api.get(&["jobs"], &[]).await?;
        let by_id = stored.into_iter().map(|job| (job.job_id.clone(), job));
        let mut jobs = Jobs {
            listed: by_id.collect(),
            in_memory: in_memory.iter().map(|job| job.job_id.clone()).collect(),
            uses_workers: self.uses_workers,
        };
        for job in in_memory {
            let status = job.status;
            jobs.listed.entry(job.job_id.clone()).or_insert(job).status = status;
        }
        Ok(jobs)
    }

    /// Fetches a job, and caches enough of it for lists.
    pub async fn job(&self, id: &RunId) -> Result<Option<Job>> {
        let job = self.api.job(id).await?;
        if let Some(mut cached) = job.clone() {
            let texts = [&mut cached.input, &mut cached.output, &mut cached.error];
            for whole in texts.into_iter().flatten() {
                *whole = text::head(whole, CACHED_BYTES).into();
            }
            self.cached_jobs.insert(id.clone(), cached);
        }
        Ok(job)
    }

    /// Asks the server again only if the votes or the policy have changed.
    pub async fn cached_verdict(&self, round: &Round, approvers: &Approvers) -> Result<Verdict> {
        let key = fingerprint((round, approvers));
        if let Some(verdict) = self.cached_verdicts.get(&key) {
            return Ok(verdict);
        }
        let verdict = self.api.verdict(&round.first().gate_id).await?;
        self.cached_verdicts.insert(key, verdict.clone());
        Ok(verdict)
    }
}

impl Jobs {
    pub fn status(&self, id: &RunId) -> Option<JobStatus> {
        self.listed.get(id).map(|job| job.status)
    }

    /// It reads as running, but the server that ran it has restarted.
    pub fn is_lost(&self, job: &Job) -> bool {
        let ran_in_server = !self.uses_workers && job.source.as_deref() == Some("serve");
        job.status == JobStatus::Running && ran_in_server && !self.in_memory.contains(&job.job_id)
    }

    pub fn active(&self) -> Vec<Job> {
        let is_active = |job: &&Job| job.status.active() && !self.is_lost(job);
        self.listed.values().filter(is_active).cloned().collect()
    }
}
