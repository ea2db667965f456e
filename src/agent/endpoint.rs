//! Where a profile's requests go, and with which key.

use reqwest::{Client, RequestBuilder, Url};

use super::error::SetupError;
use super::profile::{Profile, Provider};
use super::secret::Secret;

const ANTHROPIC_VERSION: &str = "2026-10-21";

pub struct Endpoint<'a> {
    pub profile: &'a Profile,
    pub url: Url,
    pub key: Option<Secret>,
}

impl<'a> Endpoint<'a> {
    pub fn new(profile: &'a Profile) -> Result<Self, SetupError> {
        let model = profile.model.as_deref().unwrap_or_default();
        if model.trim().is_empty() {
            return Err(SetupError::NoModel);
        }
        Ok(Self {
            profile,
            url: url(profile)?,
            key: profile.api_key()?,
        })
    }

    /// A request with its headers set, and no body yet.
    pub fn post(&self, client: &Client) -> RequestBuilder {
        let mut request = client
            .post(self.url.clone())
            .header("accept", "text/event-stream");
        let is_anthropic = self.profile.provider == Provider::Anthropic;
        if is_anthropic {
            request = request.header("anthropic-version", ANTHROPIC_VERSION);
        }
        match &self.key {
            Some(key) if is_anthropic => request.header("x-api-key", key.reveal()),
            Some(key) => request.bearer_auth(key.reveal()),
            None => request,
        }
    }
}

/// `base_url` may end before `/v1`, end after it, or be the whole address.
fn url(profile: &Profile) -> Result<Url, SetupError> {
    let (default_base, route) = match profile.provider {
        Provider::Anthropic => ("https://api.anthropic.com", "/messages"),
        _ => ("https://api.openai.com", "/chat/completions"),
    };
    let base_url = profile.base_url.as_deref().unwrap_or(default_base);
    let mut url = Url::parse(base_url).map_err(|_| SetupError::InvalidBaseUrl)?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(SetupError::InvalidBaseUrl);
    }
    if url.password().is_some() || !url.username().is_empty() {
        return Err(SetupError::SecretInBaseUrl);
    }
    let base_path = url.path().trim_end_matches('/').trim_end_matches(route);
    // OpenAI-compatible servers put their API under all sorts of paths, so any path is taken as is.
    let is_custom_path = profile.provider == Provider::Openai && !base_path.is_empty();
    let path = if is_custom_path || base_path.ends_with("/v1") {
        format!("{base_path}{route}")
    } else {
        format!("{base_path}/v1{route}")
    };
    url.set_path(&path);
    Ok(url)
}
