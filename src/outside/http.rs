//! HTTP for sources: bounded in time and size, with tokens kept outside the settings, and no redirects.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::token::Token;
use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, digest, text};
use crate::net;

const TIMEOUT: Duration = Duration::from_secs(30);
const WORK_TIMEOUT: Duration = Duration::from_secs(600);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
pub const REPLY_BYTES: usize = 64 << 20;
pub const OVERSIZED: &str = "its reply is larger than";
const MOST_PAGE_TOKENS: usize = 10_000;

pub type Query<'a> = &'a [(&'a str, &'a str)];

pub struct Http {
    /// The source's name, for messages.
    pub name: String,
    base: Url,
    pub(super) token: Option<Token>,
    timeout: Option<Duration>,
    /// Where the token goes, if not in `Authorization: Bearer`.
    pub token_header: Option<String>,
    /// Its server applies nothing that it answers with 429, so such a request is sent again.
    pub waits_when_limited: bool,
    client: OnceLock<Result<Client>>,
}

pub struct Reply {
    pub(super) source: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

struct Failure {
    refusal: Refusal,
    may_have_arrived: bool,
}

/// The request was never sent.
impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self {
            refusal,
            may_have_arrived: false,
        }
    }
}

impl Http {
    pub fn new(spec: &SourceSpec) -> Self {
        Self {
            name: spec.name.clone(),
            base: spec.url.clone(),
            token: spec
                .token
                .as_ref()
                .map(|place| Token::new(&spec.name, place)),
            timeout: spec.timeout,
            token_header: None,
            waits_when_limited: false,
            client: OnceLock::new(),
        }
    }

    /// Each part of `path` is percent-encoded, so an id stays one segment. It has no time limit
    /// and no token until it is sent.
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
        Ok(client.clone()?.request(method, url))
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
        sent.map(|(response, _)| response)
            .map_err(|failure| failure.refusal)
    }

    /// Reads the address that a reply points to. The token is not sent there, and no message names the
    /// address, which may itself be a key.
    pub async fn follow_without_token(&self, redirect: &Reply) -> Result<Reply> {
        let location = redirect
            .header("location")
            .and_then(|location| Url::parse(location).ok());
        let Some(url) =
            location.filter(|url| url.scheme() == "https" || url.scheme() == self.base.scheme())
        else {
            return Err(redirect.refusal("it points to no safe address"));
        };
        let response = net::client(&url)?.get(url).timeout(TIMEOUT).send().await;
        let response = response.map_err(|error| self.failure(error).refusal)?;
        self.whole(response, "")
            .await
            .map_err(|failure| failure.refusal)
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

    /// Empty if the source has none.
    pub async fn token(&self) -> Result<String> {
        match &self.token {
            Some(token) => token.get(&self.name).await,
            None => Ok(String::new()),
        }
    }

    /// Makes the next request ask for a new one, if it is the kind that is asked for.
    pub async fn forget_token(&self, refused: &str) {
        if let Some(token) = &self.token {
            token.forget(refused).await;
        }
    }

    /// Returns the token that was sent too. If that is refused and a new one is to be had, the request
    /// goes once more, which is safe since a refused one did nothing.
    async fn send(&self, request: RequestBuilder) -> Result<(Response, String), Failure> {
        let is_issued = matches!(self.token, Some(Token::Issued(..)));
        let again = is_issued.then(|| request.try_clone()).flatten();
        let token = self.token().await?;
        let response = self.send_with(request, &token).await?;
        if let (401 | 403, Some(again)) = (response.status().as_u16(), again) {
            self.forget_token(&token).await;
            let renewed = self.token().await?;
            if renewed != token {
                return Ok((self.send_with(again, &renewed).await?, renewed));
            }
        }
        Ok((response, token))
    }

    async fn send_with(
        &self,
        mut request: RequestBuilder,
        token: &str,
    ) -> Result<Response, Failure> {
        if let Some(header) = &self.token_header
            && !token.is_empty()
        {
            let value = HeaderValue::from_str(token).map(|mut value| {
                value.set_sensitive(true);
                value
            });
            request = request.header(header, value.unwrap_or(HeaderValue::from_static("")));
        } else if !token.is_empty() {
            request = request.bearer_auth(token);
        }
        self.send_patiently(request)
            .await
            .map_err(|error| self.failure(error))
    }

    fn failure(&self, error: reqwest::Error) -> Failure {
        Failure {
            may_have_arrived: !error.is_connect() && !error.is_builder(),
            refusal: self.unreachable(&net::cause(error)),
        }
    }

    async fn send_patiently(&self, mut request: RequestBuilder) -> reqwest::Result<Response> {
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
        let (client, request) = request.build_split();
        let mut request = request.map_err(|error| self.failure(error))?;
        request
            .timeout_mut()
            .get_or_insert(self.timeout.unwrap_or(TIMEOUT));
        let (response, token) = self
            .send(RequestBuilder::from_parts(client, request))
            .await?;
        self.whole(response, &token).await
    }

    async fn whole(&self, mut response: Response, token: &str) -> Result<Reply, Failure> {
        let failed = |error| self.failure(error);
        let oversized = || {
            let limit = text::size(REPLY_BYTES as u64);
            Failure {
                may_have_arrived: true,
                refusal: self.unreachable(&format!("{OVERSIZED} {limit}")),
            }
        };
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
        if !response.status().is_success() && !token.is_empty() {
            body = String::from_utf8_lossy(&body)
                .replace(token, "[token]")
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
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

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
                "Check the source's token, and what it may do.",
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

/// Whether a read failed only because its reply was too large, so that asking for less may work.
pub fn is_oversized(refusal: &Refusal) -> bool {
    refusal.message.contains(OVERSIZED)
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
