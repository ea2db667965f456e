//! Starts drivers: detached processes that outlive whoever moved the run.

use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::Engine;
use crate::model::{Code, Refusal, Result, RunId};
use crate::store::{Lock, Tx};

/// How many drivers the clock keeps busy at once. A run that a person moves gets its own.
const CLOCK_DRIVERS: usize = 16;

impl Engine {
    /// Commits `work`, then starts a driver if that left the run with something to do.
    pub(super) fn moving<T>(&self, id: &RunId, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        // Taken first and handed over, so that no tick mistakes the gap for a crash.
        // If it is busy, the driver waits its turn.
        let lock = self.store.try_lock(&id.0)?.map_or_else(|| self.store.lock(&id.0), Ok)?;
        let (result, run) = self.store.write(|tx| match (work(tx)?, tx.run(id)) {
            (result, Err(refusal)) if refusal.code == Code::NotFound => Ok((result, None)),
            (result, run) => Ok((result, Some(run?))),
        })?;
        match run {
            // The change stands even if no process can start now: the next tick tries again, and says why not.
            Some(run) if run.needs_driver() => drop(self.spawn(Some(id), lock)),
            Some(run) if !run.status.finished() => {}
            _ => self.store.remove_lock(&id.0),
        }
        Ok(result)
    }

    /// Starts up to `wanted` of the clock's drivers, in whichever slots are free.
    pub(super) fn start_clock_drivers(&self, wanted: usize) -> Result<()> {
        let free = (0..CLOCK_DRIVERS).filter_map(|slot| self.store.try_lock(&format!("driver-{slot}")).transpose());
        free.take(wanted).try_for_each(|slot| self.spawn(None, slot?))
    }

    /// The body of a driver process: for one run, or for every run that has no driver.
    pub fn be_driver(&self, run: Option<RunId>) -> Result<()> {
        let cannot = |error| Refusal::io("take over the lock", &error);
        let lock = Lock(std::io::stdin().as_fd().try_clone_to_owned().map_err(cannot)?.into());
        lock.0.lock().map_err(cannot)?;
        if let Some(run) = run {
            return self.drive(&run, &lock);
        }
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for run in self.store.read(|tx| tx.runs_needing_a_driver())? {
                if let Some(lock) = self.store.try_lock(&run.0)? {
                    // One run that cannot be driven must not hold up the rest.
                    moved |= self.drive(&run, &lock).is_ok();
                }
            }
        }
        Ok(())
    }

    fn spawn(&self, run: Option<&RunId>, lock: Lock) -> Result<()> {
        let mut command = Command::new(&self.program);
        command.arg("--store").arg(self.store.dir()).arg("drive").args(run.map(|run| &run.0));
        command.current_dir("/").stdin(lock.0).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: setsid is a bare system call, so it is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let mut driver = command.spawn().map_err(|error| Refusal::io("start a driver", &error))?;
        // Reaped, or a long-lived console would collect zombies.
        drop(std::thread::Builder::new().stack_size(64 << 10).spawn(move || driver.wait()));
        Ok(())
    }
}
