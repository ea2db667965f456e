//! Stored records as one caller sees them, with what that caller may do.

use std::sync::LazyLock;

use super::launch::CLOCK_DRIVERS;
use crate::machine::{offers, preview};
use crate::model::policy::Rules;
use crate::model::{
    Artifact, Decided, Gate, GateContent, GateRecord, GateStatus, MapStep, Offers, Resolution,
    Result, Run, RunRecord, Stop, Then, Time, Tracer, ValueKey, Verb, Who, permissions,
};
use crate::store::Tx;
use crate::workflow::Workflow;

/// How many of a run's latest gates its `decisions` cover. The audit has them all.
const RECENT_GATES: u32 = 200;

const FAST: &str = "It was started with --fast, so its timers wake at once.";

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
        project: run.project(),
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
    let mut repairs = repairs_for(who, run, pending.then_some(gate));
    if repairs.has(Verb::HandBack) {
        repairs = repairs.unless(Verb::HandBack, why_no_vote.clone());
    }
    view.actions = repairs
        .unless(Verb::Answer, why_no_vote.clone().or_else(already_approved))
        .unless(Verb::Reject, why_no_vote);
    view
}

/// Adds the bulky parts of a gate, which lists leave unread.
pub fn with_content(tx: &Tx, run: &RunRecord, gate: Gate) -> Result<Gate> {
    let mut content = tx.gate_content(&gate.gate_id)?;
    if run.request.is_some() || gate.status != GateStatus::Pending {
        return Ok(with_this_content(run, gate, content, None));
    }
    let then = match content.then.take() {
        Some(then) => then,
        None => preview::then(&tx.definition(run)?, run.step_index, None),
    };
    content.then = Some(Then {
        // The driver is a child of the process that takes the decision.
        runs_as: Some(OS_USER.clone()),
        ..then
    });
    let rules = match gate.policy {
        Some(_) => tx.gate(&gate.gate_id)?.0.rules,
        None => None,
    };
    let mut gate = with_this_content(run, gate, content, rules.as_ref());
    if let Some(newer) = tx.newer_run_past_gate(run)? {
        gate.notes.push(format!(
            "A newer run of {} has already gone past this gate: {}, \"{}\".",
            run.workflow, newer.id, newer.title
        ));
    }
    Ok(gate)
}

/// The part of that which needs no store.
pub fn with_this_content(
    run: &RunRecord,
    mut gate: Gate,
    content: GateContent,
    rules: Option<&Rules>,
) -> Gate {
    if let Some(request) = &run.request {
        gate.tool_call = Some(request.tool_call(content.inputs.clone()));
        gate.notes.clone_from(&request.notes);
    } else if gate.status == GateStatus::Pending {
        gate.then = content.then;
        if let Some(then) = gate.then.as_mut().filter(|_| run.is_ask()) {
            then.after_approve = Stop::Script { approved: true };
            then.after_reject = Stop::Script { approved: false };
        }
        if let Some(rules) = rules {
            gate.notes.extend(rules.warnings(&run.other_authors()));
        }
        gate.notes.extend(preview::repin_notes(run));
        gate.notes.extend(run.fast.then(|| FAST.into()));
    }
    Gate {
        inputs: content.inputs,
        absent: content.absent,
        answer_schema: content.answer_schema,
        answer: content.answer,
        repinned: content.repinned,
        ..gate
    }
}

/// The run without its params, its output or its gate's inputs.
pub fn run(tx: &Tx, record: &RunRecord, who: &Who) -> Result<Run> {
    let mut run = run_at(record, tx.pending_gate(record)?.as_ref(), who);
    if let Some(group) = record.group.as_ref().filter(|_| record.waits_turn) {
        run.queued_behind = tx.group_members(group, 1)?.pop().map(|first| first.run);
    }
    Ok(run)
}

/// The part of that which needs no store.
pub fn run_at(record: &RunRecord, pending: Option<&GateRecord>, who: &Who) -> Run {
    let mut run = record.outline();
    if let Some(pending) = pending {
        let gate = gate(pending, record, who);
        run.actions = gate.actions.clone();
        run.gate = Some(Box::new(gate));
    } else {
        run.actions = repairs_for(who, record, None);
    }
    run
}

