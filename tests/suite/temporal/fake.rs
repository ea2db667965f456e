//! Plays back `recorded.json`, made by `tests/engines/temporal/record.py`.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use axum::extract::Query;
use axum::http::{Method, StatusCode, Uri};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

pub use super::server::encode;
use crate::support::net::Fake;
use crate::support::{Project, text};

pub static RECORDED: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("recorded.json")).unwrap());
/// Small, so that every list and history has several pages.
const PAGE: usize = 4;

type Params = HashMap<String, String>;

pub struct Server {
    pub project: Project,
    pub fake: Fake,
    world: Arc<Mutex<World>>,
}

#[derive(Default)]
pub struct World {
    /// Each has `describe` and `events`.
    pub runs: Vec<Value>,
    /// What lists show in place of the runs.
    pub lagging: Option<Vec<Value>>,
    /// The path and body of every write.
    pub writes: Vec<(String, Value)>,
    /// Replies to the next writes, which then change nothing.
    pub replies: VecDeque<(u16, Value)>,
    /// The reply to every read.
    pub failing: Option<(u16, Value)>,
    pub last_poll: Option<String>,
    pub refused_reads: usize,
    /// It lacks the search attribute of the gate convention.
    pub is_unregistered: bool,
    /// A list of more rows than this is too large for holdpoint to read.
    pub oversized_above: Option<usize>,
    pub page_sizes: Vec<usize>,
}

pub fn decode(payload: &Value) -> Value {
    serde_json::from_slice(&BASE64_STANDARD.decode(text(&payload["data"])).unwrap()).unwrap()
}

pub fn info(run: &mut Value) -> &mut Value {
    &mut run["describe"]["workflowExecutionInfo"]
}

/// Puts the recorded activity on this attempt, and between two tries.
pub fn retrying(run: &mut Value, attempt: u32) {
    let activity = &mut run["describe"]["pendingActivities"][0];
    (activity["attempt"], activity["scheduledTime"]) =
        (attempt.into(), "2999-01-01T00:00:00Z".into());
}

pub fn edit_memo(run: &mut Value, edit: impl FnOnce(&mut Value)) {
    let payload = &mut info(run)["memo"]["fields"]["holdpoint"];
    let mut memo = decode(payload);
    edit(&mut memo);
    *payload = encode(&memo);
}

impl Server {
    pub fn new() -> Self {
        let world = Arc::new(Mutex::new(World::default()));
        let shared = world.clone();
        let handler =
            move |method: Method, uri: Uri, Query(params): Query<Params>, body: String| {
                let (status, reply) =
                    shared
                        .lock()
                        .unwrap()
                        .reply(&method, uri.path(), &params, &body);
                std::future::ready((StatusCode::from_u16(status).unwrap(), axum::Json(reply)))
            };
        let fake = Fake::serve(axum::Router::new().fallback(handler));
        Self {
            project: super::project(&fake.url, ""),
            fake,
            world,
        }
    }

    pub fn with(&self, options: &str) -> Project {
        super::project(&self.fake.url, options)
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn add(&self, recording: &str) -> String {
        self.add_edited(recording, |_| {})
    }

    pub fn add_edited(&self, recording: &str, edit: impl FnOnce(&mut Value)) -> String {
        let mut world = self.world();
        let workflow = format!("job-{}", world.runs.len());
        let run = world.add(recording, &workflow);
        edit(run);
        let execution = &info(run)["execution"];
        format!(
            "{}@{}",
            text(&execution["workflowId"]),
            text(&execution["runId"])
        )
    }

    pub fn gate(&self, run: &str) -> Value {
        let [gate] = super::gates_of(&self.project, run).try_into().unwrap();
        gate
    }

    pub fn update_ids(&self) -> Vec<String> {
        self.world()
            .writes
            .iter()
            .map(|(_, body)| text(&body["request"]["meta"]["updateId"]).into())
            .collect()
    }
}

impl World {
    fn add(&mut self, recording: &str, workflow: &str) -> &mut Value {
        let mut run = RECORDED[recording].clone();
        let run_id = format!("{:08x}-0000-7000-8000-000000000000", self.runs.len());
        info(&mut run)["execution"] = json!({"workflowId": workflow, "runId": run_id});
        self.runs.push(run);
        self.runs.last_mut().unwrap()
    }

