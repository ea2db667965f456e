//! Accepts a run's changed files, and asks again whoever had approved the old ones.

use serde_json::{Value, json};

use super::pins::{self, Survey};
use super::repair::{deed, moved_on};
use super::{Engine, approvals, decide, progress, view};
use crate::model::{
    ChangedPin, Code, Decision, Refusal, Repinned, Result, RunId, RunStatus, Who, text,
};
use crate::store::{
    Approval, BeforeRepin, Copier, Event, GateRecord, Pin, RunRecord, Tx, Whereabouts,
};
use crate::workflow::Workflow;

/// A pin, and its file as it is now.
struct Change {
    old: Pin,
    new: Pin,
    shown: ChangedPin,
}

impl Engine {
    pub(super) fn repin(
        &self,
        who: &Who,
        id: RunId,
        seen: Option<String>,
        comment: Option<String>,
    ) -> Result<RunId> {
        let (before, gate) = self.waiting(&id)?;
        if before.status != RunStatus::Waiting {
            let why = format!(
                "this run is {}; only a waiting run can be repinned",
                before.status
            );
            return Err(Refusal::not_offered(why));
        }
        // Files are read and compared before the write lock is taken.
        let copier = self.store.copier();
        let pinned: Vec<_> = pins::all_pins(&before, gate.as_ref()).collect();
        let fresh = pinned
            .iter()
            .map(|pin| copy_again(&copier, &before, pin))
            .collect::<Result<Vec<_>>>()?;
        let changes = pinned.iter().zip(&fresh).filter(|(old, new)| **old != *new);
        let changes: Vec<_> = changes
            .map(|(old, new)| Change {
                old: (*old).clone(),
                new: new.clone(),
                shown: self.changed_pin(&before, old, false),
            })
            .collect();
        let survey = Survey::of(&fresh);
        self.moving(&id, |tx| {
            let mut run = tx.run(&id)?;
            let mut gate = tx.pending_gate(&run)?;
            if (run.status, &run.gate) != (before.status, &before.gate) {
                return Err(moved_on(&run));
            }
            let revision = survey.revision(&run, gate.as_ref());
            let revision = revision
                .ok_or_else(|| Refusal::not_offered("no pinned file of this run has changed"))?;
            let same_pins = pins::all_pins(&run, gate.as_ref()).eq(pinned.iter().copied());
            if !same_pins || seen.is_some_and(|seen| seen != revision) {
                return Err(moved_on(&run));
            }
            let event = repinned(&run, &changes, who, comment.as_deref())?;
            let old: Vec<_> = changes.iter().map(|change| &change.old).collect();
            let to_ask_again = approvals::to_ask_again(&run, &old);
            let must_leave = to_ask_again
                .iter()
                .any(|approval| approval.lies != Whereabouts::Ahead);
            let behind = to_ask_again
                .iter()
                .find(|approval| approval.lies == Whereabouts::Behind);
            let go_back_to = behind.map(|approval| approval.at);
            if let Some(why) = view::why_not_reopen_a_gate(&run).filter(|_| must_leave) {
                return Err(Refusal::not_offered(why));
            }
            let approvals = run
                .approvals
                .iter()
                .map(|approval| after_repin(&run, approval, &changes, who))
                .collect();
            let approvals_before = std::mem::replace(&mut run.approvals, approvals);
            if run.before_repin.is_none() && run.approvals.iter().any(Approval::is_void) {
                run.before_repin = Some(Box::new(BeforeRepin {
                    pins: run.pins.clone(),
                    approvals: approvals_before,
                }));
            }
            take_new_files(&mut run.pins, &changes);
            tx.keep_copies(&run, &fresh)?;
            pins::release(tx, &mut run, event)?;
            if let Some(gate) = &mut gate {
                show_new_files(tx, &mut run, gate, &changes, who)?;
            }
            if must_leave {
                return leave_for_review(tx, &mut run, gate.as_mut(), go_back_to, who);
            }
            self.reconcile(tx, &mut run, gate.as_mut(), &survey)
                .map(drop)
        })?;
        Ok(id)
    }
}

fn copy_again(copier: &Copier, run: &RunRecord, pin: &Pin) -> Result<Pin> {
    copier
        .pin(&run.dir, &pin.path)
        .map_err(|refusal| match refusal.code {
            Code::NotFound => Refusal::new(
                Code::Blocked,
                refusal.message,
                "A missing file cannot be pinned. Restore it, cancel or re-run.",
            ),
            _ => refusal,
        })
}

