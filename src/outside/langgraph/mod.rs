//! A LangGraph server. A thread is a run. Each interrupt, or a static breakpoint, is a gate.

mod api;
mod critique;
mod lists;
mod question;
mod settings;
mod snapshot;
mod tool_review;
mod trace;
mod transcript;
mod view;
mod writes;

use async_trait::async_trait;
use serde_json::{Value, json};

use self::api::{Api, is_thread_id};
use self::lists::{Lists, ViewCache};
use self::snapshot::{Snapshot, is_gate_id, thread_of};
use self::view::View;
use self::writes::Writer;
use super::contract::{
    Choice, GateReading, Ids, OutsideEngine, PendingGates, Poll, Purpose, Rerun, RunList,
    RunReading, ServerInfo, WantedRuns,
};
use super::http::found;
use super::json::Lenient;
use super::messages::gate_is_gone;
use super::transcript::Transcript;
use crate::config::SourceSpec;
use crate::model::{GateId, Refusal, Result, Run, RunId, TraceEntry, Verb, Vote, Who, digest};

/// How many digits after the thread's id a prefix needs, to tell a gate from earlier ones.
const SPECIFIC_DIGITS: usize = 6;

pub struct LangGraph {
    api: Api,
    user: String,
    cache: ViewCache,
}

impl LangGraph {
    fn lists(&self) -> Lists<'_> {
        let Self { api, cache, .. } = self;
        Lists { api, cache }
    }

    fn writer(&self) -> Writer<'_> {
        let Self { api, user, .. } = self;
        Writer { api, user }
    }
}

#[async_trait]
impl OutsideEngine for LangGraph {
    const NAME: &str = "LangGraph";
    const UNSUPPORTED: &[(Verb, &str)] = &[
        (Verb::Extend, view::NO_DUE_TIME),
        (Verb::Repin, "LangGraph pins no files"),
        (Verb::Resolve, "LangGraph does not track effects"),
        (
            Verb::AskAgain,
            "agent profiles do not answer LangGraph's gates",
        ),
    ];

    type GateState = Snapshot;
    type RunState = Snapshot;

    fn connect(spec: &SourceSpec, who: &Who) -> Result<Self> {
        spec.allow_options(&["token_header"])?;
        Ok(Self {
            api: Api::new(spec)?,
            user: who.name.clone(),
            cache: ViewCache::default(),
        })
    }

    async fn server_info(&self) -> Result<ServerInfo> {
        let info: Value = self.api.http.get(&["info"], &[]).await?.json()?;
        // /info answers without a token, so it takes another request to test ours.
        self.api.count().await?;
        Ok(ServerInfo {
            version: info["version"].string(),
            user: Some(self.user.clone()),
            warning: None,
        })
    }

    async fn pending_gates(&self) -> Result<PendingGates> {
        Ok(self.lists().pending_gates().await?.into())
    }

    async fn read_gate(&self, id: &GateId, _: Purpose) -> Result<GateReading<Snapshot>> {
        let snapshot = found(Snapshot::read(&self.api, thread_of(&id.0)).await)?;
        let snapshot = snapshot.ok_or_else(|| Refusal::no_gate(id))?;
        let View { run, gates, .. } = View::new(&snapshot);
        let gate = gates.into_iter().find(|gate| gate.gate_id == *id);
        Ok(GateReading {
            gate: gate.ok_or_else(|| gate_is_gone(&run.run_id))?,
            barred: None,
            state: snapshot,
        })
    }

    async fn read_run(&self, id: &RunId, _: Purpose) -> Result<RunReading<Snapshot>> {
        let state = Snapshot::read(&self.api, &id.0).await?;
        let View { run, gates, .. } = View::new(&state);
        Ok(RunReading { run, gates, state })
    }

    async fn list_runs<'a>(&'a self, wanted: WantedRuns<'a>) -> Result<RunList<'a>> {
        self.lists().runs(wanted).await
    }

    async fn gate_ids(&self, prefix: &str) -> Result<Ids> {
        let thread = thread_of(prefix);
        if is_gate_id(prefix) {
            let thread = found(self.api.thread(thread).await)?;
            return Ok(thread.map_or(Ids::NONE, |_| Ids::Whole(prefix.into())));
        }
        let view = if is_thread_id(thread) {
            let snapshot = found(Snapshot::read(&self.api, thread).await)?;
            snapshot.as_ref().map(View::new)
        } else {
            let threads = self.api.threads_starting_with(prefix).await?;
            if threads.len() > 1 {
                // Their ids are enough to show that the prefix is ambiguous.
                let ids = threads.into_iter().map(|thread| thread.thread_id);
                return Ok(Ids::Candidates(ids.collect()));
            }
            self.lists().views(threads, true).await?.pop()
        };
        // A short prefix may have named an earlier gate of the thread, so it must not name this
        // one.
        let is_specific = prefix.len() > thread.len() + SPECIFIC_DIGITS;
        let view = view.filter(|view| is_specific || view.never_answered);
        let gates = view.into_iter().flat_map(|view| view.gates);
        Ok(Ids::Candidates(gates.map(|gate| gate.gate_id.0).collect()))
    }

    async fn run_ids(&self, prefix: &str) -> Result<Ids> {
        let threads = if is_thread_id(prefix) {
            Vec::from_iter(found(self.api.thread(prefix).await)?)
        } else {
            self.api.threads_starting_with(prefix).await?
        };
        let ids = threads.into_iter().map(|thread| thread.thread_id);
        Ok(Ids::Candidates(ids.collect()))
    }

    async fn trace(&self, run: &RunId, _start: u64, _limit: usize) -> Result<Vec<TraceEntry>> {
        trace::entries(&self.api, &run.0).await
    }

    async fn transcript(&self, run: &RunId, out: &Transcript) -> Result<()> {
        transcript::send(&self.api, &run.0, out).await
    }

    /// Any write moves a thread to the top of this order, and deleting one changes the count.
    async fn poll(&self, _cursor: Option<&str>) -> Result<Poll> {
        let by_change = json!({"sort_by": "updated_at"});
        let page = self.api.search(by_change, 0, 5).await?;
        let mut newest = Vec::new();
        for thread in &page.threads {
            newest.push(json!([thread.thread_id, thread.status, thread.updated_at]));
        }
        let state = json!([newest, self.api.count().await?]);
        Ok(Poll::Fingerprint(digest(state.to_string())))
    }

    async fn decide(&self, gate: GateReading<Snapshot>, choice: Choice, vote: Vote) -> Result<Run> {
        self.writer().decide(gate, choice, vote).await
    }

    async fn cancel(&self, run: RunReading<Snapshot>, comment: Option<String>) -> Result<Run> {
        self.writer().cancel(run, comment).await
    }

    async fn retry(&self, run: RunReading<Snapshot>) -> Result<Run> {
        self.writer().reopen_gate(run).await
    }

    async fn rerun(&self, parent: RunReading<Snapshot>, rerun: Rerun) -> Result<Run> {
        self.writer().rerun(parent, rerun).await
    }
}
