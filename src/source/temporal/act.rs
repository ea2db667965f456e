//! Voting, cancelling and re-running.

use serde_json::{Value, json};

use super::api::{GATES_ATTRIBUTE, UNADDRESSABLE};
use super::ids::Key;
use super::{Temporal, history, memo, payload, run_key};
use crate::model::{
    Action, Code, GateId, Offers, Refusal, Result, Run, RunId, RunStatus, Time, Vote, limits, text,
};
use crate::source::http::{self, Reply};
use crate::store::new_id;

/// Temporal applies a request with one id once, so sending it again is safe.
const SENDS: u32 = 2;
const COMPLETED: &str = "UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED";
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

impl Temporal {
    pub(super) async fn apply(&self, action: Action) -> Result<Run> {
        match action {
            Action::Answer(vote) => self.vote(vote, "approve").await,
            Action::Reject(vote) => self.vote(vote, "reject").await,
            Action::Cancel { run, gate, comment } => self.cancel(&run, gate, comment).await,
            Action::Rerun {
                run,
                params,
                critique,
            } => self.rerun(&run, params, critique).await,
            Action::Retry { .. } => Err(Refusal::not_offered(
                "Temporal retries by itself, once a worker can run it",
            )),
            Action::Extend { .. } => Err(Refusal::not_offered(
                "the workflow's own timer keeps the due time",
            )),
            Action::Repin { .. } => Err(Refusal::not_offered("Temporal pins no files")),
            Action::Resolve { .. } => {
                Err(Refusal::not_offered("Temporal settles its own activities"))
            }
            Action::AskAgain { .. } => Err(Refusal::not_offered(
                "agent profiles do not answer Temporal's gates",
            )),
        }
    }

