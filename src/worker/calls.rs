//! The calls to Temporal that start a run's workflows, and that ask things of them.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::messages::{
    ARRIVE_SIGNAL, Head, JOIN_UPDATE, Join, Order, REQUEST_UPDATE, Reply, Request,
};
use super::site::Site;
use crate::model::{Code, Refusal, Result, RunId};
use crate::outside::hash::short_digest;
use crate::outside::http::{found, unconfirmed};
use crate::outside::temporal::own::{GROUP_TYPE, RUN_TYPE, START_TYPE, SUMMARY_KEY, Summary};
use crate::outside::temporal::{Call, Description, Execution, Rpc, payload, writes};
use crate::store::{is_id, new_id};

const LONG_POLL: Duration = Duration::from_secs(5);

/// A run that continues as new keeps its workflow id, so no execution is named.
fn latest(workflow_id: &str) -> Execution {
    Execution {
        workflow_id: workflow_id.into(),
        run_id: String::new(),
    }
}

fn arguments(one: &impl Serialize) -> Value {
    payload::encode_all(&[json!(one)])
}

impl Site {
    pub async fn describe(&self, workflow_id: &str) -> Result<Option<Description>> {
        found(self.temporal.api.describe(&latest(workflow_id)).await)
    }

    pub async fn find_run(&self, id: &RunId) -> Result<Option<(Description, Summary)>> {
        if !is_id(&id.0) {
            return Ok(None);
        }
        let Some(description) = self.describe(&id.0).await? else {
            return Ok(None);
        };
        Ok(Summary::of(&description.info).map(|summary| (description, summary)))
    }

    pub fn group_id(queue: &str, group: &str) -> String {
        format!("{GROUP_TYPE}-{}", short_digest(json!([queue, group]), 24))
    }

    /// Refuses an id that has been started before.
    pub(super) async fn start_workflow(&self, head: &Head) -> Result<()> {
        let id = &head.summary.run.id;
        if let Some(group) = &head.group {
            // A signal keeps its order even while there is no worker.
            self.arrive(group, id).await?;
        }
        let mut start = self.start_message(&self.queue, &id.0, RUN_TYPE, head)?;
        start["workflowIdReusePolicy"] = "WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE".into();
        start["memo"] = json!({"fields": {SUMMARY_KEY: payload::encode(&json!(head.summary))}});
        writes::send(&self.temporal, Rpc::Start, start)
            .await
            .map(drop)
    }

    async fn arrive(&self, group: &str, run: &RunId) -> Result<()> {
        let mut message = self.start_message(&self.queue, group, GROUP_TYPE, &json!([]))?;
        message["signalName"] = ARRIVE_SIGNAL.into();
        message["signalInput"] = arguments(run);
        writes::send(&self.temporal, Rpc::SignalWithStart, message)
            .await
            .map(drop)
    }

    /// Returns the runs that are ahead.
    pub(super) async fn join(&self, group: &str, join: &Join) -> Result<Vec<RunId>> {
        if let Some(ahead) = found(self.update(group, JOIN_UPDATE, join).await)? {
            return Ok(ahead);
        }
        // The group gave up on this run before its workflow had started, and then closed.
        self.arrive(group, &join.run).await?;
        self.update(group, JOIN_UPDATE, join).await
    }

    /// `NOT_FOUND` means that the run's workflow is not open.
    pub async fn request(&self, run: &RunId, request: &Request) -> Result<Reply> {
        self.update(&run.0, REQUEST_UPDATE, request).await
    }

    async fn update<T: DeserializeOwned>(
        &self,
        workflow_id: &str,
        name: &str,
        input: &(impl Serialize + Sync),
    ) -> Result<T> {
        let by = &self.temporal.user;
        let message = writes::update(&latest(workflow_id), name, arguments(input), &new_id()?, by);
        let reply = writes::send(&self.temporal, Rpc::Update, message).await?;
        let outcome = &reply["outcome"];
        if let Some(said) = outcome["failure"]["message"].as_str() {
            // A validator can give only text, so ours gives its refusal as JSON.
            return Err(serde_json::from_str(said).unwrap_or_else(|_| unconfirmed(said)));
        }
        decoded(&outcome["success"])
    }

    /// Has a worker of `queue` start a run, and waits until it has.
    pub async fn order(&self, queue: &str, id: &RunId, order: &Order) -> Result<()> {
        let workflow_id = format!("{START_TYPE}-{}", new_id()?);
        let mut start = self.start_message(queue, &workflow_id, START_TYPE, order)?;
        // Or a worker that comes tomorrow would start a run which nobody expects any more.
        start["workflowExecutionTimeout"] =
            format!("{}s", self.temporal.worker_wait.as_secs()).into();
        writes::send(&self.temporal, Rpc::Start, start).await?;
        let mut wanted = json!({
            "execution": latest(&workflow_id),
            "historyEventFilterType": "HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT",
            "waitNewEvent": true,
        });
        let end = loop {
            let call = Call::new(Rpc::History, wanted.clone()).within(LONG_POLL);
            let page = self.temporal.api.read::<Value>(call).await;
            let mut page = page.map_err(|refusal| unconfirmed(&refusal.message))?;
            match page.pointer_mut("/history/events/0") {
                Some(end) => break end.take(),
                None => {
                    wanted["nextPageToken"] =
                        page["nextPageToken"].as_str().unwrap_or_default().into()
                }
            }
        };
        let Some(completed) = end.get("workflowExecutionCompletedEventAttributes") else {
            let message = format!("no worker of task queue {queue} started the run in time");
            let hint = format!(
                "Start one with `holdpoint worker`. Try again unless `holdpoint show {id}` finds the run."
            );
            return Err(Refusal::new(Code::Unconfirmed, message, hint));
        };
        decoded::<Option<Refusal>>(&completed["result"])?.map_or(Ok(()), Err)
    }

    fn start_message(
        &self,
        queue: &str,
        workflow_id: &str,
        kind: &str,
        input: &impl Serialize,
    ) -> Result<Value> {
        Ok(json!({
            "workflowId": workflow_id,
            "workflowType": {"name": kind},
            "taskQueue": {"name": queue},
            "input": arguments(input),
            "requestId": new_id()?,
            "identity": self.temporal.user,
        }))
    }
}

fn decoded<T: DeserializeOwned>(payloads: &Value) -> Result<T> {
    let value = payload::arguments(payloads).and_then(|value| serde_json::from_value(value).ok());
    value.ok_or_else(|| unconfirmed("its reply cannot be read"))
}
