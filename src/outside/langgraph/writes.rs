//! Answering, cancelling and re-running. LangGraph itself checks almost nothing about these.

use reqwest::{Method, StatusCode};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, GraphRun, Thread, ThreadStatus};
use super::critique;
use super::settings::run_settings;
use super::snapshot::{CANCELLED, Snapshot};
use super::view::{View, outline};
use crate::model::{Code, Decision, Refusal, Result, Run, RunStatus, Time, Verdict, Vote, limits};
use crate::outside::contract::{Choice, GateReading, Rerun, RunReading, moved_on};
use crate::outside::http::unconfirmed;
use crate::outside::json::Lenient;
use crate::store::new_id;

pub struct Writer<'a> {
    pub api: &'a Api,
    pub user: &'a str,
}

impl Writer<'_> {
    pub async fn decide(
        &self,
        reading: GateReading<Snapshot>,
        choice: Choice,
        vote: Vote,
    ) -> Result<Run> {
        let GateReading { gate, state, .. } = reading;
        let value = vote.value.as_ref();
        let meaning = value.and_then(|value| Verdict::decision_in(&gate.verdicts, value));
        let rejects = choice == Choice::Reject || meaning == Some(Decision::Reject);
        let did = if rejects { "rejected" } else { "answered" };
        let record = json!({"did": did, "step": gate.step, "comment": vote.comment});

        let mut body = run_settings(&state.runs);
        let mut pauses = state.pauses().into_iter();
        let pause = pauses.find(|pause| pause.id == gate.gate_id);
        if let Some(question) = pause.and_then(|pause| pause.question) {
            let value = match choice {
                Choice::Answer => vote.value,
                Choice::Reject => Some(question.rejection(vote.comment.as_deref())?),
            };
            // Without the interrupt's id, it would answer whatever happens to be waiting.
            body["command"] = json!({"resume": {&question.interrupt.id: question.answer(value)?}});
        } else {
            body["input"] = gate.checked_answer(vote.value)?;
        }
        self.start_run(View::new(&state).run, body, record).await
    }

    /// Runs afresh from a copy of the current checkpoint, which lacks the answer that the node failed
    /// on. From the checkpoint itself, the JavaScript server would replay that answer.
    pub async fn reopen_gate(&self, reading: RunReading<Snapshot>) -> Result<Run> {
        self.write_state(&reading.run.run_id.0, "__copy__").await?;
        let mut body = run_settings(&reading.state.runs);
        body["input"] = Value::Null;
        let record = json!({"did": "reopened"});
        self.start_run(reading.run, body, record).await
    }

    pub async fn cancel(
        &self,
        reading: RunReading<Snapshot>,
        comment: Option<String>,
    ) -> Result<Run> {
        let thread = reading.run.run_id.0.as_str();
        let mut snapshot = reading.state;
        if snapshot.busy() {
            snapshot = self.stop_active_runs(thread, &snapshot.runs).await?;
        }
        // The record goes first. It has no effect until the thread ends, and an ended thread
        // without it would look completed.
        let record = json!({
            "by": self.user, "comment": comment, "at": Time::now(), "run_id": snapshot.newest_id(),
        });
        let patch = json!({"metadata": {CANCELLED: record}});
        self.send(Method::PATCH, &["threads", thread], &patch)
            .await?;
        // A first run that was still queued left no state to end.
        if !snapshot.state.tasks.is_empty() {
            self.write_state(thread, "__end__").await?;
            self.make_idle(thread, &snapshot.runs).await?;
        }
        Ok(moved_on(reading.run, RunStatus::Cancelled))
    }

    async fn write_state(&self, thread: &str, as_node: &str) -> Result<IgnoredAny> {
        let state = json!({"values": null, "as_node": as_node});
        self.send(Method::POST, &["threads", thread, "state"], &state)
            .await
    }

    /// The JavaScript server goes on listing an ended thread with its old interrupts, for every client,
    /// until a run finds that there is nothing left to do.
    async fn make_idle(&self, thread: &str, runs: &[GraphRun]) -> Result<()> {
        let read = self.api.thread(thread).await;
        if read
            .map_err(|refusal| unconfirmed(&refusal.message))?
            .status
            != ThreadStatus::Idle
        {
            let body = json!({
                        "assistant_id": runs.first().map(|run| &run.assistant_id), "input": null,
                        "metadata": {"holdpoint": {"did": "closed", "by": self.user}},
            });
            self.send(Method::POST, &["threads", thread, "runs", "wait"], &body)
                .await?;
        }
        Ok(())
    }

    /// Returns the thread as it is afterwards.
    async fn stop_active_runs(&self, thread: &str, runs: &[GraphRun]) -> Result<Snapshot> {
        let http = &self.api.http;
        // Newest first, so that no queued run takes the place of the one before it.
        for run in runs.iter().filter(|run| run.active()) {
            let path = ["threads", thread, "runs", &run.run_id, "cancel"];
            let request = http.request(Method::POST, &path)?;
            let request = request.query(&[("wait", "true")]).json(&json!({}));
            let reply = http.write(request).await?;
            // 404 means that it has ended by itself.
            if !reply.status.is_success() && reply.status != StatusCode::NOT_FOUND {
                reply.confirmed::<Value>()?;
            }
        }
        let snapshot = Snapshot::read(self.api, thread).await;
        let snapshot = snapshot.map_err(|refusal| unconfirmed(&refusal.message))?;
        let status = View::new(&snapshot).run.status;
        if matches!(status, RunStatus::Completed | RunStatus::Failed) {
            let why = format!("the run {status} before it could be cancelled");
            return Err(Refusal::not_offered(why));
        }
        Ok(snapshot)
    }

    pub async fn rerun(&self, reading: RunReading<Snapshot>, rerun: Rerun) -> Result<Run> {
        let parent = reading.run;
        let Snapshot {
            thread,
            runs,
            state,
            ..
        } = reading.state;
        let input = rerun.params.unwrap_or(parent.params.into_value());
        limits::check_value("the params", &input)?;
        if input.is_null() {
            let message = "a thread cannot start from null";
            let hint = "Leave the params out to use the parent's.";
            return Err(Refusal::new(Code::InvalidParams, message, hint));
        }
        let critique = rerun.critique.or_else(|| last_rejection(&runs));

        // The parent's metadata is copied, since deployments sort and guard threads by it.
        let mut metadata = thread.metadata.as_object().cloned().unwrap_or_default();
        metadata.shift_remove(CANCELLED);
        let mut metadata = Value::Object(metadata);
        metadata["parent_job_id"] = json!(parent.run_id);
        metadata["attempt"] = json!(parent.attempt.saturating_add(1));
        metadata["critique"] = json!(critique);
        metadata["started_by"] = json!(self.user);
        let new_thread = json!({"metadata": metadata});
        let reply = self.api.http.post(&["threads"], &new_thread).await?;
        let child: Thread = reply.confirmed()?;

        let first_run = &runs[runs.len().saturating_sub(1)..];
        let mut body = run_settings(first_run);
        body["input"] = critique::added_to(input, critique.as_deref(), &state);
        body["metadata"]["critique"] = json!(critique);
        let record = json!({"did": "started"});
        self.start_run(outline(&child), body, record).await
    }

    /// Sent once. If no reply comes, we look for the request's id among the thread's runs.
    async fn start_run(&self, run: Run, mut body: Value, mut record: Value) -> Result<Run> {
        let thread = run.run_id.0.as_str();
        let request = new_id()?;
        record["by"] = json!(self.user);
        record["request"] = json!(request);
        body["metadata"]["holdpoint"] = record;
        let path = ["threads", thread, "runs"];
        if let Err(refusal) = self.send(Method::POST, &path, &body).await {
            let in_doubt = refusal.code == Code::Unconfirmed;
            if !(in_doubt && self.has_arrived(thread, &request).await) {
                return Err(refusal);
            }
        }
        Ok(moved_on(run, RunStatus::Running))
    }

    async fn has_arrived(&self, thread: &str, request: &str) -> bool {
        let runs = self.api.runs(thread).await.unwrap_or_default();
        runs.iter()
            .any(|run| run.our_record()["request"] == request)
    }

    async fn send(&self, method: Method, path: &[&str], body: &Value) -> Result<IgnoredAny> {
        let request = self.api.http.request(method, path)?;
        let reply = self.api.http.write(request.json(body)).await?;
        // The Python server says 409, and the JavaScript one 422 in these words.
        let is_busy = String::from_utf8_lossy(&reply.body).contains("already running a task");
        if reply.status == StatusCode::CONFLICT || (reply.status.is_client_error() && is_busy) {
            let message = "someone else has just moved this run";
            let hint = "Nothing was recorded. Look at the run again once it has stopped.";
            return Err(Refusal::new(Code::StaleGate, message, hint));
        }
        reply.confirmed()
    }
}

fn last_rejection(runs: &[GraphRun]) -> Option<String> {
    runs.iter()
        .map(GraphRun::our_record)
        .filter(|record| record["did"] == "rejected")
        .find_map(|record| record["comment"].string())
}
