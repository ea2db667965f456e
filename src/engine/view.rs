//! Stored records as one caller sees them, with what that caller may do.

use std::sync::LazyLock;

use super::launch::CLOCK_DRIVERS;
use crate::machine::{offers, preview};
use crate::model::{
    Artifact, Decided, Gate, GateRecord, GateStatus, Offers, Resolution, Result, Run, RunRecord,
    Stop, ValueKey, Verb, Who, permissions,
};
use crate::store::Tx;
use crate::workflow::Workflow;

/// How many of a run's latest gates its `decisions` cover. The audit has them all.
const RECENT_GATES: u32 = 200;

/// The operating system's name for the user of this process.
pub static OS_USER: LazyLock<String> = LazyLock::new(|| {
    whoami::username().unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw()))
});

/// The gate without its inputs, schema and answer.
pub fn gate(gate: &GateRecord, run: &RunRecord, who: &Who) -> Gate {
    let pending = gate.status == GateStatus::Pending;
    let artifacts = gate.artifacts.iter().map(|pin| Artifact {
        name: run.shown_path(&pin.path).into(),
        reference: pin.digest.clone(),
        digest: Some(pin.digest.clone()),
        size: Some(pin.size),
    });
    let mut view = Gate {
        workflow: run.workflow.clone(),
        step: gate.step.clone(),
        title: gate.title.clone(),
        due: gate.due.clone(),
        policy: gate.rules.as_ref().map(|rules| rules.policy.clone()),
        distinct_approvers: gate.approvers().map(str::to_owned).collect(),
        artifacts: artifacts.collect(),
        voided: gate.voided.clone(),
        opened_at: gate.opened_at,
        started_by: run.started_by.clone(),
        assistant: run.assistant.clone(),
        correlation_id: run.correlation_id.clone(),
        agent: run.agent_at(&gate.id).cloned(),
        attention: run.attention.clone().filter(|_| pending),
        summary: gate.summary.clone(),
        ..gate.outline(&run.id)
    };
    if let Some(standing) = gate.standing() {
        if pending {
            view.outstanding = standing.outstanding;
        }
        view.signoffs = standing.signoffs;
        view.progress = Some(standing.progress);
    }
    let why_not = |check: Result<()>| check.err().map(|refusal| refusal.message);
    let why_no_vote = match &run.attention {
        _ if !pending => Some(format!("this gate {}", view.describe_status())),
        Some(attention) if run.is_held() => Some(attention.detail.clone()),
        _ => why_not(permissions::check_voter(who, gate)),
    };
    let already_approved = || why_not(permissions::check_first_approval(who, gate));
    view.actions = repairs_for(who, run, pending.then_some(gate))
        .unless(Verb::Answer, why_no_vote.clone().or_else(already_approved))
        .unless(Verb::Reject, why_no_vote);
    view
}

/// Adds the bulky parts of a gate, which lists leave unread.
pub fn with_content(tx: &Tx, run: &RunRecord, mut gate: Gate) -> Result<Gate> {
    let content = tx.gate_content(&gate.gate_id)?;
    if gate.status == GateStatus::Pending {
        let mut then = match content.then {
            Some(then) => then,
            None => preview::then(&tx.definition(run)?, run.step_index, None),
        };
        if run.is_ask() {
            then.after_approve = Stop::Script { approved: true };
            then.after_reject = Stop::Script { approved: false };
        }
        // The driver is a child of the process that takes the decision.
        then.runs_as = Some(OS_USER.clone());
        gate.then = Some(then);
        gate.notes.extend(preview::repin_notes(run));
        if let Some(newer) = tx.newer_run_past_gate(run)? {
            gate.notes.push(format!(
                "A newer run of {} has already gone past this gate: {}, \"{}\".",
                run.workflow, newer.id, newer.title
            ));
        }
    }
    Ok(Gate {
        inputs: content.inputs,
        absent: content.absent,
        answer_schema: content.answer_schema,
        answer: content.answer,
        repinned: content.repinned,
        ..gate
    })
}

/// The run without its params, its output or its gate's inputs.
pub fn run(tx: &Tx, record: &RunRecord, who: &Who) -> Result<Run> {
    let mut run = record.outline();
    if let Some(pending) = tx.pending_gate(record)? {
        let gate = gate(&pending, record, who);
        run.actions = gate.actions.clone();
        run.gate = Some(Box::new(gate));
    } else {
        run.actions = repairs_for(who, record, None);
    }
    Ok(run)
}

/// Adds the bulky parts of a run, which lists leave unread.
pub fn with_values(tx: &Tx, record: &RunRecord, mut run: Run) -> Result<Run> {
    let workflow: Workflow = tx.definition(record)?;
    if let Some(gate) = run.gate.take() {
        run.gate = Some(Box::new(with_content(tx, record, *gate)?));
    }
    let gates = tx.recent_gates(record, RECENT_GATES)?;
    if run.queued {
        run.notes.push(format!(
            "It waits its turn: at most {CLOCK_DRIVERS} runs that the clock or a trigger has moved \
             take steps at once."
        ));
    }
    Ok(Run {
        params: tx.value(record, &ValueKey::Params)?,
        output: tx.value(record, &ValueKey::Output)?,
        params_schema: workflow.params,
        warnings: workflow.warnings,
        decisions: gates.iter().flat_map(decisions).collect(),
        ..run
    })
}

fn decisions(gate: &GateRecord) -> Vec<Decided> {
    let decided = |resolution: &Resolution, void| Decided {
        gate_id: gate.id.clone(),
        step: gate.step.clone(),
        void,
        resolution: resolution.clone(),
    };
    let voided = gate.voided.iter().map(|vote| decided(vote, true));
    let standing = gate.resolutions.iter().map(|vote| decided(vote, false));
    voided.chain(standing).collect()
}

fn repairs_for(who: &Who, run: &RunRecord, gate: Option<&GateRecord>) -> Offers {
    offers::repairs(run, gate).restrict(|verb| permissions::check_actor(who, verb, Some(run)))
}
