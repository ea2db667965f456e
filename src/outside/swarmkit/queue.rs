//! The review queue. SwarmKit has one item for each role of an approval; this groups them.

use std::collections::BTreeMap;

use super::api::{Item, ItemStatus};
use crate::model::{GateId, RunId, Time};
use crate::outside::hash::short_digest;

const HASH_DIGITS: usize = 8;

pub struct Queue {
    /// Oldest first.
    pub rounds: Vec<Round>,
    /// Questions, requests for permission, and whatever else is not part of an approval.
    pub requests: Vec<Item>,
}

/// The approval of one draft. SwarmKit uses its gate id again for a new draft; we do not.
#[derive(Hash)]
pub struct Round {
    pub id: GateId,
    pub run: RunId,
    /// One for each role. Never empty.
    pub items: Vec<Item>,
    /// A later draft has replaced it.
    pub replaced: bool,
}

impl Queue {
    pub fn new(items: Vec<Item>) -> Self {
        let mut by_gate = BTreeMap::<String, BTreeMap<u32, Vec<Item>>>::new();
        let mut requests = Vec::new();
        for item in items {
            if item.kind == "role_task" {
                let by_round = by_gate.entry(item.gate_id.clone()).or_default();
                by_round.entry(item.round).or_default().push(item);
            } else {
                requests.push(item);
            }
        }
        let mut rounds = Vec::new();
        for by_round in by_gate.into_values() {
            let count = by_round.len();
            for (place, items) in by_round.into_values().enumerate() {
                rounds.push(Round::new(items, place + 1 < count));
            }
        }
        rounds.sort_by_key(Round::opened_at);
        Self { rounds, requests }
    }

    /// Oldest first, without those that were replaced.
    pub fn current_rounds(&self) -> impl DoubleEndedIterator<Item = &Round> {
        self.rounds.iter().filter(|round| !round.replaced)
    }

    pub fn current_rounds_of(&self, run: &RunId) -> impl DoubleEndedIterator<Item = &Round> {
        self.current_rounds().filter(move |round| round.run == *run)
    }

    /// The item that `id` was issued for, even if the request has since been made again.
    pub fn request(&self, id: &str) -> Option<&Item> {
        let (hash, item_id) = id.split_once('-')?;
        let item = self.requests.iter().find(|item| item.id == item_id)?;
        (hash.len() == HASH_DIGITS).then_some(item)
    }
}

/// Stands for the time when a request was made. Making it again overwrites the same item.
pub fn request_hash(item: &Item) -> String {
    short_digest(format!("{} {}", item.timestamp, item.id), HASH_DIGITS)
}

/// The id of a request's gate.
pub fn request_id(item: &Item) -> String {
    format!("{}-{}", request_hash(item), item.id)
}

impl Round {
    fn new(items: Vec<Item>, replaced: bool) -> Self {
        // SwarmKit's gate id is `JOB:AGENT`.
        let gate = items[0].gate_id.as_str();
        let run = match items[0].run_id.as_str() {
            "" => gate.rsplit_once(':').map_or(gate, |(job, _)| job),
            run => run,
        };
        let id = match items[0].round {
            0 => gate.into(),
            round => format!("{gate}@{round}"),
        };
        Self {
            id: GateId(id),
            run: RunId(run.into()),
            items,
            replaced,
        }
    }

    /// For the fields that all its items share.
    pub fn first(&self) -> &Item {
        &self.items[0]
    }

    pub fn opened_at(&self) -> Time {
        self.first().timestamp
    }

    pub fn with_status(&self, status: ItemStatus) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.status == status)
    }

    /// A rejection, or else a request for changes.
    pub fn objection(&self) -> Option<&Item> {
        let rejection = self.with_status(ItemStatus::Rejected).next();
        rejection.or(self.with_status(ItemStatus::ChangesRequested).next())
    }

    /// Each person who has approved, once.
    pub fn signers(&self) -> Vec<String> {
        let approvals = self.with_status(ItemStatus::Approved);
        let mut names: Vec<_> = approvals.map(|item| item.resolved_by.clone()).collect();
        names.sort();
        names.dedup();
        names
    }
}
