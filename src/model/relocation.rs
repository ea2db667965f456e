//! How a run's paths change when its project has been moved or copied.

use std::path::{Path, PathBuf};

/// Both are paths of the store's folder.
pub struct Relocation {
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Relocation {
    /// Where `path` is now. One that lay outside the project has not moved.
    pub fn new_path(&self, path: &Path) -> PathBuf {
        let moved = self.in_store(path).or_else(|| self.in_project(path));
        moved.unwrap_or_else(|| path.into())
    }

    /// Where `path` is now, if it lay inside the store.
    pub fn in_store(&self, path: &Path) -> Option<PathBuf> {
        rebase(path, &self.from, &self.to)
    }

    fn in_project(&self, path: &Path) -> Option<PathBuf> {
        // A store with a new name was moved by itself, and its project has stayed.
        if self.from.file_name() != self.to.file_name() {
            return None;
        }
        rebase(path, self.from.parent()?, self.to.parent()?)
    }
}

fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    let inside = path.strip_prefix(from).ok()?;
    // `join` would add a final slash if `inside` is empty.
    Some(to.components().chain(inside.components()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_moved_with_the_store_gets_a_new_path() {
        for (to, path, expected) in [
            ("/b/.holdpoint", "/a", "/b"),
            ("/b/.holdpoint", "/a/deep/flow.yaml", "/b/deep/flow.yaml"),
            ("/b/.holdpoint", "/ab/flow.yaml", "/ab/flow.yaml"),
            ("/a/copy/.holdpoint", "/a", "/a/copy"),
            ("/data/store", "/a/flow.yaml", "/a/flow.yaml"),
            ("/data/store", "/a/.holdpoint/runs/r", "/data/store/runs/r"),
        ] {
            let relocation = Relocation {
                from: "/a/.holdpoint".into(),
                to: to.into(),
            };
            let new = relocation.new_path(Path::new(path));
            assert_eq!(new.to_str(), Some(expected));
        }
    }
}