fn repinned(
    run: &RunRecord,
    changes: &[Change],
    who: &Who,
    comment: Option<&str>,
) -> Result<Event> {
    let names: Vec<_> = changes
        .iter()
        .map(|change| view::shown_path(run, &change.old.path))
        .collect();
    let files = changes.iter().map(
        |Change { old, new, .. }| json!({"path": old.path, "from": old.digest, "to": new.digest}),
    );
    let event = deed(
        "repinned",
        &format!("{} repinned", text::list(&names, "and")),
        who,
        comment,
    )?;
    Ok(event.with("files", files.collect::<Value>()))
}

fn take_new_files(pins: &mut [Pin], changes: &[Change]) {
    for pin in pins {
        if let Some(change) = changes.iter().find(|change| change.old == *pin) {
            pin.clone_from(&change.new);
        }
    }
}

/// An approval under a policy becomes void. Any other takes the new files, since whoever repins could have given it.
fn after_repin(run: &RunRecord, approval: &Approval, changes: &[Change], who: &Who) -> Approval {
    let voiding: Vec<_> = changes
        .iter()
        .filter(|change| approvals::depends_on(run, approval, &change.old))
        .collect();
    let mut approval = approval.clone();
    take_new_files(&mut approval.pinned, changes);
    if !approval.has_policy {
        take_new_files(&mut approval.artifacts, changes);
    }
    if voiding.is_empty() {
        return approval;
    }
    // An artifact that an effect had released is a pin again, so that the gate is asked about the new one.
    for artifact in &approval.artifacts {
        let change = voiding
            .iter()
            .find(|change| change.old.digest == artifact.digest);
        if let Some(change) =
            change.filter(|_| !approval.pinned.iter().any(|pin| pin.path == artifact.path))
        {
            let is_same_file = run.dir.join(&artifact.path) == run.dir.join(&change.new.path);
            approval.pinned.extend(is_same_file.then(|| Pin {
                path: artifact.path.clone(),
                ..change.new.clone()
            }));
        }
    }
    let files = voiding.iter().map(|change| change.shown.clone()).collect();
    approval.repinned.push(Repinned {
        by: who.name.clone(),
        files,
        after_approval: true,
    });
    approval
}

/// Whoever decides the waiting gate is told of the change, since its title and inputs were made from the old files.
fn show_new_files(
    tx: &Tx,
    run: &mut RunRecord,
    gate: &mut GateRecord,
    changes: &[Change],
    who: &Who,
) -> Result<()> {
    let mut content = tx.gate_content(&gate.id)?;
    let files = changes.iter().map(|change| change.shown.clone()).collect();
    content.repinned.push(Repinned {
        by: who.name.clone(),
        files,
        after_approval: false,
    });
    tx.save_gate_content(&gate.id, &content)?;
    take_new_files(&mut gate.artifacts, changes);
    gate.revision += 1;
    gate.summary.repinned = true;
    decide::void_votes(tx, run, gate, "the files were repinned")?;
    tx.save_gate(gate)
}

/// Withdraws the waiting gate, and goes back to the step at `go_back_to`. The driver makes any visits that are owed.
fn leave_for_review(
    tx: &Tx,
    run: &mut RunRecord,
    gate: Option<&mut GateRecord>,
    go_back_to: Option<usize>,
    who: &Who,
) -> Result<()> {
    let void = run.approvals.iter().filter(|approval| approval.is_void());
    let steps = text::list(
        &void
            .map(|approval| approval.step.as_str())
            .collect::<Vec<_>>(),
        "and",
    );
    if let Some(gate) = gate {
        let why = format!("the files were repinned, so {steps} must approve again first");
        decide::resolve(
            tx,
            run,
            gate,
            who,
            Decision::Cancel,
            Some(why),
            &Value::Null,
        )?;
        progress::leave_gate(run);
    }
    tx.record(
        run,
        Event::new(
            "approval_voided",
            format!("{steps} approved the old files, and must approve again"),
        ),
    )?;
    let visit_returns_to = run.returns_to.take();
    go_back_to
        .into_iter()
        .for_each(|at| approvals::back_at(run, at));
    run.in_flight = None;
    let workflow: Workflow = tx.definition(run)?;
    let index = go_back_to.or(visit_returns_to).unwrap_or(run.at);
    progress::move_to(tx, run, &workflow, index)
}
