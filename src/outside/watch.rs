//! Watches an engine's own files, to hear of a change sooner than the next poll would.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use notify::event::ModifyKind;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

/// A file event comes before the write that caused it can be read.
const SETTLE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Watch {
    folders: Vec<(PathBuf, RecursiveMode)>,
    writes: watch::Sender<u64>,
    watcher: OnceLock<notify::Result<RecommendedWatcher>>,
}

impl Watch {
    /// With no folders it only waits. Nothing is watched before the first call to
    /// [`Watch::writes`].
    pub fn new(folders: impl IntoIterator<Item = (PathBuf, RecursiveMode)>) -> Self {
        Self {
            folders: folders.into_iter().collect(),
            ..Self::default()
        }
    }

    /// A count of the writes so far. Take it before you read the engine, and pass it to
    /// [`Watch::wait`], so that a write during your read is not missed.
    pub fn writes(&self) -> u64 {
        if !self.folders.is_empty() {
            self.watcher.get_or_init(|| self.start());
        }
        *self.writes.borrow()
    }

    pub fn working(&self) -> bool {
        matches!(self.watcher.get(), Some(Ok(_)))
    }

    /// Says so if the watch could not be started.
    pub fn warning(&self) -> Option<String> {
        let error = self.watcher.get()?.as_ref().err()?;
        Some(format!("cannot watch its store ({error}), so it is polled"))
    }

    /// Returns shortly after the count passes `seen`, or else after `longest`.
    pub async fn wait(&self, seen: u64, longest: Duration) {
        let mut writes = self.writes.subscribe();
        let written = writes.wait_for(|count| *count != seen);
        let in_time = tokio::time::timeout(longest, written).await.is_ok();
        if in_time {
            tokio::time::sleep(SETTLE).await;
        }
    }

    fn start(&self) -> notify::Result<RecommendedWatcher> {
        let writes = self.writes.clone();
        let count_write = move |event: notify::Result<Event>| {
            if !event.is_ok_and(caused_by_reading) {
                writes.send_modify(|count| *count += 1);
            }
        };
        let mut watcher = notify::recommended_watcher(count_write)?;
        for (folder, mode) in &self.folders {
            watcher.watch(folder, *mode)?;
        }
        Ok(watcher)
    }
}

/// A SQLite reader touches the shared-memory file and, as root, sets the owner of the files.
fn caused_by_reading(event: Event) -> bool {
    let leaves_content = matches!(
        event.kind,
        EventKind::Access(_) | EventKind::Modify(ModifyKind::Metadata(_))
    );
    let is_shared_memory = |path: &PathBuf| path.to_string_lossy().ends_with("-shm");
    leaves_content || event.paths.iter().any(is_shared_memory)
}
