//! The door for coding assistants' hooks: a permission request comes in, and a decision goes back.
//!
//! Only an approval that still fits the files gives [`Answer::Allow`]. Every other way out, a fault
//! included, leaves the question to the assistant's own prompt.

mod asking;
mod assistant;
mod edits;
mod event;
pub mod install;
mod last_call;
mod patch;
mod places;
mod question;
#[cfg(test)]
mod tests;
mod ticket;
mod transcript;

use std::io::Read;
use std::sync::Arc;

pub use asking::Settings;
pub use assistant::{Answer, Assistant};
pub use last_call::LastCall;
pub use question::project_root;

use self::event::{HookEvent, Meaning};
use crate::model::Result;
use crate::source::Source;

/// Handles the event in `input`. Most events need no source, so `connect` is called only if one does.
pub async fn handle(
    settings: &Settings,
    input: impl Read,
    connect: impl FnOnce() -> Result<Arc<dyn Source>>,
) -> Result<Answer> {
    let event = HookEvent::read(input)?;
    match event.meaning(settings.assistant) {
        Meaning::Request => asking::ask(connect()?.as_ref(), settings, &event).await,
        Meaning::CallEnded => {
            ticket::tear_up_for_call(&event);
            Ok(Answer::Nothing)
        }
        Meaning::TurnEnded => {
            ticket::tear_up_all(&event);
            Ok(Answer::Nothing)
        }
        Meaning::Other => Ok(Answer::Nothing),
    }
}
