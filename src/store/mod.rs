//! The `.holdpoint/` folder, and all the SQL.

mod bell;
mod chunks;
mod copies;
mod database;
mod errors;
mod events;
mod gates;
mod hashing;
mod ids;
mod leases;
mod locks;
mod migrations;
mod prune;
mod runs;
mod search;
pub mod team;

pub use bell::Bell;
pub use copies::Copier;
pub use database::{STORE_DIR, Store, Tx};
pub use events::Cursor;
pub use hashing::hash_file;
pub use ids::new_id;
pub use locks::Lock;
pub use prune::PrunableRun;
pub use search::RunSearch;
