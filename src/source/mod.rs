//! Where runs come from: the local engine, a holdpoint server, or an outside engine.

mod connect;
mod contract;
mod http;
mod langgraph;
mod ledger;
mod lineage;
mod listing;
mod local;
mod native;
mod remote;
mod sources;
#[cfg(test)]
mod stub;
mod swarmkit;
mod temporal;
mod wait;
mod watch;
mod wf;

pub use connect::connect;
pub use contract::{About, Changes, Content, Inbox, InboxQuery, RunPage, RunQuery, Source};
pub use local::{LOCAL, Local};
pub use native::NativeSource;
pub use remote::wire;
pub use sources::{Replies, Sources};
pub use wait::wait_until;
