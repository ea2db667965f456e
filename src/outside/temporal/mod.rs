//! Self-hosted Temporal, over its HTTP API. A workflow execution is a run. It publishes its gates
//! in its memo, by the convention in `memo.rs`.

mod api;
mod history;
mod ids;
mod lists;
mod memo;
mod payload;
mod polling;
mod reader;
mod trace;
mod transcript;
mod view;
mod writes;

use async_trait::async_trait;
use serde_json::Value;

use self::api::{GATES_ATTRIBUTE, Info, UNADDRESSABLE};
use self::ids::Execution;
use self::polling::Poller;
use self::reader::Reader;
use self::trace::Timeline;
use self::view::View;
use super::contract::{
    Choice, GateReading, Ids, OutsideEngine, PendingGates, Poll, Purpose, Rerun, RunList,
    RunReading, ServerInfo, WantedRuns,
};
use super::http::found;
use super::json::Lenient;
use super::messages::gate_is_gone;
use super::transcript::Transcript;
use crate::config::SourceSpec;
use crate::model::{GateId, Refusal, Result, Run, RunId, TraceEntry, Verb, Vote, Who};

pub struct Temporal {
    reader: Reader,
    poller: Poller,
    timeline: Timeline,
}

#[async_trait]
impl OutsideEngine for Temporal {
    const NAME: &str = "Temporal";
    const UNSUPPORTED: &[(Verb, &str)] = &[
        (
            Verb::Retry,
            "Temporal retries by itself, once a worker can run it",
        ),
        (Verb::Extend, view::NO_EXTEND),
        (Verb::Repin, "Temporal pins no files"),
        (Verb::Resolve, "Temporal settles its own activities"),
        (
            Verb::AskAgain,
            "agent profiles do not answer Temporal's gates",
        ),
    ];

    type GateState = writes::VoteTarget;
    type RunState = Execution;

    fn connect(spec: &SourceSpec, who: &Who) -> Result<Self> {
        spec.allow_options(&["namespace", "worker_wait"])?;
        Ok(Self {
            reader: Reader::new(spec, who)?,
            poller: Poller::default(),
            timeline: Timeline::default(),
        })
    }

    async fn server_info(&self) -> Result<ServerInfo> {
        let api = &self.reader.api;
        let system = api.http.get(&["api", "v1", "system-info"], &[]).await?;
        let system: Value = system.json()?;
        let attributes: Value = api.get(&["search-attributes"], &[]).await?;
        let gates_attribute = attributes["customAttributes"].get(GATES_ATTRIBUTE);
        let problem = gates_attribute.is_none().then(|| api.no_gates_attribute());
        Ok(ServerInfo {
            version: system["serverVersion"].string(),
            user: Some(self.reader.user.clone()),
            warning: problem.map(|refusal| format!("{refusal}. {}", refusal.hint)),
        })
    }

    async fn pending_gates(&self) -> Result<PendingGates> {
        let mut gates = Vec::new();
        let collect = |row: Info| {
            gates.extend(self.reader.view(&row.into()).gates);
            true
        };
        let condition = lists::at_a_gate();
        self.reader.api.each_row(&condition, collect).await?;
        Ok(gates.into())
    }

    async fn read_gate(&self, id: &GateId, _: Purpose) -> Result<GateReading<Self::GateState>> {
        let (execution, _) = Execution::parse(&id.0).ok_or_else(|| Refusal::no_gate(id))?;
        let view = found(self.reader.describe(&execution).await)?;
        let view = view.ok_or_else(|| Refusal::no_gate(id))?;
        let mut published = view.memo.all();
        let published = published.find(|gate| view.execution.gate_id(&gate.id) == *id);
        let published = published.ok_or_else(|| gate_is_gone(&view.run.run_id))?;
        Ok(GateReading {
            gate: view.gate(published),
            barred: view.why_no_vote(published),
            state: writes::VoteTarget {
                gate: published.id.clone(),
                execution: view.execution.clone(),
                run: view.run.clone(),
            },
        })
    }

    async fn read_run(&self, id: &RunId, purpose: Purpose) -> Result<RunReading<Execution>> {
        let state = Execution::of_run(id)?;
        if purpose == Purpose::Show {
            let run = self.reader.whole_run(&state).await?;
            let gates = Vec::new();
            return Ok(RunReading { run, gates, state });
        }
        if !state.addressable() {
            return Err(Refusal::not_offered(UNADDRESSABLE));
        }
        let view = self.reader.describe(&state).await?;
        let gates = view.memo.all().map(|gate| view.gate(gate)).collect();
        let run = view.run;
        Ok(RunReading { run, gates, state })
    }

    async fn list_runs<'a>(&'a self, wanted: WantedRuns<'a>) -> Result<RunList<'a>> {
        lists::runs(&self.reader, wanted).await
    }

    async fn gate_ids(&self, prefix: &str) -> Result<Ids> {
        // A whole id is never a prefix: once review#1 is decided, it must not lead to review#10.
        let Some((execution, Some(_))) = Execution::parse(prefix) else {
            return lists::ids(&self.reader, prefix, View::all_gate_ids).await;
        };
        let run = found(self.reader.api.describe(&execution).await)?;
        Ok(run.map_or(Ids::NONE, |_| Ids::Whole(prefix.into())))
    }

    async fn run_ids(&self, prefix: &str) -> Result<Ids> {
        match Execution::parse(prefix) {
            None => lists::ids(&self.reader, prefix, |view| vec![view.run.run_id.0]).await,
            Some((_, Some(_gate))) => Ok(Ids::NONE),
            Some((execution, None)) => {
                let run = found(self.reader.api.describe(&execution).await)?;
                Ok(run.map_or(Ids::NONE, |_| Ids::Whole(execution.id().0)))
            }
        }
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let execution = Execution::of_run(run)?;
        let api = &self.reader.api;
        self.timeline.read(api, &execution, start, limit).await
    }

    async fn transcript(&self, run: &RunId, out: &Transcript) -> Result<()> {
        transcript::send(&self.reader, &Execution::of_run(run)?, out).await
    }

    async fn artifact(&self, reference: &str) -> Result<Vec<u8>> {
        self.reader.artifact(reference).await
    }

    async fn poll(&self, _cursor: Option<&str>) -> Result<Poll> {
        let fingerprint = self.poller.fingerprint(&self.reader).await?;
        Ok(Poll::Fingerprint(fingerprint))
    }

    fn expect_change(&self) {
        self.poller.list_again_soon();
    }

    async fn decide(
        &self,
        reading: GateReading<Self::GateState>,
        choice: Choice,
        vote: Vote,
    ) -> Result<Run> {
        writes::vote(&self.reader, reading, choice, vote).await
    }

    async fn cancel(&self, run: RunReading<Execution>, comment: Option<String>) -> Result<Run> {
        writes::cancel(&self.reader, run, comment).await
    }

    async fn rerun(&self, parent: RunReading<Execution>, rerun: Rerun) -> Result<Run> {
        writes::rerun(&self.reader, parent, rerun).await
    }

    /// Only an ended run leaves out `cancel`. Temporal would answer 200 and do nothing.
    fn why_not_offered(run: &Run, _: Verb) -> String {
        format!("this run has already ended as {}", run.status)
    }
}
