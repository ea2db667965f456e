//! The embedded engine: the host of `machine/` on SQLite and local processes.
//!
//! It holds no rule of flow. It gathers facts (files, ids, the time, what a command printed), gives
//! them to the machine, stores what comes back, and carries out the machine's wishes.
//!
//! `worker/` is a second host. What the two have in common is in the public modules here.

mod actions;
pub mod agents;
mod ask;
mod claim;
mod driver;
mod driver_log;
mod handle;
mod host;
mod launch;
mod mask;
mod outbox;
pub mod pins;
mod place;
pub mod process;
mod profiles;
mod prune;
mod queue;
pub mod reassign;
mod reminders;
mod requests;
mod rules;
mod sample_data;
pub mod secrets;
pub mod start;
#[cfg(test)]
mod tests;
mod tick;
pub mod triggers;
pub mod view;
pub mod workflows;

pub use handle::Engine;
pub use prune::PruneOptions;
