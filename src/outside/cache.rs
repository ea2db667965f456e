//! What an engine remembers between calls, to save requests.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// More than any inbox needs at once. A console that is open for months starts afresh there.
const MOST_ENTRIES: usize = 50_000;

pub struct Cache<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        lock(&self.0).get(key).cloned()
    }

    pub fn insert(&self, key: K, value: V) {
        let mut entries = lock(&self.0);
        if entries.len() >= MOST_ENTRIES {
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
