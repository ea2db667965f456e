//! A program on a pseudo-terminal, with the time at which each of its frames arrived.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use portable_pty::Child;

use crate::support::PATIENCE;
use crate::support::terminal::spawn_on_pty;

pub const COLUMNS: u16 = 200;
pub const ROWS: u16 = 50;
/// How ratatui ends every frame.
const FRAME_END: &[u8] = b"\x1b[0m";

pub struct Pty {
    pub started: Instant,
    /// How many bytes it has written.
    pub written: usize,
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    /// Stamped on arrival by a thread of their own, so that reading the screen costs the program nothing.
    reads: Receiver<(Instant, Vec<u8>)>,
    parser: vt100::Parser,
}

impl Pty {
    pub fn open(command: &Command) -> Self {
        Self::of_size(command, COLUMNS, ROWS)
    }

    pub fn of_size(command: &Command, columns: u16, rows: u16) -> Self {
        let started = Instant::now();
        let (master, child) = spawn_on_pty(command, columns, rows);
        let ((sender, reads), mut reader) = (channel(), master.try_clone_reader().unwrap());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(read @ 1..) = reader.read(&mut buffer)
                && sender
                    .send((Instant::now(), buffer[..read].to_vec()))
                    .is_ok()
            {}
        });
        let parser = vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0);
        Self {
            started,
            written: 0,
            child,
            keys: master.take_writer().unwrap(),
            reads,
            parser,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn screen(&self) -> String {
        self.parser.screen().contents()
    }

    /// When the next frame was complete, unless nothing is written for `patience`.
    pub fn frame(&mut self, patience: Duration) -> Option<Instant> {
        let mut frame = Vec::new();
        loop {
            let Ok((at, bytes)) = self.reads.recv_timeout(patience) else {
                self.parser.process(&frame);
                return None;
            };
            self.written += bytes.len();
            frame.extend(bytes);
            if memchr::memmem::rfind(&frame, FRAME_END).is_some() {
                self.parser.process(&frame);
                return Some(at);
            }
        }
    }

    /// When the first frame arrived of which `done` holds.
    pub fn until(&mut self, mut done: impl FnMut(&str) -> bool) -> Instant {
        let began = Instant::now();
        loop {
            let at = self.frame(PATIENCE).filter(|_| began.elapsed() < PATIENCE);
            let at = at.unwrap_or_else(|| panic!("the screen stayed:\n{}", self.screen()));
            if done(&self.screen()) {
                return at;
            }
        }
    }

    /// Takes frames until none has come for so many milliseconds.
    pub fn settle(&mut self, quiet: u64) {
        while self.frame(Duration::from_millis(quiet)).is_some() {}
    }

    pub fn press(&mut self, keys: &str) -> Instant {
        let pressed = Instant::now();
        self.keys.write_all(keys.as_bytes()).unwrap();
        pressed
    }

    /// From the keys to the first frame of which `done` holds.
    pub fn time(&mut self, keys: &str, done: impl FnMut(&str) -> bool) -> Duration {
        let pressed = self.press(keys);
        self.until(done).saturating_duration_since(pressed)
    }

    /// From each key, pressed at rest, to the frame that it caused.
    pub fn time_each(&mut self, keys: &str) -> Vec<Duration> {
        self.settle(300);
        let each = keys.chars().map(|key| {
            self.settle(25);
            self.time(&key.to_string(), |_| true)
        });
        each.collect()
    }

    /// From each key, pressed at rest, to the last of the frames that follow it.
    pub fn time_each_to_the_end(&mut self, keys: &str) -> Vec<Duration> {
        self.settle(300);
        let each = keys.chars().map(|key| {
            let pressed = self.press(&key.to_string());
            let first = self.until(|_| true);
            let later = std::iter::from_fn(|| self.frame(Duration::from_millis(30)));
            later
                .last()
                .unwrap_or(first)
                .saturating_duration_since(pressed)
        });
        each.collect()
    }

    pub fn busy(&self) -> Duration {
        busy(self.pid())
    }
}

/// The processor time of all the live threads of a process so far.
pub fn busy(pid: u32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
        .unwrap()
        .flatten();
    let stats =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
    Duration::from_nanos(
        stats
            .map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap())
            .sum(),
    )
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
