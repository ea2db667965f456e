//! The parts of the store that `serve` needs: tokens, receipts, uploads and triggers.

mod receipts;
mod tokens;
mod triggers;
mod uploads;

pub use tokens::Token;
pub use triggers::{Delivery, Emitter};
pub(super) use uploads::{ASK_FOLDERS, UPLOADS};
