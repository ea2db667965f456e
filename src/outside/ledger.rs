//! What holdpoint remembers about another engine's runs, where that engine cannot give it back.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hash::short_digest;
use crate::config::{self, SourceSpec};
use crate::model::{Code, Refusal, Result, RunId, digest};

/// It has one file for each run, so that processes can share it without a lock.
pub struct Ledger {
    /// `None` if the user has no home folder.
    dir: Option<PathBuf>,
}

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
    /// The folder is named after the source's address, so renaming a source loses nothing.
    pub fn new(spec: &SourceSpec) -> Self {
        let address = spec.url.as_str().trim_end_matches('/');
        let folder = format!("{}-{}", spec.kind, short_digest(address, 16));
        let dir = config::state_dir().map(|dir| dir.join("sources").join(folder));
        Self { dir }
    }

    /// A folder for one kind of record. It may not exist yet.
    pub fn folder(&self, kind: &str) -> Result<PathBuf> {
        let Some(dir) = &self.dir else {
            let message = "there is no home folder to keep state in";
            return Err(Refusal::new(Code::IoError, message, "Set HOME."));
        };
        Ok(dir.join(kind))
    }

    /// Empty for a run that it does not know.
    pub fn get(&self, run: &RunId) -> Entry {
        self.read(run).unwrap_or_default()
    }

    pub fn put(&self, run: &RunId, entry: &Entry) -> Result<()> {
        let dir = self.folder("runs")?;
        write_atomically(&dir, &digest(&run.0), entry)
            .map_err(|error| Refusal::io(format_args!("write to {}", dir.display()), &error))
    }

    fn read(&self, run: &RunId) -> Option<Entry> {
        let path = self.folder("runs").ok()?.join(digest(&run.0));
        let bytes = std::fs::read(path).ok()?;
        serde_json::from_slice(&bytes).ok()
    }
}

fn write_atomically(dir: &Path, name: &str, entry: &Entry) -> std::io::Result<()> {
    std::fs::create_dir_all(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(&serde_json::to_vec(entry)?)?;
    draft.as_file().sync_all()?;
    draft.persist(dir.join(name))?;
    Ok(())
}
