//! A hint that another program has written to its own store.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

/// A file event comes before the write that caused it can be read.
const SETTLE: Duration = Duration::from_millis(50);

pub struct Watch {
    folders: Vec<(PathBuf, RecursiveMode)>,
    writes: watch::Sender<u64>,
    watcher: OnceLock<notify::Result<RecommendedWatcher>>,
}

impl Watch {
    /// With no folders it only waits. Nothing is watched before the first call to [`Watch::writes`].
    pub fn new(folders: impl IntoIterator<Item = (PathBuf, RecursiveMode)>) -> Self {
        Self {
            folders: folders.into_iter().collect(),
            writes: watch::Sender::new(0),
            watcher: OnceLock::new(),
        }
    }

    /// A count of the writes so far. Take it before looking, and none can fall between the two.
    pub fn writes(&self) -> u64 {
        if !self.folders.is_empty() {
            self.watcher.get_or_init(|| self.start());
        }
        *self.writes.borrow()
    }

    pub fn working(&self) -> bool {
        matches!(self.watcher.get(), Some(Ok(_)))
    }

    /// Why changes are only being polled for, if they are.
    pub fn trouble(&self) -> Option<String> {
        self.watcher
            .get()?
            .as_ref()
            .err()
            .map(|error| format!("cannot watch its store ({error}), so it is polled"))
    }

    /// Returns shortly after the count passes `seen`, or else after `longest`.
    pub async fn wait(&self, seen: u64, longest: Duration) {
        let mut writes = self.writes.subscribe();
        if tokio::time::timeout(longest, writes.wait_for(|count| *count != seen))
            .await
            .is_ok()
        {
            tokio::time::sleep(SETTLE).await;
        }
    }

    fn start(&self) -> notify::Result<RecommendedWatcher> {
        let writes = self.writes.clone();
        let mut watcher =
            notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                // Readers cause these too: SQLite's touch its shared memory and, as root, set its files' owner.
                let read = event.is_ok_and(|event| {
                    matches!(
                        event.kind,
                        EventKind::Access(_)
                            | EventKind::Modify(notify::event::ModifyKind::Metadata(_))
                    ) || event
                        .paths
                        .iter()
                        .any(|path| path.to_string_lossy().ends_with("-shm"))
                });
                if !read {
                    writes.send_modify(|count| *count += 1);
                }
            })?;
        self.folders
            .iter()
            .try_for_each(|(folder, mode)| watcher.watch(folder, *mode))?;
        Ok(watcher)
    }
}
