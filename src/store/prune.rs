//! Deletes old runs, and then the definitions and files that only they used.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use super::copies::{COPIES, DRAFT_PREFIX};
use super::database::SCRATCH;
use super::ids::is_id;
use super::migrations::PIPELINE_FORMAT;
use super::{Store, Tx};
use crate::model::{Refusal, Result, RunId, Time};

pub(super) const IS_FINISHED: &str = "status NOT IN ('running', 'waiting')";

/// A line from before format 7 does not itself say whose it is.
const NAME_RUN_IN_OLD_LINES: &str = "UPDATE events SET (run_id, workflow) = (
        SELECT id, CASE WHEN json_valid(state) THEN state ->> 'workflow' END FROM runs WHERE seq = ?1
    ) WHERE run = ?1 AND by IS NOT NULL AND run_id IS NULL";

/// Which runs to delete, and how much of them.
#[derive(Clone, Copy)]
pub struct Pruning {
    /// Only those that ended by then.
    pub cutoff: Time,
    pub only_requests: bool,
    /// Their lines stay in the audit.
    pub keep_audit: bool,
}

/// A run that may be deleted. Its record is not parsed, so a damaged run can be deleted too.
pub struct PrunableRun {
    pub seq: i64,
    pub id: RunId,
}

/// A file under `artifacts/` that no run needs.
pub struct UnusedCopy {
    path: PathBuf,
    pub bytes: u64,
}

struct FolderEntry {
    name: String,
    path: PathBuf,
}

impl Tx<'_> {
    /// The `seq` of up to `limit` runs, past `after`, that are old enough and are not re-runs.
    pub fn old_first_attempts(
        &self,
        pruning: Pruning,
        after: i64,
        limit: usize,
    ) -> Result<Vec<i64>> {
        let is_wanted = if pruning.only_requests {
            "seq IN (SELECT run FROM requests)"
        } else {
            "true"
        };
        // The `+` stops SQLite from using the index on `parent`.
        let sql = format!(
            "SELECT seq FROM runs
             WHERE seq > ? AND +parent IS NULL AND {IS_FINISHED} AND updated_at <= ? AND {is_wanted}
             ORDER BY seq LIMIT ?"
        );
        self.all(&sql, [after, pruning.cutoff.0, limit as i64], |row| {
            Ok(row.get(0)?)
        })
    }

    /// A first attempt and all its re-runs, or `None` unless every one of them ended by `cutoff`.
    pub fn old_chain(&self, first: i64, cutoff: Time) -> Result<Option<Vec<PrunableRun>>> {
        // A run that has ended stays in its group until it has passed its turn on.
        let has_left_group = if self.has_format(PIPELINE_FORMAT)? {
            "seq NOT IN (SELECT run FROM queue)"
        } else {
            "true"
        };
        let sql = format!(
            "WITH RECURSIVE chain (seq, id, status, updated_at) AS (
                 SELECT seq, id, status, updated_at FROM runs WHERE seq = ?
                 UNION ALL
                 SELECT runs.seq, runs.id, runs.status, runs.updated_at
                 FROM chain JOIN runs ON parent = chain.id
             ) SELECT seq, id, {IS_FINISHED} AND updated_at <= ? AND {has_left_group} FROM chain"
        );
        let members = self.all(&sql, [first, cutoff.0], |row| {
            let run = PrunableRun {
                seq: row.get(0)?,
                id: RunId(row.get(1)?),
            };
            let is_old: bool = row.get(2)?;
            Ok(is_old.then_some(run))
        })?;
        // One `None` makes the whole result `None`.
        Ok(members.into_iter().collect())
    }

    pub fn remove_runs(&self, runs: &[PrunableRun], keep_audit: bool) -> Result<()> {
        // The full-text index writes a segment each time we switch to another table, so it is
        // quicker to finish with it first.
        for run in runs {
            self.forget_words(run.seq)?;
        }
        for run in runs {
            for table in [
                "run_values",
                "gates",
                "requests",
                "chunks",
                "copies",
                "failures",
            ] {
                self.execute(&format!("DELETE FROM {table} WHERE run = ?"), [run.seq])?;
            }
            if keep_audit {
                self.execute(NAME_RUN_IN_OLD_LINES, [run.seq])?;
            }
            let sql = "DELETE FROM events WHERE run = ? AND (by IS NULL OR NOT ?)";
            self.execute(sql, [run.seq, keep_audit.into()])?;
            self.remove_notifications_of(&run.id)?;
            self.execute("DELETE FROM runs WHERE seq = ?", [run.seq])?;
        }
        Ok(())
    }

    /// Removes from `unused` the definition of each run whose `seq` is past `after`. Returns the
    /// `seq` of the last run that it read.
    fn exclude_used_definitions(&self, unused: &mut HashSet<String>, after: i64) -> Result<i64> {
        let mut last_read = after;
        let sql = "SELECT seq, state ->> 'definition' FROM runs
                   WHERE seq > ? AND json_valid(state) ORDER BY seq";
        self.each(sql, [after], |row| {
            last_read = row.get(0)?;
            let digest: Option<String> = row.get(1)?;
            unused.remove(&digest.unwrap_or_default());
            Ok(!unused.is_empty())
        })?;
        Ok(last_read)
    }

    /// Whether any run uses the copy, other than those whose `seq` is in `ignored_runs`.
    fn is_copy_used(&self, digest: &str, ignored_runs: &HashSet<i64>) -> Result<bool> {
        let mut used = false;
        self.each("SELECT run FROM copies WHERE digest = ?", [digest], |row| {
            let run: i64 = row.get(0)?;
            used = !ignored_runs.contains(&run);
            Ok(!used)
        })?;
        Ok(used)
    }
}

