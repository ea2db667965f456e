//! Apache Airflow 3.1 and later. A DAG run is a run, and a task that waits for a person is a gate.

mod api;
mod gate;
mod reader;
mod run;
mod writes;

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use self::api::{ALL_GATES, ALL_RUNS, Api};
use self::gate::Question;
use self::run::path_of;
use super::contract::{
    Choice, GateReading, OutsideEngine, PendingGates, Poll, Polling, Purpose, Rerun, RunList,
    RunReading, ServerInfo, WantedRuns,
};
use super::hash::run_of;
use super::http::found;
use super::json::Lenient;
use super::messages::{gate_is_gone, has_ended};
use crate::config::SourceSpec;
use crate::model::{GateId, Refusal, Result, Run, RunId, Time, TraceEntry, Verb, Vote, Who};

/// A task's progress shows in no cheap count, so a console looks again this often anyway.
const LOOK_AGAIN_MILLIS: i64 = 30_000;

pub struct Airflow {
    api: Api,
    /// The name that a cancellation's note gives.
    claimed: String,
    settle: Duration,
}

impl Airflow {
    /// The gate has to be of the task's current try. Airflow would give an answer to any try.
    async fn question(&self, id: &GateId) -> Result<Question> {
        let run = run_of(&id.0).ok_or_else(|| Refusal::no_gate(id))?;
        let mut questions = self.api.questions_of(&run).await?.into_iter();
        let question = questions.find(|question| question.id() == *id);
        question.ok_or_else(|| gate_is_gone(&run))
    }

    /// The run with its timeline. A write needs neither its tasks nor that.
    async fn read(
        &self,
        id: &RunId,
        purpose: Purpose,
    ) -> Result<(RunReading<Value>, Vec<TraceEntry>)> {
        let api = &self.api;
        let row = found(api.get(&path_of(id)?, &[]).await)?.ok_or_else(|| Refusal::no_run(id))?;
        let (questions, user) = (api.questions_of(id).await?, api.user_id().await?);
        let (tasks, standstill) = match purpose {
            Purpose::Show => {
                tokio::try_join!(api.tasks_of(id), api.standstill(std::slice::from_ref(&row)))?
            }
            Purpose::Write => Default::default(),
        };
        let mut run = run::run(&row, &questions, user.as_deref(), standstill.of(&row));
        run::add_tasks(&mut run, &tasks);
        let trace = run::timeline(&run, &tasks, &questions);
        run.trace_count = trace.len() as u64;
        let gates = questions
            .iter()
            .map(|question| question.gate(user.as_deref()))
            .collect();
        Ok((
            RunReading {
                run,
                gates,
                state: row,
            },
            trace,
        ))
    }
}

#[async_trait]
impl OutsideEngine for Airflow {
    const NAME: &str = "Airflow";
    const UNSUPPORTED: &[(Verb, &str)] = &[
        (Verb::Extend, gate::NO_DUE_TIME),
        (Verb::Repin, "Airflow pins no files"),
        (Verb::Resolve, "Airflow does not track effects"),
        (
            Verb::Continue,
            "Airflow runs failed tasks again in place; use `retry`",
        ),
        (
            Verb::AskAgain,
            "agent profiles do not answer Airflow's gates",
        ),
    ];
    const POLLING: Polling = Polling {
        pause: Duration::from_secs(2),
        back_off: 10,
        ..Polling::DEFAULT
    };
    const HAS_LOGS: bool = true;

    type GateState = Question;
    type RunState = Value;

    fn connect(spec: &SourceSpec, who: &Who) -> Result<Self> {
        spec.allow_options(&["user", "password_env", "settle"])?;
        Ok(Self {
            api: Api::new(spec)?,
            claimed: spec.options.get("user").unwrap_or(&who.name).clone(),
            settle: spec.duration("settle", Duration::from_secs(10))?,
        })
    }

    async fn server_info(&self) -> Result<ServerInfo> {
        let version = self.api.get(&["version"], &[]).await?["version"].string();
        let health = self.api.get(&["monitor", "health"], &[]).await?;
        // Neither of those needs a token, and before 3.1 there are no gates to list.
        let gates = found(self.api.get(&ALL_GATES, &[("limit", "0")]).await)?;
        gates.ok_or_else(|| {
            self.api
                .http
                .unreachable("it has no gates to list, which takes Airflow 3.1 or later")
        })?;
        let is_down = health["scheduler"]["status"] == "unhealthy";
        let warning = is_down.then(|| "its scheduler is down, so no run moves".into());
        Ok(ServerInfo {
            version,
            user: self.api.user_id().await?,
            warning,
        })
    }

