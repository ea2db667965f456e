//! What an operator can do to a run, each recorded with who and why.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Engine, decide, pins, progress, view};
use crate::model::{
    Code, Decision, GateId, Reason, Refusal, Result, RunId, RunStatus, Verb, Who, limits, time,
};
use crate::store::{Event, GateRecord, RunRecord};

/// A little longer than a driver takes to stop its step by force.
const STOP_WAIT: Duration = Duration::from_secs(5);

impl Engine {
    pub(super) fn cancel(
        &self,
        who: &Who,
        id: RunId,
        at_gate: Option<GateId>,
        comment: Option<String>,
    ) -> Result<RunId> {
        let event = deed("cancelled", "cancelled", who, comment.as_deref())?;
        self.store.read(|tx| tx.run(&id))?;
        self.store.write(|tx| {
            let mut run = tx.run(&id)?;
            if let Some(gate) = &at_gate {
                view::gate(&tx.gate(gate)?.0, &run, who).check_current(None)?;
            }
            offered(&run, None, Verb::Cancel)?;
            if run.in_flight.as_ref().is_some_and(|flight| flight.effect) {
                run.error = Some(format!(
                    "effect {} was cut short; it may also have happened",
                    run.step
                ));
            }
            progress::settle_flight(&mut run, false);
            match tx.pending_gate(&run)? {
                Some(mut gate) => decide::resolve(
                    tx,
                    &mut run,
                    &mut gate,
                    who,
                    Decision::Cancel,
                    comment,
                    &Value::Null,
                )?,
                None => tx.record(&mut run, event)?,
            }
            progress::leave_gate(&mut run);
            progress::end(tx, &mut run, RunStatus::Cancelled)
        })?;
        // The driver sees the new status and stops the step; its lock is free once that is done.
        let began = Instant::now();
        while self.store.try_lock(&id.0).is_ok_and(|lock| lock.is_none())
            && began.elapsed() < STOP_WAIT
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.store.remove_lock(&id.0);
        Ok(id)
    }

    /// Looks at the pins again now, or asks an ambiguous effect's `recover` again.
    pub(super) fn retry(&self, who: &Who, id: RunId, comment: Option<String>) -> Result<RunId> {
        let event = deed("retried", "tried again", who, comment.as_deref())?;
        let (run, gate) = self.waiting(&id)?;
        offered(&run, gate.as_ref(), Verb::Retry)?;
        if run
            .attention
            .as_ref()
            .is_some_and(|attention| attention.reason == Reason::Stuck)
        {
            return self.redeliver(run, event);
        }
        let survey = self.survey(&run, gate.as_ref());
        self.moving(&id, |tx| {
            let mut run = tx.run(&id)?;
            let mut gate = tx.pending_gate(&run)?;
            offered(&run, gate.as_ref(), Verb::Retry)?;
            if !pins::held_by_pins(&run) {
                (run.status, run.attention) = (RunStatus::Running, None);
                return tx.record(&mut run, event).map(Ok);
            }
            tx.record(&mut run, event)?;
            Ok(self
                .reconcile(tx, &mut run, gate.as_mut(), &survey)?
                .map_or(Ok(()), |_| Err(pins::blocked(&run))))
        })??;
        Ok(id)
    }

    pub(super) fn extend(
        &self,
        who: &Who,
        id: &GateId,
        by: Duration,
        comment: Option<String>,
    ) -> Result<RunId> {
        let event = deed(
            "extended",
            &format!("given {} more", time::exact(by)),
            who,
            comment.as_deref(),
        )?;
        let (gate, run) = self.store.read(|tx| tx.gate(id))?;
        let survey = self.survey(&run, Some(&gate));
        self.moving(&run.id, |tx| {
            let (mut gate, mut run) = tx.gate(id)?;
            view::gate(&gate, &run, who).check_current(None)?;
            offered(&run, Some(&gate), Verb::Extend)?;
            // Past its due time the clock wins, unless the pins made it skip the run.
            if self
                .reconcile(tx, &mut run, Some(&mut gate), &survey)?
                .is_none()
                && run.gate.is_none()
            {
                return Ok(view::gate(&gate, &run, who).check_current(None));
            }
            let due = gate.due.as_mut().map(|due| {
                due.at = due.at.max(tx.now).plus(by);
                due.at.to_string()
            });
            tx.save_gate(&gate)?;
            tx.record(
                &mut run,
                event.with("gate_id", id.0.as_str()).with("due", due),
            )?;
            self.reconcile(tx, &mut run, Some(&mut gate), &survey)
                .map(|_| Ok(()))
        })??;
        Ok(run.id)
    }

    /// `happened` holds the effect's output if it did.
    pub(super) fn resolve(
        &self,
        who: &Who,
        id: RunId,
        happened: Option<Value>,
        seen: Option<String>,
        comment: Option<String>,
    ) -> Result<RunId> {
        let said = if happened.is_some() {
            "confirmed as done"
        } else {
            "confirmed as not done"
        };
        let event =
            deed("resolved", said, who, comment.as_deref())?.with("happened", happened.is_some());
        limits::check_value("the output", happened.as_ref().unwrap_or(&Value::Null))?;
        self.waiting(&id)?;
        self.moving(&id, |tx| {
            let mut run = tx.run(&id)?;
            offered(&run, None, Verb::Resolve)?;
            if seen.is_some() && seen != run.attention.take().map(|attention| attention.revision) {
                return Err(moved_on(&run));
            }
            match happened {
                Some(output) => self
                    .progress(tx, &run)?
                    .finish_command(tx, &mut run, output, event),
                None => {
                    (run.status, run.attention, run.in_flight) = (RunStatus::Running, None, None);
                    tx.record(&mut run, event)
                }
            }
        })?;
        Ok(id)
    }

    pub(super) fn waiting(&self, id: &RunId) -> Result<(RunRecord, Option<GateRecord>)> {
        self.store.read(|tx| {
            let run = tx.run(id)?;
            tx.pending_gate(&run).map(|gate| (run, gate))
        })
    }
}

/// The event for something a person did, with their reason.
pub fn deed(kind: &'static str, what: &str, who: &Who, comment: Option<&str>) -> Result<Event> {
    limits::check_comment(comment)?;
    let why = comment
        .map(|comment| format!(": \"{comment}\""))
        .unwrap_or_default();
    Ok(Event::new(kind, format!("{what} by {}{why}", who.name))
        .by(who)
        .with("comment", comment))
}

fn offered(run: &RunRecord, gate: Option<&GateRecord>, verb: Verb) -> Result<()> {
    let offers = view::repairs(run, gate);
    let otherwise = match (
        verb,
        run.attention.as_ref().map(|attention| attention.reason),
    ) {
        (Verb::Resolve, Some(Reason::Blocked)) if run.in_flight.is_some() => {
            return Err(pins::blocked(run));
        }
        (Verb::Resolve, _) => "this run has no ambiguous effect",
        _ => "nothing is holding this run",
    };
    offers.check(verb, otherwise)
}

pub fn moved_on(run: &RunRecord) -> Refusal {
    let hint = format!(
        "Nothing was recorded. Look again with `holdpoint show {}`.",
        run.id
    );
    Refusal::new(Code::StaleGate, "this run changed after it was shown", hint)
}
