//! Reads artifacts from a source, to show them or to compare them.

use std::io::Read;
use std::path::Path;

use super::blocking::run_blocking;
use crate::console::pages::artifact::{self, FIRST_BYTES, OpenedArtifact};
use crate::console::pages::comparison::{Change, NoDiff};
use crate::model::tool_call::DIFF_ARTIFACT;
use crate::model::{Artifact, Gate, Refusal, Result};
use crate::source::{Content, Source};

const MAX_COMPARED_BYTES: u64 = 4 << 20;

/// The first bytes of an artifact, and the size of the whole.
struct Beginning {
    bytes: Vec<u8>,
    total_size: u64,
}

/// Calls `show` up to three times, so that something is on screen early: with the start of a large
/// file, with the whole text, and with its formatted view if it has one.
pub async fn open_in_stages(
    source: &dyn Source,
    artifact: &Artifact,
    show: impl Fn(OpenedArtifact),
) -> Result<()> {
    let content = source.artifact(&artifact.reference).await?;
    let name = artifact.name.clone();
    let Beginning { bytes, total_size } = read_beginning(&content)?;
    let mut opened = artifact::open(&name, bytes, total_size);
    if opened.partial {
        show(opened);
        let open_whole = move || Ok(artifact::open(&name, read_all(content)?, total_size));
        opened = run_blocking(open_whole).await?;
    }
    show(opened.clone());
    if let Some(formatted) = run_blocking(move || Ok(artifact::format(opened))).await? {
        show(formatted);
    }
    Ok(())
}

/// The diff of the edit that a permission request asks about. A large one is left to the Artifacts tab.
pub async fn change_of_request(source: &dyn Source, gate: &Gate) -> Result<Option<String>> {
    let is_change = |artifact: &&Artifact| {
        gate.project.is_some()
            && artifact.name == DIFF_ARTIFACT
            && artifact.size <= Some(FIRST_BYTES as u64)
    };
    let Some(change) = gate.artifacts.iter().find(is_change) else {
        return Ok(None);
    };
    let bytes = read_all(source.artifact(&change.reference).await?)?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}

pub async fn compare(source: &dyn Source, old: &Artifact, new: &Artifact) -> Result<Change> {
    if old.digest.is_some() && old.digest == new.digest {
        return Ok(Change::Same);
    }
    if old.size.max(new.size) > Some(MAX_COMPARED_BYTES) {
        return Ok(Change::NoDiff(NoDiff::TooLarge));
    }
    let old = source.artifact(&old.reference).await?;
    let new = source.artifact(&new.reference).await?;
    run_blocking(move || Ok(Change::between_files(read_all(old)?, read_all(new)?))).await
}

pub fn read_all(content: Content) -> Result<Vec<u8>> {
    match content {
        Content::File(path) => std::fs::read(path).map_err(unreadable),
        Content::Bytes(bytes) => Ok(bytes),
    }
}

fn read_beginning(content: &Content) -> Result<Beginning> {
    match content {
        Content::File(path) => read_beginning_of_file(path).map_err(unreadable),
        Content::Bytes(all) => Ok(Beginning {
            bytes: all[..all.len().min(FIRST_BYTES)].to_vec(),
            total_size: all.len() as u64,
        }),
    }
}

fn read_beginning_of_file(path: &Path) -> std::io::Result<Beginning> {
    let file = std::fs::File::open(path)?;
    let mut bytes = Vec::new();
    (&file).take(FIRST_BYTES as u64).read_to_end(&mut bytes)?;
    let total_size = file.metadata()?.len();
    Ok(Beginning { bytes, total_size })
}

fn unreadable(error: std::io::Error) -> Refusal {
    Refusal::io("read the artifact", &error)
}
