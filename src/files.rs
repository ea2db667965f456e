//! Reads the small files that people write by hand.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::model::{Code, Refusal, Result, limits};

pub fn read_text(path: &Path) -> Result<String> {
    let cannot = |error| Refusal::io(format_args!("read {}", path.display()), &error);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| {
            file.take(limits::VALUE_BYTES as u64 + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(cannot)?;
    if bytes.len() > limits::VALUE_BYTES {
        return Err(limits::too_large(&path.display().to_string(), "4 MiB"));
    }
    std::io::read_to_string(bytes.as_slice()).map_err(cannot)
}

/// A file that is not there reads as empty.
pub fn read_toml<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match read_text(path) {
        Ok(text) => parse_toml(&text, &path.display().to_string()),
        Err(refusal) if refusal.code == Code::NotFound => Ok(T::default()),
        Err(refusal) => Err(refusal),
    }
}

/// The error gives the line without quoting it, since a misplaced key may stand there.
pub fn parse_toml<T: DeserializeOwned>(text: &str, name: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = error
            .span()
            .and_then(|span| text.get(..span.start))
            .unwrap_or_default();
        let message = format!(
            "{name}:{}: {}",
            before.matches('\n').count() + 1,
            error.message()
        );
        Refusal::new(
            Code::InvalidConfig,
            message,
            "Correct that line and try again.",
        )
    })
}
