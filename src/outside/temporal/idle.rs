//! Asks a run that has nothing to do what it waits for, and what it takes.
//!
//! A query needs a worker, and Temporal Cloud bills it. So a run is asked once, and again only when its
//! history has grown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, Info, jittered, number};
use super::mapping::Mapping;
use super::payload;
use super::wait::{ENCRYPTED, Wait, gate};
use super::wire::{Call, Rpc};
use crate::model::{Handler, HandlerKind, Result, RunId, Time, text};
use crate::outside::cache::Cache;
use crate::outside::http::found;
use crate::outside::json::Lenient;

const METADATA_QUERY: &str = "__temporal_workflow_metadata";
const QUERY_WAIT: Duration = Duration::from_secs(5);
/// A live worker polls again within a minute.
const POLLER_LIFE: Duration = Duration::from_secs(75);
/// How long what is known of a task queue's workers stands.
const WORKERS_KNOWN_FOR: Duration = Duration::from_secs(15);
/// A query that failed may work once its worker has been repaired.
const FAILURE_KNOWN_FOR: Duration = Duration::from_secs(60);
const TRIES_WHILE_BUSY: usize = 4;

#[derive(Default)]
pub struct Asker {
    /// Each with the length that the history had, and when it was asked.
    waits: Cache<RunId, (u64, Instant, Wait)>,
    declared: Cache<RunId, (u64, Arc<Declared>)>,
    /// By task queue.
    has_worker: Cache<String, (bool, Instant)>,
}

pub struct Declared {
    pub handlers: Vec<Handler>,
    /// The kinds of which it takes any name.
    pub catch_all: Vec<HandlerKind>,
    pub details: Option<String>,
}

enum Answer {
    Value(Value),
    Failed(String),
    NoWorker,
}

impl Asker {
    pub async fn wait(&self, api: &Api, info: &Info, mapping: &Mapping) -> Result<Wait> {
        let (id, length) = (info.execution.id(), number(&info.history_length));
        if let Some((then, asked, wait)) = self.waits.get(&id)
            && then == length
            && !(matches!(wait, Wait::Unknown(_)) && asked.elapsed() > FAILURE_KNOWN_FOR)
        {
            return Ok(wait);
        }
        let answer = match &mapping.pending {
            Some(query) => Some(self.query(api, info, query).await?),
            None => None,
        };
        let wait = match answer {
            // A worker may come back while the history stays as it is, so this is not remembered.
            Some(Answer::NoWorker) => return Ok(Wait::Unknown(no_worker(info))),
            Some(Answer::Failed(why)) => Wait::Unknown(why),
            Some(Answer::Value(pending)) if is_nothing(&pending) => Wait::No,
            Some(Answer::Value(pending)) => gate(api, info, mapping, pending).await?,
            None => gate(api, info, mapping, Value::Null).await?,
        };
        self.waits
            .insert(id, (length, Instant::now(), wait.clone()));
        Ok(wait)
    }

    /// The inner error says why the run does not tell.
    pub async fn declared(&self, api: &Api, info: &Info) -> Result<Result<Arc<Declared>, String>> {
        let (id, length) = (info.execution.id(), number(&info.history_length));
        if let Some((_, declared)) = self.declared.get(&id).filter(|(then, _)| *then == length) {
            return Ok(Ok(declared));
        }
        let metadata = match self.query(api, info, METADATA_QUERY).await? {
            Answer::Value(metadata) => metadata,
            Answer::Failed(why) => return Ok(Err(why)),
            Answer::NoWorker => return Ok(Err(no_worker(info))),
        };
        let words = |value: &Value| value.string().filter(|words| !words.is_empty());
        let mut declared = Declared {
            handlers: Vec::new(),
            catch_all: Vec::new(),
            details: words(&metadata["currentDetails"]),
        };
        for kind in [HandlerKind::Signal, HandlerKind::Update, HandlerKind::Query] {
            for one in metadata["definition"][format!("{kind}Definitions")].items() {
                match one["name"].text() {
                    "" => declared.catch_all.push(kind),
                    // Temporal's own, and those of the gate convention.
                    name if name.starts_with("__") || name.starts_with("holdpoint_") => {}
                    name => declared.handlers.push(Handler {
                        kind,
                        name: name.into(),
                        description: words(&one["description"]),
                    }),
                }
            }
        }
        let declared = Arc::new(declared);
        self.declared.insert(id, (length, declared.clone()));
        Ok(Ok(declared))
    }

    async fn query(&self, api: &Api, info: &Info, name: &str) -> Result<Answer> {
        let message = json!({
                    "execution": info.execution, "query": {"queryType": name},
                    "queryRejectCondition": "QUERY_REJECT_CONDITION_NOT_OPEN",
        });
        let call = Call::new(Rpc::Query, message).within(QUERY_WAIT);
        let mut tries = 0;
        let reply = loop {
            if !self.has_worker(api, &info.task_queue).await? {
                return Ok(Answer::NoWorker);
            }
            let reply = api.call(&call).await?;
            tries += 1;
            if reply.status != 429 || tries == TRIES_WHILE_BUSY {
                break reply;
            }
            tokio::time::sleep(jittered(Duration::from_secs(2))).await;
        };
        if reply.status == 504 {
            self.has_worker
                .insert(info.task_queue.clone(), (false, Instant::now()));
            return Ok(Answer::NoWorker);
        }
        // One run's failure must not take the other runs' gates with it.
        if !reply.status.is_success() {
            let said = text::truncate(reply.error_body()["message"].text(), 200).into_owned();
            return Ok(Answer::Failed(format!("its query {name} failed: {said}")));
        }
        let result = payload::arguments(&reply.json::<Value>()?["queryResult"]);
        Ok(result.map_or(Answer::Failed(ENCRYPTED.into()), Answer::Value))
    }

    /// A worker that has died stays in the queue's list for minutes, so this goes by its last poll.
    pub async fn has_worker(&self, api: &Api, queue: &str) -> Result<bool> {
        if let Some((known, _)) = self
            .has_worker
            .get(&queue.into())
            .filter(|(_, at)| at.elapsed() < WORKERS_KNOWN_FOR)
        {
            return Ok(known);
        }
        let call = Call::new(Rpc::TaskQueue, json!({"taskQueue": {"name": queue}}));
        let is_alive = |poller: &Value| {
            poller["lastAccessTime"]
                .time()
                .is_some_and(|at| Time::now().since(at) < POLLER_LIFE)
        };
        // HTTP has no route for a name with a `/`, so only the query itself can tell.
        let described: Option<Value> = found(api.read(call).await)?;
        let has_worker =
            described.is_none_or(|queue| queue["pollers"].items().iter().any(is_alive));
        self.has_worker
            .insert(queue.into(), (has_worker, Instant::now()));
        Ok(has_worker)
    }
}

fn no_worker(info: &Info) -> String {
    format!("no worker answers on task queue {}", info.task_queue)
}

/// A query such as `is_waiting` or `open_requests` says no in its own way.
fn is_nothing(pending: &Value) -> bool {
    [
        json!(null),
        json!(false),
        json!(0),
        json!(""),
        json!([]),
        json!({}),
    ]
    .contains(pending)
}
