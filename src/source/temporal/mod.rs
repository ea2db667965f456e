//! Self-hosted Temporal, over its HTTP API. A workflow execution is a run, and publishes its gates in its memo.

mod act;
mod api;
mod history;
mod ids;
mod memo;
mod payload;
mod view;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use self::api::{Api, GATES_ATTRIBUTE, Info, PROBLEMS_ATTRIBUTE, Tokens, attributes, event_type};
use self::history::Timeline;
use self::ids::Key;
use self::memo::Memo;
use self::view::{FAILING, View};
use super::http::{Http, found};
use super::{About, Changes, Content, RunPage, RunQuery, Source, listing};
use crate::config::SourceSpec;
use crate::model::{
    Action, Batch, Code, Gate, GateId, Refusal, Result, Run, RunId, RunStatus, Time, TraceEntry, Who, digest, text,
    time,
};

const RUNNING: &str = "ExecutionStatus='Running'";
const WORKER_WAIT: Duration = Duration::from_secs(20);
const AT_ONCE: usize = 8;
const MOST_MATCHES: usize = 100;
const FIRST_POLL: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_secs(1);
/// A vote changes no count, so the gates are also listed this often, plus a little for each of them.
const RELIST: Duration = Duration::from_secs(2);
const RELIST_PER_GATE: Duration = Duration::from_millis(15);

struct Temporal {
    api: Api,
    user: String,
    /// How long work may lie unclaimed before we say that there is no worker.
    worker_wait: Duration,
    timeline: Mutex<Timeline>,
    watched: Mutex<Option<Watched>>,
}

/// What `changes` last saw.
#[derive(Clone)]
struct Watched {
    counts: String,
    cursor: String,
    until: Instant,
}

pub fn connect(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    spec.allow_options(&["namespace", "worker_wait"])?;
    let worker_wait = spec.options.get("worker_wait").map_or(Ok(WORKER_WAIT), |wait| time::parse_duration(wait));
    let worker_wait = worker_wait.map_err(|why| {
        Refusal::new(Code::InvalidConfig, format!("source {}: worker_wait: {why}", spec.name), "Correct the source.")
    })?;
    let namespace = spec.options.get("namespace").map_or("default", String::as_str).into();
    Ok(Arc::new(Temporal {
        api: Api { http: Http::new(spec), name: spec.name.clone(), namespace },
        user: who.name.clone(),
        worker_wait: worker_wait.clamp(Duration::from_secs(1), Duration::from_secs(86_400)),
        timeline: Mutex::default(),
        watched: Mutex::default(),
    }))
}

fn run_key(id: &RunId) -> Result<Key> {
    Key::parse(&id.0).filter(|(_, gate)| gate.is_none()).map(|(key, _)| key).ok_or_else(|| Refusal::no_run(id))
}

/// Running, since a terminated run keeps its gates in its memo.
fn waiting() -> String {
    format!("{RUNNING} AND {GATES_ATTRIBUTE} IS NOT NULL")
}

impl Temporal {
    async fn view_at(&self, gate: &GateId) -> Result<View> {
        let (key, _) = Key::parse(&gate.0).ok_or_else(|| Refusal::no_gate(gate))?;
        Ok(self.view(&found(self.api.describe(&key).await)?.ok_or_else(|| Refusal::no_gate(gate))?))
    }

    /// With its params, its result, and why it is stuck.
    async fn whole_run(&self, key: &Key) -> Result<Run> {
        let mut run = self.view(&self.api.describe(key).await?).into_run();
        if !key.addressable() {
            return Ok(run);
        }
        let mut opened = |what: &str, payloads: &Value| {
            payload::arguments(payloads).unwrap_or_else(|| {
                run.notes.push(format!("Its {what} is encrypted, or not JSON."));
                Value::Null
            })
        };
        run.params = opened("input", &self.api.start_of(key).await?["input"]);
        if run.status.finished() {
            let close = [("historyEventFilterType", "HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT")];
            if let Some(end) = self.api.events(key, "history", &close).await?.history.events.last().map(attributes) {
                run.output = opened("result", &end["result"]);
                run.error = end["failure"]["message"].as_str().map(String::from).or(run.error);
            }
        }
        if let Some(attention) = run.attention.as_mut().filter(|attention| attention.detail.starts_with(FAILING)) {
            let failure = |event: &Value| {
                let about = Some(attributes(event)).filter(|_| event_type(event) == "WORKFLOW_TASK_FAILED")?;
                about["failure"]["message"].as_str().or(about["cause"].as_str()).map(String::from)
            };
            if let Some(failure) = self.api.latest(key, failure).await? {
                attention.detail = format!("{FAILING}: {}", text::cut(&failure, 300));
            }
        }
        Ok(run)
    }

