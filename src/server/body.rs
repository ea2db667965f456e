//! Takes in a request's body, within limits of size, time and number.
//!
//! A body that arrives slowly must take neither the memory nor the file descriptors that other
//! requests need. So a large one waits in a file, and only so many may be on their way at once.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes};
use futures_util::StreamExt;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::model::{Code, Refusal, Result, limits, text};

/// The largest value, and room for the fields beside it.
const JSON_BYTES: u64 = limits::VALUE_BYTES as u64 + (1 << 20);
const JSON_TIME: Duration = Duration::from_secs(30);
const UPLOAD_TIME: Duration = Duration::from_secs(900);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// A JSON body up to this size stays in memory, and waits for nothing.
const SMALL_BYTES: usize = 64 << 10;

// Each of these takes a descriptor besides its connection's.
const MOST_UPLOADS: usize = 64;
const MOST_LARGE_BODIES: usize = 128;
/// Parsed, a large body takes many times its size.
const MOST_LARGE_BODIES_IN_USE: usize = 2;

/// What the bodies that are on their way share.
pub struct Intake {
    uploads: Arc<Semaphore>,
    large_bodies: Arc<Semaphore>,
    large_bodies_in_use: Arc<Semaphore>,
}

/// A large body's turn to be in memory. Keep it for as long as the body, or what was made of it.
pub type Turn = Option<OwnedSemaphorePermit>;

impl Intake {
    pub fn new() -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        Self {
            uploads: semaphore(MOST_UPLOADS),
            large_bodies: semaphore(MOST_LARGE_BODIES),
            large_bodies_in_use: semaphore(MOST_LARGE_BODIES_IN_USE),
        }
    }

    /// The right to take in one upload.
    pub fn admit_upload(&self) -> Result<OwnedSemaphorePermit> {
        admit(&self.uploads, MOST_UPLOADS, "uploads")
    }

    pub async fn json(&self, body: Body, declared_bytes: Option<u64>) -> Result<(Vec<u8>, Turn)> {
        let mut body = LimitedBody::new(body, declared_bytes, JSON_BYTES, JSON_TIME)?;
        let mut bytes = Vec::new();
        while bytes.len() <= SMALL_BYTES {
            match body.next().await? {
                Some(piece) => bytes.extend(piece),
                None => return Ok((bytes, None)),
            }
        }
        let _admitted = admit(&self.large_bodies, MOST_LARGE_BODIES, "large requests")?;
        let mut file = File::from_std(tempfile::tempfile().map_err(cannot_keep)?);
        file.write_all(&std::mem::take(&mut bytes))
            .await
            .map_err(cannot_keep)?;
        body.copy_to(&mut file).await?;
        let turn = self.large_bodies_in_use.clone().acquire_owned().await.ok();
        file.rewind().await.map_err(cannot_keep)?;
        file.read_to_end(&mut bytes).await.map_err(cannot_keep)?;
        Ok((bytes, turn))
    }
}

/// It refuses and does not wait, since a request that waits still holds a connection.
fn admit(permits: &Arc<Semaphore>, most: usize, what: &str) -> Result<OwnedSemaphorePermit> {
    permits.clone().try_acquire_owned().map_err(|_| {
        let message = format!("the server is already taking in {most} {what}");
        let hint = "Nothing was recorded. Try again shortly.";
        Refusal::new(Code::Unreachable, message, hint)
    })
}

pub struct LimitedBody {
    pieces: BodyDataStream,
    received: u64,
    most_bytes: u64,
    deadline: Instant,
}

impl LimitedBody {
    pub fn of_upload(body: Body, declared_bytes: Option<u64>) -> Result<Self> {
        Self::new(body, declared_bytes, limits::ARTIFACT_BYTES, UPLOAD_TIME)
    }

    fn new(body: Body, declared: Option<u64>, most_bytes: u64, time: Duration) -> Result<Self> {
        if declared.is_some_and(|bytes| bytes > most_bytes) {
            return Err(too_large(most_bytes));
        }
        Ok(Self {
            pieces: body.into_data_stream(),
            received: 0,
            most_bytes,
            deadline: Instant::now() + time,
        })
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let deadline = self.deadline.min(Instant::now() + LONGEST_SILENCE);
        let Ok(piece) = timeout_at(deadline, self.pieces.next()).await else {
            return Err(unreadable("body", "it did not arrive in time"));
        };
        let piece = piece.transpose();
        let piece = piece.map_err(|error| unreadable("body", error))?;
        self.received += piece.as_ref().map_or(0, Bytes::len) as u64;
        if self.received > self.most_bytes {
            return Err(too_large(self.most_bytes));
        }
        Ok(piece)
    }

    pub async fn copy_to(mut self, file: &mut File) -> Result<()> {
        while let Some(piece) = self.next().await? {
            file.write_all(&piece).await.map_err(cannot_keep)?;
        }
        file.flush().await.map_err(cannot_keep)
    }
}

fn cannot_keep(error: std::io::Error) -> Refusal {
    Refusal::io("keep the request's body", &error)
}

fn too_large(most_bytes: u64) -> Refusal {
    limits::too_large("the request", &format!("{} MiB", most_bytes >> 20))
}

pub fn unreadable(part: &str, error: impl Display) -> Refusal {
    let error = error.to_string();
    let error = text::truncate(&error, 300);
    let message = format!("cannot read the request's {part}: {error}");
    let hint = "Nothing was recorded. GET /openapi.json describes each route.";
    Refusal::new(Code::InvalidParams, message, hint)
}
