//! Artifacts that can be read only once, or only by this process: stdin and pipes.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

use crate::model::{AskedFile, Refusal, Result, limits};

/// The artifacts of an ask, with each pipe read to its end. Its bytes last as long as the temporary paths do.
pub fn read(dir: &Path, paths: Vec<String>) -> Result<(Vec<AskedFile>, Vec<TempPath>)> {
    let mut files: Vec<AskedFile> = Vec::new();
    let mut spools = Vec::new();
    for path in paths {
        let Some(name) = name_of_pipe(dir, &path) else {
            files.push(AskedFile {
                name: path,
                piped: None,
            });
            continue;
        };
        let taken = files.iter().any(|file| file.name == name);
        let name = if taken {
            format!("{name}-{}", files.len() + 1)
        } else {
            name
        };
        let spool = spool(dir, &path)?;
        files.push(AskedFile {
            name,
            piped: Some(spool.to_path_buf()),
        });
        spools.push(spool);
    }
    Ok((files, spools))
}

/// What approvers see it as. `None` for an ordinary file.
fn name_of_pipe(dir: &Path, path: &str) -> Option<String> {
    if path == "-" || path == "/dev/stdin" {
        return Some("stdin".into());
    }
    // Even if a file stands behind it, the number means nothing to another process.
    if path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/") {
        return Some("pipe".into());
    }
    let path = dir.join(path);
    let is_pipe = path.metadata().ok()?.file_type().is_fifo();
    is_pipe.then(|| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    })
}

fn spool(dir: &Path, path: &str) -> Result<TempPath> {
    let cannot = |error| {
        Refusal::io(
            format_args!("read {}", if path == "-" { "stdin" } else { path }),
            &error,
        )
    };
    let input: Box<dyn Read> = match path {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(File::open(dir.join(path)).map_err(cannot)?),
    };
    let mut spool =
        NamedTempFile::new().map_err(|error| Refusal::io("make a temporary file", &error))?;
    let size =
        std::io::copy(&mut input.take(limits::ARTIFACT_BYTES + 1), &mut spool).map_err(cannot)?;
    if size > limits::ARTIFACT_BYTES {
        return Err(limits::too_large("the piped artifact", "256 MiB"));
    }
    Ok(spool.into_temp_path())
}
