//! Runs one command in a process group of its own, which cannot outlive its driver.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::model::{Result, limits};
use crate::store::Lock;

/// How often the log is handed over and the caller is asked whether to stop.
const PULSE: Duration = Duration::from_millis(40);
const TERM_GRACE: Duration = Duration::from_secs(2);
/// How long output may trail the command's exit. A daemon it left behind may never close the pipes.
const DRAIN_GRACE: Duration = Duration::from_secs(1);
const LOG_BATCH: usize = 256 << 10;

/// Waits on a pipe from the driver. If that closes with nothing said, the driver died: kill the group.
const GUARD: &str = "trap '' TERM INT HUP; read -r _ || kill -s KILL 0";

pub enum Ending {
    Exited(ExitStatus, Vec<u8>),
    CouldNotStart(std::io::Error),
    TimedOut,
    TooMuchOutput,
    /// The caller asked for it.
    Stopped,
}

/// A process group that is killed when this is dropped or this process dies.
pub struct Group {
    guard: Child,
}

impl Group {
    /// The guard shares `lock`, so that nobody recovers the run while the group still lives.
    pub fn new(lock: &Lock) -> std::io::Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard
            .args(["-c", GUARD])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(lock.0.try_clone()?)
            .stderr(Stdio::null());
        Ok(Self { guard: guard.spawn()? })
    }

    /// For `Command::process_group`.
    pub fn id(&self) -> i32 {
        self.guard.id().cast_signed()
    }

    fn signal(&self, signal: Signal) {
        // It fails only if the group is already gone.
        let _ = kill_process_group(Pid::from_child(&self.guard), signal);
    }

    /// Lets the group's remaining members live on.
    fn release(mut self) {
        let _ = self.guard.stdin.as_mut().map(|pipe| pipe.write_all(b"\n"));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.guard.wait();
    }
}

enum Report {
    Output(Vec<u8>),
    Log(Vec<u8>),
    Exited(std::io::Result<ExitStatus>),
}

/// `pulse` takes the log's new bytes, and returns whether the command should go on.
pub fn run(
    mut command: Command,
    input: Vec<u8>,
    timeout: Option<Duration>,
    lock: &Lock,
    mut pulse: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<Ending> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (group, mut child) =
        match Group::new(lock).and_then(|group| Ok((command.process_group(group.id()).spawn()?, group))) {
            Ok((child, group)) => (group, child),
            Err(error) => return Ok(Ending::CouldNotStart(error)),
        };
    let (reports, inbox) = mpsc::sync_channel(16);
    if let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    {
        // A command need not read its input.
        std::thread::spawn(move || stdin.write_all(&input));
        relay(stdout, reports.clone(), Report::Output);
        relay(stderr, reports.clone(), Report::Log);
    }
    std::thread::spawn(move || reports.send(Report::Exited(child.wait())));

    let (started, mut pulsed) = (Instant::now(), Instant::now());
    let (mut output, mut log) = (Vec::new(), Vec::new());
    let (mut status, mut cut_short, mut leave_by) = (None, None, None);
    while leave_by.is_none_or(|deadline| Instant::now() < deadline) {
        match inbox.recv_timeout(PULSE) {
            Ok(Report::Output(bytes)) if cut_short.is_none() => output.extend(bytes),
            Ok(Report::Log(bytes)) => log.extend(bytes),
            Ok(Report::Exited(exit)) => {
                status = Some(exit);
                leave_by.get_or_insert(Instant::now() + DRAIN_GRACE);
            }
            Ok(Report::Output(_)) | Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        let mut wanted = true;
        if pulsed.elapsed() >= PULSE || log.len() >= LOG_BATCH {
            wanted = pulse(&std::mem::take(&mut log))?;
            pulsed = Instant::now();
        }
        if cut_short.is_none() {
            cut_short = match () {
                () if !wanted => Some(Ending::Stopped),
                // One more than the limit, for a final newline.
                () if output.len() > limits::VALUE_BYTES + 1 => Some(Ending::TooMuchOutput),
                () if status.is_none() && timeout.is_some_and(|limit| started.elapsed() >= limit) => {
                    Some(Ending::TimedOut)
                }
                () => continue,
            };
            group.signal(Signal::TERM);
            leave_by = Some(Instant::now() + TERM_GRACE);
        }
    }
    let ending = match (cut_short, status) {
        (None, Some(Ok(status))) => {
            group.release();
            Ending::Exited(status, output)
        }
        (cut_short, _) => {
            group.signal(Signal::KILL);
            cut_short.unwrap_or(Ending::Stopped)
        }
    };
    if !log.is_empty() {
        pulse(&log)?;
    }
    Ok(ending)
}

fn relay(mut pipe: impl Read + Send + 'static, reports: SyncSender<Report>, wrap: fn(Vec<u8>) -> Report) {
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(read @ 1..) = pipe.read(&mut buffer)
            && reports.send(wrap(buffer[..read].to_vec())).is_ok()
        {}
    });
}
