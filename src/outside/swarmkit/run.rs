//! Turns a job into a run.

use serde_json::{Value, json};

use super::api::{Job, JobStatus};
use super::approvers::Approvers;
use super::lineage::Parent;
use crate::model::{Attention, Gate, Offers, Reason, Run, RunStatus, Verb};

pub const NO_DUE_TIME: &str = "SwarmKit's gates have no due time";
/// A re-run's prompt is only its input, so the critique is added there, after this heading.
pub const CRITIQUE_HEADING: &str = "\n\nCritique of the previous attempt:\n";
/// How SwarmKit starts the output of a job whose gate was rejected.
const REJECTED_OUTPUT: &str = "[GATE REJECTED]";

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Working,
    AtApproval,
    AtRequest,
    /// Deferred at a gate that is already decided.
    NotResumed,
    /// Running when its server went away.
    Lost,
    Stopped,
    Ended,
    Unknown,
}

/// What a job's own record leaves out.
#[derive(Default)]
pub struct Context {
    pub gate: Option<Gate>,
    pub is_lost: bool,
    pub was_rejected: bool,
    pub parent: Option<Parent>,
}

impl Phase {
    fn of(job: &Job, context: &Context) -> Self {
        match job.status {
            JobStatus::Deferred if context.gate.is_some() => Self::AtApproval,
            JobStatus::Deferred => Self::NotResumed,
            JobStatus::Stopped => Self::Stopped,
            JobStatus::Completed | JobStatus::Failed | JobStatus::Interrupted => Self::Ended,
            JobStatus::Unknown => Self::Unknown,
            _ if context.is_lost => Self::Lost,
            _ if context.gate.is_some() => Self::AtRequest,
            _ => Self::Working,
        }
    }

    pub fn actions(self, approvers: &Approvers) -> Offers {
        let actions = Offers::default().unless(Verb::Rerun, approvers.read_only());
        match self {
            Self::Working => actions.unless(Verb::Cancel, approvers.read_only()),
            Self::AtApproval => {
                let why =
                    "SwarmKit cannot stop a run that waits at a gate; reject the gate instead";
                actions
                    .withhold(Verb::Cancel, why)
                    .withhold(Verb::Retry, "the run resumes once its gate is decided")
                    .withhold(Verb::Extend, NO_DUE_TIME)
            }
            Self::AtRequest => {
                let why = "a stop does not interrupt a question; reject it instead";
                actions.withhold(Verb::Cancel, why)
            }
            Self::NotResumed => actions
                .unless(Verb::Retry, approvers.read_only())
                .withhold(Verb::Cancel, "SwarmKit cannot stop a run that is deferred"),
            Self::Lost => {
                let why = "SwarmKit resumes only a deferred or stopped run";
                let actions = actions.withhold(Verb::Retry, why);
                actions.withhold(Verb::Cancel, "nothing is running it")
            }
            Self::Stopped => actions.unless(Verb::Retry, approvers.read_only()),
            Self::Ended | Self::Unknown => actions,
        }
    }

    fn attention(self) -> Option<Attention> {
        let detail = match self {
            Self::NotResumed => {
                "No gate holds it any longer, but SwarmKit has not resumed it. Retry resumes it."
            }
            Self::Lost => {
                "SwarmKit restarted while this ran, and nothing is running it now. Re-run it."
            }
            Self::Unknown => "SwarmKit gives it a status that holdpoint does not know.",
            _ => return None,
        };
        Some(Attention::new(Reason::Stuck, detail))
    }
}

/// A job's input as params, or as a gate's inputs.
pub fn input_object(input: Option<&str>) -> Value {
    input.map_or(Value::Null, |input| json!({"input": input}))
}

pub fn params_schema() -> Value {
    json!({
        "type": "object",
        "required": ["input"],
        "properties": {"input": {"type": "string"}},
        "additionalProperties": false,
    })
}

pub fn from_job(job: &Job, context: Context, approvers: &Approvers) -> Run {
    let phase = Phase::of(job, &context);
    let output = job.output.as_deref().unwrap_or_default();
    let was_rejected = context.was_rejected || output.starts_with(REJECTED_OUTPUT);
    let status = match job.status {
        JobStatus::Stopped => RunStatus::Cancelled,
        JobStatus::Completed if was_rejected => RunStatus::Rejected,
        JobStatus::Completed => RunStatus::Completed,
        JobStatus::Failed | JobStatus::Interrupted => RunStatus::Failed,
        _ if phase == Phase::Working => RunStatus::Running,
        _ => RunStatus::Waiting,
    };
    let mut run = Run {
        run_id: job.job_id.clone(),
        workflow: job.topology.clone(),
        status,
        params: input_object(job.input.as_deref()).into(),
        params_schema: Some(params_schema()),
        output: json!(job.output).into(),
        attention: phase.attention(),
        attempt: 1,
        correlation_id: job.correlation_id.clone(),
        title: job.title().unwrap_or_else(|| job.topology.clone()),
        started_at: job.created_at,
        updated_at: job.completed_at.unwrap_or(job.created_at),
        notes: approvers.undefined_roles(Some(&job.topology)),
        actions: phase.actions(approvers),
        ..Run::default()
    };
    // A job that has not failed keeps a stale "awaiting review" in its `error`.
    if status == RunStatus::Failed {
        run.error = Some(job.error.as_deref().unwrap_or("interrupted").into());
    }
    if let Some(parent) = context.parent {
        run.parent_job_id = Some(parent.id);
        run.attempt = parent.attempt.saturating_add(1);
        let whole_input = job.input.as_deref().unwrap_or_default();
        if let Some((input, critique)) = whole_input.split_once(CRITIQUE_HEADING) {
            run.params = input_object(Some(input)).into();
            run.critique = Some(critique.into());
        }
    }
    if let (Some(mut gate), Phase::AtApproval | Phase::AtRequest) = (context.gate, phase) {
        if phase == Phase::AtApproval {
            gate.title = job.title().unwrap_or(gate.title);
        }
        run.attention = gate.attention.clone();
        run.step = Some(gate.step.clone());
        run.gate = Some(Box::new(gate));
    }
    run
}
