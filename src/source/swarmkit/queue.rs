//! The review queue, regrouped from one item a role into one entry a gate.

use std::collections::BTreeMap;

use super::api::Item;
use crate::model::{GateId, RunId, Time, digest};

pub struct Queue {
    pub rounds: Vec<Round>,
    /// Questions, requests for permission, and whatever else is not a role's part of a gate.
    pub asks: Vec<Item>,
}

/// The role items of one draft. SwarmKit reuses a gate's id for a new draft; here each has its own.
#[derive(Hash)]
pub struct Round {
    pub id: GateId,
    pub run: RunId,
    /// Never empty.
    pub items: Vec<Item>,
    /// A later draft has replaced it.
    pub replaced: bool,
}

impl Queue {
    pub fn new(items: Vec<Item>) -> Self {
        let (mut grouped, mut asks) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for item in items {
            if item.kind == "role_task" {
                grouped
                    .entry((item.gate_id.clone(), item.round))
                    .or_default()
                    .push(item);
            } else {
                asks.push(item);
            }
        }
        let (mut grouped, mut rounds) = (grouped.into_iter().peekable(), Vec::new());
        while let Some(((gate, round), items)) = grouped.next() {
            let run = match items[0].run_id.as_str() {
                "" => gate.rsplit_once(':').map_or(gate.as_str(), |(job, _)| job),
                run => run,
            };
            rounds.push(Round {
                run: RunId(run.into()),
                replaced: grouped.peek().is_some_and(|((next, _), _)| *next == gate),
                id: GateId(if round == 0 {
                    gate
                } else {
                    format!("{gate}@{round}")
                }),
                items,
            });
        }
        rounds.sort_by_key(Round::opened_at);
        Self { rounds, asks }
    }

    /// Oldest first.
    pub fn rounds_of(&self, run: &RunId) -> Vec<&Round> {
        self.rounds
            .iter()
            .filter(|round| round.run == *run)
            .collect()
    }

    /// The item that `id` was issued for, even if a later asking has since overwritten it.
    pub fn ask(&self, id: &str) -> Option<&Item> {
        let (stamp, item) = id.split_once('-')?;
        self.asks
            .iter()
            .find(|ask| ask.id == item && stamp.len() == STAMP)
    }
}

const STAMP: usize = 8;

/// The same question asked again overwrites its item, so the id leads with when it was asked.
pub fn ask_id(item: &Item) -> GateId {
    GateId(format!(
        "{}-{}",
        &digest(format!("{} {}", item.timestamp, item.id))[..STAMP],
        item.id
    ))
}

impl Round {
    /// For what all its items share.
    pub fn first(&self) -> &Item {
        &self.items[0]
    }

    pub fn opened_at(&self) -> Time {
        self.first().timestamp
    }

    pub fn with_status(&self, status: &str) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.status == status)
    }

    /// A rejection, or else a request for changes.
    pub fn objection(&self) -> Option<&Item> {
        self.with_status("rejected")
            .chain(self.with_status("changes-requested"))
            .next()
    }

    /// Each person who has approved, once.
    pub fn signers(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .with_status("approved")
            .map(|item| item.resolved_by.clone())
            .collect();
        names.sort();
        names.dedup();
        names
    }
}
