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

pub fn encode(value: &Value) -> Value {
    json!({"metadata": {"encoding": BASE64_STANDARD.encode("json/plain")}, "data": BASE64_STANDARD.encode(value.to_string())})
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

    /// With no search attribute of ours, and with the usual limit on lists.
    pub fn start_plain() -> Self {
        let is_ready = |engine: &RealEngine| {
            send(CLIENT.get(api(engine, "workflow-count"))).is_ok_and(|reply| reply.0 == 200)
        };
        Self(RealEngine::start(
            "temporal",
            &[("HOLDPOINT_TEST_PLAIN", "1")],
            is_ready,
        ))
    }

    pub fn worker(&self) -> Background {
        self.python("worker.py", &[])
    }

    /// Starts one of the scripts in `tests/engines/temporal`. It writes to `SCRIPT.log` among the server's data.
    pub fn python(&self, script: &str, args: &[&str]) -> Background {
        let root = env!("CARGO_MANIFEST_DIR");
        let mut python = Command::new(self.0.cache.join("venv/bin/python"));
        python
            .args([
                "-B",
                &format!("{root}/tests/engines/temporal/{script}"),
                &self.grpc(),
            ])
            .args(args);
        python
            .env_clear()
            .env("PYTHONPATH", format!("{root}/examples/temporal"));
        let log = std::fs::File::create(self.0.data.path().join(format!("{script}.log"))).unwrap();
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
        self.begin_on(
            "holdpoint",
            workflow,
            kind,
            arguments.iter().map(encode).collect(),
        )
    }

    pub fn begin_on(&self, queue: &str, workflow: &str, kind: &str, payloads: Value) -> String {
        let body = json!({"workflowType": {"name": kind}, "taskQueue": {"name": queue}, "input": {"payloads": payloads}});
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
