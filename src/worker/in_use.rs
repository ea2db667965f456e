//! The artifacts in this worker's copy of the project that its running steps may read or write.
//! One run's file must not be put in place of another's under such a step.

use std::path::PathBuf;
use std::sync::Mutex;

use crate::outside::cache::lock;

#[derive(Default)]
pub struct FilesInUse {
    /// Held by a step while it puts its files in place and claims them.
    pub turn: tokio::sync::Mutex<()>,
    /// Once for each step that has claimed it.
    paths: Mutex<Vec<PathBuf>>,
}

/// Lasts for one step.
pub struct Claim<'a> {
    of: &'a FilesInUse,
    paths: Vec<PathBuf>,
}

impl FilesInUse {
    pub fn has(&self, path: &PathBuf) -> bool {
        lock(&self.paths).contains(path)
    }

    pub fn claim(&self, paths: Vec<PathBuf>) -> Claim<'_> {
        lock(&self.paths).extend(paths.iter().cloned());
        Claim { of: self, paths }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut in_use = lock(&self.of.paths);
        for path in &self.paths {
            if let Some(place) = in_use.iter().position(|used| used == path) {
                in_use.swap_remove(place);
            }
        }
    }
}
