//! A run's pins and artifacts, which may be on one worker and be wanted on another.
//!
//! A file of the project is checked in this worker's copy. One that a step wrote follows the run: in
//! the scratch folder, or else by `made_files.rs`.

use super::open_run::OpenRun;
use super::scratch::{Listing, Scratch, write_file};
use crate::engine::pins::{self, DIFF_INPUT_BYTES};
use crate::machine::{CopyFailure, Files, NeededCopy, all_pins};
use crate::model::{Code, Pin, Refusal, Result};
use crate::store::{hash_file, read_file};

const READ_ONLY: u32 = 0o444;

impl OpenRun<'_> {
    pub fn pins(&self) -> Vec<&Pin> {
        all_pins(&self.state.run, self.state.gate.as_ref())
    }

    /// The pinned files as they are now. `scratch` is given if the folder is on this worker.
    pub async fn files(&self, scratch: Option<&Scratch>) -> Result<Files> {
        let mut files = Files::default();
        let listing = match scratch {
            None if !self.pins().is_empty() => Some(self.listing().await?),
            _ => None,
        };
        for pin in self.pins() {
            let digest = match listing
                .as_ref()
                .and_then(|listing| self.elsewhere(pin, listing))
            {
                Some(elsewhere) => elsewhere.map(|now| now.digest),
                None => hash_file(&self.state.run.dir.join(&pin.path)).ok(),
            };
            files
                .digests
                .extend(digest.map(|digest| (pin.path.clone(), digest)));
        }
        Ok(self.with_diffs(files).await)
    }

    pub async fn with_diffs(&self, mut files: Files) -> Files {
        let run = &self.state.run;
        for pin in files.changed(run, self.state.gate.as_ref()) {
            if let Some(new_digest) = files
                .digests
                .get(&pin.path)
                .filter(|_| pin.size <= DIFF_INPUT_BYTES)
                && let Ok(Ok(old)) = self.folder.get(&pin.digest).await.map(String::from_utf8)
                && let Some(diff) = pins::diff(&old, &run.dir.join(&pin.path), new_digest)
            {
                files
                    .diffs
                    .insert((pin.path.clone(), pin.digest.clone()), diff);
            }
        }
        files
    }

    async fn listing(&self) -> Result<Listing> {
        Listing::read(&self.folder, self.book.scratch.as_ref()).await
    }

    /// `None` if the file is to be read on this worker. Otherwise what it is now, if it is there.
    fn elsewhere(&self, pin: &Pin, listing: &Listing) -> Option<Option<Pin>> {
        let path = self.state.run.dir.join(&pin.path);
        if let Ok(inside) = path.strip_prefix(self.scratch()) {
            return Some(listing.now(pin, inside));
        }
        let made = self.book.made.get(&pin.path)?;
        (made.worker != self.site.place() || !path.exists()).then(|| Some(made.pin.clone()))
    }

    /// Copies a file of this worker into the shared store.
    pub async fn pin(&self, path: &str) -> Result<Pin> {
        let bytes = read_file(&self.state.run.dir.join(path))?;
        let size = bytes.len() as u64;
        Ok(Pin {
            path: path.into(),
            digest: self.folder.put(bytes).await?,
            size,
        })
    }

    /// A fresh copy of each pin, in the same order.
    pub async fn pin_again(&mut self) -> Result<Vec<Pin>> {
        let listing = self.listing().await?;
        let mut copies = Vec::new();
        for pin in self.pins() {
            copies.push(match self.elsewhere(pin, &listing).flatten() {
                Some(now) => now,
                None => self.pin(&pin.path).await.map_err(pins::cannot_repin)?,
            });
        }
        for copy in &copies {
            if let Some(made) = self.book.made.get_mut(&copy.path) {
                made.pin = copy.clone();
            }
        }
        Ok(copies)
    }

    /// The outer error is the shared store's own failure, which is no fault of the step.
    pub async fn copy_artifacts(
        &mut self,
        paths: &[String],
        scratch: &Scratch,
    ) -> Result<Result<Vec<Pin>, CopyFailure>> {
        let mut artifacts = Vec::new();
        for path in paths {
            let pin = match self.pin(path).await {
                Ok(pin) => pin,
                Err(refusal) if refusal.code == Code::StoreError => return Err(refusal),
                Err(refusal) => {
                    return Ok(Err(CopyFailure {
                        name: Some(path.clone()),
                        refusal,
                    }));
                }
            };
            self.note_artifact(&pin, scratch);
            artifacts.push(pin);
        }
        Ok(Ok(artifacts))
    }

    /// The outer error is the shared store's, as above.
    pub async fn write_copies(&self, copies: Vec<NeededCopy>) -> Result<Result<(), CopyFailure>> {
        for NeededCopy { pin, variable } in copies {
            let bytes = self.folder.get(&pin.digest).await?;
            if let Err(error) = write_file(&pin.approved_path(&self.scratch()), &bytes, READ_ONLY) {
                let refusal = Refusal::io("write the approved copy", &error);
                return Ok(Err(CopyFailure {
                    name: variable,
                    refusal,
                }));
            }
        }
        Ok(Ok(()))
    }
}
