//! Votes, stops, resumes and re-runs. Each is sent once.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, Item, Job};
use super::client::Client;
use super::events;
use super::lineage::Parent;
use super::lookup::VoteTarget;
use super::request::encode_answer;
use super::run::{CRITIQUE_HEADING, params_schema};
use crate::model::{Code, Gate, Refusal, Result, Run, RunId, Vote, limits, schema};
use crate::outside::contract::{Choice, GateReading, Rerun};
use crate::outside::json::Lenient;

/// What a write returns. SwarmKit's replies say little, so the run is read afterwards.
pub fn unread_run(run_id: RunId) -> Run {
    Run {
        run_id,
        ..Run::default()
    }
}

pub async fn command(api: &Api, run: RunId, command: &str) -> Result<Run> {
    let path = ["jobs", &run.0, command];
    api.post::<IgnoredAny>(&path, &json!({})).await?;
    Ok(unread_run(run))
}

pub async fn decide(
    api: &Api,
    reading: GateReading<VoteTarget>,
    choice: Choice,
    vote: Vote,
) -> Result<Run> {
    if choice == Choice::Reject && vote.value.is_some() {
        let message = "a rejection takes no value here";
        let hint = "Leave the value out.";
        return Err(Refusal::new(Code::InvalidAnswer, message, hint));
    }
    let gate = reading.gate;
    let comment = vote.comment.unwrap_or_default();
    let outcome = match choice {
        Choice::Answer => "approve",
        Choice::Reject => "reject",
    };
    match &reading.state {
        VoteTarget::Approval { signable, me } => {
            let item = item_to_sign(&gate, signable, me, choice, vote.value)?;
            let body = json!({"outcome": outcome, "comment": comment});
            write_item(api, item, "resolve", body).await?;
        }
        VoteTarget::Request(item) if item.is_question() => {
            check_no_comment(&comment)?;
            if choice == Choice::Answer {
                let answer = encode_answer(item, gate.checked_answer(vote.value)?.text())?;
                write_item(api, item, "answer", json!({"answer": answer})).await?;
            } else {
                write_item(api, item, "reject", json!({})).await?;
            }
        }
        VoteTarget::Request(item) => {
            gate.checked_answer(vote.value)?;
            write_item(api, item, outcome, json!({"comment": comment})).await?;
        }
    }
    Ok(unread_run(gate.run_id))
}

/// The item of the role that the value names, or else the best one.
fn item_to_sign<'a>(
    gate: &Gate,
    signable: &'a [Item],
    me: &str,
    choice: Choice,
    value: Option<Value>,
) -> Result<&'a Item> {
    let role = value.as_ref().and_then(|value| value["role"].string());
    // The gate may have offered several roles when it was shown, and have no schema now that only
    // one is left. A value that names a role is then still in order.
    if choice == Choice::Answer && (role.is_none() || gate.answer_schema.is_some()) {
        gate.checked_answer(value)?;
    }
    let item = match &role {
        Some(role) => signable.iter().find(|item| item.role == *role),
        None => signable.first(),
    };
    let message = format!("{me} cannot sign for {} now", role.unwrap_or_default());
    let hint = "`holdpoint gate GATE` shows which roles are open.";
    item.ok_or_else(|| Refusal::new(Code::NotAllowed, message, hint))
}

fn check_no_comment(comment: &str) -> Result<()> {
    if comment.trim().is_empty() {
        return Ok(());
    }
    let message = "a question takes no comment: SwarmKit would hand it to the agent as the answer";
    let hint = "Nothing was sent. Leave the comment out.";
    Err(Refusal::new(Code::InvalidAnswer, message, hint))
}

/// Reading a whole gate is slow, and one item is quick. Reading the item once more shortens the
/// moment in which someone else's vote could be overwritten.
async fn write_item(api: &Api, item: &Item, command: &str, body: Value) -> Result<Item> {
    let current: Item = api.get(&["review", &item.id], &[]).await?;
    if current != *item {
        let message = "this gate changed just now";
        let hint = "Nothing was recorded. Look at the gate again.";
        return Err(Refusal::new(Code::StaleGate, message, hint));
    }
    api.post(&["review", &item.id, command], &body).await
}

pub async fn rerun(client: &Client, run: Run, rerun: Rerun) -> Result<Run> {
    let params = rerun.params.unwrap_or(run.params.into_value());
    limits::check_value("the params", &params)?;
    schema::check(&params_schema(), &params, Code::InvalidParams, "the params")?;
    let critique = match rerun.critique {
        Some(critique) => critique,
        None => last_objection(client, &run.run_id).await?,
    };
    let mut input = params["input"].text().to_owned();
    if !critique.trim().is_empty() {
        input.extend([CRITIQUE_HEADING, &critique]);
    }

    let events = events::of_run(&client.api, &run.run_id).await?;
    let first_event = events.into_iter().next();
    let mut labels = first_event.map(|event| event.labels).unwrap_or_default();
    let parent = Parent {
        id: run.run_id,
        attempt: run.attempt,
    };
    parent.add_to(&mut labels);
    let body = json!({
        "input": input, "parent_job_id": parent.id, "correlation_id": run.correlation_id,
        "labels": labels,
    });
    let job: Job = client.api.post(&["run", &run.workflow], &body).await?;

    let mut child = unread_run(job.job_id);
    if let Err(refusal) = client.ledger.put(&child.run_id, &parent.into_entry()) {
        let note = format!("Its parent was not recorded on this machine: {refusal}");
        child.notes.push(note);
    }
    Ok(child)
}

/// From the queue, since the job's output has the approvers' comments mixed in. Empty if none.
async fn last_objection(client: &Client, run: &RunId) -> Result<String> {
    let queue = client.queue().await?;
    let rounds = queue.rounds.iter().filter(|round| round.run == *run);
    let objection = rounds.rev().find_map(|round| round.objection());
    Ok(objection.map_or(String::new(), |item| item.comment.clone()))
}
