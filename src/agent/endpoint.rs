//! Where a profile's requests go, and with which key.

use reqwest::{Client, RequestBuilder, Url};

use super::error::SetupError;
use super::profile::{OpenaiApi, Profile, Provider};
use super::secret::Secret;

const ANTHROPIC_VERSION: &str = "2026-10-21";
const OPENAI_HOST: &str = "api.openai.com";
const CHAT_ROUTE: &str = "/chat/completions";
const RESPONSES_ROUTE: &str = "/responses";

/// Request fields that Chat Completions has and the Responses API does not.
const CHAT_ONLY_FIELDS: &[&str] = &[
    "audio",
    "frequency_penalty",
    "logit_bias",
    "logprobs",
    "max_completion_tokens",
    "max_tokens",
    "modalities",
    "n",
    "prediction",
    "presence_penalty",
    "reasoning_effort",
    "response_format",
    "seed",
    "stop",
    "verbosity",
    "web_search_options",
];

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

impl Profile {
    /// OpenAI's newer models call tools only through the Responses API, which few other servers
    /// have. A profile that is written for one API stays with it.
    pub(super) fn openai_api(&self) -> OpenaiApi {
        if let Some(api) = self.api {
            return api;
        }
        let base_url = self
            .base_url
            .as_deref()
            .and_then(|url| Url::parse(url).ok());
        let path = base_url
            .as_ref()
            .map_or("", Url::path)
            .trim_end_matches('/');
        let is_chat_field = |field: &String| CHAT_ONLY_FIELDS.contains(&field.as_str());
        let is_written_for_chat =
            path.ends_with(CHAT_ROUTE) || self.extra.keys().any(is_chat_field);
        if path.ends_with(RESPONSES_ROUTE) || (self.is_at_openai() && !is_written_for_chat) {
            OpenaiApi::Responses
        } else {
            OpenaiApi::Chat
        }
    }

    /// Whether requests go to OpenAI's own host, or to one of its regions such as `eu.`.
    pub(super) fn is_at_openai(&self) -> bool {
        let Some(base_url) = &self.base_url else {
            return true;
        };
        let url = Url::parse(base_url).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        format!(".{host}").ends_with(&format!(".{OPENAI_HOST}"))
    }
}

/// `base_url` may end before `/v1`, end after it, or be the whole address.
fn url(profile: &Profile) -> Result<Url, SetupError> {
    let (default_host, route) = match (profile.provider, profile.openai_api()) {
        (Provider::Anthropic, _) => ("api.anthropic.com", "/messages"),
        (_, OpenaiApi::Chat) => (OPENAI_HOST, CHAT_ROUTE),
        (_, OpenaiApi::Responses) => (OPENAI_HOST, RESPONSES_ROUTE),
    };
    let default_base = format!("https://{default_host}");
    let base_url = profile.base_url.as_ref().unwrap_or(&default_base);
    let mut url = Url::parse(base_url).map_err(|_| SetupError::InvalidBaseUrl)?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(SetupError::InvalidBaseUrl);
    }
    if url.password().is_some() || !url.username().is_empty() {
        return Err(SetupError::SecretInBaseUrl);
    }
    let mut base_path = url.path().trim_end_matches('/');
    for route in [route, CHAT_ROUTE, RESPONSES_ROUTE] {
        base_path = base_path.trim_end_matches(route);
    }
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

/// What goes to OpenAI's own host is tested here, since a scripted server cannot have that name.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::Question;
    use crate::agent::openai::Openai;
    use crate::agent::wire::WireFormat;
    use crate::model::Gate;

    fn profile(settings: &str) -> Profile {
        toml::from_str(&format!("provider = 'openai'\n{settings}")).unwrap()
    }

    #[test]
    fn responses_is_the_default_only_at_openai() {
        let responses = "https://api.openai.com/v1/responses";
        let chat = "https://api.openai.com/v1/chat/completions";
        for (settings, expected) in [
            ("", responses),
            ("base_url = 'https://API.openai.com/v1/'", responses),
            ("extra = {parallel_tool_calls = false}", responses),
            ("api = 'chat'", chat),
            ("extra = {max_completion_tokens = 9}", chat),
            (&format!("base_url = '{chat}'"), chat),
            (
                &format!("base_url = '{chat}'\napi = 'responses'"),
                responses,
            ),
            (
                "base_url = 'https://eu.api.openai.com'",
                "https://eu.api.openai.com/v1/responses",
            ),
            (
                "base_url = 'https://api.openai.com.example'",
                "https://api.openai.com.example/v1/chat/completions",
            ),
            (
                "base_url = 'https://a.example/v1/responses'",
                "https://a.example/v1/responses",
            ),
        ] {
            let url = url(&profile(settings)).ok().unwrap();
            assert_eq!(url.as_str(), expected, "{settings}");
        }
    }

    #[test]
    fn chat_completions_at_openai_gets_the_newer_name_for_the_limit() {
        let profile = profile("api = 'chat'\nmax_tokens = 9");
        let body = Openai::request_body(&profile, &Question::new(Gate::default(), None), &[]);
        assert_eq!(body["max_completion_tokens"], 9);
        assert_eq!(body.get("max_tokens"), None);
    }
}
