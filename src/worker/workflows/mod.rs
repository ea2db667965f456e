//! The code that Temporal replays. It holds no rule of flow, and reads nothing but its messages.
//!
//! A change to what it asks of Temporal, or to the order of that, strands the runs in flight. Put
//! such a change behind `patched`. `replay.rs` holds it to recorded histories.

mod group;
mod mover;
#[cfg(test)]
mod replay;
mod run;
mod start;

use std::time::{Duration, UNIX_EPOCH};

use temporalio_common::RetryPolicy;
use temporalio_sdk::{
    ActivityCancellationType, ActivityOptions, WaitConditionOptions, WorkflowCancellationToken,
    WorkflowContext,
};

pub use self::group::GroupWorkflow;
pub use self::run::RunWorkflow;
pub use self::start::StartWorkflow;
use super::lease::HEARTBEAT_TIMEOUT;
use crate::model::Time;

/// A short history is quick to replay, when a waiting run has left its worker's memory.
const LONGEST_HISTORY: u32 = 1_000;
/// Temporal needs a limit. A step keeps its own `timeout`, and a lost worker shows in its heartbeats.
const YEAR: Duration = Duration::from_hours(365 * 24);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

fn now<W>(context: &WorkflowContext<W>) -> Time {
    let since = context
        .workflow_time()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Time(0).plus(since.unwrap_or_default())
}

fn has_long_history<W>(context: &WorkflowContext<W>) -> bool {
    context.history_length() >= LONGEST_HISTORY || context.continue_as_new_suggested()
}

/// A wait that only `token` can cut short.
fn until(token: WorkflowCancellationToken) -> WaitConditionOptions {
    WaitConditionOptions::builder()
        .cancellation_token(token)
        .build()
}

fn until_it_works() -> RetryPolicy {
    RetryPolicy::builder()
        .maximum_interval(LONGEST_BACK_OFF)
        .build()
}

/// Only `stop` cancels the activity, and it is then waited for.
fn activity_options(
    retry: RetryPolicy,
    stop: &WorkflowCancellationToken,
    summary: &str,
) -> ActivityOptions {
    ActivityOptions::with_start_to_close_timeout(YEAR)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(retry)
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .cancellation_token(stop.clone())
        .summary(summary)
        .build()
}