    fn reply(&mut self, method: &Method, path: &str, params: &Params, body: &str) -> (u16, Value) {
        if path == "/api/v1/system-info" {
            return (200, json!({"serverVersion": "1.31.0"}));
        }
        let parts: Vec<_> = path
            .split('/')
            .skip(5)
            .map(|part| percent_decode_str(part).decode_utf8_lossy())
            .collect();
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
        let body: Value = serde_json::from_str(body).unwrap_or_default();
        assert!(
            params.contains_key("noPayloadShorthand"),
            "{path} would get lossy payloads"
        );
        let scripted = if method == Method::POST {
            self.writes.push((parts.join("/"), body.clone()));
            self.replies.pop_front()
        } else {
            self.refused_reads += usize::from(self.failing.is_some());
            self.failing.clone()
        };
        scripted.unwrap_or_else(|| match (method.as_str(), parts.as_slice()) {
            _ if self.is_unregistered
                && params
                    .get("query")
                    .is_some_and(|query| query.contains("HoldpointGates")) =>
            {
                let refusal = RECORDED["unregistered"]
                    .to_string()
                    .replace("Unknown", "HoldpointGates");
                (400, serde_json::from_str(&refusal).unwrap())
            }
            (_, ["task-queues", _]) => (
                200,
                json!({"pollers": [{"lastAccessTime": self.last_poll}]}),
            ),
            (_, ["workflow-count"]) => {
                let count = self.list(&params["query"]).len().to_string();
                // Without a group, a run that came and went between two polls would leave no sign.
                (200, json!({"count": count, "groups": [{"count": count}]}))
            }
            (_, ["workflows"]) => {
                let size = params["pageSize"].parse().unwrap();
                self.page_sizes.push(size);
                if self.oversized_above.is_some_and(|most| size > most) {
                    return (200, " ".repeat(65 << 20).into());
                }
                let (rows, token) = page(&self.list(&params["query"]), params);
                (
                    200,
                    if rows.is_empty() {
                        json!({})
                    } else {
                        json!({"executions": rows, "nextPageToken": token})
                    },
                )
            }
            ("POST", ["workflows", workflow]) => {
                let info = info(self.add("waiting", workflow));
                info["memo"]["fields"]
                    .as_object_mut()
                    .unwrap()
                    .extend(body["memo"]["fields"].as_object().unwrap().clone());
                (200, json!({"runId": info["execution"]["runId"]}))
            }
            (_, ["workflows", workflow, rest @ ..]) => {
                self.about_run(workflow, rest, params, &body)
            }
            _ => (404, json!({"code": 5, "message": "Not Found"})),
        })
    }

    fn about_run(
        &mut self,
        workflow: &str,
        rest: &[&str],
        params: &Params,
        body: &Value,
    ) -> (u16, Value) {
        let pinned = params
            .get("execution.runId")
            .map_or_else(|| text(&body["workflowExecution"]["runId"]), String::as_str);
        let execution = json!({"workflowId": workflow, "runId": pinned});
        let found = self
            .runs
            .iter_mut()
            .find(|run| run["describe"]["workflowExecutionInfo"]["execution"] == execution);
        let Some(run) = found.filter(|_| !workflow.contains('/')) else {
            return (404, json!({"code": 5, "message": "workflow not found"}));
        };
        let mut events = run["events"].as_array().unwrap().clone();
        let (next, reply) = match rest {
            [] => return (200, run["describe"].clone()),
            ["cancel"] => ("cancelled", json!({})),
            ["update", "holdpoint_answer"] => {
                let rejects = decode(&body["request"]["input"]["args"]["payloads"][0])["decision"]
                    == "reject";
                (
                    if rejects { "rejected" } else { "approved" },
                    RECORDED["accepted"].clone(),
                )
            }
            _ => {
                if rest == ["history-reverse"] || params.contains_key("historyEventFilterType") {
                    events.reverse();
                    events.truncate(if rest == ["history"] { 1 } else { usize::MAX });
                }
                let (events, token) = page(&events, params);
                return (
                    200,
                    json!({"history": {"events": events}, "nextPageToken": token}),
                );
            }
        };
        *run = RECORDED[next].clone();
        info(run)["execution"] = execution;
        (200, reply)
    }

    /// Understands just the conditions that narrow a list in these tests.
    fn list(&self, query: &str) -> Vec<Value> {
        let rows = self.lagging.as_ref().unwrap_or(&self.runs).iter().rev();
        let admits = |row: &Value| {
            let has = |attribute: &str| {
                row["searchAttributes"]["indexedFields"]
                    .get(attribute)
                    .is_some()
            };
            query
                .split(" AND ")
                .all(|condition| match condition.split_once("='") {
                    Some(("ExecutionStatus", _)) => text(&row["status"]).ends_with("RUNNING"),
                    Some(("RunId", id)) => id.starts_with(text(&row["execution"]["runId"])),
                    _ if condition.contains(" OR ") => {
                        has("HoldpointGates") || has("TemporalReportedProblems")
                    }
                    _ if condition.starts_with("HoldpointGates") => {
                        has("HoldpointGates") == condition.contains("NOT")
                    }
                    _ => true,
                })
        };
        rows.map(|run| run["describe"]["workflowExecutionInfo"].clone())
            .filter(admits)
            .collect()
    }
}

fn page(all: &[Value], params: &Params) -> (Vec<Value>, String) {
    let start: usize = params
        .get("nextPageToken")
        .and_then(|token| token.parse().ok())
        .unwrap_or(0);
    let token = if start + PAGE < all.len() {
        (start + PAGE).to_string()
    } else {
        String::new()
    };
    (all.iter().skip(start).take(PAGE).cloned().collect(), token)
}
