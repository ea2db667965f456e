//! SwarmKit's HTTP calls, and the shapes of its replies.

use std::collections::BTreeMap;

use reqwest::{Method, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Code, Refusal, Result, RunId, Time, text};
use crate::outside::http::{Http, Query, Reply, found};
use crate::outside::json::Lenient;

const MOST_EVENT_PAGES: usize = 1_000;

pub struct Api {
    pub http: Http,
}

/// One entry of the review queue: a role's part of an approval, or a request.
#[derive(Clone, PartialEq, Hash, Deserialize)]
pub struct Item {
    pub id: String,
    pub kind: String,
    pub status: ItemStatus,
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

#[derive(Clone, Copy, PartialEq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ItemStatus {
    Pending,
    Approved,
    Rejected,
    ChangesRequested,
    #[serde(other)]
    Unknown,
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

/// SwarmKit's own judgement of whether an approval has passed.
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
    /// Why SwarmKit could not judge it, as when the funnel is gone.
    #[serde(skip)]
    pub error: Option<String>,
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

impl Item {
    pub fn is_pending(&self) -> bool {
        self.status == ItemStatus::Pending
    }

    pub fn is_question(&self) -> bool {
        self.kind == "input"
    }

    /// Whether it is a kind of request that a job's events can be matched to.
    pub fn has_a_job(&self) -> bool {
        self.is_question() || self.kind == "permission"
    }
}

impl Job {
    /// The first line of its input, if that is known.
    pub fn title(&self) -> Option<String> {
        let mut lines = text::head(self.input.as_ref()?, 300).lines().map(str::trim);
        lines.find(|line| !line.is_empty()).map(String::from)
    }
}

impl JobStatus {
    pub fn active(self) -> bool {
        matches!(self, Self::Pending | Self::Queued | Self::Running)
    }

    pub fn finished(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Interrupted)
    }
}

impl Event {
    /// A text field of the payload.
    pub fn field(&self, name: &str) -> &str {
        self.payload[name].text()
    }
}

impl Api {
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: Query<'_>) -> Result<T> {
        let reply = self.http.get(path, query).await?;
        if !reply.status.is_success() {
            return Err(refusal(&reply));
        }
        reply.json()
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &Value) -> Result<T> {
        let reply = self.http.post(path, body).await?;
        if reply.status.is_client_error() {
            return Err(refusal(&reply));
        }
        reply.confirmed()
    }

    pub async fn job(&self, id: &RunId) -> Result<Option<Job>> {
        let job: Option<Job> = found(self.get(&["jobs", &id.0], &[]).await)?;
        Ok(job.filter(|job| job.job_id == *id))
    }

    /// `/review` would miss an approval that waits with no item pending.
    pub async fn items(&self) -> Result<Vec<Item>> {
        self.get(&["review", "all"], &[]).await
    }

    /// Costs the server a read of its whole queue.
    pub async fn verdict(&self, gate: &str) -> Result<Verdict> {
        match self.get(&["gates", gate], &[]).await {
            Err(refusal) if refusal.code == Code::NotOffered => Ok(Verdict {
                error: Some(refusal.message),
                ..Verdict::default()
            }),
            other => other,
        }
    }

    /// Hands over every matching event past `cursor`, and moves the cursor on after each page.
    pub async fn events(
        &self,
        filter: Query<'_>,
        cursor: &mut String,
        mut each: impl FnMut(Event) + Send,
    ) -> Result<()> {
        for _ in 0..MOST_EVENT_PAGES {
            let query = [filter, &[("limit", "1000"), ("after", cursor)]].concat();
            let page: EventPage = self.get(&["events"], &query).await?;
            page.events.into_iter().for_each(&mut each);
            let is_last = !page.has_more || page.next_cursor == *cursor;
            *cursor = page.next_cursor;
            if is_last {
                return Ok(());
            }
        }
        let cause = "its event log is longer than a million entries";
        Err(self.http.unreachable(cause))
    }

    pub async fn progress_stream(&self, id: &RunId) -> Result<Response> {
        let request = self.http.request(Method::GET, &["jobs", &id.0, "stream"])?;
        let response = self.http.open(request).await?;
        let status = response.status();
        if !status.is_success() {
            let cause = format!("it answered {status} when asked for the run's progress");
            return Err(self.http.unreachable(&cause));
        }
        Ok(response)
    }
}

fn refusal(reply: &Reply) -> Refusal {
    let body = reply.error_body();
    let places = [&body["detail"][0]["msg"], &body["detail"], &body["error"]];
    let refusal = match places.into_iter().find(|said| !said.is_null()) {
        Some(said) => reply.refusal(&text::plain(said)),
        None => reply.refusal(&String::from_utf8_lossy(&reply.body)),
    };
    let correct_it = "Nothing was recorded. Correct it and try again.";
    match reply.status.as_u16() {
        409 => Refusal::not_offered(refusal.message),
        422 => Refusal::new(Code::InvalidParams, refusal.message, correct_it),
        _ => refusal,
    }
}
