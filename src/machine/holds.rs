//! What stops a run and lets it go again: changed files, and the passing of a gate's due time.

use serde_json::Value;

use super::approvals;
use super::files::Files;
use super::offers::blocked;
use super::transition::Transition;
use crate::model::{
    Attention, Decision, DueAction, Event, GateRecord, Reason, Refusal, RunStatus, Who, text,
};

/// Why a waiting run can take no vote, with the refusal to give whoever tries.
pub enum Stopped {
    /// A pinned file has changed, or the run is halted.
    Held(Refusal),
    /// The gate was past its due time, and the clock has now decided it.
    Expired(Refusal),
}

impl Stopped {
    pub fn into_refusal(self) -> Refusal {
        match self {
            Self::Held(refusal) | Self::Expired(refusal) => refusal,
        }
    }
}

impl Transition<'_> {
    pub fn tick(&mut self, files: &Files) {
        self.begin_try_if_due();
        if self.gate.is_some() || self.run.is_held_by_pins() {
            // Nobody asked for anything, so there is nobody to refuse.
            let _ = self.catch_up(files);
        }
    }

    /// Brings a waiting run into line with its files and the time.
    pub fn catch_up(&mut self, files: &Files) -> Result<(), Stopped> {
        if self.run.halt.is_some() {
            return Err(Stopped::Held(blocked(&self.run)));
        }
        if let Some(attention) = self.attention_for(files) {
            self.hold(attention);
            return Err(Stopped::Held(blocked(&self.run)));
        }
        if self.run.is_held_by_pins() {
            self.release();
            self.record(Event::AttentionCleared {});
        }
        let Some(gate) = self.overdue_gate().cloned() else {
            return Ok(());
        };
        let gate = self.expire(gate);
        let expired = gate.check_current(&self.run.id, None);
        expired.map_err(Stopped::Expired)
    }

    /// The clock decides a gate whose due time has come.
    pub fn expire(&mut self, gate: GateRecord) -> GateRecord {
        let decision = match gate.due.as_ref().map(|due| due.action) {
            Some(DueAction::Wake) => Decision::Wake,
            _ => Decision::Timeout,
        };
        let gate = self.decide(gate, &Who::clock(), decision, None, Value::Null);
        // A timer wakes with no value, whatever an earlier partial vote was for.
        self.content.answer = Value::Null;
        self.pass_gate(&gate);
        gate
    }

    pub fn overdue_gate(&self) -> Option<&GateRecord> {
        self.gate.as_ref().filter(|gate| gate.is_due(self.now))
    }

    /// The attention that the run needs, if any of its pinned files has changed.
    pub fn attention_for(&self, files: &Files) -> Option<Attention> {
        let run = &self.run;
        let changed = files.changed(run, self.gate.as_ref());
        if changed.is_empty() {
            return None;
        }
        let pins: Vec<_> = changed.iter().map(|pin| files.describe(run, pin)).collect();
        let mut facts = Vec::new();
        for pin in &pins {
            let fact = if pin.missing {
                "is missing"
            } else {
                "has changed"
            };
            facts.push(format!("{} {fact}", pin.path));
        }
        let approved: Vec<_> = approvals::approved_pins(run).collect();
        let all_approved = changed.iter().all(|pin| approved.contains(pin));
        let since = if all_approved { "approved" } else { "pinned" };
        let (reason, consequence) = if self.overdue_gate().is_some() {
            (Reason::Skipped, "the clock skipped this run")
        } else if self.gate.is_some() {
            (Reason::Blocked, "the gate cannot be decided")
        } else {
            (Reason::Blocked, "the run cannot go on")
        };
        let facts = text::list(&facts, "and");
        let detail = format!("{facts} since it was {since}, so {consequence}");
        let asks_again = approvals::to_ask_again(run, &changed);
        Some(Attention {
            pins,
            revision: files.revision(&changed),
            asks_again: asks_again.iter().map(|gate| gate.step.clone()).collect(),
            ..Attention::new(reason, detail)
        })
    }

    /// Stops the run for an operator. Saying the same thing again records nothing.
    pub fn hold(&mut self, attention: Attention) {
        if let Some(earlier) = &self.run.attention
            && earlier.reason == attention.reason
            && earlier.revision == attention.revision
        {
            return;
        }
        self.record(Event::Attention {
            detail: attention.detail.clone(),
            reason: attention.reason,
        });
        self.run.status = RunStatus::Waiting;
        self.run.attention = Some(attention);
    }

    /// Lets a held run go on: to wait again if it was waiting, else to run.
    pub fn release(&mut self) {
        self.run.halt = None;
        // The hold may have taken the place of an agent's failure, which still stands.
        self.run.attention = self.agent_failure();
        if self.gate.is_none() && !self.run.is_paused() {
            self.run.status = RunStatus::Running;
        }
    }
}
