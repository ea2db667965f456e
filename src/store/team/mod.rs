//! The parts of the store that `serve` needs: tokens, receipts, uploads, triggers, notifications and
//! metrics.

mod metrics;
mod outbox;
mod receipts;
mod tokens;
mod triggers;
mod uploads;

pub use metrics::DECISION_BUCKETS;
pub use outbox::{Failing, Queued, Reminded};
pub use tokens::Token;
pub use triggers::{Delivery, Emitter};
pub(super) use uploads::{ASK_FOLDERS, UPLOADS};
