//! Voting, cancelling and re-running.

use serde_json::{Map, Value, json};

use super::api::{Api, GATES_ATTRIBUTE};
use super::history::Event;
use super::ids::Execution;
use super::reader::Reader;
use super::wire::{Call, Rpc};
use super::{memo, payload};
use crate::model::{Code, Refusal, Result, Run, RunStatus, Time, Vote, limits, text};
use crate::outside::contract::{Choice, GateReading, Rerun, RunReading, moved_on};
use crate::outside::http::unconfirmed;
use crate::outside::json::Lenient;
use crate::store::new_id;

/// What a re-run takes from its parent's first event.
const COPIED: [&str; 10] = [
    "workflowType",
    "taskQueue",
    "input",
    "workflowExecutionTimeout",
    "workflowRunTimeout",
    "workflowTaskTimeout",
    "retryPolicy",
    "header",
    "memo",
    "searchAttributes",
];
// gRPC's status codes, which an error's body carries.
const INVALID_ARGUMENT: u64 = 3;
const DEADLINE_EXCEEDED: u64 = 4;
const FAILED_PRECONDITION: u64 = 9;

pub struct VoteTarget {
    pub execution: Execution,
    /// The workflow's own id for the gate.
    pub gate: String,
    pub run: Run,
    /// Only at a mapped wait: what its templates see.
    pub variables: Option<Value>,
}

pub async fn vote(
    reader: &Reader,
    reading: GateReading<VoteTarget>,
    choice: Choice,
    vote: Vote,
) -> Result<Run> {
    let target = reading.state;
    let mut answer = json!({"gate": target.gate, "by": reader.user, "decision": "reject"});
    if choice == Choice::Answer {
        answer["decision"] = "approve".into();
        let value = reading.gate.checked_answer(vote.value)?;
        if reading.gate.takes_value() {
            answer["value"] = value;
        }
    }
    if let Some(comment) = vote.comment {
        answer["comment"] = comment.into();
    }
    if answer.to_string().len() > memo::ANSWER_BYTES {
        return Err(limits::too_large("the answer, with its comment,", "16 KiB"));
    }
    // A used id would get its first result back, whatever we now said.
    let body = update(
        &target.execution,
        memo::ANSWER_UPDATE,
        payload::encode_all(&[answer]),
        &new_id()?,
        &reader.user,
    );
    let reply = send(reader, Rpc::Update, body).await;
    let reply = reply.map_err(explain_failed_vote)?;
    match reply["outcome"].get("failure") {
        Some(failure) => Err(refused_by_workflow(failure)),
        None => Ok(moved_on(target.run, RunStatus::Running)),
    }
}

/// The message of an update that is waited for.
pub fn update(execution: &Execution, name: &str, args: Value, id: &str, by: &str) -> Value {
    json!({
            "workflowExecution": execution,
            "waitPolicy": {"lifecycleStage": "UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED"},
            "request": {"meta": {"updateId": id, "identity": by}, "input": {"name": name, "args": args}},
    })
}

pub async fn cancel(
    reader: &Reader,
    reading: RunReading<Execution>,
    comment: Option<String>,
) -> Result<Run> {
    let body = json!({
        "workflowExecution": reading.state,
        "identity": reader.user,
        "requestId": new_id()?,
        "reason": comment.unwrap_or_default(),
    });
    send(reader, Rpc::Cancel, body).await?;
    Ok(moved_on(reading.run, RunStatus::Running))
}

pub async fn rerun(reader: &Reader, reading: RunReading<Execution>, rerun: Rerun) -> Result<Run> {
    let parent = reading.run;
    let history = reader.history(&reading.state);
    let mut body = copy_of_start(&history.start().await?);
    if let Some(params) = rerun.params {
        replace_input(&mut body, &params)?;
    }
    let mut critique = rerun.critique;
    if critique.is_none() {
        let rejection = history.find_last(rejection).await?;
        critique = rejection.and_then(|vote| vote["comment"].string());
    }
    limits::check_comment(critique.as_deref())?;

    let attempt = parent.attempt.saturating_add(1);
    let fields = body["memo"]["fields"].as_object();
    let mut fields: Map<_, _> = fields.cloned().unwrap_or_default();
    // A run that continued from another starts with that one's gates.
    fields.shift_remove(memo::MEMO_KEY);
    for (key, value) in [
        (memo::PARENT_KEY, json!(parent.run_id)),
        (memo::ATTEMPT_KEY, json!(attempt)),
        (memo::CRITIQUE_KEY, json!(critique)),
        (memo::STARTER_KEY, json!(reader.user)),
    ] {
        fields.insert(key.into(), payload::encode(&value));
    }
    let request = new_id()?;
    body["memo"] = json!({"fields": fields});
    body["requestId"] = json!(request);
    body["identity"] = json!(reader.user);

    let prefix = reading.state.rerun_prefix();
    let workflow_id = format!("{prefix}{attempt}-{}", text::head(&request, 6));
    body["workflowId"] = json!(workflow_id);
    let started = send(reader, Rpc::Start, body).await?;
    let child = Execution {
        workflow_id,
        run_id: text::plain(&started["runId"]).into(),
    };
    Ok(Run {
        run_id: child.id(),
        workflow: parent.workflow,
        parent_job_id: Some(parent.run_id),
        attempt,
        critique,
        started_at: Time::now(),
        ..Run::default()
    })
}

