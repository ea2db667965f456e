//! Reads a server's streams of server-sent events: changes, and transcripts.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use sse_stream::{Sse, SseByteStream};
use tokio::sync::mpsc;

use super::client::{BodyError, Client, next_bytes};
use super::wire::{self, Refused, event};
use crate::model::{Batch, Refusal, Result, RunId};
use crate::source::contract::Changes;

const EVENT_BYTES: usize = 64 << 20;

type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

/// Keeps the stream of changes open from one call to the next.
#[derive(Default)]
pub struct ChangeFeed {
    /// Empty while a call is using the stream.
    idle: Mutex<Option<ChangeStream>>,
}

struct ChangeStream {
    events: Events,
    /// The cursor of the last changes that were read from it.
    cursor: String,
}

/// Holds the feed's stream during a call, and puts it back even if the call is dropped.
struct StreamGuard<'a> {
    feed: &'a ChangeFeed,
    stream: Option<ChangeStream>,
}

impl Drop for StreamGuard<'_> {
    fn drop(&mut self) {
        *self.feed.lock() = self.stream.take();
    }
}

impl ChangeFeed {
    /// Waits for the changes after `cursor`.
    pub async fn next(&self, client: &Client, cursor: Option<&str>) -> Result<Changes> {
        let idle = self.lock().take();
        let mut guard = StreamGuard {
            feed: self,
            stream: idle.filter(|stream| Some(stream.cursor.as_str()) == cursor),
        };
        // An old stream may have ended long ago, so only the failure of a new one is reported.
        if let Some(stream) = &mut guard.stream
            && let Ok(changes) = stream.next(client).await
        {
            return Ok(changes);
        }
        guard.stream = None;

        let request = client.request(Method::GET, &["events"])?;
        let stream = ChangeStream {
            events: open_events(client, request, cursor).await?,
            cursor: cursor.unwrap_or_default().into(),
        };
        let changes = guard.stream.insert(stream).next(client).await;
        if changes.is_err() {
            guard.stream = None;
        }
        changes
    }

    fn lock(&self) -> MutexGuard<'_, Option<ChangeStream>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ChangeStream {
    /// Waits for one event, and merges in any others that have already arrived.
    async fn next(&mut self, client: &Client) -> Result<Changes> {
        let first = next_event::<Changes>(client, &mut self.events).await?;
        let mut changes = first.ok_or_else(|| client.unreachable("its stream ended"))?;
        while let Some(arrived) = next_event(client, &mut self.events).now_or_never() {
            let Ok(Some(later)) = arrived else {
                // The next call will find this stream empty, and open a new one from the cursor.
                self.events = stream::empty().boxed();
                break;
            };
            wire::merge_changes(&mut changes, &later);
        }
        self.cursor.clone_from(&changes.cursor);
        Ok(changes)
    }
}

/// Passes a run's transcript to `out`, until it ends or the receiver is dropped.
pub async fn transcript(
    client: &Client,
    run: &RunId,
    after: u64,
    follow: bool,
    out: mpsc::Sender<Batch>,
) -> Result<()> {
    let query = wire::TranscriptQuery {
        follow: Some(follow),
    };
    let request = client.request(Method::GET, &["runs", &run.0, "transcript"])?;
    let request = request.query(&query);
    let relay = async {
        let mut events = open_events(client, request, Some(&after.to_string())).await?;
        while let Some(batch) = next_event(client, &mut events).await? {
            let _ = out.send(batch).await;
        }
        Ok(())
    };
    tokio::select! {
        relayed = relay => relayed,
        () = out.closed() => Ok(()),
    }
}

async fn open_events(
    client: &Client,
    mut request: RequestBuilder,
    last_event_id: Option<&str>,
) -> Result<Events> {
    if let Some(id) = last_event_id {
        request = request.header(wire::LAST_EVENT_ID, id);
    }
    let bytes_since_event = Arc::new(AtomicUsize::new(0));
    let body = BoundedBody {
        response: client.open(request).await?,
        bytes_since_event: bytes_since_event.clone(),
    };
    let events = SseByteStream::new(stream::try_unfold(body, BoundedBody::next));
    let events = events.inspect(move |_| bytes_since_event.store(0, Ordering::Relaxed));
    Ok(events.boxed())
}

/// A stream's body, which fails if one event grows too large. The parser has no limit of its own.
struct BoundedBody {
    response: Response,
    bytes_since_event: Arc<AtomicUsize>,
}

impl BoundedBody {
    async fn next(mut self) -> Result<Option<(Bytes, Self)>, BodyError> {
        let Some(bytes) = next_bytes(&mut self.response).await? else {
            return Ok(None);
        };
        let buffered = self
            .bytes_since_event
            .fetch_add(bytes.len(), Ordering::Relaxed);
        if buffered > EVENT_BYTES {
            return Err(BodyError::EventTooLarge);
        }
        Ok(Some((bytes, self)))
    }
}

/// The data of the next event, or `None` once the server says that there are no more.
async fn next_event<T: DeserializeOwned>(
    client: &Client,
    events: &mut Events,
) -> Result<Option<T>> {
    let unreadable = |error| broke_off(client, error);
    while let Some(sse) = events.next().await {
        let sse = sse.map_err(|error| broke_off(client, error))?;
        let data = sse.data.as_deref().unwrap_or_default();
        match sse.event.as_deref() {
            Some(event::CHANGES | event::TRANSCRIPT) => {
                return serde_json::from_str(data).map_err(unreadable);
            }
            Some(event::END) => return Ok(None),
            Some(event::ERROR) => {
                let refused: Refused = serde_json::from_str(data).map_err(unreadable)?;
                return Err(refused.error);
            }
            // A keep-alive, or an event that only a newer client knows.
            _ => {}
        }
    }
    Err(broke_off(client, "the server closed it"))
}

fn broke_off(client: &Client, cause: impl Display) -> Refusal {
    client.unreachable(format_args!("its stream broke off: {cause}"))
}
