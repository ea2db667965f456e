//! A codec server, which decodes the payloads that are read and encodes those that are sent.

use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::payload;
use crate::config::{SourceSpec, TokenPlace};
use crate::model::Result;
use crate::outside::http::Http;

/// A worker's codec leaves these alone, since the server or an interceptor reads them.
const NEVER_ENCODED: [&str; 2] = ["searchAttributes", "header"];
/// Codec servers often limit the size of a request.
const AT_ONCE: usize = 100;

pub struct Codec {
    http: Http,
    namespace: String,
    /// From a profile.
    authorization: Option<String>,
}

impl Codec {
    pub fn new(
        spec: &SourceSpec,
        endpoint: &str,
        namespace: &str,
        authorization: Option<String>,
    ) -> Result<Self> {
        let url = Url::parse(&endpoint.replace("{namespace}", namespace)).ok();
        let url = url.filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.password().is_none()
                && url.query().is_none()
        });
        let url = url.ok_or_else(|| {
            spec.invalid(
                "its codec must be an http:// or https:// address, with no password or `?` in it",
            )
        })?;
        // Never the source's own token, which is Temporal's.
        let token = spec
            .options
            .get("codec_auth_env")
            .cloned()
            .map(TokenPlace::Variable);
        let authorization = authorization.filter(|_| token.is_none());
        let mut http = Http::new(&SourceSpec {
            name: format!("the codec of {}", spec.name),
            url,
            token,
            ..spec.clone()
        });
        http.token_header = Some("authorization".into());
        Ok(Self {
            http,
            namespace: namespace.into(),
            authorization,
        })
    }

    pub async fn decode(&self, reply: &mut Value) -> Result<()> {
        let mut encoded = payloads_in(reply);
        encoded.retain(|payload| payload::decode(payload).is_none());
        self.convert("decode", encoded).await
    }

    pub async fn encode(&self, message: &mut Value) -> Result<()> {
        self.convert("encode", payloads_in(message)).await
    }

    async fn convert(&self, route: &str, mut payloads: Vec<&mut Value>) -> Result<()> {
        for batch in payloads.chunks_mut(AT_ONCE) {
            let mut request = self
                .http
                .request(Method::POST, &[route])?
                .header("x-namespace", &self.namespace);
            if let Some(authorization) = &self.authorization {
                request = request.header("authorization", authorization);
            }
            let reply = self
                .http
                .read(request.json(&json!({"payloads": batch})))
                .await?;
            // Its own 404 must not read as a run that is missing, and its error may quote a key.
            let converted = reply
                .json::<Value>()
                .ok()
                .and_then(|mut reply| Some(reply.get_mut("payloads")?.take()));
            match converted {
                Some(Value::Array(converted)) if converted.len() == batch.len() => {
                    batch
                        .iter_mut()
                        .zip(converted)
                        .for_each(|(old, new)| **old = new);
                }
                _ => {
                    return Err(self.http.unreachable(&format!(
                        "it answered {}, and did not {route}",
                        reply.status
                    )));
                }
            }
        }
        Ok(())
    }
}

fn payloads_in(value: &mut Value) -> Vec<&mut Value> {
    if value["metadata"]["encoding"].is_string() {
        return vec![value];
    }
    match value {
        Value::Array(items) => items.iter_mut().flat_map(payloads_in).collect(),
        Value::Object(fields) => {
            let fields = fields
                .iter_mut()
                .filter(|(key, _)| !NEVER_ENCODED.contains(&key.as_str()));
            fields.flat_map(|(_, field)| payloads_in(field)).collect()
        }
        _ => Vec::new(),
    }
}
