//! Reads one gate or one run.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::api::{Api, Item, ItemStatus, Job, JobStatus};
use super::approval::Approval;
use super::approvers::Approvers;
use super::client::{Client, Jobs};
use super::events::{self, Outcomes};
use super::lineage::Parent;
use super::queue::{Queue, Round, request_id};
use super::request::{self, Request};
use super::run::{self, Context};
use crate::model::{
    Agent, AgentStatus, Code, Gate, GateId, GateStatus, Refusal, Result, Run, RunId, RunStatus,
    Usage,
};
use crate::outside::contract::{GateReading, Purpose};
use crate::outside::http::found;

/// The items of the review queue that a vote on a gate may be written to.
pub enum VoteTarget {
    Approval { signable: Vec<Item>, me: String },
    Request(Box<Item>),
}

pub async fn gate(
    client: &Client,
    id: &GateId,
    purpose: Purpose,
) -> Result<GateReading<VoteTarget>> {
    let approvers = async {
        match purpose {
            Purpose::Show => client.approvers().await,
            Purpose::Write => Ok(Arc::new(Approvers::read(&client.api, client.actor).await?)),
        }
    };
    let (approvers, queue) = tokio::try_join!(approvers, client.queue())?;
    let Some(round) = queue.rounds.iter().find(|round| round.id == *id) else {
        let request = waiting_request(client, &queue, id).await?;
        return Ok(GateReading {
            gate: request.gate(&approvers),
            barred: request.check_may_answer(&approvers).err(),
            state: VoteTarget::Request(Box::new(request.item.clone())),
        });
    };
    // The later of these two reads is the fresher. To show a gate, that should be its verdict, and
    // before a vote it should be whether the job still waits.
    let mut job = None;
    if purpose == Purpose::Show {
        job = client.job(&round.run).await?;
    }
    let mut approval = with_verdict(&client.api, round, None, &approvers).await?;
    if purpose == Purpose::Write {
        job = client.job(&round.run).await?;
    }
    approval.job = job.as_ref();
    let signable = approval.signable();
    Ok(GateReading {
        gate: approval.gate(),
        barred: signable.as_ref().err().cloned(),
        state: VoteTarget::Approval {
            signable: signable.into_iter().flatten().cloned().collect(),
            me: approvers.me.clone(),
        },
    })
}

pub async fn run(client: &Client, id: &RunId) -> Result<Run> {
    let (approvers, job) = tokio::try_join!(client.approvers(), client.job(id))?;
    let Some(job) = job else {
        return run_of_jobless_item(&client.queue().await?, id, &approvers);
    };
    let events = events::of_run(&client.api, id).await?;
    let mut context = Context::default();
    match job.status {
        JobStatus::Deferred => context.gate = pending_approval(client, &job, &approvers).await?,
        JobStatus::Running => {
            let jobs = client.jobs().await?;
            context.is_lost = jobs.is_lost(&job);
            if !context.is_lost {
                context.gate = pending_request(client, &job, &jobs, &approvers).await?;
            }
        }
        JobStatus::Completed => {
            let mut outcomes = Outcomes::default();
            events.iter().for_each(|event| outcomes.add(event));
            let queue = client.queue().await?;
            let mut rounds = queue.current_rounds_of(id);
            context.was_rejected = rounds.any(|round| outcomes.was_rejected(round));
        }
        _ => {}
    }
    let stored_parents = client.workspace.parents().await.unwrap_or_default();
    let labels = events.first().map(|event| &event.labels);
    let labelled = labels.and_then(Parent::from_labels);
    context.parent = Parent::of(id, &client.ledger, labelled, &stored_parents);

    let mut run = run::from_job(&job, context, &approvers);
    run.trace_count = events.len() as u64;
    run.agent = agent(&client.api, &job, run.status).await?;
    let stop_requested = events.iter().any(|event| event.event_type == "run.stopped");
    if stop_requested && job.status != JobStatus::Stopped {
        let note =
            "A stop was requested. SwarmKit acts on one only between agents, so it may not land.";
        run.notes.push(note.into());
    }
    Ok(run)
}

/// The latest round of each approval of these runs.
pub async fn approvals_of(client: &Client, runs: &[Run]) -> Result<HashMap<RunId, Vec<Gate>>> {
    let approvers = client.approvers().await?;
    let queue = client.queue().await?;
    let mut gates_by_run = HashMap::new();
    for Run { run_id, .. } in runs {
        let job = client.job(run_id).await?;
        let mut gates = Vec::new();
        for round in queue.current_rounds_of(run_id) {
            let approval = with_verdict(&client.api, round, job.as_ref(), &approvers).await?;
            gates.push(approval.gate());
        }
        gates_by_run.insert(run_id.clone(), gates);
    }
    Ok(gates_by_run)
}

async fn with_verdict<'a>(
    api: &Api,
    round: &'a Round,
    job: Option<&'a Job>,
    approvers: &'a Approvers,
) -> Result<Approval<'a>> {
    Ok(Approval {
        round,
        approvers,
        job,
        verdict: Some(api.verdict(&round.first().gate_id).await?),
    })
}

