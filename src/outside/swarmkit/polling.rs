//! Notices changes: one small request for the newest event, and now and then a full read.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::api::{Api, Item, JobStatus};
use super::client::{Client, Jobs};
use crate::model::{Result, RunId};
use crate::outside::cache::lock;
use crate::outside::contract::{Poll, Polling};
use crate::outside::hash::fingerprint;

pub const PACE: Polling = Polling {
    first_pause: Duration::ZERO,
    watched_pause: Duration::from_secs(5),
    ..Polling::DEFAULT
};
const PAUSE_WHILE_JOBS_RUN: Duration = Duration::from_millis(300);
/// SwarmKit logs no event for a resume, or for a decision made with its own command line.
const FULL_READ_EVERY: Duration = Duration::from_secs(30);
/// Past this many active jobs, the rest are left to the event log and the full read.
const MOST_FOLLOWED: usize = 10;

#[derive(Serialize, Deserialize)]
struct Cursor {
    event: Option<String>,
    /// Active jobs, which are fetched one by one, since no event marks a job's end.
    moving: Vec<RunId>,
}

#[derive(Deserialize)]
struct AuditEntry {
    event_id: String,
}

pub struct Poller(Mutex<FullRead>);

#[derive(Clone, Copy)]
struct FullRead {
    /// Of the jobs and items. `None` until the first listing since the last change.
    fingerprint: Option<u64>,
    at: Instant,
    /// The watch's count of writes.
    writes: u64,
}

impl FullRead {
    fn now(fingerprint: Option<u64>, writes: u64) -> Self {
        Self {
            fingerprint,
            at: Instant::now(),
            writes,
        }
    }
}

impl Poller {
    pub fn new() -> Self {
        Self(Mutex::new(FullRead::now(None, 0)))
    }

    /// The first listing after a change is what later full reads are compared with.
    pub fn note_listing(&self, jobs: &Jobs, items: &[Item]) {
        let listed = fingerprint_of(jobs, items);
        lock(&self.0).fingerprint.get_or_insert(listed);
    }

    pub async fn poll(&self, client: &Client, cursor: Option<&str>) -> Result<Poll> {
        let Ok(cursor) = serde_json::from_str::<Cursor>(cursor.unwrap_or_default()) else {
            return self.changed(client).await;
        };
        let writes = client.watch.writes();
        if has_moved(&client.api, &cursor).await? {
            return self.changed(client).await;
        }
        let mut longest_pause = None;
        let last = *lock(&self.0);
        if last.writes != writes || last.at.elapsed() >= FULL_READ_EVERY {
            let jobs = client.jobs().await?;
            let now = fingerprint_of(&jobs, &client.api.items().await?);
            let before = lock(&self.0).fingerprint;
            if before.is_some_and(|before| before != now) {
                return self.changed(client).await;
            }
            *lock(&self.0) = FullRead::now(Some(now), writes);
            // The write that the watch saw may not have been readable yet.
            longest_pause = Some(PACE.pause);
        }
        if !cursor.moving.is_empty() {
            longest_pause = Some(PAUSE_WHILE_JOBS_RUN);
        }
        Ok(Poll::Unchanged { longest_pause })
    }

    async fn changed(&self, client: &Client) -> Result<Poll> {
        let writes = client.watch.writes();
        let event = newest_event(&client.api).await?;
        let mut active = client.jobs().await?.active();
        active.sort_by_key(|job| (job.status != JobStatus::Running, job.created_at));
        active.truncate(MOST_FOLLOWED);
        let moving = active.into_iter().map(|job| job.job_id).collect();
        *lock(&self.0) = FullRead::now(None, writes);
        let cursor = serde_json::to_string(&Cursor { event, moving });
        Ok(Poll::Changed(cursor.unwrap_or_default()))
    }
}

async fn newest_event(api: &Api) -> Result<Option<String>> {
    let newest: Vec<AuditEntry> = api.get(&["audit"], &[("limit", "1")]).await?;
    Ok(newest.into_iter().next().map(|entry| entry.event_id))
}

async fn has_moved(api: &Api, cursor: &Cursor) -> Result<bool> {
    for id in &cursor.moving {
        if api.job(id).await?.is_none_or(|job| !job.status.active()) {
            return Ok(true);
        }
    }
    Ok(newest_event(api).await? != cursor.event)
}

fn fingerprint_of(jobs: &Jobs, items: &[Item]) -> u64 {
    // Combined with XOR, since the jobs are in no order.
    let mut statuses = 0;
    for (id, job) in &jobs.listed {
        statuses ^= fingerprint((id, job.status));
    }
    fingerprint((statuses, items))
}
