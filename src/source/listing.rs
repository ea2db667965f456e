//! Order, paging and id lookup, for engines whose lists offer none that fit.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::{Gate, RunId, Time};

const MOST_MATCHES: usize = 6;

pub fn inbox(mut gates: Vec<Gate>, limit: Option<usize>) -> Vec<Gate> {
    gates.sort_by_cached_key(|gate| (gate.inbox_order(), gate.gate_id.clone()));
    gates.truncate(limit.unwrap_or(usize::MAX));
    gates
}

/// The id itself if it is among them, or else a few that start with it.
pub fn matching(prefix: &str, ids: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut ids: Vec<_> = ids
        .into_iter()
        .filter(|id| id.starts_with(prefix))
        .collect();
    ids.sort();
    ids.dedup();
    ids.truncate(if ids.first().is_some_and(|id| id == prefix) {
        1
    } else {
        MOST_MATCHES
    });
    ids
}

/// A page's `next`. It names a place in the order, so runs that start meanwhile shift nothing.
pub fn cursor(started: Time, run: &RunId) -> String {
    format!("{}:{run}", started.0)
}

/// Newest first, from just past the cursor `after`.
pub fn newest_first<T>(
    mut rows: Vec<T>,
    after: Option<&str>,
    key: impl Fn(&T) -> (Time, &RunId),
) -> Vec<T> {
    let place = after.and_then(|after| after.split_once(':'));
    if let Some((at, run)) =
        place.and_then(|(at, run)| Some((Time(at.parse().ok()?), RunId(run.into()))))
    {
        rows.retain(|row| key(row) < (at, &run));
    }
    rows.sort_by(|a, b| key(b).cmp(&key(a)));
    rows
}

/// To tell whether a list has changed. Not for keeping.
pub fn fingerprint(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}
