//! The `.holdpoint/` folder, and all the SQL.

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
mod reserve;
mod runs;
mod search;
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
pub use prune::{PrunableRun, UnusedCopy};
pub use search::RunSearch;
pub use transaction::Tx;
