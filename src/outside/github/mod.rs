//! GitHub Actions. An attempt of a workflow run is a run, and each environment that waits for its
//! reviewers is a gate.

mod api;
mod changes;
mod reader;
mod view;
mod writes;

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use self::reader::{Deployed, Reader};
use self::view::Attempt;
use super::cache::Cache;
use super::contract::{
    Choice, GateReading, OutsideEngine, PendingGates, Poll, Polling, Purpose, Rerun, RunList,
    RunReading, ServerInfo, WantedRuns, moved_on,
};
use super::hash::run_of;
use super::http::found;
use super::json::Lenient;
use super::messages::has_ended;
use crate::config::SourceSpec;
use crate::model::{
    Code, GateId, Refusal, Result, Run, RunId, RunStatus, TraceEntry, Verb, Vote, Who,
};

pub struct GitHub {
    reader: Reader,
    /// By job. A finished job's log never changes.
    logs: Cache<String, String, 6>,
}

impl GitHub {
    /// The run with its timeline, which a write does not need.
    async fn read(
        &self,
        id: &RunId,
        purpose: Purpose,
    ) -> Result<(RunReading<Attempt>, Vec<TraceEntry>)> {
        let mut state = self.reader.attempt(id).await?;
        let gates = self.reader.gates(&state, &mut Deployed::new()).await;
        let mut reviews = Vec::new();
        if purpose == Purpose::Show {
            // A run at a gate has had its jobs read already.
            if gates.is_empty() {
                self.reader.add_jobs(&mut state).await?;
            }
            reviews = self.reader.reviews(&state).await?;
        }
        let mut run = state.run(&gates);
        let trace = state.timeline(&run, &gates, &reviews);
        run.trace_count = trace.len() as u64;
        Ok((RunReading { run, gates, state }, trace))
    }
}

#[async_trait]
impl OutsideEngine for GitHub {
    const NAME: &str = "GitHub";
    const UNSUPPORTED: &[(Verb, &str)] = &[
        (Verb::Extend, view::NO_EXTEND),
        (Verb::Repin, "a run on GitHub stays at its commit"),
        (Verb::Resolve, "GitHub does not track effects"),
        (
            Verb::Continue,
            "GitHub runs failed jobs again as a new attempt; use `retry`",
        ),
        (
            Verb::AskAgain,
            "agent profiles do not answer GitHub's reviews",
        ),
    ];
    const POLLING: Polling = Polling {
        first_pause: Duration::from_secs(2),
        pause: Duration::from_secs(5),
        back_off: 10,
        ..Polling::DEFAULT
    };
    const HAS_LOGS: bool = true;

    /// With the environment's id.
    type GateState = (Attempt, Value);
    type RunState = Attempt;

    fn connect(spec: &SourceSpec, _: &Who) -> Result<Self> {
        spec.allow_options(&["repos"])?;
        Ok(Self {
            reader: Reader::new(spec)?,
            logs: Cache::default(),
        })
    }

    async fn server_info(&self) -> Result<ServerInfo> {
        for repo in &self.reader.repos {
            self.reader.rows(repo, Some("waiting"), false).await?;
        }
        let user = self
            .reader
            .api
            .get("", &["user"], &[])
            .await
            .ok()
            .and_then(|user| user["login"].string());
        let warning = user
            .is_none()
            .then(|| "its token is no user's, so it cannot review".into());
        Ok(ServerInfo {
            version: None,
            user,
            warning,
        })
    }

    async fn pending_gates(&self) -> Result<PendingGates> {
        let (mut gates, mut deployed) = (Vec::new(), Deployed::new());
        for attempt in self.reader.held().await? {
            gates.extend(self.reader.gates(&attempt, &mut deployed).await);
        }
        Ok(gates.into())
    }

    async fn read_gate(&self, id: &GateId, _: Purpose) -> Result<GateReading<Self::GateState>> {
        let run = run_of(&id.0).ok_or_else(|| Refusal::no_gate(id))?;
        let RunReading { gates, state, .. } = self.read_run(&run, Purpose::Write).await?;
        let review = gates
            .into_iter()
            .zip(state.reviews().cloned())
            .find(|(gate, _)| gate.gate_id == *id);
        let changed = || {
            Refusal::stale_gate(
                "this gate is no longer waiting, or what it would deploy has changed",
                &run,
            )
        };
        let (gate, pending) = review.ok_or_else(changed)?;
        Ok(GateReading {
            gate,
            barred: view::why_barred(&pending),
            state: (state, pending["environment"]["id"].clone()),
        })
    }

