//! The calls of Temporal's HTTP API, and the parts of its replies that we read.

use std::collections::HashSet;
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ids::Key;
use super::payload;
use crate::model::{Code, Refusal, Result, Time};
use crate::source::http::{Http, Reply};

pub const GATES_ATTRIBUTE: &str = "HoldpointGates";
pub const PROBLEMS_ATTRIBUTE: &str = "TemporalReportedProblems";
pub const MOST_ROWS: usize = 1_000;
const LONG_POLL: Duration = Duration::from_secs(3);
/// Added to a deadline that the server keeps, for the reply to travel.
const GRACE: Duration = Duration::from_secs(30);

pub struct Api {
    pub http: Http,
    pub name: String,
    pub namespace: String,
}

/// A row of a list, or the head of a description.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    pub execution: Key,
    pub status: String,
    pub start_time: Time,
    pub close_time: Option<Time>,
    #[serde(default, rename = "type")]
    pub workflow_type: Value,
    #[serde(default)]
    pub task_queue: String,
    #[serde(default)]
    pub history_length: Value,
    #[serde(default)]
    pub memo: Value,
    #[serde(default)]
    pub search_attributes: Value,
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

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Events {
    pub history: History,
    pub next_page_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct History {
    pub events: Vec<Value>,
}

/// 64-bit numbers come as strings.
pub fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .or_else(|| value.as_str()?.parse().ok())
        .unwrap_or(0)
}

/// An event's particulars, which it keeps under a key named after its type.
pub fn attributes(event: &Value) -> &Value {
    let mut fields = event.as_object().into_iter().flatten();
    fields
        .find(|(key, _)| key.ends_with("EventAttributes"))
        .map_or(&Value::Null, |(_, value)| value)
}

pub fn event_type(event: &Value) -> &str {
    event["eventType"]
        .as_str()
        .unwrap_or_default()
        .trim_start_matches("EVENT_TYPE_")
}

impl Info {
    pub fn status(&self) -> &str {
        self.status.trim_start_matches("WORKFLOW_EXECUTION_STATUS_")
    }

    pub fn memo(&self, key: &str) -> Option<Value> {
        payload::decode(&self.memo["fields"][key])
    }

