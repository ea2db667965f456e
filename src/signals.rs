//! Unix signals, for the commands that wait.

pub use tokio::signal::unix::{Signal, SignalKind};

use crate::model::{Refusal, Result};

/// Starts to catch a signal. From then on, that signal no longer ends the process.
pub fn listen(kind: SignalKind) -> Result<Signal> {
    tokio::signal::unix::signal(kind).map_err(|error| Refusal::io("listen for signals", &error))
}
