//! Which actions a run's state allows, and why not the others. Who may take them is in
//! `model/permissions/`.

use crate::model::{
    Attention, Code, GateRecord, Halt, Offers, Reason, Refusal, Result, RunRecord, RunStatus, Verb,
    permissions,
};

pub(super) const NO_FAILED_STEP: &str =
    "it has no failed step whose inputs and approvals still stand; re-run it instead";

/// Every action but answering and rejecting. `gate` is the pending one.
pub fn repairs(run: &RunRecord, gate: Option<&GateRecord>) -> Offers {
    let ended = || format!("this run has already ended as {}", run.status);
    let mut offers = Offers::default()
        .unless(Verb::Cancel, run.status.finished().then(ended))
        .unless(Verb::Rerun, why_no_rerun(run));
    if let Some(gate) = gate {
        let never_due = || "this gate has no due time".into();
        offers = offers.unless(Verb::Extend, gate.due.is_none().then(never_due));
        if run.request.is_some() {
            offers = offers.offer(Verb::HandBack);
        }
        if permissions::is_open_to_agents(gate) {
            let busy = || "an agent is still answering".into();
            offers = offers.unless(Verb::AskAgain, run.needs_driver().then(busy));
        }
    }
    if run.status == RunStatus::Failed {
        let dealt_with = || "this failure has been re-run or dismissed already".into();
        offers = offers
            .unless(Verb::Continue, why_no_continue(run))
            .unless(Verb::Dismiss, (!run.undismissed).then(dealt_with));
    }
    // A run that continues a failed one takes its roles.
    if !run.status.finished() || offers.has(Verb::Continue) {
        offers = offers.offer(Verb::Reassign);
    }
    if run.next_try.is_some() {
        offers = offers.offer(Verb::Retry);
    }
    let Some(attention) = &run.attention else {
        return offers;
    };
    match attention.reason {
        Reason::Blocked | Reason::Skipped => offers
            .offer(Verb::Retry)
            .unless(Verb::Repin, why_no_repin(run, attention)),
        Reason::Ambiguous => {
            let effect = attention.effect.as_ref();
            let cannot_ask = effect.is_none_or(|effect| effect.recover.is_none());
            let no_recover = || "this effect has no `recover` command to ask".into();
            offers
                .offer(Verb::Resolve)
                .unless(Verb::Retry, cannot_ask.then(no_recover))
        }
        Reason::Stuck => offers.offer(Verb::Retry),
        Reason::AgentFailed => offers,
    }
}

/// Refuses an action that [`repairs`] does not offer.
pub fn check(run: &RunRecord, gate: Option<&GateRecord>, verb: Verb) -> Result<()> {
    // The effect is still in doubt, but the hold has to be dealt with first.
    let is_blocked_effect = run.is_held() && run.in_flight.is_some();
    let why_not_listed = match verb {
        Verb::Resolve if is_blocked_effect => return Err(blocked(run)),
        Verb::Resolve => "this run has no ambiguous effect",
        Verb::AskAgain => "a profile answers only agent gates with no policy",
        Verb::Continue | Verb::Dismiss => "this run has not failed",
        Verb::Reassign => "this run has ended, so nobody will be asked to approve it",
        _ => "nothing is holding this run",
    };
    repairs(run, gate).check(verb, why_not_listed)
}

/// For a host to ask before it copies the files. The rest is checked once it has.
pub fn check_can_repin(run: &RunRecord) -> Result<()> {
    if run.status != RunStatus::Waiting {
        let status = run.status;
        let why = format!("this run is {status}; only a waiting run can be repinned");
        return Err(Refusal::not_offered(why));
    }
    if run.halt.is_some() {
        return Err(blocked(run));
    }
    Ok(())
}

pub fn check_rerun(run: &RunRecord) -> Result<()> {
    let Some(why) = why_no_rerun(run) else {
        return Ok(());
    };
    if run.attention_reason() != Some(Reason::Ambiguous) {
        return Err(Refusal::not_offered(why));
    }
    let id = &run.id;
    let hint = format!("Say which with `holdpoint resolve {id}`, or cancel the run.");
    Err(Refusal::new(Code::AmbiguousEffect, why, hint))
}

fn why_no_rerun(run: &RunRecord) -> Option<String> {
    if run.failed_to_start() {
        return Some("this run has not started; retry it instead".into());
    }
    if run.is_ask() {
        return Some("a script asked this; run the script again instead".into());
    }
    if !run.has_effect_in_flight() {
        return None;
    }
    let state = match run.attention {
        Some(_) => "may or may not have happened",
        None => "is under way",
    };
    let step = &run.step;
    Some(format!(
        "effect {step} {state}, and a re-run could do it twice"
    ))
}

fn why_no_continue(run: &RunRecord) -> Option<String> {
    if let Some(child) = &run.continued_by {
        return Some(format!("run {child} has already continued this one"));
    }
    (run.resume.is_none() || run.is_ask()).then(|| NO_FAILED_STEP.into())
}

fn why_no_repin(run: &RunRecord, attention: &Attention) -> Option<String> {
    if let Some(pin) = attention.pins.iter().find(|pin| pin.missing) {
        return Some(format!("{} is missing, so it cannot be pinned", pin.path));
    }
    if attention.asks_again.is_empty() {
        return None;
    }
    why_not_reopen_a_gate(run)
}

/// Going back to a gate would lose track of an effect that a crash left in doubt.
pub(super) fn why_not_reopen_a_gate(run: &RunRecord) -> Option<String> {
    let step = &run.step;
    run.has_effect_in_flight().then(|| {
        format!("effect {step} began with the approved files; restore them, or cancel the run")
    })
}

/// The refusal for anything asked of a run that is held.
pub fn blocked(run: &RunRecord) -> Refusal {
    let detail = match &run.attention {
        Some(attention) => attention.detail.as_str(),
        None => "a pinned file has changed",
    };
    let id = &run.id;
    let hint = if run.halt == Some(Halt::Moved) {
        format!(
            "Nothing was consumed. Cancel the run if it goes on elsewhere, or already has. \
             Otherwise use `holdpoint retry {id}`, or `holdpoint adopt` for all such runs."
        )
    } else if run.halt.is_some() {
        format!(
            "Nothing was consumed. Let the run go on with `holdpoint retry {id}`, or cancel it."
        )
    } else {
        format!(
            "Nothing was consumed. Restore the file, accept it with `holdpoint repin {id}`, cancel or re-run."
        )
    };
    Refusal::new(Code::Blocked, detail, hint)
}
