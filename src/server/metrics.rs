//! `GET /metrics`, in Prometheus's text format. No name or label holds any text of a user's.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::call::Call;
use super::request::Query;
use super::response::Output;
use crate::model::Result;
use crate::source::wire::Nothing;
use crate::store::Tx;
use crate::store::team::DECISION_BUCKETS;

const HISTOGRAM: &str = "holdpoint_time_to_decision_seconds";

pub struct Metrics(String);

pub async fn metrics(call: Call, _: Query<Nothing>) -> Result<Metrics> {
    call.source
        .run_blocking(|engine, _| {
            let undelivered = engine.undelivered_notifications()?;
            engine.store.read(|tx| read(tx, undelivered))
        })
        .await
}

fn read(tx: &Tx, undelivered: i64) -> Result<Metrics> {
    let (waiting, oldest) = tx.unanswered_gates()?;
    let age = oldest.map_or(0.0, |opened| tx.now.since(opened).as_secs_f64());
    let gauges = [
        (
            "gates_waiting",
            waiting as f64,
            "Gates that wait for an answer. Timers do not count.",
        ),
        (
            "oldest_gate_age_seconds",
            age,
            "How long the oldest of them has waited.",
        ),
        (
            "runs_in_attention",
            tx.attention_count()? as f64,
            "Runs that cannot move, and failures that nobody has dealt with.",
        ),
        (
            "notifications_undelivered",
            undelivered as f64,
            "Notifications that have yet to reach their target.",
        ),
    ];
    let mut text = String::new();
    for (name, value, help) in gauges {
        let name = format!("holdpoint_{name}");
        text += &format!("# HELP {name} {help}\n# TYPE {name} gauge\n{name} {value}\n");
    }
    Ok(Metrics(text + &histogram(tx)?))
}

fn histogram(tx: &Tx) -> Result<String> {
    let help = "From a gate's opening until people had approved or rejected it.";
    let mut text = format!("# HELP {HISTOGRAM} {help}\n# TYPE {HISTOGRAM} histogram\n");
    let mut count = 0;
    let mut millis = 0;
    for bucket in DECISION_BUCKETS {
        let times = tx.decision_times(bucket)?;
        count += times.count;
        millis += times.millis;
        let bound = if bucket == i64::MAX {
            "+Inf".into()
        } else {
            bucket.to_string()
        };
        text += &format!("{HISTOGRAM}_bucket{{le=\"{bound}\"}} {count}\n");
    }
    let seconds = millis as f64 / 1_000.0;
    Ok(text + &format!("{HISTOGRAM}_sum {seconds}\n{HISTOGRAM}_count {count}\n"))
}

impl Output for Metrics {
    async fn send(self) -> Result<Response> {
        let content_type = [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )];
        Ok((content_type, self.0).into_response())
    }

    fn describe(_: &mut SchemaGenerator, operation: &mut Value) {
        operation["responses"]["200"]["content"] = json!({"text/plain": {}});
    }
}
