//! The one way to decide a gate.

use serde_json::{Value, json};

use super::{Engine, pins, view};
use crate::model::{
    Actor, AgentStatus, Code, Decision, GateKind, GateStatus, Refusal, Resolution, Result, RunId,
    Vote, Who, limits, same_person, schema,
};
use crate::store::{Event, GateRecord, RunRecord, Tx};

impl Engine {
    /// Checks, in one transaction, that the gate is pending and not past due, the voter, the pins and the schema.
    pub(super) fn decide(&self, who: &Who, decision: Decision, vote: Vote) -> Result<RunId> {
        limits::check_comment(vote.comment.as_deref())?;
        let (gate, run) = self.store.read(|tx| tx.gate(&vote.gate))?;
        if run.file.is_none() && self.abandoned_asks()?.contains(&run.id) {
            // The transaction below then finds the gate cancelled.
            self.withdraw(run.id.clone())?;
        }
        view::gate(&gate, &run, who).check_current(vote.seen.as_deref())?;
        if decision == Decision::Approve {
            // What cannot be shown cannot be approved.
            gate.artifacts
                .iter()
                .try_for_each(|pin| self.store.checked_copy(pin).map(drop))?;
        }
        let survey = self.survey(&run, Some(&gate));
        // The inner result is a refusal whose own changes must be kept: a timeout, or an attention.
        self.moving(&run.id, |tx| {
            let (mut gate, mut run) = tx.gate(&vote.gate)?;
            view::gate(&gate, &run, who).check_current(vote.seen.as_deref())?;
            let overdue = gate.is_due(tx.now);
            if !overdue {
                may_vote(who, &gate)?;
            }
            if self
                .reconcile(tx, &mut run, Some(&mut gate), &survey)?
                .is_some()
            {
                return Ok(Err(pins::blocked(&run)));
            }
            if overdue {
                return Ok(view::gate(&gate, &run, who).check_current(None));
            }
            self.count_vote(tx, &mut run, &mut gate, who, decision, &vote)
                .map(Ok)
        })??;
        Ok(run.id)
    }

    fn count_vote(
        &self,
        tx: &Tx,
        run: &mut RunRecord,
        gate: &mut GateRecord,
        who: &Who,
        decision: Decision,
        vote: &Vote,
    ) -> Result<()> {
        let comment = vote
            .comment
            .clone()
            .filter(|comment| !comment.trim().is_empty());
        let mut value = Value::Null;
        let mut on_record = Value::Null;
        if decision == Decision::Approve {
            let mut content = tx.gate_content(&gate.id)?;
            let asked = crate::model::Gate {
                kind: gate.kind,
                answer_schema: content.answer_schema.clone(),
                ..Default::default()
            };
            value = asked.checked_answer(vote.value.clone())?;
            on_record = schema::without_secrets(content.answer_schema.as_ref(), &value);
            if !same_value(&value, &content.answer) {
                void_votes(
                    tx,
                    run,
                    gate,
                    &format!("{} approved a different value", who.name),
                )?;
                content.answer = value.clone();
                tx.save_gate_content(&gate.id, &content)?;
            } else if let Some(refusal) = already_voted(who, gate) {
                return Err(refusal);
            }
        } else {
            run.rejection.clone_from(&comment);
        }
        if let Some(agent) = run.agent.as_mut().filter(|_| who.actor == Actor::Agent) {
            agent.status = AgentStatus::Answered;
        }
        resolve(tx, run, gate, who, decision, comment, &on_record)?;
        if gate.status == GateStatus::Pending {
            return Ok(());
        }
        self.progress(tx, run)?.pass_gate(tx, run, gate, value)
    }
}

