//! Starts drivers: detached processes that outlive whoever moved the run.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tracing::{debug, error, warn};

use super::handle::Engine;
use crate::model::{Code, Refusal, Result, RunId};
use crate::store::{Lock, Tx};

/// How many drivers the clock keeps busy at once. A run that a person moves gets its own.
pub const CLOCK_DRIVERS: usize = 16;

impl Engine {
    /// Commits `work`, then starts a driver if that left the run with something to do.
    pub(super) fn commit_and_drive<T>(
        &self,
        id: &RunId,
        work: impl FnOnce(&Tx) -> Result<T>,
    ) -> Result<T> {
        // The lock is taken first and handed to the driver, so that no tick mistakes the gap for a
        // crash.
        let lock = match self.store.try_lock(&id.0)? {
            Some(taken) => taken,
            // An earlier driver still has it, so the new one will wait its turn.
            None => self.store.open_lock(&id.0)?,
        };
        let result = self.store.write(work);
        match self.store.read(|tx| tx.run(id)) {
            Ok(run) if run.needs_driver() && result.is_ok() => {
                // The change stands even if no process can start now. The next tick tries again,
                // and says why not.
                let started = if run.queued {
                    drop(lock);
                    self.start_clock_drivers(vec![run.id]).map(drop)
                } else {
                    self.spawn_driver(Some(id), lock)
                };
                if let Err(refusal) = started {
                    warn!(run = %id, "{refusal}");
                }
            }
            Ok(run) if run.status.finished() => self.store.remove_lock(&id.0),
            Err(refusal) if refusal.code == Code::NotFound => self.store.remove_lock(&id.0),
            _ => {}
        }
        if result.is_ok() {
            self.pass_turns_on();
        }
        result
    }

    /// Starts as many of the clock's drivers as `runs` can use. Returns the runs that need not
    /// queue behind earlier work.
    pub(super) fn start_clock_drivers(&self, mut runs: Vec<RunId>) -> Result<Vec<RunId>> {
        let mut started = 0;
        let mut some_are_busy = false;
        for slot in 0..CLOCK_DRIVERS {
            if started == runs.len() {
                break;
            }
            if let Some(slot_lock) = self.store.try_lock(&format!("driver-{slot}"))? {
                if let Err(refusal) = self.spawn_driver(None, slot_lock) {
                    // Any driver that is alive will get to these runs.
                    if started == 0 && !some_are_busy {
                        self.count_failed_starts(&runs, &refusal)?;
                    }
                    return Err(refusal);
                }
                started += 1;
            } else {
                some_are_busy = true;
            }
        }
        if some_are_busy {
            runs.truncate(started);
        }
        Ok(runs)
    }

    /// The runs with work to do and nobody doing it, oldest first.
    pub(super) fn runs_without_a_driver(&self) -> Result<Vec<RunId>> {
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

    /// The body of a driver process: for one run, or for every run that has no driver. Its lock
    /// arrives as stdin.
    pub fn run_as_driver(&self, run: Option<RunId>) -> Result<()> {
        // It fails only if that has been done already.
        let _ = rustix::process::setsid();
        // Its stderr leads nowhere.
        std::panic::set_hook(Box::new(|panic| error!("{panic}")));
        // A step's result exists nowhere else, and nobody is waiting for this process.
        self.store.never_time_out();
        let stdin = std::io::stdin().as_fd().try_clone_to_owned();
        let lock = Lock(stdin.map_err(cannot_lock)?.into());
        lock.0.lock().map_err(cannot_lock)?;
        match run {
            Some(run) => self.drive(&run, &lock),
            None => self.drive_all(&lock),
        }
    }

    fn drive_all(&self, slot: &Lock) -> Result<()> {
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
            // The slot is given up before the last look, so that a tick either finds it free or has
            // its work seen.
            slot.0.unlock().map_err(cannot_lock)?;
            let left = self.runs_without_a_driver()?;
            let has_work = left.iter().any(|run| !failed.contains(run));
            if !has_work || slot.0.try_lock().is_err() {
                return Ok(());
            }
        }
    }

    fn spawn_driver(&self, run: Option<&RunId>, lock: Lock) -> Result<()> {
        // An upgrade may have renamed or removed the file since this process started.
        let program = if self.program.exists() || !cfg!(target_os = "linux") {
            &self.program
        } else {
            Path::new("/proc/self/exe")
        };
        let mut command = Command::new(program);
        command
            .arg0(&self.program)
            .arg("--store")
            .arg(self.store.dir())
            .arg("drive")
            .args(run.map(|run| &run.0))
            .current_dir("/")
            .stdin(lock.0)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let leave_terminal = || {
            rustix::process::setsid()?;
            Ok(())
        };
        // This takes a whole fork, which is slow in a large process. If this one stays, there is time for
        // the driver to leave the terminal by itself.
        if !self.is_long_lived {
            // SAFETY: setsid is a bare system call, so it is safe between fork and exec.
            unsafe { command.pre_exec(leave_terminal) };
        }
        let mut driver = command.spawn().map_err(|error| {
            Refusal::io(
                format_args!("start {} as a driver", program.display()),
                &error,
            )
        })?;
        debug!(
            run = run.map(|run| &run.0),
            pid = driver.id(),
            "started a driver"
        );
        // Somebody must wait for it, or a long-lived console would collect zombies.
        let reaper = std::thread::Builder::new().stack_size(64 << 10);
        let _ = reaper.spawn(move || driver.wait());
        Ok(())
    }
}

fn cannot_lock(error: std::io::Error) -> Refusal {
    Refusal::io("take over the lock", &error)
}
