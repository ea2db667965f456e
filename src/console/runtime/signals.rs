//! The signals that the console answers.

use crate::model::Result;
use crate::signals::{Signal, SignalKind, listen};

pub struct Signals {
    terminate: Signal,
    hangup: Signal,
    quit: Signal,
    interrupt: Signal,
    continued: Signal,
}

pub enum Received {
    Stop,
    /// The process was stopped and now goes on. The shell may have reset the terminal meanwhile.
    Continue,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let continued = SignalKind::from_raw(rustix::process::Signal::CONT.as_raw());
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            hangup: listen(SignalKind::hangup())?,
            quit: listen(SignalKind::quit())?,
            continued: listen(continued)?,
            interrupt: listen(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) -> Received {
        tokio::select! {
            biased;
            _ = self.terminate.recv() => Received::Stop,
            _ = self.hangup.recv() => Received::Stop,
            _ = self.quit.recv() => Received::Stop,
            _ = self.interrupt.recv() => Received::Stop,
            _ = self.continued.recv() => Received::Continue,
        }
    }

    /// Forgets any interrupt that has arrived and not yet been seen.
    pub fn discard_interrupts(&mut self) -> Result<()> {
        self.interrupt = listen(SignalKind::interrupt())?;
        Ok(())
    }
}
