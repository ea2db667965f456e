//! Asks a run that has nothing to do what it waits for, and what it takes.
//!
//! A query needs a worker, and Temporal Cloud bills it. So a run is asked once, and again only when its
//! history has grown.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, Info, number};
use super::history::{Event, History};
use super::mapping::Mapping;
use super::memo::MemoGate;
use super::payload;
use super::wire::{Call, Rpc};
use crate::model::{Handler, HandlerKind, Result, RunId, Time, text};
use crate::outside::cache::Cache;
use crate::outside::http::found;
use crate::outside::json::Lenient;
use crate::workflow::template::Scope;

const METADATA_QUERY: &str = "__temporal_workflow_metadata";
const QUERY_WAIT: Duration = Duration::from_secs(5);
/// A live worker polls again within a minute.
const POLLER_LIFE: Duration = Duration::from_secs(75);
/// How long what is known of a task queue's workers stands.
const WORKERS_KNOWN_FOR: Duration = Duration::from_secs(15);
const ENCRYPTED: &str = "its payloads are encrypted; give the source a codec";

#[derive(Default)]
pub struct Asker {
    /// Each with the length that the history had.
    waits: Cache<RunId, (u64, Wait)>,
    declared: Cache<RunId, (u64, Arc<Declared>)>,
    /// By task queue.
    has_worker: Cache<String, (bool, Instant)>,
}

#[derive(Clone)]
pub enum Wait {
    No,
    /// With `pending` and `params`, for templates.
    At(Arc<(MemoGate, Value)>),
    /// With why it cannot be told.
    Unknown(String),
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
        if let Some((_, wait)) = self.waits.get(&id).filter(|(then, _)| *then == length) {
            return Ok(wait);
        }
        let answer = match &mapping.pending {
            Some(query) => Some(self.query(api, info, query).await?),
            None => None,
        };
        let wait = match answer {
            // A worker may come back while the history stays as it is, so this is not remembered.
            Some(Answer::NoWorker) => {
                return Ok(Wait::Unknown(format!(
                    "no worker answers on task queue {}",
                    info.task_queue
                )));
            }
            Some(Answer::Failed(why)) => Wait::Unknown(why),
            Some(Answer::Value(Value::Null)) => Wait::No,
            Some(Answer::Value(pending)) => gate(api, info, mapping, pending).await?,
            None => gate(api, info, mapping, Value::Null).await?,
        };
        self.waits.insert(id, (length, wait.clone()));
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
            Answer::NoWorker => {
                return Ok(Err(format!(
                    "no worker answers on task queue {}",
                    info.task_queue
                )));
            }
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
        if !self.has_worker(api, &info.task_queue).await? {
            return Ok(Answer::NoWorker);
        }
        let message = json!({
            "execution": info.execution, "query": {"queryType": name},
            "queryRejectCondition": "QUERY_REJECT_CONDITION_NOT_OPEN",
        });
        let reply = api
            .call(&Call::new(Rpc::Query, message).within(QUERY_WAIT))
            .await?;
        Ok(match reply.status.as_u16() {
            400 => Answer::Failed(format!(
                "its query {name} failed: {}",
                text::truncate(reply.error_body()["message"].text(), 200)
            )),
            // The second query for a missing worker is refused as one too many.
            429 | 504 => {
                self.has_worker
                    .insert(info.task_queue.clone(), (false, Instant::now()));
                Answer::NoWorker
            }
            200..300 => {
                let result = payload::arguments(&reply.json::<Value>()?["queryResult"]);
                result.map_or(Answer::Failed(ENCRYPTED.into()), Answer::Value)
            }
            _ => return Err(api.refusal(&reply)),
        })
    }

    /// A worker that has died stays in the queue's list for minutes, so this goes by its last poll.
    async fn has_worker(&self, api: &Api, queue: &str) -> Result<bool> {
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

async fn gate(api: &Api, info: &Info, mapping: &Mapping, pending: Value) -> Result<Wait> {
    let history = History {
        api,
        execution: &info.execution,
    };
    let (start, latest) = tokio::try_join!(history.start(), history.page_back(""))?;
    // Nobody may decide what they cannot read, and the answer would be sent in the clear.
    let params = match payload::arguments(&start["input"]) {
        None if pending.is_null() => return Ok(Wait::Unknown(ENCRYPTED.into())),
        params => params,
    };
    let variables = json!({"pending": pending, "params": params});
    let title = mapping
        .title
        .as_ref()
        .map(|title| Scope::new(variables.clone(), false).expand_title(title));
    let title = match title.transpose() {
        Ok(title) => {
            title.unwrap_or_else(|| format!("{} {}", info.type_name(), info.execution.workflow_id))
        }
        Err(why) => {
            return Ok(Wait::Unknown(format!(
                "the title in its mapping failed: {why}"
            )));
        }
    };
    let gate = MemoGate {
        // Nothing but the history's length tells one wait from the next.
        id: format!(
            "{}#{}",
            mapping.approve.handler().1,
            number(&info.history_length)
        ),
        title: text::truncate(&text::one_line(&title), 200).into(),
        opened_at: latest
            .events()
            .first()
            .and_then(|event| event.0["eventTime"].time())
            .unwrap_or(info.start_time),
        due_at: next_timer(latest.events()),
        schema: mapping.answer.clone(),
        inputs: match pending {
            Value::Null => json!({}),
            Value::Object(_) => pending,
            _ => json!({"pending": pending}),
        },
        ..MemoGate::default()
    };
    Ok(Wait::At(Arc::new((gate, variables))))
}

/// When the first timer that is still running fires. `events` are newest first.
fn next_timer(events: &[Event]) -> Option<Time> {
    let mut ended = HashSet::new();
    let mut due_times = Vec::new();
    for event in events {
        let timer = event.attributes();
        match event.kind() {
            "TIMER_FIRED" | "TIMER_CANCELED" => ended.extend([number(&timer["startedEventId"])]),
            "TIMER_STARTED" if !ended.contains(&event.id()) => {
                let seconds = timer["startToFireTimeout"]
                    .text()
                    .trim_end_matches('s')
                    .parse()
                    .ok();
                let length = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                due_times.extend(
                    event.0["eventTime"]
                        .time()
                        .zip(length)
                        .map(|(began, length)| began.plus(length)),
                );
            }
            _ => {}
        }
    }
    due_times.into_iter().min()
}
