//! One streamed request to a model's server, with its retries.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Response, Url};
use serde_json::{Value, json};
use sse_stream::SseByteStream;
use tokio::time::{sleep, timeout};

use super::reply::{self, Fault, Reply, Wire};
use super::secret::Secret;
use super::{Outcome, Profile, Provider, Transcript};
use crate::model::{ChunkKind, Time, text, time};
use crate::net;

const ANTHROPIC_VERSION: &str = "2026-10-21";
pub const STREAM_BYTES: usize = 64 << 20;
const ERROR_BYTES: usize = 64 << 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);

pub struct Endpoint<'a> {
    profile: &'a Profile,
    url: Url,
    key: Option<Secret>,
}

impl<'a> Endpoint<'a> {
    pub fn of(profile: &'a Profile) -> Outcome<Self> {
        if profile
            .model
            .as_ref()
            .is_none_or(|model| model.trim().is_empty())
        {
            return Err("it names no `model`".into());
        }
        Ok(Self {
            profile,
            url: address(profile)?,
            key: profile.key()?,
        })
    }

    /// No retry starts after `deadline`.
    pub async fn ask<W: Wire>(
        &self,
        mut body: Value,
        deadline: Time,
        transcript: &Transcript,
    ) -> Outcome<Reply> {
        let client = net::client(&self.url).map_err(|refusal| refusal.message)?;
        for (field, value) in &self.profile.extra {
            body[field] = json!(value);
        }
        let (most, mut retries) = (self.profile.max_retries, 0);
        loop {
            transcript.next_request();
            let (fault, asked_wait) = match self.send(&client, &body).await {
                Ok(response) if response.status().is_success() => {
                    match self.read::<W>(response, transcript).await {
                        Ok(reply) => return Ok(reply),
                        Err(fault) => (fault, None),
                    }
                }
                Ok(response) => {
                    let wait = retry_after(response.headers());
                    (self.refused(response).await, wait)
                }
                Err(fault) => (fault, None),
            };
            let why = self
                .key
                .as_ref()
                .map_or_else(|| fault.why.clone(), |key| key.mask(&fault.why));
            let why = text::cut(text::head(why.trim(), 4_000), 400).into_owned();
            let wait = asked_wait.unwrap_or_else(|| backoff(retries));
            let rounded = time::exact(Duration::from_millis(
                u64::try_from(wait.as_millis()).unwrap_or(u64::MAX),
            ));
            match () {
                () if !fault.retry || most == 0 => return Err(why),
                () if retries == most => return Err(format!("{why} (tried {} times)", most + 1)),
                () if Time::now().plus(wait) >= deadline => {
                    return Err(format!(
                        "{why} (there is no time to wait {rounded} and try again)"
                    ));
                }
                () => retries += 1,
            }
            transcript.passage(
                ChunkKind::Notice,
                &format!("Retry {retries} of {most} in {rounded}: {why}"),
            );
            sleep(wait).await;
        }
    }

    async fn send(&self, client: &Client, body: &Value) -> Result<Response, Fault> {
        let mut request = client
            .post(self.url.clone())
            .header("accept", "text/event-stream")
            .json(body);
        let anthropic = self.profile.provider == Provider::Anthropic;
        if anthropic {
            request = request.header("anthropic-version", ANTHROPIC_VERSION);
        }
        request = match &self.key {
            Some(key) if anthropic => request.header("x-api-key", key.reveal()),
            Some(key) => request.bearer_auth(key.reveal()),
            None => request,
        };
        let sent = timeout(self.profile.stall_timeout, request.send())
            .await
            .map_err(|_| self.stalled())?;
        let host = self.url.origin().ascii_serialization();
        sent.map_err(|error| Fault::passing(format!("cannot reach {host}: {}", net::cause(error))))
    }

