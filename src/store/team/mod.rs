//! What a served store adds: tokens, receipts, uploads and triggers.

mod receipts;
mod tokens;
mod triggers;
mod uploads;

pub use tokens::{Scope, Token};
pub use triggers::{Delivery, Emitter};

use super::Tx;
use crate::model::Result;

impl Tx<'_> {
    /// `--read-only` leaves a format 1 store as it is, without these tables.
    fn has_team_tables(&self) -> Result<bool> {
        Ok(self.number("SELECT user_version FROM pragma_user_version", [])? >= 2)
    }
}