    async fn pending_gates(&self) -> Result<PendingGates> {
        let (questions, user) = (
            self.api.waiting_questions().await?,
            self.api.user_id().await?,
        );
        Ok(Vec::from_iter(
            questions
                .iter()
                .map(|question| question.gate(user.as_deref())),
        )
        .into())
    }

    async fn read_gate(&self, id: &GateId, purpose: Purpose) -> Result<GateReading<Question>> {
        let mut question = self.question(id).await?;
        if purpose == Purpose::Write && question.is_waiting() {
            tokio::time::sleep(self.api.time_to_settle(&question, self.settle).await?).await;
            question = self.question(id).await?;
        }
        let user = self.api.user_id().await?;
        let mut gate = question.gate(user.as_deref());
        if purpose == Purpose::Show {
            let row = self.api.get(&path_of(&gate.run_id)?, &[]).await?;
            let standstill = self.api.standstill(std::slice::from_ref(&row)).await?;
            let run = run::run(&row, &[], None, standstill.of(&row));
            (gate.started_by, gate.attention) = (run.started_by, run.attention);
        }
        Ok(GateReading {
            gate,
            barred: question.why_barred(user.as_deref()),
            state: question,
        })
    }

    async fn read_run(&self, id: &RunId, purpose: Purpose) -> Result<RunReading<Value>> {
        Ok(self.read(id, purpose).await?.0)
    }

    async fn list_runs<'a>(&'a self, wanted: WantedRuns<'a>) -> Result<RunList<'a>> {
        let offset = wanted
            .after
            .and_then(|offset| offset.parse().ok())
            .unwrap_or(0);
        Ok(RunList::Pages(Box::new(reader::Pages {
            api: &self.api,
            wanted,
            offset,
        })))
    }

    async fn trace(&self, run: &RunId, _start: u64, _limit: usize) -> Result<Vec<TraceEntry>> {
        Ok(self.read(run, Purpose::Show).await?.1)
    }

    async fn step_log(&self, run: &RunId, log: &Value) -> Result<String> {
        let (number, index) = (log["try"].to_string(), log["map_index"].to_string());
        let path = [
            &path_of(run)?[..],
            &["taskInstances", log["task"].text(), "logs", &number],
        ]
        .concat();
        let log = self.api.get(&path, &[("map_index", &index)]).await?;
        Ok(run::log_text(log["content"].items()))
    }

    async fn poll(&self, _cursor: Option<&str>) -> Result<Poll> {
        let api = &self.api;
        let newest = async || {
            api.get(&ALL_GATES, &[api.waiting(), vec![("limit", "1")]].concat())
                .await
        };
        let active = [
            ("state", "queued"),
            ("state", "running"),
            ("order_by", "-id"),
            ("limit", "1"),
        ];
        let (gates, runs) = (
            api.of_any_version(newest).await?,
            api.get(&ALL_RUNS, &active).await?,
        );
        let state = json!([
            gates["total_entries"],
            gates["hitl_details"][0]["task_instance"]["id"],
            runs["total_entries"],
            runs["dag_runs"][0]["queued_at"],
            Time::now().0 / LOOK_AGAIN_MILLIS
        ]);
        Ok(Poll::Fingerprint(state.to_string()))
    }

    async fn decide(
        &self,
        reading: GateReading<Question>,
        choice: Choice,
        vote: Vote,
    ) -> Result<Run> {
        writes::decide(&self.api, reading, choice, vote).await
    }

    async fn cancel(&self, reading: RunReading<Value>, comment: Option<String>) -> Result<Run> {
        writes::cancel(&self.api, reading, &self.claimed, comment).await
    }

    async fn retry(&self, reading: RunReading<Value>) -> Result<Run> {
        writes::retry(&self.api, reading).await
    }

    async fn rerun(&self, parent: RunReading<Value>, rerun: Rerun) -> Result<Run> {
        writes::rerun(&self.api, parent.run, rerun).await
    }

    fn why_not_offered(run: &Run, verb: Verb) -> String {
        match verb {
            Verb::Retry => "only a failed run has tasks to retry".into(),
            _ => has_ended(run),
        }
    }
}
