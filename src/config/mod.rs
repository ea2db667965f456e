//! The user's own `config.toml`.
//!
//! Sources come only from here or from flags, never from a project's files.

mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use serde::Deserialize;
use toml_edit::DocumentMut;

pub use source::{SourceKind, SourceSettings, SourceSpec, TokenPlace};

use crate::files;
use crate::model::{Code, Refusal, Result};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub theme: Option<String>,
    pub mouse: Option<bool>,
    /// Each source's settings, by its name.
    #[serde(deserialize_with = "source::read_tables")]
    pub sources: BTreeMap<String, SourceSettings>,
    /// Where `run`, `ask`, `emit` and `audit` go when no source is named.
    pub default_source: Option<String>,
    /// The keys for each of the console's commands, by the command's name.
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
    /// As a command: one text is for `sh -c`.
    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::One(script) => vec!["/bin/sh".into(), "-c".into(), script.clone()],
            Self::More(argv) => argv.clone(),
        }
    }

    pub fn items(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::More(more) => more,
        }
    }
}

impl Config {
    /// The defaults, if there is no file.
    pub fn load() -> Result<Self> {
        match file() {
            Some(file) => files::read_toml(&file),
            None => Ok(Self::default()),
        }
    }
}

/// `$XDG_CONFIG_HOME/holdpoint`.
pub fn dir() -> Option<PathBuf> {
    let xdg = Xdg::new().ok()?;
    Some(xdg.config_dir().join("holdpoint"))
}

pub fn file() -> Option<PathBuf> {
    Some(dir()?.join("config.toml"))
}

/// `$XDG_STATE_HOME/holdpoint`, for the files that holdpoint keeps outside any project.
pub fn state_dir() -> Option<PathBuf> {
    let xdg = Xdg::new().ok()?;
    Some(xdg.state_dir()?.join("holdpoint"))
}

/// Changes the file in place, keeping the user's comments and layout.
pub fn edit(change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    let Some(file) = file() else {
        return Err(invalid("there is no home folder to keep config.toml in"));
    };
    // A file that already has a mistake is refused, and left as it is.
    Config::load()?;
    files::edit_toml(&file, change)
}

fn invalid(message: &str) -> Refusal {
    Refusal::new(Code::InvalidConfig, message, "Correct that and try again.")
}
