//! A run's pins, and how the files on disk compare with them.

use std::collections::{HashMap, HashSet};

use super::approvals::approved_pins;
use crate::model::{ChangedPin, GateRecord, Pin, RunRecord, digest};

/// What a host found when it read a run's pinned files. A path that it could not read is left out.
#[derive(Default)]
pub struct Files {
    /// By path.
    pub digests: HashMap<String, String>,
    /// From a pin's copy to its file, by the pin's path and digest. Only changed text files have
    /// one.
    pub diffs: HashMap<(String, String), String>,
}

/// The workflow's pins, the approved artifacts that are still pins, and the pending gate's
/// artifacts, once each.
pub fn all_pins<'a>(run: &'a RunRecord, gate: Option<&'a GateRecord>) -> Vec<&'a Pin> {
    let mut pins: Vec<_> = run.pins.iter().chain(approved_pins(run)).collect();
    // A gate that is only being visited shows files that an effect may since have used up.
    if let Some(gate) = gate
        && run.returns_to.is_none()
    {
        pins.extend(&gate.artifacts);
    }
    let mut seen = HashSet::new();
    pins.retain(|pin| seen.insert((&pin.path, &pin.digest)));
    pins
}

impl Files {
    /// The files as they were when these copies of them were taken.
    pub fn as_copied(copies: &[Pin]) -> Self {
        let digests = copies
            .iter()
            .map(|copy| (copy.path.clone(), copy.digest.clone()));
        Self {
            digests: digests.collect(),
            ..Self::default()
        }
    }

    /// The pins whose files differ or are missing.
    pub fn changed<'a>(&self, run: &'a RunRecord, gate: Option<&'a GateRecord>) -> Vec<&'a Pin> {
        let mut pins = all_pins(run, gate);
        pins.retain(|pin| self.digests.get(&pin.path) != Some(&pin.digest));
        pins
    }

    /// A short name for the present content of the changed files, so that a further change is
    /// noticed.
    pub fn revision(&self, changed: &[&Pin]) -> String {
        let mut content = String::new();
        for pin in changed {
            let present = self.digests.get(&pin.path).map_or("", String::as_str);
            content.push_str(&format!("{}\0{present}\0", pin.path));
        }
        digest(content)[..16].into()
    }

    /// How the file differs from its pin, for people to read.
    pub(super) fn describe(&self, run: &RunRecord, pin: &Pin) -> ChangedPin {
        let key = (pin.path.clone(), pin.digest.clone());
        ChangedPin {
            path: run.shown_path(&pin.path).into(),
            missing: !self.digests.contains_key(&pin.path),
            diff: self.diffs.get(&key).cloned(),
        }
    }
}
