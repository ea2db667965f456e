//! Reads and edits the small files that people write by hand.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml_edit::DocumentMut;

use crate::model::{Code, Refusal, Result, limits};

/// Refuses a file that is larger than 4 MiB, or not UTF-8.
pub fn read_text(path: &Path) -> Result<String> {
    let cannot_read = |error| Refusal::io(format_args!("read {}", path.display()), &error);
    let file = File::open(path).map_err(cannot_read)?;
    // One byte past the limit is enough to know that the file is too large.
    let mut bounded = file.take(limits::VALUE_BYTES as u64 + 1);
    let mut bytes = Vec::new();
    bounded.read_to_end(&mut bytes).map_err(cannot_read)?;
    if bytes.len() > limits::VALUE_BYTES {
        return Err(limits::too_large(&path.display().to_string(), "4 MiB"));
    }
    std::io::read_to_string(bytes.as_slice()).map_err(cannot_read)
}

/// A file that is not there reads as empty.
pub fn read_toml<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match read_text(path) {
        Ok(text) => parse_toml(&text, &path.display().to_string()),
        Err(refusal) if refusal.code == Code::NotFound => Ok(T::default()),
        Err(refusal) => Err(refusal),
    }
}

/// An error gives the line's number but not its text, in case someone put a secret there.
pub fn parse_toml<T: DeserializeOwned>(text: &str, name: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = line_of(&error, text);
        let message = format!("{name}:{line}: {}", error.message());
        let hint = "Correct that line and try again.";
        Refusal::new(Code::InvalidConfig, message, hint)
    })
}

/// Changes a file in place, keeping its comments and layout. One that is not there is made.
pub fn edit_toml(file: &Path, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    let text = if file.exists() {
        read_text(file)?
    } else {
        String::new()
    };
    let mut document = text.parse::<DocumentMut>().map_err(|error| {
        let message = format!("{}: {}", file.display(), error.message());
        Refusal::new(Code::InvalidConfig, message, "Correct that and try again.")
    })?;
    change(&mut document)?;
    replace(file, &document.to_string())
}

/// Gives a file new content all at once. One that is not there is made.
pub fn replace(file: &Path, text: &str) -> Result<()> {
    // Dotfiles are often links. Write to the file behind one, rather than replace the link.
    let file = file.canonicalize().unwrap_or(file.into());
    write_atomically(&file, text)
        .map_err(|error| Refusal::io(format_args!("write {}", file.display()), &error))
}

fn write_atomically(file: &Path, text: &str) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    // A project's file may be shared, and a draft is readable by its owner alone.
    if let Ok(old) = file.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.persist(file)?;
    Ok(())
}

/// Reads a leading `~/` as a shell would.
pub fn in_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

fn line_of(error: &toml::de::Error, text: &str) -> usize {
    let offset = error.span().map_or(0, |span| span.start);
    let before = text.get(..offset).unwrap_or_default();
    before.matches('\n').count() + 1
}