    async fn listed_run(&self, info: Info, brief: bool) -> Result<Option<Run>> {
        if brief { Ok(Some(self.view(&info.into()).into_run())) } else { found(self.whole_run(&info.execution).await) }
    }

    /// A condition that admits at least what `query` does.
    async fn condition(&self, query: &RunQuery) -> Result<String> {
        let mut conditions = Vec::new();
        conditions.extend(query.status.or(query.filter.status()).map(|status| match status {
            RunStatus::Running | RunStatus::Waiting => RUNNING.to_owned(),
            RunStatus::Completed | RunStatus::Rejected => "ExecutionStatus IN ('Completed','ContinuedAsNew')".into(),
            RunStatus::Cancelled => "ExecutionStatus IN ('Canceled','Terminated')".into(),
            RunStatus::Failed => "ExecutionStatus IN ('Failed','TimedOut')".into(),
        }));
        if let Some(parent) = &query.parent {
            conditions.push(ids::starts_with(&run_key(parent)?.rerun_prefix()));
        }
        if query.attention {
            // Asking for an attribute that the server lacks is an error.
            let known: Value = self.api.get(&["search-attributes"], &[]).await?;
            let has =
                |name: &&str| ["customAttributes", "systemAttributes"].iter().any(|set| known[set].get(name).is_some());
            let set: Vec<_> = [PROBLEMS_ATTRIBUTE, GATES_ATTRIBUTE]
                .into_iter()
                .filter(has)
                .map(|name| format!("{name} IS NOT NULL"))
                .collect();
            conditions.push(RUNNING.into());
            conditions.extend((!set.is_empty()).then(|| format!("({})", set.join(" OR "))));
        }
        Ok(conditions.join(" AND "))
    }

    /// The ids that start with `prefix`. A whole workflow id stands for that workflow alone.
    async fn search(&self, prefix: &str, only: Option<String>, ids: fn(View) -> Vec<String>) -> Result<Vec<String>> {
        let query =
            only.map(|only| only + " AND ").unwrap_or_default() + &ids::starts_with(&ids::workflow_part(prefix));
        let mut found = Vec::new();
        let gather = |info: Info| {
            found.extend(ids(self.view(&info.into())).into_iter().filter(|id| id.starts_with(prefix)));
            found.len() < MOST_MATCHES
        };
        self.api.each_row(&query, gather).await?;
        let whole = format!("{prefix}@");
        if found.iter().any(|id| id.starts_with(&whole)) {
            found.retain(|id| id.starts_with(&whole));
        }
        Ok(listing::matching(prefix, found))
    }

    async fn cursor(&self) -> Result<String> {
        let count = async |query: &str| self.api.get::<Value>(&["workflow-count"], &[("query", query)]).await;
        let by_status = count("GROUP BY ExecutionStatus").await?;
        let mut groups: Vec<_> = by_status["groups"].as_array().into_iter().flatten().map(Value::to_string).collect();
        groups.sort();
        let counts = json!([groups, count(&waiting()).await?["count"]]).to_string();
        let watched = self.watched.lock().await.clone();
        if let Some(watched) = watched.filter(|watched| watched.counts == counts && Instant::now() < watched.until) {
            return Ok(watched.cursor);
        }
        let mut rows = Vec::new();
        let gather = |info: Info| {
            let view = self.view(&info.into());
            rows.extend(view.run.attention.map(|_| view.run.run_id.0));
            rows.extend(view.gates.iter().map(|gate| json!(gate.row()).to_string()));
            true
        };
        self.api.each_row(&self.condition(&RunQuery { attention: true, ..RunQuery::default() }).await?, gather).await?;
        rows.sort();
        let until = Instant::now() + RELIST + RELIST_PER_GATE * rows.len().min(4_000) as u32;
        let cursor = digest(json!([counts, rows]).to_string());
        *self.watched.lock().await = Some(Watched { counts, cursor: cursor.clone(), until });
        Ok(cursor)
    }
}

#[async_trait]
impl Source for Temporal {
    fn name(&self) -> &str {
        &self.api.name
    }

