//! Requests to a holdpoint server, and its refusals as they were given.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{self, Refused};
use crate::config::SourceSpec;
use crate::model::{Actor, Code, Refusal, Result, Who};
use crate::net;
use crate::source::http::{Http, Reply, unconfirmed};
use crate::store::new_id;

/// The waits, in milliseconds, before an unconfirmed write is sent again: long enough for a server to restart.
const RESENDS: [u64; 6] = [100, 400, 1_000, 1_500, 3_000, 4_000];
/// A server's streams say something three times as often.
const SILENCE: Duration = Duration::from_secs(45);

pub struct Client {
    pub http: Http,
    assistant: Option<String>,
}

impl Client {
    pub fn new(spec: &SourceSpec, who: &Who) -> Self {
        let name = who.assistant.as_deref().unwrap_or_default();
        let assistant = (who.actor != Actor::Person)
            .then(|| utf8_percent_encode(name, NON_ALPHANUMERIC).to_string());
        Self {
            http: Http::new(spec),
            assistant,
        }
    }

    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let request = self.http.request(method, path)?;
        Ok(self.assistant.iter().fold(request, |request, name| {
            request.header(wire::ASSISTANT, name)
        }))
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T> {
        self.read(self.request(Method::GET, path)?.query(query))
            .await?
            .json()
    }

    pub async fn read(&self, request: RequestBuilder) -> Result<Reply> {
        let reply = self.http.read(request).await?;
        refusal(&reply).map_or(Ok(reply), Err)
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.post_with(path, &[], body).await
    }

    /// Every try has the same `Idempotency-Key`, so the server applies the write once however often it arrives.
    pub async fn post_with<T: DeserializeOwned>(
        &self,
        path: &[&str],
        headers: &[(&str, &str)],
        body: &impl Serialize,
    ) -> Result<T> {
        let key = new_id()? + &new_id()?;
        let send = async |again: bool| {
            let request = self
                .request(Method::POST, path)?
                .query(&wire::WriteQuery { detach: Some(true) });
            let request = headers.iter().fold(request, |request, (name, value)| {
                request.header(*name, *value)
            });
            let reply = self
                .http
                .write(request.header(wire::IDEMPOTENCY_KEY, &key).json(body))
                .await?;
            match refusal(&reply) {
                // It was turned away before the server looked for an earlier try.
                Some(refusal) if again && reply.status == StatusCode::UNAUTHORIZED => {
                    Err(unconfirmed(&refusal.message))
                }
                Some(refusal) => Err(refusal),
                None => reply.confirmed(),
            }
        };
        let doubt = match send(false).await {
            Err(refusal) if refusal.code == Code::Unconfirmed => refusal,
            settled => return settled,
        };
        for wait in RESENDS {
            tokio::time::sleep(Duration::from_millis(wait)).await;
            match send(true).await {
                Err(refusal)
                    if matches!(
                        refusal.code,
                        Code::Unconfirmed | Code::Unreachable | Code::StoreError
                    ) => {}
                settled => return settled,
            }
        }
        Err(Refusal {
            hint: "It may have been applied. Look at the run before you repeat it.".into(),
            ..doubt
        })
    }

    /// A successful reply, to be read with [`next_bytes`].
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let mut response = self.http.open(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        while let Ok(Some(bytes)) = next_bytes(&mut response).await
            && body.len() < 1 << 16
        {
            body.extend(bytes);
        }
        let unexplained = |_| {
            self.http
                .unreachable(&format!("it answered {}", response.status()))
        };
        Err(serde_json::from_slice(&body)
            .map_or_else(unexplained, |refused: Refused| refused.error))
    }
}

/// The error is the cause, in words.
pub async fn next_bytes(response: &mut Response) -> Result<Option<axum::body::Bytes>, String> {
    tokio::time::timeout(SILENCE, response.chunk())
        .await
        .map_err(|_| "it fell silent")?
        .map_err(net::cause)
}

fn refusal(reply: &Reply) -> Option<Refusal> {
    let refused =
        (!reply.status.is_success()).then(|| serde_json::from_slice::<Refused>(&reply.body))?;
    refused.ok().map(|refused| refused.error)
}
