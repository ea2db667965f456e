//! Removes runs, and then whatever only they used.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;

use rusqlite::params;

use super::copies::{COPIES, DRAFT};
use super::database::SCRATCH;
use super::records::is_id;
use super::{Store, Tx};
use crate::model::{Refusal, Result, RunId, Time};

const FINISHED: &str = "status NOT IN ('running', 'waiting')";

/// A run as pruning knows it: without parsing its record, so that a damaged one can go too.
pub struct Old {
    pub seq: i64,
    pub id: RunId,
}

/// A file under `artifacts/` that no run needs.
pub struct Unused {
    path: PathBuf,
    pub bytes: u64,
}

impl Tx<'_> {
    /// A page of the first attempts that ended by `cutoff`.
    pub fn old_first_attempts(&self, cutoff: Time, after: i64, limit: usize) -> Result<Vec<i64>> {
        let sql = format!(
            "SELECT seq FROM runs WHERE seq > ? AND +parent IS NULL AND {FINISHED} AND updated_at <= ? ORDER BY seq LIMIT ?"
        );
        self.all(&sql, [after, cutoff.0, limit as i64], |row| Ok(row.get(0)?))
    }

    /// A first attempt and all its re-runs, or `None` unless every one of them ended by `cutoff`.
    pub fn old_chain(&self, first: i64, cutoff: Time) -> Result<Option<Vec<Old>>> {
        let sql = format!(
            "WITH RECURSIVE chain (seq, id, status, updated_at) AS (
                 SELECT seq, id, status, updated_at FROM runs WHERE seq = ?
                 UNION ALL SELECT runs.seq, runs.id, runs.status, runs.updated_at FROM chain JOIN runs ON parent = chain.id
             ) SELECT seq, id, {FINISHED} AND updated_at <= ? FROM chain"
        );
        let members = self.all(&sql, [first, cutoff.0], |row| {
            Ok(row.get::<_, bool>(2)?.then_some(Old {
                seq: row.get(0)?,
                id: RunId(row.get(1)?),
            }))
        })?;
        Ok(members.into_iter().collect())
    }

    pub fn remove_runs(&self, runs: &[Old]) -> Result<()> {
        // All at once, since the full-text index writes a segment each time another table is written.
        runs.iter().try_for_each(|run| self.forget_words(run.seq))?;
        for run in runs {
            for table in ["run_values", "gates", "events", "chunks", "copies"] {
                self.execute(&format!("DELETE FROM {table} WHERE run = ?"), [run.seq])?;
            }
            self.execute("DELETE FROM runs WHERE seq = ?", [run.seq])?;
        }
        Ok(())
    }

    /// Takes from `digests` the definitions of runs after `seq`, and returns the last run's.
    fn spare_definitions(&self, digests: &mut HashSet<String>, mut seq: i64) -> Result<i64> {
        let sql = "SELECT seq, state ->> 'definition' FROM runs WHERE seq > ? AND json_valid(state) ORDER BY seq";
        self.each(sql, [seq], |row| {
            seq = row.get(0)?;
            digests.remove(&row.get::<_, Option<String>>(1)?.unwrap_or_default());
            Ok(!digests.is_empty())
        })?;
        Ok(seq)
    }
}

impl Store {
    /// The long search is made without the write lock; only the runs begun since are checked under it.
    pub fn remove_unused_definitions(&self) -> Result<()> {
        let (mut unused, last) = self.read(|tx| {
            let mut all =
                HashSet::from_iter(
                    tx.all("SELECT digest FROM definitions", [], |row| Ok(row.get(0)?))?,
                );
            tx.spare_definitions(&mut all, 0).map(|last| (all, last))
        })?;
        if unused.is_empty() {
            return Ok(());
        }
        self.write(|tx| {
            tx.spare_definitions(&mut unused, last)?;
            unused.iter().try_for_each(|digest| {
                tx.execute("DELETE FROM definitions WHERE digest = ?", [digest])
                    .map(drop)
            })
        })
    }

    /// The copies that no run uses, or none but those in `leaving`, and drafts that a crash left.
    pub fn unused_copies(&self, leaving: &HashSet<i64>) -> Result<Vec<Unused>> {
        let is_digest =
            |name: &str| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let files = self.entries(COPIES, |name| is_digest(name) || name.starts_with(DRAFT))?;
        self.read(|tx| {
            let mut unused = Vec::new();
            for (name, path) in files {
                let mut used = false;
                tx.each(
                    "SELECT run FROM copies WHERE digest = ?",
                    params![name],
                    |row| {
                        used = !leaving.contains(&row.get(0)?);
                        Ok(!used)
                    },
                )?;
                if !used {
                    unused.push(Unused {
                        bytes: path.metadata().map_or(0, |about| about.len()),
                        path,
                    });
                }
            }
            Ok(unused)
        })
    }

    /// Waits until no run is between copying a file and recording that it uses the copy.
    pub fn remove_unused_copies(&self) -> Result<Vec<Unused>> {
        let _alone = self.lock_copies(File::lock)?;
        let unused = self.unused_copies(&HashSet::new())?;
        unused
            .iter()
            .try_for_each(|file| std::fs::remove_file(&file.path))
            .map_err(|error| self.cannot_write(&error))?;
        Ok(unused)
    }

    /// Removes the scratch folders of runs that are gone. Returns why any had to stay.
    pub fn remove_unused_scratch(&self) -> Result<Vec<String>> {
        // Listed first, and while no run is between making its folder and being committed.
        let alone = self.lock_copies(File::lock)?;
        let folders = self.entries(SCRATCH, is_id)?;
        drop(alone);
        let mut orphans = Vec::new();
        self.read(|tx| {
            folders.into_iter().try_for_each(|(id, path)| {
                let runs = tx.number("SELECT count(*) FROM runs WHERE id = ?", [id])?;
                orphans.extend((runs == 0).then_some(path));
                Ok(())
            })
        })?;
        let stayed = orphans.iter().filter_map(|path| {
            let error = std::fs::remove_dir_all(path)
                .err()
                .filter(|error| error.kind() != std::io::ErrorKind::NotFound)?;
            Some(format!("cannot remove {}: {error}", path.display()))
        });
        Ok(stayed.collect())
    }

    /// Only names that we could have made, since `--store` may name a folder with the user's own files.
    fn entries(&self, folder: &str, ours: impl Fn(&str) -> bool) -> Result<Vec<(String, PathBuf)>> {
        let folder = self.dir().join(folder);
        let entries = match folder.read_dir() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries
                .map_err(|error| Refusal::io(format_args!("list {}", folder.display()), &error))?,
        };
        let named = entries
            .flatten()
            .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
        Ok(named.filter(|(name, _)| ours(name)).collect())
    }
}
