//! Reads gates and runs, with what else it takes to show them truly.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::api::{ALL_GATES, ALL_RUNS, Api};
use super::gate::Question;
use super::run::{self, is_active, path_of, run_id};
use crate::model::{Result, Run, RunId, RunStatus, Time};
use crate::outside::contract::{RunPages, WantedRuns};
use crate::outside::http::{Query, found};
use crate::outside::json::Lenient;

const GATE_KEY: &str = "/task_instance/id";

pub struct Pages<'a> {
    pub api: &'a Api,
    pub wanted: WantedRuns<'a>,
    pub offset: usize,
}

/// What would keep Airflow from moving a run, although it takes answers as usual.
#[derive(Default)]
pub struct Standstill {
    paused: Vec<Value>,
    scheduler_is_down: bool,
}

impl Standstill {
    pub fn of(&self, row: &Value) -> Option<&'static str> {
        if !is_active(row) {
            None
        } else if self.paused.iter().any(|dag| dag["dag_id"] == row["dag_id"]) {
            Some("Its DAG is paused, so nothing runs, even after an answer. Unpause it in Airflow.")
        } else {
            self.scheduler_is_down
                .then_some("Airflow's scheduler is down, so nothing runs, even after an answer.")
        }
    }
}

impl Api {
    pub async fn waiting_questions(&self) -> Result<Vec<Question>> {
        let read = async || self.questions(&ALL_GATES, &self.waiting()).await;
        let mut questions = self.of_any_version(read).await?;
        questions.retain(Question::is_waiting);
        self.completed(questions).await
    }

    pub async fn questions_of(&self, run: &RunId) -> Result<Vec<Question>> {
        let path = [&path_of(run)?[..], &["hitlDetails"]].concat();
        let questions = self
            .questions(&path, &[("order_by", "created_at"), ("order_by", "ti_id")])
            .await?;
        self.completed(questions).await
    }

    async fn questions(&self, path: &[&str], query: Query<'_>) -> Result<Vec<Question>> {
        Ok(self
            .all(path, query, GATE_KEY)
            .await?
            .into_iter()
            .map(Question)
            .collect())
    }

    /// Adds what a gate leaves out before 3.3: which params are the DAG's, and what a later try asks.
    async fn completed(&self, mut questions: Vec<Question>) -> Result<Vec<Question>> {
        let mut dags = HashMap::new();
        for question in questions
            .iter_mut()
            .filter(|question| question.may_have_dag_params())
        {
            let dag = question.task()["dag_id"].text().to_owned();
            if !dags.contains_key(&dag) {
                let details = found(self.get(&["dags", &dag, "details"], &[]).await)?;
                dags.insert(dag.clone(), details.unwrap_or_default());
            }
            question.mark_dag_params(&dags[&dag]["params"]);
        }
        for question in questions
            .iter_mut()
            .filter(|question| question.lacks_wording())
        {
            let (run, index) = (
                run_id(question.task()),
                question.task()["map_index"].to_string(),
            );
            let path = [
                &path_of(&run)?[..],
                &["taskInstances", question.task()["task_id"].text(), &index],
            ]
            .concat();
            let task = found(self.get(&path, &[]).await)?
                .filter(|task| task["id"] == question.task()["id"]);
            question.0["task_instance"]["rendered_fields"] =
                task.unwrap_or_default()["rendered_fields"].take();
        }
        Ok(questions)
    }

    pub async fn tasks_of(&self, run: &RunId) -> Result<Vec<Value>> {
        let path = [&path_of(run)?[..], &["taskInstances"]].concat();
        self.all(&path, &[("order_by", "id")], "/id").await
    }

    pub async fn standstill(&self, rows: &[Value]) -> Result<Standstill> {
        if !rows.iter().any(is_active) {
            return Ok(Standstill::default());
        }
        let health = self.get(&["monitor", "health"], &[]).await?;
        let mut query = vec![("paused", "true")];
        if let [only] = rows {
            query.push(("dag_id_pattern", only["dag_id"].text()));
        }
        Ok(Standstill {
            paused: self.all(&["dags"], &query, "/dag_id").await?,
            scheduler_is_down: health["scheduler"]["status"] == "unhealthy",
        })
    }

