//! The calls that a LangGraph server takes, and the parts of its replies that we read.

use std::collections::HashSet;

use reqwest::{Method, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::model::{Code, Refusal, Result, Time};
use crate::source::http::{Http, Reply};

pub const MOST_THREADS: usize = 1_000;
const PAGE: usize = 100;
/// Bounds paging against a server that never stops.
const MOST_PAGES: usize = 1_000;

pub struct Api(pub Http);

#[derive(Clone, Deserialize)]
pub struct Thread {
    pub thread_id: String,
    pub status: String,
    pub created_at: Time,
    /// As sent, since it also serves as the thread's version.
    pub updated_at: jiff::Timestamp,
    #[serde(default)]
    pub metadata: Value,
    /// By task. Only a hint: it can be stale or incomplete.
    #[serde(default)]
    pub interrupts: Value,
    #[serde(default)]
    pub error: Value,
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

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Interrupt {
    pub id: String,
    pub value: Value,
    pub response_schema: Option<Value>,
}

/// What LangGraph calls a run: the start of a thread, or one answer to it.
#[derive(Deserialize)]
pub struct Turn {
    pub run_id: String,
    pub assistant_id: String,
    pub status: String,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(default)]
    pub metadata: Value,
    #[serde(default)]
    pub kwargs: Value,
}

impl Thread {
    pub fn hinted_interrupts(&self) -> impl Iterator<Item = &Value> {
        self.interrupts
            .as_object()
            .into_iter()
            .flat_map(|tasks| tasks.values())
            .filter_map(Value::as_array)
            .flatten()
    }
}

impl Turn {
    pub fn active(&self) -> bool {
        matches!(self.status.as_str(), "pending" | "running")
    }

    pub fn resume(&self) -> &Value {
        &self.kwargs["command"]["resume"]
    }

    /// Its answers by interrupt id, unless it gave one answer to whatever was waiting.
    pub fn keyed(&self) -> Option<&serde_json::Map<String, Value>> {
        let is_id =
            |key: &String| key.len() == 32 && key.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.resume()
            .as_object()
            .filter(|answers| !answers.is_empty() && answers.keys().all(is_id))
    }

    /// The name that the server checked, or else the one that was claimed.
    pub fn by(&self) -> Option<&str> {
        let verified = &self.kwargs["config"]["configurable"]["langgraph_auth_user_id"];
        verified
            .as_str()
            .filter(|name| !name.is_empty())
            .or(self.metadata["holdpoint"]["by"].as_str())
    }
}

impl Api {
    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T> {
        self.0
            .read(self.0.request(Method::GET, path)?.query(query))
            .await?
            .json()
    }

    pub async fn count(&self) -> Result<u64> {
        self.0
            .read(
                self.0
                    .request(Method::POST, &["threads", "count"])?
                    .json(&json!({})),
            )
            .await?
            .json()
    }

    /// One page of threads without their values, and whether more follow.
    pub async fn search(
        &self,
        mut query: Value,
        offset: usize,
        limit: usize,
    ) -> Result<(Vec<Thread>, bool)> {
        query["select"] = json!([
            "thread_id",
            "status",
            "created_at",
            "updated_at",
            "metadata",
            "interrupts"
        ]);
        (query["offset"], query["limit"]) = (offset.into(), limit.into());
        let reply = self
            .0
            .read(
                self.0
                    .request(Method::POST, &["threads", "search"])?
                    .json(&query),
            )
            .await?;
        let threads: Vec<Thread> = reply.json()?;
        let more = !threads.is_empty()
            && (threads.len() >= limit || reply.headers.contains_key("x-pagination-next"));
        Ok((threads, more))
    }

    pub async fn search_all(&self, mut query: Value) -> Result<Vec<Thread>> {
        // Oldest first, so that a thread which starts meanwhile shifts no page.
        (query["sort_by"], query["sort_order"]) = ("created_at".into(), "asc".into());
        let (mut all, mut seen, mut offset) = (Vec::new(), HashSet::new(), 0);
        for _ in 0..MOST_PAGES {
            let (threads, more) = self.search(query.clone(), offset, MOST_THREADS).await?;
            let before = all.len();
            offset += threads.len();
            all.extend(
                threads
                    .into_iter()
                    .filter(|thread| seen.insert(thread.thread_id.clone())),
            );
            if !more {
                return Ok(all);
            }
            if all.len() == before {
                break;
            }
        }
        Err(self.0.unreachable("its list of threads does not end"))
    }

    pub async fn thread(&self, id: &str) -> Result<Thread> {
        if !is_thread_id(id) {
            return Err(Refusal::no_run(id));
        }
        let thread = self.get(&["threads", id], &[]).await;
        thread.map_err(|refusal| {
            if refusal.code == Code::NotFound {
                Refusal::no_run(id)
            } else {
                refusal
            }
        })
    }

    /// The inner error is the server's own failure to build this one state, as when its graph is gone.
    pub async fn state(&self, thread: &str) -> Result<Result<State>> {
        let request = self
            .0
            .request(Method::GET, &["threads", thread, "state"])?
            .query(&[("subgraphs", "true")]);
        let reply = self.0.read(request).await?;
        if matches!(reply.status.as_u16(), 400 | 404 | 422 | 500) {
            Ok(reply.json())
        } else {
            reply.json().map(Ok)
        }
    }

    /// Newest first.
    pub async fn turns(&self, thread: &str) -> Result<Vec<Turn>> {
        let (mut all, mut seen) = (Vec::<Turn>::new(), HashSet::new());
        for page in 0..MOST_PAGES {
            let query = [
                ("limit", &*PAGE.to_string()),
                ("offset", &(page * PAGE).to_string()),
            ];
            let turns: Vec<Turn> = self.get(&["threads", thread, "runs"], &query).await?;
            let (before, last) = (all.len(), turns.len() < PAGE);
            all.extend(
                turns
                    .into_iter()
                    .filter(|turn| seen.insert(turn.run_id.clone())),
            );
            if last {
                // A run put off until later is dated then, and would stay the newest even once cancelled.
                for turn in all.iter_mut().filter(|turn| !turn.active()) {
                    turn.created_at = turn.created_at.min(turn.updated_at);
                }
                all.sort_by_key(|turn| std::cmp::Reverse(turn.created_at));
                return Ok(all);
            }
            if all.len() == before {
                break;
            }
        }
        Err(self
            .0
            .unreachable("its list of a thread's runs does not end"))
    }

    /// Hands over every checkpoint, newest first. Each holds the whole state, so none is kept.
    pub async fn history(&self, thread: &str, mut each: impl FnMut(State) + Send) -> Result<()> {
        let mut before: Option<String> = None;
        for _ in 0..MOST_PAGES {
            let limit = PAGE.to_string();
            let query: Vec<_> = [("limit", &*limit)]
                .into_iter()
                .chain(before.as_deref().map(|id| ("before", id)))
                .collect();
            let states: Vec<State> = self.get(&["threads", thread, "history"], &query).await?;
            let oldest = states.get(PAGE - 1..).and_then(<[State]>::last);
            let next = oldest
                .and_then(|state| state.checkpoint["checkpoint_id"].as_str())
                .map(String::from);
            if next.is_some() && next == before {
                break;
            }
            states.into_iter().for_each(&mut each);
            before = next;
            if before.is_none() {
                return Ok(());
            }
        }
        Err(self.0.unreachable("a thread's history does not end"))
    }

    /// Joins a run's events after the one named; `-1` is before the first.
    pub async fn stream(&self, thread: &str, turn: &str, after: &str) -> Result<Response> {
        let request = self
            .0
            .request(Method::GET, &["threads", thread, "runs", turn, "stream"])?;
        self.0.open(request.header("last-event-id", after)).await
    }

    pub async fn write(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: &Value,
    ) -> Result<Reply> {
        self.0
            .write(self.0.request(method, path)?.query(query).json(body))
            .await
    }
}

/// Whether `text` is a UUID, or the start of one.
pub fn starts_thread_id(text: &str) -> bool {
    let fits = |(at, byte): (usize, u8)| {
        if matches!(at, 8 | 13 | 18 | 23) {
            byte == b'-'
        } else {
            byte.is_ascii_hexdigit()
        }
    };
    (1..=36).contains(&text.len()) && text.bytes().enumerate().all(fits)
}

pub fn is_thread_id(text: &str) -> bool {
    text.len() == 36 && starts_thread_id(text)
}
