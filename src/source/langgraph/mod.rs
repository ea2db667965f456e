//! A LangGraph server. A thread is a run; each of its interrupts, or a static breakpoint, is a gate.

mod act;
mod api;
mod question;
mod snapshot;
mod trace;
mod transcript;
mod view;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use self::api::{Api, MOST_THREADS, Thread, is_thread_id, starts_thread_id};
use self::snapshot::{CANCELLED, Snapshot, is_gate_id, thread_of};
use self::view::View;
use super::http::{Http, found};
use super::{About, Changes, Content, RunPage, RunQuery, Source, listing};
use crate::config::SourceSpec;
use crate::model::{
    Action, Batch, Code, Gate, GateId, Refusal, Result, Run, RunId, RunStatus, TraceEntry, Who,
    digest,
};

const AT_ONCE: usize = 8;
/// How much of a gate's own part a prefix needs, to tell it from the thread's earlier gates.
const SPECIFIC_DIGITS: usize = 6;
const FIRST_POLL: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_secs(1);

struct LangGraph {
    name: String,
    user: String,
    api: Api,
    /// What lists last learned of each thread, without its values, and the thread's version then.
    known: Mutex<HashMap<String, (jiff::Timestamp, View)>>,
}

pub fn connect(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    spec.allow_options(&["token_header"])?;
    let header = spec
        .options
        .get("token_header")
        .map_or("x-api-key".into(), |header| header.to_lowercase());
    if reqwest::header::HeaderName::try_from(&header).is_err() {
        let message = format!(
            "source {}: token_header must be the name of a header",
            spec.name
        );
        return Err(Refusal::new(
            Code::InvalidConfig,
            message,
            "Use x-api-key, or authorization for a bearer token.",
        ));
    }
    let mut http = Http::new(spec);
    http.token_header = Some(header).filter(|header| header != "authorization");
    Ok(Arc::new(LangGraph {
        name: spec.name.clone(),
        user: who.name.clone(),
        api: Api(http),
        known: Mutex::default(),
    }))
}

impl LangGraph {
    async fn look(&self, thread: &str) -> Result<(Snapshot, View)> {
        let snapshot = Snapshot::of(&self.api, thread).await?;
        let view = View::new(&self.name, &snapshot);
        Ok((snapshot, view))
    }

    /// A row's interrupts cannot be trusted, so its state is read: when `brief`, once for each change to it.
    async fn view(&self, thread: Thread, brief: bool) -> Result<Option<View>> {
        if brief
            && thread.status == "idle"
            && !may_wait(&thread)
            && thread.metadata[CANCELLED].is_null()
        {
            let run = view::outline(&self.name, &thread);
            // The server names the graph when the first run starts.
            if !run.workflow.is_empty() {
                return Ok(Some(View {
                    run,
                    gates: Vec::new(),
                    fresh: false,
                }));
            }
        }
        if let Some((version, view)) = self.known.lock().await.get(&thread.thread_id)
            && (brief && *version == thread.updated_at && thread.status != "busy")
        {
            return Ok(Some(view.clone()));
        }
        // It may have been deleted since it was listed.
        let Some(snapshot) = found(Snapshot::read(&self.api, thread).await)? else {
            return Ok(None);
        };
        let mut view = View::new(&self.name, &snapshot);
        if brief && !snapshot.busy() && snapshot.unreadable.is_none() {
            view.run.output = Value::Null;
            self.known.lock().await.insert(
                snapshot.thread.thread_id,
                (snapshot.thread.updated_at, view.clone()),
            );
        }
        Ok(Some(view))
    }

