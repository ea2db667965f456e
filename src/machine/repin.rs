//! Accepts a run's changed files, and asks again whoever had approved the old ones.

use serde_json::Value;

use super::contract::Repin;
use super::files::all_pins;
use super::transition::Transition;
use super::{approvals, offers};
use crate::model::{
    Approval, BeforeRepin, ChangedPin, Decision, Event, GatePosition, Pin, Refusal, Repinned,
    RepinnedFile, Result, RunRecord, RunStatus, Who, limits, text,
};

/// A pin, and its file as it is now.
struct FileChange<'a> {
    old: &'a Pin,
    new: &'a Pin,
    shown: ChangedPin,
}

impl Transition<'_> {
    pub fn repin(&mut self, repin: Repin) -> Result<()> {
        self.check_repin(&repin)?;
        let mut changes = Vec::new();
        for (old, new) in repin.old.iter().zip(repin.new) {
            if old != new {
                let shown = repin.files.describe(&self.run, old);
                changes.push(FileChange { old, new, shown });
            }
        }

        let old_pins: Vec<_> = changes.iter().map(|change| change.old).collect();
        let to_ask_again = approvals::to_ask_again(&self.run, &old_pins);
        // A gate that lies ahead will be reached anyway. For any other, the run must leave its
        // place.
        let must_leave = to_ask_again
            .iter()
            .any(|approval| approval.position != GatePosition::Ahead);
        let go_back_to = to_ask_again
            .iter()
            .find(|approval| approval.position == GatePosition::Behind)
            .map(|approval| approval.step_index);
        if must_leave && let Some(why) = offers::why_not_reopen_a_gate(&self.run) {
            return Err(Refusal::not_offered(why));
        }

        self.replace_pins(&changes, repin.who);
        if self.run.is_held_by_pins() {
            self.release();
        }
        self.record_by(repin.who, repinned_event(&changes, repin.comment));
        self.show_new_files(&changes, repin.who);
        if must_leave {
            self.leave_for_review(go_back_to, repin.who);
        } else {
            self.tick(repin.files);
        }
        Ok(())
    }

    /// The run and its files must be as they were when the files were read, and as the operator saw
    /// them.
    fn check_repin(&self, repin: &Repin) -> Result<()> {
        if self.run.status != RunStatus::Waiting || self.run.gate.as_ref() != repin.gate {
            return Err(self.moved_on());
        }
        if self.run.is_paused() {
            let why =
                "this run looks at its files when it next moves; repin it if it is blocked then";
            return Err(Refusal::not_offered(why));
        }
        if self.run.halt.is_some() {
            return Err(offers::blocked(&self.run));
        }
        let changed = repin.files.changed(&self.run, self.gate.as_ref());
        if changed.is_empty() {
            let why = "no pinned file of this run has changed";
            return Err(Refusal::not_offered(why));
        }
        let pins = all_pins(&self.run, self.gate.as_ref());
        let same_pins = pins.into_iter().eq(repin.old);
        let revision = repin.files.revision(&changed);
        let as_seen = repin.seen.as_ref().is_none_or(|seen| *seen == revision);
        if !same_pins || !as_seen {
            return Err(self.moved_on());
        }
        limits::check_comment(repin.comment.as_deref())
    }

    /// Keeps the old pins and approvals too, in case a gate turns the new files down.
    fn replace_pins(&mut self, changes: &[FileChange], who: &Who) {
        let run = &mut self.run;
        let updated = |approval| after_repin(run, approval, changes, who);
        let new_approvals = run.approvals.iter().map(updated).collect();
        let old_approvals = std::mem::replace(&mut run.approvals, new_approvals);
        if run.before_repin.is_none() && run.approvals.iter().any(Approval::is_void) {
            run.before_repin = Some(Box::new(BeforeRepin {
                pins: run.pins.clone(),
                approvals: old_approvals,
            }));
        }
        take_new_files(&mut run.pins, changes);
        // The approvals that it remembers were for the old files.
        run.resume = None;
        self.values.name_approved_copies(&self.run);
    }

    /// Tells whoever decides the pending gate of the change, since its title and inputs came from
    /// the old files.
    fn show_new_files(&mut self, changes: &[FileChange], who: &Who) {
        let Some(mut gate) = self.gate.clone() else {
            return;
        };
        self.content.repinned.push(Repinned {
            by: who.name.clone(),
            files: changes.iter().map(|change| change.shown.clone()).collect(),
            after_approval: false,
        });
        self.save_gate_content(&gate.id);
        take_new_files(&mut gate.artifacts, changes);
        gate.revision += 1;
        gate.summary.repinned = true;
        self.void_votes(&mut gate, "the files were repinned".into());
        self.save_gate(gate);
    }

    /// Withdraws the pending gate, and goes back to the step at `go_back_to`. Visits to other gates
    /// come later.
    fn leave_for_review(&mut self, go_back_to: Option<usize>, who: &Who) {
        let void = self.run.approvals.iter().filter(|gate| gate.is_void());
        let steps: Vec<_> = void.map(|gate| &gate.step).collect();
        let steps = text::list(&steps, "and");
        if let Some(gate) = self.gate.clone() {
            let why = format!("the files were repinned, so {steps} must approve again first");
            self.decide(gate, who, Decision::Cancel, Some(why), Value::Null);
        }
        self.record(Event::ApprovalVoided { steps });
        let visit_returns_to = self.run.returns_to.take();
        if let Some(index) = go_back_to {
            approvals::back_at(&mut self.run, index);
        }
        self.run.in_flight = None;
        let index = go_back_to.or(visit_returns_to);
        self.move_to(index.unwrap_or(self.run.step_index));
    }
}

