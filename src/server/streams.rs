//! Server-sent events. One task watches the store, and each stream takes from it at its own client's pace.

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, watch};

use super::input::Query;
use super::openapi;
use super::reply::Reply;
use super::route::Call;
use crate::model::{Batch, Code, Refusal, Result, RunId};
use crate::source::wire::{self, Nothing, event};
use crate::source::{Changes, Local, Source};

/// Fewer than the connections allowed, so that streams cannot crowd out decisions.
const STREAMS: usize = 512;
/// A stream further behind than this asks the store for itself.
const RECENT: usize = 256;
const REVOCATION_POLL: Duration = Duration::from_millis(500);

pub struct Feed {
    /// Never empty. Each follows on from the one before.
    recent: watch::Sender<VecDeque<Changes>>,
    revoked: watch::Sender<HashSet<String>>,
    streams: Arc<Semaphore>,
}

impl Feed {
    pub async fn new(local: &Local) -> Result<Self> {
        Ok(Self {
            recent: watch::Sender::new([local.changes(None).await?].into()),
            revoked: watch::Sender::default(),
            streams: Arc::new(Semaphore::new(STREAMS)),
        })
    }

    pub fn subscribe(&self) -> watch::Receiver<VecDeque<Changes>> {
        self.recent.subscribe()
    }

    pub fn is_revoked(&self, token: &str) -> bool {
        self.revoked.borrow().contains(token)
    }

    /// Waits a moment for changes and passes them on, but only once revoked tokens' streams are set to end.
    pub async fn advance(&self, local: &Local) -> Result<()> {
        let cursor = latest(&self.recent.borrow());
        let changes = tokio::time::timeout(REVOCATION_POLL, local.changes(Some(&cursor))).await;
        let revoked = local
            .blocking(|engine, _| engine.store.read(|tx| tx.revoked_tokens()))
            .await?;
        self.revoked.send_if_modified(|known| {
            revoked
                .into_iter()
                .filter(|id| known.insert(id.clone()))
                .count()
                > 0
        });
        if let Some(changes) = changes.ok().transpose()? {
            self.recent.send_modify(|recent| {
                recent.drain(..recent.len().saturating_sub(RECENT));
                recent.push_back(changes);
            });
        }
        Ok(())
    }
}

fn latest(recent: &VecDeque<Changes>) -> String {
    recent
        .back()
        .map(|changes| changes.cursor.clone())
        .unwrap_or_default()
}

/// Everything after `cursor` as one change, if that is recent enough.
fn since(recent: &VecDeque<Changes>, cursor: &str) -> Option<Changes> {
    let seen = recent
        .iter()
        .rposition(|changes| changes.cursor == cursor)?;
    let mut all = Changes {
        runs: Some(Vec::new()),
        ..Changes::default()
    };
    recent
        .range(seen + 1..)
        .for_each(|later| wire::merge(&mut all, later));
    Some(all)
}

/// A stream of events whose data is a `T`.
pub struct Events<T>(BoxStream<'static, Event>, PhantomData<T>);

impl<T> Events<T> {
    /// It ends when the token is revoked or the server stops.
    fn new(call: &Call, events: impl Stream<Item = Event> + Send + 'static) -> Result<Self> {
        let place = call
            .server
            .feed
            .streams
            .clone()
            .try_acquire_owned()
            .map_err(|_| {
                let message = format!("the server already has {STREAMS} streams open");
                Refusal::new(
                    Code::Unreachable,
                    message,
                    "Close a console, or try again later.",
                )
            })?;
        let (server, token) = (call.server.clone(), call.caller.token_id.clone());
        let ended = async move {
            let (_place, mut revoked) = (place, server.feed.revoked.subscribe());
            tokio::select! { _ = revoked.wait_for(|ids| ids.contains(&token)).map(drop) => (), () = server.stopped() => () }
        };
        Ok(Self(events.take_until(ended).boxed(), PhantomData))
    }
}

impl<T: JsonSchema + Send + 'static> Reply for Events<T> {
    async fn send(self) -> Result<Response> {
        // Some clients and proxies hold the head back until there is a body.
        let events = stream::iter([Event::default().comment("")])
            .chain(self.0)
            .map(Ok::<_, Infallible>);
        Ok((
            [("x-accel-buffering", "no")],
            Sse::new(events).keep_alive(KeepAlive::new()),
        )
            .into_response())
    }

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value) {
        openapi::add_header(
            operation,
            "Last-Event-ID",
            "Resume after the event with this id.",
        );
        operation["responses"]["200"] = json!({
            "description": "Server-sent events. The schema is that of each one's data.",
            "content": {"text/event-stream": {"schema": schemas.subschema_for::<T>()}},
        });
    }
}

fn named(name: &str, data: &impl Serialize) -> Event {
    Event::default()
        .event(name)
        .data(serde_json::to_string(data).unwrap_or_default())
}

/// With no `Last-Event-ID`, the first event says that anything may have changed.
pub async fn changes(call: Call, _: Query<Nothing>) -> Result<Events<Changes>> {
    let start = (
        call.server.feed.subscribe(),
        call.source.clone(),
        call.header(wire::LAST_EVENT_ID),
    );
    let events = stream::unfold(start, async |(mut feed, source, seen)| {
        let (cursor, known) = {
            let recent = feed
                .wait_for(|recent| Some(latest(recent)) != seen)
                .await
                .ok()?;
            (
                latest(&recent),
                seen.as_ref()
                    .map_or(Some(Changes::default()), |seen| since(&recent, seen)),
            )
        };
        // The store's own answer may reach past the feed. Saying so twice is harmless, and keeps this stream in step.
        let changes = match known {
            Some(changes) => changes,
            None => source.changes(seen.as_deref()).await.ok()?,
        };
        let event = named(
            event::CHANGES,
            &Changes {
                cursor: cursor.clone(),
                ..changes
            },
        )
        .id(&cursor);
        Some((event, (feed, source, Some(cursor))))
    });
    Events::new(&call, events)
}

pub async fn transcript(
    call: Call,
    Query(query): Query<wire::TranscriptQuery>,
) -> Result<Events<Batch>> {
    let (source, run) = (call.source.clone(), RunId(call.id.clone()));
    let after = call
        .header(wire::LAST_EVENT_ID)
        .filter(|id| !id.is_empty())
        .map_or(Ok(0), |id| id.parse())
        .map_err(|_| {
            Refusal::new(
                Code::InvalidParams,
                "that Last-Event-ID is not one of a transcript",
                "Leave it out to start over.",
            )
        })?;
    // So that an unknown run is a 404, not a stream.
    source.trace(&run, 0, 0).await?;
    let (out, mut batches) = mpsc::channel::<Batch>(1);
    let reader = tokio::spawn(async move {
        source
            .transcript(&run, after, query.follow.unwrap_or(false), out)
            .await
    });
    let passages = stream::poll_fn(move |context| batches.poll_recv(context)).map(move |batch| {
        named(event::TRANSCRIPT, &batch).id(batch
            .chunks
            .last()
            .map_or(after, |chunk| chunk.seq)
            .to_string())
    });
    let ending = reader.map(|read| match read {
        Ok(Ok(())) => named(event::END, &Nothing {}),
        Ok(Err(error)) => named(event::ERROR, &wire::Refused { error }),
        Err(_) => Event::default().comment("interrupted"),
    });
    Events::new(&call, passages.chain(ending.into_stream()))
}
