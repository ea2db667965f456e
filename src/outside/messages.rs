//! Wording that several engines, or an engine and the adapter, share.

use crate::model::{Code, Refusal, Run, RunId, Verb};

pub fn cannot(engine: &str, verb: Verb) -> Refusal {
    Refusal::not_offered(format!("{engine} does not offer `{verb}`"))
}

pub fn has_ended(run: &Run) -> String {
    format!("this run has already ended as {}", run.status)
}

/// For a gate that its run does not list.
pub fn gate_is_gone(run: &RunId) -> Refusal {
    Refusal::stale_gate("this gate is no longer waiting", run)
}

/// For a run that has one gate at a time, and is not at the one that was named.
pub fn run_has_left_gate(run: &RunId) -> Refusal {
    let message = "the run no longer waits at this gate";
    let hint = format!("Nothing was sent. See where the run is with `holdpoint show {run}`.");
    Refusal::new(Code::StaleGate, message, hint)
}

/// A run shows only its first gate, so it carries this note if it has more.
pub fn several_gates(open: usize) -> Option<String> {
    (open > 1).then(|| format!("{open} gates are open; `holdpoint gates` lists them all."))
}

/// `rejected: "needs tests"`.
pub fn with_comment(text: &str, comment: Option<&str>) -> String {
    match comment {
        Some(comment) => format!("{text}: \"{comment}\""),
        None => text.into(),
    }
}
