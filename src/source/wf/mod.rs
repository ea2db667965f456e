//! A wf server as a source.

mod act;
mod form;
mod rpc;
mod sent;
mod view;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use notify::RecursiveMode;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::form::Refusing;
use self::rpc::{PAGE, Row, Rpc, State};
use super::http::found;
use super::ledger::Ledger;
use super::watch::Watch;
use super::{About, Changes, Content, RunPage, RunQuery, Source, listing};
use crate::config::SourceSpec;
use crate::files;
use crate::model::{
    Action, Actor, Batch, Chunk, ChunkKind, Gate, GateId, Refusal, Result, Run, RunId, RunStatus,
    Time, TraceEntry, Who,
};

const POLL: Duration = Duration::from_secs(1);
const WATCHED_POLL: Duration = Duration::from_secs(10);
/// A list makes wf parse every run, so polling rests this many times as long as the last one took.
const REST: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(30);

struct Wf {
    name: String,
    rpc: Rpc,
    actor: Actor,
    refusing: Refusing,
    /// The `runs` folder of wf's store.
    runs_dir: Option<PathBuf>,
    watch: Watch,
    ledger: Ledger,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// A run is inspected again only once its row has changed.
    states: HashMap<RunId, (Row, Arc<State>)>,
    /// The list behind the last first page, for the pages after it.
    listed: Option<(Option<&'static str>, Vec<Row>)>,
    /// By workflow version and gate.
    copied: HashMap<String, Option<Vec<Vec<String>>>>,
}

#[derive(Deserialize)]
struct Traced {
    trace: Vec<Value>,
}

pub fn connect(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    spec.allow_options(&["store", "reject"])?;
    let runs_dir = spec.folder("store").map(|store| store.join("runs"));
    Ok(Arc::new(Wf {
        name: spec.name.clone(),
        rpc: Rpc::new(spec),
        actor: who.actor,
        refusing: Refusing::new(spec.options.get("reject")),
        watch: Watch::new(runs_dir.clone().map(|dir| (dir, RecursiveMode::Recursive))),
        runs_dir,
        ledger: Ledger::new(spec),
        memory: Mutex::default(),
    }))
}

impl Wf {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// At most a page of rows, each with its run result.
    async fn states(&self, rows: &[Row]) -> Result<Vec<(Row, Arc<State>)>> {
        let known = |row: &Row| {
            self.memory()
                .states
                .get(&row.run_id)
                .filter(|(known, _)| known == row)
                .cloned()
        };
        let unknown: Vec<_> = rows
            .iter()
            .filter(|row| known(row).is_none())
            .map(|row| &row.run_id)
            .collect();
        let mut fresh = if unknown.is_empty() {
            HashMap::new()
        } else {
            self.rpc.inspect_all(&unknown).await?
        };
        let states = rows.iter().filter_map(|row| {
            let Some(state) = fresh.remove(&row.run_id) else {
                return known(row);
            };
            let pair = (row.clone(), Arc::new(state));
            self.memory()
                .states
                .insert(row.run_id.clone(), pair.clone());
            Some(pair)
        });
        Ok(states.collect())
    }

    /// The run's row, for its times.
    async fn row(&self, id: &RunId, state: &State) -> Result<Option<Row>> {
        if let Some((row, _)) = self
            .memory()
            .states
            .get(id)
            .filter(|(_, known)| **known == *state)
        {
            return Ok(Some(row.clone()));
        }
        let status = Some(state.status.as_str())
            .filter(|status| matches!(*status, "interrupted" | "completed" | "failed"));
        Ok(self.rpc.rows(status, Some(id)).await?.remove(id))
    }

    async fn one_run(&self, id: &RunId) -> Result<Run> {
        let state = self
            .rpc
            .inspect(id)
            .await?
            .ok_or_else(|| Refusal::no_run(id))?;
        self.shown_run(id, &state, self.row(id, &state).await?.as_ref())
            .await
    }

    /// No call returns a run's input, but its first checkpoint has it.
    fn stored_input(&self, id: &RunId) -> Option<Value> {
        let plain =
            id.0.chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        let path = self
            .runs_dir
            .as_ref()
            .filter(|_| plain)?
            .join(&id.0)
            .join("checkpoints/000001.json");
        let mut checkpoint: Value = serde_json::from_str(&files::read_text(&path).ok()?).ok()?;
        let known_format = checkpoint["state"]["version"] == 1;
        checkpoint
            .pointer_mut("/state/state/workflow_input")
            .filter(|_| known_format)
            .map(Value::take)
    }
}

#[async_trait]
impl Source for Wf {
    fn name(&self) -> &str {
        &self.name
    }

