//! One filtered page of runs, from any of the ways in which an engine can list them.

use std::cmp::Reverse;

use super::local_state::LocalState;
use crate::model::{LazyValue, Result, Run, RunId, Time};
use crate::outside::contract::{OutsideEngine, RunList, RunLoader, RunPages, WantedRuns};
use crate::source::contract::{RunPage, RunQuery};

/// A place in the order of runs. A cursor names one, so runs that start meanwhile shift no page.
type Place = (Time, RunId);

struct Pager<'a> {
    local: &'a LocalState,
    query: &'a RunQuery,
    now: Time,
}

pub async fn page(
    engine: &impl OutsideEngine,
    local: &LocalState,
    query: &RunQuery,
) -> Result<RunPage> {
    if !query.filter.admits_source(&local.source) {
        return Ok(RunPage::default());
    }
    let wanted = WantedRuns {
        status: query.status.or_else(|| query.filter.required_status()),
        attention: query.attention,
        parent: query.parent.as_ref(),
        after: query.after.as_deref(),
        limit: query.limit,
        brief: query.brief,
    };
    let list = engine.list_runs(wanted).await?;
    let now = Time::now();
    let pager = Pager { local, query, now };
    match list {
        RunList::All(runs) => Ok(pager.cut_page(runs)),
        RunList::Index(index, loader) => pager.load_page(index, loader).await,
        RunList::Pages(pages) => pager.first_page_with_a_match(pages).await,
    }
}

impl Pager<'_> {
    fn cut_page(&self, runs: Vec<Run>) -> RunPage {
        let place = |run: &Run| (run.started_at, run.run_id.clone());
        let mut runs = self.newest_first(self.matches(runs), place);
        let mut next = None;
        if runs.len() > self.query.limit {
            runs.truncate(self.query.limit);
            next = runs.last().map(|run| cursor(&place(run)));
        }
        RunPage { runs, next }
    }

    async fn load_page(
        &self,
        mut index: Vec<Place>,
        loader: Box<dyn RunLoader + '_>,
    ) -> Result<RunPage> {
        if let Some(parent) = &self.query.parent {
            index.retain(|(_, run)| self.local.may_be_child(run, parent));
        }
        let mut unread = self.newest_first(index, Place::clone).into_iter();
        let mut page = RunPage::default();
        while unread.len() > 0 && page.runs.len() < self.query.limit {
            let room = self.query.limit - page.runs.len();
            let batch_size = room.min(loader.batch_size());
            let batch: Vec<_> = unread.by_ref().take(batch_size).collect();
            page.next = batch.last().filter(|_| unread.len() > 0).map(cursor);
            let ids: Vec<_> = batch.into_iter().map(|(_, id)| id).collect();
            page.runs.extend(self.matches(loader.load(&ids).await?));
        }
        if loader.cuts_values() {
            for run in &mut page.runs {
                run.params = LazyValue::default();
                run.output = LazyValue::default();
            }
        }
        Ok(page)
    }

    async fn first_page_with_a_match(&self, mut pages: Box<dyn RunPages + '_>) -> Result<RunPage> {
        loop {
            let (runs, next) = pages.next_page().await?;
            let runs = self.matches(runs);
            if !runs.is_empty() || next.is_none() {
                return Ok(RunPage { runs, next });
            }
        }
    }

    fn matches(&self, runs: Vec<Run>) -> Vec<Run> {
        runs.into_iter()
            .map(|run| self.local.apply_to_run(run))
            .filter(|run| self.query.admits(run, &run.search_text(), self.now))
            .collect()
    }

    /// Sorts the rows, and drops those that earlier pages have covered.
    fn newest_first<T>(&self, mut rows: Vec<T>, place: impl Fn(&T) -> Place) -> Vec<T> {
        if let Some(last_seen) = self.query.after.as_deref().and_then(parse_cursor) {
            rows.retain(|row| place(row) < last_seen);
        }
        rows.sort_by_cached_key(|row| Reverse(place(row)));
        rows
    }
}

fn cursor((started, run): &Place) -> String {
    format!("{}:{run}", started.0)
}

fn parse_cursor(cursor: &str) -> Option<Place> {
    let (started, run) = cursor.split_once(':')?;
    Some((Time(started.parse().ok()?), RunId(run.into())))
}
