//! The one way to decide a gate.

use serde_json::{Value, json};

use super::approvals;
use super::contract::Change;
use super::files::Files;
use super::transition::Transition;
use crate::model::{
    Actor, AgentStatus, Decision, DecisionMade, Event, FileDigest, Gate, GateContent, GateRecord,
    GateStatus, Outcome, Pin, Resolution, Result, RunRecord, Time, ValueKey, Vote, Who, limits,
    permissions, schema,
};

impl Transition<'_> {
    /// Checks that the gate is as it was seen, then the voter, the pins, the due time and the answer.
    pub fn vote(
        &mut self,
        who: &Who,
        decision: Decision,
        vote: Vote,
        answer: Result<Value>,
        files: &Files,
    ) -> Result<()> {
        limits::check_comment(vote.comment.as_deref())?;
        let mut gate = self.current_gate(&vote.gate, vote.seen.as_deref())?;
        if !gate.is_due(self.now) {
            permissions::check_voter(who, &gate)?;
        }
        if let Err(stopped) = self.catch_up(files) {
            self.refusal = Some(stopped.into_refusal());
            return Ok(());
        }
        let comment = vote.comment.filter(|comment| !comment.trim().is_empty());
        let mut shown_answer = Value::Null;
        if decision == Decision::Approve {
            self.take_answer(&mut gate, who, answer?)?;
            let form = self.content.answer_schema.as_ref();
            shown_answer = schema::without_secrets(form, &self.content.answer);
        } else {
            self.run.rejection.clone_from(&comment);
        }
        if who.actor == Actor::Agent
            && let Some(agent) = &mut self.run.agent
        {
            agent.status = AgentStatus::Answered;
        }
        let gate = self.decide(gate, who, decision, comment, shown_answer);
        if gate.status != GateStatus::Pending {
            self.pass_gate(&gate);
        }
        Ok(())
    }

    /// All of a gate's votes are for one answer, so a different answer sets the earlier votes
    /// aside.
    fn take_answer(&mut self, gate: &mut GateRecord, who: &Who, answer: Value) -> Result<()> {
        if same_value(&answer, &self.content.answer) {
            permissions::check_first_approval(who, gate)?;
            // The stored answer stays, but the run gets this voter's spelling of it.
            self.content.answer = answer;
        } else {
            self.void_votes(gate, format!("{} approved a different value", who.name));
            self.content.answer = answer;
            self.save_gate_content(&gate.id);
        }
        Ok(())
    }

    /// Sets the votes so far aside. The caller saves the gate.
    pub fn void_votes(&mut self, gate: &mut GateRecord, because: String) {
        if gate.resolutions.is_empty() {
            return;
        }
        self.record(Event::VotesVoided {
            gate_id: gate.id.clone(),
            voters: gate.approvers().map(str::to_owned).collect(),
            because,
        });
        gate.voided.append(&mut gate.resolutions);
    }

    /// Records one decision, and returns the gate as it then stands. The run leaves a gate that has
    /// closed.
    pub fn decide(
        &mut self,
        mut gate: GateRecord,
        who: &Who,
        decision: Decision,
        comment: Option<String>,
        shown_answer: Value,
    ) -> GateRecord {
        let mut made = add_decision(&self.run, &mut gate, who, decision, comment, self.now);
        made.value = shown_answer;
        self.record_by(who, Event::Decision(Box::new(made)));
        self.save_gate(gate.clone());
        if gate.status != GateStatus::Pending {
            self.gate = None;
            self.run.gate = None;
            self.stop_agent();
        }
        gate
    }

    /// Takes the run on from a gate that has just been approved, rejected or timed out.
    pub fn pass_gate(&mut self, gate: &GateRecord) {
        let outcome = match gate.status {
            GateStatus::Approved => Outcome::Done,
            GateStatus::TimedOut => Outcome::TimedOut,
            _ => Outcome::Rejected,
        };
        let mut answer = None;
        if outcome == Outcome::Done {
            approvals::approved(&mut self.run, gate);
            // A visit asks only about the files, so the earlier answer stands and the run has taken
            // no step.
            if let Some(index) = self.run.returns_to.take() {
                self.values.name_approved_copies(&self.run);
                return self.move_to(index);
            }
            answer = Some(self.content.answer.take());
            // Asks have nothing to do with each other, so one cannot overtake another.
            if !self.run.is_ask() {
                self.changes.push(Change::Passed(gate.step.clone()));
            }
        } else {
            approvals::not_approved(&mut self.run);
        }
        let last = gate.resolutions.last();
        let summary = json!({
            "status": gate.status,
            "by": last.map(|last| &last.by),
            "comment": last.and_then(|last| last.comment.as_ref()),
            "approvers": gate.approvers().collect::<Vec<_>>(),
        });
        self.set_value(ValueKey::Gate(gate.step.clone()), Some(summary));
        self.set_value(ValueKey::Step(gate.step.clone()), answer);
        self.values.note_secrets(self.workflow);
        self.values.name_approved_copies(&self.run);
        self.leave_step(outcome);
    }
}

