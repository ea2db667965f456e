//! A wf with the habits of 0.0.1: any wrong answer fails the run for good.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::text;

type Hook = Box<dyn FnMut(&mut World, &Value) + Send>;

#[derive(Default)]
pub struct World {
    pub runs: Vec<Run>,
    /// Every call, in order.
    pub calls: Vec<Value>,
    pub store: PathBuf,
    pub source_missing: bool,
    /// Resumes are left unanswered and unapplied until this is cleared.
    pub stalled: bool,
    /// Runs before each call.
    pub hook: Option<Hook>,
    ticks: i64,
}

pub struct Run {
    pub result: Value,
    pub trace: Vec<Value>,
    /// The payload and outcome of each answer that it took.
    pub answers: Vec<Value>,
    created: i64,
    updated: i64,
}

fn interrupt(deployment: &str) -> Value {
    let named = json!({
        "type": "object", "properties": {"approver": {"type": "string"}}, "required": ["approver"],
        "additionalProperties": false,
    });
    let referring = json!({
        "type": "object", "properties": {"level": {"$ref": "#/$defs/level"}}, "required": ["level"],
        "$defs": {"level": {"type": "integer"}},
    });
    let (outcomes, schema) = match deployment {
        "open" | "parent" => (json!(["submitted"]), json!({"type": "object"})),
        "typed_state" => (json!(["approved", "rejected"]), json!({"type": "object"})),
        "triage" => (json!(["escalate", "close", "drop"]), referring),
        "lopsided" => (json!(["needs_work", "rejected"]), json!({"type": "object"})),
        _ => (json!(["approved", "rejected"]), named),
    };
    let route = json!({"node_id": "inner", "workflow_ref": {"artifact_id": "child", "version": 2}});
    json!({
        "id": "interrupt:review", "frame_id": "root", "node_id": "review", "kind": "approval",
        "payload": {"service": "billing"}, "resumable": true, "typed": true, "outcomes": outcomes,
        "route": if deployment == "parent" { route } else { Value::Null }, "resume_schema": schema,
    })
}

/// The gate of a workflow, and the payload field that it copies into state.
fn copies(artifact: &str) -> Option<(&'static str, &'static str)> {
    [
        ("open", ("review", "amount")),
        ("child", ("inner", "ticket.id")),
    ]
    .into_iter()
    .find(|(id, _)| *id == artifact)
    .map(|(_, of)| of)
}

/// A plan whose gate says nothing of its payload, while the state that it lands in is typed.
fn typed_state() -> Value {
    let tags = |reducer: Value| json!({"type": "array", "items": {"type": "string"}, "minItems": 5, "reducer": reducer});
    let targets = [
        "order.amount",
        "order.owner",
        "notes",
        "labels",
        "extra",
        "total",
    ];
    let bind = |target: &str| json!({"source": target.rsplit('.').next(), "target": format!("state.{target}")});
    json!({
        "nodes": [{"id": "review", "resume": targets.map(bind)}],
        "state_schema": {
            "properties": {
                "order": {"$ref": "#/$defs/order"},
                "notes": tags(json!("wf.std.append")),
                "labels": tags(json!({"name": "wf.std.set_union"})),
                "extra": {"type": "object", "required": ["kept"], "reducer": "wf.std.merge_object"},
                "total": {"type": "integer", "minimum": 100, "reducer": "wf.std.add"},
            },
            "$defs": {
                "order": {"properties": {
                    "amount": {"type": "integer", "minimum": 1},
                    "owner": {"type": "object", "properties": {"name": {"$ref": "#/$defs/name"}}},
                }},
                "name": {"type": "string"},
            },
        },
    })
}

fn failure(kind: &str) -> Value {
    json!({"code": 5000, "message": "failed", "data": {"code": kind, "message": "'refused'"}})
}

fn diagnostics() -> Value {
    json!([
        {"severity": "warning", "code": "schema_changed", "message": "only a warning"},
        {"severity": "error", "code": "source_missing", "message": "local.ship is gone", "repair_hint": "bind it"},
    ])
}

