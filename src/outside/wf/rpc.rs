//! wf's JSON-RPC calls, and the shapes of its results.

use std::collections::HashMap;

use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, RunId, Time, text};
use crate::outside::http::{Http, found, unconfirmed};
use crate::outside::json::Lenient;

/// The most that wf takes as a `limit`.
pub const PAGE: usize = 100;
const MOST_PAGES: usize = 1_000;
const MOST_PASSES: usize = 3;

pub struct Rpc {
    http: Http,
    /// Empty if the address has a path of its own.
    route: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Interrupted,
    Completed,
    Failed,
}

/// What a list says of a run.
#[derive(Clone, PartialEq, Hash, Deserialize)]
pub struct Row {
    pub run_id: RunId,
    pub status: String,
    pub created_at: Time,
    /// Kept as text, since two stops can fall within a millisecond.
    updated_at: String,
    resume_readiness: Option<String>,
}

#[derive(Deserialize)]
pub struct Page {
    pub runs: Vec<Row>,
    pub total: usize,
    next_cursor: Option<String>,
}

/// What wf calls a run result: the reply to an inspect, a start or a resume.
#[derive(PartialEq, Deserialize)]
pub struct State {
    /// Missing if a start was refused.
    pub run_id: Option<RunId>,
    pub status: String,
    pub deployment_id: Option<String>,
    pub artifact_id: Option<String>,
    #[serde(default)]
    pub artifact_version: Value,
    resume_readiness: Option<String>,
    pub outcome: Option<String>,
    #[serde(default)]
    pub error: Value,
    #[serde(default)]
    pub output: Value,
    pub trace_count: Option<u64>,
    #[serde(default)]
    diagnostics: Vec<Value>,
    interrupt: Option<Interrupt>,
}

#[derive(PartialEq, Deserialize)]
pub struct Interrupt {
    pub node_id: String,
    pub kind: Option<String>,
    #[serde(default)]
    pub frame_id: Value,
    #[serde(default)]
    pub payload: Value,
    pub resumable: Option<bool>,
    /// The real gate, if it is in a child workflow.
    #[serde(default)]
    pub route: Value,
    pub outcomes: Vec<String>,
    #[serde(default)]
    pub resume_schema: Value,
}

/// The reply to `runs.trace` looks like a run result, but its other fields are blank.
#[derive(Deserialize)]
struct TracePage {
    trace: Vec<Value>,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    id: Value,
    result: Option<Value>,
    error: Option<Value>,
}

impl Row {
    pub fn updated(&self) -> Time {
        self.updated_at.parse().unwrap_or(self.created_at)
    }
}

impl Interrupt {
    pub fn step(&self) -> &str {
        self.route["node_id"].as_str().unwrap_or(&self.node_id)
    }
}

impl State {
    /// `None` for a status that we do not know.
    pub fn status(&self) -> Option<Status> {
        serde_json::from_value(self.status.as_str().into()).ok()
    }

    /// The interrupt that the run waits at. A failed run may still carry one, marked resumable.
    pub fn interrupt(&self) -> Option<&Interrupt> {
        let paused = self.status() == Some(Status::Interrupted);
        self.interrupt.as_ref().filter(|_| paused)
    }

    pub fn blocked(&self) -> bool {
        self.status() == Some(Status::Interrupted)
            && self.resume_readiness.as_deref() == Some("blocked")
    }

    /// The errors that keep it from running, with wf's advice.
    pub fn obstacles(&self) -> String {
        let mut errors = Vec::new();
        for diagnostic in &self.diagnostics {
            if diagnostic["severity"] == "error" {
                let parts = ["code", "message", "repair_hint"].map(|key| diagnostic[key].as_str());
                errors.push(Vec::from_iter(parts.into_iter().flatten()).join(": "));
            }
        }
        match errors.join("; ") {
            errors if errors.is_empty() => "no reason given".into(),
            errors => errors,
        }
    }
}

fn call(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": format!("workflow.{method}"), "params": params})
}

impl Rpc {
    pub fn new(spec: &SourceSpec) -> Self {
        let route: &[&str] = match spec.url.path() {
            "/" => &["rpc"],
            _ => &[],
        };
        let http = Http::new(spec);
        Self { http, route }
    }

