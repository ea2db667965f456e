//! Artifacts that lie in the project itself, of which each worker has its own. One that a step has
//! written follows the run. Any other must be the same wherever the run goes.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::book::MadeFile;
use super::in_use::Claim;
use super::lease::Lease;
use super::open_run::OpenRun;
use super::scratch::{Scratch, write_file};
use crate::model::{Code, Pin, Refusal, Result};
use crate::store::hash_file;
use crate::workflow::{Step, template};

const USUAL_MODE: u32 = 0o644;
const LOOK_EVERY: Duration = Duration::from_millis(200);

impl<'a> OpenRun<'a> {
    /// Whether the path may name another file on each worker, with no pin of the workflow to tell.
    fn is_loose(&self, path: &String) -> bool {
        !self.state.run.dir.join(path).starts_with(self.scratch())
            && !self.workflow.pins.contains(path)
    }

    /// Whether a loose file has been written during this activity.
    fn was_written(&self, path: &String, scratch: &Scratch) -> bool {
        let about = self.state.run.dir.join(path).metadata();
        self.is_loose(path) && about.is_ok_and(|about| scratch.is_older_than(&about))
    }

    fn note_made(&mut self, pin: Pin) {
        let about = self.state.run.dir.join(&pin.path).metadata();
        let made = MadeFile {
            mode: about.map_or(USUAL_MODE, |about| about.mode()),
            worker: self.site.place(),
            pin,
        };
        self.book.made.insert(made.pin.path.clone(), made);
    }

    /// The latest approval of each loose file.
    fn loose_approved(&self) -> BTreeMap<&String, &Pin> {
        let approved = self
            .state
            .run
            .approvals
            .iter()
            .flat_map(|gate| &gate.artifacts);
        approved
            .filter(|pin| self.is_loose(&pin.path))
            .map(|pin| (&pin.path, pin))
            .collect()
    }

    /// Call this after a command, which may have changed or removed an artifact.
    pub async fn keep_changed_files(&mut self, scratch: &Scratch) -> Result<()> {
        let paths = BTreeSet::from_iter(
            self.book
                .made
                .keys()
                .chain(self.loose_approved().into_keys())
                .cloned(),
        );
        for path in paths {
            if self.state.run.dir.join(&path).exists() && !self.was_written(&path, scratch) {
                continue;
            }
            match self.pin(&path).await {
                Ok(pin) => self.note_made(pin),
                Err(refusal) if refusal.code == Code::StoreError => return Err(refusal),
                Err(_) => {
                    self.book.made.remove(&path);
                    self.book.excused.insert(path);
                }
            }
        }
        Ok(())
    }

    /// Notes that this worker takes the step. Returns the approved files that differ here from what
    /// the last worker had. An effect has released their pins, so the machine would not look.
    pub fn arrive(&mut self) -> Vec<String> {
        let here = self.site.place();
        let last = self.book.stepped_on.replace(here.clone());
        if self.state.run.in_flight.is_some() {
            self.book.lost_on = self.book.lost_on.take().or(last.clone());
        }
        if last.is_none_or(|last| last == here) {
            return Vec::new();
        }
        self.book.has_travelled = true;
        let pins = self.pins();
        let differs = |pin: &&Pin| {
            let is_seen_to = self.book.made.contains_key(&pin.path)
                || self.book.excused.contains(&pin.path)
                || pins.iter().any(|pinned| pinned.path == pin.path);
            !is_seen_to
                && hash_file(&self.state.run.dir.join(&pin.path)).ok().as_ref() != Some(&pin.digest)
        };
        let paths = Vec::from_iter(
            self.loose_approved()
                .into_values()
                .filter(differs)
                .map(|pin| pin.path.clone()),
        );
        self.book.excused.extend(paths.iter().cloned());
        paths
    }

    /// Call this as a gate opens. A step on another worker may have been meant to write its artifacts.
    pub fn note_doubtful_artifacts(&mut self) {
        let artifacts = self
            .state
            .gate
            .iter()
            .flat_map(|gate| &gate.artifacts)
            .map(|pin| &pin.path);
        let is_doubtful = |path: &&String| {
            self.book.has_travelled && self.is_loose(path) && !self.book.made.contains_key(*path)
        };
        let doubtful = Vec::from_iter(artifacts.filter(is_doubtful).cloned());
        if let Some(gate) = self.book.gates.last_mut().filter(|_| !doubtful.is_empty()) {
            gate.doubtful = doubtful;
        }
    }

    /// Call this as a gate's artifact is copied.
    pub fn note_artifact(&mut self, pin: &Pin, scratch: &Scratch) {
        self.book.excused.remove(&pin.path);
        if self.book.made.contains_key(&pin.path) || self.was_written(&pin.path, scratch) {
            self.note_made(pin.clone());
        }
    }

    /// Puts in place what the run's steps have written, once no other run's step is using that path.
    /// `None` if the step was no longer wanted by then.
    pub async fn fetch_made_files(&mut self, lease: &Lease) -> Result<Option<Claim<'a>>> {
        let (in_use, dir) = (&self.site.in_use, self.state.run.dir.clone());
        let named = self
            .workflow
            .steps
            .iter()
            .filter_map(Step::gate)
            .flat_map(|gate| &gate.artifacts);
        let named = named.filter(|path| !template::is_template(path));
        let paths = named
            .chain(self.book.made.keys())
            .chain(self.loose_approved().into_keys());
        let paths = Vec::from_iter(paths.map(|path| dir.join(path)));
        if paths.is_empty() {
            return Ok(Some(in_use.claim(paths)));
        }
        while lease.is_wanted() {
            let turn = in_use.turn.lock().await;
            let wanted =
                Vec::from_iter(self.book.made.values().filter(|made| self.must_fetch(made)));
            if wanted
                .iter()
                .any(|made| in_use.has(&dir.join(&made.pin.path)))
            {
                drop(turn);
                tokio::time::sleep(LOOK_EVERY).await;
                continue;
            }
            for made in wanted {
                let path = dir.join(&made.pin.path);
                let written =
                    write_file(&path, &self.folder.get(&made.pin.digest).await?, made.mode);
                written.map_err(|error| {
                    Refusal::io(format_args!("write {}", path.display()), &error)
                })?;
            }
            self.book
                .made
                .values_mut()
                .for_each(|made| made.worker = self.site.place());
            return Ok(Some(in_use.claim(paths)));
        }
        Ok(None)
    }

    fn must_fetch(&self, made: &MadeFile) -> bool {
        let Ok(digest) = hash_file(&self.state.run.dir.join(&made.pin.path)) else {
            return true;
        };
        // A pin that has changed where the run left it blocks the run, as it would on one machine.
        let blocks = made.worker == self.site.place()
            && self.pins().iter().any(|pin| pin.path == made.pin.path);
        digest != made.pin.digest && !blocks
    }
}
