//! The clock: wakes timers, times out gates, watches held runs and finds those that lost their driver.

use std::collections::HashSet;

use serde_json::Value;

use super::pins::{self, Survey};
use super::{Engine, decide};
use crate::model::{
    Decision, DueAction, Reason, Result, RunId, RunStatus, Skipped, Ticked, Time, Who,
};
use crate::store::{GateRecord, RunRecord, Tx};

/// Runs settled in one transaction, so that thousands of timers do not cost a disk flush each.
const BATCH: usize = 100;

/// A run that may need the clock, with the state of its files.
struct Look {
    run: RunRecord,
    survey: Survey,
}

enum Settled {
    Unmoved,
    Moved { finished: bool },
    Skipped(String),
}

impl Engine {
    /// Safe to call from any number of processes at once.
    pub fn tick(&self) -> Result<Ticked> {
        let mut ticked = Ticked::default();
        if self.store.read_only() || !self.store.exists() {
            return Ok(ticked);
        }
        for run_id in self.abandoned_asks()? {
            if let Err(refusal) = self.withdraw(run_id.clone()) {
                ticked.skipped.push(Skipped {
                    run_id,
                    reason: refusal.message,
                });
            }
        }
        let mut ids = self
            .store
            .read(|tx| Ok([tx.runs_due()?, tx.runs_held_by_pins()?].concat()))?;
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        for batch in ids.chunks(BATCH) {
            let looks: Vec<_> = batch
                .iter()
                .filter_map(|id| self.look(id, &mut ticked))
                .collect();
            if !looks.is_empty() {
                self.settle(&looks, &mut ticked)?;
            }
        }
        let moved: HashSet<_> = ticked.moved.iter().cloned().collect();
        let taken = self.start_clock_drivers(self.driverless()?)?;
        ticked
            .moved
            .extend(taken.into_iter().filter(|id| !moved.contains(id)));
        Ok(ticked)
    }

    pub fn next_due(&self) -> Result<Option<Time>> {
        self.store.read(|tx| tx.next_due())
    }

    /// `None` if the run is held and nothing about it has changed.
    fn look(&self, id: &RunId, ticked: &mut Ticked) -> Option<Look> {
        let read = self.store.read(|tx| {
            tx.run(id)
                .and_then(|run| Ok((tx.pending_gate(&run)?, run, tx.now)))
        });
        let (gate, run, now) = read
            .map_err(|refusal| {
                ticked.skipped.push(Skipped {
                    run_id: id.clone(),
                    reason: refusal.message,
                })
            })
            .ok()?;
        if let Some(attention) = run.attention.as_ref().filter(|_| pins::held_by_pins(&run)) {
            let skipped = attention.reason == Reason::Skipped;
            let same_files = self
                .glance(&run, gate.as_ref())
                .revision(&run, gate.as_ref())
                .as_ref()
                == Some(&attention.revision);
            if same_files && skipped == gate.as_ref().is_some_and(|gate| gate.is_due(now)) {
                ticked.skipped.extend(skipped.then(|| Skipped {
                    run_id: id.clone(),
                    reason: attention.detail.clone(),
                }));
                return None;
            }
        }
        Some(Look {
            survey: self.survey(&run, gate.as_ref()),
            run,
        })
    }

    /// One damaged run is skipped, and holds up no other. A store that takes no write is an error.
    fn settle(&self, looks: &[Look], ticked: &mut Ticked) -> Result<()> {
        let settled: Vec<_> = self.store.write(|tx| {
            looks
                .iter()
                .map(|look| tx.attempt(|| self.settle_one(tx, look)))
                .collect()
        })?;
        for (look, settled) in looks.iter().zip(settled) {
            let run_id = look.run.id.clone();
            match settled {
                Ok(Settled::Unmoved) => {}
                Ok(Settled::Moved { finished }) => {
                    if finished {
                        self.store.remove_lock(&run_id.0);
                    }
                    ticked.moved.push(run_id);
                }
                Ok(Settled::Skipped(reason)) => ticked.skipped.push(Skipped { run_id, reason }),
                Err(refusal) => ticked.skipped.push(Skipped {
                    run_id,
                    reason: refusal.message,
                }),
            }
        }
        Ok(())
    }

    fn settle_one(&self, tx: &Tx, look: &Look) -> Result<Settled> {
        let mut run = tx.run(&look.run.id)?;
        // Someone else got there first.
        let overtaken = run.trace_count != look.run.trace_count
            && (run.gate.is_none() || run.gate != look.run.gate);
        if overtaken
            || run.status != RunStatus::Waiting
            || (run.gate.is_none() && !pins::held_by_pins(&run))
        {
            return Ok(Settled::Unmoved);
        }
        let mut gate = tx.pending_gate(&run)?;
        Ok(
            match (
                self.reconcile(tx, &mut run, gate.as_mut(), &look.survey)?,
                run.attention,
            ) {
                (Some(Reason::Skipped), Some(attention)) => Settled::Skipped(attention.detail),
                (None, _) if run.gate.is_none() => Settled::Moved {
                    finished: run.status.finished(),
                },
                _ => Settled::Unmoved,
            },
        )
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
            let wake = gate
                .due
                .as_ref()
                .is_some_and(|due| due.action == DueAction::Wake);
            decide::resolve(
                tx,
                run,
                gate,
                &Who::clock(),
                if wake {
                    Decision::Wake
                } else {
                    Decision::Timeout
                },
                None,
                &Value::Null,
            )?;
            self.progress(tx, run)?
                .pass_gate(tx, run, gate, Value::Null)?;
        }
        Ok(None)
    }
}
