//! Where runs come from: the local engine, a holdpoint server, or an outside engine.

mod adapter;
mod connect;
mod contract;
mod lineage;
mod local;
mod native;
mod remote;
mod sources;
mod wait;
#[cfg(feature = "temporal-sdk")]
mod workers;

pub use connect::connect;
#[cfg(test)]
pub use contract::RunPage;
pub use contract::{About, Changes, Content, Inbox, InboxQuery, RunQuery, Source};
pub use local::{ASSISTANTS, LOCAL, Local, pending_ids, read_gate};
pub use native::NativeSource;
pub use remote::wire;
pub use sources::{Replies, Sources};
pub use wait::{keep_renewing_lease, wait_until};