pub fn routes(world: Arc<Mutex<World>>) -> Router {
    let rpc = async move |Json(body): Json<Value>| {
        let calls = body
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![body.clone()]);
        world.lock().unwrap().calls.extend(calls.clone());
        while body["method"] == "workflow.runs.resume" && world.lock().unwrap().stalled {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        let mut world = world.lock().unwrap();
        // A batch's replies may come in any order.
        let replies = calls.iter().rev().map(|call| match world.call(call) {
            Ok(result) => json!({"jsonrpc": "2.0", "id": call["id"], "result": result}),
            Err(error) => json!({"jsonrpc": "2.0", "id": call["id"], "error": error}),
        });
        let mut replies: Value = replies.collect();
        Json(if body.is_array() {
            replies
        } else {
            replies[0].take()
        })
    };
    let described = async || Json(json!({"openrpc": "1.2.6", "info": {"version": "0.0.1"}}));
    Router::new()
        .route("/rpc", post(rpc))
        .route("/openrpc.json", get(described))
}

impl World {
    pub fn count(&self, method: &str) -> usize {
        self.calls
            .iter()
            .filter(|call| call["method"] == format!("workflow.{method}"))
            .count()
    }

    pub fn run(&mut self, id: &str) -> Result<&mut Run, Value> {
        let kind = if id.starts_with("run_") {
            "KeyError"
        } else {
            "ValueError"
        };
        self.runs
            .iter_mut()
            .find(|run| run.result["run_id"] == id)
            .ok_or(failure(kind))
    }

    pub fn start(&mut self, deployment: &str, input: &Value) -> Value {
        self.ticks += 1;
        let id = format!("run_{:04x}", self.ticks);
        let mut result = json!({
            "run_id": id, "deployment_id": deployment, "artifact_id": deployment, "artifact_version": 1,
            "status": "interrupted", "resume_readiness": "ready", "outcome": null, "error": null, "output": {},
            "trace_count": 1, "diagnostics": [], "next_actions": {}, "interrupt": interrupt(deployment),
        });
        if self.source_missing {
            return json!({"run_id": null, "status": "unrunnable", "diagnostics": diagnostics()});
        }
        if input["service"].is_null() {
            (result["status"], result["error"], result["interrupt"]) =
                ("failed".into(), "bad input".into(), Value::Null);
        }
        let checkpoints = self.store.join("runs").join(&id).join("checkpoints");
        std::fs::create_dir_all(&checkpoints).unwrap();
        let checkpoint = json!({"state": {"version": 1, "state": {"workflow_input": input}}});
        std::fs::write(checkpoints.join("000001.json"), checkpoint.to_string()).unwrap();
        let trace =
            vec![json!({"node_id": "review", "step_type": "interrupt", "outcome": "interrupt"})];
        let (created, updated) = (self.ticks, self.ticks);
        self.runs.push(Run {
            result: result.clone(),
            trace,
            answers: Vec::new(),
            created,
            updated,
        });
        result
    }

    /// A `loop` comes back to the same gate.
    pub fn resume(&mut self, id: &str, outcome: &str, payload: &Value) -> Result<Value, Value> {
        self.ticks += 1;
        let (now, blocked) = (self.ticks, self.source_missing);
        let Run {
            result,
            trace,
            answers,
            updated,
            ..
        } = self.run(id)?;
        if result["status"] != "interrupted" {
            return Err(failure("ValueError"));
        }
        *updated = now;
        result["resume_readiness"] = if blocked { "blocked" } else { "ready" }.into();
        result["diagnostics"] = if blocked { diagnostics() } else { json!([]) };
        let gate = &result["interrupt"];
        let artifact = gate["route"]["workflow_ref"]["artifact_id"]
            .as_str()
            .unwrap_or(text(&result["artifact_id"]));
        let fits = jsonschema::is_valid(&gate["resume_schema"], payload)
            && gate["outcomes"]
                .as_array()
                .unwrap()
                .contains(&outcome.into())
            && copies(artifact).is_none_or(|(_, path)| {
                payload
                    .pointer(&format!("/{}", path.replace('.', "/")))
                    .is_some()
            });
        if !blocked && !fits {
            (result["status"], result["error"]) =
                ("failed".into(), "the answer did not fit".into());
        } else if !blocked {
            answers.push(json!([outcome, payload]));
            trace.push(json!({"node_id": "review", "step_type": "interrupt", "outcome": outcome, "output": payload}));
            result["trace_count"] = trace.len().into();
            if result["deployment_id"] != "loop" {
                (result["status"], result["interrupt"]) = ("completed".into(), Value::Null);
                (result["outcome"], result["output"]) =
                    (outcome.replace("approved", "ok").into(), payload.clone());
            }
        }
        Ok(result.clone())
    }

