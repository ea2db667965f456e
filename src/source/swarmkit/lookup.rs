//! Reads one gate, one run, or a page of runs.

use std::collections::HashMap;

use futures_util::future::try_join_all;
use serde_json::Value;

use super::SwarmKit;
use super::api::{Item, Job, JobStatus, Labels};
use super::asking::{Asking, traceable};
use super::board::{Board, Jobs};
use super::queue::{Queue, Round, ask_id};
use super::roster::Roster;
use super::runs::{Lineage, Setting, turned_down};
use super::signing::Signing;
use crate::model::{
    Agent, AgentStatus, Code, Gate, GateStatus, Refusal, Result, Run, RunId, RunStatus, Time, Usage,
};
use crate::source::http::found;
use crate::source::{RunPage, RunQuery, listing};

/// A job's parent cannot be read over HTTP, but its labels come back on its events.
pub const PARENT_LABEL: &str = "holdpoint.parent";
pub const EARLIER_LABEL: &str = "holdpoint.earlier_attempts";
const JOBS_AT_ONCE: usize = 16;
const LONGEST_CHAIN: usize = 1_000;

impl SwarmKit {
    pub async fn queue(&self) -> Result<Queue> {
        self.api.items().await.map(Queue::new)
    }

    pub async fn round_gate(
        &self,
        round: &Round,
        job: Option<&Job>,
        roster: &Roster,
    ) -> Result<Gate> {
        let verdict = self.api.verdict(&round.first().gate_id).await?;
        Ok(self.signing_gate(&Signing {
            round,
            roster,
            job,
            verdict: Some(&verdict),
        }))
    }

