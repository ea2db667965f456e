//! The calls of Temporal's HTTP API, and the parts of its replies that we read.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ids::Execution;
use super::payload;
use crate::model::{Code, Refusal, Result, Time};
use crate::outside::http::{Http, PageTokens, Query, Reply, found};
use crate::outside::json::Lenient;

pub const GATES_ATTRIBUTE: &str = "HoldpointGates";
pub const PROBLEMS_ATTRIBUTE: &str = "TemporalReportedProblems";
pub const UNADDRESSABLE: &str =
    "Temporal's HTTP API cannot address a workflow id with a `/`; use the temporal CLI";
const MOST_ROWS: usize = 1_000;
/// Added to a deadline that the server keeps, for the reply to travel.
const GRACE: Duration = Duration::from_secs(30);

pub struct Api {
    pub http: Http,
    pub namespace: String,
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
    pub workflow_type: Value,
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

/// A row says nothing of pending work.
impl From<Info> for Description {
    fn from(info: Info) -> Self {
        Self {
            info,
            pending_workflow_task: Value::Null,
            pending_activities: Vec::new(),
            workflow_extended_info: Value::Null,
        }
    }
}

impl Api {
    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let path = [&["api", "v1", "namespaces", &self.namespace], path].concat();
        let request = self.http.request(method, &path)?;
        Ok(request.query(&[("noPayloadShorthand", "")]))
    }

    pub async fn read<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let reply = self.http.read(request).await?;
        if !reply.status.is_success() {
            return Err(self.refusal(&reply));
        }
        reply.json()
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: Query<'_>) -> Result<T> {
        let request = self.request(Method::GET, path)?;
        self.read(request.query(query)).await
    }

    pub async fn rows(&self, condition: &str, size: usize, token: &str) -> Result<Rows> {
        let size = size.clamp(1, MOST_ROWS).to_string();
        let query = [
            ("query", condition),
            ("pageSize", &size),
            ("nextPageToken", token),
        ];
        self.get(&["workflows"], &query).await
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
        let description = if execution.addressable() {
            let path = ["workflows", &execution.workflow_id];
            let query = [("execution.runId", execution.run_id.as_str())];
            found(self.get(&path, &query).await)?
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
        } else if reply.status == 400 && said.contains(GATES_ATTRIBUTE) {
            self.no_gates_attribute()
        } else {
            reply.refusal(said)
        }
    }

    pub fn no_gates_attribute(&self) -> Refusal {
        let message = format!(
            "{} cannot list gates: its namespace has no search attribute {GATES_ATTRIBUTE}",
            self.http.name
        );
        let hint = format!(
            "Add it with `temporal operator search-attribute create \
             --name {GATES_ATTRIBUTE} --type KeywordList`."
        );
        Refusal::new(Code::InvalidConfig, message, hint)
    }
}

/// Tells the server to give up waiting after `wait`.
pub fn with_deadline(request: RequestBuilder, wait: Duration) -> RequestBuilder {
    let millis = wait.as_millis().clamp(1, 99_999_999);
    let request = request.header("grpc-timeout", format!("{millis}m"));
    request.timeout(wait + GRACE)
}
