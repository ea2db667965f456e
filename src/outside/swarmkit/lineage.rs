//! A job's parent cannot be read over HTTP, so a re-run carries it in labels, which come back on
//! the job's events. Those appear only once an agent has started; until then the ledger has it.

use std::collections::HashMap;

use super::api::Labels;
use crate::model::RunId;
use crate::outside::json::Lenient;
use crate::outside::ledger::{Entry, Ledger};

const PARENT_LABEL: &str = "holdpoint.parent";
const EARLIER_LABEL: &str = "holdpoint.earlier_attempts";
const LONGEST_CHAIN: usize = 1_000;

#[derive(Clone)]
pub struct Parent {
    pub id: RunId,
    /// The parent's attempt, which is how many came before the child.
    pub attempt: u32,
}

impl Parent {
    /// From our own ledger, else the job's labels, else the parents in the workspace's store.
    pub fn of(
        run: &RunId,
        ledger: &Ledger,
        labelled: Option<Self>,
        stored: &HashMap<RunId, RunId>,
    ) -> Option<Self> {
        let entry = ledger.get(run);
        if let Some(id) = entry.parent {
            let attempt = entry.earlier;
            return Some(Self { id, attempt });
        }
        if labelled.is_some() {
            return labelled;
        }
        let ancestors = std::iter::successors(stored.get(run), |id| stored.get(id));
        Some(Self {
            id: stored.get(run)?.clone(),
            attempt: ancestors.take(LONGEST_CHAIN).count() as u32,
        })
    }

    pub fn from_labels(labels: &Labels) -> Option<Self> {
        let attempt = labels.get(EARLIER_LABEL).map_or("", Lenient::text);
        Some(Self {
            id: RunId(labels.get(PARENT_LABEL)?.string()?),
            attempt: attempt.parse().unwrap_or(1),
        })
    }

    pub fn add_to(&self, labels: &mut Labels) {
        labels.insert(PARENT_LABEL.into(), self.id.to_string().into());
        labels.insert(EARLIER_LABEL.into(), self.attempt.to_string().into());
    }

    pub fn into_entry(self) -> Entry {
        Entry {
            parent: Some(self.id),
            earlier: self.attempt,
            ..Entry::default()
        }
    }
}
