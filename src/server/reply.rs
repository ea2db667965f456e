//! What a handler can return: JSON, a file, or a refusal.

use std::io::{BufWriter, Seek};

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::{SpooledData, SpooledTempFile};
use tokio::io::AsyncReadExt;
use tokio::sync::OwnedSemaphorePermit;

use crate::model::{Code, Refusal, Result};
use crate::source::{Content, wire};

/// A longer reply waits for its client in a temporary file, so that a slow reader costs no memory.
const MEMORY_BYTES: usize = 128 << 10;
const PIECE_BYTES: usize = 64 << 10;

pub trait Reply: Send + 'static {
    fn send(self) -> impl Future<Output = Result<Response>> + Send;

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value);
}

pub struct Json<T> {
    pub value: T,
    pub headers: HeaderMap,
    /// Held for as long as `value` takes up memory.
    pub turn: Option<OwnedSemaphorePermit>,
}

impl<T> From<T> for Json<T> {
    fn from(value: T) -> Self {
        Self {
            value,
            headers: HeaderMap::new(),
            turn: None,
        }
    }
}

impl<T> Json<T> {
    pub fn with_header(mut self, name: &'static str, value: Option<&str>) -> Self {
        value
            .and_then(|value| HeaderValue::from_str(value).ok())
            .map(|value| self.headers.insert(name, value));
        self
    }
}

impl<T: Serialize + JsonSchema + Send + 'static> Reply for Json<T> {
    async fn send(self) -> Result<Response> {
        let Self {
            value,
            headers,
            turn,
        } = self;
        let spool = move || {
            let mut out = BufWriter::with_capacity(PIECE_BYTES, SpooledTempFile::new(MEMORY_BYTES));
            serde_json::to_writer(&mut out, &value)?;
            drop((value, turn));
            out.into_inner().map_err(std::io::Error::from)
        };
        let spooled = async {
            match tokio::task::spawn_blocking(spool).await??.into_inner() {
                SpooledData::InMemory(bytes) => Ok(Body::from(bytes.into_inner()).into_response()),
                SpooledData::OnDisk(file) => from_file(file),
            }
        };
        // The work may be done, so this must not read as a refusal of it.
        let body = spooled.await.map_err(|error| Refusal {
            code: Code::Unconfirmed,
            ..Refusal::io("write the reply", &error)
        })?;
        Ok(([(header::CONTENT_TYPE, "application/json")], headers, body).into_response())
    }

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value) {
        operation["responses"]["200"]["content"] =
            json!({"application/json": {"schema": schemas.subschema_for::<T>()}});
    }
}

impl Reply for Content {
    async fn send(self) -> Result<Response> {
        let body = match self {
            Self::Bytes(bytes) => Body::from(bytes).into_response(),
            Self::File(path) => std::fs::File::open(path)
                .and_then(from_file)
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

fn from_file(mut file: std::fs::File) -> std::io::Result<Response> {
    let length = file.metadata()?.len();
    file.rewind()?;
    let pieces = stream::try_unfold(tokio::fs::File::from_std(file), async |mut file| {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        file.read_buf(&mut piece)
            .await
            .map(|read| (read > 0).then_some((piece, file)))
    });
    Ok((
        [(header::CONTENT_LENGTH, length)],
        Body::from_stream(pieces),
    )
        .into_response())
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
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, axum::Json(wire::Refused { error })).into_response()
}