impl Store {
    pub fn remove_unused_definitions(&self) -> Result<()> {
        // Reading every run is slow, so do it without the write lock.
        let mut unused = HashSet::new();
        let last_read = self.read(|tx| {
            let sql = "SELECT digest FROM definitions";
            let digests: Vec<String> = tx.all(sql, [], |row| Ok(row.get(0)?))?;
            unused.extend(digests);
            tx.exclude_used_definitions(&mut unused, 0)
        })?;
        if unused.is_empty() {
            return Ok(());
        }
        self.write(|tx| {
            // Under the lock, only the runs that have started since are left to read.
            tx.exclude_used_definitions(&mut unused, last_read)?;
            for digest in &unused {
                tx.execute("DELETE FROM definitions WHERE digest = ?", [digest])?;
            }
            Ok(())
        })
    }

    /// The copies that no run uses, and the half-written ones that a crash left. Runs whose `seq`
    /// is in `ignored_runs` do not count, so that a dry run can say what deleting them would free.
    pub fn unused_copies(&self, ignored_runs: &HashSet<i64>) -> Result<Vec<UnusedCopy>> {
        let files = self.list_own_entries(COPIES, is_copy_name)?;
        self.read(|tx| {
            let mut unused = Vec::new();
            for FolderEntry { name, path } in files {
                if !tx.is_copy_used(&name, ignored_runs)? {
                    let bytes = path.metadata().map_or(0, |metadata| metadata.len());
                    unused.push(UnusedCopy { path, bytes });
                }
            }
            Ok(unused)
        })
    }

    /// Waits for every `Copier` first, since a new copy looks unused until its run is committed.
    pub fn remove_unused_copies(&self) -> Result<Vec<UnusedCopy>> {
        let _lock = self.lock_copies(File::lock)?;
        let unused = self.unused_copies(&HashSet::new())?;
        for copy in &unused {
            fs::remove_file(&copy.path).map_err(|error| self.cannot_write(&error))?;
        }
        Ok(unused)
    }

    /// Deletes the scratch folders of runs that no longer exist. Returns a warning for each folder
    /// that could not be deleted.
    pub fn remove_unused_scratch(&self) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for path in self.unused_scratch_folders()? {
            if let Err(error) = fs::remove_dir_all(&path)
                && error.kind() != ErrorKind::NotFound
            {
                warnings.push(format!("cannot remove {}: {error}", path.display()));
            }
        }
        Ok(warnings)
    }

    fn unused_scratch_folders(&self) -> Result<Vec<PathBuf>> {
        // A run makes its folder before it is committed, and holds a `Copier` in between. So the
        // run of each folder that is listed under this lock is either committed or gone.
        let lock = self.lock_copies(File::lock)?;
        let folders = self.list_own_entries(SCRATCH, is_id)?;
        drop(lock);
        self.read(|tx| {
            let mut unused = Vec::new();
            for FolderEntry { name, path } in folders {
                if tx.number("SELECT count(*) FROM runs WHERE id = ?", [name])? == 0 {
                    unused.push(path);
                }
            }
            Ok(unused)
        })
    }

    /// Lists only the names that `is_ours` accepts. `--store` may name a folder that also holds the
    /// user's own files, and those must never be deleted.
    fn list_own_entries(
        &self,
        folder: &str,
        is_ours: fn(&str) -> bool,
    ) -> Result<Vec<FolderEntry>> {
        let folder = self.dir().join(folder);
        let entries = match folder.read_dir() {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) => return Err(Refusal::io(format!("list {}", folder.display()), &error)),
        };
        let mut own = Vec::new();
        for entry in entries.flatten() {
            if let Ok(name) = entry.file_name().into_string()
                && is_ours(&name)
            {
                let path = entry.path();
                own.push(FolderEntry { name, path });
            }
        }
        Ok(own)
    }
}

fn is_copy_name(name: &str) -> bool {
    let is_digest = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_digest || name.starts_with(DRAFT_PREFIX)
}
