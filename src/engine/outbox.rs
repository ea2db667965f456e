//! The queue of notifications. One is written in the transaction that causes it. A server then copies it
//! for each destination that wants it, and removes each copy once it has been delivered.

use std::collections::BTreeSet;
use std::time::Duration;

use super::handle::Engine;
use crate::machine::{Advanced, Change};
use crate::model::{
    Event, GateRecord, GateStatus, LoggedEvent, Notification, Occasion, Result, text,
};
use crate::notifications::{Failure, Target, may_have_targets};
use crate::store::Tx;
use crate::store::team::{Failing, Queued};

const LONGEST_BACK_OFF: Duration = Duration::from_mins(5);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);
/// After this many failures in a row, consoles say so.
const KEEPS_FAILING: u32 = 3;

impl Engine {
    pub(super) fn queue_notifications(&self, tx: &Tx, advanced: &Advanced) -> Result<()> {
        let run = &advanced.state.run;
        let of_event =
            |logged| Notification::of_event(logged, run, gate_of(logged, &advanced.changes));
        let messages: Vec<_> = advanced.events.iter().filter_map(of_event).collect();
        if !messages.is_empty() && may_have_targets(self.store.project()) {
            for message in &messages {
                tx.queue_notification(None, message)?;
            }
        }
        Ok(())
    }

    /// Copies a batch of new notifications to the destinations that want them. Returns whether there
    /// were any.
    pub fn address_notifications(&self, targets: &[Target]) -> Result<bool> {
        if self.store.read(|tx| tx.count_notifications(None))? == 0 {
            return Ok(false);
        }
        self.store.write_without_sync(|tx| {
            for Queued { seq, message, .. } in tx.unaddressed_notifications()? {
                let wanting = targets.iter().filter(|target| target.wants(&message));
                for destination in destinations(wanting) {
                    tx.queue_notification(Some(&destination), &message)?;
                }
                tx.remove_notification(seq)?;
            }
            Ok(true)
        })
    }

    /// What to send to the destination now, if anything.
    pub fn next_notification(&self, destination: &str) -> Result<Option<Queued>> {
        loop {
            let next = self.store.read(|tx| {
                let is_paused =
                    |failing: Failing| (failing.failed_at..failing.paused_until).contains(&tx.now);
                if tx.failing(destination)?.is_some_and(is_paused) {
                    return Ok(None);
                }
                tx.next_notification(destination, tx.now.plus(LONGEST_BACK_OFF))
            })?;
            match next {
                Some(queued) if self.is_overtaken(&queued.message)? => {
                    self.store
                        .write_without_sync(|tx| tx.remove_notification(queued.seq))?;
                }
                next => return Ok(next),
            }
        }
    }

    /// A reminder of a gate that has closed meanwhile would only mislead.
    fn is_overtaken(&self, message: &Notification) -> Result<bool> {
        let (Occasion::Reminder | Occasion::NearlyDue, Some(gate)) =
            (message.event, &message.gate_id)
        else {
            return Ok(false);
        };
        Ok(self.store.read(|tx| tx.gate(gate))?.0.status != GateStatus::Pending)
    }

    /// Records how a try went. If this is lost in a power cut, the message is only sent again.
    pub fn record_delivery(
        &self,
        target: &Target,
        queued: &Queued,
        result: Result<(), Failure>,
    ) -> Result<()> {
        let destination = &target.destination();
        self.store.write_without_sync(|tx| {
            let Err(failure) = result else {
                tx.remove_notification(queued.seq)?;
                return clear_failures(tx, destination);
            };
            let failures = tx
                .failing(destination)?
                .map_or(0, |failing| failing.failures)
                + 1;
            let mut pause = back_off(failures);
            if failure.is_about_message {
                // It steps aside, so that it holds up none of the others.
                tx.postpone_notification(queued.seq, tx.now.plus(back_off(queued.tries + 1)))?;
                pause = Duration::ZERO;
            }
            let asked = failure
                .retry_after
                .unwrap_or_default()
                .min(LONGEST_RETRY_AFTER);
            let failing = Failing {
                name: target.name(),
                why: failure.why,
                failures,
                failed_at: tx.now,
                paused_until: tx.now.plus(pause.max(asked)),
            };
            if failures == KEEPS_FAILING {
                tell_consoles(tx, &failing, false)?;
            }
            tx.set_failing(destination, Some(&failing))
        })
    }