/// Adds the bulky parts of a run, which lists leave unread.
pub fn with_values(tx: &Tx, record: &RunRecord, mut run: Run) -> Result<Run> {
    let workflow: Workflow = tx.definition(record)?;
    if let Some(gate) = run.gate.take() {
        run.gate = Some(Box::new(with_content(tx, record, *gate)?));
    }
    let mut decided = Vec::new();
    for one in lineage(tx, record)? {
        for gate in tx.recent_gates(&one, RECENT_GATES)? {
            decided.extend(decisions(&gate, one.id != record.id));
        }
    }
    add_notes(tx, record, &mut run)?;
    Ok(Run {
        params: tx.value(record, &ValueKey::Params)?,
        output: tx.value(record, &ValueKey::Output)?,
        params_schema: workflow.params,
        warnings: workflow.warnings,
        decisions: decided,
        ..run
    })
}

/// The run's steps, with the path that it has taken.
pub fn map(tx: &Tx, record: &RunRecord, who: &Who) -> Result<Vec<MapStep>> {
    let mut tracer = Tracer::new(tx.definition::<Workflow>(record)?.map());
    for one in lineage(tx, record)? {
        tracer.inherit();
        tx.each_short_entry(&one, |entry| tracer.add(entry))?;
    }
    Ok(tracer.finish(&run(tx, record, who)?))
}

/// The runs that this one continues, oldest first, and then itself.
fn lineage(tx: &Tx, record: &RunRecord) -> Result<Vec<RunRecord>> {
    let mut runs = vec![record.clone()];
    while let Some(RunRecord {
        origin: Some(_),
        parent: Some(parent),
        ..
    }) = runs.last()
    {
        runs.push(tx.run(parent)?);
    }
    runs.reverse();
    Ok(runs)
}

/// Says in words why the run waits, and how it stands to other runs.
fn add_notes(tx: &Tx, record: &RunRecord, run: &mut Run) -> Result<()> {
    if run.queued {
        run.notes.push(format!(
            "It waits its turn: at most {CLOCK_DRIVERS} runs that the clock or a trigger has moved \
             take steps at once."
        ));
    }
    if let (Some(ahead), Some(group)) = (&run.queued_behind, &run.group) {
        let about = headline(tx, &tx.run(ahead)?)?;
        run.notes.push(format!(
            "It waits its turn in {group}, behind run {ahead} ({about})."
        ));
    }
    add_own_notes(record, run, tx.now);
    // A run that has had a gate has a title.
    let has_approval_or_effect = !record.title.is_empty() || !record.effects.is_empty();
    if run.continued_by.is_none()
        && run.status.finished()
        && record.resume.is_some()
        && has_approval_or_effect
        && let Some(newer) = tx.newer_run_with_effects(record)?
    {
        let about = headline(tx, &newer)?;
        run.notes.push(format!(
            "Continuing it could undo the effects of a newer run: {} ({about}).",
            newer.id
        ));
    }
    Ok(())
}

/// Those notes that need no other run to be read.
pub fn add_own_notes(record: &RunRecord, run: &mut Run, now: Time) {
    if let Some(next_try) = run.next_try {
        let when = next_try.at.max(now).relative(now);
        run.notes.push(format!(
            "Step {} has failed, and {} is due {when}.",
            record.step,
            next_try.describe()
        ));
    }
    // A pending gate says so itself.
    if run.fast && run.gate.is_none() {
        run.notes.push(FAST.into());
    }
    if let Some(newer) = &run.superseded_by {
        run.notes.push(format!("Run {newer} has superseded it."));
    }
    if let Some(parent) = &run.inherits_from {
        run.notes.push(format!(
            "It continues run {parent}, and inherits its results and approvals."
        ));
    }
    if let Some(child) = &run.continued_by {
        run.notes.push(format!("Run {child} has continued it."));
    }
}

fn headline(tx: &Tx, record: &RunRecord) -> Result<String> {
    Ok(run(tx, record, &Who::clock())?.headline())
}

pub fn decisions(gate: &GateRecord, inherited: bool) -> Vec<Decided> {
    let decided = |resolution: &Resolution, void| Decided {
        gate_id: gate.id.clone(),
        step: gate.step.clone(),
        void,
        inherited,
        resolution: resolution.clone(),
    };
    let voided = gate.voided.iter().map(|vote| decided(vote, true));
    let standing = gate.resolutions.iter().map(|vote| decided(vote, false));
    voided.chain(standing).collect()
}

fn repairs_for(who: &Who, run: &RunRecord, gate: Option<&GateRecord>) -> Offers {
    offers::repairs(run, gate).restrict(|verb| permissions::check_actor(who, verb, Some(run)))
}
