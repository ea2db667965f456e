//! Which driver owns a run, and what becomes of a run that no driver can move.
//!
//! Locks keep two drivers from starting on one run, but a lock's file can be deleted. So each
//! driver also writes a claim into the run, and may store a result only while that claim stands.

use rustix::process::{Pid, Signal, getpid, getsid, kill_process};
use tracing::warn;

use super::handle::Engine;
use crate::machine::Input;
use crate::model::{DriverClaim, Halt, Refusal, Result, RunId, RunRecord};
use crate::store::{Lock, Tx, new_id};

/// How many drivers in a row may come to nothing before the run is put in Attention.
const MOST_FRUITLESS_STARTS: u32 = 5;

/// What a driver holds while it works on a run.
pub struct DriverLocks<'a> {
    /// Shows the clock that the run has a driver.
    pub run: &'a Lock,
    /// Keeps a second driver waiting if the first lock's file has been cleaned away. An ask has
    /// none, since its script holds that lock.
    pub scratch: Option<Lock>,
}

/// Whether `stored` is still as this driver, which last saw it as `seen`, left it.
pub fn is_still_ours(stored: &RunRecord, seen: &RunRecord) -> bool {
    stored.driver_id() == seen.driver_id() && stored.trace_count == seen.trace_count
}

impl Engine {
    pub(super) fn lock_scratch(&self, run: &RunRecord) -> Result<Option<Lock>> {
        self.store.folder(self.store.scratch(&run.id))?;
        if run.is_ask() {
            return Ok(None);
        }
        self.store.take_lease(&run.id).map(Some)
    }

    /// Makes this process the run's driver. Returns the run, which may turn out to need none.
    pub(super) fn claim(&self, id: &RunId) -> Result<RunRecord> {
        let trouble = format!(
            "its driver died {MOST_FRUITLESS_STARTS} times in a row with nothing recorded, \
             as happens when memory runs out"
        );
        let pid = getpid().as_raw_pid();
        self.store.write_without_sync(|tx| {
            let run = self.hold_if_elsewhere(tx, tx.run(id)?)?;
            self.count_start(tx, run, Some(pid), trouble)
        })
    }

    /// No process could be started for these runs.
    pub(super) fn count_failed_starts(&self, runs: &[RunId], why: &Refusal) -> Result<()> {
        let count = |tx: &Tx, id| {
            let run = tx.run(id)?;
            // A driver whose lock file has been cleaned away is still at work, and keeps its claim.
            if run.is_ask() || !self.store.lease_is_held(id) {
                self.count_start(tx, run, None, why.to_string())?;
            }
            Ok(())
        };
        self.store.write(|tx| {
            for id in runs {
                // A damaged run must not keep the others from being counted.
                let _ = tx.savepoint(|| count(tx, id))?;
            }
            Ok(())
        })
    }

    /// After too many starts, it halts the run because of `trouble`.
    fn count_start(
        &self,
        tx: &Tx,
        mut run: RunRecord,
        pid: Option<i32>,
        trouble: String,
    ) -> Result<RunRecord> {
        if !run.needs_driver() {
            return Ok(run);
        }
        let earlier = run.driver.as_ref().map_or(0, |last| last.fruitless_starts);
        if earlier >= MOST_FRUITLESS_STARTS {
            return self.halt(tx, run, Halt::Stalled, trouble);
        }
        run.queued = false;
        run.driver = Some(DriverClaim {
            id: new_id()?,
            pid,
            fruitless_starts: earlier + 1,
        });
        tx.save_run(&run)?;
        Ok(run)
    }

    /// Puts a run in Attention because its driver has given up. `claimed` is the run as that driver
    /// took it.
    pub(super) fn report_stall(&self, claimed: &RunRecord, why: &Refusal) {
        let detail = format!("its driver could not go on: {why}");
        let reported = self.store.write(|tx| {
            let run = tx.run(&claimed.id)?;
            if run.driver_id() == claimed.driver_id() {
                self.halt(tx, run, Halt::Stalled, detail)?;
            }
            Ok(())
        });
        if let Err(refusal) = reported {
            warn!("the run could not be put in Attention: {refusal}");
        }
    }

    pub(super) fn halt(
        &self,
        tx: &Tx,
        run: RunRecord,
        halt: Halt,
        detail: String,
    ) -> Result<RunRecord> {
        self.apply_without_workflow(tx, run, Input::Halt { halt, detail })
    }

    /// A driver that SIGSTOP has stopped keeps no timeout and hears of no cancel, and nobody could
    /// continue it from a terminal. SIGCONT does nothing to one that is running.
    pub(super) fn continue_drivers(&self) -> Result<()> {
        for (run, pid) in self.store.read(|tx| tx.driver_processes())? {
            self.continue_driver(&run, pid);
        }
        Ok(())
    }

    pub(super) fn continue_driver(&self, run: &RunId, pid: i32) {
        // A dead driver's number may have gone to another process. A live one leads a session.
        if let Some(pid) = Pid::from_raw(pid)
            && self.store.lease_is_held(run)
            && getsid(Some(pid)) == Ok(pid)
        {
            let _ = kill_process(pid, Signal::CONT);
        }
    }
}
