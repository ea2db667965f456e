//! Makes a trace for an engine that reports only the present state of a run's steps.

use crate::model::{EventKind, Time, TraceEntry};

#[derive(Default)]
pub struct Timeline(Vec<TraceEntry>);

impl Timeline {
    /// Returns the entry, for its other fields to be set. An empty `step` is the whole run.
    pub fn add(
        &mut self,
        at: Time,
        kind: EventKind,
        step: &str,
        text: impl Into<String>,
    ) -> &mut TraceEntry {
        self.0.push_mut(TraceEntry {
            at: Some(at),
            kind: kind.word().into(),
            step: (!step.is_empty()).then(|| step.into()),
            text: text.into(),
            ..TraceEntry::default()
        })
    }

    /// Oldest first. Those of one moment keep the order in which they were added.
    pub fn entries(mut self) -> Vec<TraceEntry> {
        self.0.sort_by_key(|entry| entry.at);
        for (index, entry) in (0..).zip(&mut self.0) {
            entry.index = index;
        }
        self.0
    }
}
