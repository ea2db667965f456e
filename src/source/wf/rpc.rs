//! wf's JSON-RPC calls, and the shapes of its results.

use std::collections::HashMap;

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, RunId, Time, text};
use crate::source::http::{Http, found, unconfirmed};

/// The most that wf takes as a `limit`.
pub const PAGE: usize = 100;
const MOST_PAGES: usize = 1_000;
const MOST_PASSES: usize = 3;

pub struct Rpc {
    name: String,
    http: Http,
    /// Empty if the address has a path of its own.
    path: &'static [&'static str],
}

/// What a list says of a run. Only it has times.
#[derive(Clone, PartialEq, Hash, Deserialize)]
pub struct Row {
    pub run_id: RunId,
    pub status: String,
    pub created_at: Time,
    /// As sent, since two stops can fall within a millisecond.
    pub updated_at: String,
    pub resume_readiness: Option<String>,
}

#[derive(Deserialize)]
pub struct Page {
    pub runs: Vec<Row>,
    pub total: usize,
    pub next_cursor: Option<String>,
}

/// A run result.
#[derive(Clone, PartialEq, Deserialize)]
pub struct State {
    /// Missing if a start was refused.
    pub run_id: Option<RunId>,
    pub status: String,
    pub deployment_id: Option<String>,
    pub artifact_id: Option<String>,
    #[serde(default)]
    pub artifact_version: Value,
    pub resume_readiness: Option<String>,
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

#[derive(Clone, PartialEq, Hash, Deserialize)]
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

#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    id: Value,
    result: Option<Value>,
    error: Option<Value>,
}

impl State {
    /// A run that a wrong answer failed still carries its interrupt, marked resumable.
    pub fn pause(&self) -> Option<&Interrupt> {
        self.interrupt
            .as_ref()
            .filter(|_| self.status == "interrupted")
    }

    pub fn blocked(&self) -> bool {
        self.status == "interrupted" && self.resume_readiness.as_deref() == Some("blocked")
    }

    /// What stands in its way, with wf's advice.
    pub fn obstacles(&self) -> String {
        let errors = self
            .diagnostics
            .iter()
            .filter(|diagnostic| diagnostic["severity"] == "error");
        let described = errors.map(|diagnostic| {
            let parts = ["code", "message", "repair_hint"]
                .iter()
                .filter_map(|part| diagnostic[part].as_str());
            parts.collect::<Vec<_>>().join(": ")
        });
        Some(described.collect::<Vec<_>>().join("; "))
            .filter(|all| !all.is_empty())
            .unwrap_or("no reason given".into())
    }
}

fn call(id: usize, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": format!("workflow.{method}"), "params": params})
}

impl Rpc {
    pub fn new(spec: &SourceSpec) -> Self {
        Self {
            name: spec.name.clone(),
            http: Http::new(spec),
            path: if spec.url.path() == "/" {
                &["rpc"]
            } else {
                &[]
            },
        }
    }

    fn request(&self, body: &Value) -> Result<RequestBuilder> {
        Ok(self.http.request(Method::POST, self.path)?.json(body))
    }

    async fn exchange<T: DeserializeOwned>(&self, body: &Value) -> Result<T> {
        // An HTTP 404 is about the address, never about a run.
        let reply = self.http.read(self.request(body)?).await?;
        found(reply.json())?.ok_or_else(|| {
            self.http
                .unreachable("there is no JSON-RPC route at that address")
        })
    }

