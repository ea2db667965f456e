//! Finds runs through Temporal's visibility store.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::api::{Api, Description, GATES_ATTRIBUTE, Info, PROBLEMS_ATTRIBUTE};
use super::ids::{self, Execution};
use super::reader::Reader;
use super::view::View;
use crate::model::{Result, Run, RunStatus, Time};
use crate::outside::contract::{Ids, RunList, RunPages, WantedRuns};
use crate::outside::http::{PageTokens, found};
use crate::outside::json::Lenient;

const RUNNING: &str = "ExecutionStatus='Running'";
const READS_AT_ONCE: usize = 8;
const MOST_MATCHES: usize = 100;
/// How many of the newest runs are checked for a worker.
const MOST_CHECKED: usize = 100;
/// A live worker polls again within a minute.
const POLLER_LIFE: Duration = Duration::from_secs(75);

struct Pages<'a> {
    reader: &'a Reader,
    wanted: WantedRuns<'a>,
    condition: String,
    token: String,
    used: PageTokens,
}

/// The run has to be running, since a terminated one keeps its gates.
pub fn at_a_gate() -> String {
    format!("{RUNNING} AND {GATES_ATTRIBUTE} IS NOT NULL")
}

/// A condition that matches at least the runs whose row shows that they need attention.
pub async fn may_need_attention(api: &Api) -> Result<String> {
    // Asking for an attribute that the server lacks is an error.
    let known: Value = api.get(&["search-attributes"], &[]).await?;
    let mut signs = Vec::new();
    for name in [PROBLEMS_ATTRIBUTE, GATES_ATTRIBUTE] {
        let custom = known["customAttributes"].get(name);
        if custom.or(known["systemAttributes"].get(name)).is_some() {
            signs.push(format!("{name} IS NOT NULL"));
        }
    }
    if signs.is_empty() {
        return Ok(RUNNING.into());
    }
    Ok(format!("{RUNNING} AND ({})", signs.join(" OR ")))
}

pub async fn runs<'a>(reader: &'a Reader, wanted: WantedRuns<'a>) -> Result<RunList<'a>> {
    let mut conditions = Vec::from_iter(wanted.status.map(has_status));
    if let Some(parent) = wanted.parent {
        let Ok(parent) = Execution::of_run(parent) else {
            return Ok(RunList::All(Vec::new()));
        };
        conditions.push(ids::starts_with(&parent.rerun_prefix()));
    }
    if wanted.attention {
        conditions.push(may_need_attention(&reader.api).await?);
    }
    Ok(RunList::Pages(Box::new(Pages {
        reader,
        wanted,
        condition: conditions.join(" AND "),
        token: wanted.after.unwrap_or_default().into(),
        used: PageTokens::default(),
    })))
}

fn has_status(status: RunStatus) -> String {
    let statuses = match status {
        RunStatus::Running | RunStatus::Waiting => return RUNNING.into(),
        RunStatus::Completed | RunStatus::Rejected => "'Completed','ContinuedAsNew'",
        RunStatus::Cancelled => "'Canceled','Terminated'",
        RunStatus::Failed => "'Failed','TimedOut'",
    };
    format!("ExecutionStatus IN ({statuses})")
}

/// A run on a page, and whether its row is enough for a brief listing.
enum Listed {
    Row(Box<Description>),
    /// A row does not show that its work lies unclaimed.
    WithoutWorker(Execution),
}

#[async_trait]
impl RunPages for Pages<'_> {
    async fn next_page(&mut self) -> Result<(Vec<Run>, Option<String>)> {
        let api = &self.reader.api;
        self.used.check(&api.http, &self.token)?;
        let mut unattended = Vec::new();
        if self.wanted.attention && self.token.is_empty() {
            unattended = without_worker(self.reader).await?;
        }
        let limit = self.wanted.limit;
        let page = api.rows(&self.condition, limit, &self.token).await?;
        self.token = page.next_page_token;

        let mut listed = Vec::new();
        for row in page.executions.into_iter().map(Description::from) {
            // Checked here, or every waiting run would be read in full only to be dropped.
            if !self.wanted.attention || self.reader.view(&row).trouble.is_some() {
                listed.push(Listed::Row(Box::new(row)));
            }
        }
        listed.extend(unattended.into_iter().map(Listed::WithoutWorker));
        let reads = stream::iter(listed).map(|listed| self.read(listed));
        let runs: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        let mut runs: Vec<_> = runs.into_iter().flatten().collect();
        runs.sort_by_key(|run| Reverse(run.started_at));
        Ok((runs, (!self.token.is_empty()).then(|| self.token.clone())))
    }
}

impl Pages<'_> {
    /// `None` if retention has removed it since it was listed.
    async fn read(&self, listed: Listed) -> Result<Option<Run>> {
        let reader = self.reader;
        let brief = self.wanted.brief;
        found(match listed {
            Listed::Row(row) if brief => Ok(reader.view(&row).into_run()),
            Listed::Row(row) => reader.whole_run(&row.info.execution).await,
            Listed::WithoutWorker(run) if brief => reader.describe(&run).await.map(View::into_run),
            Listed::WithoutWorker(run) => reader.whole_run(&run).await,
        })
    }
}

/// Of the newest runs with no gate, those whose task queue has no worker.
pub async fn without_worker(reader: &Reader) -> Result<Vec<Execution>> {
    let condition = format!("{RUNNING} AND {GATES_ATTRIBUTE} IS NULL");
    let rows = reader.api.rows(&condition, MOST_CHECKED, "").await?;
    let now = Time::now();
    let mut queue_has_worker = HashMap::new();
    let mut executions = Vec::new();
    for row in rows.executions {
        let is_new = now.since(row.start_time) <= reader.worker_wait;
        if is_new || !row.keywords(PROBLEMS_ATTRIBUTE).is_empty() {
            continue;
        }
        if !queue_has_worker.contains_key(&row.task_queue) {
            let answer = has_worker(&reader.api, &row.task_queue, now).await?;
            queue_has_worker.insert(row.task_queue.clone(), answer);
        }
        if !queue_has_worker[&row.task_queue] {
            executions.push(row.execution);
        }
    }
    Ok(executions)
}

/// A worker that has died stays in the queue's list for minutes, so this goes by its last poll.
async fn has_worker(api: &Api, queue: &str, now: Time) -> Result<bool> {
    let queue: Value = found(api.get(&["task-queues", queue], &[]).await)?.unwrap_or_default();
    let pollers = queue["pollers"].items().iter();
    let mut last_polls = pollers.filter_map(|poller| poller["lastAccessTime"].time());
    Ok(last_polls.any(|at| now.since(at) < POLLER_LIFE))
}

/// The ids that start with `prefix`. A whole workflow id stands for that workflow alone.
pub async fn ids<'a>(
    reader: &'a Reader,
    prefix: &str,
    ids_of: fn(View<'a>) -> Vec<String>,
) -> Result<Ids> {
    let mut matches = Vec::new();
    let collect = |row: Info| {
        let ids = ids_of(reader.view(&row.into())).into_iter();
        matches.extend(ids.filter(|id| id.starts_with(prefix)));
        matches.len() < MOST_MATCHES
    };
    let condition = ids::starts_with(&ids::workflow_part(prefix));
    reader.api.each_row(&condition, collect).await?;
    let whole_workflow = format!("{prefix}@");
    if matches.iter().any(|id| id.starts_with(&whole_workflow)) {
        matches.retain(|id| id.starts_with(&whole_workflow));
    }
    Ok(Ids::Candidates(matches))
}
