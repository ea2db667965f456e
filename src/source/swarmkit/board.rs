//! Everything that waits on a server, found with a few requests however many gates there are.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::try_join_all;

use super::api::{Item, Job, JobStatus, Verdict};
use super::queue::{Queue, Round};
use super::roster::Roster;
use super::signing::Signing;
use super::{SwarmKit, runs};
use crate::model::{Gate, GateId, GateStatus, Result, RunId, text};
use crate::source::listing::fingerprint;

/// How much of a job's texts is remembered for lists.
const REMEMBERED_BYTES: usize = 1_000;

pub struct Board {
    pub roster: Arc<Roster>,
    pub jobs: Jobs,
    pub queue: Queue,
    pub gates: Vec<Gate>,
    /// The place in `gates` of the one that each run waits at.
    pub waiting: HashMap<RunId, usize>,
    /// Gates whose job's input is not known.
    pub untitled: HashSet<GateId>,
}

/// The newest hundred, and all that the server has touched since it started.
pub struct Jobs {
    pub listed: HashMap<RunId, Job>,
    pub held: HashSet<RunId>,
}

/// What has been learned at the cost of a request each.
#[derive(Default)]
pub struct Memory {
    jobs: HashMap<RunId, Job>,
    /// By the fingerprint of all that a verdict depends on.
    verdicts: HashMap<u64, Verdict>,
}

impl SwarmKit {
    pub async fn jobs(&self) -> Result<Jobs> {
        // In this order, a job that starts in between is never taken for one that the server lost.
        let stored: Vec<Job> = self.api.get(&["jobs", "history"], &[]).await?;
        let mut listed: HashMap<_, _> = stored
            .into_iter()
            .map(|job| (job.job_id.clone(), job))
            .collect();
        let mut held = HashSet::new();
        for job in self.api.held_jobs().await? {
            held.insert(job.job_id.clone());
            let status = job.status;
            listed.entry(job.job_id.clone()).or_insert(job).status = status;
        }
        Ok(Jobs { listed, held })
    }

    /// Jobs first: a job is deferred only after its items are written.
    pub async fn jobs_and_items(&self) -> Result<(Jobs, Vec<Item>, u64)> {
        let (jobs, items) = (self.jobs().await?, self.api.items().await?);
        let statuses = jobs
            .listed
            .values()
            .fold(0, |all, job| all ^ fingerprint((&job.job_id, job.status)));
        let state = fingerprint((statuses, &items));
        Ok((jobs, items, state))
    }

    /// It reads as running, but the server that ran it has restarted.
    pub fn lost(&self, job: &Job, held: &HashSet<RunId>) -> bool {
        let ours = !self.workers && job.source.as_deref() == Some("serve");
        job.status == JobStatus::Running && ours && !held.contains(&job.job_id)
    }

    pub fn running(&self, jobs: &Jobs) -> Vec<Job> {
        let running = jobs
            .listed
            .values()
            .filter(|job| job.status.moving() && !self.lost(job, &jobs.held));
        running.cloned().collect()
    }

    /// Fetches a job, and remembers enough of it for lists.
    pub async fn job(&self, id: &RunId) -> Result<Option<Job>> {
        let job = self.api.job(id).await?;
        if let Some(job) = &job {
            let [input, output, error] = [&job.input, &job.output, &job.error].map(|whole| {
                whole
                    .as_deref()
                    .map(|whole| text::head(whole, REMEMBERED_BYTES).to_owned())
            });
            self.memory().jobs.insert(
                id.clone(),
                Job {
                    input,
                    output,
                    error,
                    ..job.clone()
                },
            );
        }
        Ok(job)
    }

    /// As it was last fetched, with its texts cut short.
    pub fn remembered(&self, id: &RunId) -> Option<Job> {
        self.memory().jobs.get(id).cloned()
    }

