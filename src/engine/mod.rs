//! The embedded engine: starts runs, decides gates, drives steps, keeps the clock and repairs.

mod agents;
mod approvals;
mod ask;
mod clock;
mod command;
mod decide;
mod drive;
mod fill;
mod launch;
mod open;
mod pins;
mod progress;
mod prune;
mod recovery;
mod repair;
mod repin;
mod secrets;
mod start;
pub mod triggers;
pub mod view;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::model::{Action, Actor, Code, Decision, Refusal, Result, RunId, Who};
use crate::store::{Lock, Store};

/// Cheap to clone. Every method blocks.
#[derive(Clone)]
pub struct Engine {
    pub store: Store,
    /// The program to start as a driver.
    program: PathBuf,
    digests: Arc<pins::Digests>,
    /// The locks that show this process to be waiting for its asks.
    leases: Arc<Mutex<Vec<Lock>>>,
}

impl Engine {
    pub fn new(store: Store) -> Result<Self> {
        let program = std::env::current_exe()
            .map_err(|error| Refusal::io("find holdpoint's own program", &error))?;
        Ok(Self {
            store,
            program,
            digests: Arc::default(),
            leases: Arc::default(),
        })
    }

    /// Returns the run that moved, or for a re-run the new one.
    pub fn act(&self, who: &Who, action: Action) -> Result<RunId> {
        match action {
            Action::Answer(vote) => self.decide(who, Decision::Approve, vote),
            Action::Reject(vote) => self.decide(who, Decision::Reject, vote),
            _ if who.actor != Actor::Person => Err(Refusal::new(
                Code::NotAllowed,
                view::PEOPLE_ONLY,
                "Ask the person you work for.",
            )),
            Action::Cancel { run, gate, comment } => self.cancel(who, run, gate, comment),
            Action::Rerun {
                run,
                params,
                critique,
            } => self.rerun(who, &run, params, critique),
            Action::Retry { run, comment } => self.retry(who, run, comment),
            Action::Repin { run, seen, comment } => self.repin(who, run, seen, comment),
            Action::Extend { gate, by, comment } => self.extend(who, &gate, by, comment),
            Action::Resolve {
                run,
                happened,
                output,
                seen,
                comment,
            } => self.resolve(
                who,
                run,
                happened.then(|| output.unwrap_or_default()),
                seen,
                comment,
            ),
            Action::AskAgain {
                gate,
                profile,
                hint,
            } => self.ask_again(who, &gate, profile, hint),
        }
    }
}
