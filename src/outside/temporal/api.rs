//! The calls of Temporal's API, and the parts of its replies that we read.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::codec::Codec;
use super::ids::Execution;
use super::payload;
use super::wire::{self, Call, Rpc, Transport};
use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, Time};
use crate::outside::cache::Cache;
use crate::outside::hash::fingerprint;
use crate::outside::http::{Http, PageTokens, Reply, found, is_oversized, unconfirmed};
use crate::outside::json::Lenient;

pub const GATES_ATTRIBUTE: &str = "HoldpointGates";
pub const PROBLEMS_ATTRIBUTE: &str = "TemporalReportedProblems";
pub const UNADDRESSABLE: &str = "Temporal's HTTP API cannot address a workflow id with a `/`; reach the server by gRPC, or use the temporal CLI";
const MOST_ROWS: usize = 1_000;
/// How long a read goes on trying while Temporal says that it is busy.
const PATIENCE: Duration = Duration::from_secs(30);
const BUSY_PAUSE: Duration = Duration::from_secs(1);
/// A search attribute that is missing may have been registered after this long.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(300);

pub struct Api {
    /// For its messages. A call goes through `link`.
    pub http: Http,
    link: Result<(Box<dyn Transport>, Option<Codec>)>,
    is_http: bool,
    pub namespace: String,
    patience: Duration,
    /// Rows carry their memos, so a page of them may have proved too large.
    page_rows: AtomicUsize,
    /// Search attributes that the namespace lacks, with when it said so.
    missing: Cache<&'static str, Instant>,
}

/// A row of a list, or the head of a description.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    pub execution: Execution,
    status: String,
    pub start_time: Time,
    pub close_time: Option<Time>,
    #[serde(default, rename = "type")]
    workflow_type: Value,
    #[serde(default)]
    pub task_queue: String,
    #[serde(default)]
    pub history_length: Value,
    #[serde(default)]
    memo: Value,
    #[serde(default)]
    search_attributes: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    #[serde(rename = "workflowExecutionInfo")]
    pub info: Info,
    #[serde(default)]
    pub pending_workflow_task: Value,
    #[serde(default)]
    pub pending_activities: Vec<Value>,
    #[serde(default)]
    pending_children: Vec<Value>,
    #[serde(default)]
    pending_nexus_operations: Vec<Value>,
    #[serde(default)]
    pub workflow_extended_info: Value,
}

/// An empty list is `{}`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rows {
    pub executions: Vec<Info>,
    pub next_page_token: String,
}

/// 64-bit numbers come as strings.
pub fn number(value: &Value) -> u64 {
    value.as_u64().or(value.text().parse().ok()).unwrap_or(0)
}

impl Info {
    pub fn status(&self) -> &str {
        self.status.trim_start_matches("WORKFLOW_EXECUTION_STATUS_")
    }

    pub fn is_open(&self) -> bool {
        matches!(self.status(), "RUNNING" | "PAUSED")
    }

    pub fn has_memo(&self, key: &str) -> bool {
        self.memo["fields"].get(key).is_some()
    }

    pub fn type_name(&self) -> &str {
        self.workflow_type["name"].text()
    }

    /// Null if it is missing or encrypted.
    pub fn memo(&self, key: &str) -> Value {
        payload::decode(&self.memo["fields"][key]).unwrap_or_default()
    }

    /// The words in a KeywordList search attribute.
    pub fn keywords(&self, attribute: &str) -> Vec<String> {
        let list = payload::decode(&self.search_attributes["indexedFields"][attribute]);
        serde_json::from_value(list.unwrap_or_default()).unwrap_or_default()
    }
}

impl Description {
    /// It has nothing to do. A run that waits for a person looks like this, and so does one that sleeps.
    pub fn is_idle(&self) -> bool {
        let work = [
            &self.pending_activities,
            &self.pending_children,
            &self.pending_nexus_operations,
        ];
        // A running row has no length, and says nothing of pending work.
        let is_whole = number(&self.info.history_length) > 0;
        is_whole
            && self.info.status() == "RUNNING"
            && self.pending_workflow_task.is_null()
            && work.iter().all(|list| list.is_empty())
    }
}

/// A row says nothing of pending work.
impl From<Info> for Description {
    fn from(info: Info) -> Self {
        Self {
            info,
            pending_workflow_task: Value::Null,
            pending_activities: Vec::new(),
            pending_children: Vec::new(),
            pending_nexus_operations: Vec::new(),
            workflow_extended_info: Value::Null,
        }
    }
}

impl Api {
    pub fn new(spec: &SourceSpec) -> Self {
        let link = wire::link(spec);
        let of_profile = link.as_ref().ok().and_then(|link| link.namespace.clone());
        let namespace = spec
            .options
            .get("namespace")
            .cloned()
            .or(of_profile)
            .unwrap_or("default".into());
        let link = link.and_then(|link| {
            let codec = match (spec.options.get("codec"), &link.codec) {
                (Some(own), _) => Some(Codec::new(spec, own, &namespace, None)?),
                (None, Some(of_profile)) => {
                    Some(Codec::new(spec, of_profile, &namespace, link.codec_auth)?)
                }
                (None, None) => None,
            };
            Ok((link.transport, codec))
        });
        Self {
            http: Http::new(spec),
            link,
            is_http: wire::is_http(spec),
            namespace,
            patience: spec.timeout.unwrap_or(PATIENCE),
            page_rows: MOST_ROWS.into(),
            missing: Cache::default(),
        }
    }

    #[cfg(feature = "temporal-sdk")]
    pub fn has_codec(&self) -> bool {
        matches!(self.link, Ok((_, Some(_))))
    }

