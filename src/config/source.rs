//! One source's settings, from `--source` or from `[sources.NAME]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::files;
use crate::model::{Code, Refusal, Result, text, time};

crate::model::words! {
    SourceKind {
        Holdpoint = "holdpoint",
        Swarmkit = "swarmkit",
        Langgraph = "langgraph",
        Temporal = "temporal",
        Wf = "wf",
        Airflow = "airflow",
        Github = "github",
    }
}

const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const TOKEN_OPTIONS: [&str; 3] = ["token_env", "token_file", "token_command"];

/// A source's table in `config.toml`, not yet checked.
pub type SourceSettings = BTreeMap<String, String>;

/// A source's settings, checked as far as they are the same for every kind.
#[derive(Clone, Debug)]
pub struct SourceSpec {
    pub name: String,
    pub kind: SourceKind,
    pub url: Url,
    pub token: Option<TokenPlace>,
    /// How long to wait for a reply, if the user has said.
    pub timeout: Option<Duration>,
    /// The other settings, which each kind checks for itself.
    pub options: SourceSettings,
}

/// Where a source's token is kept. Settings never hold the token itself.
#[derive(Clone, Debug)]
pub enum TokenPlace {
    Variable(String),
    File(PathBuf),
    /// Text for `sh -c`, which prints the token.
    Command(String),
}

impl TokenPlace {
    /// Empty if it is not there. It is read for each request, so a token can be replaced at any time.
    /// A command is not run here, since that takes time.
    pub fn read(&self) -> String {
        let token = match self {
            Self::Variable(name) => std::env::var(name).ok(),
            Self::File(path) => files::read_text(path).ok(),
            Self::Command(_) => None,
        };
        let token = token.unwrap_or_default();
        token.trim_start_matches('\u{feff}').trim().into()
    }
}

impl SourceSpec {
    /// Reads `KIND=URL[,key=value]…`. The source is named after its kind unless it has `name=`.
    pub fn parse(flag: &str) -> Result<Self> {
        let mut settings = Self::parse_settings(flag)?;
        let name = settings.remove("name");
        let name = name.unwrap_or_else(|| settings["kind"].clone());
        Self::new(&name, settings)
    }

    /// Turns `KIND=URL[,key=value]…` into the table that `config.toml` would hold.
    pub fn parse_settings(flag: &str) -> Result<SourceSettings> {
        let mut parts = flag.split(',');
        let (kind, url) = split_setting(parts.next().unwrap_or_default())?;
        let mut settings = BTreeMap::from([("kind".into(), kind), ("url".into(), url)]);
        for part in parts {
            let (key, value) = split_setting(part)?;
            if settings.contains_key(&key) {
                return Err(invalid(&format!("a source takes `{key}` only once")));
            }
            settings.insert(key, value);
        }
        Ok(settings)
    }

    pub fn new(name: &str, settings: SourceSettings) -> Result<Self> {
        let mut settings: SourceSettings = settings
            .into_iter()
            .map(|(key, value)| (key.to_lowercase(), value.trim().to_owned()))
            .collect();
        let kind = take_kind(name, &mut settings)?;
        Ok(Self {
            name: name.into(),
            kind,
            url: take_url(name, kind, &mut settings)?,
            timeout: take_timeout(name, &mut settings)?,
            token: take_token_place(name, &mut settings)?,
            options: settings,
        })
    }

    /// An option that names a folder. A leading `~/` is expanded here, since no shell has done so.
    pub fn folder(&self, option: &str) -> Option<PathBuf> {
        self.options.get(option).map(|path| files::in_home(path))
    }

    /// An option that is `true` or `false`, and false unless given.
    pub fn switch(&self, option: &str) -> Result<bool> {
        let Some(word) = self.options.get(option) else {
            return Ok(false);
        };
        word.to_lowercase()
            .parse()
            .map_err(|_| invalid_source(&self.name, &format!("`{option}` must be true or false")))
    }

    /// The refusal for a mistake in its settings.
    pub fn invalid(&self, why: &str) -> Refusal {
        invalid_source(&self.name, why)
    }

    /// An option that is a length of time.
    pub fn duration(&self, option: &str, default: Duration) -> Result<Duration> {
        let Some(text) = self.options.get(option) else {
            return Ok(default);
        };
        time::parse_duration(text).map_err(|why| self.invalid(&format!("{option}: {why}")))
    }

    /// Refuses an option that this kind does not know.
    pub fn allow_options(&self, known: &[&str]) -> Result<()> {
        for option in self.options.keys() {
            if !known.contains(&option.as_str()) {
                let choices = [known, &TOKEN_OPTIONS, &["timeout", "name"]].concat();
                let suggestion = text::suggest(option, &choices);
                let why = format!("unknown option `{option}`; {suggestion}");
                return Err(invalid_source(&self.name, &why));
            }
        }
        Ok(())
    }
}