/// Why `who` has no say on this gate, if so.
pub fn may_vote(who: &Who, gate: &GateRecord) -> Result<()> {
    let why = match (who.actor, &gate.rules) {
        (Actor::Person, rules) => rules.as_ref().and_then(|rules| rules.bars(&who.name)),
        (_, Some(_)) => Some("this gate has a policy, and only people vote".into()),
        (Actor::Assistant, None) if matches!(gate.kind, GateKind::Input | GateKind::Agent) => None,
        (Actor::Agent, None) if gate.kind == GateKind::Agent => None,
        (actor, None) => Some(format!(
            "an {actor} may not decide this {} gate; it waits for a person",
            gate.kind
        )),
    };
    let hint = format!("`holdpoint gate {}` shows who can decide it.", gate.id);
    why.map_or(Ok(()), |why| Err(Refusal::new(Code::NotAllowed, why, hint)))
}

pub fn already_voted(who: &Who, gate: &GateRecord) -> Option<Refusal> {
    gate.approvers()
        .any(|name| same_person(name, &who.name))
        .then(|| {
            Refusal::new(
                Code::AlreadyVoted,
                format!("{} has already approved this gate", who.name),
                "It now waits for someone else.",
            )
        })
}

/// Records one decision with all that an audit needs, and sets the gate's status from it.
pub fn resolve(
    tx: &Tx,
    run: &mut RunRecord,
    gate: &mut GateRecord,
    who: &Who,
    decision: Decision,
    comment: Option<String>,
    value: &Value,
) -> Result<()> {
    let roles = gate
        .rules
        .as_ref()
        .filter(|_| who.actor == Actor::Person)
        .map(|rules| rules.roles_of(&who.name))
        .unwrap_or_default();
    let resolution = Resolution {
        by: who.name.clone(),
        actor: who.actor,
        decision,
        comment,
        at: Some(tx.now),
        roles,
    };
    let digests = |pins: &[crate::store::Pin]| -> Value {
        pins.iter()
            .map(|pin| json!({"name": view::shown_path(run, &pin.path), "digest": pin.digest}))
            .collect()
    };
    // A model is given a gate's inputs and never its files, so the record must not say that it judged them.
    let (judged, unseen) = match who.actor {
        Actor::Agent | Actor::Assistant => (&[][..], &gate.artifacts[..]),
        Actor::Person | Actor::Clock => (&gate.artifacts[..], &[][..]),
    };
    let mut event = Event::new("decision", resolution.describe())
        .by(who)
        .with("gate_id", gate.id.0.as_str())
        .with("title", gate.title.as_str())
        .with("decision", decision.word())
        .with("value", value.clone())
        .with("comment", resolution.comment.clone())
        .with("roles", resolution.roles.clone())
        .with("artifacts", digests(judged))
        .with("pins", digests(&run.pins));
    if !unseen.is_empty() {
        event = event.with("unseen_artifacts", digests(unseen));
    }
    gate.resolutions.push(resolution);
    gate.status = match decision {
        Decision::Approve
            if gate
                .standing()
                .is_some_and(|standing| !standing.outstanding.is_empty()) =>
        {
            GateStatus::Pending
        }
        Decision::Approve | Decision::Wake => GateStatus::Approved,
        Decision::Reject => GateStatus::Rejected,
        Decision::Timeout => GateStatus::TimedOut,
        Decision::Cancel => GateStatus::Cancelled,
    };
    tx.save_gate(gate)?;
    tx.record(run, event.with("gate_status", gate.status.word()))
}

/// Sets the standing votes aside. The caller saves the gate.
pub fn void_votes(
    tx: &Tx,
    run: &mut RunRecord,
    gate: &mut GateRecord,
    because: &str,
) -> Result<()> {
    if gate.resolutions.is_empty() {
        return Ok(());
    }
    let voters: Vec<_> = gate.approvers().map(str::to_owned).collect();
    let text = format!(
        "the approval by {} no longer counts: {because}",
        crate::model::text::list(&voters, "and")
    );
    gate.voided.append(&mut gate.resolutions);
    tx.record(
        run,
        Event::new("votes_voided", text)
            .with("gate_id", gate.id.0.as_str())
            .with("voters", voters),
    )
}

/// JSON Schema's equality, under which `1.0` is `1` and key order is nothing.
fn same_value(a: &Value, b: &Value) -> bool {
    a == b || jsonschema::is_valid(&json!({"const": a}), b)
}
