//! Queues the notifications that only the passing of time causes: reminders, and warnings that a gate is
//! nearly due.

use super::handle::Engine;
use crate::model::{Agent, GateId, GateKind, GateRecord, Notification, Occasion, Result, Time};
use crate::notifications::Target;
use crate::store::Tx;
use crate::store::team::Reminded;

impl Engine {
    /// Deals with a batch of gates. Returns whether there were any.
    pub fn queue_reminders(&self, target: &Target) -> Result<bool> {
        let reminds = target.remind_every.is_some() && target.wants_occasion(Occasion::Reminder);
        if !reminds && !target.wants_occasion(Occasion::NearlyDue) {
            return Ok(false);
        }
        // The search passes over every waiting gate, so it is done without the write lock.
        let gates = self.store.read(|tx| tx.gates_to_remind(&target.key()))?;
        if gates.is_empty() {
            return Ok(false);
        }
        self.store.write_without_sync(|tx| {
            for (gate, reminded) in gates {
                remind(tx, target, &gate, reminded)?;
            }
            Ok(true)
        })
    }
}

fn remind(tx: &Tx, target: &Target, id: &GateId, reminded: Option<Reminded>) -> Result<()> {
    let (gate, run) = tx.gate(id)?;
    if run.gate.as_ref() != Some(id) {
        return Ok(());
    }
    let now = tx.now;
    let needs_a_person =
        gate.kind != GateKind::Timer && !run.agent.as_ref().is_some_and(Agent::is_working);
    let queue = |occasion, lead: &str, moment: Time| -> Result<()> {
        let id = format!("{id}-{occasion}-{}", moment.0);
        let message = Notification::of_gate(&id, occasion, &run, &gate, lead, now);
        let destination = target.destination();
        // A receiver that was down for a day should get one reminder, and not a day's worth.
        if needs_a_person
            && target.wants(&message)
            && !tx.has_notification_like(&destination, &message)?
        {
            tx.queue_notification(Some(&destination), &message)?;
        }
        Ok(())
    };

    // Counted from now for a gate that is new to the target, so that a new target gets no flood.
    let mut reminded = reminded.unwrap_or(Reminded {
        at: now,
        warned_of: None,
    });
    let due = gate.due.as_ref().map(|due| due.at);
    let mut warn_at = warning_time(&gate, target).filter(|_| reminded.warned_of != due);
    if let Some(due) = due
        && warn_at.take_if(|at| *at <= now).is_some()
    {
        queue(Occasion::NearlyDue, "Nearly due", due)?;
        reminded.warned_of = Some(due);
    }
    let next_reminder = |last: Time| target.remind_every.map(|every| last.plus(every));
    if next_reminder(reminded.at).is_some_and(|at| at <= now) {
        queue(
            Occasion::Reminder,
            &Notification::waiting_since(&gate, now),
            now,
        )?;
        reminded.at = now;
    }
    let next_at = warn_at.into_iter().chain(next_reminder(reminded.at)).min();
    tx.set_reminded(&target.key(), id, &reminded, next_at)
}

/// Never in the first half of a gate's time, when people have only just been told of it.
fn warning_time(gate: &GateRecord, target: &Target) -> Option<Time> {
    let due = gate.due.as_ref()?.at;
    Some(due.minus(target.due_within.min(due.since(gate.opened_at) / 2)))
}
