//! Waits for a run, keeping its clock meanwhile.

use std::time::Duration;

use super::Source;
use crate::model::{Code, Refusal, Result, Run, Time};

const TICK: Duration = Duration::from_secs(1);
/// How many drivers in a row may die without recording anything before we stop waiting.
/// A run that queues behind busy drivers is not among a tick's `moved`, so it is waited for.
const MOST_REVIVALS: u32 = 10;

/// Returns the run once `done` holds of it.
pub async fn wait_until(
    source: &dyn Source,
    mut run: Run,
    mut done: impl FnMut(&Run) -> bool + Send,
) -> Result<Run> {
    if done(&run) {
        return Ok(run);
    }
    let mut cursor = source.changes(None).await?.cursor;
    let (mut ticked_at, mut revivals) = (Time::now(), 0);
    loop {
        let latest = source.run(&run.run_id).await?;
        revivals = if latest.trace_count == run.trace_count {
            revivals
        } else {
            0
        };
        run = latest;
        if done(&run) {
            return Ok(run);
        }
        let due = run
            .gate
            .as_ref()
            .and_then(|gate| gate.due.as_ref())
            .map(|due| due.at)
            .filter(|due| *due > ticked_at);
        let next_tick = ticked_at.plus(TICK).min(due.unwrap_or(Time(i64::MAX)));
        if let Ok(changes) = tokio::time::timeout(
            next_tick.since(Time::now()).min(TICK),
            source.changes(Some(&cursor)),
        )
        .await
        {
            cursor = changes?.cursor;
        }
        if Time::now() >= next_tick {
            ticked_at = Time::now();
            revivals += u32::from(source.tick().await?.moved.contains(&run.run_id));
        }
        if revivals >= MOST_REVIVALS {
            let hint = format!(
                "Nothing is lost. Check the store's disk, then `holdpoint show {}`.",
                run.run_id
            );
            return Err(Refusal::new(
                Code::StoreError,
                "no driver has been able to take this run",
                hint,
            ));
        }
    }
}
