//! What a handler can take: a query, a JSON body or a file, each bounded in size and time.

use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_LENGTH;
use futures_util::StreamExt;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::openapi;
use super::route::Call;
use crate::model::{Code, Refusal, Result, digest, limits, text};
use crate::source::wire;

/// The largest value, and room for what goes with it.
const JSON_BYTES: u64 = limits::VALUE_BYTES as u64 + (1 << 20);
const JSON_TIME: Duration = Duration::from_secs(30);
const UPLOAD_TIME: Duration = Duration::from_secs(900);

pub trait Input: Sized + Send + 'static {
    fn read(call: &Call, body: Body) -> impl Future<Output = Result<Self>> + Send;

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value);
}

pub struct Query<T>(pub T);

/// A write's JSON body.
pub struct Posted<T> {
    pub body: T,
    pub terms: Terms,
}

/// What every write may say about how it is to be handled.
pub struct Terms {
    pub detach: bool,
    /// A digest of the token and its `Idempotency-Key`.
    pub key: Option<String>,
    /// A digest of the path and body.
    pub content: String,
}

pub struct Upload(pub NamedTempFile);

fn unreadable(part: &str, error: impl std::fmt::Display) -> Refusal {
    let message = format!(
        "cannot read the request's {part}: {}",
        text::cut(&error.to_string(), 300)
    );
    Refusal::new(
        Code::InvalidParams,
        message,
        "Nothing was recorded. GET /openapi.json describes each route.",
    )
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Query<T> {
    async fn read(call: &Call, _: Body) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&call.head.uri);
        query
            .map(|query| Self(query.0))
            .map_err(|error| unreadable("query", error))
    }

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value) {
        let whole = T::json_schema(schemas).to_value();
        for (name, schema) in whole["properties"].as_object().into_iter().flatten() {
            let required = whole["required"]
                .as_array()
                .is_some_and(|names| names.contains(&json!(name)));
            openapi::add_parameter(
                operation,
                json!({"name": name, "in": "query", "required": required, "schema": schema}),
            );
        }
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Posted<T> {
    async fn read(call: &Call, body: Body) -> Result<Self> {
        let Query(wire::WriteQuery { detach }) = Query::read(call, Body::empty()).await?;
        let mut bytes = Vec::new();
        receive(call, body, &mut bytes, JSON_BYTES, JSON_TIME).await?;
        let text = str::from_utf8(&bytes).map_err(|error| unreadable("body", error))?;
        let text = Some(text.trim_start_matches('\u{feff}').trim())
            .filter(|text| !text.is_empty())
            .unwrap_or("{}");
        // Serde would otherwise fill a struct from an array.
        if !text.starts_with('{') {
            return Err(unreadable("body", "it must be a JSON object"));
        }
        let body = serde_json::from_str(text).map_err(|error| match error.to_string() {
            why if why.starts_with("recursion limit") => {
                limits::too_large("the request", "64 levels of nesting")
            }
            why => unreadable("body", why),
        })?;
        let key = match call.header(wire::IDEMPOTENCY_KEY) {
            // Most likely an unset variable, which would make different requests look like one.
            Some(key) if key.is_empty() => {
                return Err(unreadable("Idempotency-Key", "it is empty"));
            }
            key => {
                key.map(|key| digest(format!("{} {key}", call.caller.token_id))[..32].to_owned())
            }
        };
        let content = digest(format!("{} {text}", call.head.uri.path()))[..16].to_owned();
        Ok(Self {
            body,
            terms: Terms {
                detach: detach.unwrap_or(false),
                key,
                content,
            },
        })
    }

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value) {
        Query::<wire::WriteQuery>::describe(schemas, operation);
        openapi::add_header(
            operation,
            "Idempotency-Key",
            "A request that is repeated with the same key applies once.",
        );
        operation["requestBody"] =
            json!({"content": {"application/json": {"schema": schemas.subschema_for::<T>()}}});
    }
}

impl Input for Upload {
    async fn read(call: &Call, body: Body) -> Result<Self> {
        let (file, path) = call
            .source
            .blocking(|engine, _| engine.store.begin_upload())
            .await?
            .into_parts();
        let mut file = tokio::fs::File::from_std(file);
        receive(call, body, &mut file, limits::ARTIFACT_BYTES, UPLOAD_TIME).await?;
        Ok(Self(NamedTempFile::from_parts(file.into_std().await, path)))
    }

    fn describe(_: &mut SchemaGenerator, operation: &mut Value) {
        operation["requestBody"] =
            json!({"required": true, "content": {"application/octet-stream": {}}});
    }
}

async fn receive(
    call: &Call,
    body: Body,
    out: &mut (impl AsyncWrite + Unpin),
    most: u64,
    time: Duration,
) -> Result<()> {
    let too_large = || limits::too_large("the request", &format!("{} MiB", most >> 20));
    if call
        .header(CONTENT_LENGTH.as_str())
        .and_then(|length| length.parse().ok())
        > Some(most)
    {
        return Err(too_large());
    }
    let cannot = |error| Refusal::io("keep the request's body", &error);
    let copy = async {
        let (mut pieces, mut size) = (body.into_data_stream(), 0);
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|error| unreadable("body", error))?;
            size += piece.len() as u64;
            if size > most {
                return Err(too_large());
            }
            out.write_all(&piece).await.map_err(cannot)?;
        }
        out.flush().await.map_err(cannot)
    };
    let late = |_| {
        unreadable(
            "body",
            format_args!("it did not arrive within {} seconds", time.as_secs()),
        )
    };
    tokio::time::timeout(time, copy).await.map_err(late)?
}