    async fn vote(&self, vote: Vote, decision: &str) -> Result<Run> {
        let view = self.view_at(&vote.gate).await?;
        let published = view.published(&vote.gate)?;
        let gate = view.gate(published, &self.user);
        gate.check_current(vote.seen.as_deref())?;
        view.bar(published, &self.user).map_or(Ok(()), Err)?;
        let mut answer = json!({"gate": published.id, "by": self.user, "decision": decision});
        if decision == "approve" {
            let value = gate.checked_answer(vote.value)?;
            if gate.takes_value() {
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
        let meta = json!({"updateId": new_id()?, "identity": self.user});
        let body = json!({
            "workflowExecution": {"runId": view.key.run_id},
            "waitPolicy": {"lifecycleStage": COMPLETED},
            "request": {"meta": meta, "input": {"args": {"payloads": [payload::encode(&answer)]}}},
        });
        let path = [
            "workflows",
            &view.key.workflow_id,
            "update",
            memo::ANSWER_UPDATE,
        ];
        let verdict = self.send(&path, &body, "outcome").await.map_err(|refusal| match refusal.code {
            Code::Unconfirmed => Refusal {
                hint:
                    "It counts once a worker handles it, if the gate is still open and the server has not restarted. \
                       Sending it again is safe."
                        .into(),
                ..refusal
            },
            Code::NotFound => Refusal::new(Code::StaleGate, "this gate's run has ended", "Nothing was recorded."),
            _ => refusal,
        })?;
        match verdict["outcome"].get("failure") {
            Some(failure) => Err(refused(
                failure["message"]
                    .as_str()
                    .unwrap_or("its reason is encrypted"),
            )),
            None => Ok(self.after(&view.key, view.run).await),
        }
    }

    async fn cancel(
        &self,
        id: &RunId,
        gate: Option<GateId>,
        comment: Option<String>,
    ) -> Result<Run> {
        limits::check_comment(comment.as_deref())?;
        let key = routable(id)?;
        let view = self.view(&self.api.describe(&key).await?);
        if let Some(gate) = gate {
            view.gate(view.published(&gate)?, &self.user)
                .check_current(None)?;
        }
        // Temporal would answer 200 and do nothing.
        if view.run.status.finished() {
            return Err(Refusal::not_offered(format!(
                "this run has already ended as {}",
                view.run.status
            )));
        }
        let body = json!({
            "workflowExecution": {"runId": key.run_id},
            "identity": self.user,
            "requestId": new_id()?,
            "reason": comment.unwrap_or_default(),
        });
        self.send(&["workflows", &key.workflow_id, "cancel"], &body, "")
            .await?;
        Ok(self.after(&key, view.run).await)
    }

    async fn rerun(
        &self,
        id: &RunId,
        params: Option<Value>,
        critique: Option<String>,
    ) -> Result<Run> {
        let key = routable(id)?;
        let parent = self.view(&self.api.describe(&key).await?).run;
        let start = self.api.start_of(&key).await?;
        let copied = COPIED
            .into_iter()
            .filter_map(|field| Some((field.to_owned(), start.get(field)?.clone())));
        let mut body = Value::Object(copied.collect());
        if let Some(params) =
            params.filter(|params| payload::arguments(&start["input"]).as_ref() != Some(params))
        {
            body["input"] = edited(&start["input"], &params)?;
        }
        let rejection =
            |event: &Value| history::vote(event).filter(|vote| vote["decision"] == "reject");
        let critique = match critique {
            Some(critique) => Some(critique),
            None => self
                .api
                .latest(&key, rejection)
                .await?
                .and_then(|vote| vote["comment"].as_str().map(String::from)),
        };
        limits::check_comment(critique.as_deref())?;
        let attempt = parent.attempt.saturating_add(1);
        // A run that continued from another starts with that one's gates, and with the server's own attributes.
        let mut fields = start["memo"]["fields"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        fields.shift_remove(memo::MEMO_KEY);
        let lineage = [
            (memo::PARENT_KEY, json!(id)),
            (memo::ATTEMPT_KEY, json!(attempt)),
            (memo::CRITIQUE_KEY, json!(critique)),
            (memo::STARTER_KEY, json!(self.user)),
        ];
        fields.extend(lineage.map(|(name, value)| (name.to_owned(), payload::encode(&value))));
        body["memo"] = json!({"fields": fields});
        if let Some(Value::Object(indexed)) = body.pointer_mut("/searchAttributes/indexedFields") {
            let theirs = [GATES_ATTRIBUTE, "BuildIds", "BinaryChecksums"];
            indexed.retain(|name, _| {
                !name.starts_with("Temporal") && !theirs.contains(&name.as_str())
            });
        }
        let request = new_id()?;
        let workflow_id = format!(
            "{}{attempt}-{}",
            key.rerun_prefix(),
            text::head(&request, 6)
        );
        (body["requestId"], body["identity"]) = (request.into(), self.user.as_str().into());
        let started = self
            .send(&["workflows", &workflow_id], &body, "runId")
            .await?;
        let child = Key {
            workflow_id,
            run_id: text::plain(&started["runId"]).into(),
        };
        let assumed = Run {
            run_id: child.run(),
            source: parent.source,
            workflow: parent.workflow,
            parent_job_id: Some(id.clone()),
            attempt,
            critique,
            started_at: Time::now(),
            ..Run::default()
        };
        Ok(self.after(&child, assumed).await)
    }

    /// Returns a reply that has the field `needed`, if one is named.
    async fn send(&self, path: &[&str], body: &Value, needed: &str) -> Result<Value> {
        let wait = (needed == "outcome").then(|| self.worker_wait / SENDS);
        let (mut doubt, mut sends) = (None, 0);
        loop {
            sends += 1;
            let refusal = match self
                .api
                .post(path, body, wait)
                .await
                .and_then(|reply| self.verdict(&reply))
            {
                Ok(reply) if needed.is_empty() || reply.get(needed).is_some() => return Ok(reply),
                Ok(_) => no_worker(),
                Err(refusal) => refusal,
            };
            // Once a request may have arrived, the fate of its repeat does not undo that.
            if refusal.code != Code::Unconfirmed || sends == SENDS {
                return Err(doubt.unwrap_or(refusal));
            }
            doubt = Some(refusal);
        }
    }

    fn verdict(&self, reply: &Reply) -> Result<Value> {
        let code = serde_json::from_slice::<Value>(&reply.body)
            .ok()
            .and_then(|error| error["code"].as_u64());
        match (reply.status.as_u16(), code) {
            (504, Some(4)) => Err(no_worker()),
            (400, Some(9)) => {
                let hint = "Nothing was recorded. Repair the workflow's code, then try again.";
                Err(Refusal::new(
                    Code::Blocked,
                    self.api.refusal(reply).message,
                    hint,
                ))
            }
            (400, Some(3)) => {
                let hint = "Nothing was recorded. Check what you sent, and its size.";
                Err(Refusal::new(
                    Code::InvalidParams,
                    self.api.refusal(reply).message,
                    hint,
                ))
            }
            (300..500, _) => Err(self.api.refusal(reply)),
            _ => reply.confirmed(),
        }
    }

    /// Described, since lists lag. The action was applied, so a failure here must not look like a refusal.
    async fn after(&self, key: &Key, before: Run) -> Run {
        let assumed = Run {
            status: RunStatus::Running,
            attention: None,
            actions: Offers::default(),
            ..before
        };
        self.whole_run(key).await.unwrap_or(assumed)
    }
}

fn routable(id: &RunId) -> Result<Key> {
    Some(run_key(id)?)
        .filter(Key::addressable)
        .ok_or_else(|| Refusal::not_offered(UNADDRESSABLE))
}

fn no_worker() -> Refusal {
    http::unconfirmed("no worker handled it in time")
}

/// The workflow's refusal starts with its code.
fn refused(message: &str) -> Refusal {
    let (code, rest) = message.split_once(": ").unwrap_or_default();
    let (code, said, hint) = match code {
        "stale_gate" => (
            Code::StaleGate,
            rest,
            "Nothing was recorded. See where the run is with `holdpoint show`.",
        ),
        "own_run" | "not_approver" => (Code::NotAllowed, rest, "Someone else has to decide it."),
        "already_voted" => (Code::AlreadyVoted, rest, "Someone else has to decide it."),
        "bad_value" | "bad_answer" => (
            Code::InvalidAnswer,
            rest,
            "Nothing was recorded. Correct it and try again.",
        ),
        _ => (
            Code::NotAllowed,
            message,
            "Check that the workflow follows the gate convention.",
        ),
    };
    Refusal::new(
        code,
        format!("the workflow refused: {}", text::cut(said, 300)),
        hint,
    )
}

/// `params` in the shape of the parent's input: one argument, or a list of as many as it had.
fn edited(input: &Value, params: &Value) -> Result<Value> {
    limits::check_value("the params", params)?;
    let invalid = |message: String| {
        Refusal::new(
            Code::InvalidParams,
            message,
            "Leave the params out to use the parent's.",
        )
    };
    if payload::arguments(input).is_none() {
        return Err(invalid(
            "the parent's input is encrypted, and holdpoint would send new params in the clear"
                .into(),
        ));
    }
    let arguments = match (payload::list(input).len(), params.as_array()) {
        (0 | 1, _) => std::slice::from_ref(params),
        (count, Some(list)) if list.len() == count => list,
        (count, _) => {
            return Err(invalid(format!(
                "this workflow takes {count} arguments, so its params are a list of {count}"
            )));
        }
    };
    Ok(json!({"payloads": arguments.iter().map(payload::encode).collect::<Vec<_>>()}))
}
