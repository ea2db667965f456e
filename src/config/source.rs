//! One source's settings, from `--source` or from `[sources.NAME]`.

use std::collections::BTreeMap;

use reqwest::Url;

use crate::model::{Code, Refusal, Result, text};

crate::model::words! {
    SourceKind { Holdpoint = "holdpoint", Swarmkit = "swarmkit", Langgraph = "langgraph", Temporal = "temporal", Wf = "wf" }
}

#[derive(Clone, Debug)]
pub struct SourceSpec {
    pub name: String,
    pub kind: SourceKind,
    pub url: Url,
    /// The name of the variable that holds the token, never the token.
    pub token_env: Option<String>,
    /// The rest, which each kind checks for itself.
    pub options: BTreeMap<String, String>,
}

fn invalid(message: String) -> Refusal {
    Refusal::new(Code::InvalidConfig, message, "A source is KIND=URL[,token_env=VAR][,key=value].")
}

impl SourceSpec {
    /// `KIND=URL[,key=value]…`. It is named after its kind unless it has `name=`.
    pub fn parse(flag: &str) -> Result<Self> {
        let mut pairs = flag
            .split(',')
            .map(|pair| pair.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())));
        let malformed = || invalid("each part of a source must be key=value".into());
        let (kind, url) = pairs.next().flatten().ok_or_else(malformed)?;
        let mut settings: BTreeMap<_, _> = pairs.collect::<Option<_>>().ok_or_else(malformed)?;
        let name = settings.remove("name").unwrap_or_else(|| kind.to_lowercase());
        settings.extend([("kind".into(), kind), ("url".into(), url)]);
        Self::new(&name, settings)
    }

    pub fn new(name: &str, mut settings: BTreeMap<String, String>) -> Result<Self> {
        let wrong = |why: String| invalid(format!("source {name}: {why}"));
        let kind = settings.remove("kind").unwrap_or_default();
        let kind = kind.parse().map_err(|_| {
            wrong(format!("`{kind}` is not a kind of source; {}", text::suggest(&kind, SourceKind::WORDS)))
        })?;
        let url = settings
            .remove("url")
            .and_then(|url| Url::parse(&url).ok())
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| wrong("its address must be a URL that starts with http:// or https://".into()))?;
        if url.password().is_some() || !url.username().is_empty() || settings.contains_key("token") {
            return Err(wrong("keep the secret in an environment variable, and name that with token_env".into()));
        }
        let token_env = settings.remove("token_env");
        if token_env
            .as_ref()
            .is_some_and(|name| name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        {
            return Err(wrong("token_env must be the name of a variable, not the token".into()));
        }
        Ok(Self { name: name.into(), kind, url, token_env, options: settings })
    }

    /// Refuses an option that this kind does not know.
    pub fn allow_options(&self, known: &[&str]) -> Result<()> {
        let Some(unknown) = self.options.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
        let choices = [known, &["token_env", "name"]].concat();
        Err(invalid(format!("source {}: unknown option `{unknown}`; {}", self.name, text::suggest(unknown, &choices))))
    }
}
