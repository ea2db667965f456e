//! HTTP for sources: bounded in time and size, with tokens kept outside the settings, and no redirects.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::{SourceSpec, TokenPlace};
use crate::model::{Code, Refusal, Result, digest, text};
use crate::net;

const TIMEOUT: Duration = Duration::from_secs(30);
const WORK_TIMEOUT: Duration = Duration::from_secs(600);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
pub const REPLY_BYTES: usize = 64 << 20;
const MOST_PAGE_TOKENS: usize = 10_000;

pub type Query<'a> = &'a [(&'a str, &'a str)];

pub struct Http {
    /// The source's name, for messages.
    pub name: String,
    base: Url,
    token: Option<TokenPlace>,
    timeout: Option<Duration>,
    /// Where the token goes, if not in `Authorization: Bearer`.
    pub token_header: Option<String>,
    /// Its server applies nothing that it answers with 429, so such a request is sent again.
    pub waits_when_limited: bool,
    client: OnceLock<Result<Client>>,
}

pub struct Reply {
    source: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

struct Failure {
    refusal: Refusal,
    may_have_arrived: bool,
}

impl Http {
    pub fn new(spec: &SourceSpec) -> Self {
        Self {
            name: spec.name.clone(),
            base: spec.url.clone(),
            token: spec.token.clone(),
            timeout: spec.timeout,
            token_header: None,
            waits_when_limited: false,
            client: OnceLock::new(),
        }
    }

    /// Each part of `path` is percent-encoded, so an id stays one segment. It has no time limit
    /// until it is sent.
    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        if let Some(dots) = path.iter().find(|part| matches!(**part, "" | "." | "..")) {
            return Err(Refusal::new(
                Code::NotFound,
                format!("`{dots}` is not an id that {} can look up", self.name),
                "Check the id.",
            ));
        }
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let client = self.client.get_or_init(|| net::client(&self.base));
        let request = client.clone()?.request(method, url);
        let Some(place) = &self.token else {
            return Ok(request);
        };
        let header = self.token_header.as_deref().unwrap_or("authorization");
        Ok(request.header(header, self.token_value(place)?))
    }

    pub async fn get(&self, path: &[&str], query: Query<'_>) -> Result<Reply> {
        let request = self.request(Method::GET, path)?;
        self.read(request.query(query)).await
    }

    /// A POST that changes something. See [`Http::write`].
    pub async fn post(&self, path: &[&str], body: &Value) -> Result<Reply> {
        let request = self.request(Method::POST, path)?;
        self.write(request.json(body)).await
    }

    /// For a request that changes nothing. Any failure is `UNREACHABLE`; any status is a reply.
    pub async fn read(&self, request: RequestBuilder) -> Result<Reply> {
        let reply = self.exchange(request).await;
        reply.map_err(|failure| failure.refusal)
    }

    /// For a request that changes something. Once it may have left, a failure is `UNCONFIRMED`.
    pub async fn write(&self, request: RequestBuilder) -> Result<Reply> {
        match self.exchange(request).await {
            Ok(reply) => Ok(reply),
            Err(failure) if failure.may_have_arrived => Err(unconfirmed(&failure.refusal.message)),
            Err(failure) => Err(failure.refusal),
        }
    }

    /// Gives a long time limit, for an engine that replies only once it has done the work.
    pub fn with_long_timeout(&self, request: RequestBuilder) -> RequestBuilder {
        request.timeout(self.timeout.unwrap_or(WORK_TIMEOUT))
    }

