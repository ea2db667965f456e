//! What a run remembers of the files that its gates approved, so that what runs is what was approved.
//!
//! An approved artifact stays a pin until the next effect begins. If a file that was approved under a policy is
//! repinned, that gate is asked again. With no effect since, the run simply goes back to the gate. Otherwise it visits
//! the gate and then returns to where it was, so that no effect is repeated.

use super::view;
use crate::model::{GateKind, GateStatus, Result, text};
use crate::store::{Approval, Event, GateRecord, Pin, RunRecord, Tx};

/// The approved artifacts that must still match their copies.
pub fn pinned(run: &RunRecord) -> impl Iterator<Item = &Pin> {
    run.approvals.iter().flat_map(|approval| &approval.pinned)
}

/// Something has been approved that no effect has used yet.
pub fn await_an_effect(run: &RunRecord) -> bool {
    run.approvals.iter().any(|approval| !approval.acted_on || !approval.pinned.is_empty())
}

/// The approvals under a policy that cover any of these files, and still stand.
pub fn covering<'a>(run: &'a RunRecord, files: &[&Pin]) -> Vec<&'a Approval> {
    let standing = run.approvals.iter().filter(|approval| approval.has_policy && approval.repinned.is_empty());
    standing.filter(|approval| files.iter().any(|file| covers(run, approval, file))).collect()
}

/// By content, since two gates may spell one file's path differently.
pub fn covers(run: &RunRecord, approval: &Approval, file: &Pin) -> bool {
    run.pins.iter().chain(&approval.artifacts).any(|approved| approved.digest == file.digest)
}

/// What the gate that the run is at approved on an earlier visit.
pub fn of_this_gate(run: &RunRecord) -> Option<&Approval> {
    run.approvals.iter().find(|approval| approval.at == run.at)
}

/// A gate that opens again pins its files afresh.
pub fn gate_opens(run: &mut RunRecord) {
    run.approvals.iter_mut().filter(|approval| approval.at == run.at).for_each(|approval| approval.pinned.clear());
}

pub fn effect_begins(run: &mut RunRecord) {
    run.approvals.retain(|approval| approval.repinned.is_empty());
    for approval in &mut run.approvals {
        approval.acted_on = true;
        approval.pinned.clear();
    }
}

/// Lets go of approved files that the step which has just run has changed.
pub fn unpin(tx: &Tx, run: &mut RunRecord, files: &[Pin]) -> Result<()> {
    run.approvals.iter_mut().for_each(|approval| approval.pinned.retain(|pin| !files.contains(pin)));
    let names: Vec<_> = files.iter().map(|pin| view::shown_path(run, &pin.path).to_owned()).collect();
    let text =
        format!("{} changed while this step ran, and is no longer held to its approval", text::list(&names, "and"));
    tx.record(run, Event::new("unpinned", text).with("files", names))
}

/// Puts the decided gate's approval, if it gave one, in place of its earlier one, which is returned.
pub fn replace(run: &mut RunRecord, gate: &GateRecord) -> Option<Approval> {
    let earlier = run.approvals.extract_if(.., |approval| approval.at == run.at).next();
    let has_files = !gate.artifacts.is_empty() || !run.pins.is_empty();
    if gate.status == GateStatus::Approved && gate.kind != GateKind::Timer && has_files {
        run.approvals.push(Approval {
            at: run.at,
            step: gate.step.clone(),
            has_policy: gate.rules.is_some(),
            artifacts: gate.artifacts.clone(),
            pinned: gate.artifacts.clone(),
            ..Approval::default()
        });
    }
    earlier
}

/// Notes where a decided gate leads. Returns the step to go to instead, if the run was only visiting the gate.
pub fn lead_on(run: &mut RunRecord, earlier: Option<Approval>, led_to: &str) -> Option<usize> {
    // A rejection, or an answer that takes another route, ends the visit: the run then goes where the gate says.
    let resume_at = run.resume_at.take();
    let approval = run.approvals.iter_mut().find(|approval| approval.at == run.at)?;
    approval.led_to = led_to.into();
    let resume_at = resume_at.filter(|_| earlier.is_some_and(|earlier| earlier.led_to == led_to))?;
    approval.acted_on = true;
    Some(head_for(run, resume_at))
}

/// The step that a run goes to once some of its approvals have been marked as repinned.
pub fn go_back(run: &mut RunRecord) -> usize {
    let unused = run.approvals.iter().find(|approval| !approval.repinned.is_empty() && !approval.acted_on);
    let resume_at = unused.map(|approval| approval.at).or(run.resume_at).unwrap_or(run.at);
    head_for(run, resume_at)
}

/// Where an approval leads, if the run is only visiting the gate that it is at.
pub fn returns_to(run: &RunRecord) -> Option<usize> {
    let resume_at = run.resume_at?;
    Some(to_visit(run).find(|at| *at != run.at).unwrap_or(resume_at))
}

/// The next gate to visit; or, with none left, `resume_at`.
fn head_for(run: &mut RunRecord, resume_at: usize) -> usize {
    let visit = to_visit(run).next();
    run.resume_at = visit.map(|_| resume_at);
    visit.unwrap_or(resume_at)
}

fn to_visit(run: &RunRecord) -> impl Iterator<Item = usize> {
    let waiting = run.approvals.iter().filter(|approval| !approval.repinned.is_empty() && approval.acted_on);
    waiting.map(|approval| approval.at)
}
