//! A run's side of the published gate convention, so that any Temporal client can see its gate and vote.

use serde::Deserialize;
use serde_json::{Value, json};

use super::messages::{Head, Question, Reply, Request, Tally};
use crate::machine::State;
use crate::model::schema::has_secrets;
use crate::model::{
    Action, Actor, Code, GateKind, GateRecord, GateStatus, Refusal, Result, Vote, Who,
    checked_name, limits,
};
use crate::outside::messages::gate_is_gone;
use crate::outside::temporal::memo::ANSWER_BYTES;

/// Each vote copies the memo into the history, and each list carries it.
const SHOWN_BYTES: usize = 16 << 10;
const NOT_WHOLE: &str =
    "part of this gate is large or secret, so it takes a holdpoint with the feature temporal-sdk";

#[derive(Deserialize)]
struct Answer {
    gate: String,
    by: String,
    decision: String,
    value: Option<Value>,
    comment: Option<String>,
}

/// `gate` is the pending one, as the run's summary has it. `number` counts its questions.
pub fn question(state: &State, gate: &GateRecord, number: u32) -> Question {
    let content = &state.content;
    let asked = json!({"inputs": content.inputs, "schema": content.answer_schema});
    let is_whole = limits::json_bytes(&asked) <= SHOWN_BYTES
        && state.values.masked(&asked) == asked
        && !content.answer_schema.as_ref().is_some_and(has_secrets);
    let mut published = if is_whole {
        asked
    } else {
        json!({"inputs": {"not_shown": NOT_WHOLE}})
    };

    let id = format!("{}#{number}", gate.step);
    let rules = gate.rules.clone().unwrap_or_default();
    let mut approvers = Vec::from_iter(rules.members.values().flatten());
    approvers.sort();
    approvers.dedup();
    let author = rules
        .authors
        .first()
        .filter(|_| rules.policy.exclude_author);
    let artifacts = gate.artifacts.iter().map(|pin| {
        json!({"name": state.run.shown_path(&pin.path), "url": format!("sha256:{}", pin.digest)})
    });
    let value = (is_whole && limits::json_bytes(&content.answer) <= ANSWER_BYTES)
        .then(|| state.values.masked(&content.answer));
    let votes = gate.resolutions.iter().map(|vote| {
        json!({"by": vote.by, "decision": vote.decision, "at": vote.at, "comment": vote.comment, "value": value})
    });
    let rest = json!({
        "id": id,
        "kind": if gate.kind == GateKind::Approval { "approval" } else { "input" },
        "title": gate.title,
        "artifacts": Value::from_iter(artifacts),
        "opened_at": gate.opened_at,
        "due_at": gate.due.as_ref().map(|due| due.at),
        "policy": {"quorum": tally(gate).quorum, "approvers": approvers, "author": author},
        "votes": Value::from_iter(votes),
    });
    if let (Value::Object(published), Value::Object(rest)) = (&mut published, rest) {
        published.extend(rest);
    }
    Question {
        id,
        published,
        is_whole,
    }
}

pub fn tally(gate: &GateRecord) -> Tally {
    Tally {
        status: gate.status,
        votes: gate.resolutions.len(),
        quorum: gate.standing().map_or(1, |standing| standing.progress.need),
    }
}

pub fn memo(head: &Head) -> Value {
    let gates = head.question.iter().map(|question| &question.published);
    json!({"v": 1, "gates": Vec::from_iter(gates)})
}

/// The request that the update `holdpoint_answer` stands for. It is called in a replay too, so it
/// must never come to refuse an answer that it once took.
pub fn request(head: &Head, answer: &Value) -> Result<Request> {
    let bad = |why: &str| Refusal::new(Code::InvalidParams, why, "");
    if limits::json_bytes(answer) > ANSWER_BYTES {
        return Err(bad("the answer is over 16 KiB"));
    }
    let malformed = || bad("need gate, by, and a decision of approve or reject");
    let answer = Answer::deserialize(answer).map_err(|_| malformed())?;
    let name = checked_name(&answer.by, "").map_err(|_| malformed())?;
    let question = head
        .question
        .as_ref()
        .filter(|question| question.id == answer.gate);
    let (Some(question), Some(gate)) = (question, &head.summary.gate) else {
        return Err(gate_is_gone(&head.summary.run.id));
    };
    let vote = Vote {
        gate: gate.id.clone(),
        seen: Some(gate.revision.to_string()),
        value: answer.value,
        comment: answer.comment,
    };
    let action = match answer.decision.as_str() {
        "approve" | "reject" if !question.is_whole && vote.value.is_some() => {
            return Err(bad(NOT_WHOLE));
        }
        // What cannot be shown cannot be approved.
        "approve" if !question.is_whole => return Err(bad(NOT_WHOLE)),
        "approve" => Action::Answer(vote),
        "reject" => Action::Reject(vote),
        _ => return Err(malformed()),
    };
    Ok(Request::Act {
        who: Who::new(name, Actor::Person),
        action,
        stored: None,
    })
}

/// That update's result.
pub fn result(answer: &Value, reply: Reply) -> Result<Value, String> {
    if let Some(refusal) = reply.refusal {
        return Err(refusal_text(&refusal));
    }
    let tally = reply
        .tally
        .ok_or("stale_gate: this gate is no longer waiting")?;
    let status = match tally.status {
        GateStatus::Pending => "waiting",
        closed => closed.word(),
    };
    Ok(
        json!({"gate": answer["gate"], "status": status, "votes": tally.votes, "quorum": tally.quorum}),
    )
}

/// By the convention, a refusal starts with its code and a colon.
pub fn refusal_text(refusal: &Refusal) -> String {
    let code = match refusal.code {
        Code::StaleGate => "stale_gate",
        Code::NotAllowed => "not_approver",
        Code::AlreadyVoted => "already_voted",
        Code::InvalidAnswer => "bad_value",
        Code::Blocked => "blocked",
        _ => "bad_answer",
    };
    format!("{code}: {refusal}")
}
