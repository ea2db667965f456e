//! A real Temporal server and the sample worker, for tests and the benchmark.

use std::process::{Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::support::net::{CLIENT, RealEngine, send};
use crate::support::{Background, text};

pub struct RealTemporal(pub RealEngine);

fn api(engine: &RealEngine, path: &str) -> String {
    format!("{}/api/v1/namespaces/default/{path}", engine.url)
}

impl RealTemporal {
    pub fn start() -> Self {
        Self(RealEngine::start("temporal", &[], |engine| {
            waiting(engine).is_some()
        }))
    }

    pub fn grpc(&self) -> String {
        format!("127.0.0.1:{}", self.0.port + 1)
    }

    pub fn worker(&self) -> Background {
        let root = env!("CARGO_MANIFEST_DIR");
        let mut python = Command::new(self.0.cache.join("venv/bin/python"));
        python.args([
            "-B",
            &format!("{root}/tests/engines/temporal/worker.py"),
            &self.grpc(),
        ]);
        python
            .env_clear()
            .env("PYTHONPATH", format!("{root}/examples/temporal"));
        let log = std::fs::File::create(self.0.data.path().join("worker.log")).unwrap();
        Background(Some(
            python
                .stdin(Stdio::null())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        ))
    }

    pub fn post(&self, workflow: &str, rest: &str, body: &Value) -> (u16, Value) {
        let path = format!(
            "workflows/{}{rest}",
            utf8_percent_encode(workflow, NON_ALPHANUMERIC)
        );
        send(CLIENT.post(api(&self.0, &path)).json(body)).unwrap()
    }

    /// Starts a workflow, and returns Temporal's id for the execution.
    pub fn begin(&self, workflow: &str, kind: &str, arguments: &[Value]) -> String {
        let encoding = json!({"encoding": BASE64_STANDARD.encode("json/plain")});
        let payloads: Vec<_> = arguments
            .iter()
            .map(|argument| json!({"metadata": encoding, "data": BASE64_STANDARD.encode(argument.to_string())}))
            .collect();
        let body = json!({"workflowType": {"name": kind}, "taskQueue": {"name": "holdpoint"}, "input": {"payloads": payloads}});
        text(&self.post(workflow, "", &body).1["runId"]).into()
    }
}

/// How many runs wait at a gate, once the server knows the search attribute.
pub fn waiting(engine: &RealEngine) -> Option<usize> {
    let query = [(
        "query",
        "ExecutionStatus='Running' AND HoldpointGates IS NOT NULL",
    )];
    let (status, reply) = send(CLIENT.get(api(engine, "workflow-count")).query(&query)).ok()?;
    (status == 200).then(|| {
        reply["count"]
            .as_str()
            .map_or(0, |count| count.parse().unwrap())
    })
}