    async fn about(&self) -> Result<About> {
        self.rpc
            .read::<serde_json::Map<_, _>>("health", json!({}))
            .await?;
        let missing = self.runs_dir.as_ref().filter(|dir| !dir.is_dir());
        let warning =
            missing.map(|dir| format!("there is no folder {}; check `store`", dir.display()));
        let version = self.rpc.version().await;
        Ok(About {
            kind: "wf".into(),
            version,
            user: None,
            warning: warning.or(self.watch.trouble()),
        })
    }

    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>> {
        let rows: Vec<_> = self
            .rpc
            .rows(Some("interrupted"), None)
            .await?
            .into_values()
            .collect();
        let mut gates = Vec::new();
        for page in rows.chunks(PAGE) {
            for (row, state) in self.states(page).await? {
                gates.extend(self.waiting_gate(&row.run_id, &state, Some(&row)).await?);
            }
        }
        Ok(listing::inbox(gates, limit))
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        let run = view::run_of(&id.0).ok_or_else(|| Refusal::no_gate(id))?;
        let gate = self
            .one_run(&run)
            .await?
            .gate
            .filter(|gate| gate.gate_id == *id);
        gate.map(|gate| *gate).ok_or_else(|| act::moved_on(&run))
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        let mut page = RunPage::default();
        let status = match query.status.or_else(|| query.filter.status()) {
            _ if !query.filter.admits_source(&self.name) => return Ok(page),
            _ if query.attention => Some("interrupted"),
            None => None,
            Some(RunStatus::Cancelled) => return Ok(page),
            Some(RunStatus::Running | RunStatus::Waiting) => Some("interrupted"),
            Some(RunStatus::Completed | RunStatus::Rejected) => Some("completed"),
            Some(RunStatus::Failed) => Some("failed"),
        };
        let kept = self
            .memory()
            .listed
            .clone()
            .filter(|(of, _)| query.after.is_some() && *of == status);
        let mut rows = match kept {
            Some((_, rows)) => rows,
            None => self.rpc.rows(status, None).await?.into_values().collect(),
        };
        self.memory().listed = Some((status, rows.clone()));
        rows.retain(|row| {
            query.parent.is_none() || self.ledger.get(&row.run_id).parent == query.parent
        });
        let rows = listing::newest_first(rows, query.after.as_deref(), |row| {
            (row.created_at, &row.run_id)
        });
        let (mut rest, now) = (rows.as_slice(), Time::now());
        while !rest.is_empty() && page.runs.len() < query.limit {
            let batch;
            (batch, rest) = rest.split_at(rest.len().min(PAGE).min(query.limit - page.runs.len()));
            for (row, state) in self.states(batch).await? {
                let run = self.shown_run(&row.run_id, &state, Some(&row)).await?;
                if query.admits(&run, &run.words(), now) {
                    page.runs.push(run);
                }
            }
            let last = batch.last().filter(|_| !rest.is_empty());
            page.next = last.map(|row| listing::cursor(row.created_at, &row.run_id));
        }
        Ok(page)
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        self.one_run(id).await
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        if !view::may_start_id(prefix) {
            return Ok(Vec::new());
        }
        if let Some(run) = view::run_of(prefix)
            && self.rpc.inspect(&run).await?.is_some()
        {
            return Ok(vec![GateId(prefix.into())]);
        }
        let ids = self
            .gates(None)
            .await?
            .into_iter()
            .map(|gate| gate.gate_id.0);
        Ok(listing::matching(prefix, ids)
            .into_iter()
            .map(GateId)
            .collect())
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        let whole = RunId(prefix.into());
        if self.rpc.inspect(&whole).await?.is_some() {
            return Ok(vec![whole]);
        }
        let ids = self.rpc.rows(None, None).await?.into_keys().map(|id| id.0);
        Ok(listing::matching(prefix, ids)
            .into_iter()
            .map(RunId)
            .collect())
    }

    /// Only the entries are taken from the reply, which blanks the rest of the run.
    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let mut entries = Vec::new();
        while entries.len() < limit {
            let (from, most) = (
                start.saturating_add(entries.len() as u64),
                PAGE.min(limit - entries.len()),
            );
            let params = json!({"run_id": run, "trace_range": {"start": from, "limit": most}});
            let Traced { trace } = found(self.rpc.read("runs.trace", params).await)?
                .ok_or_else(|| Refusal::no_run(run))?;
            let more = trace.len() >= most;
            entries.extend(
                (0..)
                    .zip(trace)
                    .take(most)
                    .map(|(n, data)| view::entry(from.saturating_add(n), data, &self.refusing)),
            );
            if !more {
                break;
            }
        }
        Ok(entries)
    }

    async fn transcript(
        &self,
        _run: &RunId,
        after: u64,
        _follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        if after == 0 {
            let notice = Chunk {
                seq: 1,
                block: 1,
                kind: ChunkKind::Notice,
                text: "wf keeps no transcripts.".into(),
            };
            drop(
                out.send(Batch {
                    restart: false,
                    chunks: vec![notice],
                })
                .await,
            );
        }
        Ok(())
    }

    async fn artifact(&self, _reference: &str) -> Result<Content> {
        Err(Refusal::not_offered("wf's gates have no artifacts"))
    }

    async fn act(&self, action: Action) -> Result<Run> {
        self.apply(action).await
    }

    /// The list leads with the latest change, so its first page stands for all of it.
    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        loop {
            let (writes, began) = (self.watch.writes(), Instant::now());
            let page = self.rpc.page(None, None).await?;
            let now =
                listing::fingerprint((page.total, page.runs, sent::all(&self.ledger))).to_string();
            if cursor != Some(&now) {
                return Ok(Changes {
                    cursor: now,
                    ..Changes::default()
                });
            }
            let least = if self.watch.working() {
                WATCHED_POLL
            } else {
                POLL
            };
            self.watch
                .wait(writes, (began.elapsed() * REST).clamp(least, LONGEST_REST))
                .await;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::source::stub::Stub;

    #[tokio::test]
    async fn polling_returns_only_once_the_list_has_changed() {
        let list = |total| json!({"result": {"runs": [], "total": total}});
        let server = Stub::serve(json!({"/rpc": list(0)})).await;
        let waiting = server.wait_for_change(server.connect("wf", "")).await;
        server.next_requests(2).await;
        assert!(!waiting.is_finished());
        server.set("/rpc", list(1));
        waiting.await.unwrap();
    }
}
