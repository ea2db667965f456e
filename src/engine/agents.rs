//! Puts agent profiles to work on agent gates.

use super::Engine;
use crate::model::{Agent, GateId, Refusal, Result, RunId, Who};
use crate::store::{Lock, RunRecord};
use crate::workflow::Step;

impl Engine {
    /// The profile that will answer the gate that `step` is about to open, queued.
    pub(super) fn agent_for(&self, _run: &RunRecord, _step: &Step) -> Option<Agent> {
        None
    }

    /// Called by the driver while the run's agent is at work. Returns once it no longer is.
    pub(super) fn work_agent(&self, _run: &RunRecord, _lock: &Lock) -> Result<()> {
        Err(Refusal::not_offered("no agent profile is set up"))
    }

    pub(super) fn ask_again(
        &self,
        _who: &Who,
        _gate: &GateId,
        _profile: Option<String>,
        _hint: Option<String>,
    ) -> Result<RunId> {
        Err(Refusal::not_offered("no agent profile is set up"))
    }
}