/// The value to record for an approval of this gate. A schema can be slow to check, so the host
/// calls this before it locks the run. That is safe, since a gate's schema never changes.
pub fn check_answer(
    gate: &GateRecord,
    content: &GateContent,
    value: Option<Value>,
) -> Result<Value> {
    let question = Gate {
        kind: gate.kind,
        answer_schema: content.answer_schema.clone(),
        ..Gate::default()
    };
    question.checked_answer(value)
}

/// Adds a decision to the gate and sets its status. Returns the record for the audit, with no value
/// in it.
pub fn add_decision(
    run: &RunRecord,
    gate: &mut GateRecord,
    who: &Who,
    decision: Decision,
    comment: Option<String>,
    now: Time,
) -> DecisionMade {
    let roles = match &gate.rules {
        Some(rules) if who.actor == Actor::Person => rules.roles_of(&who.name),
        _ => Vec::new(),
    };
    let resolution = Resolution {
        by: who.name.clone(),
        actor: who.actor,
        decision,
        comment: comment.clone(),
        at: Some(now),
        roles: roles.clone(),
    };
    let description = resolution.describe();
    gate.resolutions.push(resolution);
    let needs_more = |gate: &GateRecord| {
        let standing = gate.standing();
        standing.is_some_and(|standing| !standing.outstanding.is_empty())
    };
    gate.status = match decision {
        Decision::Approve if needs_more(gate) => GateStatus::Pending,
        Decision::Approve | Decision::Wake => GateStatus::Approved,
        Decision::Reject => GateStatus::Rejected,
        Decision::Timeout => GateStatus::TimedOut,
        Decision::Cancel | Decision::HandBack => GateStatus::Cancelled,
    };
    // A model or a rule is given a gate's inputs and never its files, so the record must not say
    // that it judged them.
    let artifacts = digests(run, &gate.artifacts);
    let (artifacts, unseen_artifacts) = match who.actor {
        Actor::Agent | Actor::Assistant | Actor::Rule => (Vec::new(), artifacts),
        Actor::Person | Actor::Clock => (artifacts, Vec::new()),
    };
    DecisionMade {
        description,
        gate_id: gate.id.clone(),
        title: gate.title.clone(),
        decision,
        value: Value::Null,
        comment,
        roles,
        artifacts,
        pins: digests(run, &run.pins),
        unseen_artifacts,
        gate_status: gate.status,
    }
}

fn digests(run: &RunRecord, pins: &[Pin]) -> Vec<FileDigest> {
    let named = |pin: &Pin| FileDigest {
        name: run.shown_path(&pin.path).into(),
        digest: pin.digest.clone(),
    };
    pins.iter().map(named).collect()
}

/// JSON Schema's equality, under which `1.0` equals `1` and the order of keys does not matter.
fn same_value(a: &Value, b: &Value) -> bool {
    a == b || jsonschema::is_valid(&json!({"const": a}), b)
}
