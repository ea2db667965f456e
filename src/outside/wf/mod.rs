//! A wf server. A run is a run, and the interrupt that it is paused at is its gate.

mod copied;
mod form;
mod reader;
mod rpc;
mod view;

use std::time::Duration;

use async_trait::async_trait;
use notify::RecursiveMode;
use serde_json::{Map, json};

use self::form::Forms;
use self::reader::Reader;
use self::rpc::{PAGE, Status};
use super::contract::{
    Choice, GateReading, Ids, Lineage, OutsideEngine, PendingGates, Poll, Polling, Purpose,
    RepeatedAnswer, Rerun, RunList, RunReading, ServerInfo, WantedRuns,
};
use super::hash;
use super::hash::fingerprint;
use super::http::found;
use super::messages::run_has_left_gate;
use super::watch::Watch;
use crate::config::SourceSpec;
use crate::model::{
    Code, GateId, Refusal, Result, Run, RunId, RunStatus, TraceEntry, Verb, Vote, Who, limits,
};

pub struct Wf {
    reader: Reader,
    watch: Watch,
}

#[async_trait]
impl OutsideEngine for Wf {
    const NAME: &str = "wf";
    const UNSUPPORTED: &[(Verb, &str)] = &[
        (Verb::Cancel, view::NO_CANCEL),
        (Verb::Extend, view::NO_DUE_TIME),
        (
            Verb::Repin,
            "wf's pins are repaired in wf; then answer again",
        ),
        (Verb::Resolve, "wf does not track effects"),
        (Verb::AskAgain, "wf has no agent gates"),
    ];
    /// wf shows a run as paused while it resumes, and a resume names no gate.
    const REPEATED_ANSWER: RepeatedAnswer = RepeatedAnswer::Unsafe {
        run_of: hash::run_of,
    };
    const LINEAGE: Lineage = Lineage::OnThisMachine;
    /// Each list makes wf parse every run, so a poll can be slow.
    const POLLING: Polling = Polling {
        first_pause: Duration::ZERO,
        back_off: 10,
        ..Polling::DEFAULT
    };

    type GateState = Forms;
    type RunState = ();

    fn connect(spec: &SourceSpec, who: &Who) -> Result<Self> {
        spec.allow_options(&["store", "reject"])?;
        let reader = Reader::new(spec, who);
        let runs_dir = reader.runs_dir.clone();
        let watch = Watch::new(runs_dir.map(|dir| (dir, RecursiveMode::Recursive)));
        Ok(Self { reader, watch })
    }

    async fn server_info(&self) -> Result<ServerInfo> {
        let rpc = &self.reader.rpc;
        rpc.read::<Map<_, _>>("health", json!({})).await?;
        let version = rpc.version().await;
        let missing = self.reader.runs_dir.as_ref().filter(|dir| !dir.is_dir());
        let warning =
            missing.map(|dir| format!("there is no folder {}; check `store`", dir.display()));
        Ok(ServerInfo {
            version,
            user: None,
            warning: warning.or(self.watch.warning()),
        })
    }

    async fn pending_gates(&self) -> Result<PendingGates> {
        Ok(self.reader.pending_gates().await?.into())
    }

    async fn read_gate(&self, id: &GateId, purpose: Purpose) -> Result<GateReading<Forms>> {
        let run = hash::run_of(&id.0).ok_or_else(|| Refusal::no_gate(id))?;
        let state = match self.reader.rpc.inspect(&run).await? {
            Some(state) => state,
            None if purpose == Purpose::Write => return Err(Refusal::no_gate(id)),
            None => return Err(Refusal::no_run(&run)),
        };
        let gate = self.reader.gate(&run, &state).await?;
        let gate = gate.filter(|(gate, _)| gate.gate_id == *id);
        let (mut gate, forms) = gate.ok_or_else(|| run_has_left_gate(&run))?;
        if purpose == Purpose::Show
            && let Some(row) = self.reader.row(&run, &state).await?
        {
            gate.opened_at = row.updated();
        }
        Ok(GateReading {
            gate,
            barred: None,
            state: forms,
        })
    }

    async fn read_run(&self, id: &RunId, _: Purpose) -> Result<RunReading<()>> {
        let state = self.reader.rpc.inspect(id).await?;
        let state = state.ok_or_else(|| Refusal::no_run(id))?;
        let row = self.reader.row(id, &state).await?;
        let run = self.reader.run(id, &state).await?;
        Ok(view::with_times(run, row.as_ref()).into())
    }

