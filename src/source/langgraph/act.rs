//! Answering, cancelling and re-running. LangGraph checks almost nothing, so each reads again just before it writes.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::LangGraph;
use super::api::{Thread, Turn};
use super::snapshot::{CANCELLED, thread_of};
use super::view::{View, outline};
use crate::model::{
    Action, Code, Decision, Gate, GateId, Offers, Refusal, Result, Run, RunId, RunStatus, Time,
    Verb, Verdict, Vote, limits,
};
use crate::source::http;
use crate::store::new_id;

impl LangGraph {
    pub(super) async fn apply(&self, action: Action) -> Result<Run> {
        match action {
            Action::Answer(vote) => self.vote(vote, Verb::Answer).await,
            Action::Reject(vote) => self.vote(vote, Verb::Reject).await,
            Action::Cancel { run, gate, comment } => self.cancel(&run, gate, comment).await,
            Action::Rerun {
                run,
                params,
                critique,
            } => self.rerun(&run, params, critique).await,
            Action::Retry { run, .. } => self.reopen(&run).await,
            Action::Extend { .. } => Err(Refusal::not_offered("LangGraph has no due times")),
            Action::Repin { .. } => Err(Refusal::not_offered("LangGraph pins no files")),
            Action::Resolve { .. } => Err(Refusal::not_offered("LangGraph does not track effects")),
            Action::AskAgain { .. } => Err(Refusal::not_offered(
                "agent profiles do not answer LangGraph's gates",
            )),
        }
    }

    async fn vote(&self, vote: Vote, verb: Verb) -> Result<Run> {
        limits::check_comment(vote.comment.as_deref())?;
        let (snapshot, view) = self.look(thread_of(&vote.gate.0)).await?;
        let gate = view.pending(&vote.gate)?;
        gate.check_current(vote.seen.as_deref())?;
        offered(&gate.actions, verb)?;
        let pause = snapshot
            .pauses()
            .into_iter()
            .find(|pause| pause.id == vote.gate);
        let mut body = continuation(&snapshot.turns);
        let amounts_to = vote
            .value
            .as_ref()
            .and_then(|value| Verdict::of_all(&gate.verdicts, value));
        let did = if verb == Verb::Reject || amounts_to == Some(Decision::Reject) {
            "rejected"
        } else {
            "answered"
        };
        match pause.and_then(|pause| pause.question) {
            Some(question) => {
                let value = match verb {
                    Verb::Reject => Some(
                        question
                            .rejection(vote.comment.as_deref())
                            .map_err(Refusal::not_offered)?,
                    ),
                    _ => vote.value,
                };
                // Unkeyed, it would answer whatever happens to be waiting.
                body["command"] =
                    json!({"resume": {&question.interrupt.id: question.answer(value)?}});
            }
            None => body["input"] = gate.checked_answer(vote.value)?,
        }
        self.start_turn(
            &view.run,
            body,
            json!({"did": did, "step": gate.step, "comment": vote.comment}),
        )
        .await
    }

    /// Runs from the current checkpoint afresh, which drops the answer that stuck.
    async fn reopen(&self, id: &RunId) -> Result<Run> {
        let (snapshot, view) = self.look(&id.0).await?;
        offered(&view.run.actions, Verb::Retry)?;
        let mut body = continuation(&snapshot.turns);
        body["input"] = Value::Null;
        body["checkpoint"] = json!({"checkpoint_id": snapshot.state.checkpoint["checkpoint_id"]});
        self.start_turn(&view.run, body, json!({"did": "reopened"}))
            .await
    }

    async fn cancel(
        &self,
        id: &RunId,
        gate: Option<GateId>,
        comment: Option<String>,
    ) -> Result<Run> {
        limits::check_comment(comment.as_deref())?;
        let (mut snapshot, view) = self.look(&id.0).await?;
        gate.map(|gate| view.pending(&gate)).transpose()?;
        offered(&view.run.actions, Verb::Cancel)?;
        if snapshot.busy() {
            // Newest first, so that no queued run takes the place of the one before it.
            for turn in snapshot.turns.iter().filter(|turn| turn.active()) {
                let path = ["threads", &id.0, "runs", &turn.run_id, "cancel"];
                let reply = self
                    .api
                    .write(Method::POST, &path, &[("wait", "true")], &json!({}))
                    .await?;
                // 404: it has ended by itself.
                if !reply.status.is_success() && reply.status != StatusCode::NOT_FOUND {
                    reply.confirmed::<Value>()?;
                }
            }
            let after;
            (snapshot, after) = self
                .look(&id.0)
                .await
                .map_err(|refusal| http::unconfirmed(&refusal.message))?;
            if matches!(after.run.status, RunStatus::Completed | RunStatus::Failed) {
                return Err(Refusal::not_offered(format!(
                    "the run {} before it could be cancelled",
                    after.run.status
                )));
            }
        }
        // The record goes first: it counts only once the thread has ended, and an ended thread has no other sign.
        let record = json!({"by": self.user, "comment": comment, "at": Time::now(), "run_id": snapshot.newest_id()});
        self.change(
            Method::PATCH,
            &["threads", &id.0],
            &json!({"metadata": {CANCELLED: record}}),
        )
        .await?;
        // A first run that was still queued left no state to end.
        if !snapshot.state.tasks.is_empty() {
            self.change(
                Method::POST,
                &["threads", &id.0, "state"],
                &json!({"values": null, "as_node": "__end__"}),
            )
            .await?;
        }
        Ok(self.after(&view.run, RunStatus::Cancelled).await)
    }

