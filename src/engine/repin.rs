//! Accepts a run's changed files, and asks again whoever had approved the old ones.

use serde_json::{Value, json};

use super::pins::{self, Survey};
use super::repair::{deed, moved_on};
use super::{Engine, approvals, decide, progress, view};
use crate::model::{ChangedPin, Code, Decision, Refusal, Repinned, Result, RunId, RunStatus, Who, text};
use crate::store::{Copier, Event, GateRecord, Pin, RunRecord, Tx, hash_file};
use crate::workflow::Workflow;

/// A pin, and its file as it is now.
struct Change {
    old: Pin,
    new: Pin,
}

impl Engine {
    pub(super) fn repin(&self, who: &Who, id: RunId, seen: Option<String>, comment: Option<String>) -> Result<RunId> {
        let (before, gate) = self.waiting(&id)?;
        if before.status != RunStatus::Waiting {
            let why = format!("this run is {}; only a waiting run can be repinned", before.status);
            return Err(Refusal::not_offered(why));
        }
        // Files are read and compared before the write lock is taken.
        let copier = self.store.copier();
        let pinned: Vec<_> = pins::all_pins(&before, gate.as_ref()).collect();
        let fresh = pinned.iter().map(|pin| copy_again(&copier, &before, pin)).collect::<Result<Vec<_>>>()?;
        let changes = pinned.iter().zip(&fresh).filter(|(old, new)| **old != *new);
        let changes: Vec<_> = changes.map(|(old, new)| Change { old: (*old).clone(), new: new.clone() }).collect();
        let outdated = self.outdated_approvals(&before, &changes)?;
        let survey = Survey::of(&fresh);
        self.moving(&id, |tx| {
            let mut run = tx.run(&id)?;
            let mut gate = tx.pending_gate(&run)?;
            if (run.status, &run.gate) != (before.status, &before.gate) {
                return Err(moved_on(&run));
            }
            let revision = survey.revision(&run, gate.as_ref());
            let revision = revision.ok_or_else(|| Refusal::not_offered("no pinned file of this run has changed"))?;
            let same_pins = pins::all_pins(&run, gate.as_ref()).eq(pinned.iter().copied());
            if !same_pins || seen.is_some_and(|seen| seen != revision) {
                return Err(moved_on(&run));
            }
            let event = repinned(&run, &changes, who, comment.as_deref())?;
            let must_go_back = mark_outdated(&mut run, outdated, who);
            if let Some(why) = view::why_not_ask_again(&run).filter(|_| must_go_back) {
                return Err(Refusal::not_offered(why));
            }
            take_new_files(&mut run, gate.as_mut(), &changes);
            tx.keep_copies(&run, &fresh)?;
            pins::release(tx, &mut run, event)?;
            if let Some(gate) = &mut gate {
                gate.revision += 1;
                decide::void_votes(tx, &mut run, gate, "the files were repinned")?;
                tx.save_gate(gate)?;
            }
            if must_go_back {
                return ask_again(tx, &mut run, gate.as_mut(), who);
            }
            self.reconcile(tx, &mut run, gate.as_mut(), &survey).map(drop)
        })?;
        Ok(id)
    }

    /// The index of each gate that approved an old file under a policy, with all that differs from what it approved.
    fn outdated_approvals(&self, run: &RunRecord, changes: &[Change]) -> Result<Vec<(usize, Vec<ChangedPin>)>> {
        let mut outdated = Vec::new();
        for approval in run.approvals.iter().filter(|approval| approval.has_policy) {
            let old = changes.iter().map(|change| &change.old);
            let mut differing: Vec<_> = old.filter(|old| approvals::covers(run, approval, old)).collect();
            if differing.is_empty() {
                continue;
            }
            // The gate will show its files as they are now, those that were no longer pins too.
            for artifact in &approval.artifacts {
                let now = hash_file(&run.dir.join(&artifact.path)).map_err(cannot_pin)?;
                if now != artifact.digest && !differing.iter().any(|pin| pin.path == artifact.path) {
                    differing.push(artifact);
                }
            }
            outdated.push((approval.at, differing.iter().map(|pin| self.changed_pin(run, pin, false)).collect()));
        }
        Ok(outdated)
    }
}

fn copy_again(copier: &Copier, run: &RunRecord, pin: &Pin) -> Result<Pin> {
    copier.pin(&run.dir, &pin.path).map_err(cannot_pin)
}

fn cannot_pin(refusal: Refusal) -> Refusal {
    match refusal.code {
        Code::NotFound => Refusal::new(
            Code::Blocked,
            refusal.message,
            "A missing file cannot be pinned. Restore it, cancel or re-run.",
        ),
        _ => refusal,
    }
}

fn repinned(run: &RunRecord, changes: &[Change], who: &Who, comment: Option<&str>) -> Result<Event> {
    let names: Vec<_> = changes.iter().map(|change| view::shown_path(run, &change.old.path)).collect();
    let files =
        changes.iter().map(|Change { old, new }| json!({"path": old.path, "from": old.digest, "to": new.digest}));
    let event = deed("repinned", &format!("{} repinned", text::list(&names, "and")), who, comment)?;
    Ok(event.with("files", files.collect::<Value>()))
}

/// True if any of them still stood. The others are being asked again already.
fn mark_outdated(run: &mut RunRecord, outdated: Vec<(usize, Vec<ChangedPin>)>, who: &Who) -> bool {
    let mut any_stood = false;
    for (at, files) in outdated {
        if let Some(approval) = run.approvals.iter_mut().find(|approval| approval.at == at) {
            any_stood |= approval.repinned.is_empty();
            approval.repinned.push(Repinned { by: who.name.clone(), files });
        }
    }
    any_stood
}

fn take_new_files(run: &mut RunRecord, gate: Option<&mut GateRecord>, changes: &[Change]) {
    let approved =
        run.approvals.iter_mut().flat_map(|approval| approval.artifacts.iter_mut().chain(&mut approval.pinned));
    let shown = gate.into_iter().flat_map(|gate| &mut gate.artifacts);
    for pin in run.pins.iter_mut().chain(approved).chain(shown) {
        if let Some(change) = changes.iter().find(|change| change.old == *pin) {
            pin.clone_from(&change.new);
        }
    }
}

/// Withdraws the pending gate, if there is one, and sends the run to the first gate that must approve again.
fn ask_again(tx: &Tx, run: &mut RunRecord, gate: Option<&mut GateRecord>, who: &Who) -> Result<()> {
    let at = approvals::go_back(run);
    let step = tx.definition::<Workflow>(run)?.steps[at].id.clone();
    if let Some(gate) = gate {
        let why = format!("the files were repinned, so {step} is asked again first");
        decide::resolve(tx, run, gate, who, Decision::Cancel, Some(why), &Value::Null)?;
        progress::leave_gate(run);
    }
    run.at = at;
    run.step = step;
    run.status = RunStatus::Running;
    run.attention = None;
    run.in_flight = None;
    tx.record(run, Event::new("approval_voided", "its approval was of the old files, so it is asked again"))
}