    async fn read<W: Wire>(
        &self,
        response: Response,
        transcript: &Transcript,
    ) -> Result<Reply, Fault> {
        let kind = response
            .headers()
            .get("content-type")
            .and_then(|kind| kind.to_str().ok())
            .unwrap_or_default();
        if kind.contains("html") || kind.starts_with("application/json") {
            return Err(Fault::lasting(format!(
                "the server sent {kind}, not a stream of events; check `base_url`"
            )));
        }
        // Bytes are timed and counted, not events: a comment is a sign of life, and one event may never end.
        let bytes = stream::try_unfold((response, 0), |(mut response, size)| async move {
            let chunk = timeout(self.profile.stall_timeout, response.chunk())
                .await
                .map_err(|_| self.stalled())?;
            match chunk.map_err(|error| {
                Fault::passing(format!("the stream was cut short: {}", net::cause(error)))
            })? {
                Some(chunk) if size + chunk.len() > STREAM_BYTES => {
                    Err(Fault::lasting("its reply is past 64 MiB"))
                }
                Some(chunk) => Ok(Some((chunk.clone(), (response, size + chunk.len())))),
                None => Ok(None),
            }
        });
        let mut events = std::pin::pin!(SseByteStream::new(bytes));
        let mut wire = W::default();
        while let Some(event) = events.next().await {
            let Some(mut data) = event
                .map_err(stream_fault)?
                .data
                .filter(|data| !data.trim().is_empty())
            else {
                continue;
            };
            if let Some(key) = &self.key {
                data = key.mask_in_reply(data);
            }
            let last = wire.read(&data, transcript)?;
            transcript.count(self.profile.usage(wire.tokens()));
            if last {
                let reply = Some(wire.reply()).filter(|reply| reply.stop.is_some());
                return reply.ok_or_else(|| {
                    Fault::passing("the stream was cut short: it gave no stop reason")
                });
            }
        }
        Err(Fault::passing("the stream was cut short"))
    }

    async fn refused(&self, mut response: Response) -> Fault {
        let (status, mut body) = (response.status(), Vec::new());
        while body.len() < ERROR_BYTES
            && let Ok(Ok(Some(chunk))) = timeout(self.profile.stall_timeout, response.chunk()).await
        {
            body.extend(chunk);
        }
        let parsed: Option<Value> = serde_json::from_slice(&body).ok();
        let said = parsed.as_ref().map_or_else(
            || String::from_utf8_lossy(&body).into_owned(),
            reply::error_message,
        );
        let said = if status.is_redirection() {
            "a redirect is not followed; check `base_url`"
        } else {
            said.trim()
        };
        let retry = match response
            .headers()
            .get("x-should-retry")
            .map(HeaderValue::as_bytes)
        {
            Some(advice) => advice == b"true",
            None if parsed.is_some_and(|body| body["error"]["type"] == "insufficient_quota") => {
                false
            }
            None => matches!(status.as_u16(), 408 | 409 | 429 | 500..),
        };
        let why = format!("the server answered {}: {said}", status.as_u16());
        Fault {
            why: why.trim_end_matches([':', ' ']).into(),
            retry,
        }
    }

    fn stalled(&self) -> Fault {
        Fault::lasting(stalled(self.profile))
    }
}

pub fn stalled(profile: &Profile) -> String {
    format!(
        "it stalled: nothing came within its `stall_timeout` of {}",
        time::exact(profile.stall_timeout)
    )
}

fn stream_fault(error: sse_stream::Error) -> Fault {
    match error {
        sse_stream::Error::Body(inner) => inner
            .downcast()
            .map_or_else(|other| Fault::passing(other.to_string()), |fault| *fault),
        other => Fault::passing(format!("the stream cannot be read: {other}")),
    }
}

/// `base_url` may stop before `/v1`, after it, or be the whole address.
fn address(profile: &Profile) -> Outcome<Url> {
    let (usual, route) = match profile.provider {
        Provider::Anthropic => ("https://api.anthropic.com", "/messages"),
        _ => ("https://api.openai.com", "/chat/completions"),
    };
    let url = Url::parse(profile.base_url.as_deref().unwrap_or(usual)).ok();
    let mut url = url
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("`base_url` must be a URL that starts with http:// or https://")?;
    if url.password().is_some() || !url.username().is_empty() {
        return Err("`base_url` must hold no secret; name a variable with `api_key_env`".into());
    }
    let base = url
        .path()
        .trim_end_matches('/')
        .trim_end_matches(route)
        .to_owned();
    let versioned =
        base.ends_with("/v1") || (profile.provider == Provider::Openai && !base.is_empty());
    url.set_path(&format!(
        "{base}{}{route}",
        if versioned { "" } else { "/v1" }
    ));
    Ok(url)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str, unit: f64| {
        Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? * unit).ok()
    };
    header("retry-after-ms")
        .and_then(|millis| seconds(millis, 0.001))
        .or_else(|| {
            let after = header("retry-after")?;
            seconds(after, 1.0).or_else(|| Some(after.parse::<Time>().ok()?.since(Time::now())))
        })
}

/// Doubles up to 8 s, less up to a quarter so that runs which failed together do not return together.
fn backoff(retries: usize) -> Duration {
    let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 4.0;
    (FIRST_BACKOFF * (1 << retries.min(4))).mul_f64(1.0 - jitter)
}
