//! Self-hosted Temporal, over its HTTP API. A workflow execution is a run, and publishes its gates in its memo.

mod act;
mod api;
mod changes;
mod history;
mod ids;
mod lists;
mod memo;
mod payload;
mod view;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use self::api::{Api, GATES_ATTRIBUTE, Info, attributes, event_type};
use self::changes::Watched;
use self::history::Timeline;
use self::ids::Key;
use self::memo::Memo;
use self::view::{FAILING, View};
use super::http::{Http, found};
use super::{About, Changes, Content, RunPage, RunQuery, Source, listing};
use crate::config::SourceSpec;
use crate::model::{
    Action, Batch, Code, Gate, GateId, Refusal, Result, Run, RunId, TraceEntry, Who, digest, text,
    time,
};

const RUNNING: &str = "ExecutionStatus='Running'";
const WORKER_WAIT: Duration = Duration::from_secs(20);

struct Temporal {
    api: Api,
    user: String,
    /// How long work may lie unclaimed before we say that there is no worker.
    worker_wait: Duration,
    timeline: Mutex<Timeline>,
    watched: Mutex<Option<Watched>>,
}

pub fn connect(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    spec.allow_options(&["namespace", "worker_wait"])?;
    let worker_wait = spec
        .options
        .get("worker_wait")
        .map_or(Ok(WORKER_WAIT), |wait| time::parse_duration(wait));
    let worker_wait = worker_wait.map_err(|why| {
        Refusal::new(
            Code::InvalidConfig,
            format!("source {}: worker_wait: {why}", spec.name),
            "Correct the source.",
        )
    })?;
    let namespace = spec
        .options
        .get("namespace")
        .map_or("default", String::as_str)
        .into();
    Ok(Arc::new(Temporal {
        api: Api {
            http: Http::new(spec),
            name: spec.name.clone(),
            namespace,
        },
        user: who.name.clone(),
        worker_wait: worker_wait.clamp(Duration::from_secs(1), Duration::from_secs(86_400)),
        timeline: Mutex::default(),
        watched: Mutex::default(),
    }))
}

fn run_key(id: &RunId) -> Result<Key> {
    Key::parse(&id.0)
        .filter(|(_, gate)| gate.is_none())
        .map(|(key, _)| key)
        .ok_or_else(|| Refusal::no_run(id))
}

/// Running, since a terminated run keeps its gates in its memo.
fn waiting() -> String {
    format!("{RUNNING} AND {GATES_ATTRIBUTE} IS NOT NULL")
}

impl Temporal {
    async fn view_at(&self, gate: &GateId) -> Result<View> {
        let (key, _) = Key::parse(&gate.0).ok_or_else(|| Refusal::no_gate(gate))?;
        Ok(
            self.view(
                &found(self.api.describe(&key).await)?.ok_or_else(|| Refusal::no_gate(gate))?,
            ),
        )
    }

    /// With its params, its result, and why it is stuck.
    async fn whole_run(&self, key: &Key) -> Result<Run> {
        let mut run = self.view(&self.api.describe(key).await?).into_run();
        if !key.addressable() {
            return Ok(run);
        }
        let mut opened = |what: &str, payloads: &Value| {
            payload::arguments(payloads).unwrap_or_else(|| {
                run.notes
                    .push(format!("Its {what} is encrypted, or not JSON."));
                Value::Null
            })
        };
        run.params = opened("input", &self.api.start_of(key).await?["input"]);
        if run.status.finished() {
            let close = [(
                "historyEventFilterType",
                "HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT",
            )];
            if let Some(end) = self
                .api
                .events(key, "history", &close)
                .await?
                .history
                .events
                .last()
                .map(attributes)
            {
                run.output = opened("result", &end["result"]);
                run.error = end["failure"]["message"]
                    .as_str()
                    .map(String::from)
                    .or(run.error);
            }
        }
        if let Some(attention) = run
            .attention
            .as_mut()
            .filter(|attention| attention.detail.starts_with(FAILING))
        {
            let failure = |event: &Value| {
                let about = Some(attributes(event))
                    .filter(|_| event_type(event) == "WORKFLOW_TASK_FAILED")?;
                about["failure"]["message"]
                    .as_str()
                    .or(about["cause"].as_str())
                    .map(String::from)
            };
            if let Some(failure) = self.api.latest(key, failure).await? {
                attention.detail = format!("{FAILING}: {}", text::cut(&failure, 300));
            }
        }
        Ok(run)
    }
}

