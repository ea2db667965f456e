//! The places on disk that a tool call names, which rules are checked against.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::files::in_home;
use crate::model::rules::is_setting;

/// No longer text is a path.
const PATH_BYTES: usize = 4096;
/// An argument with one of these in its name holds a path.
const PATH_WORDS: [&str; 4] = ["path", "file", "dir", "folder"];

/// Every place that an assistant might take `written` to mean.
pub fn readings(written: &str, cwd: &Path) -> Vec<String> {
    let path = cwd.join(written);
    let mut places = vec![resolve(&path)];
    if written.starts_with('~') {
        places.push(resolve(&in_home(written)));
    }
    // A settings folder may be a link to a folder with an ordinary name.
    if is_setting(written) {
        places.push(path);
    }
    places.dedup();
    places
        .iter()
        .map(|place| place.display().to_string())
        .collect()
}

/// What looks like a path in the arguments of a tool that holdpoint does not know. A wrong guess
/// mostly costs a question to a person.
pub fn likely_paths<'a>(name: &str, value: &'a Value) -> Vec<&'a str> {
    match value {
        Value::Object(members) => members
            .iter()
            .flat_map(|(name, member)| likely_paths(name, member))
            .collect(),
        Value::Array(items) => items
            .iter()
            .flat_map(|item| likely_paths(name, item))
            .collect(),
        Value::String(text) if text.len() <= PATH_BYTES => {
            let text = text.strip_prefix("file://").unwrap_or(text);
            let name = name.to_lowercase();
            let is_path = PATH_WORDS.iter().any(|word| name.contains(word))
                || text.starts_with(['/', '~'])
                || text.split('/').any(|part| part == "..");
            Vec::from_iter(is_path.then_some(text))
        }
        _ => Vec::new(),
    }
}

/// Where a write to `path` would land. Unlike `canonicalize`, it works for a file that is not there yet.
pub fn resolve(path: &Path) -> PathBuf {
    resolve_at(path, 0)
}

fn resolve_at(path: &Path, depth: usize) -> PathBuf {
    const DEEPEST: usize = 100;
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let (Some(folder), Some(name), true) = (path.parent(), path.file_name(), depth < DEEPEST)
    else {
        return path.into();
    };
    match path.read_link() {
        Ok(target) => resolve_at(&folder.join(target), depth + 1),
        Err(_) => resolve_at(folder, depth + 1).join(name),
    }
}
