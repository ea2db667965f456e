//! Runs one command in a process group of its own, which cannot outlive its driver.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::model::{Result, limits};
use crate::store::Lock;

/// How often the log is handed over and the caller is asked whether to stop.
const PULSE: Duration = Duration::from_millis(40);
const TERM_GRACE: Duration = Duration::from_secs(2);
/// How long output may trail the command's exit. A daemon it left behind may never close the pipes.
const DRAIN_GRACE: Duration = Duration::from_secs(1);
const LOG_BATCH: usize = 256 << 10;
/// The most that a pipe holds.
const PIPE_BYTES: u64 = 1 << 20;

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
        let _ = self.guard.stdin.as_mut().map(|pipe| pipe.write_all(b"\n"));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.guard.wait();
    }
}

/// `pulse` takes the log's new bytes, and returns whether the command should go on.
pub fn run(
    command: Command,
    input: Vec<u8>,
    timeout: Option<Duration>,
    lock: &Lock,
    mut pulse: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<Ending> {
    let mut running = match Running::start(command, input, lock) {
        Ok(running) => running,
        Err(error) => return Ok(Ending::CouldNotStart(error)),
    };
    let (started, mut pulsed) = (Instant::now(), Instant::now());
    let (mut cut_short, mut leave_by) = (None, None);
    loop {
        // Both are noted before reading, so that however late we are, all that the command printed is read.
        let (exited, last_look) = (
            running.exit.closed(),
            leave_by.is_some_and(|deadline| Instant::now() >= deadline),
        );
        running.read();
        if cut_short.is_some() {
            running.output.bytes.clear();
        }
        // One more than the limit, for a final newline.
        let too_much = running.output.bytes.len() > limits::VALUE_BYTES + 1;
        if !too_much && (last_look || running.pipes().iter().all(|pipe| pipe.closed())) {
            break;
        }
        if exited {
            leave_by.get_or_insert(Instant::now() + DRAIN_GRACE);
        }
        let late =
            !running.exit.closed() && timeout.is_some_and(|limit| started.elapsed() >= limit);
        let mut wanted = true;
        if pulsed.elapsed() >= PULSE || running.log.bytes.len() >= LOG_BATCH {
            wanted = pulse(&std::mem::take(&mut running.log.bytes))?;
            pulsed = Instant::now();
        }
        if cut_short.is_none() {
            cut_short = match () {
                () if !wanted => Some(Ending::Stopped),
                () if too_much => Some(Ending::TooMuchOutput),
                () if late => Some(Ending::TimedOut),
                () => continue,
            };
            running.group.signal(Signal::TERM);
            leave_by = Some(Instant::now() + TERM_GRACE);
        }
    }
    let Running {
        group,
        waiter,
        output,
        log,
        ..
    } = running;
    let ending = match cut_short.is_none().then(|| waiter.join()) {
        Some(Ok(Ok(status))) => {
            group.release();
            Ending::Exited(status, output.bytes)
        }
        _ => {
            group.signal(Signal::KILL);
            cut_short.unwrap_or(Ending::Stopped)
        }
    };
    if !log.bytes.is_empty() {
        pulse(&log.bytes)?;
    }
    Ok(ending)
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
        let ((output, stdout), (log, stderr), (exit, exited)) =
            (Pipe::new()?, Pipe::new()?, Pipe::new()?);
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
        [&mut self.exit, &mut self.output, &mut self.log]
            .into_iter()
            .for_each(Pipe::read);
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
        Ok((
            Self {
                reader: Some(reader),
                bytes: Vec::new(),
            },
            writer,
        ))
    }

    fn closed(&self) -> bool {
        self.reader.is_none()
    }

    fn read(&mut self) {
        let Some(reader) = &self.reader else { return };
        match reader.take(PIPE_BYTES).read_to_end(&mut self.bytes) {
            Ok(read) if read as u64 == PIPE_BYTES => {}
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            _ => self.reader = None,
        }
    }
}
