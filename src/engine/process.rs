//! Runs one command in a process group of its own, which cannot outlive its driver.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::machine::Ending;
use crate::model::limits;
use crate::store::Lock;

/// How often the log is handed over and the caller is asked whether to stop.
const PULSE: Duration = Duration::from_millis(40);
/// The time between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_secs(2);
/// How long output may trail the command's exit. A daemon it left behind may never close the pipes.
const DRAIN_GRACE: Duration = Duration::from_secs(1);
/// This much log is handed over without waiting for the next pulse.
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

/// `take_log` is given the command's stderr as it comes. The command is stopped once `is_wanted`
/// says no.
pub fn run(
    job: Job,
    lock: &Lock,
    mut take_log: impl FnMut(&[u8]),
    is_wanted: impl Fn() -> bool,
) -> Ending {
    let mut running = match Running::start(job.command, job.stdin, lock) {
        Ok(running) => running,
        Err(error) => return Ending::CouldNotStart(error.to_string()),
    };
    let mut hand_over = |log: Vec<u8>| {
        if !log.is_empty() {
            take_log(&log);
        }
    };
    let started = Instant::now();
    let mut last_pulse = Instant::now();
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
        let mut wanted = true;
        if last_pulse.elapsed() >= PULSE || running.log.bytes.len() >= LOG_BATCH {
            hand_over(std::mem::take(&mut running.log.bytes));
            wanted = is_wanted();
            last_pulse = Instant::now();
        }
        if cut_short.is_some() {
            continue;
        }
        cut_short = if !wanted {
            Some(Ending::Stopped)
        } else if too_much {
            Some(Ending::TooMuchOutput)
        } else if is_past_timeout && !running.exit.closed() {
            Some(Ending::TimedOut)
        } else {
            continue;
        };
        running.group.signal(Signal::TERM);
        deadline = Some(Instant::now() + TERM_GRACE);
    }
    let rest_of_log = std::mem::take(&mut running.log.bytes);
    let ending = running.finish(cut_short);
    hand_over(rest_of_log);
    ending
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
    fn start(mut command: Command, input: Vec<u8>, lock: &Lock) -> std::io::Result<Self> {
        let (output, stdout) = Pipe::new()?;
        let (log, stderr) = Pipe::new()?;
        let (exit, exited) = Pipe::new()?;
        let group = Group::new(lock)?;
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
