//! Notices changes with one list or count at a time.
//!
//! By default a namespace answers ten of those a second, for all of its clients together. So each poll
//! looks at one thing in turn, and the pause grows when nothing happens.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::api::jittered;
use super::lists;
use super::reader::Reader;
use super::sweep::Sweep;
use crate::model::{Gate, Result};
use crate::outside::cache::{ChangeCount, lock};
use crate::outside::contract::Poll;
use crate::outside::json::Lenient;

/// The pause after an action of our own, after a change, and otherwise. Each of the first two has how
/// long it lasts.
const AFTER_ACTION: (Duration, Duration) = (Duration::from_millis(400), Duration::from_secs(5));
const AFTER_CHANGE: (Duration, Duration) = (Duration::from_millis(1_500), Duration::from_secs(20));
const IDLE_PAUSE: Duration = Duration::from_millis(2_500);
/// A long inbox is listed less often, and only counted in between.
const LIST_PAUSE_FOR_EACH_RUN: Duration = Duration::from_millis(15);

#[derive(Default)]
pub struct Poller {
    pub sweep: Sweep,
    statuses: ChangeCount,
    gates: ChangeCount,
    gate_count: ChangeCount,
    troubles: ChangeCount,
    pace: Mutex<Pace>,
}

#[derive(Default)]
struct Pace {
    turn: usize,
    next_call: Option<Instant>,
    next_list: Option<Instant>,
    last_action: Option<Instant>,
    last_change: Option<Instant>,
}

impl Poller {
    pub async fn poll(&self, reader: &Reader, cursor: Option<&str>) -> Result<Poll> {
        let turn = lock(&self.pace).take_turn();
        let looked = match turn {
            _ if cursor.is_none() => self.count_statuses(reader).await,
            Some(turn) => self.look(reader, turn).await,
            None => Ok(()),
        };
        // Being told to wait is no outage. The rows stay, and the next poll tries again.
        if let Err(refusal) = looked
            && !refusal.message.contains(" 429 ")
        {
            return Err(refusal);
        }
        let seen = [
            &self.statuses,
            &self.gates,
            &self.gate_count,
            &self.troubles,
        ];
        let now = seen.map(ChangeCount::count).iter().sum::<u64>().to_string();
        let mut pace = lock(&self.pace);
        if cursor == Some(&now) {
            let longest_pause = pace
                .next_call
                .map(|at| at.saturating_duration_since(Instant::now()));
            return Ok(Poll::Unchanged { longest_pause });
        }
        pace.last_change = Some(Instant::now());
        Ok(Poll::Changed(now))
    }

    pub fn expect_change(&self) {
        let mut pace = lock(&self.pace);
        (pace.last_action, pace.next_call) = (Some(Instant::now()), None);
    }

    /// The inbox is listed through here too, so that a poll compares with what is on the screen.
    pub async fn list_gates(&self, reader: &Reader) -> Result<Vec<Gate>> {
        // A worker's run is in this list too while it needs attention, though it may have no gate.
        let of_runs = lists::at_a_gate(reader, |view| (view.gates, view.run.run_id)).await?;
        lock(&self.pace).next_list =
            Some(Instant::now() + LIST_PAUSE_FOR_EACH_RUN * of_runs.len().min(4_000) as u32);
        let (gates, runs): (Vec<_>, BTreeSet<_>) = of_runs.into_iter().unzip();
        let gates = Vec::from_iter(gates.into_iter().flatten());
        let mut states = Vec::from_iter(gates.iter().map(|gate| {
            (
                &gate.gate_id,
                &gate.revision,
                gate.resolutions.len(),
                gate.attention.is_some(),
            )
        }));
        states.sort();
        self.gates.see((states, runs));
        Ok(gates)
    }

    async fn look(&self, reader: &Reader, turn: usize) -> Result<()> {
        let may_list = lock(&self.pace)
            .next_list
            .is_none_or(|at| at <= Instant::now());
        match turn % 4 {
            3 if self.sweep.is_due().await => {
                let troubled = self.sweep.troubled(reader).await?;
                let mut ids = Vec::from_iter(troubled.iter().map(|run| &run.run_id));
                ids.sort();
                self.troubles.see(ids);
            }
            1 | 3 => self.count_statuses(reader).await?,
            _ if may_list => drop(self.list_gates(reader).await?),
            _ => self.gate_count.see(lists::count_at_a_gate(reader).await?),
        }
        Ok(())
    }

    async fn count_statuses(&self, reader: &Reader) -> Result<()> {
        let counts = reader.api.count("GROUP BY ExecutionStatus").await?;
        let mut groups = Vec::from_iter(counts["groups"].items().iter().map(Value::to_string));
        groups.sort();
        self.statuses.see(groups);
        Ok(())
    }
}

impl Pace {
    /// `None` if it is too soon for another call.
    fn take_turn(&mut self) -> Option<usize> {
        if self.next_call.is_some_and(|at| Instant::now() < at) {
            return None;
        }
        let holds = |since: Option<Instant>, (pause, lasts): (Duration, Duration)| {
            since.filter(|since| since.elapsed() < lasts).map(|_| pause)
        };
        let pause = holds(self.last_action, AFTER_ACTION).or(holds(self.last_change, AFTER_CHANGE));
        self.next_call = Some(Instant::now() + jittered(pause.unwrap_or(IDLE_PAUSE)));
        self.turn += 1;
        Some(self.turn)
    }
}