/// Temporal applies a request with a given id only once, so one in doubt is sent a second time.
pub async fn send(reader: &Reader, rpc: Rpc, message: Value) -> Result<Value> {
    let mut call = Call::new(rpc, message);
    if rpc == Rpc::Update {
        // Half for this request, and half for its repeat.
        call = call.within(reader.worker_wait / 2);
    }
    match send_once(&reader.api, &call).await {
        // If the repeat is refused, the first request may still have been applied.
        Err(doubt) if doubt.code == Code::Unconfirmed => {
            send_once(&reader.api, &call).await.map_err(|_| doubt)
        }
        result => result,
    }
}

async fn send_once(api: &Api, call: &Call) -> Result<Value> {
    let reply = api.call(call).await?;
    let no_worker = || unconfirmed("no worker handled it in time");
    let refused = |code, hint: &str| Err(Refusal::new(code, api.refusal(&reply).message, hint));
    let result: Value = match (reply.status.as_u16(), reply.error_body()["code"].as_u64()) {
        (504, Some(DEADLINE_EXCEEDED)) => Err(no_worker()),
        (400, Some(FAILED_PRECONDITION)) => refused(
            Code::Blocked,
            "Nothing was recorded. Repair the workflow's code, then try again.",
        ),
        (400, Some(INVALID_ARGUMENT)) => refused(
            Code::InvalidParams,
            "Nothing was recorded. Check what you sent, and its size.",
        ),
        (300..500, _) => Err(api.refusal(&reply)),
        _ => reply.confirmed(),
    }?;
    let is_done = match call.rpc {
        Rpc::Update => result.get("outcome").is_some(),
        Rpc::Start => result.get("runId").is_some(),
        _ => true,
    };
    is_done.then_some(result).ok_or_else(no_worker)
}

fn explain_failed_vote(refusal: Refusal) -> Refusal {
    match refusal.code {
        Code::Unconfirmed => {
            let hint = "It counts once a worker handles it, if the gate is still open and \
                        the server has not restarted. Sending it again is safe.";
            Refusal::new(Code::Unconfirmed, refusal.message, hint)
        }
        Code::NotFound => {
            let message = "this gate's run has ended";
            Refusal::new(Code::StaleGate, message, "Nothing was recorded.")
        }
        _ => refusal,
    }
}

/// By the convention, the workflow's message starts with a code and a colon.
fn refused_by_workflow(failure: &Value) -> Refusal {
    let whole = failure["message"].as_str();
    let whole = whole.unwrap_or("its reason is encrypted");
    let (code, reason) = whole.split_once(": ").unwrap_or_default();
    let refusal = |code, said, hint: &str| {
        let message = format!("the workflow refused: {}", text::truncate(said, 300));
        Refusal::new(code, message, hint)
    };
    let look = "Nothing was recorded. See where the run is with `holdpoint show`.";
    let leave = "Someone else has to decide it.";
    let correct = "Nothing was recorded. Correct it and try again.";
    let check = "Check that the workflow follows the gate convention.";
    match code {
        "stale_gate" => refusal(Code::StaleGate, reason, look),
        "own_run" | "not_approver" => refusal(Code::NotAllowed, reason, leave),
        "already_voted" => refusal(Code::AlreadyVoted, reason, leave),
        "bad_value" | "bad_answer" => refusal(Code::InvalidAnswer, reason, correct),
        _ => refusal(Code::NotAllowed, whole, check),
    }
}

fn rejection(event: &Event) -> Option<Value> {
    event.vote().filter(|vote| vote["decision"] == "reject")
}

/// The body of a request that starts the same workflow again.
fn copy_of_start(start: &Value) -> Value {
    let mut body = json!({});
    for field in COPIED {
        if let Some(value) = start.get(field) {
            body[field] = value.clone();
        }
    }
    // A run that continued from another starts with attributes that the server or its gates set.
    if let Some(Value::Object(attributes)) = body.pointer_mut("/searchAttributes/indexedFields") {
        let not_copied = [GATES_ATTRIBUTE, "BuildIds", "BinaryChecksums"];
        attributes
            .retain(|name, _| !name.starts_with("Temporal") && !not_copied.contains(&&**name));
    }
    body
}

/// `params` is one argument, or a list of as many as the parent had.
fn replace_input(body: &mut Value, params: &Value) -> Result<()> {
    let parents = payload::arguments(&body["input"]);
    if parents.as_ref() == Some(params) {
        return Ok(());
    }
    limits::check_value("the params", params)?;
    let hint = "Leave the params out to use the parent's.";
    if parents.is_none() {
        let message =
            "the parent's input is encrypted, and holdpoint would send new params in the clear";
        return Err(Refusal::new(Code::InvalidParams, message, hint));
    }
    let count = body["input"]["payloads"].items().len();
    let arguments = match count {
        0 | 1 => std::slice::from_ref(params),
        _ if params.items().len() == count => params.items(),
        _ => {
            let message = format!(
                "this workflow takes {count} arguments, so its params are a list of {count}"
            );
            return Err(Refusal::new(Code::InvalidParams, message, hint));
        }
    };
    body["input"] = payload::encode_all(arguments);
    Ok(())
}
