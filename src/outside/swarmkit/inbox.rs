//! Everything that waits on a server, found with a few requests however many gates there are.

use std::collections::HashMap;
use std::sync::Arc;

use super::api::{Item, Job, JobStatus};
use super::approval::Approval;
use super::approvers::Approvers;
use super::client::{Client, Jobs};
use super::polling::Poller;
use super::queue::{Queue, Round};
use super::request;
use crate::model::{Gate, GateStatus, LazyValue, Result, RunId};
use crate::outside::contract::PendingGates;

pub struct Inbox {
    pub approvers: Arc<Approvers>,
    pub jobs: Jobs,
    pub queue: Queue,
    /// A gate is incomplete if its job's input, and so its title, is not known.
    pub pending: PendingGates,
    /// For each run that waits, the index of its gate in `pending`.
    gate_by_run: HashMap<RunId, usize>,
}

impl Inbox {
    pub async fn read(client: &Client, poller: &Poller) -> Result<Self> {
        // Jobs first, since a job is deferred only after its items are written.
        let jobs_then_items = async { Ok((client.jobs().await?, client.api.items().await?)) };
        let (approvers, (jobs, items)) = tokio::try_join!(client.approvers(), jobs_then_items)?;
        poller.note_listing(&jobs, &items);
        let queue = Queue::new(items);
        let approvals = pending_approvals(client, &queue, &jobs, &approvers).await?;
        let stored_jobs = client.workspace.deferred_jobs().await.unwrap_or_default();

        let mut pending = PendingGates::default();
        let mut gate_by_run = HashMap::new();
        for approval in approvals {
            let Round { id, run, .. } = approval.round;
            let stored = stored_jobs.get(run).cloned();
            let mut job = stored.or_else(|| client.cached_jobs.get(run));
            if job.is_none() {
                pending.incomplete.insert(id.clone());
                job = jobs.listed.get(run).cloned();
            }
            // A cached job may have the status from before it was deferred.
            let status = JobStatus::Deferred;
            let job = job.map(|job| Job { status, ..job });
            let job = job.as_ref();
            let mut gate = Approval { job, ..approval }.gate();
            // A stored or cached input may be cut short.
            gate.inputs = LazyValue::default();
            gate_by_run.insert(run.clone(), pending.gates.len());
            pending.gates.push(gate);
        }
        for request in request::waiting(&client.api, &queue, jobs.active()).await? {
            for job in &request.jobs {
                gate_by_run.insert(job.job_id.clone(), pending.gates.len());
            }
            pending.gates.push(request.gate(&approvers));
        }
        Ok(Self {
            approvers,
            jobs,
            queue,
            pending,
            gate_by_run,
        })
    }

    pub fn gate_of(&self, run: &RunId) -> Option<&Gate> {
        self.pending.gates.get(*self.gate_by_run.get(run)?)
    }
}

/// A verdict stalls the server, so it is asked for only where the votes may have settled the gate.
async fn pending_approvals<'a>(
    client: &Client,
    queue: &'a Queue,
    jobs: &Jobs,
    approvers: &'a Approvers,
) -> Result<Vec<Approval<'a>>> {
    let mut pending = Vec::new();
    let mut outcomes = None;
    for round in queue.current_rounds() {
        let listed_status = jobs.status(&round.run);
        let may_wait = match listed_status {
            Some(status) => status == JobStatus::Deferred,
            None => !is_known_to_have_finished(client, &round.run),
        };
        if !may_wait {
            continue;
        }
        let mut approval = Approval {
            round,
            approvers,
            job: None,
            verdict: None,
        };
        if may_be_settled(round, approvers) {
            // For a job too old to be listed, the event log or the job itself is cheaper to ask.
            if listed_status.is_none() {
                if outcomes.is_none() {
                    outcomes = Some(client.events.outcomes(&client.api).await?);
                }
                let is_logged = outcomes.as_ref().is_some_and(|log| log.has_resolved(round));
                if is_logged || has_left_its_gate(client, &round.run).await? {
                    continue;
                }
            }
            approval.verdict = Some(client.cached_verdict(round, approvers).await?);
        }
        if approval.status() == GateStatus::Pending {
            pending.push(approval);
        }
    }
    Ok(pending)
}

fn may_be_settled(round: &Round, approvers: &Approvers) -> bool {
    if round.items.iter().all(Item::is_pending) {
        return false;
    }
    let funnel = approvers.funnel(round, None);
    let lacks_signatures = funnel.is_some_and(|funnel| funnel.signatures_missing(round) > 0);
    !lacks_signatures || round.objection().is_some()
}

fn is_known_to_have_finished(client: &Client, run: &RunId) -> bool {
    let job = client.cached_jobs.get(run);
    job.is_some_and(|job| job.status.finished())
}

async fn has_left_its_gate(client: &Client, run: &RunId) -> Result<bool> {
    let job = client.job(run).await?;
    Ok(job.is_some_and(|job| job.status != JobStatus::Deferred))
}
