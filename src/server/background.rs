//! The server's background tasks: the clock, the change feed, triggers, leases, notifications and
//! clean-up.

use std::collections::HashMap;
use std::time::Duration;

use super::notifier;
use super::state::Server;
use crate::engine::Engine;
use crate::model::{Lease, Result, RunId};
use crate::source::NativeSource;

const SECOND: Duration = Duration::from_secs(1);
const CLEAN_UP_EVERY: Duration = Duration::from_secs(900);

/// Never returns.
pub async fn run(server: &Server) {
    let local = &server.local;
    tokio::join!(
        repeat(server, "keep the clock", || local.keep_time()),
        repeat(server, "watch the store", || server.feed.poll(local)),
        repeat(server, "keep the schedules", || keep_schedules(server)),
        repeat(server, "start triggered runs", || deliver_next(server)),
        repeat(server, "withdraw abandoned asks", || watch_leases(server)),
        repeat(server, "send notifications", || notifier::run(server)),
        repeat(server, "tidy the store", || clean_up(server)),
    );
}

/// Runs `task` again whenever it ends. After a failure it waits a second, and warns "cannot
/// `purpose`" unless the try before failed in the same way.
async fn repeat<F: Future<Output = Result<()>>>(
    server: &Server,
    purpose: &str,
    task: impl Fn() -> F,
) {
    let mut last_failure = None;
    loop {
        let failure = task().await.err();
        if let Some(refusal) = &failure {
            if failure != last_failure {
                server.warn(&format!("cannot {purpose}: {refusal}"));
            }
            tokio::time::sleep(SECOND).await;
        }
        last_failure = failure;
    }
}

/// Each second, queues a delivery for every schedule that has come due.
async fn keep_schedules(server: &Server) -> Result<()> {
    let mut known_faults = Vec::new();
    loop {
        let (faults, warnings) = server
            .local
            .run_blocking(|engine, _| queue_due_schedules(engine))
            .await?;
        for warning in &warnings {
            server.warn(warning);
        }
        for fault in &faults {
            if !known_faults.contains(fault) {
                server.warn(&format!("no trigger in this file will fire: {fault}"));
            }
        }
        known_faults = faults;
        server.delivery_queued.notify_one();
        tokio::time::sleep(SECOND).await;
    }
}

/// Returns what is wrong with each workflow file whose triggers cannot be read, and any warnings.
fn queue_due_schedules(engine: &Engine) -> Result<(Vec<String>, Vec<String>)> {
    let catalog = engine.catalog()?;
    let warnings = engine.queue_slots(&catalog)?;
    let faults = catalog.unreadable_files().map(|(_, fault)| fault);
    Ok((faults.collect(), warnings))
}

/// Starts the run of the next queued delivery, or else waits up to a second for one.
async fn deliver_next(server: &Server) -> Result<()> {
    let delivered = server
        .local
        .run_blocking(|engine, _| engine.deliver_next())
        .await?;
    if !delivered {
        let _ = tokio::time::timeout(SECOND, server.delivery_queued.notified()).await;
    }
    Ok(())
}

/// How long an ask's lease has gone without being renewed.
struct Silence {
    /// The lease's count of renewals when the silence began.
    renewals: i64,
    seconds: u64,
}

impl Silence {
    /// True once for each whole lease that passes. A withdrawal that fails is then tried again, but
    /// not warned of every second.
    fn has_lapsed(&self) -> bool {
        self.seconds > 0 && self.seconds.is_multiple_of(Lease::LAPSES_AFTER.as_secs())
    }
}

/// Withdraws each ask whose script has stopped renewing its lease.
///
/// It counts only the seconds that this server has been up, since no script can renew a lease while
/// the server is down.
async fn watch_leases(server: &Server) -> Result<()> {
    let mut silences: HashMap<RunId, Silence> = HashMap::new();
    loop {
        let leases = server.local.read(|tx, _| tx.renewed_leases()).await?;
        let earlier = std::mem::take(&mut silences);
        for (run, renewals) in leases {
            let seconds = match earlier.get(&run) {
                Some(silence) if silence.renewals == renewals => silence.seconds + 1,
                _ => 0,
            };
            let silence = Silence { renewals, seconds };
            if silence.has_lapsed() {
                withdraw(server, run.clone()).await;
            }
            silences.insert(run, silence);
        }
        tokio::time::sleep(SECOND).await;
    }
}

/// A failure is only warned of, so that it does not keep the other asks from being withdrawn.
async fn withdraw(server: &Server, run: RunId) {
    let withdrawn = server
        .local
        .run_blocking(move |engine, _| engine.withdraw(run));
    if let Err(refusal) = withdrawn.await {
        server.warn(&format!("cannot withdraw an abandoned ask: {refusal}"));
    }
}

async fn clean_up(server: &Server) -> Result<()> {
    server.traffic.forget_quiet_callers();
    server.local.run_blocking(|engine, _| sweep(engine)).await?;
    tokio::time::sleep(CLEAN_UP_EVERY).await;
    Ok(())
}

fn sweep(engine: &Engine) -> Result<()> {
    engine.store.write(|tx| tx.sweep_triggers())?;
    engine.store.sweep_uploads()
}
