//! What a run does next. Every rule of flow is here, behind one pure function: [`advance`].
//!
//! The machine does no IO, reads no clock and makes no ids. A *host* (`engine/` or `worker/`) tells it a
//! fact, stores the events and changes that come back, and then carries out its wish for what
//! should happen next. The result of that is the next fact.

mod agents;
mod approvals;
mod calls;
mod commands;
mod continuing;
mod contract;
mod files;
mod flow;
mod gates;
mod halts;
mod holds;
mod leaving;
pub mod offers;
pub mod preview;
mod queue;
mod reassign;
mod recovery;
mod repairs;
mod repin;
mod secrets;
mod steps;
#[cfg(test)]
mod tests;
mod transition;
mod tries;
mod values;
mod votes;

pub use approvals::approved_pins;
pub use continuing::continuation;
pub use contract::{
    Advanced, Call, Change, CopyFailure, Ending, GateDraft, GateFacts, Input, NeededCopy, Next,
    ProfileChoice, Repin, State, Work,
};
pub use files::{Files, all_pins};
pub use leaving::results_read_on_leaving;
pub use values::Values;
pub use votes::{add_decision, check_answer};

use self::transition::Transition;
use crate::model::{Result, Time};
use crate::workflow::Workflow;

/// Applies one fact to a run.
///
/// An error means that the input was refused and nothing changed. A result with no events has
/// nothing that needs storing.
pub fn advance(workflow: &Workflow, state: State, input: Input, now: Time) -> Result<Advanced> {
    let mut transition = Transition::new(workflow, state, now);
    transition.in_driver = input.is_from_driver();
    match input {
        Input::Start { who } => transition.start(who),
        Input::CouldNotStart { who, detail } => transition.could_not_start(who, detail),
        Input::SlotReplaced { who } => transition.slot_replaced(who),
        Input::StartAgain { who, comment } => transition.start_again(who, comment)?,
        Input::Continue {
            who,
            comment,
            files,
        } => transition.continue_parent(who, comment, files)?,

        Input::WaitTurn { behind } => transition.wait_turn(behind),
        Input::TakeTurn => transition.take_turn(),
        Input::Supersede { who, by } => transition.supersede(who, by)?,

        Input::SecretsFetched {
            input,
            secrets,
            files,
        } => transition.secrets_fetched(input, secrets, files)?,
        Input::Proceed { files } => transition.proceed(files)?,
        Input::CopiesWritten { work, result } => transition.copies_written(work, result)?,
        Input::CommandEnded { ending, changed } => transition.command_ended(ending, &changed)?,
        Input::RecoverEnded { input, ending } => transition.recover_ended(input, ending)?,
        Input::GatePrepared { draft, facts } => transition.open_gate(*draft, facts)?,

        Input::Vote {
            who,
            decision,
            vote,
            answer,
            files,
        } => transition.vote(who, decision, vote, answer, files)?,
        Input::Tick { files } => transition.tick(files),
        Input::AgentStarted { provider, scripted } => transition.agent_started(provider, scripted),
        Input::AgentStopped { why, files } => transition.agent_stopped(why, files),

        Input::Halt { halt, detail } => transition.halt(halt, detail),
        Input::Relocate {
            who,
            comment,
            relocation,
        } => transition.relocate(who, comment, relocation)?,

        Input::Cancel { who, gate, comment } => transition.cancel(who, gate, comment)?,
        Input::HandBack { who, gate, comment } => transition.hand_back(who, gate, comment)?,
        Input::Reassign {
            who,
            definition,
            leavers,
            comment,
        } => transition.reassign(who, definition, &leavers, comment),
        Input::Retry {
            who,
            comment,
            files,
        } => transition.retry(who, comment, files)?,
        Input::Extend {
            who,
            gate,
            by,
            comment,
            files,
        } => transition.extend(who, gate, by, comment, files)?,
        Input::Resolve {
            who,
            output,
            seen,
            comment,
        } => transition.resolve(who, output, seen, comment)?,
        Input::Dismiss { who, comment } => transition.dismiss(who, comment)?,
        Input::Repin(repin) => transition.repin(repin)?,
        Input::AskAgain {
            who,
            gate,
            profile,
            hint,
        } => transition.ask_again(who, gate, profile, hint)?,
    }
    Ok(transition.finish())
}
