//! The user's own `config.toml`. Sources come only from here or from flags, never from a project's files.

mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use serde::Deserialize;

pub use source::{SourceKind, SourceSpec};

use crate::files;
use crate::model::Result;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub theme: Option<String>,
    pub mouse: Option<bool>,
    pub sources: BTreeMap<String, BTreeMap<String, String>>,
    /// Where `run`, `ask`, `emit` and `audit` go when no source is named.
    pub default_source: Option<String>,
    /// Command name to its keys.
    pub keys: BTreeMap<String, OneOrMore>,
    /// Saved filters by name.
    pub filters: BTreeMap<String, String>,
    pub notify: Notify,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    pub bell: bool,
    pub desktop: bool,
    /// Text for `sh -c`, or a list of arguments.
    pub command: Option<OneOrMore>,
    /// How long before its due time a gate is nearly due.
    pub due_within: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected text or a list of texts")]
pub enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl OneOrMore {
    pub fn items(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::More(more) => more,
        }
    }
}

impl Config {
    pub fn load() -> Result<Self> {
        file().map_or_else(|| Ok(Self::default()), |file| files::read_toml(&file))
    }
}

/// `$XDG_CONFIG_HOME/holdpoint`.
pub fn dir() -> Option<PathBuf> {
    Xdg::new()
        .ok()
        .map(|xdg| xdg.config_dir().join("holdpoint"))
}

pub fn file() -> Option<PathBuf> {
    dir().map(|dir| dir.join("config.toml"))
}

/// `$XDG_STATE_HOME/holdpoint`, for what is ours but belongs to no project.
pub fn state_dir() -> Option<PathBuf> {
    Xdg::new()
        .ok()?
        .state_dir()
        .map(|dir| dir.join("holdpoint"))
}

/// Changes the file in place, keeping the user's comments and layout.
pub fn edit(change: impl FnOnce(&mut toml_edit::DocumentMut) -> Result<()>) -> Result<()> {
    use std::io::Write;

    use crate::model::{Code, Refusal};

    let invalid =
        |message: String| Refusal::new(Code::InvalidConfig, message, "Correct that and try again.");
    let file =
        file().ok_or_else(|| invalid("there is no home folder to keep config.toml in".into()))?;
    // Through a link, since dotfiles often are one.
    let file = file.canonicalize().unwrap_or(file);
    Config::load()?;
    let text = if file.exists() {
        files::read_text(&file)?
    } else {
        String::new()
    };
    let mut document = text.parse().map_err(|error: toml_edit::TomlError| {
        invalid(format!("{}: {}", file.display(), error.message()))
    })?;
    change(&mut document)?;
    let save = || {
        let folder = file.parent().unwrap_or(&file);
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(document.to_string().as_bytes())?;
        draft.persist(&file).map(drop).map_err(std::io::Error::from)
    };
    save().map_err(|error| Refusal::io(format_args!("write {}", file.display()), &error))
}
