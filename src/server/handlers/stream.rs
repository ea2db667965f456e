//! The handlers that reply with server-sent events.

use axum::response::sse::Event;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use serde::Serialize;
use tokio::sync::{mpsc, watch};

use crate::model::{Batch, Code, Refusal, Result};
use crate::server::call::Call;
use crate::server::caller::Caller;
use crate::server::change_feed::History;
use crate::server::request::Query;
use crate::server::response::EventStream;
use crate::source::wire::{self, Nothing, event};
use crate::source::{Changes, Local, Source};

/// With no `Last-Event-ID`, the first event says that anything may have changed.
pub async fn changes(call: Call, _: Query<Nothing>) -> Result<EventStream<Changes>> {
    let subscriber = Subscriber {
        history: call.server.feed.subscribe(),
        source: call.source.clone(),
        caller: call.caller.clone(),
        seen: call.header(wire::LAST_EVENT_ID),
    };
    let events = stream::unfold(subscriber, async |mut subscriber| {
        let changes = subscriber.next_visible().await?;
        let event = json_event(event::CHANGES, &changes).id(&changes.cursor);
        Some((event, subscriber))
    });
    open_stream(&call, events)
}

/// One client's place in the change feed.
struct Subscriber {
    history: watch::Receiver<History>,
    source: Local,
    caller: Caller,
    /// The cursor of the last changes that the client was sent.
    seen: Option<String>,
}

impl Subscriber {
    /// A token that only asks hears of its own runs alone.
    async fn next_visible(&mut self) -> Option<Changes> {
        loop {
            let mut changes = self.next().await?;
            if !self.caller.permissions.only_asks() {
                return Some(changes);
            }
            changes.logs.clear();
            let Some(runs) = changes.runs.take() else {
                return Some(changes);
            };
            let own = self.caller.visible_runs(&self.source, runs).await.ok()?;
            if !own.is_empty() {
                changes.runs = Some(own);
                return Some(changes);
            }
        }
    }

    /// Waits for changes that the client has not seen. `None` ends the stream.
    async fn next(&mut self) -> Option<Changes> {
        let seen = self.seen.take();
        let has_news = |history: &History| Some(history.cursor()) != seen;
        let cursor;
        let remembered;
        // A block of its own, since the history stays locked while it is borrowed.
        {
            let history = self.history.wait_for(has_news).await.ok()?;
            cursor = history.cursor();
            remembered = match &seen {
                Some(seen) => history.since(seen),
                None => Some(Changes::default()),
            };
        }
        let mut changes = match remembered {
            Some(changes) => changes,
            None => self.source.changes(seen.as_deref()).await.ok()?,
        };
        // The store's answer may reach past the feed. Giving the feed's cursor all the same keeps
        // this stream in step with it, and at worst reports a change twice.
        changes.cursor.clone_from(&cursor);
        self.seen = Some(cursor);
        Some(changes)
    }
}

pub async fn transcript(
    call: Call,
    Query(query): Query<wire::TranscriptQuery>,
) -> Result<EventStream<Batch>> {
    let source = call.source.clone();
    let run = call.run_id();
    let after = last_chunk_seen(&call)?;
    let follow = query.follow.unwrap_or(false);
    // An empty read, so that an unknown run is a 404 and not a stream.
    source.trace(&run, 0, 0).await?;

    let (sender, mut receiver) = mpsc::channel::<Batch>(1);
    let reader = tokio::spawn(async move { source.transcript(&run, after, follow, sender).await });
    let batches = stream::poll_fn(move |context| receiver.poll_recv(context));
    let events = batches.map(move |batch| batch_event(&batch, after));
    let last_event = reader.map(|read| match read {
        Ok(Ok(())) => json_event(event::END, &Nothing {}),
        Ok(Err(error)) => json_event(event::ERROR, &wire::Refused { error }),
        Err(_) => Event::default().comment("interrupted"),
    });
    open_stream(&call, events.chain(last_event.into_stream()))
}

fn last_chunk_seen(call: &Call) -> Result<u64> {
    let id = call.header(wire::LAST_EVENT_ID).unwrap_or_default();
    if id.is_empty() {
        return Ok(0);
    }
    id.parse().map_err(|_| {
        let message = "that Last-Event-ID is not one of a transcript";
        Refusal::new(Code::InvalidParams, message, "Leave it out to start over.")
    })
}

fn batch_event(batch: &Batch, after: u64) -> Event {
    let last_seq = batch.chunks.last().map_or(after, |chunk| chunk.seq);
    json_event(event::TRANSCRIPT, batch).id(last_seq.to_string())
}

fn json_event(name: &str, data: &impl Serialize) -> Event {
    let data = serde_json::to_string(data).unwrap_or_default();
    Event::default().event(name).data(data)
}

/// Sends `events` until the caller's token is revoked or the server stops.
fn open_stream<T>(
    call: &Call,
    events: impl Stream<Item = Event> + Send + 'static,
) -> Result<EventStream<T>> {
    let slot = call.server.feed.take_stream_slot()?;
    let server = call.server.clone();
    let token_id = call.caller.token_id.clone();
    let must_end = async move {
        let _held_until_the_end = slot;
        tokio::select! {
            () = server.feed.revoked(&token_id) => {}
            () = server.stopped() => {}
        }
    };
    Ok(EventStream::new(events.take_until(must_end)))
}
