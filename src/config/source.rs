//! One source's settings, from `--source` or from `[sources.NAME]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;

use crate::model::{Code, Refusal, Result, text, time};

crate::model::words! {
    SourceKind { Holdpoint = "holdpoint", Swarmkit = "swarmkit", Langgraph = "langgraph", Temporal = "temporal", Wf = "wf" }
}

const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug)]
pub struct SourceSpec {
    pub name: String,
    pub kind: SourceKind,
    pub url: Url,
    /// The name of the variable that holds the token, never the token.
    pub token_env: Option<String>,
    /// How long to wait for a reply, if the user has said.
    pub timeout: Option<Duration>,
    /// The rest, which each kind checks for itself.
    pub options: BTreeMap<String, String>,
}

fn invalid(message: String) -> Refusal {
    Refusal::new(
        Code::InvalidConfig,
        message,
        "A source is KIND=URL[,token_env=VAR][,key=value].",
    )
}

impl SourceSpec {
    /// `KIND=URL[,key=value]…`. It is named after its kind unless it has `name=`.
    pub fn parse(flag: &str) -> Result<Self> {
        let mut settings = Self::settings(flag)?;
        let name = settings
            .remove("name")
            .unwrap_or_else(|| settings["kind"].clone());
        Self::new(&name, settings)
    }

    /// A flag's text as the table that `config.toml` would hold, not yet checked.
    pub fn settings(flag: &str) -> Result<BTreeMap<String, String>> {
        let mut pairs = flag.split(',').map(|pair| {
            pair.split_once('=')
                .map(|(key, value)| (key.trim().to_lowercase(), value.trim().to_owned()))
        });
        let malformed = || invalid("each part of a source must be key=value".into());
        let (kind, url) = pairs.next().flatten().ok_or_else(malformed)?;
        let mut settings = BTreeMap::from([("kind".into(), kind), ("url".into(), url)]);
        for pair in pairs {
            let (key, value) = pair.ok_or_else(malformed)?;
            if settings.insert(key.clone(), value).is_some() {
                return Err(invalid(format!("a source takes `{key}` only once")));
            }
        }
        Ok(settings)
    }

    pub fn new(name: &str, settings: BTreeMap<String, String>) -> Result<Self> {
        let mut settings: BTreeMap<_, _> = settings
            .into_iter()
            .map(|(key, value)| (key.to_lowercase(), value.trim().to_owned()))
            .collect();
        let wrong = |why: String| invalid(format!("source {name}: {why}"));
        let kind = settings.remove("kind").unwrap_or_default();
        let kind = kind.parse().map_err(|_| {
            wrong(format!(
                "`{kind}` is not a kind of source; {}",
                text::suggest(&kind, SourceKind::WORDS)
            ))
        })?;
        let url = settings
            .remove("url")
            .and_then(|url| Url::parse(&url).ok())
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            wrong("its address must be a URL that starts with http:// or https://".into())
        })?;
        if url.password().is_some() || !url.username().is_empty() || settings.contains_key("token")
        {
            return Err(wrong(
                "keep the secret in an environment variable, and name that with token_env".into(),
            ));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(wrong("its address must end before any `?` or `#`".into()));
        }
        let timeout = settings
            .remove("timeout")
            .map(|text| time::parse_duration(&text))
            .transpose();
        let timeout = timeout.map_err(|why| wrong(format!("timeout: {why}")))?;
        if timeout.is_some_and(|timeout| timeout.is_zero() || timeout > LONGEST_TIMEOUT) {
            return Err(wrong("timeout must be above zero and at most 24h".into()));
        }
        let token_env = settings.remove("token_env");
        if token_env.as_ref().is_some_and(|name| {
            name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        }) {
            return Err(wrong(
                "token_env must be the name of a variable, not the token".into(),
            ));
        }
        Ok(Self {
            name: name.into(),
            kind,
            url,
            token_env,
            timeout,
            options: settings,
        })
    }

    /// An option that names a folder. No shell has expanded its `~`.
    pub fn folder(&self, option: &str) -> Option<PathBuf> {
        let path = self.options.get(option)?;
        let in_home = path
            .strip_prefix("~/")
            .and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        Some(in_home.unwrap_or_else(|| path.into()))
    }

    /// An option that is `true` or `false`, and false unless given.
    pub fn switch(&self, option: &str) -> Result<bool> {
        let given = self
            .options
            .get(option)
            .map_or(Ok(false), |word| word.to_lowercase().parse());
        given.map_err(|_| {
            invalid(format!(
                "source {}: `{option}` must be true or false",
                self.name
            ))
        })
    }

    /// Refuses an option that this kind does not know.
    pub fn allow_options(&self, known: &[&str]) -> Result<()> {
        let Some(unknown) = self
            .options
            .keys()
            .find(|key| !known.contains(&key.as_str()))
        else {
            return Ok(());
        };
        let choices = [known, &["token_env", "timeout", "name"]].concat();
        Err(invalid(format!(
            "source {}: unknown option `{unknown}`; {}",
            self.name,
            text::suggest(unknown, &choices)
        )))
    }
}