    /// Stops reporting the destinations that `holdpoint.toml` no longer has. Their messages stay, in case
    /// they come back.
    pub fn forget_other_destinations(&self, targets: &[Target]) -> Result<()> {
        for (destination, _) in self.store.read(|tx| tx.failing_destinations())? {
            if !destinations(targets).contains(&destination) {
                self.store
                    .write_without_sync(|tx| clear_failures(tx, &destination))?;
            }
        }
        Ok(())
    }

    /// A sentence for each destination that keeps failing, and for a mistake that stops them all.
    pub fn notification_problems(&self) -> Result<Vec<String>> {
        let failing = self.store.read(|tx| tx.failing_destinations())?.into_iter();
        let failing = failing.filter(|(_, failing)| failing.failures >= KEEPS_FAILING);
        let describe = |(_, Failing { name, why, .. })| {
            text::one_line(&format!("notifications to {name} keep failing: {why}"))
        };
        let project = self.store.project();
        let has_mistake = may_have_targets(project) && Target::load_all(project).is_err();
        let mistake = "no notifications are sent: `holdpoint notify test` names the mistake";
        Ok(has_mistake
            .then(|| mistake.into())
            .into_iter()
            .chain(failing.map(describe))
            .collect())
    }

    pub fn undelivered_notifications(&self) -> Result<i64> {
        // While the file has a mistake, nothing is addressed, and that backlog is counted.
        let targets = Target::load_all(self.store.project()).unwrap_or_default();
        self.store.read(|tx| {
            let mut count = tx.count_notifications(None)?;
            for destination in destinations(&targets) {
                count += tx.count_notifications(Some(&destination))?;
            }
            Ok(count)
        })
    }
}

fn destinations<'a>(targets: impl IntoIterator<Item = &'a Target>) -> BTreeSet<String> {
    targets.into_iter().map(Target::destination).collect()
}

/// The gate that an event is about, as these changes leave it.
fn gate_of<'a>(logged: &LoggedEvent, changes: &'a [Change]) -> Option<&'a GateRecord> {
    let id = match &logged.event {
        Event::GateOpened { gate_id, .. } | Event::VotesVoided { gate_id, .. } => gate_id,
        Event::Decision(made) => &made.gate_id,
        _ => return None,
    };
    changes.iter().rev().find_map(|change| match change {
        Change::NewGate(gate, _) | Change::Gate(gate) if gate.id == *id => Some(gate.as_ref()),
        _ => None,
    })
}

/// One second after the first failure, and twice as long after each one since.
fn back_off(failures: u32) -> Duration {
    Duration::from_secs(1 << (failures - 1).min(16)).min(LONGEST_BACK_OFF)
}

fn clear_failures(tx: &Tx, destination: &str) -> Result<()> {
    if let Some(failing) = tx
        .failing(destination)?
        .filter(|failing| failing.failures >= KEEPS_FAILING)
    {
        tell_consoles(tx, &failing, true)?;
    }
    tx.set_failing(destination, None)
}

/// An event of the whole store makes every console ask how the source is.
fn tell_consoles(tx: &Tx, failing: &Failing, works: bool) -> Result<()> {
    let event = Event::Notifying {
        target: failing.name.clone(),
        works,
    };
    let logged = LoggedEvent {
        index: 0,
        at: tx.now,
        step: None,
        by: None,
        event,
    };
    tx.insert_event(None, &logged).map(drop)
}