    /// The words in a KeywordList search attribute.
    pub fn keywords(&self, attribute: &str) -> Vec<String> {
        let list = payload::decode(&self.search_attributes["indexedFields"][attribute]);
        list.and_then(|list| serde_json::from_value(list).ok())
            .unwrap_or_default()
    }
}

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
    fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let path = [&["api", "v1", "namespaces", &self.namespace], path].concat();
        Ok(self
            .http
            .request(method, &path)?
            .query(&[("noPayloadShorthand", "")]))
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T> {
        self.parse(
            &self
                .http
                .read(self.request(Method::GET, path)?.query(query))
                .await?,
        )
    }

    /// With `wait`, the server gives up on a worker after that long.
    pub async fn post(&self, path: &[&str], body: &Value, wait: Option<Duration>) -> Result<Reply> {
        let request = self.request(Method::POST, path)?.json(body);
        self.http
            .write(if let Some(wait) = wait {
                deadline(request, wait)
            } else {
                request
            })
            .await
    }

    pub async fn rows(&self, query: &str, size: usize, token: &str) -> Result<Rows> {
        let size = size.clamp(1, MOST_ROWS).to_string();
        self.get(
            &["workflows"],
            &[
                ("query", query),
                ("pageSize", &size),
                ("nextPageToken", token),
            ],
        )
        .await
    }

    /// Hands over the rows a page at a time, to the end or until `each` returns false.
    pub async fn each_row(
        &self,
        query: &str,
        mut each: impl FnMut(Info) -> bool + Send,
    ) -> Result<()> {
        let (mut token, mut used) = (String::new(), Tokens::default());
        loop {
            let page = self.rows(query, MOST_ROWS, &token).await?;
            token = page.next_page_token;
            if !page.executions.into_iter().all(&mut each) || token.is_empty() {
                return Ok(());
            }
            used.check(self, &token)?;
        }
    }

    pub async fn describe(&self, key: &Key) -> Result<Description> {
        let described = if key.addressable() {
            self.get(
                &["workflows", &key.workflow_id],
                &[("execution.runId", &key.run_id)],
            )
            .await
        } else {
            let rows = self
                .rows(&format!("RunId='{}'", key.run_id), 1, "")
                .await?
                .executions;
            let row = rows
                .into_iter()
                .find(|row| row.execution.workflow_id == key.workflow_id);
            row.map(Description::from)
                .ok_or_else(|| Refusal::no_run(key.run()))
        };
        described.map_err(|refusal| {
            if refusal.code == Code::NotFound {
                Refusal::no_run(key.run())
            } else {
                refusal
            }
        })
    }

    /// `route` is `history` or `history-reverse`.
    pub async fn events(&self, key: &Key, route: &str, query: &[(&str, &str)]) -> Result<Events> {
        if !key.addressable() {
            return Err(Refusal::not_offered(UNADDRESSABLE));
        }
        let request = self.request(Method::GET, &["workflows", &key.workflow_id, route])?;
        let mut request = request
            .query(&[("execution.runId", &key.run_id)])
            .query(query);
        if query.contains(&("waitNewEvent", "true")) {
            request = deadline(request, LONG_POLL);
        }
        self.parse(&self.http.read(request).await?)
    }

    /// The particulars of the first event: the workflow's type, task queue and input.
    pub async fn start_of(&self, key: &Key) -> Result<Value> {
        let page = self
            .events(key, "history", &[("maximumPageSize", "1")])
            .await?;
        let first = page
            .history
            .events
            .first()
            .map(attributes)
            .filter(|start| start.is_object());
        first
            .cloned()
            .ok_or_else(|| self.http.unreachable("it sent a history with no start"))
    }

    /// The newest event of which `pick` makes something.
    pub async fn latest<T>(
        &self,
        key: &Key,
        pick: impl Fn(&Value) -> Option<T> + Send,
    ) -> Result<Option<T>> {
        let (mut token, mut used) = (String::new(), Tokens::default());
        loop {
            let page = self
                .events(
                    key,
                    "history-reverse",
                    &[("maximumPageSize", "100"), ("nextPageToken", &token)],
                )
                .await?;
            let picked = page.history.events.iter().find_map(&pick);
            token = page.next_page_token;
            if picked.is_some() || token.is_empty() {
                return Ok(picked);
            }
            used.check(self, &token)?;
        }
    }

    fn parse<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        if reply.status.is_success() {
            reply.json()
        } else {
            Err(self.refusal(reply))
        }
    }

    pub fn refusal(&self, reply: &Reply) -> Refusal {
        let error: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let said = error["message"]
            .as_str()
            .map_or_else(|| String::from_utf8_lossy(&reply.body), Into::into);
        if error["details"][0]["@type"]
            .as_str()
            .is_some_and(|kind| kind.ends_with("NamespaceNotFoundFailure"))
        {
            let message = format!("{} has no namespace `{}`", self.name, self.namespace);
            Refusal::new(
                Code::InvalidConfig,
                message,
                "Name the right one with the source's namespace= option.",
            )
        } else if reply.status == 400 && said.contains(GATES_ATTRIBUTE) {
            self.unregistered()
        } else {
            reply.refusal(&said)
        }
    }

    pub fn unregistered(&self) -> Refusal {
        let message = format!(
            "{} cannot list gates: its namespace has no search attribute {GATES_ATTRIBUTE}",
            self.name
        );
        let hint = format!(
            "Add it with `temporal operator search-attribute create --name {GATES_ATTRIBUTE} --type KeywordList`."
        );
        Refusal::new(Code::InvalidConfig, message, hint)
    }
}

pub const UNADDRESSABLE: &str =
    "Temporal's HTTP API cannot address a workflow id with a `/`; use the temporal CLI";

/// The page tokens used so far, against a server whose pages go round or never end.
#[derive(Default)]
pub struct Tokens(HashSet<String>);

impl Tokens {
    pub fn check(&mut self, api: &Api, token: &str) -> Result<()> {
        let fresh = self.0.len() < 10_000 && self.0.insert(crate::model::digest(token));
        if fresh {
            Ok(())
        } else {
            Err(api.http.unreachable("its pages do not end"))
        }
    }
}

fn deadline(request: RequestBuilder, wait: Duration) -> RequestBuilder {
    request
        .header(
            "grpc-timeout",
            format!("{}m", wait.as_millis().clamp(1, 99_999_999)),
        )
        .timeout(wait + GRACE)
}
