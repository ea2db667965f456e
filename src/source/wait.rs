//! Waits for a run to reach some state, and ticks its source's clock meanwhile.

use std::time::Duration;

use super::contract::Source;
use crate::model::{Code, Lease, Refusal, Result, Run, RunId, Time};
use std::convert::Infallible;

const TICK_EVERY: Duration = Duration::from_secs(1);
/// How many drivers in a row may die without recording anything before we stop waiting.
/// A run that is queued behind busy drivers does not count, since no tick reports it as `moved`.
const MAX_DRIVER_RESTARTS: u32 = 10;

/// Returns the run once `done` is true of it. `done` may be shown the run without its values.
pub async fn wait_until(
    source: &dyn Source,
    mut run: Run,
    mut done: impl FnMut(&Run) -> bool + Send,
) -> Result<Run> {
    if done(&run) {
        return Ok(run);
    }
    let mut cursor = source.changes(None).await?.cursor;
    let mut last_tick = Time::now();
    let mut driver_restarts = 0;
    let mut may_have_changed = true;
    loop {
        if may_have_changed {
            let latest = source.brief_run(&run.run_id).await?;
            if latest.trace_count != run.trace_count {
                driver_restarts = 0;
            }
            run = latest;
            // Its values can be large, so they are read only at the end.
            if done(&run) {
                run = source.run(&run.run_id).await?;
                if done(&run) {
                    return Ok(run);
                }
            }
        }

        let next_tick = next_tick(&run, last_tick);
        let longest_wait = next_tick.since(Time::now()).min(TICK_EVERY);
        let next_change = source.changes(Some(&cursor));
        // An outside engine's polls may not tell of every change.
        may_have_changed = source.native().is_none();
        if let Ok(changes) = tokio::time::timeout(longest_wait, next_change).await {
            let changes = changes?;
            may_have_changed |= changes.runs.is_none_or(|runs| runs.contains(&run.run_id));
            cursor = changes.cursor;
        }

        if Time::now() >= next_tick {
            last_tick = Time::now();
            let ticked = source.tick().await?;
            if ticked.moved.contains(&run.run_id) {
                driver_restarts += 1;
            }
        }
        if driver_restarts >= MAX_DRIVER_RESTARTS {
            return Err(no_driver(&run));
        }
    }
}

/// The next regular tick, or the due time of the run's gate or next try if that comes first.
fn next_tick(run: &Run, last_tick: Time) -> Time {
    let regular = last_tick.plus(TICK_EVERY);
    let due = run.gate.as_ref().and_then(|gate| gate.due.as_ref());
    match due.map(|due| due.at).or(run.next_try.map(|next| next.at)) {
        Some(at) if at > last_tick => regular.min(at),
        _ => regular,
    }
}

fn no_driver(run: &Run) -> Refusal {
    let message = "no driver has been able to take this run";
    let id = &run.run_id;
    let hint = format!("Nothing is lost. Check the store's disk, then `holdpoint show {id}`.");
    Refusal::new(Code::StoreError, message, hint)
}

/// Tells a server that whoever asked is still waiting.
pub async fn keep_renewing_lease(source: &dyn Source, run: &RunId) -> Infallible {
    loop {
        tokio::time::sleep(Lease::RENEW_EVERY).await;
        // A renewal that is lost or slow does no harm, as long as the next one is on time.
        let _ = tokio::time::timeout(Lease::RENEW_EVERY, source.renew_lease(run)).await;
    }
}