fn repinned_event(changes: &[FileChange], comment: Option<String>) -> Event {
    let names = changes.iter().map(|change| change.shown.path.clone());
    let files = changes.iter().map(|change| RepinnedFile {
        path: change.old.path.clone(),
        from: change.old.digest.clone(),
        to: change.new.digest.clone(),
    });
    Event::Repinned {
        names: names.collect(),
        comment,
        files: files.collect(),
    }
}

fn take_new_files(pins: &mut [Pin], changes: &[FileChange]) {
    for pin in pins {
        if let Some(change) = changes.iter().find(|change| change.old == pin) {
            pin.clone_from(change.new);
        }
    }
}

/// An approval under a policy becomes void. Any other takes the new files, since whoever repins
/// could have given it.
fn after_repin(run: &RunRecord, before: &Approval, changes: &[FileChange], who: &Who) -> Approval {
    let mut approval = before.clone();
    take_new_files(&mut approval.pinned, changes);
    if !approval.has_policy {
        take_new_files(&mut approval.artifacts, changes);
    }
    let voiding: Vec<_> = changes
        .iter()
        .filter(|change| approvals::depends_on(run, before, change.old))
        .collect();
    if voiding.is_empty() {
        return approval;
    }
    // An artifact that an effect had released is a pin again, so that the gate is asked about the
    // new one.
    for artifact in &before.artifacts {
        let has_its_content = |change: &&&FileChange| change.old.digest == artifact.digest;
        let Some(change) = voiding.iter().find(has_its_content) else {
            continue;
        };
        let is_pinned = approval.pinned.iter().any(|pin| pin.path == artifact.path);
        let is_same_file = run.dir.join(&artifact.path) == run.dir.join(&change.new.path);
        if is_same_file && !is_pinned {
            approval.pinned.push(Pin {
                path: artifact.path.clone(),
                ..change.new.clone()
            });
        }
    }
    approval.repinned.push(Repinned {
        by: who.name.clone(),
        files: voiding.iter().map(|change| change.shown.clone()).collect(),
        after_approval: true,
    });
    approval
}
