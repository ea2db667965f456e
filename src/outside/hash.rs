//! Short hashes, for ids and for noticing changes.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::digest;

/// The first `digits` hex digits of the SHA-256. Stable, so it may be part of an id.
pub fn short_digest(text: impl ToString, digits: usize) -> String {
    let mut digest = digest(text.to_string());
    digest.truncate(digits);
    digest
}

/// A gate's `revision`, from everything that a change should make stale.
pub fn revision(asked: impl ToString) -> String {
    short_digest(asked, 16)
}

/// To tell whether something has changed. It may differ between builds, so never store it.
pub fn fingerprint(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

pub fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
