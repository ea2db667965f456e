//! Copies artifacts that arrive on stdin or a pipe to temporary files. They can be read only once,
//! and only by this process.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

use crate::model::{AskedFile, Refusal, Result, limits};

/// The artifacts of an ask.
#[derive(Default)]
pub struct Artifacts {
    pub files: Vec<AskedFile>,
    /// The copies of those that were piped. Dropping these deletes them.
    pub copies: Vec<TempPath>,
}

/// Reads each pipe among `paths` to its end. Ordinary files are only named.
pub fn read_artifacts(dir: &Path, paths: Vec<String>) -> Result<Artifacts> {
    let mut artifacts = Artifacts::default();
    for path in paths {
        let Some(mut name) = name_of_pipe(dir, &path) else {
            artifacts.files.push(AskedFile {
                name: path,
                piped: None,
            });
            continue;
        };
        if artifacts.files.iter().any(|file| file.name == name) {
            name = format!("{name}-{}", artifacts.files.len() + 1);
        }
        let copy = copy_pipe(dir, &path)?;
        let piped = Some(copy.to_path_buf());
        artifacts.files.push(AskedFile { name, piped });
        artifacts.copies.push(copy);
    }
    Ok(artifacts)
}

/// The name that approvers see a pipe under. `None` for an ordinary file.
fn name_of_pipe(dir: &Path, path: &str) -> Option<String> {
    if path == "-" || path == "/dev/stdin" {
        return Some("stdin".into());
    }
    // Even if the descriptor is a file's, its number means nothing to another process.
    if path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/") {
        return Some("pipe".into());
    }
    let path = dir.join(path);
    if !path.metadata().ok()?.file_type().is_fifo() {
        return None;
    }
    let name = path.file_name().unwrap_or_default();
    Some(name.to_string_lossy().into_owned())
}

fn copy_pipe(dir: &Path, path: &str) -> Result<TempPath> {
    let is_stdin = path == "-";
    let shown = if is_stdin { "stdin" } else { path };
    let cannot_read = |error| Refusal::io(format_args!("read {shown}"), &error);
    let pipe: Box<dyn Read> = if is_stdin {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(dir.join(path)).map_err(cannot_read)?)
    };
    let mut copy =
        NamedTempFile::new().map_err(|error| Refusal::io("make a temporary file", &error))?;
    let mut bounded = pipe.take(limits::ARTIFACT_BYTES + 1);
    let size = std::io::copy(&mut bounded, &mut copy).map_err(cannot_read)?;
    if size > limits::ARTIFACT_BYTES {
        return Err(limits::too_large("the piped artifact", "256 MiB"));
    }
    Ok(copy.into_temp_path())
}
