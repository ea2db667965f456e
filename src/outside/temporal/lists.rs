//! Finds runs through Temporal's visibility store.

use std::cmp::Reverse;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::api::{Api, Description, GATES_ATTRIBUTE, Info, PROBLEMS_ATTRIBUTE, Rows};
use super::ids::{self, Execution};
use super::own::{self, RUN_TYPE};
use super::reader::Reader;
use super::sweep::Sweep;
use super::view::View;
use crate::model::{Result, Run, RunStatus};
use crate::outside::cache::lock;
use crate::outside::contract::{Ids, RunList, RunPages, WantedRuns};
use crate::outside::http::{PageTokens, found};

pub const RUNNING: &str = "ExecutionStatus='Running'";
const READS_AT_ONCE: usize = 8;
const MOST_MATCHES: usize = 100;

struct Pages<'a> {
    reader: &'a Reader,
    sweep: &'a Sweep,
    wanted: WantedRuns<'a>,
    conditions: Vec<String>,
    token: String,
    used: PageTokens,
}

/// Matches the running runs that have any of these attributes, or a mapping if `or_mapped`.
/// `None` if there can be none. The run has to be running, since a terminated one keeps its gates.
fn having(reader: &Reader, attributes: &[&'static str], or_mapped: bool) -> Option<String> {
    let known = attributes
        .iter()
        .filter(|name| reader.api.has_attribute(name));
    let mut signs = Vec::from_iter(known.map(|name| format!("{name} IS NOT NULL")));
    let types = Vec::from_iter(lock(&reader.mappings).keys().map(|name| ids::quoted(name)));
    if or_mapped && !types.is_empty() {
        signs.push(format!("WorkflowType IN ({})", types.join(",")));
    }
    match &signs[..] {
        [] => None,
        [one] => Some(format!("{RUNNING} AND {one}")),
        _ => Some(format!("{RUNNING} AND ({})", signs.join(" OR "))),
    }
}

/// How many runs publish a gate. It also finds out whether the namespace has the attribute.
pub async fn count_at_a_gate(reader: &Reader) -> Result<serde_json::Value> {
    let count = async || match having(reader, &[GATES_ATTRIBUTE], false) {
        Some(condition) => reader.api.count(&condition).await,
        None => Ok(Default::default()),
    };
    reader.api.with_known_attributes(count).await
}

/// Every run that may be at a gate, each cut down by `keep` as soon as it is read.
pub async fn at_a_gate<T: Send>(reader: &Reader, keep: fn(View) -> T) -> Result<Vec<T>> {
    let list = async || {
        let (mut kept, mut mapped) = (Vec::new(), Vec::new());
        let sort = |row: Info| {
            match reader.mapping_of(&row) {
                Some(_) => mapped.push(row.execution),
                None => kept.push(keep(reader.view(&row.into()))),
            }
            true
        };
        if let Some(condition) = having(reader, &[GATES_ATTRIBUTE], true) {
            reader.api.each_row(&condition, sort).await?;
        }
        Ok((kept, mapped))
    };
    let (mut kept, mapped) = reader.api.with_known_attributes(list).await?;
    kept.extend(read_each(mapped, async |run| reader.describe(&run).await.map(keep)).await?);
    Ok(kept)
}

/// A few at a time, in order. One that retention has removed since it was listed is left out.
pub async fn read_each<I: Send, T: Send, F: Future<Output = Result<T>> + Send>(
    items: Vec<I>,
    read: impl Fn(I) -> F,
) -> Result<Vec<T>> {
    let reads = Vec::from_iter(items.into_iter().map(read));
    let read: Vec<_> = stream::iter(reads)
        .buffered(READS_AT_ONCE)
        .map(found)
        .try_collect()
        .await?;
    Ok(read.into_iter().flatten().collect())
}

pub fn runs<'a>(reader: &'a Reader, sweep: &'a Sweep, wanted: WantedRuns<'a>) -> RunList<'a> {
    let mut conditions = Vec::from_iter(wanted.status.map(has_status));
    if let Some(parent) = wanted.parent {
        let Ok(parent) = Execution::of_run(parent) else {
            return RunList::All(Vec::new());
        };
        conditions.push(ids::starts_with(&parent.rerun_prefix()));
    }
    RunList::Pages(Box::new(Pages {
        reader,
        sweep,
        wanted,
        conditions,
        token: wanted.after.unwrap_or_default().into(),
        used: PageTokens::default(),
    }))
}

fn has_status(status: RunStatus) -> String {
    let statuses = match status {
        RunStatus::Running | RunStatus::Waiting => return RUNNING.into(),
        RunStatus::Completed | RunStatus::Rejected => "'Completed','ContinuedAsNew'",
        RunStatus::Cancelled => "'Canceled','Terminated'",
        // The workflow of a worker's run stays open until its failure is dealt with.
        RunStatus::Failed => {
            return format!(
                "(ExecutionStatus IN ('Failed','TimedOut') OR ({RUNNING} AND WorkflowType='{RUN_TYPE}'))"
            );
        }
    };
    format!("ExecutionStatus IN ({statuses})")
}

#[async_trait]
impl RunPages for Pages<'_> {
    async fn next_page(&mut self) -> Result<(Vec<Run>, Option<String>)> {
        let Self { reader, wanted, .. } = *self;
        self.used.check(&reader.api.http, &self.token)?;
        let mut swept = Vec::new();
        if wanted.attention && self.token.is_empty() {
            swept = self.sweep.troubled(reader).await?;
        }
        let page = reader
            .api
            .with_known_attributes(|| self.rows(&reader.api))
            .await?;
        self.token = page.next_page_token;

        // Each run to read, with its row if that tells enough for a brief listing.
        let mut listed = Vec::new();
        for row in page.executions.into_iter().map(Description::from) {
            // Checked here, or every waiting run would be read in full only to be dropped.
            if !own::is_plumbing(&row.info)
                && (!wanted.attention || reader.view(&row).needs_attention())
            {
                swept.retain(|run| *run != row.info.execution);
                listed.push((
                    row.info.execution.clone(),
                    reader.mapping_of(&row.info).is_none().then_some(row),
                ));
            }
        }
        listed.extend(swept.into_iter().map(|run| (run, None)));
        let read = async |(run, row): (Execution, Option<Description>)| match row {
            _ if !wanted.brief => reader.whole_run(&run).await,
            Some(row) => Ok(reader.view(&row).into_run()),
            None => reader.describe(&run).await.map(View::into_run),
        };
        let mut runs = read_each(listed, read).await?;
        runs.sort_by_key(|run| Reverse(run.started_at));
        Ok((runs, (!self.token.is_empty()).then(|| self.token.clone())))
    }
}

impl Pages<'_> {
    async fn rows(&self, api: &Api) -> Result<Rows> {
        let mut conditions = self.conditions.clone();
        if self.wanted.attention {
            match having(self.reader, &[PROBLEMS_ATTRIBUTE, GATES_ATTRIBUTE], false) {
                Some(signs) => conditions.push(signs),
                None => return Ok(Rows::default()),
            }
        }
        api.rows(&conditions.join(" AND "), self.wanted.limit, &self.token)
            .await
    }
}

/// The ids that start with `prefix`. A whole workflow id stands for that workflow alone.
pub async fn ids<'a>(
    reader: &'a Reader,
    prefix: &str,
    ids_of: fn(View<'a>) -> Vec<String>,
) -> Result<Ids> {
    let mut matches = Vec::new();
    let collect = |row: Info| {
        if own::is_plumbing(&row) {
            return true;
        }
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