    /// HTTP's routes cannot hold some workflow ids, however they are encoded.
    pub fn can_address(&self, execution: &Execution) -> bool {
        let id = execution.workflow_id.as_str();
        !self.is_http || !(id.contains('/') || matches!(id, "" | "." | ".."))
    }

    pub fn check_addressable(&self, execution: &Execution) -> Result<()> {
        if self.can_address(execution) {
            return Ok(());
        }
        Err(Refusal::not_offered(UNADDRESSABLE))
    }

    /// Sends it once. Any status is a reply.
    pub async fn call(&self, call: &Call) -> Result<Reply> {
        let (transport, codec) = self.link.as_ref().map_err(Refusal::clone)?;
        let Some(codec) = codec else {
            return transport.call(&self.namespace, call).await;
        };
        let mut encoded = Call {
            message: call.message.clone(),
            ..*call
        };
        codec.encode(&mut encoded.message).await?;
        let mut reply = transport.call(&self.namespace, &encoded).await?;
        if let Ok(mut body) = reply.json::<Value>() {
            let decoded = codec.decode(&mut body).await;
            decoded.map_err(|refusal| {
                if call.rpc.is_write() {
                    unconfirmed(&refusal.message)
                } else {
                    refusal
                }
            })?;
            reply.body = body.to_string().into();
        }
        Ok(reply)
    }

    /// Waits while Temporal is busy. Every client of a namespace shares its few lists a second.
    pub async fn read<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        let began = Instant::now();
        loop {
            let reply = self.call(&call).await?;
            if reply.status.is_success() {
                return reply.json();
            }
            if reply.status != 429 || began.elapsed() > self.patience {
                return Err(self.refusal(&reply));
            }
            tokio::time::sleep(jittered(BUSY_PAUSE + began.elapsed() / 4)).await;
        }
    }

    pub async fn count(&self, condition: &str) -> Result<Value> {
        self.read(Call::new(Rpc::Count, json!({"query": condition})))
            .await
    }

    pub async fn rows(&self, condition: &str, size: usize, token: &str) -> Result<Rows> {
        loop {
            let size = size.clamp(1, self.page_rows.load(Relaxed));
            let message = json!({"query": condition, "pageSize": size, "nextPageToken": token});
            match self.read(Call::new(Rpc::List, message)).await {
                Err(refusal) if is_oversized(&refusal) && size > 1 => {
                    self.page_rows.store(size / 2, Relaxed)
                }
                result => return result,
            }
        }
    }

    /// True until the server says otherwise. Temporal Cloud lets no ordinary client list its attributes.
    pub fn has_attribute(&self, name: &'static str) -> bool {
        self.missing
            .get(&name)
            .is_none_or(|since| since.elapsed() > ASK_AGAIN_AFTER)
    }

    /// Reads, and reads again for each attribute that turns out to be missing. `read` has to go by
    /// [`Self::has_attribute`].
    pub async fn with_known_attributes<T, F: Future<Output = Result<T>>>(
        &self,
        read: impl Fn() -> F,
    ) -> Result<T> {
        loop {
            let result = read().await;
            let said = result.as_ref().err().map_or("", |refusal| &refusal.message);
            let is_missing = |name: &&'static str| {
                said.contains(" 400 ") && said.contains(*name) && self.has_attribute(name)
            };
            match [GATES_ATTRIBUTE, PROBLEMS_ATTRIBUTE]
                .into_iter()
                .find(is_missing)
            {
                Some(name) => self.missing.insert(name, Instant::now()),
                None => return result,
            }
        }
    }

    /// Hands over every matching row, or stops once `each` returns false.
    pub async fn each_row(
        &self,
        condition: &str,
        mut each: impl FnMut(Info) -> bool + Send,
    ) -> Result<()> {
        let mut token = String::new();
        let mut used = PageTokens::default();
        loop {
            let page = self.rows(condition, MOST_ROWS, &token).await?;
            token = page.next_page_token;
            if !page.executions.into_iter().all(&mut each) || token.is_empty() {
                return Ok(());
            }
            used.check(&self.http, &token)?;
        }
    }

    pub async fn describe(&self, execution: &Execution) -> Result<Description> {
        let description = if self.can_address(execution) {
            found(
                self.read(Call::new(Rpc::Describe, json!({"execution": execution})))
                    .await,
            )?
        } else {
            let condition = format!("RunId='{}'", execution.run_id);
            let rows = found(self.rows(&condition, 1, "").await)?.unwrap_or_default();
            let mut rows = rows.executions.into_iter();
            let row = rows.find(|row| row.execution.workflow_id == execution.workflow_id);
            row.map(Description::from)
        };
        description.ok_or_else(|| Refusal::no_run(execution.id()))
    }

    pub fn refusal(&self, reply: &Reply) -> Refusal {
        let error = reply.error_body();
        let body = String::from_utf8_lossy(&reply.body);
        let said = error["message"].as_str().unwrap_or(&body);
        let kind = error["details"][0]["@type"].text();
        if kind.ends_with("NamespaceNotFoundFailure") {
            let message = format!("{} has no namespace `{}`", self.http.name, self.namespace);
            let hint = "Name the right one with the source's namespace= option.";
            Refusal::new(Code::InvalidConfig, message, hint)
        } else {
            reply.refusal(said)
        }
    }
}

/// Give or take a quarter, so that consoles which began together do not call together.
pub fn jittered(pause: Duration) -> Duration {
    pause * (75 + (fingerprint((Instant::now(), std::process::id())) % 51) as u32) / 100
}
