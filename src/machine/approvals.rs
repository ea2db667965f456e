//! What a run remembers of the files that its gates approved, so that what runs is what was
//! approved.
//!
//! An approved artifact stays a pin until the next effect begins. If a file that was approved under
//! a policy is repinned, that approval is *void*, and no effect begins until its gate has approved
//! again. There are two ways to it:
//!
//! - The run **goes back** to the gate and on from there, so that the pure steps after it see the
//!   new file.
//! - If that would repeat an effect, the run **visits** the gate and then returns to the step where
//!   it was.
//!
//! If any gate says no meanwhile, the repins are undone, and the run is held until the old files
//! are back.

use crate::model::{Approval, GateKind, GatePosition, GateRecord, Pin, RunRecord};
use crate::workflow::Workflow;

/// The approved artifacts that must still match their copies.
pub fn approved_pins(run: &RunRecord) -> impl Iterator<Item = &Pin> {
    run.approvals.iter().flat_map(|approval| &approval.pinned)
}

/// Whether repinning `file` would void this approval. It goes by content, since gates may spell one
/// path differently.
pub fn depends_on(run: &RunRecord, approval: &Approval, file: &Pin) -> bool {
    let mut approved = run
        .pins
        .iter()
        .chain(&approval.artifacts)
        .chain(&approval.pinned);
    approval.has_policy && approved.any(|approved| approved.digest == file.digest)
}

/// The approvals that repinning `files` would void, apart from that of the gate which the run is at
/// anyway.
pub fn to_ask_again<'a>(run: &'a RunRecord, files: &[&Pin]) -> Vec<&'a Approval> {
    of_other_gates(run)
        .filter(|approval| !approval.is_void())
        .filter(|approval| files.iter().any(|file| depends_on(run, approval, file)))
        .collect()
}

/// The void approvals, apart from that of the gate which the run is at.
pub fn owed(run: &RunRecord) -> impl Iterator<Item = &Approval> {
    of_other_gates(run).filter(|approval| approval.is_void())
}

fn of_other_gates(run: &RunRecord) -> impl Iterator<Item = &Approval> {
    let approvals = run.approvals.iter();
    approvals.filter(|approval| approval.step_index != run.step_index)
}

/// What the gate that the run is at approved on an earlier visit.
pub fn of_this_gate(run: &RunRecord) -> Option<&Approval> {
    let mut approvals = run.approvals.iter();
    approvals.find(|approval| approval.step_index == run.step_index)
}

/// The index of a gate whose void approval must be given again before the step at `index` begins.
///
/// Before an effect that is any such gate. Before other steps it is only one that the flow will not
/// reach by itself.
pub fn to_visit_before(workflow: &Workflow, run: &RunRecord, index: usize) -> Option<usize> {
    let is_effect = workflow.steps[index].kind.is_effect();
    owed(run)
        .filter(|approval| approval.step_index != index)
        .find(|approval| is_effect || approval.position == GatePosition::OffTheWay)
        .map(|approval| approval.step_index)
}

/// The flow is at the step at `index` once more, so that gate and those which followed it lie ahead
/// of the run.
pub fn back_at(run: &mut RunRecord, index: usize) {
    // The gates behind the run are listed in the order in which they approved.
    let followed = run
        .approvals
        .iter_mut()
        .filter(|approval| approval.position == GatePosition::Behind)
        .skip_while(|approval| approval.step_index != index);
    for approval in followed {
        approval.position = GatePosition::Ahead;
    }
}

/// The flow has reached the gate that the run is at. That gate pins its files afresh.
pub fn gate_opens(run: &mut RunRecord) {
    back_at(run, run.step_index);
    for approval in &mut run.approvals {
        if approval.step_index == run.step_index {
            approval.pinned.clear();
        }
    }
}

pub fn effect_begins(run: &mut RunRecord, has_tries: bool) {
    // After a crash, the try that was cut short has released the files already.
    let is_recovery = run.in_flight.is_some();
    for approval in &mut run.approvals {
        approval.position = GatePosition::OffTheWay;
        let released = std::mem::take(&mut approval.pinned);
        if has_tries && !is_recovery {
            approval.released = released;
        }
    }
}

/// The effect has failed. Its next try must find the approved files as the first did.
pub fn effect_waits(run: &mut RunRecord) {
    for approval in &mut run.approvals {
        approval.pinned = std::mem::take(&mut approval.released);
    }
}

/// The gate that the run is at has approved.
pub fn approved(run: &mut RunRecord, gate: &GateRecord) {
    let covers_no_file = gate.artifacts.is_empty() && run.pins.is_empty();
    if gate.kind == GateKind::Timer || covers_no_file {
        return;
    }
    let index = run.step_index;
    let (position, pinned) = match of_this_gate(run) {
        // After a visit, what an effect has released stays released.
        Some(earlier) if run.returns_to.is_some() => {
            (GatePosition::OffTheWay, earlier.pinned.clone())
        }
        _ => (GatePosition::Behind, gate.artifacts.clone()),
    };
    run.approvals.retain(|earlier| earlier.step_index != index);
    run.approvals.push(Approval {
        step_index: index,
        step: gate.step.clone(),
        gate: gate.id.clone(),
        has_policy: gate.rules.is_some(),
        artifacts: gate.artifacts.clone(),
        position,
        pinned,
        released: Vec::new(),
        repinned: Vec::new(),
    });
    if !run.approvals.iter().any(Approval::is_void) {
        run.before_repin = None;
    }
}

/// The gate that the run is at was rejected, timed out or could not open.
pub fn not_approved(run: &mut RunRecord) {
    run.returns_to = None;
    if run.before_repin.is_some() {
        // Otherwise `on_reject` would run the files that were just turned down.
        undo_repins(run);
    } else {
        // Its approval stays in the list, so that nobody can swap the workflow's pins alone from
        // here on.
        for approval in &mut run.approvals {
            if approval.step_index == run.step_index {
                approval.artifacts.clear();
                approval.pinned.clear();
            }
        }
    }
    // Going back now would be a way round the rejection.
    for approval in &mut run.approvals {
        approval.position = GatePosition::OffTheWay;
    }
}

fn undo_repins(run: &mut RunRecord) {
    let Some(before) = run.before_repin.take() else {
        return;
    };
    run.pins = before.pins;
    let since_repin = std::mem::replace(&mut run.approvals, before.approvals);
    for mut approval in since_repin {
        let is_same_gate = |old: &Approval| old.step_index == approval.step_index;
        if !run.approvals.iter().any(is_same_gate) {
            // This gate first approved after the repin. It may have been shown the new files, and
            // must not pin those.
            approval.pinned.clear();
            approval.repinned.clear();
            run.approvals.push(approval);
        }
    }
}
