//! SwarmKit's HTTP calls, and the shapes of its replies.

use std::collections::BTreeMap;

use reqwest::{Method, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Code, Refusal, Result, RunId, Time, text};
use crate::source::http::{Http, Reply, found};

const MOST_EVENT_PAGES: usize = 1_000;

pub struct Api(pub Http);

/// One entry of the review queue: a role's part of a gate, a question, or a request for permission.
#[derive(Clone, Debug, PartialEq, Hash, Deserialize)]
pub struct Item {
    pub id: String,
    pub kind: String,
    pub status: String,
    pub timestamp: Time,
    #[serde(default)]
    pub agent_id: String,
    #[serde(default)]
    pub topology_id: String,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub capability: String,
    #[serde(default)]
    pub question: String,
    #[serde(default)]
    pub options: Vec<Value>,
    #[serde(default)]
    pub free_text_allowed: bool,
    #[serde(default)]
    pub gate_id: String,
    #[serde(default)]
    pub run_id: String,
    #[serde(default)]
    pub role: String,
    #[serde(default)]
    pub scope: String,
    #[serde(default)]
    pub resolved_by: String,
    #[serde(default)]
    pub comment: String,
    #[serde(default)]
    pub artifact_ref: String,
    #[serde(default)]
    pub round: u32,
}

/// Lists leave out `input`, `output` and `error`.
#[derive(Clone, Default, Deserialize)]
pub struct Job {
    pub job_id: RunId,
    pub status: JobStatus,
    pub topology: String,
    pub created_at: Time,
    pub completed_at: Option<Time>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub source: Option<String>,
    pub correlation_id: Option<String>,
    pub usage_input_tokens: Option<u64>,
    pub usage_output_tokens: Option<u64>,
    pub usage_cost_usd: Option<f64>,
}

#[derive(Clone, Copy, Default, PartialEq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobStatus {
    Pending,
    Queued,
    Running,
    Deferred,
    Stopped,
    Completed,
    Failed,
    Interrupted,
    #[default]
    #[serde(other)]
    Unknown,
}

/// The engine's own reading of a gate's policy.
#[derive(Clone, Default, Deserialize)]
pub struct Verdict {
    pub status: String,
    #[serde(default)]
    pub funnel_id: String,
    #[serde(default)]
    pub distinct_approvers: Vec<String>,
    #[serde(default)]
    pub outstanding: Vec<String>,
    #[serde(default)]
    pub exclude_author_unapplied: bool,
    /// Why it has no reading.
    #[serde(skip)]
    pub trouble: Option<String>,
}

#[derive(Deserialize)]
pub struct Event {
    pub event_type: String,
    pub timestamp: Time,
    #[serde(default)]
    pub cursor: String,
    pub run_id: Option<RunId>,
    pub agent_id: Option<String>,
    #[serde(default)]
    pub payload: Value,
    #[serde(default)]
    pub labels: Labels,
}

pub type Labels = BTreeMap<String, Value>;

#[derive(Deserialize)]
struct EventPage {
    events: Vec<Event>,
    next_cursor: String,
    has_more: bool,
}

impl JobStatus {
    pub fn moving(self) -> bool {
        matches!(self, Self::Pending | Self::Queued | Self::Running)
    }

    pub fn finished(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Interrupted)
    }
}

impl Event {
    /// A text field of the payload.
    pub fn says(&self, field: &str) -> &str {
        self.payload[field].as_str().unwrap_or_default()
    }
}

impl Api {
    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T> {
        let reply = self
            .0
            .read(self.0.request(Method::GET, path)?.query(query))
            .await?;
        if reply.status.is_success() {
            reply.json()
        } else {
            Err(refusal(&reply))
        }
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &Value) -> Result<T> {
        let reply = self
            .0
            .write(self.0.request(Method::POST, path)?.json(body))
            .await?;
        if reply.status.is_client_error() {
            Err(refusal(&reply))
        } else {
            reply.confirmed()
        }
    }

    pub async fn job(&self, id: &RunId) -> Result<Option<Job>> {
        let job: Option<Job> = found(self.get(&["jobs", &id.0], &[]).await)?;
        Ok(job.filter(|job| job.job_id == *id))
    }

    /// The jobs in the server's memory. A restart empties it.
    pub async fn held_jobs(&self) -> Result<Vec<Job>> {
        self.get(&["jobs"], &[]).await
    }

    /// `/review` would miss gates that wait with no item pending.
    pub async fn items(&self) -> Result<Vec<Item>> {
        self.get(&["review", "all"], &[]).await
    }

    /// Costs the server a read of its whole queue.
    pub async fn verdict(&self, gate: &str) -> Result<Verdict> {
        match self.get(&["gates", gate], &[]).await {
            Err(refusal) if refusal.code == Code::NotOffered => Ok(Verdict {
                trouble: Some(refusal.message),
                ..Verdict::default()
            }),
            other => other,
        }
    }

    /// Hands over every matching event past `cursor`, which moves with each page.
    pub async fn events(
        &self,
        filter: &[(&str, &str)],
        cursor: &mut String,
        mut each: impl FnMut(Event) + Send,
    ) -> Result<()> {
        for _ in 0..MOST_EVENT_PAGES {
            let query = [filter, &[("limit", "1000"), ("after", cursor)]].concat();
            let page: EventPage = self.get(&["events"], &query).await?;
            page.events.into_iter().for_each(&mut each);
            if std::mem::replace(cursor, page.next_cursor) == *cursor || !page.has_more {
                return Ok(());
            }
        }
        Err(self
            .0
            .unreachable("its event log is longer than a million entries"))
    }

    pub async fn progress(&self, id: &RunId) -> Result<Response> {
        let response = self
            .0
            .open(self.0.request(Method::GET, &["jobs", &id.0, "stream"])?)
            .await?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(self.0.unreachable(&format!(
                "it answered {status} when asked for the run's progress"
            ))),
        }
    }
}

fn refusal(reply: &Reply) -> Refusal {
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let said = [&body["detail"][0]["msg"], &body["detail"], &body["error"]]
        .into_iter()
        .find(|said| !said.is_null());
    let refusal =
        reply.refusal(&said.map_or_else(|| String::from_utf8_lossy(&reply.body), text::plain));
    match reply.status.as_u16() {
        409 => Refusal::not_offered(refusal.message),
        422 => Refusal::new(
            Code::InvalidParams,
            refusal.message,
            "Nothing was recorded. Correct it and try again.",
        ),
        _ => refusal,
    }
}
