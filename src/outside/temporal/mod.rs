//! Temporal, by its HTTP API or by gRPC. A workflow execution is a run. It either publishes its gates
//! in its memo, by the convention in `memo.rs`, or has its waits made into gates by a `mapping.rs`.
//! The runs of holdpoint's own workers are listed here too, by `own.rs`.

mod api;
mod codec;
#[cfg(feature = "temporal-sdk")]
pub mod grpc;
mod history;
mod idle;
mod ids;
mod lists;
mod mapping;
pub mod memo;
pub mod own;
pub mod payload;
mod polling;
mod reader;
mod send;
mod sweep;
mod trace;
mod transcript;
mod view;
mod wait;
mod wire;
pub mod writes;

use async_trait::async_trait;
use serde_json::{Value, json};

pub use self::api::GATES_ATTRIBUTE;
pub use self::ids::Execution;
use self::polling::Poller;
pub use self::reader::Reader;
use self::trace::Timeline;
use self::view::View;
use self::wire::GRPC_OPTIONS;
#[cfg(not(feature = "temporal-sdk"))]
pub use self::wire::INSTALL_WITH_SDK;
pub use self::wire::{Call, Rpc};
#[cfg(feature = "temporal-sdk")]
pub use self::{api::Description, view::NAMES_ARE_CLAIMS};
use super::cache::lock;
use super::contract::{
    Choice, GateReading, Ids, OutsideEngine, PendingGates, Poll, Purpose, Rerun, RunList,
    RunReading, ServerInfo, WantedRuns,
};
use super::http::found;
use super::json::Lenient;
use super::messages::{gate_is_gone, has_ended};
use super::transcript::Transcript;
use crate::config::SourceSpec;
use crate::model::{Code, GateId, Refusal, Result, Run, RunId, TraceEntry, Verb, Vote, Who};

pub struct Temporal {
    spec: SourceSpec,
    reader: Reader,
    poller: Poller,
    timeline: Timeline,
}

impl Temporal {
    async fn why_gates_may_be_missing(&self) -> Result<Option<String>> {
        let api = &self.reader.api;
        let types = Vec::from_iter(lock(&self.reader.mappings).keys().cloned());
        if types.is_empty() && !api.has_attribute(GATES_ATTRIBUTE) {
            return Ok(Some(format!(
                "no Temporal run can reach the inbox yet: press W on an idle one in Runs. For gates.py, run \
                 `temporal operator search-attribute create --name {GATES_ATTRIBUTE} --type KeywordList`."
            )));
        }
        for name in types {
            let runs = api
                .count(&format!("WorkflowType={}", ids::quoted(&name)))
                .await?;
            if api::number(&runs["count"]) == 0 {
                return Ok(Some(format!(
                    "no Temporal run has the mapped type `{name}`; check its spelling and letter case"
                )));
            }
        }
        Ok(None)
    }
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
        let own = [
            "namespace",
            "worker_wait",
            "waits",
            "codec",
            "codec_auth_env",
        ];
        spec.allow_options(&[&own[..], &GRPC_OPTIONS, &own::OPTIONS].concat())?;
        Ok(Self {
            spec: spec.clone(),
            reader: Reader::new(spec, who)?,
            poller: Poller::default(),
            timeline: Timeline::default(),
        })
    }

    async fn server_info(&self) -> Result<ServerInfo> {
        let api = &self.reader.api;
        let system: Value = api.read(Call::new(Rpc::SystemInfo, json!({}))).await?;
        // That says nothing of the namespace, so it takes a count to test ours.
        lists::count_at_a_gate(&self.reader).await?;
        Ok(ServerInfo {
            version: system["serverVersion"].string(),
            user: Some(self.reader.user.clone()),
            warning: self.why_gates_may_be_missing().await?,
        })
    }

    async fn pending_gates(&self) -> Result<PendingGates> {
        Ok(self.poller.list_gates(&self.reader).await?.into())
    }

    async fn read_gate(&self, id: &GateId, _: Purpose) -> Result<GateReading<Self::GateState>> {
        let (execution, part) = Execution::parse(&id.0).ok_or_else(|| Refusal::no_gate(id))?;
        let view = found(self.reader.describe(&execution).await)?;
        let view = view.ok_or_else(|| Refusal::no_gate(id))?;
        if let (None, Some(_), Some(gate)) = (part, &view.mapping, view.gates.first()) {
            let message = "a run's id does not say which of its waits is meant";
            return Err(Refusal::new(
                Code::NotFound,
                message,
                format!("Give the gate's whole id: {}", gate.gate_id),
            ));
        }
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
                variables: view.variables.clone(),
            },
        })
    }

    async fn read_run(&self, id: &RunId, purpose: Purpose) -> Result<RunReading<Execution>> {
        let state = Execution::of_run(id)?;
        if purpose == Purpose::Show {
            let run = self.reader.run_with_handlers(&state).await?;
            let gates = Vec::new();
            return Ok(RunReading { run, gates, state });
        }
        self.reader.api.check_addressable(&state)?;
        let view = self.reader.describe(&state).await?;
        let gates = view.memo.all().map(|gate| view.gate(gate)).collect();
        let run = view.run;
        Ok(RunReading { run, gates, state })
    }

    async fn list_runs<'a>(&'a self, wanted: WantedRuns<'a>) -> Result<RunList<'a>> {
        Ok(lists::runs(&self.reader, &self.poller.sweep, wanted))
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
        self.timeline
            .read(&self.reader, &execution, start, limit)
            .await
    }

    async fn transcript(&self, run: &RunId, out: &Transcript) -> Result<()> {
        transcript::send(&self.reader, &Execution::of_run(run)?, out).await
    }

    async fn artifact(&self, reference: &str) -> Result<Vec<u8>> {
        self.reader.artifact(reference).await
    }

    async fn poll(&self, cursor: Option<&str>) -> Result<Poll> {
        self.poller.poll(&self.reader, cursor).await
    }

    fn expect_change(&self) {
        self.poller.expect_change();
    }

    async fn decide(
        &self,
        reading: GateReading<Self::GateState>,
        choice: Choice,
        vote: Vote,
    ) -> Result<Run> {
        match reading.state.variables {
            Some(_) => send::answer(&self.reader, reading.state, &reading.gate, choice, vote).await,
            None => writes::vote(&self.reader, reading, choice, vote).await,
        }
    }

    async fn cancel(&self, run: RunReading<Execution>, comment: Option<String>) -> Result<Run> {
        writes::cancel(&self.reader, run, comment).await
    }

    async fn rerun(&self, parent: RunReading<Execution>, rerun: Rerun) -> Result<Run> {
        writes::rerun(&self.reader, parent, rerun).await
    }

    async fn send(
        &self,
        run: &RunId,
        name: &str,
        args: Vec<Value>,
        seen: Option<&str>,
    ) -> Result<Run> {
        let execution = Execution::of_run(run)?;
        self.reader.api.check_addressable(&execution)?;
        send::by_hand(&self.reader, &execution, name, args, seen).await
    }

    async fn map_waits(&self, run: &RunId, table: Value) -> Result<Run> {
        let run = self.read_run(run, Purpose::Show).await?.run;
        run.actions.check(Verb::MapWaits, "this run is not idle")?;
        let mapping = mapping::save(&self.spec, &run.workflow, &table)?;
        lock(&self.reader.mappings).insert(run.workflow.clone(), mapping.into());
        Ok(run)
    }

    /// Only an ended run leaves out `cancel`. Temporal would answer 200 and do nothing.
    fn why_not_offered(run: &Run, _: Verb) -> String {
        has_ended(run)
    }
}