    pub async fn board(&self) -> Result<Board> {
        let (roster, (jobs, items, state)) =
            tokio::try_join!(self.roster(), self.jobs_and_items())?;
        self.pulse.listed(state);
        let queue = Queue::new(items);
        let open = self.open_rounds(&queue, &jobs, &roster).await?;
        let inputs = self
            .workspace_read(|workspace| workspace.waiting_inputs())
            .await
            .unwrap_or_default();

        let (mut gates, mut waiting, mut untitled) = (Vec::new(), HashMap::new(), HashSet::new());
        for (round, verdict) in open {
            let known = inputs
                .get(&round.run)
                .cloned()
                .or_else(|| self.remembered(&round.run));
            untitled.extend(known.is_none().then(|| round.id.clone()));
            let job = known.or_else(|| jobs.listed.get(&round.run).cloned());
            let job = job.map(|job| Job {
                status: JobStatus::Deferred,
                ..job
            });
            let signing = Signing {
                round,
                roster: &roster,
                job: job.as_ref(),
                verdict: verdict.as_ref(),
            };
            waiting.insert(round.run.clone(), gates.len());
            // What is remembered of an input may be cut short.
            gates.push(Gate {
                inputs: Default::default(),
                ..self.signing_gate(&signing)
            });
        }
        for asking in self.askings(&queue, self.running(&jobs)).await? {
            waiting.extend(
                asking
                    .jobs
                    .iter()
                    .map(|job| (job.job_id.clone(), gates.len())),
            );
            gates.push(self.asking_gate(&asking, &roster));
        }
        Ok(Board {
            roster,
            jobs,
            queue,
            gates,
            waiting,
            untitled,
        })
    }

    /// No list has a job's input, which makes its gate's title. Looks up at most `most` more, from the top.
    pub async fn entitle(
        &self,
        gates: &mut [Gate],
        untitled: &HashSet<GateId>,
        most: usize,
    ) -> Result<()> {
        let lookups = gates
            .iter_mut()
            .filter(|gate| untitled.contains(&gate.gate_id))
            .take(most)
            .map(async |gate| {
                if let Some(title) = runs::title(self.job(&gate.run_id).await?.as_ref()) {
                    gate.title = title;
                }
                Ok(())
            });
        try_join_all(lookups).await.map(drop)
    }

    /// A verdict stalls the server, so it is asked for only where the votes might have settled the gate.
    async fn open_rounds<'a>(
        &self,
        queue: &'a Queue,
        jobs: &Jobs,
        roster: &Roster,
    ) -> Result<Vec<(&'a Round, Option<Verdict>)>> {
        let (mut open, mut resolved) = (Vec::new(), None);
        for round in queue.rounds.iter().filter(|round| !round.replaced) {
            let status = jobs.listed.get(&round.run).map(|job| job.status);
            let ended = self
                .memory()
                .jobs
                .get(&round.run)
                .is_some_and(|job| job.status.finished());
            if status.map_or(ended, |status| status != JobStatus::Deferred) {
                continue;
            }
            let untouched = round.items.iter().all(|item| item.status == "pending");
            let short = roster
                .funnel(round, None)
                .is_some_and(|funnel| funnel.signatures_short(round) > 0);
            if untouched || (short && round.objection().is_none()) {
                open.push((round, None));
                continue;
            }
            if status.is_none() {
                let resolved = match &resolved {
                    Some(resolved) => resolved,
                    None => resolved.insert(self.resolutions().await?),
                };
                let logged =
                    round.first().round == 0 && resolved.seen.contains_key(&round.first().gate_id);
                if logged
                    || self
                        .job(&round.run)
                        .await?
                        .is_some_and(|job| job.status != JobStatus::Deferred)
                {
                    continue;
                }
            }
            let key = fingerprint((round, roster));
            let known = self.memory().verdicts.get(&key).cloned();
            let verdict = match known {
                Some(verdict) => verdict,
                None => self.api.verdict(&round.first().gate_id).await?,
            };
            self.memory().verdicts.insert(key, verdict.clone());
            if (Signing {
                round,
                roster,
                job: None,
                verdict: Some(&verdict),
            })
            .status()
                == GateStatus::Pending
            {
                open.push((round, Some(verdict)));
            }
        }
        Ok(open)
    }
}
