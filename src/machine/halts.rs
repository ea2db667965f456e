//! Stops a run for a fault that lies outside its workflow, and lets it go on again.

use super::transition::Transition;
use crate::model::{
    Approval, Attention, Event, Halt, Pin, Reason, Relocation, Result, RunStatus, Who, digest,
    limits,
};

impl Transition<'_> {
    /// Reads neither the workflow nor the values, since their damage may be the fault.
    pub fn halt(&mut self, halt: Halt, detail: String) {
        let nothing_to_stop = match halt {
            Halt::Moved => self.run.status.finished() || self.run.failed_to_start(),
            Halt::Stalled => !self.run.needs_driver(),
        };
        if nothing_to_stop {
            return;
        }
        self.fail_agent(&detail);
        // The driver was only asking an agent, and a person can still answer that gate.
        if halt == Halt::Stalled && self.run.status == RunStatus::Waiting {
            return;
        }
        self.run.halt = Some(halt);
        self.hold(Attention {
            revision: digest(&detail)[..16].into(),
            ..Attention::new(Reason::Stuck, detail)
        });
    }

    /// Takes the run to its project's new place. An ask runs no command, so it is never halted for
    /// a move, and can be taken there at any time.
    pub fn relocate(
        &mut self,
        who: &Who,
        comment: Option<String>,
        relocation: &Relocation,
    ) -> Result<()> {
        limits::check_comment(comment.as_deref())?;
        let was_halted = self.run.halt == Some(Halt::Moved);
        if !was_halted && !self.run.is_ask() {
            return Err(self.moved_on());
        }
        let run = &mut self.run;
        run.home = Some(relocation.to.clone());
        run.dir = relocation.new_path(&run.dir);
        run.file = run.file.as_ref().map(|file| relocation.new_path(file));
        move_pins(&mut run.pins, &mut run.approvals, relocation);
        if let Some(before) = &mut run.before_repin {
            move_pins(&mut before.pins, &mut before.approvals, relocation);
        }
        if let Some(mut gate) = self.gate.clone() {
            move_pins(&mut gate.artifacts, &mut [], relocation);
            self.save_gate(gate);
        }
        let dir = self.run.dir.display().to_string();
        self.record_by(who, Event::Relocated { comment, dir });
        if was_halted {
            self.release();
        }
        Ok(())
    }
}

/// A relative path follows the run's folder by itself. An absolute one outside the store stays as
/// it is, since the steps that use that file still name it so.
pub(super) fn move_pins(pins: &mut [Pin], approvals: &mut [Approval], relocation: &Relocation) {
    let approved = approvals
        .iter_mut()
        .flat_map(|approval| {
            [
                &mut approval.artifacts,
                &mut approval.pinned,
                &mut approval.released,
            ]
        })
        .flatten();
    for pin in pins.iter_mut().chain(approved) {
        if let Some(path) = relocation.in_store(pin.path.as_ref()) {
            pin.path = path.to_string_lossy().into();
        }
    }
}
