//! What a run's workflow checks before it accepts an update.

use super::messages::{Head, Request, gate_of};
use crate::machine::{self, offers};
use crate::model::{Action, GateContent, GateKind, Result, RunStatus, Verb, limits, permissions};
use crate::outside::messages::gate_is_gone;

/// Refuses what can be refused from the summary alone, so that it leaves nothing in the history.
/// The machine checks all this again.
pub fn validate(head: &Head, request: &Request) -> Result<()> {
    let Request::Act {
        who,
        action,
        stored,
    } = request
    else {
        return Ok(());
    };
    let (run, gate) = (&head.summary.run, head.summary.gate.as_ref());
    permissions::check_actor(who, action.verb(), Some(run))?;
    if gate_of(action).is_some_and(|named| run.gate.as_ref() != Some(named)) {
        return Err(gate_is_gone(&run.id));
    }
    match (action, gate) {
        (Action::Answer(vote) | Action::Reject(vote), Some(gate)) => {
            gate.check_current(&run.id, vote.seen.as_deref())?;
            permissions::check_voter(who, gate)?;
            let whole = head
                .question
                .as_ref()
                .filter(|question| question.is_whole && stored.is_none());
            let Some(question) = whole.filter(|_| action.verb() == Verb::Answer) else {
                return Ok(());
            };
            let answer_schema =
                Some(question.published["schema"].clone()).filter(|schema| !schema.is_null());
            // With no value to differ in, a second approval can only be the first again.
            if answer_schema.is_none() && gate.kind == GateKind::Approval {
                permissions::check_first_approval(who, gate)?;
            }
            let content = GateContent {
                answer_schema,
                ..GateContent::default()
            };
            machine::check_answer(gate, &content, vote.value.clone()).map(drop)
        }
        // Nobody hears of a refusal that comes after a step, and a cancel has stopped that step by then.
        (Action::Cancel { comment, .. } | Action::Reassign { comment, .. }, _) => {
            limits::check_comment(comment.as_deref())
        }
        _ if run.status == RunStatus::Running => offers::check(run, None, action.verb()),
        _ => Ok(()),
    }
}
