//! Unix signals, for the commands that wait.

pub use tokio::signal::unix::{Signal, SignalKind};

use crate::model::{Refusal, Result};

/// Starts to catch a signal. From then on, that signal no longer ends the process.
pub fn listen(kind: SignalKind) -> Result<Signal> {
    tokio::signal::unix::signal(kind).map_err(|error| Refusal::io("listen for signals", &error))
}

/// The signals that ask a process to stop.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl StopSignals {
    pub fn listen() -> Result<Self> {
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hangup: listen(SignalKind::hangup())?,
        })
    }

    pub async fn received(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hangup.recv() => {}
        }
    }
}
