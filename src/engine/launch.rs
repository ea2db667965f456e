//! Starts drivers: detached processes that outlive whoever moved the run.

use std::collections::HashSet;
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
        let lock = self
            .store
            .try_lock(&id.0)?
            .map_or_else(|| self.store.lock(&id.0), Ok)?;
        let result = self.store.write(work);
        match self.store.read(|tx| tx.run(id)) {
            // The change stands even if no process can start now: the next tick tries again, and says why not.
            Ok(run) if run.needs_driver() && result.is_ok() => drop(self.spawn(Some(id), lock)),
            Ok(run) if run.status.finished() => self.store.remove_lock(&id.0),
            Err(refusal) if refusal.code == Code::NotFound => self.store.remove_lock(&id.0),
            _ => {}
        }
        result
    }

    /// Sees to it that the clock's drivers take `runs`. Returns those that need not queue behind earlier work.
    pub(super) fn start_clock_drivers(&self, mut runs: Vec<RunId>) -> Result<Vec<RunId>> {
        let (mut started, mut busy) = (0, false);
        for slot in 0..CLOCK_DRIVERS {
            if started == runs.len() {
                break;
            }
            match self.store.try_lock(&format!("driver-{slot}"))? {
                Some(slot) => self.spawn(None, slot).map(|()| started += 1)?,
                None => busy = true,
            }
        }
        if busy {
            runs.truncate(started);
        }
        Ok(runs)
    }

    /// The runs with work to do and nobody doing it, oldest first.
    pub(super) fn driverless(&self) -> Result<Vec<RunId>> {
        let mut runs = Vec::new();
        for id in self.store.read(|tx| tx.runs_needing_a_driver())? {
            let Some(_lock) = self.store.try_lock(&id.0)? else {
                continue;
            };
            // Read again under the lock: a driver that finished a moment ago is no crash.
            match self.store.read(|tx| tx.run(&id)) {
                Ok(run) if run.needs_driver() => runs.push(id),
                Ok(run) if run.status.finished() => self.store.remove_lock(&id.0),
                _ => {}
            }
        }
        Ok(runs)
    }

    /// The body of a driver process: for one run, or for every run that has no driver.
    pub fn be_driver(&self, run: Option<RunId>) -> Result<()> {
        let cannot = |error| Refusal::io("take over the lock", &error);
        let lock = Lock(
            std::io::stdin()
                .as_fd()
                .try_clone_to_owned()
                .map_err(cannot)?
                .into(),
        );
        lock.0.lock().map_err(cannot)?;
        if let Some(run) = run {
            return self.drive(&run, &lock);
        }
        // One run that cannot be driven must not hold up the rest, nor keep this process alive.
        let mut failed = HashSet::new();
        loop {
            for run in self.store.read(|tx| tx.runs_needing_a_driver())? {
                if !failed.contains(&run)
                    && let Some(lock) = self.store.try_lock(&run.0)?
                    && self.drive(&run, &lock).is_err()
                {
                    failed.insert(run);
                }
            }
            // The slot is given up before the last look, so that a tick either finds it free or has its work seen.
            lock.0.unlock().map_err(cannot)?;
            if self.driverless()?.iter().all(|run| failed.contains(run))
                || lock.0.try_lock().is_err()
            {
                return Ok(());
            }
        }
    }

    fn spawn(&self, run: Option<&RunId>, lock: Lock) -> Result<()> {
        let mut command = Command::new(&self.program);
        command
            .arg("--store")
            .arg(self.store.dir())
            .arg("drive")
            .args(run.map(|run| &run.0));
        command
            .current_dir("/")
            .stdin(lock.0)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // SAFETY: setsid is a bare system call, so it is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let mut driver = command
            .spawn()
            .map_err(|error| Refusal::io("start a driver", &error))?;
        // Reaped, or a long-lived console would collect zombies.
        drop(
            std::thread::Builder::new()
                .stack_size(64 << 10)
                .spawn(move || driver.wait()),
        );
        Ok(())
    }
}
