//! What a handler can take: a query, a JSON body or a file.

use axum::body::Body;
use axum::http::header::CONTENT_LENGTH;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::body::{LimitedBody, Turn, unreadable};
use super::call::Call;
use super::idempotency::RequestId;
use super::openapi;
use crate::model::{Refusal, Result, limits};
use crate::source::wire;

/// The second argument of a handler.
pub trait Input: Sized + Send + 'static {
    fn read(call: &Call, body: Body) -> impl Future<Output = Result<Self>> + Send;

    /// Adds itself to an OpenAPI operation.
    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value);
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Query<T> {
    async fn read(call: &Call, _: Body) -> Result<Self> {
        parse_query(call).map(Self)
    }

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value) {
        openapi::add_query_parameters(operation, T::json_schema(schemas).as_value());
    }
}

/// The JSON body of a write, with the options that every write takes.
pub struct JsonBody<T> {
    pub body: T,
    pub options: WriteOptions,
}

pub struct WriteOptions {
    /// Reply at once, without waiting for the run to stop.
    pub detach: bool,
    /// Present if the request has an `Idempotency-Key`.
    pub request_id: Option<RequestId>,
    pub turn: Turn,
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for JsonBody<T> {
    async fn read(call: &Call, body: Body) -> Result<Self> {
        let query: wire::WriteQuery = parse_query(call)?;
        let (bytes, turn) = call.server.intake.json(body, declared_length(call)).await?;
        let text = object_text(&bytes)?;
        let body = serde_json::from_str(text).map_err(invalid_json)?;
        let options = WriteOptions {
            detach: query.detach.unwrap_or(false),
            request_id: request_id(call, text)?,
            turn,
        };
        Ok(Self { body, options })
    }

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value) {
        Query::<wire::WriteQuery>::describe(schemas, operation);
        let meaning = "A request that is repeated with the same key applies once.";
        openapi::add_header(operation, "Idempotency-Key", meaning);
        let schema = schemas.subschema_for::<T>();
        operation["requestBody"] = json!({"content": {"application/json": {"schema": schema}}});
    }
}

/// A body of any bytes, saved to a temporary file in the store.
pub struct Upload(pub NamedTempFile);

impl Input for Upload {
    async fn read(call: &Call, body: Body) -> Result<Self> {
        let body = LimitedBody::of_upload(body, declared_length(call))?;
        let _admitted = call.server.intake.admit_upload()?;
        let begin = call
            .source
            .run_blocking(|engine, _| engine.store.begin_upload());
        let (file, path) = begin.await?.into_parts();
        let mut file = tokio::fs::File::from_std(file);
        body.copy_to(&mut file).await?;
        Ok(Self(NamedTempFile::from_parts(file.into_std().await, path)))
    }

    fn describe(_: &mut SchemaGenerator, operation: &mut Value) {
        operation["requestBody"] =
            json!({"required": true, "content": {"application/octet-stream": {}}});
    }
}

fn parse_query<T: DeserializeOwned>(call: &Call) -> Result<T> {
    match axum::extract::Query::try_from_uri(&call.head.uri) {
        Ok(query) => Ok(query.0),
        Err(error) => Err(unreadable("query", error)),
    }
}

/// The body as the text of a JSON object. An empty body stands for `{}`.
fn object_text(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes).map_err(|error| unreadable("body", error))?;
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok("{}");
    }
    // Serde would otherwise fill a struct from an array.
    if !text.starts_with('{') {
        return Err(unreadable("body", "it must be a JSON object"));
    }
    Ok(text)
}

fn invalid_json(error: serde_json::Error) -> Refusal {
    // serde_json has no kind of error for this, so its message is the only sign.
    if error.to_string().starts_with("recursion limit") {
        return limits::too_large("the request", "64 levels of nesting");
    }
    unreadable("body", error)
}

fn request_id(call: &Call, body: &str) -> Result<Option<RequestId>> {
    let Some(key) = call.header(wire::IDEMPOTENCY_KEY) else {
        return Ok(None);
    };
    // Most likely an unset variable, which would make different requests look like one.
    if key.is_empty() {
        return Err(unreadable("Idempotency-Key", "it is empty"));
    }
    Ok(Some(RequestId::new(call, &key, body)))
}

fn declared_length(call: &Call) -> Option<u64> {
    call.header(CONTENT_LENGTH.as_str())?.parse().ok()
}