    async fn rerun(
        &self,
        id: &RunId,
        params: Option<Value>,
        critique: Option<String>,
    ) -> Result<Run> {
        let (snapshot, View { run: parent, .. }) = self.look(&id.0).await?;
        offered(&parent.actions, Verb::Rerun)?;
        let input = params.unwrap_or(parent.params);
        limits::check_value("the params", &input)?;
        limits::check_comment(critique.as_deref())?;
        if input.is_null() {
            let hint = "Leave the params out to use the parent's.";
            return Err(Refusal::new(
                Code::InvalidParams,
                "a thread cannot start from null",
                hint,
            ));
        }
        let ours = snapshot
            .turns
            .iter()
            .map(|turn| &turn.metadata["holdpoint"]);
        let rejection = ours
            .filter(|ours| ours["did"] == "rejected")
            .find_map(|ours| ours["comment"].as_str());
        let critique = critique.or(rejection.map(String::from));
        // The parent's own metadata comes along, since deployments file and guard threads by it.
        let mut metadata = snapshot
            .thread
            .metadata
            .as_object()
            .cloned()
            .unwrap_or_default();
        metadata.shift_remove(CANCELLED);
        let lineage = [
            ("parent_job_id", json!(id)),
            ("attempt", json!(parent.attempt.saturating_add(1))),
            ("critique", json!(critique)),
            ("started_by", json!(self.user)),
        ];
        metadata.extend(lineage.map(|(key, value)| (key.to_owned(), value)));
        let reply = self
            .api
            .write(
                Method::POST,
                &["threads"],
                &[],
                &json!({"metadata": metadata}),
            )
            .await?;
        let child: Thread = reply.confirmed()?;
        let mut body = continuation(&snapshot.turns[snapshot.turns.len().saturating_sub(1)..]);
        (body["input"], body["metadata"]) = (input, json!({"critique": critique}));
        self.start_turn(
            &outline(&self.name, &child),
            body,
            json!({"did": "started"}),
        )
        .await
    }

    /// Sent once. If no reply comes, the request's id in the thread's runs tells whether it arrived.
    async fn start_turn(&self, run: &Run, mut body: Value, mut record: Value) -> Result<Run> {
        let (thread, request) = (run.run_id.0.as_str(), new_id()?);
        (record["by"], record["request"]) = (self.user.as_str().into(), request.as_str().into());
        body["metadata"]["holdpoint"] = record;
        if let Err(refusal) = self
            .change(Method::POST, &["threads", thread, "runs"], &body)
            .await
        {
            let arrived = |turns: Vec<Turn>| {
                turns
                    .iter()
                    .any(|turn| turn.metadata["holdpoint"]["request"] == request)
            };
            if refusal.code != Code::Unconfirmed || !self.api.turns(thread).await.is_ok_and(arrived)
            {
                return Err(refusal);
            }
        }
        Ok(self.after(run, RunStatus::Running).await)
    }

    async fn change(&self, method: Method, path: &[&str], body: &Value) -> Result<()> {
        let reply = self.api.write(method, path, &[], body).await?;
        if reply.status == StatusCode::CONFLICT {
            let hint = "Nothing was recorded. Look at the run again once it has stopped.";
            return Err(Refusal::new(
                Code::StaleGate,
                "someone else has just moved this run",
                hint,
            ));
        }
        reply.confirmed::<serde::de::IgnoredAny>().map(drop)
    }

    /// The action was applied, so failing to read the run again must not look like a refusal.
    async fn after(&self, run: &Run, status: RunStatus) -> Run {
        let assumed = || Run {
            status,
            gate: None,
            attention: None,
            actions: Offers::default(),
            ..run.clone()
        };
        self.look(&run.run_id.0)
            .await
            .map_or_else(|_| assumed(), |(_, view)| view.run)
    }
}

impl View {
    pub fn pending(&self, id: &GateId) -> Result<&Gate> {
        self.gates
            .iter()
            .find(|gate| gate.gate_id == *id)
            .ok_or_else(|| Refusal::stale_gate("this gate is no longer waiting", &self.run.run_id))
    }
}

fn offered(actions: &Offers, verb: Verb) -> Result<()> {
    actions.check(
        verb,
        &format!("as it stands, this run has nothing to {verb}"),
    )
}

/// What LangGraph forgets between runs. Without its breakpoints, one approval would pass all the later ones.
fn continuation(turns: &[Turn]) -> Value {
    let mut body = json!({
        "assistant_id": turns.first().map(|turn| &turn.assistant_id),
        "multitask_strategy": "reject",
        "stream_mode": ["messages-tuple", "updates"],
        "stream_subgraphs": true,
        "stream_resumable": true,
    });
    let since_input = turns
        .iter()
        .position(|turn| !turn.kwargs["input"].is_null())
        .map_or(turns, |at| &turns[..=at]);
    let newest = |pointer: &str| {
        let mut given = since_input
            .iter()
            .filter_map(|turn| turn.kwargs.pointer(pointer));
        given
            .find(|value| !value.is_null() && **value != json!({}))
            .cloned()
    };
    for key in ["context", "interrupt_before", "interrupt_after"] {
        if let Some(value) = newest(&format!("/{key}")) {
            body[key] = value;
        }
    }
    if let Some(limit) = newest("/config/recursion_limit") {
        body["config"] = json!({"recursion_limit": limit});
    }
    body
}
