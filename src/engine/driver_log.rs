//! A driver has no terminal, so its diagnostics go to a file of bounded size that belongs to its
//! run.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use tracing::level_filters::LevelFilter;
use tracing::subscriber::DefaultGuard;

use crate::diagnostics;
use crate::model::RunId;
use crate::store::Store;

/// A log that reaches this size becomes `NAME.1`, in place of the one before.
const MOST_BYTES: u64 = 512 << 10;

/// Sends this thread's diagnostics to the run's driver log, for as long as the guard lives.
pub fn start(store: &Store, run: &RunId) -> DefaultGuard {
    let path = store.driver_log(run);
    if let Some(folder) = path.parent() {
        // It fails if the folder is there already. And a run can be driven without its log.
        let _ = std::fs::create_dir(folder);
    }
    // Whoever started this driver has already been told of a level that is not valid.
    let level = diagnostics::level().unwrap_or_default();
    let writer = move || BoundedFile(path.clone());
    let subscriber = diagnostics::subscriber(level.unwrap_or(LevelFilter::INFO), writer);
    tracing::subscriber::set_default(subscriber)
}

/// Removes both of the run's log files.
pub fn remove(store: &Store, run: &RunId) {
    let path = store.driver_log(run);
    // A leftover file is harmless.
    let _ = std::fs::remove_file(older_part(&path));
    let _ = std::fs::remove_file(path);
}

fn older_part(log: &Path) -> PathBuf {
    log.with_added_extension("1")
}

/// Opened afresh for each line, so that successive drivers share it.
struct BoundedFile(PathBuf);

impl Write for BoundedFile {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let mut file = File::options().append(true).create(true).open(&self.0)?;
        file.write_all(line)?;
        if file.metadata()?.len() >= MOST_BYTES {
            std::fs::rename(&self.0, older_part(&self.0))?;
            // So that `show` still finds a log.
            File::create(&self.0)?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_keeps_its_latest_lines_in_two_bounded_files() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.log");
        for number in 0..3_000 {
            let line = format!("{number:>999}\n");
            BoundedFile(path.clone())
                .write_all(line.as_bytes())
                .unwrap();
        }
        let newer = std::fs::read_to_string(&path).unwrap();
        let older = std::fs::read_to_string(folder.path().join("run.log.1")).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
        assert_eq!(older.lines().count(), 525);
        assert_eq!(newer.lines().count(), 3_000 % 525);
        assert!(newer.ends_with(" 2999\n"));
    }
}
