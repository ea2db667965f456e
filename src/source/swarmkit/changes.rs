//! Notices change: one small request a second when idle, and now and then a whole reading.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::SwarmKit;
use super::api::JobStatus;
use crate::model::{Result, RunId};
use crate::source::Changes;

const IDLE_POLL: Duration = Duration::from_secs(1);
const BUSY_POLL: Duration = Duration::from_millis(300);
const WATCHED_POLL: Duration = Duration::from_secs(5);
/// SwarmKit logs nothing for a resume, or for a decision made with its own command line.
const WHOLE_READING: Duration = Duration::from_secs(30);
/// Past this many, the rest are left to the log and the whole reading.
const MOST_FOLLOWED: usize = 10;

#[derive(Serialize, Deserialize)]
struct Cursor {
    event: Option<String>,
    /// Jobs to look at one by one, since no event marks a job's end.
    moving: Vec<RunId>,
}

#[derive(Deserialize)]
struct Logged {
    event_id: String,
}

pub struct Pulse(Mutex<Reading>);

struct Reading {
    /// The fingerprint of the jobs and items.
    state: Option<u64>,
    at: Instant,
    /// The watch's count of writes.
    writes: u64,
}

impl Pulse {
    pub fn new() -> Self {
        Self(Mutex::new(Reading {
            state: None,
            at: Instant::now(),
            writes: 0,
        }))
    }

    fn last(&self) -> MutexGuard<'_, Reading> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first listing is what later readings are compared with.
    pub fn listed(&self, state: u64) {
        self.last().state.get_or_insert(state);
    }
}

impl SwarmKit {
    pub async fn next_change(&self, cursor: Option<&str>) -> Result<Changes> {
        let Some(cursor) = cursor.and_then(|cursor| serde_json::from_str::<Cursor>(cursor).ok())
        else {
            return self.now().await;
        };
        loop {
            let writes = self.watch.writes();
            if self.moved(&cursor).await? {
                return self.now().await;
            }
            let due = {
                let last = self.pulse.last();
                last.writes != writes || last.at.elapsed() >= WHOLE_READING
            };
            if due {
                let (.., state) = self.jobs_and_items().await?;
                if self.pulse.last().state.is_some_and(|last| last != state) {
                    return self.now().await;
                }
                *self.pulse.last() = Reading {
                    state: Some(state),
                    at: Instant::now(),
                    writes,
                };
            }
            let pause = match cursor.moving.is_empty() {
                false => BUSY_POLL,
                // A write may not have been readable yet.
                true if self.watch.working() && !due => WATCHED_POLL,
                true => IDLE_POLL,
            };
            self.watch.wait(writes, pause).await;
        }
    }

    async fn last_event(&self) -> Result<Option<String>> {
        let newest: Vec<Logged> = self.api.get(&["audit"], &[("limit", "1")]).await?;
        Ok(newest.into_iter().next().map(|event| event.event_id))
    }

    async fn moved(&self, cursor: &Cursor) -> Result<bool> {
        for id in &cursor.moving {
            if !self
                .api
                .job(id)
                .await?
                .is_some_and(|job| job.status.moving())
            {
                return Ok(true);
            }
        }
        Ok(self.last_event().await? != cursor.event)
    }

    /// The caller lists next, and that listing becomes the one to compare with.
    async fn now(&self) -> Result<Changes> {
        let (writes, event) = (self.watch.writes(), self.last_event().await?);
        let mut moving = self.running(&self.jobs().await?);
        moving.sort_by_key(|job| (job.status != JobStatus::Running, job.created_at));
        let moving = moving
            .into_iter()
            .take(MOST_FOLLOWED)
            .map(|job| job.job_id)
            .collect();
        *self.pulse.last() = Reading {
            state: None,
            at: Instant::now(),
            writes,
        };
        Ok(Changes {
            cursor: serde_json::to_string(&Cursor { event, moving }).unwrap_or_default(),
            ..Changes::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use crate::source::stub::Stub;

    async fn server() -> Stub {
        let replies = json!({
            "/audit": [{"event_id": "1"}], "/jobs": [], "/jobs/history": [], "/review/all": [],
            "/whoami": {"client_id": "alice"}, "/fleet/state": {"artifacts": {}},
        });
        Stub::serve(replies).await
    }

    #[tokio::test]
    async fn idle_it_asks_only_for_the_newest_event_and_returns_on_a_new_one() {
        let server = server().await;
        let waiting = server.wait_for_change(server.connect("swarmkit", "")).await;
        assert_eq!(server.next_requests(2).await, ["/audit", "/audit"]);
        assert!(!waiting.is_finished());
        server.set("/audit", json!([{"event_id": "2"}]));
        waiting.await.unwrap();
    }

    #[tokio::test]
    async fn the_end_of_a_job_is_noticed_although_no_event_marks_it() {
        let server = server().await;
        let job = |status| json!({"job_id": "j", "status": status, "topology": "t", "created_at": "2026-01-01T00:00Z"});
        server.set("/jobs", json!([job("running")]));
        server.set("/jobs/j", job("running"));
        let waiting = server.wait_for_change(server.connect("swarmkit", "")).await;
        server.next_requests(3).await;
        assert!(!waiting.is_finished());
        server.set("/jobs/j", job("completed"));
        waiting.await.unwrap();
    }

    #[tokio::test]
    async fn a_write_in_the_workspace_sets_off_a_whole_reading() {
        let (server, dir) = (server().await, tempfile::tempdir().unwrap());
        let reviews = dir.path().join(".swarmkit/reviews");
        std::fs::create_dir_all(&reviews).unwrap();
        let source = server.connect("swarmkit", &format!(",workspace={}", dir.path().display()));
        let waiting = server.wait_for_change(Arc::clone(&source)).await;
        source.gates(None).await.unwrap();
        let item = json!({"id": "i", "kind": "other", "status": "pending", "timestamp": "2026-01-01T00:00Z"});
        server.set("/review/all", json!([item]));
        std::fs::write(reviews.join("i.json"), "{}").unwrap();
        waiting.await.unwrap();
        assert_eq!(source.gates(None).await.unwrap().len(), 1);
    }
}
