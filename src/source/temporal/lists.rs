//! Finding runs through Temporal's visibility store.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::api::{Description, GATES_ATTRIBUTE, Info, PROBLEMS_ATTRIBUTE, Tokens};
use super::view::View;
use super::{RUNNING, Temporal, ids, run_key};
use crate::model::{Result, Run, RunStatus, Time};
use crate::source::http::found;
use crate::source::{RunPage, RunQuery, listing};

const AT_ONCE: usize = 8;
const MOST_MATCHES: usize = 100;
const MOST_UNATTENDED: usize = 100;
/// A live worker polls again within a minute.
const POLLER_LIFE: Duration = Duration::from_secs(75);

impl Temporal {
    pub(super) async fn page(&self, query: &RunQuery) -> Result<RunPage> {
        if query
            .parent
            .as_ref()
            .is_some_and(|parent| run_key(parent).is_err())
        {
            return Ok(RunPage::default());
        }
        let (condition, now) = (self.condition(query).await?, Time::now());
        let (mut token, mut used) = (query.after.clone().unwrap_or_default(), Tokens::default());
        let mut unattended = if query.attention && token.is_empty() {
            self.unattended().await?
        } else {
            Vec::new()
        };
        loop {
            let mut page = self.api.rows(&condition, query.limit, &token).await?;
            token = page.next_page_token;
            if query.attention {
                // Or else every waiting run would be read in full, only to be dropped.
                let described = std::mem::take(&mut page.executions)
                    .into_iter()
                    .map(Description::from);
                let troubled =
                    described.filter(|described| self.view(described).run.attention.is_some());
                page.executions = troubled.map(|described| described.info).collect();
            }
            let listed = stream::iter(page.executions)
                .map(|info| self.listed_run(info, query.brief))
                .buffered(AT_ONCE);
            let mut listed: Vec<_> = listed.try_collect().await?;
            // A row does not show that its work lies unclaimed.
            let described = stream::iter(std::mem::take(&mut unattended))
                .map(|info| self.described_run(info, query.brief));
            listed.extend(described.buffered(AT_ONCE).try_collect::<Vec<_>>().await?);
            let mut runs: Vec<_> = listed
                .into_iter()
                .flatten()
                .filter(|run| query.admits(run, &run.words(), now))
                .collect();
            if !runs.is_empty() || token.is_empty() {
                runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
                return Ok(RunPage {
                    runs,
                    next: Some(token).filter(|token| !token.is_empty()),
                });
            }
            used.check(&self.api, &token)?;
        }
    }

    async fn listed_run(&self, info: Info, brief: bool) -> Result<Option<Run>> {
        if brief {
            Ok(Some(self.view(&info.into()).into_run()))
        } else {
            found(self.whole_run(&info.execution).await)
        }
    }

    async fn described_run(&self, info: Info, brief: bool) -> Result<Option<Run>> {
        if !brief {
            return self.listed_run(info, brief).await;
        }
        Ok(found(self.api.describe(&info.execution).await)?
            .map(|described| self.view(&described).into_run()))
    }

    /// Of the newest runs with no gate, those whose task queue has no worker.
    pub(super) async fn unattended(&self) -> Result<Vec<Info>> {
        let rows = self
            .api
            .rows(
                &format!("{RUNNING} AND {GATES_ATTRIBUTE} IS NULL"),
                MOST_UNATTENDED,
                "",
            )
            .await?;
        let (mut unattended, mut polled, now) = (Vec::new(), HashMap::new(), Time::now());
        for info in rows.executions {
            if now.since(info.start_time) <= self.worker_wait
                || !info.keywords(PROBLEMS_ATTRIBUTE).is_empty()
            {
                continue;
            }
            if !polled.contains_key(&info.task_queue) {
                let queue: Option<Value> =
                    found(self.api.get(&["task-queues", &info.task_queue], &[]).await)?;
                // A worker that has died stays in the list for minutes.
                let pollers = queue
                    .iter()
                    .filter_map(|queue| queue["pollers"].as_array())
                    .flatten();
                let mut times =
                    pollers.filter_map(|poller| poller["lastAccessTime"].as_str()?.parse().ok());
                polled.insert(
                    info.task_queue.clone(),
                    times.any(|at| now.since(at) < POLLER_LIFE),
                );
            }
            if !polled[&info.task_queue] {
                unattended.push(info);
            }
        }
        Ok(unattended)
    }

    /// A condition that admits at least what `query` does.
    pub(super) async fn condition(&self, query: &RunQuery) -> Result<String> {
        let mut conditions = Vec::new();
        conditions.extend(
            query
                .status
                .or(query.filter.status())
                .map(|status| match status {
                    RunStatus::Running | RunStatus::Waiting => RUNNING.to_owned(),
                    RunStatus::Completed | RunStatus::Rejected => {
                        "ExecutionStatus IN ('Completed','ContinuedAsNew')".into()
                    }
                    RunStatus::Cancelled => "ExecutionStatus IN ('Canceled','Terminated')".into(),
                    RunStatus::Failed => "ExecutionStatus IN ('Failed','TimedOut')".into(),
                }),
        );
        if let Some(parent) = &query.parent {
            conditions.push(ids::starts_with(&run_key(parent)?.rerun_prefix()));
        }
        if query.attention {
            // Asking for an attribute that the server lacks is an error.
            let known: Value = self.api.get(&["search-attributes"], &[]).await?;
            let has = |name: &&str| {
                ["customAttributes", "systemAttributes"]
                    .iter()
                    .any(|set| known[set].get(name).is_some())
            };
            let set: Vec<_> = [PROBLEMS_ATTRIBUTE, GATES_ATTRIBUTE]
                .into_iter()
                .filter(has)
                .map(|name| format!("{name} IS NOT NULL"))
                .collect();
            conditions.push(RUNNING.into());
            conditions.extend((!set.is_empty()).then(|| format!("({})", set.join(" OR "))));
        }
        Ok(conditions.join(" AND "))
    }

    /// The ids that start with `prefix`. A whole workflow id stands for that workflow alone.
    pub(super) async fn search(
        &self,
        prefix: &str,
        ids: fn(View) -> Vec<String>,
    ) -> Result<Vec<String>> {
        let query = ids::starts_with(&ids::workflow_part(prefix));
        let mut found = Vec::new();
        let gather = |info: Info| {
            found.extend(
                ids(self.view(&info.into()))
                    .into_iter()
                    .filter(|id| id.starts_with(prefix)),
            );
            found.len() < MOST_MATCHES
        };
        self.api.each_row(&query, gather).await?;
        let whole = format!("{prefix}@");
        if found.iter().any(|id| id.starts_with(&whole)) {
            found.retain(|id| id.starts_with(&whole));
        }
        Ok(listing::matching(prefix, found))
    }
}
