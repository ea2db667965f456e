//! Where a server's notifications go, and one try at sending one. `engine/outbox.rs` queues them.

mod send;
mod target;

pub use send::{Failure, Sender};
pub use target::{Target, may_have_targets, secret_variables};
