//! What a server does unasked: keeps the clock, recovers runs, fires triggers, feeds streams and tidies up.

use std::collections::HashMap;
use std::time::Duration;

use super::Server;
use crate::model::{Lease, Result, RunId, Time};
use crate::source::NativeSource;

const SECOND: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(900);

/// Never returns.
pub async fn run(server: &Server) {
    let local = &server.local;
    tokio::join!(
        repeat(server, "keep the clock", || local.keep_time()),
        repeat(server, "watch the store", || server.feed.advance(local)),
        repeat(server, "keep the schedules", || keep_schedules(server)),
        repeat(server, "start triggered runs", || deliver(server)),
        repeat(server, "withdraw abandoned asks", || watch_leases(server)),
        repeat(server, "tidy the store", || sweep(server)),
    );
}

/// A failure is logged when it first appears, and tried again each second.
async fn repeat<F: Future<Output = Result<()>>>(
    server: &Server,
    what: &str,
    chore: impl Fn() -> F,
) {
    let mut last = None;
    loop {
        let failure = chore().await.err();
        if let Some(refusal) = &failure {
            if failure != last {
                (server.log)(&format!("warning: cannot {what}: {refusal}"));
            }
            tokio::time::sleep(SECOND).await;
        }
        last = failure;
    }
}

async fn keep_schedules(server: &Server) -> Result<()> {
    let mut logged = Vec::new();
    loop {
        let queue = server.local.blocking(|engine, _| {
            let catalog = engine.catalog()?;
            engine.queue_slots(&catalog, Time::now())?;
            Ok(catalog.faults().map(|(_, fault)| fault).collect::<Vec<_>>())
        });
        let faults = queue.await?;
        for fault in faults.iter().filter(|fault| !logged.contains(*fault)) {
            (server.log)(&format!(
                "warning: no trigger in this file will fire: {fault}"
            ));
        }
        logged = faults;
        server.queued.notify_one();
        tokio::time::sleep(SECOND).await;
    }
}

async fn deliver(server: &Server) -> Result<()> {
    if !server
        .local
        .blocking(|engine, _| engine.deliver_next())
        .await?
    {
        drop(tokio::time::timeout(SECOND, server.queued.notified()).await);
    }
    Ok(())
}

/// Counts the seconds that this server has itself watched go by, so that its own downtime costs no script its gate.
async fn watch_leases(server: &Server) -> Result<()> {
    let mut silence: HashMap<(RunId, i64), Duration> = HashMap::new();
    loop {
        let leases = server
            .local
            .blocking(|engine, _| engine.store.read(|tx| tx.renewed_leases()))
            .await?;
        // A renewal changes the lease's count, and so starts its silence afresh.
        let longer = |lease: &(RunId, i64)| {
            silence
                .get(lease)
                .map_or(Duration::ZERO, |so_far| *so_far + SECOND)
        };
        silence = leases
            .iter()
            .map(|lease| (lease.clone(), longer(lease)))
            .collect();
        for ((run, _), _) in silence.iter().filter(|(_, silence)| is_lapsed(**silence)) {
            let run = run.clone();
            // One that cannot be withdrawn must not keep the others waiting.
            if let Err(refusal) = server
                .local
                .blocking(move |engine, _| engine.withdraw(run))
                .await
            {
                (server.log)(&format!(
                    "warning: cannot withdraw an abandoned ask: {refusal}"
                ));
            }
        }
        tokio::time::sleep(SECOND).await;
    }
}

/// True once in each lease's length, so that a failure is neither final nor logged every second.
fn is_lapsed(silence: Duration) -> bool {
    !silence.is_zero()
        && silence
            .as_secs()
            .is_multiple_of(Lease::LAPSES_AFTER.as_secs())
}

async fn sweep(server: &Server) -> Result<()> {
    let sweep = server.local.blocking(|engine, _| {
        engine.store.write(|tx| tx.sweep_triggers())?;
        engine.store.sweep_uploads()
    });
    sweep.await?;
    tokio::time::sleep(SWEEP_EVERY).await;
    Ok(())
}
