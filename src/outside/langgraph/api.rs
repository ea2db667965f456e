//! The calls that a LangGraph server takes, and the parts of its replies that we read.

use std::cmp::Reverse;
use std::collections::HashSet;

use reqwest::header::HeaderName;
use reqwest::{Method, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, Time};
use crate::outside::hash::is_hex;
use crate::outside::http::{Http, Reply, found};
use crate::outside::json::Lenient;

pub const MOST_THREADS: usize = 1_000;
const PAGE: usize = 100;
/// Bounds paging against a server that never stops.
const MOST_PAGES: usize = 1_000;
const UUID_LENGTH: usize = 36;

pub struct Api {
    pub http: Http,
}

#[derive(Deserialize)]
pub struct Thread {
    pub thread_id: String,
    pub status: ThreadStatus,
    pub created_at: Time,
    /// At full precision, since it also serves as the thread's version.
    pub updated_at: jiff::Timestamp,
    #[serde(default)]
    pub metadata: Value,
    #[serde(default)]
    interrupts: Value,
    #[serde(default)]
    pub error: Value,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThreadStatus {
    Idle,
    Busy,
    Interrupted,
    Error,
    #[serde(other)]
    Unknown,
}

pub struct ThreadPage {
    pub threads: Vec<Thread>,
    pub has_more: bool,
}

#[derive(Default, Deserialize)]
pub struct State {
    pub tasks: Vec<Task>,
    #[serde(default)]
    pub values: Value,
    #[serde(default)]
    pub checkpoint: Value,
    #[serde(default)]
    pub metadata: Value,
    pub created_at: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Task {
    pub name: String,
    pub interrupts: Vec<Interrupt>,
    pub error: Option<String>,
    pub result: Value,
    /// A subgraph's own state.
    pub state: Option<State>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Interrupt {
    pub id: String,
    pub value: Value,
    pub response_schema: Option<Value>,
}

/// What LangGraph calls a run: the start of a thread, or one answer to it.
#[derive(Deserialize)]
pub struct GraphRun {
    pub run_id: String,
    pub assistant_id: String,
    pub status: GraphRunStatus,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(default)]
    pub metadata: Value,
    #[serde(default)]
    pub kwargs: Value,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GraphRunStatus {
    Pending,
    Running,
    /// Also for a run that stopped at an interrupt or a breakpoint.
    Success,
    Error,
    Timeout,
    #[serde(rename = "interrupted")]
    Cancelled,
    #[serde(other)]
    Unknown,
}

impl Thread {
    /// Only a hint: the thread's own list can be stale or incomplete. Its state has the truth.
    pub fn listed_interrupts(&self) -> impl Iterator<Item = &Value> {
        let by_task = self.interrupts.as_object().into_iter().flatten();
        by_task.flat_map(|(_, interrupts)| interrupts.items())
    }
}

impl State {
    pub fn checkpoint_id(&self) -> &Value {
        &self.checkpoint["checkpoint_id"]
    }

    /// Those of the thread, then those of its subgraphs.
    pub fn messages(&self) -> Vec<&Value> {
        let mut messages = Vec::from_iter(self.values["messages"].items());
        for subgraph in self.tasks.iter().filter_map(|task| task.state.as_ref()) {
            messages.extend(subgraph.messages());
        }
        messages
    }
}

impl GraphRun {
    pub fn active(&self) -> bool {
        self.status == GraphRunStatus::Pending || self.status == GraphRunStatus::Running
    }

    pub fn succeeded(&self) -> bool {
        self.status == GraphRunStatus::Success
    }

    /// What holdpoint wrote in the metadata of a run that it started: `did`, `by`, `comment`, …
    pub fn our_record(&self) -> &Value {
        &self.metadata["holdpoint"]
    }

    /// We started it only to make the server list a cancelled thread as idle.
    pub fn only_closes(&self) -> bool {
        self.our_record()["did"] == "closed"
    }

    pub fn resume(&self) -> &Value {
        &self.kwargs["command"]["resume"]
    }

    /// `None` if it gave no answer, or one answer to whatever was waiting.
    pub fn answers_by_id(&self) -> Option<&Map<String, Value>> {
        let is_id = |key: &String| key.len() == 32 && is_hex(key);
        let answers = self.resume().as_object()?;
        (!answers.is_empty() && answers.keys().all(is_id)).then_some(answers)
    }

    /// The name that the server checked, or else the one that was claimed.
    pub fn started_by(&self) -> Option<String> {
        match self.kwargs["config"]["configurable"]["langgraph_auth_user_id"].text() {
            "" => self.our_record()["by"].string(),
            verified => Some(verified.into()),
        }
    }
}

impl Api {
    pub fn new(spec: &SourceSpec) -> Result<Self> {
        let header = spec.options.get("token_header");
        let header = header.map_or("x-api-key".into(), |header| header.to_lowercase());
        if HeaderName::try_from(&header).is_err() {
            let source = &spec.name;
            let message = format!("source {source}: token_header must be the name of a header");
            let hint = "Use x-api-key, or authorization for a bearer token.";
            return Err(Refusal::new(Code::InvalidConfig, message, hint));
        }
        let mut http = Http::new(spec);
        http.token_header = (header != "authorization").then_some(header);
        Ok(Self { http })
    }

    /// A POST that changes nothing.
    async fn query_threads(&self, route: &str, body: &Value) -> Result<Reply> {
        let request = self.http.request(Method::POST, &["threads", route])?;
        self.http.read(request.json(body)).await
    }

    pub async fn count(&self) -> Result<u64> {
        self.query_threads("count", &json!({})).await?.json()
    }

    /// One page of threads, without their values.
    pub async fn search(
        &self,
        mut query: Value,
        offset: usize,
        limit: usize,
    ) -> Result<ThreadPage> {
        let fields = "thread_id status created_at updated_at metadata interrupts";
        query["select"] = fields.split(' ').collect();
        query["offset"] = offset.into();
        query["limit"] = limit.into();
        let reply = self.query_threads("search", &query).await?;
        let threads: Vec<Thread> = reply.json()?;
        let is_full = threads.len() >= limit || reply.headers.contains_key("x-pagination-next");
        let has_more = is_full && !threads.is_empty();
        Ok(ThreadPage { threads, has_more })
    }

    pub async fn search_all(&self, mut query: Value) -> Result<Vec<Thread>> {
        // Oldest first, so that a thread which starts meanwhile shifts no page.
        query["sort_by"] = "created_at".into();
        query["sort_order"] = "asc".into();
        let mut all = Vec::new();
        let mut seen = HashSet::new();
        let mut offset = 0;
        for _ in 0..MOST_PAGES {
            let mut page = self.search(query.clone(), offset, MOST_THREADS).await?;
            offset += page.threads.len();
            page.threads
                .retain(|thread| seen.insert(thread.thread_id.clone()));
            if page.has_more && page.threads.is_empty() {
                break;
            }
            all.extend(page.threads);
            if !page.has_more {
                return Ok(all);
            }
        }
        Err(self.http.unreachable("its list of threads does not end"))
    }

    pub async fn threads_starting_with(&self, prefix: &str) -> Result<Vec<Thread>> {
        if !may_start_uuid(prefix) {
            return Ok(Vec::new());
        }
        let mut threads = self.search_all(json!({})).await?;
        threads.retain(|thread| thread.thread_id.starts_with(prefix));
        Ok(threads)
    }

    pub async fn thread(&self, id: &str) -> Result<Thread> {
        if !is_thread_id(id) {
            return Err(Refusal::no_run(id));
        }
        let reply = self.http.get(&["threads", id], &[]).await?;
        found(reply.json())?.ok_or_else(|| Refusal::no_run(id))
    }

    /// The inner error is the server's failure to build this one state, as when its graph is gone.
    pub async fn state(&self, thread: &str) -> Result<Result<State>> {
        let path = ["threads", thread, "state"];
        let reply = self.http.get(&path, &[("subgraphs", "true")]).await?;
        match reply.status.as_u16() {
            400 | 404 | 422 | 500 => Ok(reply.json()),
            _ => reply.json().map(Ok),
        }
    }

    /// Newest first.
    pub async fn runs(&self, thread: &str) -> Result<Vec<GraphRun>> {
        let path = ["threads", thread, "runs"];
        let mut all = Vec::new();
        let mut seen = HashSet::new();
        let mut offset = 0;
        // The JavaScript server takes `limit` as the place to end at, so its second page is empty.
        let mut limit_is_end = false;
        for _ in 0..MOST_PAGES {
            let limit = if limit_is_end { offset + PAGE } else { PAGE };
            let query = [
                ("limit", &*limit.to_string()),
                ("offset", &*offset.to_string()),
            ];
            let mut page: Vec<GraphRun> = self.http.get(&path, &query).await?.json()?;
            if page.is_empty() && offset > 0 && !limit_is_end {
                limit_is_end = true;
                continue;
            }
            offset += page.len();
            let has_more = page.len() >= PAGE;
            page.retain(|run| seen.insert(run.run_id.clone()));
            if has_more && page.is_empty() {
                break;
            }
            all.extend(page);
            if !has_more {
                return Ok(newest_first(all));
            }
        }
        let cause = "its list of a thread's runs does not end";
        Err(self.http.unreachable(cause))
    }

    /// Hands over every checkpoint, newest first. Each holds the whole state, so none is kept.
    pub async fn history(&self, thread: &str, mut each: impl FnMut(State) + Send) -> Result<()> {
        let path = ["threads", thread, "history"];
        let limit = PAGE.to_string();
        let mut before: Option<String> = None;
        for _ in 0..MOST_PAGES {
            let mut query = vec![("limit", limit.as_str())];
            query.extend(before.as_deref().map(|id| ("before", id)));
            let page: Vec<State> = self.http.get(&path, &query).await?.json()?;
            let last_of_full_page = page.last().filter(|_| page.len() >= PAGE);
            let next = last_of_full_page.and_then(|state| state.checkpoint_id().string());
            if next.is_some() && next == before {
                break;
            }
            page.into_iter().for_each(&mut each);
            if next.is_none() {
                return Ok(());
            }
            before = next;
        }
        Err(self.http.unreachable("a thread's history does not end"))
    }

    /// Joins a run's events after the one named; `-1` is before the first.
    pub async fn stream(&self, thread: &str, run: &str, after: &str) -> Result<Response> {
        let path = ["threads", thread, "runs", run, "stream"];
        let request = self.http.request(Method::GET, &path)?;
        self.http.open(request.header("last-event-id", after)).await
    }
}

fn newest_first(mut runs: Vec<GraphRun>) -> Vec<GraphRun> {
    // A delayed run is dated in the future, and would stay the newest even once cancelled.
    for run in runs.iter_mut().filter(|run| !run.active()) {
        run.created_at = run.created_at.min(run.updated_at);
    }
    runs.sort_by_key(|run| Reverse(run.created_at));
    runs
}

fn may_start_uuid(text: &str) -> bool {
    let fits = |(place, byte): (usize, u8)| match place {
        8 | 13 | 18 | 23 => byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    (1..=UUID_LENGTH).contains(&text.len()) && text.bytes().enumerate().all(fits)
}

pub fn is_thread_id(text: &str) -> bool {
    text.len() == UUID_LENGTH && may_start_uuid(text)
}
