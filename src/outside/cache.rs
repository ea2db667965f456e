//! What an engine remembers between calls, to save requests.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::hash::fingerprint;

/// More than any inbox needs at once. A console that is open for months starts afresh there.
const MOST_ENTRIES: usize = 50_000;

/// It starts afresh once it holds `MOST` entries.
pub struct Cache<K, V, const MOST: usize = MOST_ENTRIES>(Mutex<HashMap<K, V>>);

impl<K, V, const MOST: usize> Default for Cache<K, V, MOST> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone, const MOST: usize> Cache<K, V, MOST> {
    pub fn get(&self, key: &K) -> Option<V> {
        lock(&self.0).get(key).cloned()
    }

    pub fn insert(&self, key: K, value: V) {
        let mut entries = lock(&self.0);
        if entries.len() >= MOST {
            entries.clear();
        }
        entries.insert(key, value);
    }

    pub fn retain(&self, keep: impl Fn(&K, &V) -> bool) {
        lock(&self.0).retain(|key, value| keep(key, value));
    }
}

/// Ignores poisoning: a remembered value is always replaced whole.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Counts the changes in a state that is seen both by polls and by listings. Polls alone would miss a
/// gate that came and went between two of them, and that a listing put on the screen meanwhile.
#[derive(Default)]
pub struct ChangeCount(Mutex<(Option<u64>, u64)>);

impl ChangeCount {
    pub fn see(&self, state: impl Hash) {
        let (last, count) = &mut *lock(&self.0);
        let state = Some(fingerprint(state));
        // The first sight counts too, since it may show something that the caller has not read.
        *count += u64::from(*last != state);
        *last = state;
    }

    pub fn count(&self) -> u64 {
        lock(&self.0).1
    }
}