    fn list(&self, status: &Value, from: usize, limit: usize) -> Value {
        let mut runs: Vec<_> = self
            .runs
            .iter()
            .filter(|run| status.is_null() || run.result["status"] == *status)
            .collect();
        runs.sort_by_key(|run| -run.updated);
        let at = |tick| {
            jiff::Timestamp::from_second(1_790_000_000 + tick)
                .unwrap()
                .to_string()
        };
        let rows = runs.iter().skip(from).take(limit).map(|Run { result, created, updated, .. }| {
            json!({
                "run_id": result["run_id"], "deployment_id": result["deployment_id"], "status": result["status"],
                "resume_readiness": result["resume_readiness"], "created_at": at(*created), "updated_at": at(*updated),
            })
        });
        let next = (from + limit < runs.len()).then(|| (from + limit).to_string());
        json!({"runs": rows.collect::<Vec<_>>(), "total": runs.len(), "next_cursor": next, "limit": limit})
    }

    fn call(&mut self, call: &Value) -> Result<Value, Value> {
        let mut hook = self.hook.take();
        hook.iter_mut().for_each(|hook| hook(self, call));
        self.hook = hook;
        let params = &call["params"];
        let (id, range) = (
            params["run_id"].as_str().unwrap_or_default(),
            &params["trace_range"],
        );
        let number =
            |value: &Value, unless| value.as_u64().map_or(unless, |number| number as usize);
        let known = [
            "run_id",
            "status",
            "cursor",
            "limit",
            "trace_range",
            "resume_payload",
            "resume_outcome",
        ];
        let known = [
            &known[..],
            &["deployment_id", "workflow_input", "artifact_id", "version"],
        ]
        .concat();
        let unknown = params
            .as_object()
            .unwrap()
            .keys()
            .any(|name| !known.contains(&name.as_str()));
        if unknown
            || number(&params["limit"], 0).max(number(&range["limit"], 0)) > 100
            || params["status"] == "running"
        {
            return Err(json!({"code": -32602, "data": {"errors": [{"msg": "invalid params"}]}}));
        }
        match text(&call["method"])
            .strip_prefix("workflow.")
            .unwrap_or_default()
        {
            "health" => Ok(json!({"status": "ok"})),
            "runs.list" => {
                let from = params["cursor"]
                    .as_str()
                    .map_or(0, |cursor| cursor.parse().unwrap());
                Ok(self.list(&params["status"], from, number(&params["limit"], 50)))
            }
            "runs.inspect" => Ok(self.run(id)?.result.clone()),
            "runs.start" => {
                Ok(self.start(text(&params["deployment_id"]), &params["workflow_input"]))
            }
            "runs.resume" => self.resume(
                id,
                params["resume_outcome"].as_str().unwrap_or("submitted"),
                &params["resume_payload"],
            ),
            "runs.trace" => {
                let entries = self.run(id)?.trace.iter().skip(number(&range["start"], 0));
                let trace: Vec<_> = entries.take(number(&range["limit"], 20)).collect();
                Ok(
                    json!({"run_id": id, "interrupt": null, "outcome": null, "output": null, "trace": trace}),
                )
            }
            "artifacts.inspect" => {
                let node = copies(text(&params["artifact_id"]));
                let nodes = Vec::from_iter(
                    node.map(|(id, path)| json!({"id": id, "resume": [{"source": path}]})),
                );
                Ok(match text(&params["artifact_id"]) {
                    "typed_state" => json!({"plan": typed_state()}),
                    _ => json!({"plan": {"nodes": nodes}}),
                })
            }
            _ => Err(json!({"code": -32601, "message": "Method not found"})),
        }
    }
}
