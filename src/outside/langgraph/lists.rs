//! Lists threads as gates and runs. A list does not tell reliably which gates are open, so a thread
//! that may have one costs two more requests.

use std::collections::HashSet;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::api::{Api, MOST_THREADS, Thread, ThreadStatus};
use super::snapshot::{CANCELLED, Snapshot};
use super::view::{View, outline};
use crate::model::{Gate, LazyValue, Result, Run, RunStatus};
use crate::outside::cache::Cache;
use crate::outside::contract::{RunList, RunPages, WantedRuns};
use crate::outside::http::found;
use crate::outside::json::Lenient;

const READS_AT_ONCE: usize = 8;

/// By thread: its `updated_at` when it was last read, and its view then, without the output.
pub type ViewCache = Cache<String, (jiff::Timestamp, View)>;

pub struct Lists<'a> {
    pub api: &'a Api,
    pub cache: &'a ViewCache,
}

struct Pages<'a> {
    lists: Lists<'a>,
    wanted: WantedRuns<'a>,
    offset: usize,
    /// The first thread of the page before, to stop on a server that ignores the offset.
    previous_first: Option<String>,
}

impl<'a> Lists<'a> {
    pub async fn pending_gates(&self) -> Result<Vec<Gate>> {
        // A refused answer leaves the thread in error, with its gate open.
        let statuses = [ThreadStatus::Interrupted, ThreadStatus::Error];
        let threads = self.unfinished(&statuses).await?;
        let listed: HashSet<_> = threads.iter().map(|thread| &thread.thread_id).collect();
        self.cache
            .retain(|id, (_, view)| listed.contains(id) || view.run.status == RunStatus::Cancelled);
        let views = self.views(threads, true).await?;
        Ok(views.into_iter().flat_map(|view| view.gates).collect())
    }

    pub async fn runs(self, wanted: WantedRuns<'a>) -> Result<RunList<'a>> {
        use ThreadStatus::{Busy, Error, Interrupted};
        let statuses: &[_] = match wanted.status {
            Some(RunStatus::Running) => &[Busy],
            Some(RunStatus::Failed) => &[Error],
            Some(RunStatus::Waiting) => &[Interrupted, Error, Busy],
            _ if wanted.attention => &[Interrupted, Error, Busy],
            _ => {
                let offset = wanted.after.and_then(|after| after.parse().ok());
                return Ok(RunList::Pages(Box::new(Pages {
                    lists: self,
                    wanted,
                    offset: offset.unwrap_or(0),
                    previous_first: None,
                })));
            }
        };
        let threads = self.unfinished(statuses).await?;
        let views = self.views(threads, wanted.brief).await?;
        Ok(RunList::All(runs_of(views)))
    }

    /// Leaves out threads that have been deleted since they were listed.
    pub async fn views(&self, threads: Vec<Thread>, brief: bool) -> Result<Vec<View>> {
        let reads = stream::iter(threads).map(|thread| self.view(thread, brief));
        let views: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        Ok(views.into_iter().flatten().collect())
    }

    async fn view(&self, thread: Thread, brief: bool) -> Result<Option<View>> {
        if brief && let Some(view) = self.view_without_reading(&thread) {
            return Ok(Some(view));
        }
        let Some(snapshot) = found(Snapshot::of_thread(self.api, thread).await)? else {
            return Ok(None);
        };
        let mut view = View::new(&snapshot);
        if brief && !snapshot.busy() && snapshot.unreadable.is_none() {
            view.run.output = LazyValue::default();
            let entry = (snapshot.thread.updated_at, view.clone());
            self.cache.insert(snapshot.thread.thread_id, entry);
        }
        Ok(Some(view))
    }

    /// For a thread that has completed, or has not changed since it was last read.
    fn view_without_reading(&self, thread: &Thread) -> Option<View> {
        // The server names the graph when the first run starts.
        let has_started = !thread.metadata["graph_id"].text().is_empty();
        let has_completed = has_started
            && thread.status == ThreadStatus::Idle
            && !may_wait(thread)
            && thread.metadata[CANCELLED].is_null();
        if has_completed {
            return Some(View {
                run: outline(thread),
                gates: Vec::new(),
                never_answered: false,
            });
        }
        let (read_at, view) = self.cache.get(&thread.thread_id)?;
        (read_at == thread.updated_at && thread.status != ThreadStatus::Busy).then_some(view)
    }

    /// Every thread with one of these statuses, and the idle ones that may still have a gate.
    async fn unfinished(&self, statuses: &[ThreadStatus]) -> Result<Vec<Thread>> {
        let mut threads = Vec::new();
        for status in statuses {
            threads.extend(self.api.search_all(json!({"status": status})).await?);
        }
        // Finished threads are idle too, and there may be any number, so this reads one page.
        let idle = json!({"status": ThreadStatus::Idle, "sort_by": "updated_at"});
        let idle = self.api.search(idle, 0, MOST_THREADS).await?.threads;
        threads.extend(idle.into_iter().filter(may_wait));
        let mut seen = HashSet::new();
        threads.retain(|thread| seen.insert(thread.thread_id.clone()));
        Ok(threads)
    }
}

#[async_trait]
impl RunPages for Pages<'_> {
    async fn next_page(&mut self) -> Result<(Vec<Run>, Option<String>)> {
        let mut search = json!({"sort_by": "created_at", "sort_order": "desc"});
        if let Some(parent) = self.wanted.parent {
            search["metadata"] = json!({"parent_job_id": parent});
        }
        let limit = self.wanted.limit.clamp(1, MOST_THREADS);
        let page = self.lists.api.search(search, self.offset, limit).await?;
        let first = page.threads.first().map(|thread| thread.thread_id.clone());
        let has_more = page.has_more && first != self.previous_first;
        self.previous_first = first;
        self.offset = self.offset.saturating_add(page.threads.len());
        let views = self.lists.views(page.threads, self.wanted.brief).await?;
        Ok((runs_of(views), has_more.then(|| self.offset.to_string())))
    }
}

/// Cancelling an answer that is still queued leaves the thread idle, with its gate open.
fn may_wait(thread: &Thread) -> bool {
    thread.listed_interrupts().next().is_some()
}

fn runs_of(views: Vec<View>) -> Vec<Run> {
    views.into_iter().map(|view| view.run).collect()
}
