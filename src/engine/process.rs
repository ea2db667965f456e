//! Runs one command in a process group of its own, which cannot outlive its driver.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use super::claim::DriverLocks;
use super::mask::Mask;
use crate::machine::{Call, Ending};
use crate::model::{RunRecord, limits};

/// How often the log is handed over and the caller is asked whether to stop.
const PULSE: Duration = Duration::from_millis(40);
const USUAL_GRACE: Duration = Duration::from_secs(2);
const LONGEST_GRACE: Duration = Duration::from_hours(24);
/// How long output may trail the command's exit. A daemon it left behind may never close the pipes.
const DRAIN_GRACE: Duration = Duration::from_secs(1);
/// How much of one step's log is kept: its end.
pub const LOG_BYTES: usize = 4 << 20;
/// The most log that is handed over at once.
const LOG_BATCH: usize = 256 << 10;
/// The most that a pipe holds.
const PIPE_BYTES: u64 = 1 << 20;

/// The script of a group's guard process. It reads a pipe from the driver. If that closes with
/// nothing written, the driver has died, so it kills the group.
const GUARD: &str = "trap '' TERM INT HUP; read -r _ || kill -s KILL 0";

pub struct Job {
    pub command: Command,
    pub stdin: Vec<u8>,
    pub timeout: Option<Duration>,
    /// The time between SIGTERM and SIGKILL, if not the usual.
    pub grace: Option<Duration>,
    pub mask: Mask,
}

impl Job {
    pub fn new(command: Command) -> Self {
        Self {
            command,
            stdin: Vec::new(),
            timeout: None,
            grace: None,
            mask: Mask::default(),
        }
    }

    /// A step's command. It inherits none of the `withheld` variables, since a step that printed its
    /// environment would put them in its log.
    pub fn of_step(
        call: &Call,
        run: &RunRecord,
        scratch: &Path,
        withheld: &[String],
    ) -> Result<Self, String> {
        let mut command = Command::new(&call.argv[0]);
        if let Some(declared) = &call.input.declared {
            command.env_clear().envs(declared.iter().cloned());
        } else {
            for variable in withheld {
                command.env_remove(variable);
            }
        }
        command
            .args(&call.argv[1..])
            .current_dir(&run.dir)
            .envs(call.input.secrets.iter().cloned())
            .envs(call.input.env.iter().cloned())
            .env("HOLDPOINT_RUN_ID", &run.id.0)
            .env("HOLDPOINT_RUN_DIR", scratch);
        match &call.operation_key {
            Some(key) => command.env("HOLDPOINT_OPERATION_KEY", key),
            None => command.env_remove("HOLDPOINT_OPERATION_KEY"),
        };
        Ok(Self {
            command,
            stdin: format!("{}\n", call.input.with).into_bytes(),
            timeout: call.timeout,
            grace: call.grace,
            mask: Mask::new(call.input.secrets.iter().map(|(_, value)| value.as_str()))?,
        })
    }
}

/// Whoever runs commands for a run, and says how long they may live.
pub trait Owner: Sync {
    fn new_group(&self) -> std::io::Result<Group>;
}

impl Owner for DriverLocks<'_> {
    /// The guard shares the locks, so that nobody recovers the run while the group still lives.
    fn new_group(&self) -> std::io::Result<Group> {
        let scratch = self.scratch.as_ref().unwrap_or(self.run);
        Group::new([
            self.run.0.try_clone()?.into(),
            scratch.0.try_clone()?.into(),
        ])
    }
}

/// A process group that is killed when this is dropped or this process dies.
pub struct Group {
    guard: Child,
}

impl Group {
    /// The guard keeps these two files open for as long as it lives.
    pub fn new([first_held, second_held]: [Stdio; 2]) -> std::io::Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard
            .args(["-c", GUARD])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(first_held)
            .stderr(second_held);
        Ok(Self {
            guard: guard.spawn()?,
        })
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
        if let Some(pipe) = &mut self.guard.stdin {
            let _ = pipe.write_all(b"\n");
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.guard.wait();
    }
}

/// The part of a command's stderr that has yet to be handed over.
#[derive(Default)]
struct PendingLog {
    /// Where `bytes` begins in the whole log.
    offset: u64,
    bytes: Vec<u8>,
}

impl PendingLog {
    fn add(&mut self, bytes: &mut Vec<u8>) {
        self.bytes.append(bytes);
        // What is dropped here would not have been kept in the store either.
        if self.bytes.len() > 2 * LOG_BYTES {
            self.take(self.bytes.len() - LOG_BYTES - LOG_BATCH);
        }
    }

    fn take(&mut self, count: usize) -> Self {
        let rest = self.bytes.split_off(count);
        let taken = Self {
            offset: self.offset,
            bytes: std::mem::replace(&mut self.bytes, rest),
        };
        self.offset += count as u64;
        taken
    }
}

/// What the thread that supervises a command shares with its caller.
#[derive(Default)]
struct Shared {
    log: Mutex<PendingLog>,
    is_unwanted: AtomicBool,
}

impl Shared {
    fn log(&self) -> MutexGuard<'_, PendingLog> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_log(&self) -> PendingLog {
        let mut log = self.log();
        let all = log.bytes.len();
        log.take(all)
    }
}