    async fn list_runs<'a>(&'a self, wanted: WantedRuns<'a>) -> Result<RunList<'a>> {
        let status = match wanted.status {
            _ if wanted.attention => Some(Status::Interrupted),
            Some(RunStatus::Cancelled) => return Ok(RunList::All(Vec::new())),
            status => status.and_then(view::wf_status),
        };
        self.reader.index(status, wanted.after.is_none()).await
    }

    async fn gate_ids(&self, prefix: &str) -> Result<Ids> {
        if !hash::may_start_gate_id(prefix) {
            return Ok(Ids::NONE);
        }
        if let Some(run) = hash::run_of(prefix)
            && self.reader.rpc.inspect(&run).await?.is_some()
        {
            return Ok(Ids::Whole(prefix.into()));
        }
        let gates = self.reader.pending_gates().await?.into_iter();
        Ok(Ids::Candidates(gates.map(|gate| gate.gate_id.0).collect()))
    }

    async fn run_ids(&self, prefix: &str) -> Result<Ids> {
        let rpc = &self.reader.rpc;
        if rpc.inspect(&RunId(prefix.into())).await?.is_some() {
            return Ok(Ids::Whole(prefix.into()));
        }
        let ids = rpc.rows(None, None).await?.into_keys();
        Ok(Ids::Candidates(ids.map(|id| id.0).collect()))
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let mut entries = Vec::new();
        while entries.len() < limit {
            let from = start.saturating_add(entries.len() as u64);
            let wanted = PAGE.min(limit - entries.len());
            let page = self.reader.rpc.trace(run, from, wanted).await?;
            let is_last = page.len() < wanted;
            for data in page.into_iter().take(wanted) {
                let index = start.saturating_add(entries.len() as u64);
                entries.push(view::trace_entry(index, data, &self.reader.outcomes));
            }
            if is_last {
                break;
            }
        }
        Ok(entries)
    }

    async fn artifact(&self, _reference: &str) -> Result<Vec<u8>> {
        Err(Refusal::not_offered("wf's gates have no artifacts"))
    }

    /// The list starts with the run that changed last, so any change shows on its first page.
    async fn poll(&self, _cursor: Option<&str>) -> Result<Poll> {
        let page = self.reader.rpc.page(None, None).await?;
        let state = fingerprint((page.total, page.runs));
        Ok(Poll::Fingerprint(state.to_string()))
    }

    fn watch(&self) -> Option<&Watch> {
        Some(&self.watch)
    }

    async fn decide(&self, reading: GateReading<Forms>, choice: Choice, vote: Vote) -> Result<Run> {
        let run = &reading.gate.run_id;
        let (outcome, payload) = reading.state.get(choice)?.checked(vote.value)?;
        let params = json!({"run_id": run, "resume_outcome": outcome, "resume_payload": payload});
        let after = found(self.reader.rpc.advance("runs.resume", params).await)?;
        let after = after.ok_or_else(|| run_has_left_gate(run))?;
        let stayed = view::gate_id(run, &after).is_none_or(|gate| gate == vote.gate);
        if after.blocked() && stayed {
            let message = format!("wf cannot resume the run: {}", after.obstacles());
            let hint = "The answer was not used, and the gate still waits. \
                        Repair that in wf, then answer again.";
            return Err(Refusal::new(Code::Blocked, message, hint));
        }
        Ok(self.reader.run_after_write(run, &after).await)
    }

    async fn rerun(&self, parent: RunReading<()>, rerun: Rerun) -> Result<Run> {
        let Run {
            workflow, params, ..
        } = parent.run;
        let not_an_object = match rerun.params {
            Some(_) => "the params must be an object",
            None => "wf does not give back a run's input",
        };
        let input = rerun.params.unwrap_or(params.into_value());
        limits::check_value("the params", &input)?;
        if !input.is_object() {
            let hint = "Give the input with --params, \
                        or add store=DIR to the source so that it can be read there.";
            return Err(Refusal::new(Code::InvalidParams, not_an_object, hint));
        }
        let start = json!({"deployment_id": workflow, "workflow_input": input});
        let state = self.reader.rpc.advance("runs.start", start).await?;
        let Some(child) = &state.run_id else {
            let message = format!("wf cannot start {workflow}: {}", state.obstacles());
            let hint = "Nothing was started. Repair that in wf, then re-run.";
            return Err(Refusal::new(Code::Blocked, message, hint));
        };
        Ok(self.reader.run_after_write(child, &state).await)
    }

    /// The reply to a write holds the whole run, except for its times.
    async fn read_back(&self, run: Run) -> Run {
        let status = view::wf_status(run.status);
        let row = self.reader.rpc.find_row(status, &run.run_id).await;
        view::with_times(run, row.ok().flatten().as_ref())
    }
}
