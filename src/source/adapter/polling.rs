//! Waits for a change in an engine that announces none.

use std::time::{Duration, Instant};

use super::local_state::LocalState;
use crate::model::Result;
use crate::outside::contract::{OutsideEngine, Poll, Polling};
use crate::outside::hash::fingerprint;
use crate::outside::watch::Watch;

const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

/// Polls until something has changed since `seen`. With no cursor, it returns after one poll.
pub async fn next_cursor<E: OutsideEngine>(
    engine: &E,
    local: &LocalState,
    seen: Option<&str>,
) -> Result<String> {
    let no_watch = Watch::default();
    let watch = engine.watch().unwrap_or(&no_watch);
    if seen.is_some() {
        tokio::time::sleep(E::POLLING.first_pause).await;
    }
    loop {
        let writes = watch.writes();
        let began = Instant::now();
        let longest_pause = match engine.poll(seen).await? {
            Poll::Changed(cursor) => return Ok(cursor),
            Poll::Unchanged { longest_pause } => longest_pause,
            Poll::Fingerprint(state) => {
                let cursor = cursor_for(state, local);
                if seen != Some(&cursor) {
                    return Ok(cursor);
                }
                None
            }
        };
        let usual = pause(&E::POLLING, watch.working(), began.elapsed());
        let pause = usual.min(longest_pause.unwrap_or(usual));
        watch.wait(writes, pause).await;
    }
}

/// An unconfirmed answer changes how its run is shown, although the engine knows nothing of it.
fn cursor_for(state: String, local: &LocalState) -> String {
    match &local.answers {
        Some(answers) => fingerprint((state, answers.all())).to_string(),
        None => state,
    }
}

fn pause(polling: &Polling, watching: bool, poll_took: Duration) -> Duration {
    let least = if watching {
        polling.watched_pause
    } else {
        polling.pause
    };
    let back_off = poll_took.saturating_mul(polling.back_off);
    back_off.min(LONGEST_BACK_OFF).max(least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_server_is_polled_less_often_but_still_polled() {
        let polling = Polling {
            back_off: 10,
            ..Polling::DEFAULT
        };
        let seconds_after =
            |millis| pause(&polling, false, Duration::from_millis(millis)).as_secs();
        assert_eq!([5, 400, 20_000].map(seconds_after), [1, 4, 30]);
        assert_eq!(pause(&polling, true, Duration::ZERO).as_secs(), 10);
    }
}
