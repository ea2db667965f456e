//! Short hashes, for ids and for noticing changes.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::{GateId, RunId, digest};

const GATE_DIGITS: usize = 8;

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

/// `HASH-RUN`, where the hash is of what tells this gate from every other of its run. It comes
/// first, so that no prefix of the id can match the run's next gate.
pub fn gate_id(identity: impl ToString, run: &RunId) -> GateId {
    GateId(format!("{}-{run}", short_digest(identity, GATE_DIGITS)))
}

/// The run in an id that [`gate_id`] made.
pub fn run_of(gate: &str) -> Option<RunId> {
    let (hash, run) = gate.split_once('-')?;
    (hash.len() == GATE_DIGITS && is_hex(hash)).then(|| RunId(run.into()))
}

pub fn may_start_gate_id(prefix: &str) -> bool {
    let mut hash = prefix.chars().take(GATE_DIGITS);
    hash.all(|c| c.is_ascii_hexdigit())
}
