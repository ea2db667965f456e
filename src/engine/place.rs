//! Notices that the project has been moved, copied or restored, and holds its runs until someone
//! says that this is the place for them.
//!
//! A run has absolute paths. So in a copy, it would otherwise repeat the original's effects, in the
//! original's folder.

use std::path::{Path, PathBuf};

use super::handle::Engine;
use crate::machine::Input;
use crate::model::{Code, Halt, Refusal, Relocation, Result, RunId, RunRecord, Who};
use crate::store::{Places, STORE_DIR, Store, Tx, is_same_file};

impl Engine {
    /// Call this before anything that may move a run. It makes no store.
    pub(super) fn check_place(&self) -> Result<()> {
        if self.store.exists() {
            self.place()?;
        }
        Ok(())
    }

    /// Whether the next command that may write will hold the unfinished runs.
    pub fn is_at_new_place(&self) -> bool {
        let places = self.store.read(|tx| tx.places()).unwrap_or_default();
        places.is_some_and(|places| !is_same_file(&places.latest, self.store.dir()))
    }

    /// The path that the store knows its folder by. If it has not been here before, its unfinished
    /// runs are held first.
    pub(super) fn place(&self) -> Result<PathBuf> {
        let is_here = |places: &Places| is_same_file(&places.latest, self.store.dir());
        if let Some(places) = self.store.read(|tx| tx.places())?.filter(is_here) {
            return Ok(places.latest);
        }
        let here = self.store.folder("")?.canonicalize();
        let here = here.map_err(|error| Refusal::io("find the store's folder", &error))?;
        let catalog = self.catalog().unwrap_or_default();
        self.store.write(|tx| {
            let earlier = tx.places()?;
            if let Some(places) = earlier.as_ref().filter(|places| is_here(places)) {
                return Ok(places.latest.clone());
            }
            tx.add_place(&here)?;
            let is_restored = earlier.as_ref().is_some_and(Places::is_backup);
            for id in tx.unfinished_runs()? {
                // A run that is too damaged to be held is too damaged to move.
                let _ = tx.savepoint(|| self.hold_if_moved(tx, tx.run(&id)?, is_restored))?;
            }
            if let Some(places) = earlier {
                let why = if is_restored {
                    "the backup was made".into()
                } else {
                    format!(
                        "the project was at {}",
                        project_of(&places.latest).display()
                    )
                };
                self.give_up_queued_deliveries(tx, &catalog, &why)?;
            }
            Ok(here)
        })
    }

    /// The store's folder, spelled as a run that works in `dir` spells its project. Links can give
    /// one folder many paths, and only those that begin alike can be moved together.
    pub(super) fn home_for(&self, dir: &Path) -> Result<PathBuf> {
        let place = self.place()?;
        let name = place.file_name().unwrap_or_default();
        let mut stores = dir.ancestors().map(|folder| folder.join(name));
        let found = stores.find(|store| is_same_file(store, &place));
        Ok(found.unwrap_or(place))
    }

    /// Holds a run whose paths lead to another store than this one. Returns it either way.
    pub(super) fn hold_if_elsewhere(&self, tx: &Tx, run: RunRecord) -> Result<RunRecord> {
        let is_elsewhere = |home: &PathBuf| !is_same_file(home, self.store.dir());
        if run.is_ask() || !run.home.as_ref().is_some_and(is_elsewhere) {
            return Ok(run);
        }
        let relocation = relocation_of(tx, &run)?;
        self.hold(tx, run, relocation)
    }

    fn hold(&self, tx: &Tx, mut run: RunRecord, relocation: Relocation) -> Result<RunRecord> {
        let detail = describe_move(&run, &relocation);
        run.home = Some(relocation.from);
        self.halt(tx, run, Halt::Moved, detail)
    }

    fn hold_if_moved(&self, tx: &Tx, run: RunRecord, is_restored: bool) -> Result<()> {
        let relocation = relocation_of(tx, &run)?;
        let has_moved = !is_same_file(&relocation.from, &relocation.to);
        if is_restored && !run.is_ask() {
            let detail = "this store was restored from a backup, and the run may have gone further \
                          since then; retry could repeat its effects";
            self.halt(tx, run, Halt::Moved, detail.into())?;
        } else if has_moved && !run.is_ask() {
            // No driver works in a copy. This one sees the same store by another path, as from a
            // container. If the store did move under it, its successor holds the run.
            if !self.store.lease_is_held(&run.id) {
                self.hold(tx, run, relocation)?;
            }
        } else if has_moved || run.halt == Some(Halt::Moved) {
            // It is an ask, or its project is back where it was.
            let input = Input::Relocate {
                who: &Who::clock(),
                comment: None,
                relocation: &relocation,
            };
            self.apply(tx, run, input)?;
        }
        Ok(())
    }

    /// Takes a held run to where its project is now, and lets it go on.
    pub(super) fn relocate(
        &self,
        who: &Who,
        run: &RunRecord,
        comment: Option<String>,
    ) -> Result<RunId> {
        let relocation = &self.store.read(|tx| relocation_of(tx, run))?;
        let dir = relocation.new_path(&run.dir);
        if !dir.is_dir() {
            let message = format!("its steps would run in {}, which is missing", dir.display());
            let hint = "Nothing was consumed. Put that folder in place, or cancel the run.";
            return Err(Refusal::new(Code::Blocked, message, hint));
        }
        let input = Input::Relocate {
            who,
            comment,
            relocation,
        };
        self.commit_and_drive(&run.id, |tx| self.apply(tx, tx.run(&run.id)?, input))?;
        Ok(run.id.clone())
    }

    /// The runs that are held because the project has been moved or copied, oldest first.
    pub fn moved_runs(&self) -> Result<Vec<RunId>> {
        self.check_place()?;
        self.store.read(|tx| {
            let mut ids = tx.unfinished_runs()?;
            ids.retain(|id| tx.run(id).is_ok_and(|run| run.halt == Some(Halt::Moved)));
            Ok(ids)
        })
    }
}

/// From where the store was when the run's paths were made, to where it is now.
pub(super) fn relocation_of(tx: &Tx, run: &RunRecord) -> Result<Relocation> {
    let places = tx.places()?.unwrap_or_default();
    let home = run.home.clone().or_else(|| store_that_knows(run));
    Ok(Relocation {
        from: home.unwrap_or(places.first),
        to: places.latest,
    })
}

/// For a run from before format 4, which may have been copied before any place was recorded: the
/// store, in or above the run's own folder, that has a scratch folder for it.
fn store_that_knows(run: &RunRecord) -> Option<PathBuf> {
    let mut stores = run.dir.ancestors().map(|folder| folder.join(STORE_DIR));
    stores.find(|store| Store::scratch_in(store, &run.id).is_dir())
}

fn describe_move(run: &RunRecord, relocation: &Relocation) -> String {
    let old_project = project_of(&relocation.from).display();
    let new_dir = relocation.new_path(&run.dir);
    let new_dir = new_dir.display();
    if Store::scratch_in(&relocation.from, &run.id).is_dir() {
        format!(
            "this is a copy of the project at {old_project}, which has this run too; \
             retry would run its steps in {new_dir}, and may repeat the original's effects"
        )
    } else {
        format!("the project has been moved from {old_project}; retry runs its steps in {new_dir}")
    }
}

fn project_of(store: &Path) -> &Path {
    store.parent().unwrap_or(store)
}
