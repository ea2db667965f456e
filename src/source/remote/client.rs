//! Sends requests to a holdpoint server, and passes on its refusals unchanged.

use std::fmt;
use std::time::Duration;

use axum::body::Bytes;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{self, Refused};
use crate::config::SourceSpec;
use crate::model::{Actor, Code, Refusal, Result, Who};
use crate::net;
use crate::outside::http::{Http, Reply, unconfirmed};
use crate::store::new_id;

/// The waits before an unconfirmed write is sent again. Together they let a server restart.
pub const RESEND_DELAYS_MS: [u64; 6] = [100, 400, 1_000, 1_500, 3_000, 4_000];
/// How long a body may send nothing. A server's streams send a keep-alive three times as often.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
/// How much of an error's body is read when a stream or download is refused.
const REFUSAL_BYTES: usize = 64 << 10;

pub struct Client {
    http: Http,
    /// The percent-encoded name of the assistant that is calling, if one is.
    assistant: Option<String>,
}

impl Client {
    pub fn new(spec: &SourceSpec, who: &Who) -> Self {
        let name = who.assistant.as_deref().unwrap_or_default();
        let name = utf8_percent_encode(name, NON_ALPHANUMERIC).to_string();
        let mut http = Http::new(spec);
        http.waits_when_limited = true;
        Self {
            http,
            assistant: (who.actor != Actor::Person).then_some(name),
        }
    }

    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let mut request = self.http.request(method, path)?;
        request = request.header(wire::SHORT_PAGES, "true");
        if let Some(name) = &self.assistant {
            request = request.header(wire::ASSISTANT, name);
        }
        Ok(request)
    }

    /// Sends a request that does no harm if it is lost or repeated.
    pub async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        accepted(self.exchange(request).await?)
    }

    /// Like [`Client::send`], but a refusal comes back as a reply.
    pub async fn exchange(&self, request: RequestBuilder) -> Result<Reply> {
        self.http.read(request).await
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T> {
        let request = self.request(Method::GET, path)?.query(query);
        self.send(request).await?.json()
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.post_with_headers(path, &[], body).await
    }

    /// Sends a write, and sends it again while it is unconfirmed. Every try has the same
    /// `Idempotency-Key`, so the server applies the write once however often it arrives.
    pub async fn post_with_headers<T: DeserializeOwned>(
        &self,
        path: &[&str],
        headers: &[(&str, &str)],
        body: &impl Serialize,
    ) -> Result<T> {
        let key = new_id()? + &new_id()?;
        let send = async || {
            let mut request = self.request(Method::POST, path)?;
            request = request.query(&wire::WriteQuery { detach: Some(true) });
            for (name, value) in headers {
                request = request.header(*name, *value);
            }
            request = request.header(wire::IDEMPOTENCY_KEY, &key).json(body);
            self.http.write(request).await
        };

        let mut first_failure = match send().await.and_then(first_outcome) {
            Err(refusal) if refusal.code == Code::Unconfirmed => refusal,
            settled => return settled,
        };
        for delay in RESEND_DELAYS_MS {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            match send().await.and_then(resent_outcome) {
                Err(refusal) if leaves_unconfirmed(&refusal) => {}
                settled => return settled,
            }
        }
        first_failure.hint =
            "It may have been applied. Look at the run before you repeat it.".into();
        Err(first_failure)
    }

    /// Returns a successful response whose body has yet to be read, with [`next_bytes`].
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let mut response = self.http.open(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        while let Ok(Some(bytes)) = next_bytes(&mut response).await
            && body.len() < REFUSAL_BYTES
        {
            body.extend(bytes);
        }
        match serde_json::from_slice::<Refused>(&body) {
            Ok(refused) => Err(refused.error),
            Err(_) => Err(self.unreachable(format_args!("it answered {status}"))),
        }
    }

    pub fn unreachable(&self, cause: impl fmt::Display) -> Refusal {
        self.http.unreachable(&cause.to_string())
    }
}

fn first_outcome<T: DeserializeOwned>(reply: Reply) -> Result<T> {
    accepted(reply)?.confirmed()
}

/// The reply, unless it is the server's refusal.
pub fn accepted(reply: Reply) -> Result<Reply> {
    match refusal_in(&reply) {
        Some(refusal) => Err(refusal),
        None => Ok(reply),
    }
}

fn resent_outcome<T: DeserializeOwned>(reply: Reply) -> Result<T> {
    // The server checks the token before it looks for an earlier try, which may have been applied.
    if reply.status == StatusCode::UNAUTHORIZED
        && let Some(refusal) = refusal_in(&reply)
    {
        return Err(unconfirmed(&refusal.message));
    }
    first_outcome(reply)
}

/// Whether this refusal of a later try says nothing about what became of the first.
fn leaves_unconfirmed(refusal: &Refusal) -> bool {
    matches!(
        refusal.code,
        Code::Unconfirmed | Code::Unreachable | Code::StoreError
    )
}

/// The server's own refusal. `None` for a success, or for an error page from something else.
fn refusal_in(reply: &Reply) -> Option<Refusal> {
    if reply.status.is_success() {
        return None;
    }
    let refused: Refused = serde_json::from_slice(&reply.body).ok()?;
    Some(refused.error)
}

/// Why a response's body could not be read to its end.
#[derive(Debug)]
pub enum BodyError {
    Silent,
    /// Holds the connection's own account of it, from [`net::cause`].
    Connection(String),
    EventTooLarge,
}

impl fmt::Display for BodyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Silent => "it fell silent",
            Self::Connection(cause) => cause,
            Self::EventTooLarge => "it sent an event larger than 64 MiB",
        })
    }
}

impl std::error::Error for BodyError {}

/// The next piece of the body, or `None` at its end.
pub async fn next_bytes(response: &mut Response) -> Result<Option<Bytes>, BodyError> {
    match tokio::time::timeout(LONGEST_SILENCE, response.chunk()).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(error)) => Err(BodyError::Connection(net::cause(error))),
        Err(_) => Err(BodyError::Silent),
    }
}
