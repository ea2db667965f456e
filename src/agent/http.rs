//! Sends one request to a model's server, and reads its streamed reply.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use hyper::body::Bytes;
use reqwest::header::HeaderMap;
use reqwest::{Client, Response};
use serde_json::Value;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::endpoint::Endpoint;
use super::error::AgentError;
use super::profile::Profile;
use super::reply::Reply;
use super::secret;
use super::transcript::Transcript;
use super::wire::{self, MAX_STREAM_BYTES, RequestError, Stream, WireFormat};
use crate::model::Time;
use crate::net;

const MAX_ERROR_BYTES: usize = 64 << 10;

pub async fn request<W: WireFormat>(
    endpoint: &Endpoint<'_>,
    client: &Client,
    body: &Value,
    transcript: &Transcript,
) -> Result<Reply, RequestError> {
    let profile = endpoint.profile;
    let sending = endpoint.post(client).json(body).send();
    let response = unless_stalled(profile, transcript, sending)
        .await?
        .map_err(|error| {
            let host = endpoint.url.origin().ascii_serialization();
            RequestError::transient(format!("cannot reach {host}: {}", net::cause(error)))
        })?;
    if !response.status().is_success() {
        return Err(status_error(response, profile.stall_timeout()).await);
    }
    check_content_type(response.headers())?;
    read_reply::<W>(endpoint, response, transcript).await
}

/// It is tokens and not bytes that end the longer, first wait. A server may send an empty event at
/// once, and then nothing while the model reasons.
async fn unless_stalled<T>(
    profile: &Profile,
    transcript: &Transcript,
    work: impl Future<Output = T>,
) -> Result<T, RequestError> {
    let stall_timeout = profile.stall_timeout();
    let (limit, error) = match profile.first_token_timeout() {
        Some(limit) if !transcript.reply_has_begun() => (limit, AgentError::NoFirstToken(limit)),
        _ => (stall_timeout, AgentError::Stalled(stall_timeout)),
    };
    let stalled = |_| RequestError::permanent(error.to_string());
    timeout(limit, work).await.map_err(stalled)
}

fn check_content_type(headers: &HeaderMap) -> Result<(), RequestError> {
    let content_type = header(headers, "content-type").unwrap_or_default();
    if content_type.contains("html") || content_type.starts_with("application/json") {
        return Err(RequestError::permanent(format!(
            "the server sent {content_type}, not a stream of events; check `base_url`"
        )));
    }
    Ok(())
}

async fn read_reply<W: WireFormat>(
    endpoint: &Endpoint<'_>,
    response: Response,
    transcript: &Transcript,
) -> Result<Reply, RequestError> {
    let body = LimitedBody {
        response,
        profile: endpoint.profile,
        transcript,
        bytes_read: 0,
    };
    let chunks = stream::try_unfold(body, |mut body| async move {
        let chunk = body.next_chunk().await?;
        Ok::<_, RequestError>(chunk.map(|chunk| (chunk, body)))
    });
    let mut events = std::pin::pin!(SseByteStream::new(chunks));
    let mut format = W::default();
    let mut stream = Stream::Continues;
    while stream != Stream::Ended
        && let Some(event) = events.next().await
    {
        let data = event.map_err(stream_error)?.data.unwrap_or_default();
        if data.trim().is_empty() {
            continue;
        }
        let data = secret::mask_in_reply(data, endpoint.key.as_slice());
        stream = format.read_event(&data, transcript)?;
        transcript.set_request_usage(endpoint.profile.usage(format.tokens()));
    }
    if stream == Stream::Continues {
        return Err(RequestError::transient("the stream was cut short"));
    }
    let reply = format.into_reply();
    if reply.stop_reason.is_none() {
        let message = "the stream was cut short: it gave no stop reason";
        return Err(RequestError::transient(message));
    }
    Ok(reply)
}

/// A response's body, with limits on its size and on how long it may be silent.
///
/// The limits are on bytes and not on events, because a keep-alive comment is not an event, and one
/// event could go on for ever.
struct LimitedBody<'a> {
    response: Response,
    profile: &'a Profile,
    transcript: &'a Transcript,
    bytes_read: usize,
}

impl LimitedBody<'_> {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, RequestError> {
        let received = unless_stalled(self.profile, self.transcript, self.response.chunk()).await?;
        let chunk = received.map_err(|error| {
            RequestError::transient(format!("the stream was cut short: {}", net::cause(error)))
        })?;
        if let Some(chunk) = &chunk {
            self.bytes_read += chunk.len();
        }
        if self.bytes_read > MAX_STREAM_BYTES {
            return Err(RequestError::permanent("its reply is past 64 MiB"));
        }
        Ok(chunk)
    }
}

fn stream_error(error: sse_stream::Error) -> RequestError {
    match error {
        // The parser boxes the errors that `LimitedBody` gives it.
        sse_stream::Error::Body(boxed) => match boxed.downcast::<RequestError>() {
            Ok(ours) => *ours,
            Err(other) => RequestError::transient(other.to_string()),
        },
        other => RequestError::transient(format!("the stream cannot be read: {other}")),
    }
}

/// The error for a response whose status is not a success.
async fn status_error(mut response: Response, stall_timeout: Duration) -> RequestError {
    let retry_after = retry_after(response.headers());
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Ok(Some(chunk))) = timeout(stall_timeout, response.chunk()).await
    {
        body.extend(chunk);
    }
    let json: Option<Value> = serde_json::from_slice(&body).ok();
    let status = response.status();
    let detail = if status.is_redirection() {
        "a redirect is not followed; check `base_url`".into()
    } else if let Some(json) = &json {
        wire::error_message(json)
    } else {
        String::from_utf8_lossy(&body).into_owned()
    };
    let message = format!("the server answered {}: {}", status.as_u16(), detail.trim());
    RequestError {
        message: message.trim_end_matches([':', ' ']).into(),
        retryable: is_retryable(&response, &json.unwrap_or_default()),
        retry_after,
    }
}

fn is_retryable(response: &Response, body: &Value) -> bool {
    if let Some(advice) = response.headers().get("x-should-retry") {
        return advice == "true";
    }
    // This comes as a 429, but waiting will not help.
    if body["error"]["type"] == "insufficient_quota" {
        return false;
    }
    matches!(response.status().as_u16(), 408 | 409 | 429 | 500..)
}

/// How long the server asks us to wait: in milliseconds, in seconds, or until a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    if let Some(millis) = header(headers, "retry-after-ms")
        && let Some(wait) = parse_wait(millis, 0.001)
    {
        return Some(wait);
    }
    let seconds_or_date = header(headers, "retry-after")?;
    if let Some(wait) = parse_wait(seconds_or_date, 1.0) {
        return Some(wait);
    }
    let date: Time = seconds_or_date.parse().ok()?;
    Some(date.since(Time::now()))
}

fn parse_wait(text: &str, seconds_per_unit: f64) -> Option<Duration> {
    let units: f64 = text.trim().parse().ok()?;
    Duration::try_from_secs_f64(units * seconds_per_unit).ok()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