async fn pending_approval(
    client: &Client,
    job: &Job,
    approvers: &Approvers,
) -> Result<Option<Gate>> {
    let queue = client.queue().await?;
    for round in queue.current_rounds_of(&job.job_id).rev() {
        let approval = with_verdict(&client.api, round, Some(job), approvers).await?;
        if approval.status() == GateStatus::Pending {
            return Ok(Some(approval.gate()));
        }
    }
    Ok(None)
}

async fn pending_request(
    client: &Client,
    job: &Job,
    jobs: &Jobs,
    approvers: &Approvers,
) -> Result<Option<Gate>> {
    let id = &job.job_id;
    if events::open_requests(&client.api, id).await?.is_empty() {
        return Ok(None);
    }
    let queue = client.queue().await?;
    // Other jobs may share the request. This one goes in as it was fetched, with its input.
    let mut active = jobs.active();
    active.retain(|other| other.job_id != *id);
    active.push(job.clone());
    let requests = request::waiting(&client.api, &queue, active).await?;
    let is_ours = |request: &&Request| request.jobs.iter().any(|job| job.job_id == *id);
    let request = requests.iter().find(is_ours);
    Ok(request.map(|request| request.gate(approvers)))
}

/// Refuses unless something still waits for the request that `id` was issued for.
async fn waiting_request<'a>(
    client: &Client,
    queue: &'a Queue,
    id: &GateId,
) -> Result<Request<'a>> {
    let item = queue.request(&id.0).ok_or_else(|| Refusal::no_gate(id))?;
    let hint = "Nothing was recorded. See `holdpoint gates`.";
    let stale = |why: &str| Err(Refusal::new(Code::StaleGate, why, hint));
    if request_id(item) != id.0 {
        return stale("this was asked again after it was shown, and is now another gate");
    }
    if !item.is_pending() {
        return stale("this was already decided");
    }
    let active = client.jobs().await?.active();
    let requests = request::waiting(&client.api, queue, active).await?;
    let Some(mut request) = requests.into_iter().find(|it| it.item.id == item.id) else {
        return stale("no run waits for this any longer");
    };
    // A listed job lacks its input.
    if let Some(first) = request.jobs.first_mut()
        && let Some(whole) = client.job(&first.job_id).await?
    {
        *first = whole;
    }
    Ok(request)
}

/// An item that has no job stands for its own run.
fn run_of_jobless_item(queue: &Queue, id: &RunId, approvers: &Approvers) -> Result<Run> {
    let item = queue.request(&id.0).filter(|item| !item.has_a_job());
    let item = item.ok_or_else(|| Refusal::no_run(id))?;
    let gate = Request::without_jobs(item).gate(approvers);
    let note =
        "SwarmKit does not say which job this review belongs to; the status is the review's.";
    Ok(Run {
        run_id: id.clone(),
        workflow: gate.workflow.clone(),
        title: gate.title.clone(),
        status: match item.status {
            ItemStatus::Pending => RunStatus::Waiting,
            ItemStatus::Approved => RunStatus::Completed,
            _ => RunStatus::Rejected,
        },
        attempt: 1,
        started_at: item.timestamp,
        updated_at: item.timestamp,
        notes: vec![note.into()],
        gate: item.is_pending().then(|| Box::new(gate)),
        ..Run::default()
    })
}

async fn agent(api: &Api, job: &Job, status: RunStatus) -> Result<Option<Agent>> {
    let mut usage = Usage {
        input_tokens: job.usage_input_tokens.unwrap_or(0),
        output_tokens: job.usage_output_tokens.unwrap_or(0),
        cost_usd: job.usage_cost_usd,
    };
    // A job that has been deferred reports no usage, but its trace has it.
    if usage.input_tokens == 0 {
        let path = ["observability", "runs", &job.job_id.0, "trace"];
        let Some(trace) = found(api.get::<Value>(&path, &[]).await)? else {
            return Ok(None);
        };
        let total = |name: &str| &trace["attributes"][format!("swarmkit.model.{name}")];
        usage.input_tokens = total("tokens_in").as_u64().unwrap_or(0);
        usage.output_tokens = total("tokens_out").as_u64().unwrap_or(0);
        usage.cost_usd = total("cost_usd").as_f64();
    }
    // SwarmKit reports 0 for a model whose price it does not know.
    usage.cost_usd = usage.cost_usd.filter(|cost| *cost != 0.0);
    Ok(Some(Agent {
        profile: job.topology.clone(),
        status: match status {
            RunStatus::Running => AgentStatus::Answering,
            RunStatus::Failed => AgentStatus::Failed,
            RunStatus::Cancelled => AgentStatus::Stopped,
            _ => AgentStatus::Answered,
        },
        usage,
        error: None,
        scripted: false,
        hint: None,
    }))
}
