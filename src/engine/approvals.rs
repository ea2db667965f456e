//! What a run remembers of the files that its gates approved, so that what runs is what was approved.
//!
//! An approved artifact stays a pin until the next effect begins. If a file that was approved under a policy is
//! repinned, that approval is *void*, and no effect begins until its gate has approved again. There are two ways to it:
//!
//! - The run **goes back** to the gate and on from there, so that the pure steps after it see the new file.
//! - If that would repeat an effect, the run **visits** the gate and then returns to the step where it was.

use super::view;
use crate::model::{GateKind, Result, text};
use crate::store::{Approval, Event, GateRecord, Pin, RunRecord, Tx};

/// The approved artifacts that must still match their copies.
pub fn pinned(run: &RunRecord) -> impl Iterator<Item = &Pin> {
    run.approvals.iter().flat_map(|approval| &approval.pinned)
}

/// Whether repinning `file` would void this approval. By content, since two gates may spell one path differently.
pub fn depends_on(run: &RunRecord, approval: &Approval, file: &Pin) -> bool {
    let mut approved = run.pins.iter().chain(&approval.artifacts).chain(&approval.pinned);
    approval.has_policy && approved.any(|approved| approved.digest == file.digest)
}

/// The approvals that repinning `files` would void, and whose gates the run must leave its step to ask again.
pub fn to_ask_again<'a>(run: &'a RunRecord, files: &[&Pin]) -> Vec<&'a Approval> {
    let standing = run.approvals.iter().filter(|approval| !approval.is_void() && approval.at != run.at);
    standing.filter(|approval| files.iter().any(|file| depends_on(run, approval, file))).collect()
}

/// The void approval whose gate must be visited before the step at `at`. Until an effect, the flow may yet reach a gate.
pub fn to_visit_before(run: &RunRecord, at: usize, is_effect: bool) -> Option<&Approval> {
    let mut void =
        run.approvals.iter().filter(|approval| approval.is_void() && approval.at != at && approval.at != run.at);
    void.find(|approval| is_effect || !approval.can_go_back)
}

/// What the gate that the run is at approved before.
pub fn of_this_gate(run: &RunRecord) -> Option<&Approval> {
    run.approvals.iter().find(|approval| approval.at == run.at)
}

/// For a gate that the flow has reached. It pins its files afresh, and the gates after it lie ahead of the run again.
pub fn gate_opens(run: &mut RunRecord) {
    let mut from_here = run.approvals.iter_mut().skip_while(|approval| approval.at != run.at);
    if let Some(own) = from_here.next() {
        own.pinned.clear();
    }
    from_here.filter(|later| !later.is_void()).for_each(|later| later.can_go_back = false);
}

pub fn effect_begins(run: &mut RunRecord) {
    for approval in &mut run.approvals {
        approval.can_go_back = false;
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

/// The gate that the run is at has approved.
pub fn approved(run: &mut RunRecord, gate: &GateRecord) {
    if gate.kind == GateKind::Timer || (gate.artifacts.is_empty() && run.pins.is_empty()) {
        return;
    }
    let earlier = run.approvals.iter().position(|approval| approval.at == run.at);
    let visited = earlier.filter(|_| run.returns_to.is_some()).map(|n| &run.approvals[n]);
    let approval = Approval {
        at: run.at,
        step: gate.step.clone(),
        gate: gate.id.clone(),
        has_policy: gate.rules.is_some(),
        pins: run.pins.clone(),
        artifacts: gate.artifacts.clone(),
        pinned: visited.map_or(&gate.artifacts, |visited| &visited.pinned).clone(),
        can_go_back: visited.is_none(),
        repinned: Vec::new(),
    };
    // The list keeps the order in which the flow meets the gates, since the run goes back to the first.
    match earlier {
        Some(n) if run.approvals[n].can_go_back => run.approvals[n] = approval,
        _ => {
            run.approvals.retain(|other| other.at != approval.at);
            run.approvals.push(approval);
        }
    }
}

/// The step that the run is at was rejected, timed out or failed.
pub fn not_approved(run: &mut RunRecord) {
    run.returns_to = None;
    let Some(own) = run.approvals.iter_mut().find(|approval| approval.at == run.at) else { return };
    // It stays in the list, so that nobody can swap the workflow's pins alone on the way that the run now takes.
    own.artifacts.clear();
    own.pinned.clear();
    if !own.is_void() {
        return;
    }
    // The new files were turned down. The old ones are the pins again, or `on_reject` would run the new ones.
    run.pins = own.pins.clone();
    for approval in run.approvals.iter_mut().filter(|approval| approval.is_void()) {
        approval.repinned.clear();
        let was_pinned = |old: &&Pin| approval.pinned.iter().any(|pin| pin.path == old.path);
        approval.pinned = approval.artifacts.iter().filter(was_pinned).cloned().collect();
    }
}
