//! A SwarmKit that answers with replies recorded from 1.265.0, and has its habits.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::text;

static RECORDED: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("recorded.json")).unwrap());

/// Runs before each request, as "METHOD /path". A reply takes the place of the usual one.
type Hook = Box<dyn FnMut(&mut World, &str) -> Option<Response> + Send>;

#[derive(Default)]
pub struct World {
    pub jobs: Vec<Value>,
    pub items: BTreeMap<String, Value>,
    pub events: Vec<Value>,
    pub fleet: Value,
    pub requests: Vec<String>,
    pub hook: Option<Hook>,
    /// How many jobs, from the oldest, a restart took out of memory.
    forgotten: usize,
    ticks: i64,
}

fn recorded(name: &str, changes: Value) -> Value {
    let mut reply = RECORDED[name].clone();
    reply
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    reply
}

pub fn error(status: u16, detail: &str) -> Response {
    (
        StatusCode::from_u16(status).unwrap(),
        Json(json!({"detail": detail})),
    )
        .into_response()
}

pub fn routes(world: Arc<Mutex<World>>) -> Router {
    world.lock().unwrap().fleet = RECORDED["fleet"].clone();
    Router::new().fallback(
        async move |method: Method,
                    uri: Uri,
                    Query(query): Query<HashMap<_, _>>,
                    headers: HeaderMap,
                    body: Bytes| {
            let (mut world, request) = (world.lock().unwrap(), format!("{method} {}", uri.path()));
            world.requests.push(request.clone());
            let mut hook = world.hook.take();
            let hooked = hook.as_mut().and_then(|hook| hook(&mut world, &request));
            world.hook = hook;
            let key = headers
                .get("authorization")
                .and_then(|key| key.to_str().ok()?.strip_prefix("Bearer test-"));
            let parts = uri.path().split('/').skip(1);
            let parts: Vec<_> = parts
                .map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy())
                .collect();
            let path: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
            hooked.unwrap_or_else(|| match key {
                None if path != ["health"] => error(401, "Missing or invalid API key"),
                _ if method == Method::GET => world.get(&path, &query, key.unwrap_or_default()),
                Some("viewer") => error(403, "Insufficient scope: requires serve:run"),
                _ => world.post(&path, &serde_json::from_slice(&body).unwrap(), key.unwrap()),
            })
        },
    )
}

impl World {
    pub fn restart(&mut self) {
        self.forgotten = self.jobs.len();
    }

    pub fn count(&self, request: &str) -> usize {
        self.requests
            .iter()
            .filter(|made| made.starts_with(request))
            .count()
    }

    pub fn job(&mut self, id: &str) -> Option<&mut Value> {
        self.jobs.iter_mut().find(|job| job["job_id"] == id)
    }

    pub fn now(&mut self) -> String {
        self.ticks += 1;
        jiff::Timestamp::from_millisecond(1_790_000_000_000 + self.ticks)
            .unwrap()
            .to_string()
    }

    pub fn log(&mut self, kind: &str, run: Option<&str>, agent: &str, payload: Value) {
        let labels = run
            .and_then(|run| self.job(run)?.get("labels").cloned())
            .filter(Value::is_object);
        let id = self.events.len().to_string();
        let fields = json!({
            "cursor": id, "event_id": id, "event_type": kind, "timestamp": self.now(), "run_id": run,
            "agent_id": agent, "payload": payload, "labels": labels.unwrap_or(json!({})),
        });
        self.events.push(recorded("event", fields));
    }

