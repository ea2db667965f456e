//! What the lists of gates and runs do about sources that did not answer.

use crate::cli::output;
use crate::model::{Result, text};
use crate::source::Replies;

/// Refuses if no source answered at all. The last failure is returned, and the others are printed.
pub fn require_an_answer<T>(mut replies: Replies<'_, T>) -> Result<Replies<'_, T>> {
    if replies.answers.is_empty()
        && let Some(last) = replies.failures.pop()
    {
        for failure in &replies.failures {
            output::error(failure);
        }
        return Err(last);
    }
    Ok(replies)
}

/// What to print for an empty list. That is `if_complete` only if every source answered.
pub fn empty_message<T>(replies: &Replies<'_, T>, if_complete: &str) -> String {
    if replies.failures.is_empty() {
        return if_complete.into();
    }
    let answered = replies.answers.iter();
    let names: Vec<_> = answered.map(|(source, _)| source.name()).collect();
    let names = text::list(&names, "and");
    format!("The list is incomplete: {names} had nothing, and the rest did not answer.")
}
