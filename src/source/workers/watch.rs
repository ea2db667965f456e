//! Notices changes in the runs that were read last. Temporal's lists show gates, but not a step's progress.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use super::Workers;
use super::reads::Reading;
use crate::model::{Result, RunId, RunStatus};
use crate::outside::cache::lock;
use crate::outside::hash::fingerprint;
use crate::source::contract::Changes;

/// The selected run, and those beside it that a console reads ahead.
const MOST_RUNS: usize = 4;
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Watch(Mutex<Watched>);

#[derive(Default)]
struct Watched {
    runs: VecDeque<Seen>,
    /// How many changes have been seen in them.
    count: u64,
    last_action: Option<Instant>,
    /// The adapter's wait, with its cursor. It outlives each of ours, or a slow list would never end.
    others: Option<(String, Shared<BoxFuture<'static, Result<Changes>>>)>,
}

struct Seen {
    id: RunId,
    state: u64,
    is_running: bool,
    is_open: bool,
}

impl Watch {
    pub async fn add(&self, reading: &Reading<'_>) {
        let run = reading.brief_run().await;
        let attention = run.attention.as_ref().map(|attention| &attention.detail);
        let seen = Seen {
            state: fingerprint((
                run.trace_count,
                run.status,
                run.undismissed,
                attention,
                &run.queued_behind,
            )),
            is_running: run.status == RunStatus::Running,
            is_open: reading.description.info.is_open(),
            id: run.run_id.clone(),
        };
        let watched = &mut *lock(&self.0);
        match watched.runs.iter_mut().find(|known| known.id == seen.id) {
            Some(known) => {
                watched.count += u64::from(known.state != seen.state);
                *known = seen;
            }
            None => {
                watched.runs.push_front(seen);
                watched.runs.truncate(MOST_RUNS);
            }
        }
    }

    pub fn expect_change(&self) {
        lock(&self.0).last_action = Some(Instant::now());
    }

    /// A cursor is our count, a colon, and the adapter's cursor.
    pub async fn changes(&self, source: &Workers, cursor: Option<&str>) -> Result<Changes> {
        let Some((count, others_cursor)) = cursor.and_then(|cursor| cursor.split_once(':')) else {
            return Ok(self.with_count(source.others.changes(None).await?));
        };
        let mut others = self.others_wait(source, others_cursor);
        let began = Instant::now();
        loop {
            let (count_now, pause, runs, logs) = {
                let watched = lock(&self.0);
                let since_action = watched.last_action.map_or(Duration::MAX, |at| at.elapsed());
                let ids = |wanted: fn(&Seen) -> bool| {
                    Vec::from_iter(
                        watched
                            .runs
                            .iter()
                            .filter(|seen| wanted(seen))
                            .map(|seen| seen.id.clone()),
                    )
                };
                (
                    watched.count,
                    (since_action / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
                    ids(|_| true),
                    ids(|seen| seen.is_running),
                )
            };
            let has_changed = count != count_now.to_string();
            // Nothing tells of a log's growth, so a running step's is taken to have grown.
            if has_changed || (!logs.is_empty() && began.elapsed() >= LONGEST_PAUSE) {
                return Ok(Changes {
                    cursor: format!("{count_now}:{others_cursor}"),
                    runs: Some(if has_changed { runs } else { Vec::new() }),
                    logs,
                    attention_unchanged: !has_changed,
                });
            }
            if let Ok(changes) = tokio::time::timeout(pause, &mut others).await {
                lock(&self.0).others = None;
                return Ok(self.with_count(changes?));
            }
            let open = Vec::from_iter(
                lock(&self.0)
                    .runs
                    .iter()
                    .filter(|seen| seen.is_open)
                    .map(|seen| seen.id.clone()),
            );
            for id in open {
                // The adapter's wait tells of an outage.
                let _ = source.read_and_watch(&id).await;
            }
        }
    }

    fn with_count(&self, changes: Changes) -> Changes {
        Changes {
            cursor: format!("{}:{}", lock(&self.0).count, changes.cursor),
            ..changes
        }
    }

    fn others_wait(
        &self,
        source: &Workers,
        cursor: &str,
    ) -> Shared<BoxFuture<'static, Result<Changes>>> {
        let mut watched = lock(&self.0);
        watched.others.take_if(|(since, _)| since != cursor);
        let (_, wait) = watched.others.get_or_insert_with(|| {
            let (others, since) = (source.others.clone(), cursor.to_owned());
            (
                since.clone(),
                async move { others.changes(Some(&since)).await }
                    .boxed()
                    .shared(),
            )
        });
        wait.clone()
    }
}
