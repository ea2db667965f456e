//! A run's turn in its concurrency group. The host keeps the order, since that spans runs.

use super::transition::Transition;
use crate::model::{Event, GateKind, Result, RunId, RunStatus, Who};

impl Transition<'_> {
    pub fn wait_turn(&mut self, behind: RunId) {
        self.run.status = RunStatus::Waiting;
        self.run.waits_turn = true;
        let group = self.run.group.clone().unwrap_or_default();
        self.record(Event::Queued { group, behind });
    }

    pub fn take_turn(&mut self) {
        if !std::mem::take(&mut self.run.waits_turn) {
            return;
        }
        self.record(Event::Dequeued {});
        if self.run.halt.is_none() {
            self.run.status = RunStatus::Running;
        }
    }

    /// Only a run that waits for its turn or for an answer gives way. One at a step or a timer is
    /// in the middle of its work.
    pub fn supersede(&mut self, who: &Who, by: &RunId) -> Result<()> {
        let awaits_answer = self
            .gate
            .as_ref()
            .is_some_and(|gate| gate.kind != GateKind::Timer);
        if !self.run.waits_turn && !awaits_answer {
            return Ok(());
        }
        self.run.superseded_by = Some(by.clone());
        self.cancel(who, None, Some(format!("superseded by run {by}")))
    }
}