/// Reads `[sources]`. Each setting becomes the text that `--source` would give: a list is joined with
/// `+`, and a table, which the flag cannot give, is JSON.
pub fn read_tables<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, SourceSettings>, D::Error> {
    let as_text = |(key, value): (String, Value)| match &value {
        Value::Array(items) => (key, Vec::from_iter(items.iter().map(text::plain)).join("+")),
        _ => (key, text::plain(&value).into_owned()),
    };
    let tables = BTreeMap::<String, BTreeMap<String, Value>>::deserialize(from)?.into_iter();
    Ok(tables
        .map(|(name, table)| (name, table.into_iter().map(as_text).collect()))
        .collect())
}

/// The key and the value of `key=value`.
fn split_setting(part: &str) -> Result<(String, String)> {
    let Some((key, value)) = part.split_once('=') else {
        return Err(invalid("each part of a source must be key=value"));
    };
    Ok((key.trim().to_lowercase(), value.trim().to_owned()))
}

fn take_kind(name: &str, settings: &mut SourceSettings) -> Result<SourceKind> {
    let Some(word) = settings.remove("kind") else {
        return Err(invalid_source(
            name,
            "it has no `kind`; add one, or correct the source's name in config.toml",
        ));
    };
    word.parse().map_err(|_| {
        let suggestion = text::suggest(&word, SourceKind::WORDS);
        let why = format!("`{word}` is not a kind of source; {suggestion}");
        invalid_source(name, &why)
    })
}

fn take_url(name: &str, kind: SourceKind, settings: &mut SourceSettings) -> Result<Url> {
    let mut text = settings.remove("url").unwrap_or_default();
    let is_temporal = kind == SourceKind::Temporal;
    // Temporal's own settings file can hold the address, so a profile may stand in its place.
    if let Some(profile) = text.strip_prefix("profile=").filter(|_| is_temporal) {
        settings.insert("profile".into(), profile.into());
        text.clear();
    }
    if let Some(profile) = settings.get("profile").filter(|_| text.is_empty()) {
        text = format!("profile:{profile}");
    }
    let url = match Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        Ok(url) if is_temporal && matches!(url.scheme(), "grpc" | "grpcs" | "profile") => url,
        _ if is_temporal => {
            let why = "its address must start with http://, https://, grpc:// or grpcs://, or be profile=NAME";
            return Err(invalid_source(name, why));
        }
        _ => {
            let why = "its address must be a URL that starts with http:// or https://";
            return Err(invalid_source(name, why));
        }
    };
    let has_credentials = url.password().is_some() || !url.username().is_empty();
    if has_credentials || settings.contains_key("token") || settings.contains_key("password") {
        let why = "keep the secret in an environment variable, and name that with token_env \
                   (or password_env)";
        return Err(invalid_source(name, why));
    }
    if url.query().is_some() || url.fragment().is_some() {
        let why = "its address must end before any `?` or `#`";
        return Err(invalid_source(name, why));
    }
    Ok(url)
}

fn take_timeout(name: &str, settings: &mut SourceSettings) -> Result<Option<Duration>> {
    let Some(text) = settings.remove("timeout") else {
        return Ok(None);
    };
    let timeout = time::parse_duration(&text)
        .map_err(|why| invalid_source(name, &format!("timeout: {why}")))?;
    if timeout.is_zero() || timeout > LONGEST_TIMEOUT {
        let why = "timeout must be above zero and at most 24h";
        return Err(invalid_source(name, why));
    }
    Ok(Some(timeout))
}

fn take_token_place(name: &str, settings: &mut SourceSettings) -> Result<Option<TokenPlace>> {
    let variable = match TOKEN_OPTIONS.map(|option| settings.remove(option)) {
        [None, None, None] => return Ok(None),
        [Some(variable), None, None] => variable,
        [None, Some(file), None] => return Ok(Some(TokenPlace::File(files::in_home(&file)))),
        [None, None, Some(command)] => return Ok(Some(TokenPlace::Command(command))),
        _ => {
            let why = "give token_env, token_file or token_command, not several";
            return Err(invalid_source(name, why));
        }
    };
    if !text::is_variable_name(&variable) {
        let why = "token_env must be the name of a variable, not the token";
        return Err(invalid_source(name, why));
    }
    Ok(Some(TokenPlace::Variable(variable)))
}

fn invalid_source(name: &str, why: &str) -> Refusal {
    invalid(&format!("source {name}: {why}"))
}

fn invalid(message: &str) -> Refusal {
    let hint = "A source is KIND=URL[,token_env=VAR][,key=value].";
    Refusal::new(Code::InvalidConfig, message, hint)
}
