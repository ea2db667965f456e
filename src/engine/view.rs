//! Stored records as one caller sees them, with what that caller may do.

use std::sync::LazyLock;

use super::{approvals, decide, pins};
use crate::model::{
    Actor, Artifact, Decided, Gate, GateKind, GateStatus, Offers, Reason, Result, Run, Stop, Then,
    Verb, Who, text,
};
use crate::store::{APPROVED, GateRecord, Part, RunRecord, Tx};
use crate::workflow::Workflow;

pub(super) const PEOPLE_ONLY: &str = "only a person may do that";
/// How many of a run's latest gates its `decisions` cover. The audit has them all.
const GATES_RECALLED: u32 = 200;

/// The operating system's name for the user of this process.
pub static OS_USER: LazyLock<String> = LazyLock::new(|| {
    whoami::username().unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw()))
});

/// The gate without its inputs, schema and answer.
pub fn gate(gate: &GateRecord, run: &RunRecord, who: &Who) -> Gate {
    let pending = gate.status == GateStatus::Pending;
    let standing = gate.standing();
    let artifacts = gate.artifacts.iter().map(|pin| Artifact {
        name: shown_path(run, &pin.path).into(),
        reference: pin.digest.clone(),
        digest: Some(pin.digest.clone()),
        size: Some(pin.size),
    });
    let mut view = Gate {
        gate_id: gate.id.clone(),
        run_id: run.id.clone(),
        workflow: run.workflow.clone(),
        step: gate.step.clone(),
        kind: gate.kind,
        title: gate.title.clone(),
        status: gate.status,
        due: gate.due.clone(),
        policy: gate.rules.as_ref().map(|rules| rules.policy.clone()),
        distinct_approvers: gate.approvers().map(str::to_owned).collect(),
        resolutions: gate.resolutions.clone(),
        artifacts: artifacts.collect(),
        voided: gate.voided.clone(),
        opened_at: gate.opened_at,
        started_by: run.started_by.clone(),
        assistant: run.assistant.clone(),
        correlation_id: run.correlation_id.clone(),
        agent: run
            .agent
            .clone()
            .filter(|_| run.agent_gate.as_ref() == Some(&gate.id)),
        attention: run.attention.clone().filter(|_| pending),
        revision: gate.revision.to_string(),
        summary: gate.summary.clone(),
        ..Gate::default()
    };
    if let Some(standing) = standing {
        view.outstanding = if pending {
            standing.outstanding
        } else {
            Vec::new()
        };
        (view.signoffs, view.progress) = (standing.signoffs, Some(standing.progress));
    }
    let barred = match &run.attention {
        _ if !pending => Some(format!("this gate {}", view.fate())),
        Some(attention) if pins::held_by_pins(run) => Some(attention.detail.clone()),
        _ => decide::may_vote(who, gate)
            .err()
            .map(|refusal| refusal.message),
    };
    let signed = || decide::already_voted(who, gate).map(|refusal| refusal.message);
    view.actions = repairs_for(who, run, Some(gate).filter(|_| pending))
        .unless(Verb::Answer, barred.clone().or_else(signed))
        .unless(Verb::Reject, barred);
    view
}