    async fn read_run(&self, id: &RunId, purpose: Purpose) -> Result<RunReading<Attempt>> {
        Ok(self.read(id, purpose).await?.0)
    }

    async fn list_runs<'a>(&'a self, wanted: WantedRuns<'a>) -> Result<RunList<'a>> {
        let (reader, mut runs, mut deployed) = (&self.reader, Vec::new(), Deployed::new());
        if let Some(parent) = wanted.parent {
            if let Some(parent) =
                found(reader.attempt(parent).await)?.filter(|parent| !parent.is_latest)
            {
                runs.push(
                    self.read_run(&parent.id_of(parent.number() + 1), Purpose::Write)
                        .await?
                        .run,
                );
            }
        } else if !wanted.attention {
            let mut attempts = reader.held().await?;
            for repo in reader
                .repos
                .iter()
                .filter(|_| wanted.status != Some(RunStatus::Waiting))
            {
                for row in reader.rows(repo, None, false).await? {
                    if attempts.iter().all(|known| known.row["id"] != row["id"]) {
                        attempts.push(Attempt::new(repo, row));
                    }
                }
            }
            for attempt in attempts {
                runs.push(attempt.run(&reader.gates(&attempt, &mut deployed).await));
            }
        }
        Ok(RunList::All(runs))
    }

    async fn trace(&self, run: &RunId, _start: u64, _limit: usize) -> Result<Vec<TraceEntry>> {
        Ok(self.read(run, Purpose::Show).await?.1)
    }

    async fn step_log(&self, run: &RunId, job: &Value) -> Result<String> {
        let (job, repo) = (job.to_string(), run.0.split('@').next().unwrap_or_default());
        if let Some(log) = self.logs.get(&job) {
            return Ok(log);
        }
        let Some(log) = self
            .reader
            .api
            .download(repo, &["actions", "jobs", &job, "logs"])
            .await?
        else {
            return Ok(String::new());
        };
        let log = log.trim_start_matches('\u{feff}').to_owned();
        self.logs.insert(job, log.clone());
        Ok(log)
    }

    async fn artifact(&self, reference: &str) -> Result<Vec<u8>> {
        let Reader {
            api,
            repos,
            comparisons,
            ..
        } = &self.reader;
        comparisons.artifact(api, repos, reference).await
    }

    /// Nothing promises that the list of runs changes with a review, so this reads the reviews too.
    async fn poll(&self, _cursor: Option<&str>) -> Result<Poll> {
        self.reader.held().await?;
        Ok(Poll::Fingerprint(self.reader.changes.count().to_string()))
    }

    async fn decide(
        &self,
        reading: GateReading<Self::GateState>,
        choice: Choice,
        vote: Vote,
    ) -> Result<Run> {
        self.reader.decide(reading, choice, vote).await
    }

    async fn cancel(&self, reading: RunReading<Attempt>, _comment: Option<String>) -> Result<Run> {
        match self
            .reader
            .post(&reading.state, "cancel", None, 409)
            .await?
        {
            Some(_) => Err(Refusal::not_offered(
                "the run ended before it could be cancelled",
            )),
            None => Ok(moved_on(reading.run, RunStatus::Running)),
        }
    }

    async fn retry(&self, reading: RunReading<Attempt>) -> Result<Run> {
        self.reader
            .run_again(reading.state, "rerun-failed-jobs")
            .await
    }

    async fn rerun(&self, parent: RunReading<Attempt>, rerun: Rerun) -> Result<Run> {
        if rerun.critique.is_some()
            || rerun
                .params
                .is_some_and(|params| params != *parent.run.params)
        {
            let message = "GitHub re-runs the same commit as it was, and has no place for new params or a critique";
            return Err(Refusal::new(
                Code::InvalidParams,
                message,
                "Leave those out, or push a new commit.",
            ));
        }
        self.reader.run_again(parent.state, "rerun").await
    }

    fn why_not_offered(run: &Run, verb: Verb) -> String {
        match verb {
            Verb::Retry => "only a failed run has jobs to retry".into(),
            _ => has_ended(run),
        }
    }
}
