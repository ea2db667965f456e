//! Reads a server's event streams.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use sse_stream::{Sse, SseByteStream};
use tokio::sync::mpsc;

use super::client::{Client, next_bytes};
use super::wire::{self, Refused, event};
use crate::model::{Batch, Result, RunId};
use crate::source::Changes;

const EVENT_BYTES: usize = 64 << 20;

type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

/// The stream of changes, kept open between calls along with the cursor that it has reached.
#[derive(Default)]
pub struct Feed(Mutex<Option<(String, Events)>>);

/// Hands the stream back even if the call is dropped.
struct Borrowed<'a>(&'a Feed, Option<(String, Events)>);

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        *self.0.0.lock().unwrap_or_else(PoisonError::into_inner) = self.1.take();
    }
}

impl Client {
    pub async fn changes(&self, feed: &Feed, cursor: Option<&str>) -> Result<Changes> {
        let kept = feed.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut held = Borrowed(
            feed,
            kept.filter(|(reached, _)| Some(reached.as_str()) == cursor),
        );
        // A kept stream may have ended long ago, so only a new one's failure is news.
        if let Some((reached, events)) = &mut held.1
            && let Ok(changes) = self.next_changes(reached, events).await
        {
            return Ok(changes);
        }
        held.1 = None;
        let events = self
            .events(self.request(Method::GET, &["events"])?, cursor)
            .await?;
        let (reached, events) = held.1.insert((cursor.unwrap_or_default().into(), events));
        self.next_changes(reached, events)
            .await
            .inspect_err(|_| held.1 = None)
    }

    /// Waits for one event, and adds any others that have arrived.
    async fn next_changes(&self, reached: &mut String, events: &mut Events) -> Result<Changes> {
        let mut changes: Changes = self
            .next(events)
            .await?
            .ok_or_else(|| self.http.unreachable("its stream ended"))?;
        loop {
            match self.next(events).now_or_never() {
                Some(Ok(Some(later))) => wire::merge(&mut changes, &later),
                None => break,
                // The next call starts a new stream from the cursor.
                Some(_) => break *events = stream::empty().boxed(),
            }
        }
        reached.clone_from(&changes.cursor);
        Ok(changes)
    }

    pub async fn transcript(
        &self,
        run: &RunId,
        after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        let request = self.request(Method::GET, &["runs", &run.0, "transcript"])?;
        let request = request.query(&wire::TranscriptQuery {
            follow: Some(follow),
        });
        let relay = async {
            let mut events = self.events(request, Some(&after.to_string())).await?;
            while let Some(batch) = self.next(&mut events).await? {
                drop(out.send(batch).await);
            }
            Ok(())
        };
        tokio::select! { relayed = relay => relayed, () = out.closed() => Ok(()) }
    }

    async fn events(&self, request: RequestBuilder, last: Option<&str>) -> Result<Events> {
        let request = last.iter().fold(request, |request, id| {
            request.header(wire::LAST_EVENT_ID, *id)
        });
        let unfinished = Arc::new(AtomicUsize::new(0));
        let bytes = stream::try_unfold(
            (self.open(request).await?, unfinished.clone()),
            async |(mut response, count)| match next_bytes(&mut response)
                .await
                .map_err(std::io::Error::other)?
            {
                Some(bytes) if count.fetch_add(bytes.len(), Ordering::Relaxed) > EVENT_BYTES => {
                    Err(std::io::Error::other("it sent an event larger than 64 MiB"))
                }
                bytes => Ok(bytes.map(|bytes| (bytes, (response, count)))),
            },
        );
        Ok(SseByteStream::new(bytes)
            .inspect(move |_| unfinished.store(0, Ordering::Relaxed))
            .boxed())
    }

    /// `None` once the server says that there is no more.
    async fn next<T: DeserializeOwned>(&self, events: &mut Events) -> Result<Option<T>> {
        let broken = |cause: &dyn std::fmt::Display| {
            self.http
                .unreachable(&format!("its stream broke off: {cause}"))
        };
        loop {
            let sse = events
                .next()
                .await
                .ok_or_else(|| broken(&"the server closed it"))?
                .map_err(|error| broken(&error))?;
            let data = sse.data.as_deref().unwrap_or_default();
            return match sse.event.as_deref() {
                Some(event::CHANGES | event::TRANSCRIPT) => {
                    serde_json::from_str(data).map_err(|error| broken(&error))
                }
                Some(event::END) => Ok(None),
                Some(event::ERROR) => Err(serde_json::from_str::<Refused>(data)
                    .map_err(|error| broken(&error))?
                    .error),
                _ => continue,
            };
        }
    }
}