    /// Returns the job's id. `relay` runs until it is stopped.
    pub fn start(&mut self, topology: &str, body: &Value) -> String {
        let id = format!(
            "{:012x}",
            (self.jobs.len() as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16
        );
        let fields = json!({
            "job_id": id, "topology": topology, "status": "running", "error": null, "created_at": self.now(),
            "input": body["input"], "correlation_id": body["correlation_id"], "labels": body["labels"],
        });
        self.jobs.push(recorded("job", fields));
        let agent = [
            ("release", "drafter"),
            ("note", "writer"),
            ("question", "asker"),
        ];
        let agent = agent
            .iter()
            .find(|(name, _)| *name == topology)
            .map_or("lead", |(_, agent)| agent);
        self.log("agent.started", Some(&id), agent, json!({}));
        if topology == "question" {
            let question = format!("Which region for {}?", text(&body["input"]));
            self.log(
                "executor.input_requested",
                Some(&id),
                agent,
                json!({"question": question}),
            );
            let item = format!(
                "input-asker-{}-{}",
                self.forgotten,
                question.bytes().map(usize::from).sum::<usize>()
            );
            let fields = json!({"id": item, "question": question, "timestamp": self.now()});
            self.items.insert(item, recorded("question", fields));
        } else if topology != "relay" {
            self.open(&id, agent, 0);
        }
        id
    }

    pub fn open(&mut self, run: &str, agent: &str, round: u32) {
        let (gate, topology) = (
            format!("{run}:{agent}"),
            text(&self.job(run).unwrap()["topology"]).to_owned(),
        );
        let roles: &[&str] = if topology == "note" {
            &["editor"]
        } else {
            &["engineering", "security"]
        };
        for role in roles {
            let id = format!(
                "mpa-{gate}-0-{role}{}",
                if round == 0 {
                    String::new()
                } else {
                    format!("-r{round}")
                }
            );
            let fields = json!({
                "id": id, "gate_id": gate, "run_id": run, "agent_id": agent, "topology_id": topology, "role": role,
                "scope": format!("{topology}:sign"), "artifact_ref": format!("{gate}#26df8a78349{round}"),
                "round": round, "timestamp": self.now(),
            });
            self.items.insert(id, recorded("role_item", fields));
        }
        self.log(
            "funnel.gate_opened",
            Some(run),
            agent,
            json!({"gate_id": gate}),
        );
        let job = self.job(run).unwrap();
        (job["status"], job["error"]) = ("deferred".into(), RECORDED["job"]["error"].clone());
    }

    fn verdict(&self, gate: &str) -> Option<Value> {
        let mut items: Vec<_> = self
            .items
            .values()
            .filter(|item| item["gate_id"] == gate)
            .collect();
        let round = items.iter().map(|item| item["round"].as_u64()).max()?;
        items.retain(|item| item["round"].as_u64() == round);
        let with = |status: &'static str| items.iter().filter(move |item| item["status"] == status);
        let mut approvers: Vec<_> = with("approved")
            .map(|item| text(&item["resolved_by"]))
            .collect();
        approvers.dedup();
        let passed = if approvers.len() == items.len() {
            "approved"
        } else {
            "pending"
        };
        let status = ["rejected", "changes-requested"]
            .into_iter()
            .find(|status| with(status).count() > 0);
        let open = with("pending").filter(|_| status.is_none());
        let outstanding: Vec<_> = open
            .map(|item| format!("{} ({})", text(&item["role"]), text(&item["scope"])))
            .collect();
        let release = items.len() == 2;
        let fields = json!({
            "gate_id": gate, "status": status.unwrap_or(passed), "distinct_approvers": approvers,
            "outstanding": outstanding, "funnel_id": if release { "two-keys" } else { "one-key" },
            "exclude_author_unapplied": release,
        });
        Some(recorded("verdict", fields))
    }

    fn get(&mut self, path: &[&str], query: &HashMap<String, String>, me: &str) -> Response {
        let given = |name| {
            query
                .get(name)
                .map(String::as_str)
                .filter(|value| !value.is_empty())
        };
        let head = |job: &Value, fields: &[&str]| -> Value {
            let fields = ["job_id", "topology", "status", "created_at", "completed_at"]
                .iter()
                .chain(fields);
            fields.map(|field| (*field, job[field].clone())).collect()
        };
        let reply = match *path {
            ["health"] => Some(RECORDED["health"].clone()),
            ["whoami"] if me == "viewer" => Some(recorded(
                "whoami",
                json!({"client_id": me, "scopes": ["serve:read"]}),
            )),
            ["whoami"] => Some(recorded("whoami", json!({"client_id": me}))),
            ["fleet", "state"] => Some(self.fleet.clone()),
            ["review", "all"] => Some(self.items.values().cloned().collect()),
            ["review", id] => self
                .items
                .values()
                .find(|item| text(&item["id"]).starts_with(id))
                .cloned(),
            ["gates", id] => self.verdict(id),
            ["artifacts", id] => id.contains('#').then(|| RECORDED["artifact"].clone()),
            ["observability", "runs", _, "trace"] => Some(RECORDED["spans"].clone()),
            ["jobs"] => Some(
                self.jobs[self.forgotten..]
                    .iter()
                    .map(|job| head(job, &[]))
                    .collect(),
            ),
            ["jobs", "history"] => Some(
                self.jobs
                    .iter()
                    .rev()
                    .take(100)
                    .map(|job| head(job, &["source", "correlation_id"]))
                    .collect(),
            ),
            ["jobs", id] => self.job(id).cloned(),
            ["jobs", id, "stream"] => return self.stream(id),
            ["audit"] => Some(self.events.iter().rev().take(1).cloned().collect()),
            ["events"] => {
                let from = given("after").map_or(0, |cursor| cursor.parse::<usize>().unwrap() + 1);
                let events = self.events[from..].iter().filter(|event| {
                    given("run_id").is_none_or(|run| event["run_id"] == run)
                        && given("types").is_none_or(|types| {
                            types.split(',').any(|kind| event["event_type"] == kind)
                        })
                });
                // Shorter pages than were asked for, so that tests reach a second.
                let events: Vec<_> = events.take(100).collect();
                let next = events
                    .last()
                    .map_or(given("after").unwrap_or_default(), |event| {
                        text(&event["cursor"])
                    });
                Some(
                    json!({"events": events, "next_cursor": next, "has_more": events.len() == 100}),
                )
            }
            _ => None,
        };
        reply.map_or_else(
            || error(404, "Not Found"),
            |reply| Json(reply).into_response(),
        )
    }

    fn stream(&mut self, id: &str) -> Response {
        let status = self.job(id).unwrap()["status"].clone();
        let end = match text(&status) {
            "completed" => "data: Job completed successfully\n\ndata: [done] status=completed\n\n",
            "deferred" => "data: Deferred: gate awaits approval\n\n",
            _ => "",
        };
        let lines = [
            "data: Job started for topology 'release'\n\ndata: [drafter] thin",
            "king... (mock)\n\n",
            end,
        ];
        let silence = stream::pending().take(usize::from(status != "completed"));
        Body::from_stream(stream::iter(lines.map(Ok::<_, std::io::Error>)).chain(silence))
            .into_response()
    }

    fn post(&mut self, path: &[&str], body: &Value, me: &str) -> Response {
        let reply = match *path {
            ["run", topology] => {
                let id = self.start(topology, body);
                self.job(&id).unwrap().clone()
            }
            ["review", id, "resolve"] => {
                self.resolve(id, text(&body["outcome"]), body["comment"].clone(), me)
            }
            ["review", id, verb] => self.answer(id, verb, body),
            ["jobs", id, "stop"] if self.job(id).unwrap()["status"] == "running" => {
                self.log(
                    "run.stopped",
                    Some(id),
                    "human",
                    json!({"requested_by": me}),
                );
                self.job(id).unwrap()["status"] = "stopped".into();
                json!({"job_id": id})
            }
            ["jobs", id, "resume"] => self.finish(id, "mock response"),
            _ => return error(409, "there is nothing to stop"),
        };
        Json(reply).into_response()
    }

    fn finish(&mut self, id: &str, output: &str) -> Value {
        let job = self.job(id).unwrap();
        if job["status"] != "completed" {
            (job["status"], job["output"]) = ("completed".into(), output.into());
        }
        job.clone()
    }

    /// The last write wins.
    pub fn resolve(&mut self, id: &str, outcome: &str, comment: Value, me: &str) -> Value {
        let item = self.items.get_mut(id).unwrap();
        let (gate, run) = (
            text(&item["gate_id"]).to_owned(),
            text(&item["run_id"]).to_owned(),
        );
        let allowed = !(me == "carol" && item["role"] == "engineering");
        let vote = json!({
            "gate_id": gate, "role": item["role"], "outcome": outcome, "comment": comment, "identity": me,
            "allowed": allowed, "reason": "carol is not a member of role engineering",
        });
        if allowed {
            item["status"] = outcome
                .replace("approve", "approved")
                .replace("reject", "rejected")
                .into();
            (item["resolved_by"], item["comment"]) = (me.into(), comment);
        }
        self.log("approval.role_task_resolved", None, me, vote);
        let status = self.verdict(&gate).unwrap()["status"].take();
        if allowed && (status == "approved" || status == "rejected") {
            self.log(
                "approval.gate_resolved",
                None,
                me,
                json!({"gate_id": gate, "status": status}),
            );
            self.finish(
                &run,
                if status == "approved" {
                    "mock response"
                } else {
                    "[GATE REJECTED] every comment"
                },
            );
        }
        self.items[id].clone()
    }

    fn answer(&mut self, id: &str, verb: &str, body: &Value) -> Value {
        let item = self.items.get_mut(id).unwrap();
        let said = body["answer"].as_str().unwrap_or_default();
        let option = said
            .parse()
            .ok()
            .and_then(|place: usize| item["options"][place].as_str());
        let answer = format!(
            "{}{}",
            option.unwrap_or(said),
            body["comment"].as_str().unwrap_or_default()
        );
        item["status"] = if verb == "reject" {
            "rejected"
        } else {
            "approved"
        }
        .into();
        let question = item["question"].clone();
        let asks = self
            .events
            .iter()
            .filter(|event| event["payload"]["question"] == question);
        let mut runs: Vec<_> = asks
            .map(|event| text(&event["run_id"]).to_owned())
            .collect();
        runs.retain(|run| self.job(run).unwrap()["status"] == "running");
        for run in runs {
            self.log(
                "executor.input_response",
                Some(&run),
                "asker",
                json!({"question": question, "answer": answer}),
            );
            self.finish(&run, &format!("answer was {answer}"));
        }
        self.items[id].clone()
    }
}
