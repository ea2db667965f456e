//! Starts runs on a schedule and on events.
//!
//! A trigger never starts a run directly. `schedule` and `events` queue a *delivery* in the store,
//! and a server later turns each delivery into a run, in `deliver`. So a crash between the two
//! loses nothing, and a start that fails can be tried again.

pub mod catalog;
pub mod deliver;
mod events;
mod list;
mod schedule;
