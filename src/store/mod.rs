//! The `.holdpoint/` folder, and all the SQL.

mod bell;
mod chunks;
mod copies;
mod database;
mod errors;
mod events;
mod gates;
mod hashing;
mod leases;
mod locks;
mod migrations;
mod prune;
mod records;
mod runs;
mod search;
pub mod team;

pub use bell::Bell;
pub use copies::{APPROVED, Copier};
pub use database::{STORE_DIR, Store, Tx};
pub use events::Event;
pub use hashing::hash_file;
pub use locks::Lock;
pub use prune::Old;
pub use records::{
    Approval, BeforeRepin, GateContent, GateRecord, InFlight, Pin, RunRecord, Whereabouts, new_id,
};
pub use runs::Part;
pub use search::RunSearch;