    async fn views(&self, threads: Vec<Thread>, brief: bool) -> Result<Vec<View>> {
        let views = stream::iter(threads)
            .map(|thread| self.view(thread, brief))
            .buffered(AT_ONCE);
        Ok(views
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Every thread with one of these statuses, and the idle ones that may still have a gate.
    async fn unfinished(&self, statuses: &[&str]) -> Result<Vec<Thread>> {
        let mut threads = Vec::new();
        for status in statuses {
            threads.extend(self.api.search_all(json!({"status": status})).await?);
        }
        // Finished threads are idle too, and there is no end to those.
        let (idle, _) = self
            .api
            .search(
                json!({"status": "idle", "sort_by": "updated_at"}),
                0,
                MOST_THREADS,
            )
            .await?;
        threads.extend(idle.into_iter().filter(may_wait));
        let mut seen = HashSet::new();
        threads.retain(|thread| seen.insert(thread.thread_id.clone()));
        Ok(threads)
    }

    /// Any write moves a thread to the top of this order, and deleting one changes the count.
    async fn fingerprint(&self) -> Result<String> {
        let (newest, _) = self
            .api
            .search(json!({"sort_by": "updated_at"}), 0, 5)
            .await?;
        let newest: Vec<_> = newest
            .iter()
            .map(|thread| (&thread.thread_id, &thread.status, thread.updated_at))
            .collect();
        Ok(digest(json!([newest, self.api.count().await?]).to_string()))
    }
}

/// Cancelling an answer that is still queued leaves the thread idle, with its gate open.
fn may_wait(thread: &Thread) -> bool {
    thread.hinted_interrupts().next().is_some()
}

#[async_trait]
impl Source for LangGraph {
    fn name(&self) -> &str {
        &self.name
    }

    async fn about(&self) -> Result<About> {
        let info: Value = self.api.get(&["info"], &[]).await?;
        // /info answers without a token, so it says nothing of ours.
        self.api.count().await?;
        let version = info["version"].as_str().map(String::from);
        Ok(About {
            kind: "langgraph".into(),
            version,
            user: Some(self.user.clone()),
            warning: None,
        })
    }

    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>> {
        // A refused answer leaves the thread in error, with its gate open.
        let threads = self.unfinished(&["interrupted", "error"]).await?;
        let listed: HashSet<_> = threads.iter().map(|thread| &thread.thread_id).collect();
        self.known
            .lock()
            .await
            .retain(|id, (_, view)| listed.contains(id) || view.run.status == RunStatus::Cancelled);
        let views = self.views(threads, true).await?;
        Ok(listing::inbox(
            views.into_iter().flat_map(|view| view.gates).collect(),
            limit,
        ))
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        let looked = found(self.look(thread_of(&id.0)).await)?;
        looked
            .ok_or_else(|| Refusal::no_gate(id))?
            .1
            .pending(id)
            .cloned()
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        let now = crate::model::Time::now();
        let admitted = |views: Vec<View>| -> Vec<Run> {
            views
                .into_iter()
                .map(|view| view.run)
                .filter(|run| query.admits(run, &run.words(), now))
                .collect()
        };
        let statuses: &[&str] = match query.status.or(query.filter.status()) {
            Some(RunStatus::Running) => &["busy"],
            Some(RunStatus::Failed) => &["error"],
            status if query.attention || status == Some(RunStatus::Waiting) => {
                &["interrupted", "error", "busy"]
            }
            _ => &[],
        };
        if !statuses.is_empty() {
            let runs = admitted(
                self.views(self.unfinished(statuses).await?, query.brief)
                    .await?,
            );
            let mut runs = listing::newest_first(runs, query.after.as_deref(), |run| {
                (run.started_at, &run.run_id)
            });
            let more = runs.len() > query.limit;
            runs.truncate(query.limit);
            let next = runs
                .last()
                .filter(|_| more)
                .map(|run| listing::cursor(run.started_at, &run.run_id));
            return Ok(RunPage { runs, next });
        }
        let mut search = json!({"sort_by": "created_at", "sort_order": "desc"});
        if let Some(parent) = &query.parent {
            search["metadata"] = json!({"parent_job_id": parent});
        }
        let mut offset: usize = query
            .after
            .as_deref()
            .and_then(|after| after.parse().ok())
            .unwrap_or(0);
        let mut first_before = None;
        loop {
            let (threads, more) = self
                .api
                .search(search.clone(), offset, query.limit.clamp(1, MOST_THREADS))
                .await?;
            let first = threads.first().map(|thread| thread.thread_id.clone());
            offset = offset.saturating_add(threads.len());
            let runs = admitted(self.views(threads, query.brief).await?);
            if !runs.is_empty() || !more || first == first_before {
                return Ok(RunPage {
                    next: (more && !runs.is_empty()).then(|| offset.to_string()),
                    runs,
                });
            }
            first_before = first;
        }
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        Ok(self.look(&id.0).await?.1.run)
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        let thread = thread_of(prefix);
        let views = if is_gate_id(prefix) {
            return Ok(Vec::from_iter(
                found(self.api.thread(thread).await)?.map(|_| GateId(prefix.into())),
            ));
        } else if is_thread_id(thread) {
            Vec::from_iter(found(self.look(thread).await)?.map(|(_, view)| view))
        } else if starts_thread_id(prefix) {
            let mut threads = self.api.search_all(json!({})).await?;
            threads.retain(|thread| thread.thread_id.starts_with(prefix));
            if threads.len() > 1 {
                return Ok(listing::matching(
                    prefix,
                    threads.into_iter().map(|thread| thread.thread_id),
                )
                .into_iter()
                .map(GateId)
                .collect());
            }
            self.views(threads, true).await?
        } else {
            Vec::new()
        };
        // A prefix that named an earlier gate must not come to name this one.
        let specific = prefix.len() > thread.len() + SPECIFIC_DIGITS;
        if !specific && views.iter().any(|view| !view.fresh) {
            return Ok(Vec::new());
        }
        let gates = views.into_iter().flat_map(|view| view.gates);
        Ok(listing::matching(prefix, gates.map(|gate| gate.gate_id.0))
            .into_iter()
            .map(GateId)
            .collect())
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        let threads = match () {
            () if is_thread_id(prefix) => Vec::from_iter(found(self.api.thread(prefix).await)?),
            () if starts_thread_id(prefix) => self.api.search_all(json!({})).await?,
            () => Vec::new(),
        };
        Ok(
            listing::matching(prefix, threads.into_iter().map(|thread| thread.thread_id))
                .into_iter()
                .map(RunId)
                .collect(),
        )
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let entries = trace::entries(&self.api, &run.0).await?;
        Ok(entries
            .into_iter()
            .filter(|entry| entry.index >= start)
            .take(limit)
            .collect())
    }

    async fn transcript(
        &self,
        run: &RunId,
        after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        tokio::select! {
            sent = transcript::send(&self.api, &run.0, after, follow, &out) => sent,
            () = out.closed() => Ok(()),
        }
    }

    async fn artifact(&self, _reference: &str) -> Result<Content> {
        Err(Refusal::not_offered("LangGraph keeps no artifacts"))
    }

    async fn act(&self, action: Action) -> Result<Run> {
        self.apply(action).await
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        let mut pause = if cursor.is_some() {
            FIRST_POLL
        } else {
            Duration::ZERO
        };
        loop {
            tokio::time::sleep(std::mem::replace(&mut pause, POLL)).await;
            let now = self.fingerprint().await?;
            if cursor != Some(&now) {
                return Ok(Changes {
                    cursor: now,
                    ..Changes::default()
                });
            }
        }
    }
}
