//! What a handler can return: JSON, a file, a stream of events, or a refusal.

use std::convert::Infallible;
use std::io::{self, BufWriter, Seek, Write};
use std::marker::PhantomData;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::{SpooledData, SpooledTempFile};
use tokio::io::AsyncReadExt;

use super::openapi;
use crate::model::{Code, Refusal, Result};
use crate::source::{Content, wire};

/// A longer response waits for its client in a temporary file, so a slow reader costs no memory.
const IN_MEMORY_BYTES: usize = 128 << 10;
pub const PIECE_BYTES: usize = 64 << 10;

/// What a handler returns when it succeeds.
pub trait Output: Send + 'static {
    fn send(self) -> impl Future<Output = Result<Response>> + Send;

    /// Adds itself to an OpenAPI operation.
    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value);
}

/// A `T`, already written out, so that a slow client keeps no value in memory.
pub struct Json<T> {
    out: io::Result<BufWriter<SpooledTempFile>>,
    headers: HeaderMap,
    value: PhantomData<T>,
}

impl<T: Serialize> Json<T> {
    pub fn new(value: T) -> Self {
        let mut json = Self::empty();
        json.write("", &value);
        json
    }

    fn empty() -> Self {
        Self {
            out: Ok(BufWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES))),
            headers: HeaderMap::new(),
            value: PhantomData,
        }
    }

    /// A failure is kept until the reply is sent.
    fn write_with(
        &mut self,
        write: impl FnOnce(&mut BufWriter<SpooledTempFile>) -> io::Result<()>,
    ) {
        if let Ok(out) = &mut self.out
            && let Err(error) = write(out)
        {
            self.out = Err(error);
        }
    }

    fn write(&mut self, before: &str, value: &impl Serialize) {
        self.write_with(|out| {
            out.write_all(before.as_bytes())?;
            Ok(serde_json::to_writer(out, value)?)
        });
    }

    pub fn set_header(&mut self, name: &'static str, value: &str) {
        if let Ok(value) = HeaderValue::from_str(value) {
            self.headers.insert(name, value);
        }
    }
}

/// Writes a list one item at a time, so that its length costs no memory.
pub struct JsonList<T> {
    json: Json<Vec<T>>,
    pub count: usize,
}

impl<T: Serialize> JsonList<T> {
    pub fn new() -> Self {
        Self {
            json: Json::empty(),
            count: 0,
        }
    }

    pub fn push(&mut self, item: &T) {
        let before = if self.count == 0 { "[" } else { "," };
        self.json.write(before, item);
        self.count += 1;
    }

    pub fn finish(mut self) -> Json<Vec<T>> {
        let end = if self.count == 0 { "[]" } else { "]" };
        self.json.write_with(|out| out.write_all(end.as_bytes()));
        self.json
    }
}

impl<T: Serialize + JsonSchema + Send + 'static> Output for Json<T> {
    async fn send(self) -> Result<Response> {
        let body = self.out.and_then(spooled_body).map_err(|error| {
            // The work may be done, so this must not read as a refusal of it.
            let mut refusal = Refusal::io("write the reply", &error);
            refusal.code = Code::Unconfirmed;
            refusal
        })?;
        let content_type = [(header::CONTENT_TYPE, "application/json")];
        Ok((content_type, self.headers, body).into_response())
    }

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value) {
        operation["responses"]["200"]["content"] =
            json!({"application/json": {"schema": schemas.subschema_for::<T>()}});
    }
}

fn spooled_body(out: BufWriter<SpooledTempFile>) -> io::Result<Response> {
    match out.into_inner()?.into_inner() {
        SpooledData::InMemory(bytes) => Ok(Body::from(bytes.into_inner()).into_response()),
        SpooledData::OnDisk(file) => file_body(file),
    }
}

impl Output for Content {
    async fn send(self) -> Result<Response> {
        let body = match self {
            Self::Bytes(bytes) => Body::from(bytes).into_response(),
            Self::File(path) => std::fs::File::open(path)
                .and_then(file_body)
                .map_err(|error| Refusal::io("read the artifact", &error))?,
        };
        let headers = [
            (header::CONTENT_TYPE, "application/octet-stream"),
            (header::CONTENT_DISPOSITION, "attachment"),
        ];
        Ok((headers, body).into_response())
    }

    fn describe(_: &mut SchemaGenerator, operation: &mut Value) {
        operation["responses"]["200"]["content"] = json!({"application/octet-stream": {}});
    }
}

/// Sends the whole file, a piece at a time.
fn file_body(mut file: std::fs::File) -> io::Result<Response> {
    let length = [(header::CONTENT_LENGTH, file.metadata()?.len())];
    file.rewind()?;
    let pieces = stream::try_unfold(tokio::fs::File::from_std(file), async |mut file| {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        let read = file.read_buf(&mut piece).await?;
        io::Result::Ok((read > 0).then_some((piece, file)))
    });
    Ok((length, Body::from_stream(pieces)).into_response())
}

/// Server-sent events whose data is a `T`.
pub struct EventStream<T> {
    events: BoxStream<'static, Event>,
    data: PhantomData<T>,
}

impl<T> EventStream<T> {
    pub fn new(events: impl Stream<Item = Event> + Send + 'static) -> Self {
        Self {
            events: events.boxed(),
            data: PhantomData,
        }
    }
}

impl<T: JsonSchema + Send + 'static> Output for EventStream<T> {
    async fn send(self) -> Result<Response> {
        // Some clients and proxies hold the headers back until the body has begun.
        let opening = stream::iter([Event::default().comment("")]);
        let events = opening.chain(self.events).map(Ok::<_, Infallible>);
        let body = Sse::new(events).keep_alive(KeepAlive::new());
        Ok(([("x-accel-buffering", "no")], body).into_response())
    }

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value) {
        let meaning = "Resume after the event with this id.";
        openapi::add_header(operation, "Last-Event-ID", meaning);
        operation["responses"]["200"] = json!({
            "description": "Server-sent events. The schema is that of each one's data.",
            "content": {"text/event-stream": {"schema": schemas.subschema_for::<T>()}},
        });
    }
}

pub fn refuse(error: Refusal) -> Response {
    let status = match error.code {
        Code::NotAllowed => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::StaleGate
        | Code::AlreadyVoted
        | Code::Blocked
        | Code::AmbiguousEffect
        | Code::NotOffered => StatusCode::CONFLICT,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::InvalidAnswer | Code::InvalidParams | Code::InvalidWorkflow => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        Code::Unreachable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Unconfirmed => StatusCode::GATEWAY_TIMEOUT,
        Code::InvalidConfig | Code::StoreError | Code::IoError => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, axum::Json(wire::Refused { error })).into_response()
}
