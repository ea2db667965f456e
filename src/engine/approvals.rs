//! What a run remembers of the files that its gates approved, so that what runs is what was approved.
//!
//! An approved artifact stays a pin until the next effect begins. If a file that was approved under a policy is
//! repinned, that approval is *void*, and no effect begins until its gate has approved again. There are two ways to it:
//!
//! - The run **goes back** to the gate and on from there, so that the pure steps after it see the new file.
//! - If that would repeat an effect, the run **visits** the gate and then returns to the step where it was.
//!
//! If any gate says no meanwhile, the repins are undone, and the run is held until the old files are back.

use super::view;
use crate::model::{GateKind, Result, text};
use crate::store::{Approval, Event, GateRecord, Pin, RunRecord, Tx, Whereabouts};

/// The approved artifacts that must still match their copies.
pub fn pinned(run: &RunRecord) -> impl Iterator<Item = &Pin> {
    run.approvals.iter().flat_map(|approval| &approval.pinned)
}

/// Whether repinning `file` would void this approval. By content, since two gates may spell one path differently.
pub fn depends_on(run: &RunRecord, approval: &Approval, file: &Pin) -> bool {
    let mut approved = run
        .pins
        .iter()
        .chain(&approval.artifacts)
        .chain(&approval.pinned);
    approval.has_policy && approved.any(|approved| approved.digest == file.digest)
}

/// The approvals that repinning `files` would void, apart from that of the gate which the run is at anyway.
pub fn to_ask_again<'a>(run: &'a RunRecord, files: &[&Pin]) -> Vec<&'a Approval> {
    let standing = run
        .approvals
        .iter()
        .filter(|approval| !approval.is_void() && approval.at != run.at);
    standing
        .filter(|approval| files.iter().any(|file| depends_on(run, approval, file)))
        .collect()
}

/// The void approvals, apart from that of the gate which the run is at.
pub fn owed(run: &RunRecord) -> impl Iterator<Item = &Approval> {
    run.approvals
        .iter()
        .filter(|approval| approval.is_void() && approval.at != run.at)
}

/// The void approval whose gate must be visited before the step at `at`. Until an effect, the flow may yet reach a gate.
pub fn to_visit_before(run: &RunRecord, at: usize, is_effect: bool) -> Option<&Approval> {
    owed(run).find(|approval| {
        approval.at != at && (is_effect || approval.lies == Whereabouts::OffTheWay)
    })
}

/// What the gate that the run is at approved before.
pub fn of_this_gate(run: &RunRecord) -> Option<&Approval> {
    run.approvals.iter().find(|approval| approval.at == run.at)
}

/// The flow is at the step `at` once more, so that gate and those which followed it lie ahead of the run.
pub fn back_at(run: &mut RunRecord, at: usize) {
    // Those that lie behind are listed in the order in which they approved.
    let behind = run
        .approvals
        .iter_mut()
        .filter(|approval| approval.lies == Whereabouts::Behind);
    behind
        .skip_while(|approval| approval.at != at)
        .for_each(|approval| approval.lies = Whereabouts::Ahead);
}

/// For a gate that the flow has reached. It pins its files afresh.
pub fn gate_opens(run: &mut RunRecord) {
    back_at(run, run.at);
    run.approvals
        .iter_mut()
        .filter(|approval| approval.at == run.at)
        .for_each(|approval| approval.pinned.clear());
}

pub fn effect_begins(run: &mut RunRecord) {
    for approval in &mut run.approvals {
        approval.lies = Whereabouts::OffTheWay;
        approval.pinned.clear();
    }
}

/// Lets go of approved files that the step which has just run has changed.
pub fn unpin(tx: &Tx, run: &mut RunRecord, files: &[Pin]) -> Result<()> {
    run.approvals
        .iter_mut()
        .for_each(|approval| approval.pinned.retain(|pin| !files.contains(pin)));
    let names: Vec<_> = files
        .iter()
        .map(|pin| view::shown_path(run, &pin.path).to_owned())
        .collect();
    let text = format!(
        "{} changed while this step ran, and is no longer held to its approval",
        text::list(&names, "and")
    );
    tx.record(run, Event::new("unpinned", text).with("files", names))
}

/// The gate that the run is at has approved.
pub fn approved(run: &mut RunRecord, gate: &GateRecord) {
    if gate.kind == GateKind::Timer || (gate.artifacts.is_empty() && run.pins.is_empty()) {
        return;
    }
    let earlier = run
        .approvals
        .extract_if(.., |approval| approval.at == run.at)
        .next();
    let visited = earlier.filter(|_| run.returns_to.is_some());
    run.approvals.push(Approval {
        at: run.at,
        step: gate.step.clone(),
        gate: gate.id.clone(),
        has_policy: gate.rules.is_some(),
        artifacts: gate.artifacts.clone(),
        lies: if visited.is_some() {
            Whereabouts::OffTheWay
        } else {
            Whereabouts::Behind
        },
        pinned: visited.map_or_else(|| gate.artifacts.clone(), |visited| visited.pinned),
        repinned: Vec::new(),
    });
    if !run.approvals.iter().any(Approval::is_void) {
        run.before_repin = None;
    }
}

/// The gate that the run is at was rejected, timed out or could not open.
pub fn not_approved(run: &mut RunRecord) {
    run.returns_to = None;
    match run.before_repin.take() {
        // Otherwise `on_reject` would run the files that were just turned down.
        Some(before) => {
            let is_new =
                |approval: &Approval| before.approvals.iter().all(|old| old.at != approval.at);
            let newer: Vec<_> = std::mem::take(&mut run.approvals)
                .into_iter()
                .filter(is_new)
                .collect();
            run.pins = before.pins;
            run.approvals = before.approvals;
            // A gate that first approved meanwhile may have been shown the new files, and must not pin those.
            let unpinned = |approval| Approval {
                pinned: Vec::new(),
                repinned: Vec::new(),
                ..approval
            };
            run.approvals.extend(newer.into_iter().map(unpinned));
        }
        // Its approval stays in the list, so that nobody can swap the workflow's pins alone from here on.
        None => run
            .approvals
            .iter_mut()
            .filter(|own| own.at == run.at)
            .for_each(|own| {
                own.artifacts.clear();
                own.pinned.clear();
            }),
    }
    // Going back now would be a way round the refusal.
    run.approvals
        .iter_mut()
        .for_each(|approval| approval.lies = Whereabouts::OffTheWay);
}