    /// Refuses unless something still waits on the asking that `id` was issued for.
    pub async fn live_asking<'a>(&self, queue: &'a Queue, id: &str) -> Result<Asking<'a>> {
        let item = queue.ask(id).ok_or_else(|| Refusal::no_gate(id))?;
        let stale = |why: &str| {
            Refusal::new(
                Code::StaleGate,
                why,
                "Nothing was recorded. See `holdpoint gates`.",
            )
        };
        if ask_id(item).0 != id {
            return Err(stale(
                "this was asked again after it was shown, and is now another gate",
            ));
        }
        if item.status != "pending" {
            return Err(stale("this was already decided"));
        }
        let askings = self
            .askings(queue, self.running(&self.jobs().await?))
            .await?;
        let asking = askings.into_iter().find(|asking| asking.item.id == item.id);
        let mut asking = asking.ok_or_else(|| stale("no run waits for this any longer"))?;
        if let Some(job) = asking.jobs.first_mut() {
            *job = self.job(&job.job_id).await?.unwrap_or_else(|| job.clone());
        }
        Ok(asking)
    }

    pub async fn one_gate(&self, id: &str) -> Result<Gate> {
        let (roster, queue) = tokio::try_join!(self.roster(), self.queue())?;
        match queue.rounds.iter().find(|round| round.id.0 == id) {
            Some(round) => {
                self.round_gate(round, self.job(&round.run).await?.as_ref(), &roster)
                    .await
            }
            None => Ok(self.asking_gate(&self.live_asking(&queue, id).await?, &roster)),
        }
    }

    pub async fn one_run(&self, id: &RunId) -> Result<Run> {
        let run = self.read_run(id).await?;
        // A job and its gate are read apart, so one that resumed in between looks stuck once.
        if run.attention.is_some() {
            self.read_run(id).await
        } else {
            Ok(run)
        }
    }

    async fn read_run(&self, id: &RunId) -> Result<Run> {
        let (roster, job) = tokio::try_join!(self.roster(), self.job(id))?;
        let Some(job) = job else {
            return self.untraced_run(id, &roster).await;
        };
        let events = self.events_of(id).await?;
        let (mut gate, mut lost, mut rejected) = (None, false, false);
        match job.status {
            JobStatus::Deferred => {
                for round in self
                    .queue()
                    .await?
                    .rounds_of(id)
                    .into_iter()
                    .rev()
                    .filter(|round| !round.replaced)
                {
                    let read = self.round_gate(round, Some(&job), &roster).await?;
                    if read.status == GateStatus::Pending {
                        gate = Some(read);
                        break;
                    }
                }
            }
            JobStatus::Running => {
                let jobs = self.jobs().await?;
                lost = self.lost(&job, &jobs.held);
                if !lost && !self.open_requests(id).await?.is_empty() {
                    let queue = self.queue().await?;
                    let mut running = self.running(&jobs);
                    running.retain(|other| other.job_id != *id);
                    running.push(job.clone());
                    let askings = self.askings(&queue, running).await?;
                    let own = askings
                        .iter()
                        .find(|asking| asking.jobs.iter().any(|job| job.job_id == *id));
                    gate = own.map(|asking| self.asking_gate(asking, &roster));
                }
            }
            JobStatus::Completed => {
                let resolved = events
                    .iter()
                    .filter(|event| event.event_type == "approval.gate_resolved");
                rejected = turned_down(&self.queue().await?.rounds_of(id), |gate| {
                    let first = resolved.clone().find(|event| event.says("gate_id") == gate);
                    first.is_some_and(|event| event.says("status") == "approved")
                });
            }
            _ => {}
        }
        let parents = self
            .workspace_read(|workspace| workspace.parents())
            .await
            .unwrap_or_default();
        let lineage = self.lineage(id, events.first().map(|event| &event.labels), &parents);
        let mut run = self.job_run(
            &job,
            Setting {
                roster: &roster,
                gate,
                lost,
                turned_down: rejected,
                lineage,
            },
        );
        run.trace_count = events.len() as u64;
        run.agent = self.agent(&job, run.status).await?;
        if job.status != JobStatus::Stopped
            && events.iter().any(|event| event.event_type == "run.stopped")
        {
            run.notes
                .push("A stop was requested. SwarmKit acts on one only between agents, so it may not land.".into());
        }
        Ok(run)
    }

    /// An item that names no job stands for its own run.
    async fn untraced_run(&self, id: &RunId, roster: &Roster) -> Result<Run> {
        let queue = self.queue().await?;
        let item: &Item = queue
            .ask(&id.0)
            .filter(|item| !traceable(item))
            .ok_or_else(|| Refusal::no_run(id))?;
        let gate = self.asking_gate(
            &Asking {
                item,
                jobs: Vec::new(),
            },
            roster,
        );
        let status = match item.status.as_str() {
            "pending" => RunStatus::Waiting,
            "approved" => RunStatus::Completed,
            _ => RunStatus::Rejected,
        };
        Ok(Run {
            run_id: id.clone(),
            source: self.name.clone(),
            workflow: gate.workflow.clone(),
            title: gate.title.clone(),
            status,
            attempt: 1,
            started_at: item.timestamp,
            updated_at: item.timestamp,
            notes: vec!["SwarmKit does not say which job this review belongs to; the status is the review's.".into()],
            gate: (status == RunStatus::Waiting).then(|| Box::new(gate)),
            ..Run::default()
        })
    }

    /// A job that has been deferred reports no usage, but its trace has it.
    async fn agent(&self, job: &Job, status: RunStatus) -> Result<Option<Agent>> {
        let mut usage = Usage {
            input_tokens: job.usage_input_tokens.unwrap_or(0),
            output_tokens: job.usage_output_tokens.unwrap_or(0),
            cost_usd: job.usage_cost_usd,
        };
        if usage.input_tokens == 0 {
            let trace = self
                .api
                .get::<Value>(&["observability", "runs", &job.job_id.0, "trace"], &[])
                .await;
            let Some(trace) = found(trace)? else {
                return Ok(None);
            };
            let total = |name: &str| &trace["attributes"][format!("swarmkit.model.{name}")];
            usage = Usage {
                input_tokens: total("tokens_in").as_u64().unwrap_or(0),
                output_tokens: total("tokens_out").as_u64().unwrap_or(0),
                cost_usd: total("cost_usd").as_f64(),
            };
        }
        // SwarmKit reports 0 for a model whose price it does not know.
        usage.cost_usd.take_if(|cost| *cost == 0.0);
        let status = match status {
            RunStatus::Running => AgentStatus::Answering,
            RunStatus::Failed => AgentStatus::Failed,
            RunStatus::Cancelled => AgentStatus::Stopped,
            _ => AgentStatus::Answered,
        };
        Ok(Some(Agent {
            profile: job.topology.clone(),
            status,
            usage,
            error: None,
            scripted: false,
            hint: None,
        }))
    }

    /// From our own record, else the labels of a re-run by another holdpoint, else the workspace's store.
    fn lineage(
        &self,
        id: &RunId,
        labels: Option<&Labels>,
        parents: &HashMap<RunId, RunId>,
    ) -> Lineage {
        let kept = self.ledger.get(id);
        let label = |name| labels?.get(name)?.as_str();
        if kept.parent.is_some() {
            Lineage {
                parent: kept.parent,
                earlier: kept.earlier,
            }
        } else if let Some(parent) = label(PARENT_LABEL) {
            let earlier = label(EARLIER_LABEL)
                .and_then(|count| count.parse().ok())
                .unwrap_or(1);
            Lineage {
                parent: Some(RunId(parent.into())),
                earlier,
            }
        } else {
            let ancestors =
                std::iter::successors(parents.get(id), |id| parents.get(id)).take(LONGEST_CHAIN);
            Lineage {
                parent: parents.get(id).cloned(),
                earlier: ancestors.count() as u32,
            }
        }
    }

    /// Every run that any list, gate or event names, with about when it started.
    pub async fn run_index(&self, jobs: &Jobs, queue: &Queue) -> Result<HashMap<RunId, Time>> {
        let gated = queue
            .rounds
            .iter()
            .rev()
            .map(|round| (round.run.clone(), round.opened_at()));
        let mut index: HashMap<_, _> = gated.collect();
        index.extend(
            self.starts()
                .await?
                .seen
                .iter()
                .map(|(id, (at, _))| (id.clone(), *at)),
        );
        index.extend(
            jobs.listed
                .values()
                .map(|job| (job.job_id.clone(), job.created_at)),
        );
        Ok(index)
    }

    pub async fn page_of_runs(&self, query: &RunQuery) -> Result<RunPage> {
        let board = self.board().await?;
        let index = self
            .run_index(&board.jobs, &board.queue)
            .await?
            .into_iter()
            .filter(|(id, _)| may_match(&board, id, query));
        let index = listing::newest_first(index.collect(), query.after.as_deref(), |(id, at)| {
            (*at, id)
        });
        let parents = self
            .workspace_read(|workspace| workspace.parents())
            .await
            .unwrap_or_default();
        let mut rounds = HashMap::<_, Vec<_>>::new();
        board
            .queue
            .rounds
            .iter()
            .for_each(|round| rounds.entry(&round.run).or_default().push(round));

        let (mut page, now) = (RunPage::default(), Time::now());
        let mut rows = Vec::new();
        {
            let (starts, resolved) = (self.starts.lock().await, self.resolutions().await?);
            for (id, at) in index {
                let lineage = self.lineage(
                    &id,
                    starts.seen.get(&id).map(|(_, labels)| labels),
                    &parents,
                );
                let rounds = rounds.get(&id).map_or(&[][..], Vec::as_slice);
                let turned_down =
                    turned_down(rounds, |gate| resolved.seen.get(gate) == Some(&true));
                if query.parent.is_none() || query.parent == lineage.parent {
                    rows.push((id, at, lineage, turned_down));
                }
            }
        }
        let mut rows = rows.into_iter().peekable();
        while rows.peek().is_some() && page.runs.len() < query.limit {
            let batch: Vec<_> = rows
                .by_ref()
                .take(JOBS_AT_ONCE.min(query.limit - page.runs.len()))
                .collect();
            let jobs = try_join_all(
                batch
                    .iter()
                    .map(|(id, ..)| self.listed_job(&board, id, query.brief)),
            )
            .await?;
            for ((id, at, lineage, turned_down), job) in batch.into_iter().zip(jobs) {
                page.next = Some(listing::cursor(at, &id));
                let Some(job) = job else { continue };
                let gate = board
                    .waiting
                    .get(&id)
                    .map(|place| board.gates[*place].clone());
                let lost = self.lost(&job, &board.jobs.held) && board.jobs.listed.contains_key(&id);
                let run = self.job_run(
                    &job,
                    Setting {
                        roster: &board.roster,
                        gate,
                        lost,
                        turned_down,
                        lineage,
                    },
                );
                if query.admits(&run, &run.words(), now) {
                    page.runs.push(if query.brief {
                        Run {
                            params: Value::Null,
                            output: Value::Null,
                            ..run
                        }
                    } else {
                        run
                    });
                }
            }
        }
        page.next = page.next.filter(|_| rows.peek().is_some());
        Ok(page)
    }

    async fn listed_job(&self, board: &Board, id: &RunId, brief: bool) -> Result<Option<Job>> {
        let listed = board.jobs.listed.get(id).map(|job| job.status);
        let current =
            |job: &Job| listed.map_or(job.status.finished(), |status| status == job.status);
        if let Some(job) = self.remembered(id).filter(|job| brief && current(job)) {
            return Ok(Some(job));
        }
        // As the board has it, or a job that has been deferred since would lack its gate.
        let moving = listed.filter(|status| status.moving());
        Ok(self.job(id).await?.map(|job| Job {
            status: moving.unwrap_or(job.status),
            ..job
        }))
    }
}

/// False if the board already rules the run out, which saves a request.
fn may_match(board: &Board, id: &RunId, query: &RunQuery) -> bool {
    let wanted = query.status.or_else(|| query.filter.status());
    if let Some(gate) = board.waiting.get(id).map(|place| &board.gates[*place]) {
        return wanted.is_none_or(|status| status == RunStatus::Waiting)
            && (!query.attention || gate.attention.is_some());
    }
    let Some(job) = board.jobs.listed.get(id) else {
        return true;
    };
    let ended = job.status.finished() || job.status == JobStatus::Stopped;
    wanted.is_none_or(|status| status.finished() == ended) && !(query.attention && ended)
}
