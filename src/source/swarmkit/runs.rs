//! A job, as the model shows a run.

use serde_json::{Value, json};

use super::SwarmKit;
use super::api::{Job, JobStatus};
use super::queue::Round;
use super::roster::Roster;
use crate::model::{Attention, Gate, Offers, Reason, Run, RunId, RunStatus, Verb, text};

/// A re-run's prompt is only its input, so the critique follows this in there.
pub const CRITIQUE: &str = "\n\nCritique of the previous attempt:\n";
const REJECTED: &str = "[GATE REJECTED]";

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Moving,
    AtGate,
    Asking,
    /// Deferred at a gate that is already decided.
    Unresumed,
    /// Running when its server went away.
    Lost,
    Stopped,
    Ended,
}

/// What a job's own record leaves out.
pub struct Setting<'a> {
    pub roster: &'a Roster,
    pub gate: Option<Gate>,
    pub lost: bool,
    /// A gate of its was turned down, and not by a late vote over an approval.
    pub turned_down: bool,
    pub lineage: Lineage,
}

#[derive(Default)]
pub struct Lineage {
    pub parent: Option<RunId>,
    pub earlier: u32,
}

pub fn offers(phase: Phase, roster: &Roster) -> Offers {
    let write = || roster.read_only();
    let offers = Offers::default().unless(Verb::Rerun, write());
    match phase {
        Phase::Moving => offers.unless(Verb::Cancel, write()),
        Phase::AtGate => offers
            .withhold(
                Verb::Cancel,
                "SwarmKit cannot stop a run that waits at a gate; reject the gate instead",
            )
            .withhold(Verb::Retry, "the run resumes once its gate is decided")
            .withhold(Verb::Extend, "SwarmKit's gates have no due time"),
        Phase::Asking => offers.withhold(
            Verb::Cancel,
            "a stop does not interrupt a question; reject it instead",
        ),
        Phase::Unresumed => offers
            .unless(Verb::Retry, write())
            .withhold(Verb::Cancel, "SwarmKit cannot stop a run that is deferred"),
        Phase::Lost => offers
            .withhold(Verb::Cancel, "nothing is running it")
            .withhold(
                Verb::Retry,
                "SwarmKit resumes only a deferred or stopped run",
            ),
        Phase::Stopped => offers.unless(Verb::Retry, write()),
        Phase::Ended => offers,
    }
}

/// The first line of the job's input, if that is known.
pub fn title(job: Option<&Job>) -> Option<String> {
    let line = text::head(job?.input.as_deref()?, 300)
        .lines()
        .find(|line| !line.trim().is_empty())?;
    Some(line.trim().into())
}

/// All of it, as the agent saw it.
pub fn inputs(job: &Job) -> Value {
    job.input
        .as_ref()
        .map_or(Value::Null, |input| json!({"input": input}))
}

pub fn params_schema() -> Value {
    json!({
        "type": "object",
        "required": ["input"],
        "properties": {"input": {"type": "string"}},
        "additionalProperties": false,
    })
}

/// `approved_first` says whether the log has a gate as approved when it first resolved.
pub fn turned_down(rounds: &[&Round], approved_first: impl Fn(&str) -> bool) -> bool {
    rounds.iter().any(|round| {
        !round.replaced && round.objection().is_some() && !approved_first(&round.first().gate_id)
    })
}

impl SwarmKit {
    pub fn job_run(
        &self,
        job: &Job,
        Setting {
            roster,
            gate,
            lost,
            turned_down,
            lineage,
        }: Setting,
    ) -> Run {
        let rejected = turned_down
            || job
                .output
                .as_ref()
                .is_some_and(|output| output.starts_with(REJECTED));
        let (status, phase) = match job.status {
            JobStatus::Deferred if gate.is_some() => (RunStatus::Waiting, Phase::AtGate),
            JobStatus::Deferred => (RunStatus::Waiting, Phase::Unresumed),
            JobStatus::Stopped => (RunStatus::Cancelled, Phase::Stopped),
            JobStatus::Completed if rejected => (RunStatus::Rejected, Phase::Ended),
            JobStatus::Completed => (RunStatus::Completed, Phase::Ended),
            JobStatus::Failed | JobStatus::Interrupted => (RunStatus::Failed, Phase::Ended),
            JobStatus::Unknown => (RunStatus::Waiting, Phase::Ended),
            _ if lost => (RunStatus::Waiting, Phase::Lost),
            _ if gate.is_some() => (RunStatus::Waiting, Phase::Asking),
            _ => (RunStatus::Running, Phase::Moving),
        };
        let stuck = match phase {
            Phase::Unresumed => Some(
                "No gate holds it any longer, but SwarmKit has not resumed it. Retry resumes it.",
            ),
            Phase::Lost => {
                Some("SwarmKit restarted while this ran, and nothing is running it now. Re-run it.")
            }
            _ if job.status == JobStatus::Unknown => {
                Some("SwarmKit gives it a status that holdpoint does not know.")
            }
            _ => None,
        };
        let mut gate = gate.filter(|_| matches!(phase, Phase::AtGate | Phase::Asking));
        let title = title(Some(job));
        if let (Phase::AtGate, Some(gate), Some(title)) = (phase, &mut gate, &title) {
            gate.title.clone_from(title);
        }
        let whole = job.input.as_deref();
        let parts = whole
            .filter(|_| lineage.parent.is_some())
            .and_then(|input| input.split_once(CRITIQUE));
        Run {
            run_id: job.job_id.clone(),
            source: self.name.clone(),
            workflow: job.topology.clone(),
            status,
            params: parts
                .map(|(input, _)| input)
                .or(whole)
                .map_or(Value::Null, |input| json!({"input": input})),
            params_schema: Some(params_schema()),
            output: job.output.clone().map_or(Value::Null, Value::String),
            // Other jobs keep a stale "awaiting review" there.
            error: (status == RunStatus::Failed)
                .then(|| job.error.clone().unwrap_or_else(|| "interrupted".into())),
            attention: stuck
                .map(|detail| Attention::new(Reason::Stuck, detail))
                .or_else(|| gate.as_ref()?.attention.clone()),
            parent_job_id: lineage.parent,
            attempt: lineage.earlier.saturating_add(1),
            critique: parts.map(|(_, critique)| critique.into()),
            correlation_id: job.correlation_id.clone(),
            title: title.unwrap_or_else(|| job.topology.clone()),
            step: gate.as_ref().map(|gate| gate.step.clone()),
            started_at: job.created_at,
            updated_at: job.completed_at.unwrap_or(job.created_at),
            notes: roster.advisory(Some(&job.topology)),
            actions: offers(phase, roster),
            gate: gate.map(Box::new),
            ..Run::default()
        }
    }
}
