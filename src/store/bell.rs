//! The bell: how one process learns that another has changed the store.
//!
//! A writer touches the file `bell` after each commit, and readers watch that file. Watching the
//! database's own files would not work, since they change before the commit can be seen.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

use super::Store;
use super::database::BELL;

/// Listeners poll even while they watch, in case a writer dies between its commit and its ring.
const WATCHED_POLL: Duration = Duration::from_secs(1);
/// The same, for a process of which dozens may be waiting.
const FRUGAL_POLL: Duration = Duration::from_secs(15);
/// How often they poll if the file cannot be watched.
const UNWATCHED_POLL: Duration = Duration::from_millis(100);
/// How often they look for a store that does not exist yet.
const ABSENT_POLL: Duration = Duration::from_millis(250);

impl Store {
    pub(super) fn ring(&self) {
        let bell = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.dir().join(BELL));
        // If this fails the commit still stands, and polling will find it.
        let _ = bell.and_then(|bell| bell.write_at(b"\n", 0));
    }
}

/// One watch on a store, shared by any number of listeners.
pub struct Bell {
    store: Store,
    rings: watch::Sender<()>,
    /// `None` until the bell file exists. Watching it is tried only once.
    watcher: Mutex<Option<notify::Result<RecommendedWatcher>>>,
    watched_poll: Duration,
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
            watched_poll: WATCHED_POLL,
        }
    }

    /// It polls less often, and so may take longer to find a commit whose writer died.
    pub fn frugal(store: Store) -> Self {
        Self {
            watched_poll: FRUGAL_POLL,
            ..Self::new(store)
        }
    }

    /// Call this before reading the store, so that no commit is missed between the read and the
    /// wait.
    pub fn listen(&self) -> Listener<'_> {
        Listener {
            bell: self,
            watched: self.ensure_watching(),
            rings: self.rings.subscribe(),
        }
    }

    /// A message for the user, if the store cannot be watched and is being polled instead.
    pub fn watch_warning(&self) -> Option<String> {
        let watcher = self.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        let error = watcher.as_ref()?.as_ref().err()?;
        Some(format!("cannot watch the store ({error}), so it is polled"))
    }

    /// Starts to watch the bell file, if that has not been tried. Returns whether it is watched.
    fn ensure_watching(&self) -> bool {
        let mut watcher = self.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        let path = self.store.dir().join(BELL);
        if watcher.is_none() && path.exists() {
            *watcher = Some(watch_file(&path, self.rings.clone()));
        }
        matches!(*watcher, Some(Ok(_)))
    }
}

fn watch_file(path: &Path, rings: watch::Sender<()>) -> notify::Result<RecommendedWatcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // An error may mean that events were lost, so it counts as a ring.
        let is_only_access = event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_)));
        if !is_only_access {
            rings.send_replace(());
        }
    })?;
    watcher.watch(path, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}

impl Listener<'_> {
    /// Returns when something may have changed: after a ring, or when it is time to poll.
    pub async fn wait(&mut self) {
        let poll_interval = if self.watched {
            self.bell.watched_poll
        } else {
            UNWATCHED_POLL
        };
        let _ = tokio::time::timeout(poll_interval, self.rings.changed()).await;
        // Most users never have a store for assistants, and reading an absent one tells nothing.
        while !self.watched && !self.bell.store.exists() {
            tokio::time::sleep(ABSENT_POLL).await;
        }
        if !self.watched {
            self.watched = self.bell.ensure_watching();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_store_that_cannot_be_watched_is_polled_and_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let bell = Bell::new(Store::at(folder.path().into(), false));
        bell.store.write(|tx| tx.freeze(&1)).unwrap();
        *bell.watcher.lock().unwrap() =
            Some(Err(notify::Error::new(notify::ErrorKind::MaxFilesWatch)));
        let mut listener = bell.listen();
        listener.wait().await;
        assert!(!listener.watched);
        assert!(bell.watch_warning().unwrap().contains("polled"));
    }

    #[test]
    fn reads_and_empty_writes_do_not_ring() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path().into(), false);
        let bell = folder.path().join(BELL);
        store.write(|tx| tx.freeze(&1)).unwrap();
        std::fs::remove_file(&bell).unwrap();
        store.read(|tx| tx.cursor()).unwrap();
        store.write(|tx| tx.freeze(&1)).unwrap();
        assert!(!bell.exists());
        store.write(|tx| tx.freeze(&2)).unwrap();
        assert!(bell.exists());
    }
}