    pub async fn read<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        self.unwrap(self.exchange(&call(0, method, params)).await?)
    }

    /// Starts or resumes a run, which replies only once the run next stops.
    pub async fn advance(&self, method: &str, params: Value) -> Result<State> {
        let request = self.http.patient(self.request(&call(0, method, params))?);
        self.unwrap(self.http.write(request).await?.confirmed()?)
            .map_err(|refusal| match refusal.code {
                Code::Unreachable => unconfirmed(&refusal.message),
                _ => refusal,
            })
    }

    pub async fn inspect(&self, run: &RunId) -> Result<Option<State>> {
        found(self.read("runs.inspect", json!({"run_id": run})).await)
    }

    /// In one batch, whose replies may come in any order.
    pub async fn inspect_all(&self, runs: &[&RunId]) -> Result<HashMap<RunId, State>> {
        let calls = runs
            .iter()
            .enumerate()
            .map(|(n, run)| call(n, "runs.inspect", json!({"run_id": run})));
        let replies: Vec<Envelope> = self.exchange(&calls.collect()).await?;
        let mut replies: HashMap<_, _> = replies
            .into_iter()
            .map(|reply| (reply.id.as_u64(), reply))
            .collect();
        let mut states = HashMap::new();
        for (n, run) in (0..).zip(runs) {
            let reply = replies
                .remove(&Some(n))
                .ok_or_else(|| self.http.unreachable("it left a call unanswered"))?;
            states.extend(found(self.unwrap(reply))?.map(|state| ((*run).clone(), state)));
        }
        Ok(states)
    }

    pub async fn page(&self, status: Option<&str>, cursor: Option<String>) -> Result<Page> {
        let given = [
            ("status", status.map(Value::from)),
            ("cursor", cursor.map(Value::from)),
            ("limit", Some(PAGE.into())),
        ];
        self.read(
            "runs.list",
            given
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)))
                .collect(),
        )
        .await
    }

    /// Every run, or as far as the page that holds `until`.
    ///
    /// The cursor is an offset into an order that moves, so a pass during which the list moved may have missed a run.
    pub async fn rows(
        &self,
        status: Option<&str>,
        until: Option<&RunId>,
    ) -> Result<HashMap<RunId, Row>> {
        let mut all = HashMap::new();
        for _ in 0..MOST_PASSES {
            let (mut pass, mut cursor, mut totals) = (HashMap::new(), None, Vec::new());
            loop {
                let (page, before) = (self.page(status, cursor).await?, pass.len());
                pass.extend(page.runs.into_iter().map(|row| (row.run_id.clone(), row)));
                if until.is_some_and(|run| pass.contains_key(run)) {
                    return Ok(pass);
                }
                totals.push(page.total);
                cursor = page.next_cursor;
                if cursor.is_none() || pass.len() == before {
                    break;
                }
                if totals.len() >= MOST_PAGES {
                    return Err(self.http.unreachable("it lists more than 100,000 runs"));
                }
            }
            let steady = totals.iter().all(|total| *total == pass.len());
            all.extend(pass);
            if steady {
                break;
            }
        }
        Ok(all)
    }

    /// From the service description, which is found only beside the usual route.
    pub async fn version(&self) -> Option<String> {
        let request = self
            .http
            .request(Method::GET, &["openrpc.json"])
            .ok()
            .filter(|_| !self.path.is_empty())?;
        let described: Value = self.http.read(request).await.ok()?.json().ok()?;
        described["info"]["version"].as_str().map(String::from)
    }

    fn unwrap<T: DeserializeOwned>(&self, envelope: Envelope) -> Result<T> {
        let Some(error) = envelope.error else {
            return T::deserialize(envelope.result.unwrap_or_default()).map_err(|error| {
                self.http.unreachable(&format!(
                    "its reply is not one of wf's: {}",
                    text::cut(&error.to_string(), 200)
                ))
            });
        };
        let data = &error["data"];
        let said = [
            &data["message"],
            &data["errors"][0]["msg"],
            &error["message"],
        ]
        .into_iter()
        .find_map(Value::as_str);
        let message = format!(
            "{} refused: {}",
            self.name,
            text::cut(said.unwrap_or("it gave no reason"), 300)
        );
        Err(match data["code"].as_str() {
            // The second is for a malformed id, and for a run that is not paused.
            Some("KeyError" | "ValueError") => {
                Refusal::new(Code::NotFound, message, "Check the id.")
            }
            _ if data["errors"].is_array() => {
                Refusal::new(Code::InvalidParams, message, "Correct it and try again.")
            }
            _ => Refusal::new(
                Code::Unreachable,
                message,
                "Look at wf's log; one unreadable run.json fails a list.",
            ),
        })
    }
}
