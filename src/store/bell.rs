//! The bell: a file that writers touch after each commit. The database's own files change too early to watch.

use std::os::unix::fs::FileExt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

use super::Store;

const BELL: &str = "bell";
/// Behind the bell, for a writer that died between its commit and the ring.
const SLOW_POLL: Duration = Duration::from_secs(1);
const UNWATCHED_POLL: Duration = Duration::from_millis(100);

impl Store {
    pub(super) fn ring(&self) {
        let bell = std::fs::File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.dir().join(BELL));
        // The commit stands either way, and the slow poll will find it.
        let _ = bell.and_then(|bell| bell.write_at(b"\n", 0));
    }
}

/// One watch on a store, shared by any number of listeners.
pub struct Bell {
    store: Store,
    rings: watch::Sender<()>,
    /// Tried once the store exists.
    watcher: Mutex<Option<notify::Result<RecommendedWatcher>>>,
}

pub struct Listener<'a> {
    bell: &'a Bell,
    rings: watch::Receiver<()>,
    watched: bool,
}

impl Bell {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            rings: watch::Sender::new(()),
            watcher: Mutex::default(),
        }
    }

    /// Listen first and read second, and no commit can fall between the two.
    pub fn listen(&self) -> Listener<'_> {
        Listener {
            bell: self,
            watched: self.watch(),
            rings: self.rings.subscribe(),
        }
    }

    /// Why changes are being polled for, if they are.
    pub fn trouble(&self) -> Option<String> {
        let watcher = self.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        watcher
            .as_ref()?
            .as_ref()
            .err()
            .map(|error| format!("cannot watch the store ({error}), so it is polled"))
    }

    fn watch(&self) -> bool {
        let mut watcher = self.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        let bell = self.store.dir().join(BELL);
        if watcher.is_none() && bell.exists() {
            let rings = self.rings.clone();
            let made = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
                    rings.send_replace(());
                }
            });
            *watcher = Some(made.and_then(|mut made| {
                made.watch(&bell, RecursiveMode::NonRecursive)
                    .map(|()| made)
            }));
        }
        matches!(*watcher, Some(Ok(_)))
    }
}

impl Listener<'_> {
    /// Returns when something may have changed.
    pub async fn wait(&mut self) {
        let _ = tokio::time::timeout(
            if self.watched {
                SLOW_POLL
            } else {
                UNWATCHED_POLL
            },
            self.rings.changed(),
        )
        .await;
        self.watched = self.watched || self.bell.watch();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_store_that_cannot_be_watched_is_polled_and_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let bell = Bell::new(Store::at(folder.path().into(), false));
        *bell.watcher.lock().unwrap() =
            Some(Err(notify::Error::new(notify::ErrorKind::MaxFilesWatch)));
        let mut listener = bell.listen();
        listener.wait().await;
        assert!(!listener.watched);
        assert!(bell.trouble().unwrap().contains("polled"));
    }

    #[test]
    fn reads_and_empty_writes_do_not_ring() {
        let folder = tempfile::tempdir().unwrap();
        let (store, bell) = (
            Store::at(folder.path().into(), false),
            folder.path().join(BELL),
        );
        store.write(|tx| tx.freeze(&1)).unwrap();
        std::fs::remove_file(&bell).unwrap();
        store.read(|tx| tx.cursor()).unwrap();
        store.write(|tx| tx.freeze(&1)).unwrap();
        assert!(!bell.exists());
        store.write(|tx| tx.freeze(&2)).unwrap();
        assert!(bell.exists());
    }
}
