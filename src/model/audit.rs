//! Choosing lines of the audit, and checking its chain.
//!
//! Each line has a link, whose hash covers the line's digest and the hash of the link before. A
//! pruned line keeps its link, and the line that records the pruning has a digest of all that went.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RunId, Time, digest};

/// Which lines are wanted. It is also the query of `GET /audit`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    pub run: Option<RunId>,
    /// The last `seq` of the page before.
    pub after: Option<i64>,
    /// Only lines from this time on.
    pub since: Option<Time>,
    /// Only lines from before this time.
    pub until: Option<Time>,
    pub by: Option<String>,
    pub workflow: Option<String>,
}

/// What the store has at one place in the audit.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub seq: i64,
    /// The line's digest when it was written. Null for a line from before the chain began.
    pub digest: Option<String>,
    pub hash: Option<String>,
    /// The line's digest now. Null if it is gone.
    pub found: Option<String>,
    /// The `seq` of the line that records its pruning.
    pub pruned_by: Option<i64>,
    /// If it records a pruning: the digest of the `seq` of each line that went.
    pub pruned_lines: Option<String>,
}

/// The hash of a link. The first one's `previous` is empty. Stores keep these, so it must not change.
pub fn chained(previous: &str, line_digest: &str) -> String {
    digest(format!("{previous}{line_digest}"))
}

/// Stands for a set of pruned lines, given in rising order. Stores keep these too.
pub fn digest_of_lines(seqs: &[i64]) -> String {
    digest(serde_json::json!(seqs).to_string())
}

/// Reads the links in order, and stops at the first that is wrong.
#[derive(Default, Serialize)]
pub struct Verifier {
    /// The latest hash. Null while there is no link.
    pub head: Option<String>,
    /// How many lines are there and covered, how many were pruned, and how many are older than the chain.
    pub lines: u64,
    pub pruned: u64,
    pub unchained: u64,
    /// The missing lines, by the line that is said to have pruned them.
    #[serde(skip)]
    missing: BTreeMap<i64, Vec<i64>>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Break {
    pub seq: i64,
    pub why: &'static str,
}

const REMOVED: &str = "was removed, and not by pruning";

impl Verifier {
    pub fn read(&mut self, link: Link) -> Result<(), Break> {
        let seq = link.seq;
        let broken = |why| Err(Break { seq, why });
        let (Some(line_digest), Some(hash)) = (link.digest, link.hash) else {
            if self.head.is_some() {
                return broken("is not in the chain, so it was added or moved");
            }
            self.unchained += 1;
            return Ok(());
        };
        if chained(self.head.as_deref().unwrap_or_default(), &line_digest) != hash {
            return broken(
                "does not follow from the line before, so one was removed, moved or rewritten",
            );
        }
        self.head = Some(hash);
        match (link.found, link.pruned_by) {
            (Some(found), _) if found == line_digest => self.lines += 1,
            (Some(_), _) => return broken("was changed, or has changed places with another"),
            (None, Some(pruning)) => self.missing.entry(pruning).or_default().push(seq),
            (None, None) => return broken(REMOVED),
        }
        if let Some(missing) = self.missing.remove(&seq) {
            if link.pruned_lines != Some(digest_of_lines(&missing)) {
                return broken("did not prune all the missing lines that name it");
            }
            self.pruned += missing.len() as u64;
        }
        Ok(())
    }

    /// Call this after the last link.
    pub fn finish(&self) -> Result<(), Break> {
        match self.missing.values().flatten().min() {
            Some(&seq) => Err(Break { seq, why: REMOVED }),
            None => Ok(()),
        }
    }
}