    pub async fn read<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        self.result_of(self.exchange(&call(0, method, params)).await?)
    }

    /// Starts or resumes a run. wf replies only once the run next stops.
    pub async fn advance(&self, method: &str, params: Value) -> Result<State> {
        let request = self.request(&call(0, method, params))?;
        let request = self.http.with_long_timeout(request);
        let envelope = self.http.write(request).await?.confirmed()?;
        match self.result_of(envelope) {
            Err(refusal) if refusal.code == Code::Unreachable => Err(unconfirmed(&refusal.message)),
            result => result,
        }
    }

    pub async fn inspect(&self, run: &RunId) -> Result<Option<State>> {
        found(self.read("runs.inspect", json!({"run_id": run})).await)
    }

    /// In one batch, whose replies may come in any order.
    pub async fn inspect_all(&self, runs: &[&RunId]) -> Result<HashMap<RunId, State>> {
        let mut states = HashMap::new();
        if runs.is_empty() {
            return Ok(states);
        }
        let inspect = |(id, run)| call(id, "runs.inspect", json!({"run_id": run}));
        let batch = (0..).zip(runs).map(inspect).collect();
        let mut replies: Vec<Envelope> = self.exchange(&batch).await?;
        for (id, &run) in (0_u64..).zip(runs) {
            let Some(place) = replies.iter().rposition(|reply| reply.id == id) else {
                return Err(self.http.unreachable("it left a call unanswered"));
            };
            if let Some(state) = found(self.result_of(replies.remove(place)))? {
                states.insert(run.clone(), state);
            }
        }
        Ok(states)
    }

    pub async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<Value>> {
        let params = json!({"run_id": run, "trace_range": {"start": start, "limit": limit}});
        let page: Option<TracePage> = found(self.read("runs.trace", params).await)?;
        Ok(page.ok_or_else(|| Refusal::no_run(run))?.trace)
    }

    pub async fn page(&self, status: Option<Status>, cursor: Option<String>) -> Result<Page> {
        let mut params = json!({"status": status, "cursor": cursor, "limit": PAGE});
        if let Some(params) = params.as_object_mut() {
            params.retain(|_, value| !value.is_null());
        }
        self.read("runs.list", params).await
    }

    pub async fn find_row(&self, status: Option<Status>, run: &RunId) -> Result<Option<Row>> {
        Ok(self.rows(status, Some(run)).await?.remove(run))
    }

    /// Every run, or as far as the page that holds `until`.
    ///
    /// The cursor is an offset into an order that moves. If the list changed during a pass, that
    /// pass may have missed a run, so another is made.
    pub async fn rows(
        &self,
        status: Option<Status>,
        until: Option<&RunId>,
    ) -> Result<HashMap<RunId, Row>> {
        let mut all = HashMap::new();
        for _ in 0..MOST_PASSES {
            let mut pass = HashMap::new();
            let mut totals = Vec::new();
            let mut cursor = None;
            loop {
                let page = self.page(status, cursor).await?;
                let count_before = pass.len();
                pass.extend(page.runs.into_iter().map(|row| (row.run_id.clone(), row)));
                if until.is_some_and(|run| pass.contains_key(run)) {
                    return Ok(pass);
                }
                totals.push(page.total);
                cursor = page.next_cursor;
                if cursor.is_none() || pass.len() == count_before {
                    break;
                }
                if totals.len() >= MOST_PAGES {
                    return Err(self.http.unreachable("it lists more than 100,000 runs"));
                }
            }
            let unchanged = totals.iter().all(|total| *total == pass.len());
            all.extend(pass);
            if unchanged {
                break;
            }
        }
        Ok(all)
    }

    /// From the service description, which we can find only beside the usual route.
    pub async fn version(&self) -> Option<String> {
        if self.route.is_empty() {
            return None;
        }
        let reply = self.http.get(&["openrpc.json"], &[]).await.ok()?;
        reply.json::<Value>().ok()?["info"]["version"].string()
    }

    fn request(&self, body: &Value) -> Result<RequestBuilder> {
        Ok(self.http.request(Method::POST, self.route)?.json(body))
    }

    async fn exchange<T: DeserializeOwned>(&self, body: &Value) -> Result<T> {
        let reply = self.http.read(self.request(body)?).await?;
        // An HTTP 404 is about the address, never about a run.
        let no_route = "there is no JSON-RPC route at that address";
        found(reply.json())?.ok_or_else(|| self.http.unreachable(no_route))
    }

    fn result_of<T: DeserializeOwned>(&self, envelope: Envelope) -> Result<T> {
        if let Some(error) = envelope.error {
            return Err(self.refusal(&error));
        }
        T::deserialize(envelope.result.unwrap_or_default()).map_err(|error| {
            let error = error.to_string();
            let cause = format!(
                "its reply is not one of wf's: {}",
                text::truncate(&error, 200)
            );
            self.http.unreachable(&cause)
        })
    }

    fn refusal(&self, error: &Value) -> Refusal {
        let data = &error["data"];
        let said = data["message"]
            .as_str()
            .or(data["errors"][0]["msg"].as_str())
            .or(error["message"].as_str())
            .unwrap_or("it gave no reason");
        let (code, hint) = match data["code"].text() {
            // A `ValueError` is for a malformed id, and for a run that is not paused.
            "KeyError" | "ValueError" => (Code::NotFound, "Check the id."),
            _ if data["errors"].is_array() => (Code::InvalidParams, "Correct it and try again."),
            _ => (
                Code::Unreachable,
                "Look at wf's log; one unreadable run.json fails a list.",
            ),
        };
        let message = format!("{} refused: {}", self.http.name, text::truncate(said, 300));
        Refusal::new(code, message, hint)
    }
}