    /// For a reply that the caller reads as it comes. Only the wait for its headers is bounded
    /// here.
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let sent = tokio::time::timeout(self.timeout.unwrap_or(TIMEOUT), self.send(request))
            .await
            .map_err(|_| self.unreachable("it did not answer in time"))?;
        sent.map_err(|error| self.unreachable(&net::cause(error)))
    }

    pub fn unreachable(&self, cause: &str) -> Refusal {
        let base = &self.base;
        let hint = match net::proxy(base) {
            Some(proxy) => format!(
                "Check the proxy {proxy}, which a *_PROXY variable names, and then {base}. \
                 NO_PROXY exempts a host."
            ),
            None => {
                format!(
                    "Check that it is running at {base}; `holdpoint sources` tests each source."
                )
            }
        };
        Refusal::new(
            Code::Unreachable,
            format!("cannot reach {}: {cause}", self.name),
            hint,
        )
    }

    /// Empty if there is none.
    fn token(&self) -> String {
        self.token
            .as_ref()
            .map(TokenPlace::read)
            .unwrap_or_default()
    }

    fn token_value(&self, place: &TokenPlace) -> Result<HeaderValue> {
        let token = self.token();
        let text = match self.token_header {
            Some(_) => token.clone(),
            None => format!("Bearer {token}"),
        };
        if !token.is_empty()
            && let Ok(mut value) = HeaderValue::from_str(&text)
        {
            value.set_sensitive(true);
            return Ok(value);
        }
        let (place, hint) = match place {
            TokenPlace::Variable(variable) => (
                format!("${variable}, which is unset"),
                format!(
                    "Set {variable} and try again. \
                     An assistant may pass it to `holdpoint mcp` only if that server's settings name it: \
                     `env_vars` in Codex, `env` in Gemini CLI."
                ),
            ),
            TokenPlace::File(path) => (
                format!("{}, which is missing, unreadable", path.display()),
                "Put the token in that file, and nothing else.".into(),
            ),
        };
        let message = format!(
            "{} needs a token in {place} or not one line of text",
            self.name
        );
        Err(Refusal::new(Code::NotAllowed, message, hint))
    }

    async fn send(&self, mut request: RequestBuilder) -> reqwest::Result<Response> {
        let mut patience = self.timeout.unwrap_or(TIMEOUT);
        loop {
            let again = self
                .waits_when_limited
                .then(|| request.try_clone())
                .flatten();
            let response = request.send().await?;
            let is_limited = response.status() == StatusCode::TOO_MANY_REQUESTS;
            let wait = net::retry_after(response.headers()).map(|wait| wait.max(SHORTEST_WAIT));
            let (Some(again), Some(wait)) =
                (again, wait.filter(|wait| is_limited && *wait < patience))
            else {
                return Ok(response);
            };
            patience -= wait;
            tokio::time::sleep(wait).await;
            request = again;
        }
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        let failed = |error: reqwest::Error| Failure {
            may_have_arrived: !error.is_connect() && !error.is_builder(),
            refusal: self.unreachable(&net::cause(error)),
        };
        let oversized = || {
            let limit = text::size(REPLY_BYTES as u64);
            Failure {
                may_have_arrived: true,
                refusal: self.unreachable(&format!("its reply is larger than {limit}")),
            }
        };
        let (client, request) = request.build_split();
        let mut request = request.map_err(failed)?;
        request
            .timeout_mut()
            .get_or_insert(self.timeout.unwrap_or(TIMEOUT));
        let mut response = self
            .send(RequestBuilder::from_parts(client, request))
            .await
            .map_err(failed)?;
        if response.content_length() > Some(REPLY_BYTES as u64) {
            return Err(oversized());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > REPLY_BYTES {
                return Err(oversized());
            }
            body.extend_from_slice(&chunk);
        }
        // An error page is shown to the user, and some repeat the request's headers.
        let token = self.token();
        if !response.status().is_success() && !token.is_empty() {
            body = String::from_utf8_lossy(&body)
                .replace(&token, "[token]")
                .into_bytes();
        }
        Ok(Reply {
            source: self.name.clone(),
            status: response.status(),
            headers: response.headers().clone(),
            body,
        })
    }
}

impl Reply {
    /// The body of a successful reply.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.refusal(&String::from_utf8_lossy(&self.body)));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            let message = format!(
                "{} sent a reply that holdpoint cannot read: {}",
                self.source,
                text::truncate(&error.to_string(), 200)
            );
            Refusal::new(
                Code::Unreachable,
                message,
                "Check that its kind and address are right.",
            )
        })
    }

    /// The body of a successful reply to a write. After a server error, or a body that cannot be
    /// read, nobody knows whether the write was applied.
    pub fn confirmed<T: DeserializeOwned>(&self) -> Result<T> {
        let in_doubt = self.status.is_success() || self.status.is_server_error();
        match self.json() {
            Err(refusal) if in_doubt => Err(unconfirmed(&refusal.message)),
            result => result,
        }
    }

    /// The body of an error reply, or null if it is not JSON.
    pub fn error_body(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The usual meaning of an error status. `said` is the engine's own message.
    pub fn refusal(&self, said: &str) -> Refusal {
        let (code, hint) = match self.status.as_u16() {
            300..=399 => (
                Code::Unreachable,
                "holdpoint follows no redirect, so that a token stays with its host. Use the final address.",
            ),
            401 | 403 => (
                Code::NotAllowed,
                "Check the token that `token_env` names, and what it may do.",
            ),
            404 => (Code::NotFound, "Check the id, and the source's address."),
            413 => (Code::TooLarge, "Send less."),
            429 => (
                Code::Unreachable,
                "It is busy and did nothing. Try again shortly.",
            ),
            _ => (Code::Unreachable, "Try again, or look at the engine's log."),
        };
        let said = text::truncate(said.trim(), 300);
        let message = format!("{} answered {}: {said}", self.source, self.status);
        Refusal::new(code, message, hint)
    }
}

/// The page tokens used so far, to stop on a server whose pages go round or never end.
#[derive(Default)]
pub struct PageTokens(HashSet<String>);

impl PageTokens {
    pub fn check(&mut self, http: &Http, token: &str) -> Result<()> {
        if self.0.len() < MOST_PAGE_TOKENS && self.0.insert(digest(token)) {
            return Ok(());
        }
        Err(http.unreachable("its pages do not end"))
    }
}

/// Turns `NOT_FOUND` into `None`.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(refusal) if refusal.code == Code::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn unconfirmed(cause: &str) -> Refusal {
    let hint =
        "It may have been applied, and was not sent again. Look at the run before you repeat it.";
    Refusal::new(
        Code::Unconfirmed,
        format!("the request was sent but not confirmed: {cause}"),
        hint,
    )
}
