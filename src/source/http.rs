//! HTTP for sources: bounded in time and size, with tokens from the environment and no redirects.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::config::SourceSpec;
use crate::model::{Code, Refusal, Result, text};
use crate::net;

const TIMEOUT: Duration = Duration::from_secs(30);
const WORK_TIMEOUT: Duration = Duration::from_secs(600);
const REPLY_BYTES: usize = 64 << 20;

pub struct Http {
    name: String,
    base: Url,
    token_env: Option<String>,
    timeout: Option<Duration>,
    /// Where the token goes, if not in `Authorization: Bearer`.
    pub token_header: Option<String>,
    client: OnceLock<Result<Client>>,
}

pub struct Reply {
    source: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Http {
    pub fn new(spec: &SourceSpec) -> Self {
        Self {
            name: spec.name.clone(),
            base: spec.url.clone(),
            token_env: spec.token_env.clone(),
            timeout: spec.timeout,
            token_header: None,
            client: OnceLock::new(),
        }
    }

    /// Each part of `path` is percent-encoded, so an id stays one segment. It has no time limit until it is sent.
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
        let request = self
            .client
            .get_or_init(|| net::client(&self.base))
            .clone()?
            .request(method, url);
        let Some(variable) = &self.token_env else {
            return Ok(request);
        };
        let token = self.token();
        let value = if self.token_header.is_some() {
            token.clone()
        } else {
            format!("Bearer {token}")
        };
        let mut value = HeaderValue::from_str(&value)
            .ok()
            .filter(|_| !token.is_empty())
            .ok_or_else(|| {
                let message = format!(
                    "{} needs a token in ${variable}, which is unset or not one line of text",
                    self.name
                );
                Refusal::new(
                    Code::NotAllowed,
                    message,
                    format!("Set {variable} and try again."),
                )
            })?;
        value.set_sensitive(true);
        Ok(request.header(
            self.token_header.as_deref().unwrap_or("authorization"),
            value,
        ))
    }

    /// For a request that changes nothing. Any failure is `UNREACHABLE`; any status is a reply.
    pub async fn read(&self, request: RequestBuilder) -> Result<Reply> {
        self.exchange(request, REPLY_BYTES)
            .await
            .map_err(|(refusal, _)| refusal)
    }

    /// For a request that changes something. Once it may have left, a failure is `UNCONFIRMED`.
    pub async fn write(&self, request: RequestBuilder) -> Result<Reply> {
        self.exchange(request, REPLY_BYTES)
            .await
            .map_err(|(refusal, sent)| {
                if sent {
                    unconfirmed(&refusal.message)
                } else {
                    refusal
                }
            })
    }

    /// Allows for an engine that replies only once the work that the request sets off is done.
    pub fn patient(&self, request: RequestBuilder) -> RequestBuilder {
        request.timeout(self.timeout.unwrap_or(WORK_TIMEOUT))
    }

    /// For a reply that the caller reads as it comes. Only the wait for its headers is bounded here.
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let sent = tokio::time::timeout(self.timeout.unwrap_or(TIMEOUT), request.send())
            .await
            .map_err(|_| self.unreachable("it did not answer in time"))?;
        sent.map_err(|error| self.unreachable(&net::cause(error)))
    }

    pub fn unreachable(&self, cause: &str) -> Refusal {
        let hint = format!(
            "Check that it is running at {}; `holdpoint sources` tests each source.",
            self.base
        );
        Refusal::new(
            Code::Unreachable,
            format!("cannot reach {}: {cause}", self.name),
            hint,
        )
    }

    fn token(&self) -> String {
        self.token_env
            .as_ref()
            .and_then(|variable| std::env::var(variable).ok())
            .unwrap_or_default()
            .trim()
            .into()
    }

    /// A failure comes with whether the request may have arrived.
    async fn exchange(
        &self,
        request: RequestBuilder,
        most: usize,
    ) -> Result<Reply, (Refusal, bool)> {
        let failed = |error: reqwest::Error| {
            let sent = !error.is_connect() && !error.is_builder();
            (self.unreachable(&net::cause(error)), sent)
        };
        let (client, request) = request.build_split();
        let mut request = request.map_err(failed)?;
        request
            .timeout_mut()
            .get_or_insert(self.timeout.unwrap_or(TIMEOUT));
        let mut response = client.execute(request).await.map_err(failed)?;
        let oversized = || {
            (
                self.unreachable(&format!(
                    "its reply is larger than {}",
                    text::size(most as u64)
                )),
                true,
            )
        };
        if response
            .content_length()
            .is_some_and(|length| length > most as u64)
        {
            return Err(oversized());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > most {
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
                text::cut(&error.to_string(), 200)
            );
            Refusal::new(
                Code::Unreachable,
                message,
                "Check that its kind and address are right.",
            )
        })
    }

    /// The body of a successful reply to a write. A server error or nonsense leaves open whether it was applied.
    pub fn confirmed<T: DeserializeOwned>(&self) -> Result<T> {
        let open = self.status.is_success() || self.status.is_server_error();
        self.json().map_err(|refusal| {
            if open {
                unconfirmed(&refusal.message)
            } else {
                refusal
            }
        })
    }

    /// What an error status means when the engine gives it no meaning of its own. `said` is the engine's message.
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
        Refusal::new(
            code,
            format!(
                "{} answered {}: {}",
                self.source,
                self.status,
                text::cut(said.trim(), 300)
            ),
            hint,
        )
    }
}

/// Reads `NOT_FOUND` as nothing.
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
