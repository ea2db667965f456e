//! What holdpoint remembers about another engine's runs, where that engine cannot give it back.

use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{self, SourceSpec};
use crate::model::{Code, Refusal, Result, RunId, digest};

/// One file a run, so that processes share it without a lock.
pub struct Ledger(Option<PathBuf>);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub parent: Option<RunId>,
    /// How many attempts came before.
    pub earlier: u32,
    pub critique: Option<String>,
    pub params: Option<Value>,
    /// The comment that rejected it.
    pub rejection: Option<String>,
}

impl Ledger {
    /// It goes by the address, so renaming a source loses nothing.
    pub fn new(spec: &SourceSpec) -> Self {
        let folder = format!(
            "{}-{}",
            spec.kind,
            &digest(spec.url.as_str().trim_end_matches('/'))[..16]
        );
        Self(config::state_dir().map(|dir| dir.join("sources").join(folder)))
    }

    /// A folder for one kind of record. It may not exist yet.
    pub fn folder(&self, kind: &str) -> Result<PathBuf> {
        let homeless = || {
            Refusal::new(
                Code::IoError,
                "there is no home folder to keep state in",
                "Set HOME.",
            )
        };
        self.0
            .as_ref()
            .map(|dir| dir.join(kind))
            .ok_or_else(homeless)
    }

    /// Empty for a run that it does not know.
    pub fn get(&self, run: &RunId) -> Entry {
        let bytes = self
            .folder("runs")
            .ok()
            .and_then(|dir| std::fs::read(dir.join(digest(&run.0))).ok());
        bytes
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    pub fn put(&self, run: &RunId, entry: &Entry) -> Result<()> {
        let dir = self.folder("runs")?;
        let save = || {
            std::fs::create_dir_all(&dir)?;
            let mut draft = tempfile::NamedTempFile::new_in(&dir)?;
            draft.write_all(&serde_json::to_vec(entry)?)?;
            draft.as_file().sync_all()?;
            draft
                .persist(dir.join(digest(&run.0)))
                .map(drop)
                .map_err(std::io::Error::from)
        };
        save().map_err(|error| Refusal::io(format_args!("write to {}", dir.display()), &error))
    }
}