pub fn with_content(tx: &Tx, run: &RunRecord, mut gate: Gate) -> Result<Gate> {
    let content = tx.gate_content(&gate.gate_id)?;
    if gate.status == GateStatus::Pending {
        let mut then = match content.then {
            Some(then) => then,
            None => tx.definition::<Workflow>(run)?.then(run.at, None),
        };
        if run.file.is_none() {
            then.after_approve = Stop::Script { approved: true };
            then.after_reject = Stop::Script { approved: false };
        }
        // The driver is a child of the process that takes the decision.
        gate.then = Some(Then {
            runs_as: Some(OS_USER.clone()),
            ..then
        });
        gate.notes.extend(repin_notes(run));
        gate.notes.extend(tx.overtaker(run)?.map(|newer| {
            format!(
                "A newer run of {} has already gone past this gate: {}, \"{}\".",
                run.workflow, newer.id, newer.title
            )
        }));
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

/// What `then` leaves out while repinned files wait for approval.
fn repin_notes(run: &RunRecord) -> Vec<String> {
    let mut notes = Vec::new();
    if run.returns_to.is_some() {
        notes.push("No step is repeated, so whatever was made from the old files stands.".into());
    }
    let owed: Vec<_> = approvals::owed(run)
        .map(|approval| &approval.step)
        .collect();
    if !owed.is_empty() {
        notes.push(format!(
            "Before any effect, {} must approve the repinned files too.",
            text::list(&owed, "and")
        ));
    }
    if run.before_repin.is_some() {
        notes.push(
            "A rejection undoes the repin: no step then runs until the old files are back.".into(),
        );
    }
    notes
}

/// The run without its params, output or its gate's inputs.
pub fn run(tx: &Tx, run: &RunRecord, who: &Who) -> Result<Run> {
    let gate = tx
        .pending_gate(run)?
        .map(|record| Box::new(gate(&record, run, who)));
    let actions = gate
        .as_ref()
        .map_or_else(|| repairs_for(who, run, None), |gate| gate.actions.clone());
    Ok(Run {
        gate,
        actions,
        ..run.outline()
    })
}

pub fn with_values(tx: &Tx, record: &RunRecord, run: Run) -> Result<Run> {
    let workflow: Workflow = tx.definition(record)?;
    Ok(Run {
        gate: run
            .gate
            .map(|gate| with_content(tx, record, *gate).map(Box::new))
            .transpose()?,
        params: tx.value(record, Part::Params)?,
        output: tx.value(record, Part::Output)?,
        params_schema: workflow.params,
        warnings: workflow.warnings,
        decisions: tx
            .recent_gates(record, GATES_RECALLED)?
            .iter()
            .flat_map(decisions)
            .collect(),
        ..run
    })
}

fn decisions(gate: &GateRecord) -> impl Iterator<Item = Decided> {
    let votes = gate
        .voided
        .iter()
        .map(|vote| (vote, true))
        .chain(gate.resolutions.iter().map(|vote| (vote, false)));
    votes.map(|(vote, void)| Decided {
        gate_id: gate.id.clone(),
        step: gate.step.clone(),
        void,
        resolution: vote.clone(),
    })
}

fn repairs_for(who: &Who, run: &RunRecord, gate: Option<&GateRecord>) -> Offers {
    let offers = repairs(run, gate);
    match who.actor {
        Actor::Person => offers,
        _ => offers.offered().fold(offers.clone(), |offers, verb| {
            offers.withhold(verb, PEOPLE_ONLY)
        }),
    }
}

/// Everything but answering and rejecting. `gate` is the pending one.
pub fn repairs(run: &RunRecord, gate: Option<&GateRecord>) -> Offers {
    let over = run
        .status
        .finished()
        .then(|| format!("this run has already ended as {}", run.status));
    let mut offers = Offers::default()
        .unless(Verb::Cancel, over)
        .unless(Verb::Rerun, why_no_rerun(run));
    if let Some(gate) = gate {
        offers = offers.unless(
            Verb::Extend,
            gate.due
                .is_none()
                .then(|| "this gate has no due time".into()),
        );
        if gate.kind == GateKind::Agent && gate.rules.is_none() {
            offers = offers.unless(
                Verb::AskAgain,
                run.needs_driver()
                    .then(|| "an agent is still answering".into()),
            );
        }
    }
    match &run.attention {
        Some(attention) if pins::held_by_pins(run) => {
            let missing = attention.pins.iter().find(|pin| pin.missing);
            let missing =
                missing.map(|pin| format!("{} is missing, so it cannot be pinned", pin.path));
            let unsure = why_not_reopen_a_gate(run).filter(|_| !attention.asks_again.is_empty());
            offers
                .offer(Verb::Retry)
                .unless(Verb::Repin, missing.or(unsure))
        }
        Some(attention) if attention.reason == Reason::Ambiguous => {
            let can_ask = attention
                .effect
                .as_ref()
                .is_some_and(|effect| effect.recover.is_some());
            offers.offer(Verb::Resolve).unless(
                Verb::Retry,
                (!can_ask).then(|| "this effect has no `recover` command to ask".into()),
            )
        }
        Some(attention) if attention.reason == Reason::Stuck => offers.offer(Verb::Retry),
        _ => offers,
    }
}

/// Going back to a gate would lose track of an effect that a crash left in doubt.
pub fn why_not_reopen_a_gate(run: &RunRecord) -> Option<String> {
    let unsure = run.in_flight.as_ref().is_some_and(|flight| flight.effect);
    unsure.then(|| {
        format!(
            "effect {} began with the approved files; restore them, or cancel the run",
            run.step
        )
    })
}

pub fn why_no_rerun(run: &RunRecord) -> Option<String> {
    if run
        .attention
        .as_ref()
        .is_some_and(|attention| attention.reason == Reason::Stuck)
    {
        return Some("this run has not started; retry it instead".into());
    }
    if run.file.is_none() {
        return Some("a script asked this; run the script again instead".into());
    }
    let state = if run.attention.is_some() {
        "may or may not have happened"
    } else {
        "is under way"
    };
    let unsure = run.in_flight.as_ref().is_some_and(|flight| flight.effect);
    unsure.then(|| {
        format!(
            "effect {} {state}, and a re-run could do it twice",
            run.step
        )
    })
}

/// A file in the run's scratch folder goes by its name there.
pub fn shown_path<'a>(run: &RunRecord, path: &'a str) -> &'a str {
    let name = path
        .split_once(&format!("/runs/{}/", run.id))
        .map_or(path, |(_, name)| name);
    name.strip_prefix(APPROVED)
        .and_then(|copy| copy.rsplit_once('/'))
        .map_or(name, |(_, file)| file)
}
