//! Sends the queued notifications. Each destination is served by itself, so one that is slow or down
//! holds up no other.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{MissedTickBehavior, interval};

use super::state::Server;
use crate::engine::Engine;
use crate::model::Result;
use crate::notifications::{Sender, Target};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Reminders are sought on every fourth look, since that passes over all the waiting gates.
const LOOKS_PER_REMINDER: u32 = 4;

/// Returns only on a failure. Of several servers on one store, one does this job and the rest stand by.
pub async fn run(server: &Server) -> Result<()> {
    let mut looks = interval(LOOK_EVERY);
    looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let _lock = loop {
        looks.tick().await;
        if let Some(lock) = server
            .local
            .run_blocking(|engine, _| engine.store.try_lock("notifier"))
            .await?
        {
            break lock;
        }
    };
    let mut busy = HashSet::<String>::new();
    let mut deliveries = FuturesUnordered::new();
    let mut count = 0_u32;
    loop {
        tokio::select! {
            Some((destination, result)) = deliveries.next() => {
                busy.remove(&destination);
                result?;
            }
            _ = looks.tick() => {
                let with_reminders = count.is_multiple_of(LOOKS_PER_REMINDER);
                count = count.wrapping_add(1);
                let targets = server.local.run_blocking(move |engine, _| fill_queues(engine, with_reminders));
                for target in targets.await? {
                    if busy.insert(target.destination()) {
                        deliveries.push(async move { (target.destination(), deliver_all(server, target).await) });
                    }
                }
            }
        }
    }
}

/// Returns the targets, which are read each time, so that editing them needs no restart.
fn fill_queues(engine: &Engine, with_reminders: bool) -> Result<Vec<Target>> {
    let targets = Target::load_all(engine.store.project())?;
    engine.forget_other_destinations(&targets)?;
    let in_turns = |batch: &dyn Fn() -> Result<bool>| -> Result<()> {
        while batch()? {
            // SQLite's waiting writers poll, and would never find the lock free otherwise.
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    };
    in_turns(&|| engine.address_notifications(&targets))?;
    for target in targets.iter().filter(|_| with_reminders) {
        in_turns(&|| engine.queue_reminders(target))?;
    }
    Ok(targets)
}

/// Sends in order, until nothing is left or the destination is paused.
async fn deliver_all(server: &Server, target: Target) -> Result<()> {
    let local = &server.local;
    let sender = Sender::new(target.clone(), local.engine.store.project());
    loop {
        let destination = target.destination();
        let next = local.run_blocking(move |engine, _| engine.next_notification(&destination));
        let Some(queued) = next.await? else {
            return Ok(());
        };
        let result = sender.send(&queued.message).await;
        if let Err(failure) = &result {
            server.warn(&format!(
                "a notification to {} will be tried again: {}",
                target.name(),
                failure.why
            ));
        }
        let target = target.clone();
        local
            .run_blocking(move |engine, _| engine.record_delivery(&target, &queued, result))
            .await?;
    }
}
