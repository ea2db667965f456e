//! The real Airflow, called directly as its admin. The benchmarks use this too.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::net::{CLIENT, RealEngine, send};
use crate::support::text;

pub struct RealAirflow {
    pub engine: RealEngine,
    pub token: String,
}

impl RealAirflow {
    pub fn start() -> Self {
        let is_healthy = |engine: &RealEngine| {
            let health = send(CLIENT.get(format!("{}/api/v2/monitor/health", engine.url)));
            health.is_ok_and(|(_, health)| health["scheduler"]["status"] == "healthy")
        };
        let engine = RealEngine::start("airflow", &[], is_healthy);
        let sign_in = CLIENT.post(format!("{}/auth/token", engine.url));
        let (_, reply) =
            send(sign_in.json(&json!({"username": "ana", "password": "ana-test"}))).unwrap();
        Self {
            engine,
            token: text(&reply["access_token"]).into(),
        }
    }

    pub fn call(&self, method: Method, path: &str, body: &Value) -> Value {
        let request = CLIENT
            .request(method, format!("{}/api/v2/{path}", self.engine.url))
            .bearer_auth(&self.token);
        let (status, reply) = send(if body.is_null() {
            request
        } else {
            request.json(body)
        })
        .unwrap();
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    pub fn get(&self, path: &str) -> Value {
        self.call(Method::GET, path, &Value::Null)
    }

    /// Returns the run's id in holdpoint.
    pub fn trigger(&self, dag: &str, conf: &Value) -> String {
        let run = self.call(
            Method::POST,
            &format!("dags/{dag}/dagRuns"),
            &json!({"logical_date": null, "conf": conf}),
        );
        format!("{dag}@{}", text(&run["dag_run_id"]))
    }
}