    async fn about(&self) -> Result<About> {
        let http = &self.api.http;
        let system: Value = http.read(http.request(Method::GET, &["api", "v1", "system-info"])?).await?.json()?;
        let known: Value = self.api.get(&["search-attributes"], &[]).await?;
        let missing = known["customAttributes"].get(GATES_ATTRIBUTE).is_none().then(|| self.api.unregistered());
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
        if query.parent.as_ref().is_some_and(|parent| run_key(parent).is_err()) {
            return Ok(RunPage::default());
        }
        let (condition, now) = (self.condition(query).await?, Time::now());
        let (mut token, mut used) = (query.after.clone().unwrap_or_default(), Tokens::default());
        loop {
            let mut page = self.api.rows(&condition, query.limit, &token).await?;
            token = page.next_page_token;
            if query.attention {
                // Or else every waiting run would be read in full, only to be dropped.
                let described = std::mem::take(&mut page.executions).into_iter().map(api::Description::from);
                let troubled = described.filter(|described| self.view(described).run.attention.is_some());
                page.executions = troubled.map(|described| described.info).collect();
            }
            let listed = stream::iter(page.executions).map(|info| self.listed_run(info, query.brief)).buffered(AT_ONCE);
            let listed: Vec<_> = listed.try_collect().await?;
            let mut runs: Vec<_> =
                listed.into_iter().flatten().filter(|run| query.admits(run, &run.words(), now)).collect();
            if !runs.is_empty() || token.is_empty() {
                runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
                return Ok(RunPage { runs, next: Some(token).filter(|token| !token.is_empty()) });
            }
            used.check(&self.api, &token)?;
        }
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        self.whole_run(&run_key(id)?).await
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        let open = |view: View| view.gates.into_iter().map(|gate| gate.gate_id.0).collect::<Vec<_>>();
        let ids = match Key::parse(prefix) {
            None => self.search(prefix, Some(waiting()), open).await?,
            Some((key, gate)) => match found(self.api.describe(&key).await)? {
                None => Vec::new(),
                // Never as a prefix: once review#1 is decided, it must not lead to review#10.
                Some(_) if gate.is_some_and(|gate| !gate.is_empty()) => vec![prefix.into()],
                Some(described) => open(self.view(&described)),
            },
        };
        Ok(ids.into_iter().map(GateId).collect())
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        Ok(match Key::parse(prefix) {
            None => self.search(prefix, None, |view| vec![view.run.run_id.0]).await?.into_iter().map(RunId).collect(),
            Some((key, None)) => Vec::from_iter(found(self.api.describe(&key).await)?.map(|_| key.run())),
            Some(_) => Vec::new(),
        })
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        // Taken out, so that a call which fails or is dropped leaves no half-moved place behind.
        let mut timeline = std::mem::take(&mut *self.timeline.lock().await);
        let entries = timeline.read(&self.api, &run_key(run)?, start, limit).await?;
        *self.timeline.lock().await = timeline;
        Ok(entries)
    }

    async fn transcript(&self, run: &RunId, after: u64, follow: bool, out: mpsc::Sender<Batch>) -> Result<()> {
        let key = run_key(run)?;
        tokio::select! {
            sent = self.send_transcript(&key, after, follow, &out) => sent,
            () = out.closed() => Ok(()),
        }
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        let missing = || {
            let hint = "`holdpoint gate GATE` lists a gate's artifacts.";
            Refusal::new(Code::NotFound, format!("there is no artifact `{reference}`"), hint)
        };
        let Some((key, Some(wanted))) = Key::parse(reference) else { return Err(missing()) };
        let within = |memo: &Memo| {
            let mut texts = memo.all().flat_map(|gate| &gate.artifacts).map(memo::artifact_text);
            texts.find(|text| digest(text)[..16] == *wanted).map(|text| Content::Bytes(text.into()))
        };
        match within(&self.view(&self.api.describe(&key).await?).memo) {
            Some(content) => Ok(content),
            None => self.api.latest(&key, |event| within(&history::memo(event)?)).await?.ok_or_else(missing),
        }
    }

    async fn act(&self, action: Action) -> Result<Run> {
        let acted = self.apply(action).await;
        if let Some(watched) = self.watched.lock().await.as_mut() {
            // Lists lag a little behind a write.
            watched.until = watched.until.min(Instant::now() + FIRST_POLL);
        }
        acted
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        let mut pause = if cursor.is_some() { FIRST_POLL } else { Duration::ZERO };
        loop {
            tokio::time::sleep(std::mem::replace(&mut pause, POLL)).await;
            let now = self.cursor().await?;
            if cursor != Some(&now) {
                return Ok(Changes { cursor: now, ..Changes::default() });
            }
        }
    }
}