    /// The gates that say whether these runs wait, or were rejected.
    async fn questions_by_run(&self, rows: &[Value]) -> Result<HashMap<RunId, Vec<Question>>> {
        let mut questions = Vec::new();
        if rows.iter().any(is_active) {
            questions = self.waiting_questions().await?;
        }
        let times = |key: &str| {
            Vec::from_iter(
                rows.iter()
                    .filter(|row| !is_active(row))
                    .filter_map(|row| row[key].time()),
            )
        };
        let first = [times("run_after"), times("start_date")]
            .concat()
            .into_iter()
            .min();
        if let (Some(first), Some(last)) = (first, times("end_date").into_iter().max()) {
            let (first, last) = (first.to_string(), last.to_string());
            let answered = [
                ("response_received", "true"),
                ("created_at_gte", &*first),
                ("created_at_lte", &*last),
            ];
            questions.extend(self.questions(&ALL_GATES, &answered).await?);
        }
        let mut by_run: HashMap<_, Vec<_>> = HashMap::new();
        for question in questions {
            by_run
                .entry(run_id(question.task()))
                .or_default()
                .push(question);
        }
        Ok(by_run)
    }

    /// How much longer a gate has to stay open before an answer is safe. A worker lingers after its
    /// task has asked, and an answer that comes before it has gone can fail the task.
    pub async fn time_to_settle(&self, question: &Question, settle: Duration) -> Result<Duration> {
        let reply = self.reply(&["version"], &[]).await?;
        // By the server's clock, since ours may be ahead of it.
        let now = reply
            .header("date")
            .and_then(|date| date.parse().ok())
            .unwrap_or_else(Time::now);
        let began = question.task()["start_date"]
            .time()
            .unwrap_or_default()
            .max(question.opened_at());
        Ok(began.plus(settle).since(now).min(settle))
    }
}

#[async_trait]
impl RunPages for Pages<'_> {
    async fn next_page(&mut self) -> Result<(Vec<Run>, Option<String>)> {
        let Self { api, wanted, .. } = *self;
        let states: &[&str] = match wanted.status {
            _ if wanted.attention => &["queued", "running"],
            None => &[],
            Some(RunStatus::Running | RunStatus::Waiting) => &["queued", "running"],
            Some(RunStatus::Completed) => &["success"],
            Some(RunStatus::Failed | RunStatus::Cancelled) => &["failed"],
            Some(RunStatus::Rejected) => &["success", "failed"],
        };
        let mut query = Vec::from_iter(states.iter().map(|state| ("state", *state)));
        query.extend([("order_by", "-run_after"), ("order_by", "-id")]);
        let mut path = ALL_RUNS;
        if let Some(parent) = wanted.parent {
            let Ok([_, dag, ..]) = path_of(parent) else {
                return Ok((Vec::new(), None));
            };
            path[1] = dag;
            query.push(("run_id_pattern", run::RERUN));
        }
        let (mut rows, total) =
            found(api.page(&path, &query, self.offset).await)?.unwrap_or_default();
        rows.truncate(wanted.limit.max(1));
        self.offset += rows.len();
        let (questions, standstill) =
            tokio::try_join!(api.questions_by_run(&rows), api.standstill(&rows))?;
        let user = api.user_id().await?;
        let run = |row: &Value| {
            let questions = questions.get(&run_id(row)).map_or(&[][..], Vec::as_slice);
            run::run(row, questions, user.as_deref(), standstill.of(row))
        };
        let has_more = self.offset < total && !rows.is_empty();
        Ok((
            rows.iter().map(run).collect(),
            has_more.then(|| self.offset.to_string()),
        ))
    }
}