/// `take_log` is given each piece of the command's stderr, with its offset. The command is stopped
/// once `is_wanted` says no. Either may block, since another thread keeps the timeout.
pub fn run(
    job: Job,
    owner: &dyn Owner,
    mut take_log: impl FnMut(u64, &[u8]),
    is_wanted: impl Fn() -> bool,
) -> Ending {
    let shared = &Shared::default();
    let (send_ending, ending) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || send_ending.send(supervise(job, owner, shared)));
        loop {
            let ended = ending.recv_timeout(PULSE);
            let log = shared.take_log();
            let offsets = (log.offset..).step_by(LOG_BATCH);
            for (offset, piece) in offsets.zip(log.bytes.chunks(LOG_BATCH)) {
                take_log(offset, piece);
            }
            match ended {
                Ok(ending) => return ending,
                Err(RecvTimeoutError::Disconnected) => return Ending::Stopped,
                Err(RecvTimeoutError::Timeout) if is_wanted() => {}
                Err(RecvTimeoutError::Timeout) => shared.is_unwanted.store(true, Ordering::Relaxed),
            }
        }
    })
}

fn supervise(mut job: Job, owner: &dyn Owner, shared: &Shared) -> Ending {
    let mut running = match Running::start(job.command, job.stdin, owner) {
        Ok(running) => running,
        Err(error) => return Ending::CouldNotStart(error.to_string()),
    };
    let started = Instant::now();
    // Why the command is being stopped, if it is.
    let mut cut_short = None;
    // When to stop waiting for its pipes to close.
    let mut deadline: Option<Instant> = None;
    loop {
        // Both are noted before reading, so that however late we are, all that the command printed
        // is read.
        let has_exited = running.exit.closed();
        let is_last_look = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        running.read();
        shared.log().add(&mut job.mask.pass(&mut running.log.bytes));
        if cut_short.is_some() {
            running.output.bytes.clear();
        }
        // One more than the limit, for a final newline.
        let too_much = running.output.bytes.len() > limits::VALUE_BYTES + 1;
        let all_closed = running.pipes().iter().all(|pipe| pipe.closed());
        if !too_much && (is_last_look || all_closed) {
            break;
        }
        if has_exited {
            deadline.get_or_insert(Instant::now() + DRAIN_GRACE);
        }
        let is_past_timeout = job.timeout.is_some_and(|limit| started.elapsed() >= limit);
        if cut_short.is_some() {
            continue;
        }
        cut_short = if shared.is_unwanted.load(Ordering::Relaxed) {
            Some(Ending::Stopped)
        } else if too_much {
            Some(Ending::TooMuchOutput)
        } else if is_past_timeout && !running.exit.closed() {
            Some(Ending::TimedOut)
        } else {
            continue;
        };
        running.group.signal(Signal::TERM);
        deadline = Some(Instant::now() + job.grace.unwrap_or(USUAL_GRACE).min(LONGEST_GRACE));
    }
    shared.log().add(&mut job.mask.finish());
    match running.finish(cut_short) {
        Ending::Exited(status, stdout) => Ending::Exited(status, job.mask.hide_in_output(stdout)),
        other => other,
    }
}

struct Running {
    group: Group,
    waiter: JoinHandle<std::io::Result<ExitStatus>>,
    output: Pipe,
    log: Pipe,
    /// Closes when the command exits.
    exit: Pipe,
}

impl Running {
    fn start(mut command: Command, input: Vec<u8>, owner: &dyn Owner) -> std::io::Result<Self> {
        let (output, stdout) = Pipe::new()?;
        let (log, stderr) = Pipe::new()?;
        let (exit, exited) = Pipe::new()?;
        let group = owner.new_group()?;
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(stderr)
            .process_group(group.id())
            .spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A command need not read its input.
            std::thread::spawn(move || stdin.write_all(&input));
        }
        let waiter = std::thread::spawn(move || {
            let _closed_on_return = exited;
            child.wait()
        });
        Ok(Self {
            group,
            waiter,
            output,
            log,
            exit,
        })
    }

    fn pipes(&self) -> [&Pipe; 3] {
        [&self.exit, &self.output, &self.log]
    }

    /// Waits up to one pulse for anything to happen, and takes what is in the pipes.
    fn read(&mut self) {
        let open = self
            .pipes()
            .into_iter()
            .filter_map(|pipe| pipe.reader.as_ref());
        let mut open: Vec<_> = open
            .map(|reader| PollFd::new(reader, PollFlags::IN))
            .collect();
        // Being interrupted only makes this look an early one.
        let _ = poll(&mut open, PULSE.try_into().ok().as_ref());
        self.exit.read();
        self.output.read();
        self.log.read();
    }

    /// Kills what is left of the group, unless the command ended by itself.
    fn finish(self, cut_short: Option<Ending>) -> Ending {
        if cut_short.is_none()
            && let Ok(Ok(status)) = self.waiter.join()
        {
            self.group.release();
            return Ending::Exited(status, self.output.bytes);
        }
        self.group.signal(Signal::KILL);
        cut_short.unwrap_or(Ending::Stopped)
    }
}

struct Pipe {
    reader: Option<PipeReader>,
    bytes: Vec<u8>,
}

impl Pipe {
    fn new() -> std::io::Result<(Self, PipeWriter)> {
        let (reader, writer) = std::io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        let pipe = Self {
            reader: Some(reader),
            bytes: Vec::new(),
        };
        Ok((pipe, writer))
    }

    fn closed(&self) -> bool {
        self.reader.is_none()
    }

    fn read(&mut self) {
        let Some(reader) = &self.reader else { return };
        match reader.take(PIPE_BYTES).read_to_end(&mut self.bytes) {
            // There may be more, and it is taken at the next look.
            Ok(read) if read as u64 == PIPE_BYTES => {}
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            // The other end has closed.
            _ => self.reader = None,
        }
    }
}
