//! The clock: wakes timers, times out gates, watches held runs and finds those that lost their driver.

use serde_json::Value;

use super::pins::{self, Survey};
use super::{Engine, decide};
use crate::model::{Code, Decision, DueAction, Reason, Result, RunId, Skipped, Ticked, Time, Who};
use crate::store::{GateRecord, RunRecord, Tx};

/// Runs settled in one transaction, so that thousands of timers do not cost a disk flush each.
const BATCH: usize = 100;

/// A run that may need the clock, with the state of its files.
struct Look {
    run: RunRecord,
    survey: Survey,
}

impl Engine {
    /// Safe to call from any number of processes at once.
    pub fn tick(&self) -> Result<Ticked> {
        let mut ticked = Ticked::default();
        if self.store.read_only() || !self.store.exists() {
            return Ok(ticked);
        }
        let mut ids = self.store.read(|tx| Ok([tx.runs_due()?, tx.runs_held_by_pins()?].concat()))?;
        let mut seen = std::collections::HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        for batch in ids.chunks(BATCH) {
            let looks: Vec<_> = batch.iter().filter_map(|id| self.look(id, &mut ticked)).collect();
            if !looks.is_empty() && self.settle(&looks, &mut ticked).is_err() {
                self.settle_singly(&looks, &mut ticked)?;
            }
        }
        let mut driverless = 0;
        let moved: std::collections::HashSet<_> = ticked.moved.iter().cloned().collect();
        for id in self.store.read(|tx| tx.runs_needing_a_driver())? {
            // Read again under the lock: a driver that finished a moment ago is no crash.
            if let Some(_lock) = self.store.try_lock(&id.0)?
                && self.store.read(|tx| tx.run(&id)).is_ok_and(|run| run.needs_driver())
            {
                driverless += 1;
                ticked.moved.extend((!moved.contains(&id)).then_some(id));
            }
        }
        self.start_clock_drivers(driverless)?;
        Ok(ticked)
    }

    pub fn next_due(&self) -> Result<Option<Time>> {
        self.store.read(|tx| tx.next_due())
    }

    /// `None` if the run is held and nothing about it has changed.
    fn look(&self, id: &RunId, ticked: &mut Ticked) -> Option<Look> {
        let read = self.store.read(|tx| tx.run(id).and_then(|run| Ok((tx.pending_gate(&run)?, run, tx.now))));
        let (gate, run, now) = read
            .map_err(|refusal| ticked.skipped.push(Skipped { run_id: id.clone(), reason: refusal.message }))
            .ok()?;
        if let Some(attention) = run.attention.as_ref().filter(|_| pins::held_by_pins(&run)) {
            let skipped = attention.reason == Reason::Skipped;
            let same_files =
                self.glance(&run, gate.as_ref()).revision(&run, gate.as_ref()).as_ref() == Some(&attention.revision);
            if same_files && skipped == gate.as_ref().is_some_and(|gate| gate.is_due(now)) {
                ticked
                    .skipped
                    .extend(skipped.then(|| Skipped { run_id: id.clone(), reason: attention.detail.clone() }));
                return None;
            }
        }
        Some(Look { survey: self.survey(&run, gate.as_ref()), run })
    }

    fn settle(&self, looks: &[Look], ticked: &mut Ticked) -> Result<()> {
        let done = self.store.write(|tx| {
            let mut done = Ticked::default();
            for look in looks {
                let mut run = tx.run(&look.run.id)?;
                // Someone else got there first.
                if run.trace_count != look.run.trace_count && (run.gate.is_none() || run.gate != look.run.gate) {
                    continue;
                }
                let (mut gate, waiting_at) = (tx.pending_gate(&run)?, run.gate.clone());
                match self.reconcile(tx, &mut run, gate.as_mut(), &look.survey)? {
                    Some(Reason::Skipped) => {
                        done.skipped.extend(
                            run.attention.map(|attention| Skipped { run_id: run.id, reason: attention.detail }),
                        );
                    }
                    None if waiting_at.is_none() || run.gate.is_none() => done.moved.push(run.id),
                    _ => {}
                }
            }
            Ok(done)
        })?;
        ticked.moved.extend(done.moved);
        ticked.skipped.extend(done.skipped);
        Ok(())
    }

    /// One damaged run must not hold up the rest of its batch. A store that takes no write at all is an error.
    fn settle_singly(&self, looks: &[Look], ticked: &mut Ticked) -> Result<()> {
        for look in looks {
            match self.settle(std::slice::from_ref(look), ticked) {
                Err(refusal) if refusal.code == Code::StoreError && !refusal.message.contains("damaged") => {
                    return Err(refusal);
                }
                Err(refusal) => ticked.skipped.push(Skipped { run_id: look.run.id.clone(), reason: refusal.message }),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Brings a waiting run into line with its files and the time. Returns the reason if its pins hold it.
    pub(super) fn reconcile(
        &self,
        tx: &Tx,
        run: &mut RunRecord,
        gate: Option<&mut GateRecord>,
        survey: &Survey,
    ) -> Result<Option<Reason>> {
        let overdue = gate.as_ref().is_some_and(|gate| gate.is_due(tx.now));
        if let Some(attention) = survey.attention(self, run, gate.as_deref(), overdue) {
            let reason = attention.reason;
            return pins::flag(tx, run, attention).map(|()| Some(reason));
        }
        if pins::held_by_pins(run) {
            pins::release(tx, run, pins::restored())?;
        }
        if let Some(gate) = gate.filter(|_| overdue) {
            let wake = gate.due.as_ref().is_some_and(|due| due.action == DueAction::Wake);
            decide::resolve(
                tx,
                run,
                gate,
                &Who::clock(),
                if wake { Decision::Wake } else { Decision::Timeout },
                None,
                &Value::Null,
            )?;
            self.progress(tx, run)?.pass_gate(tx, run, gate, Value::Null)?;
        }
        Ok(None)
    }
}
