//! Plays back `recorded.json`, made by `tests/engines/langgraph/record.py`. Each new run moves a thread on a stage.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::support::net::Fake;
use crate::support::{Project, text};

pub static RECORDED: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("recorded.json")).unwrap());

pub struct Server {
    pub project: Project,
    pub fake: Fake,
    world: Arc<Mutex<World>>,
}

#[derive(Default)]
pub struct World {
    /// Each thread's stages, the current one first.
    pub threads: BTreeMap<String, Vec<Value>>,
    /// `METHOD /path` and the body of every request.
    pub requests: Vec<(String, Value)>,
    pub headers: HeaderMap,
    /// The status that a new run is answered with, and whether it starts all the same.
    pub run_reply: Option<(u16, bool)>,
    /// Replaces the recorded event stream.
    pub stream: Option<String>,
    /// Moves a thread on just after its state has been read.
    pub advance_after_state: bool,
}

impl Server {
    pub fn new() -> Self {
        let world = Arc::new(Mutex::new(World::default()));
        let shared = world.clone();
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let mut world = shared.lock().unwrap();
            world.headers = headers;
            std::future::ready(world.reply(
                &method,
                uri.path(),
                serde_json::from_str(&body).unwrap_or_default(),
            ))
        };
        let fake = Fake::serve(axum::Router::new().fallback(handler));
        Self {
            project: super::project(&fake.url, ""),
            fake,
            world,
        }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn add(&self, recording: &str) -> String {
        self.add_edited(recording, |_| {})
    }

    pub fn add_edited(&self, recording: &str, edit: impl FnOnce(&mut Vec<Value>)) -> String {
        let mut stages = RECORDED[recording].as_array().unwrap().clone();
        edit(&mut stages);
        self.world().add(stages)
    }

    /// Starts at a later stage.
    pub fn add_from(&self, recording: &str, stage: usize) -> String {
        self.add_edited(recording, |stages| drop(stages.drain(..stage)))
    }

    pub fn gate(&self, thread: &str) -> Value {
        let [gate] = super::gates_of(&self.project, thread).try_into().unwrap();
        gate
    }

    /// The bodies of the runs that were asked for.
    pub fn sent(&self) -> Vec<Value> {
        let world = self.world();
        let runs = world
            .requests
            .iter()
            .filter(|(line, _)| line.starts_with("POST") && line.ends_with("/runs"));
        runs.map(|(_, body)| body.clone()).collect()
    }

    /// The one value of the last answer, which must be keyed.
    pub fn resumed(&self) -> Value {
        let answers = self.sent().pop().unwrap()["command"]["resume"].take();
        let [(key, value)] = Vec::from_iter(answers.as_object().unwrap())
            .try_into()
            .unwrap();
        assert_eq!(key.len(), 32);
        value.clone()
    }
}

impl World {
    fn add(&mut self, mut stages: Vec<Value>) -> String {
        let id = format!("{:08x}-0000-7000-8000-000000000000", self.threads.len() + 1);
        stages
            .iter_mut()
            .for_each(|stage| stage["thread"]["thread_id"] = id.as_str().into());
        self.threads.insert(id.clone(), stages);
        id
    }

    pub fn advance(&mut self, thread: &str) {
        let stages = self.threads.get_mut(thread).unwrap();
        if stages.len() > 1 {
            stages.remove(0);
        }
    }

    fn reply(&mut self, method: &Method, path: &str, body: Value) -> Response {
        self.requests
            .push((format!("{method} {path}"), body.clone()));
        let parts: Vec<_> = path.split('/').skip(1).collect();
        let reply = match (method.as_str(), parts.as_slice()) {
            ("GET", ["info"]) => RECORDED["info"].clone(),
            ("POST", ["threads", "count"]) => self.threads.len().into(),
            ("POST", ["threads", "search"]) => self.search(&body),
            ("POST", ["threads"]) => {
                let mut first = RECORDED["ask_text"][0].clone();
                first["thread"]["metadata"] = body["metadata"].clone();
                let id = self.add(vec![first.clone(), first]);
                self.threads[&id][0]["thread"].clone()
            }
            (method, ["threads", id, rest @ ..]) if self.threads.contains_key(*id) => {
                return self.about_thread(method, id, rest, &body);
            }
            _ => return (StatusCode::NOT_FOUND, r#"{"detail":"Not Found"}"#).into_response(),
        };
        axum::Json(reply).into_response()
    }

    fn about_thread(&mut self, method: &str, id: &str, rest: &[&str], body: &Value) -> Response {
        let now = &mut self.threads.get_mut(id).unwrap()[0];
        let reply = match (method, rest) {
            ("GET", []) => now["thread"].clone(),
            ("GET", ["runs"]) => now["runs"].clone(),
            ("GET", ["history"]) => RECORDED["history"].clone(),
            ("GET", ["state"]) if now["state"].is_null() => {
                return (StatusCode::INTERNAL_SERVER_ERROR, "Internal Server Error")
                    .into_response();
            }
            ("GET", ["state"]) => {
                let state = now["state"].clone();
                if std::mem::take(&mut self.advance_after_state) {
                    self.advance(id);
                }
                state
            }
            ("GET", ["runs", _, "stream"]) => {
                self.advance(id);
                return self
                    .stream
                    .clone()
                    .unwrap_or(text(&RECORDED["stream"]).into())
                    .into_response();
            }
            ("POST", ["runs", _, "cancel"]) => {
                self.advance(id);
                json!({})
            }
            ("PATCH", []) => {
                now["thread"]["metadata"]
                    .as_object_mut()
                    .unwrap()
                    .extend(body["metadata"].as_object().unwrap().clone());
                now["thread"].clone()
            }
            ("POST", ["state"]) if body["as_node"] == "__copy__" => json!({}),
            ("POST", ["state"]) => {
                assert_eq!(*body, json!({"values": null, "as_node": "__end__"}));
                (now["state"]["tasks"], now["thread"]["status"]) = (json!([]), "idle".into());
                json!({"checkpoint": now["state"]["checkpoint"]})
            }
            ("POST", ["runs"]) => {
                let (status, starts) = self.run_reply.unwrap_or((200, true));
                if starts {
                    self.advance(id);
                    self.threads.get_mut(id).unwrap()[0]["runs"][0]["metadata"] =
                        body["metadata"].clone();
                }
                if status == 422 {
                    return (
                        StatusCode::UNPROCESSABLE_ENTITY,
                        "Thread is already running a task.",
                    )
                        .into_response();
                }
                let run = axum::Json(self.threads[id][0]["runs"][0].clone());
                return (StatusCode::from_u16(status).unwrap(), run).into_response();
            }
            _ => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
        };
        axum::Json(reply).into_response()
    }

    fn search(&self, query: &Value) -> Value {
        let threads = self
            .threads
            .values()
            .map(|stages| &stages[0]["thread"])
            .filter(|thread| {
                let parent = &query["metadata"]["parent_job_id"];
                (query["status"].is_null() || query["status"] == thread["status"])
                    && (parent.is_null() || *parent == thread["metadata"]["parent_job_id"])
            });
        let [offset, limit] = ["offset", "limit"].map(|key| query[key].as_u64().unwrap() as usize);
        threads.skip(offset).take(limit).cloned().collect()
    }
}
