//! Reads a file and computes its SHA-256, within the size limit for artifacts.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::model::{Code, Refusal, Result, hex, limits};

const BUFFER_BYTES: usize = 64 << 10;

pub struct Hashed {
    pub digest: String,
    pub size: u64,
}

pub fn hash_file(path: &Path) -> Result<String> {
    let hashed = read_and_hash(path, |_| Ok(()))?;
    Ok(hashed.digest)
}

#[cfg(feature = "temporal-sdk")]
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    read_and_hash(path, |piece| {
        bytes.extend(piece);
        Ok(())
    })?;
    Ok(bytes)
}

/// Passes the file to `write` piece by piece. The result describes exactly the bytes that were
/// passed, even if the file changes meanwhile.
pub fn read_and_hash(path: &Path, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<Hashed> {
    let cannot_read = |error| Refusal::io(format_args!("read {}", path.display()), &error);
    let too_large = || limits::too_large(&path.display().to_string(), "256 MiB");
    let metadata = path.metadata().map_err(cannot_read)?;
    // Opening a pipe would block for ever.
    if !metadata.is_file() {
        let message = format!("{} is not a regular file", path.display());
        return Err(Refusal::new(Code::IoError, message, "Name a file."));
    }
    if metadata.len() > limits::ARTIFACT_BYTES {
        return Err(too_large());
    }

    let mut file = File::open(path).map_err(cannot_read)?;
    let mut hasher = Sha256::new();
    let mut size = 0;
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let count = file.read(&mut buffer).map_err(cannot_read)?;
        if count == 0 {
            let digest = hex(&hasher.finalize());
            return Ok(Hashed { digest, size });
        }
        size += count as u64;
        // Checked again, since the file may be growing.
        if size > limits::ARTIFACT_BYTES {
            return Err(too_large());
        }
        hasher.update(&buffer[..count]);
        write(&buffer[..count])?;
    }
}
