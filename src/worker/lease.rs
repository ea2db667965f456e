//! An activity's heartbeats, and what becomes of its commands once Temporal no longer hears them.
//!
//! Temporal gives a silent activity to another worker after [`HEARTBEAT_TIMEOUT`]. By then, nothing
//! that this one started may still be running.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use temporalio_client::NamespacedClient;
use temporalio_client::tonic::{Code as Status, Request};
use temporalio_common::protos::temporal::api::workflowservice::v1::RecordActivityTaskHeartbeatRequest;
use temporalio_sdk::activities::ActivityContext;

use crate::engine::process::{Group, Owner};
use crate::model::{Code, Refusal, Result};
use crate::outside::cache::lock;

pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(22);
const BEAT: Duration = Duration::from_secs(1);
const BEAT_TIMEOUT: Duration = Duration::from_secs(2);
/// With no beat confirmed for this long, a command gets SIGTERM.
const LAPSE: Duration = Duration::from_secs(14);
/// Kills its process group after 17 seconds without a SIGWINCH, of which `$1` have passed. It is a
/// process of its own, so that it works even if the worker hangs or is stopped.
const WATCHDOG: &str = "trap '' TERM INT HUP; trap 'n=0' WINCH; n=$1; \
                        while [ $n -lt 17 ]; do sleep 1; n=$((n + 1)); done; kill -s KILL 0";

pub struct Lease {
    context: ActivityContext,
    standing: Mutex<Standing>,
}

struct Standing {
    /// When the latest beat that Temporal confirmed was sent.
    confirmed: Instant,
    is_lost: bool,
    is_cancelled: bool,
    watchdog: Option<Child>,
}

impl Lease {
    pub fn new(context: ActivityContext) -> Self {
        let standing = Standing {
            confirmed: Instant::now(),
            is_lost: false,
            is_cancelled: false,
            watchdog: None,
        };
        Self {
            context,
            standing: Mutex::new(standing),
        }
    }

    pub async fn keep(&self) -> Infallible {
        loop {
            tokio::time::sleep(BEAT).await;
            // The SDK keeps a timeout of its own, but does not say whether a beat arrived.
            let _ = self.context.record_heartbeat(()).await;
            self.beat().await;
        }
    }

    /// Returns whether Temporal has just said that the activity is still this worker's.
    pub async fn beat(&self) -> bool {
        if self.check().is_err() {
            return false;
        }
        let client = self.context.client();
        let request = RecordActivityTaskHeartbeatRequest {
            task_token: self.context.info().task_token.clone(),
            namespace: client.namespace(),
            identity: client.identity(),
            ..Default::default()
        };
        let (mut service, sent) = (client.connection().workflow_service(), Instant::now());
        let reply = tokio::time::timeout(
            BEAT_TIMEOUT,
            service.record_activity_task_heartbeat(Request::new(request)),
        )
        .await;
        let mut standing = lock(&self.standing);
        match reply {
            Ok(Ok(reply)) if sent.elapsed() <= BEAT_TIMEOUT => {
                standing.confirmed = standing.confirmed.max(sent);
                standing.is_cancelled |= reply.get_ref().cancel_requested;
                if let Some(watchdog) = &standing.watchdog {
                    let _ = kill_process(Pid::from_child(watchdog), Signal::WINCH);
                }
                return true;
            }
            Ok(Err(status)) if status.code() == Status::NotFound => standing.is_lost = true,
            _ => {}
        }
        false
    }

    /// Waits until Temporal confirms the activity afresh, or it is lost.
    pub async fn confirm(&self) -> Result<()> {
        while !self.beat().await {
            self.check()?;
            tokio::time::sleep(BEAT).await;
        }
        Ok(())
    }

    /// Refuses once the activity may have gone to another worker.
    pub fn check(&self) -> Result<()> {
        let mut standing = lock(&self.standing);
        standing.is_lost |= standing.confirmed.elapsed() >= LAPSE;
        if standing.is_lost {
            let message = "its worker lost touch with Temporal, and stopped it";
            return Err(Refusal::new(Code::Unreachable, message, ""));
        }
        Ok(())
    }

    pub fn is_wanted(&self) -> bool {
        self.check().is_ok() && !lock(&self.standing).is_cancelled
    }

    /// Call this once a command has ended, since what it left in the background may live on.
    pub fn stop_watching(&self) {
        if let Some(mut watchdog) = lock(&self.standing).watchdog.take() {
            let _ = watchdog.kill();
            let _ = watchdog.wait();
        }
    }
}

impl Owner for Lease {
    fn new_group(&self) -> std::io::Result<Group> {
        self.stop_watching();
        let group = Group::new([Stdio::null(), Stdio::null()])?;
        let mut standing = lock(&self.standing);
        let passed = standing.confirmed.elapsed().as_secs().to_string();
        let mut watchdog = Command::new("/bin/sh");
        watchdog
            .args(["-c", WATCHDOG, "watchdog", &passed])
            .process_group(group.id())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        standing.watchdog = Some(watchdog.spawn()?);
        Ok(group)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.stop_watching();
    }
}
