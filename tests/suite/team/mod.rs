//! `serve`, tokens, the `holdpoint` source and triggers.

mod asking;
mod doors;
mod faults;
mod http;
mod listening;
mod lists;
mod notifications;
mod people;
mod retries;
pub mod rig;
mod source;
mod streams;
mod tokens;
mod traffic;
mod triggers;
