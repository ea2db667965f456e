//! Reads one execution, with the source's settings.

use std::time::Duration;

use serde_json::Value;

use super::api::{Api, Description};
use super::history::{Event, History};
use super::ids::Execution;
use super::payload;
use super::view::{TASK_FAILING, Trouble, View};
use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, Run, Who, text, time};
use crate::outside::http::Http;
use crate::outside::json::Lenient;

pub struct Reader {
    pub api: Api,
    pub user: String,
    /// How long work may lie unclaimed before we say that there is no worker.
    pub worker_wait: Duration,
}

impl Reader {
    pub fn new(spec: &SourceSpec, who: &Who) -> Result<Self> {
        let option = |name, default| spec.options.get(name).map_or(default, String::as_str);
        let worker_wait = time::parse_duration(option("worker_wait", "20s")).map_err(|why| {
            let message = format!("source {}: worker_wait: {why}", spec.name);
            Refusal::new(Code::InvalidConfig, message, "Correct the source.")
        })?;
        let http = Http::new(spec);
        let namespace = option("namespace", "default").into();
        Ok(Self {
            api: Api { http, namespace },
            user: who.name.clone(),
            worker_wait: worker_wait.clamp(Duration::from_secs(1), Duration::from_hours(24)),
        })
    }

    pub fn view(&self, description: &Description) -> View<'_> {
        View::new(description, &self.user, self.worker_wait)
    }

    pub fn history<'a>(&'a self, execution: &'a Execution) -> History<'a> {
        let api = &self.api;
        History { api, execution }
    }

    /// A description is always current. A list lags behind writes.
    pub async fn describe(&self, execution: &Execution) -> Result<View<'_>> {
        Ok(self.view(&self.api.describe(execution).await?))
    }

    /// Adds what only the history has: the params, the result, and why the workflow's code fails.
    pub async fn whole_run(&self, execution: &Execution) -> Result<Run> {
        let view = self.describe(execution).await?;
        let task_is_failing = matches!(view.trouble, Some(Trouble::TaskFailing));
        let mut run = view.into_run();
        if !execution.addressable() {
            return Ok(run);
        }
        let history = self.history(execution);
        run.params = decoded("input", &history.start().await?["input"], &mut run.notes).into();
        if run.status.finished()
            && let Some(end) = history.end().await?
        {
            run.output = decoded("result", &end["result"], &mut run.notes).into();
            run.error = end["failure"]["message"].string().or(run.error);
        }
        if task_is_failing
            && let Some(attention) = &mut run.attention
            && let Some(failure) = history.find_last(task_failure).await?
        {
            attention.detail = format!("{TASK_FAILING}: {}", text::truncate(&failure, 300));
        }
        Ok(run)
    }

    /// A reference is `RUN:KEY`. Once its gate has left the memo, the history still has it.
    pub async fn artifact(&self, reference: &str) -> Result<Vec<u8>> {
        let message = format!("there is no artifact `{reference}`");
        let hint = "`holdpoint gate GATE` lists a gate's artifacts.";
        let missing = Refusal::new(Code::NotFound, message, hint);
        let Some((execution, Some(key))) = Execution::parse(reference) else {
            return Err(missing);
        };
        if let Some(content) = self.describe(&execution).await?.memo.artifact(key) {
            return Ok(content);
        }
        let published = |event: &Event| event.memo()?.artifact(key);
        let content = self.history(&execution).find_last(published).await?;
        content.ok_or(missing)
    }
}

/// Null, with a note, if the payloads cannot be read.
fn decoded(what: &str, payloads: &Value, notes: &mut Vec<String>) -> Value {
    let value = payload::arguments(payloads);
    if value.is_none() {
        notes.push(format!("Its {what} is encrypted, or not JSON."));
    }
    value.unwrap_or_default()
}

fn task_failure(event: &Event) -> Option<String> {
    if event.kind() != "WORKFLOW_TASK_FAILED" {
        return None;
    }
    let attributes = event.attributes();
    let message = attributes["failure"]["message"].string();
    message.or(attributes["cause"].string())
}
