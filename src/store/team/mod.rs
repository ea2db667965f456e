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
    fn has_team_tables(&self) -> Result<bool> {
        self.has_format(2)
    }
}
