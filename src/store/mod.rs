//! The `.holdpoint/` folder, and all the SQL.

mod audit;
mod backup;
mod bell;
mod chunks;
mod copies;
mod database;
mod errors;
mod events;
mod gates;
mod hashing;
mod identity;
mod ids;
mod leases;
mod locks;
mod migrations;
mod pipelines;
mod places;
mod project;
mod prune;
mod reassignments;
mod requests;
mod reserve;
mod rules;
mod runs;
mod search;
mod shrink;
pub mod team;
mod transaction;

pub use bell::Bell;
pub use copies::Copier;
pub use database::{STORE_DIR, Store};
pub use events::Cursor;
pub use hashing::hash_file;
pub use identity::is_same_file;
pub use ids::new_id;
pub use locks::Lock;
pub use places::Places;
pub use prune::{PrunableRun, Pruning, UnusedCopy};
pub use reassignments::Reassignment;
pub use search::RunSearch;
pub use transaction::Tx;
#[cfg(feature = "temporal-sdk")]
pub use {
    hashing::read_file,
    ids::{ID_LENGTH, is_id},
};
