//! A step's log or a run's transcript, which consoles read while it grows.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::warn;

use super::shared::Folder;
use crate::engine::process::LOG_BYTES;
use crate::model::{Result, RunId};

/// It is written whole each time, so a long one is written less often.
const PAUSE: Duration = Duration::from_millis(250);
const BYTES_A_PAUSE: usize = 256 << 10;

/// The end of a stream. It is stored as `start` in digits, a newline, and the bytes.
#[derive(Default)]
pub struct Tail {
    /// How many bytes came before these.
    pub start: u64,
    pub bytes: Vec<u8>,
}

pub struct Growing {
    tail: watch::Sender<Tail>,
    writer: JoinHandle<()>,
}

pub fn log_name(run: &RunId, entry: u64) -> String {
    format!("log-{run}-{entry}")
}

pub fn transcript_name(run: &RunId) -> String {
    format!("transcript-{run}")
}

impl Tail {
    /// Empty if nothing has been written.
    pub async fn read(folder: &Folder, name: &str) -> Result<Self> {
        let stored = folder.read(name).await?.unwrap_or_default();
        let mut parts = stored.splitn(2, |byte| *byte == b'\n');
        let start = String::from_utf8_lossy(parts.next().unwrap_or_default());
        Ok(Self {
            start: start.parse().unwrap_or_default(),
            bytes: parts.next().unwrap_or_default().into(),
        })
    }

    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// What it has from this place in the stream, as text.
    pub fn from(&self, place: u64) -> String {
        let skipped = place.saturating_sub(self.start) as usize;
        String::from_utf8_lossy(self.bytes.get(skipped..).unwrap_or_default()).into()
    }

    pub fn last(&self, bytes: usize) -> String {
        self.from(self.end().saturating_sub(bytes as u64))
    }
}

impl Growing {
    /// Goes on from `so_far`.
    pub fn new(folder: &Folder, name: String, so_far: Tail) -> Self {
        let (tail, mut changes) = watch::channel(so_far);
        let folder = folder.clone();
        let writer = tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                let stored = {
                    let tail = changes.borrow_and_update();
                    [format!("{}\n", tail.start).as_bytes(), &tail.bytes].concat()
                };
                let pause = PAUSE * (1 + stored.len() / BYTES_A_PAUSE) as u32;
                // A log that cannot be stored is no reason to kill a deploy half-way.
                if let Err(refusal) = folder.write(&name, stored).await {
                    warn!("{name} was not brought up to date: {refusal}");
                }
                // The pause ends early once there is no more to come.
                let mut more = changes.clone();
                let _ = tokio::time::timeout(pause, more.wait_for(|_| false)).await;
            }
        });
        Self { tail, writer }
    }

    pub fn add(&self, bytes: &[u8]) {
        self.tail.send_modify(|tail| {
            tail.bytes.extend(bytes);
            let dropped = tail.bytes.len().saturating_sub(LOG_BYTES);
            tail.bytes.drain(..dropped);
            tail.start += dropped as u64;
        });
    }

    /// Waits until it is stored. Returns its last `bytes`.
    pub async fn finish(self, bytes: usize) -> String {
        let last = self.tail.borrow().last(bytes);
        drop(self.tail);
        let _ = self.writer.await;
        last
    }
}