#[async_trait]
impl Source for Temporal {
    fn name(&self) -> &str {
        &self.api.name
    }

    async fn about(&self) -> Result<About> {
        let http = &self.api.http;
        let system: Value = http
            .read(http.request(Method::GET, &["api", "v1", "system-info"])?)
            .await?
            .json()?;
        let known: Value = self.api.get(&["search-attributes"], &[]).await?;
        let missing = known["customAttributes"]
            .get(GATES_ATTRIBUTE)
            .is_none()
            .then(|| self.api.unregistered());
        Ok(About {
            kind: "temporal".into(),
            version: system["serverVersion"].as_str().map(String::from),
            user: Some(self.user.clone()),
            warning: missing.map(|refusal| format!("{refusal}. {}", refusal.hint)),
        })
    }

    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>> {
        let mut gates = Vec::new();
        let gather = |info: Info| {
            gates.append(&mut self.view(&info.into()).gates);
            true
        };
        self.api.each_row(&waiting(), gather).await?;
        Ok(listing::inbox(gates, limit))
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        let view = self.view_at(id).await?;
        Ok(view.gate(view.published(id)?, &self.user))
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        self.page(query).await
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        self.whole_run(&run_key(id)?).await
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        let ids = match Key::parse(prefix) {
            // Never as a prefix: once review#1 is decided, it must not lead to review#10.
            Some((key, Some(_))) => {
                Vec::from_iter(found(self.api.describe(&key).await)?.map(|_| prefix.into()))
            }
            _ => self.search(prefix, View::gates_ever).await?,
        };
        Ok(ids.into_iter().map(GateId).collect())
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        Ok(match Key::parse(prefix) {
            None => self
                .search(prefix, |view| vec![view.run.run_id.0])
                .await?
                .into_iter()
                .map(RunId)
                .collect(),
            Some((key, None)) => {
                Vec::from_iter(found(self.api.describe(&key).await)?.map(|_| key.run()))
            }
            Some(_) => Vec::new(),
        })
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        // Taken out, so that a call which fails or is dropped leaves no half-moved place behind.
        let mut timeline = std::mem::take(&mut *self.timeline.lock().await);
        let entries = timeline
            .read(&self.api, &run_key(run)?, start, limit)
            .await?;
        *self.timeline.lock().await = timeline;
        Ok(entries)
    }

    async fn transcript(
        &self,
        run: &RunId,
        after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        let key = run_key(run)?;
        tokio::select! {
            sent = self.send_transcript(&key, after, follow, &out) => sent,
            () = out.closed() => Ok(()),
        }
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        let missing = || {
            let hint = "`holdpoint gate GATE` lists a gate's artifacts.";
            Refusal::new(
                Code::NotFound,
                format!("there is no artifact `{reference}`"),
                hint,
            )
        };
        let Some((key, Some(wanted))) = Key::parse(reference) else {
            return Err(missing());
        };
        let within = |memo: &Memo| {
            let mut texts = memo
                .all()
                .flat_map(|gate| &gate.artifacts)
                .map(memo::artifact_text);
            texts
                .find(|text| digest(text)[..16] == *wanted)
                .map(|text| Content::Bytes(text.into()))
        };
        match within(&self.view(&self.api.describe(&key).await?).memo) {
            Some(content) => Ok(content),
            None => self
                .api
                .latest(&key, |event| within(&history::memo(event)?))
                .await?
                .ok_or_else(missing),
        }
    }

    async fn act(&self, action: Action) -> Result<Run> {
        let acted = self.apply(action).await;
        self.expect_change().await;
        acted
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        Ok(Changes {
            cursor: self.next_cursor(cursor).await?,
            ..Changes::default()
        })
    }
}
