//! What a tool call would do to files: a diff to show, and the state of each file that it rests on.

use std::fs::{File, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::patch::{self, FilePatch, Kind};
use super::places::resolve;
use crate::model::tool_call::PATCH_TOOL;
use crate::model::{Result, ToolCall, digest, limits, text};

const MOST_FILES: usize = 200;

#[derive(Default)]
pub struct Edits {
    pub files: Vec<EditedFile>,
    pub diff: String,
    pub notes: Vec<String>,
}

pub struct EditedFile {
    /// "Edit", "Write" or "Delete".
    pub verb: &'static str,
    /// As the model wrote it.
    pub written: String,
    path: PathBuf,
    state: FileState,
    stamp: Option<Stamp>,
}

/// All that a diff rests on.
#[derive(PartialEq)]
struct FileState {
    /// Where the path leads, once links are followed.
    resolved: PathBuf,
    content: Content,
}

#[derive(PartialEq)]
enum Content {
    Missing,
    Digest(String),
    /// It is too large, unreadable or not a file, so its stamp stands in for its bytes.
    Unread(Option<Stamp>),
}

/// The inode, the size and the time of the last change.
type Stamp = (u64, u64, i64, i64);

impl Edits {
    /// Reads the files as they are now. It has none for a tool that is not known to edit.
    pub fn of(call: &ToolCall, cwd: &Path, project: &Path) -> Result<Self> {
        let mut builder = Builder {
            cwd,
            project,
            edits: Self::default(),
        };
        let input = &*call.input;
        match (call.tool.as_str(), call.file()) {
            (PATCH_TOOL, _) => {
                let patches = patch::parse(input["command"].as_str().unwrap_or_default());
                if patches.len() > MOST_FILES {
                    return Err(limits::too_large("the patch", "200 files"));
                }
                patches.iter().for_each(|patch| builder.add_patch(patch));
            }
            ("Write" | "write_file", Some(file)) => {
                let content = input["content"].as_str().map(String::from);
                builder.add("Write", file, |old| Some((old, content?)));
            }
            ("Edit" | "MultiEdit" | "replace", Some(file)) => {
                builder.add("Edit", file, |old| {
                    with_plain_endings(old, |old| edited(old, call))
                });
            }
            ("NotebookEdit", Some(file)) => builder.add("Edit", file, |_| None),
            _ => {}
        }
        Ok(builder.edits)
    }

    /// The first file that is no longer what the diff was made from.
    pub fn changed(&self) -> Option<&EditedFile> {
        self.files.iter().find(|file| file.has_changed())
    }

    /// The same, but cheap enough for every second: it reads only the files that were touched.
    pub fn changed_by_stamp(&self) -> Option<&EditedFile> {
        let mut touched = self
            .files
            .iter()
            .filter(|file| stamp(&file.path) != file.stamp);
        touched.find(|file| file.has_changed())
    }
}

impl EditedFile {
    pub fn resolved(&self) -> &Path {
        &self.state.resolved
    }

    /// Its path inside the project, or else its whole path.
    pub fn shown_in(&self, project: &Path) -> String {
        let path = self.resolved();
        path.strip_prefix(project)
            .unwrap_or(path)
            .display()
            .to_string()
    }

    fn has_changed(&self) -> bool {
        read(&self.path).0 != self.state
    }
}

struct Builder<'a> {
    cwd: &'a Path,
    project: &'a Path,
    edits: Edits,
}

impl Builder<'_> {
    /// `change` is given the file's text, and returns the two texts to compare.
    fn add(
        &mut self,
        verb: &'static str,
        written: &str,
        change: impl FnOnce(String) -> Option<(String, String)>,
    ) {
        let path = self.cwd.join(written);
        let stamp = stamp(&path);
        let (state, old_text) = read(&path);
        let file = EditedFile {
            verb,
            written: written.into(),
            path,
            state,
            stamp,
        };
        let name = text::one_line(&file.shown_in(self.project));
        let is_named_again = self
            .edits
            .files
            .iter()
            .any(|other| other.resolved() == file.resolved());
        match old_text.filter(|_| !is_named_again).and_then(change) {
            Some((old, new)) => self.edits.diff += &file_diff(&file, &name, &old, &new),
            None => self.edits.notes.push(format!(
                "No diff of {name} could be worked out, so read the call's arguments."
            )),
        }
        self.edits.files.push(file);
    }

    fn add_patch(&mut self, patch: &FilePatch) {
        let apply = |old| with_plain_endings(old, |old| patch.apply(old));
        match (patch.kind, patch.moves_to) {
            (Kind::Add, _) => self.add("Write", patch.path, apply),
            (Kind::Delete, _) => self.add("Delete", patch.path, apply),
            (Kind::Update, None) => self.add("Edit", patch.path, apply),
            (Kind::Update, Some(destination)) => {
                let mut moved = None;
                self.add("Delete", patch.path, |old| {
                    moved = patch.apply(&old);
                    Some((old, String::new()))
                });
                self.add("Write", destination, |old| Some((old, moved?)));
            }
        }
    }
}

fn file_diff(file: &EditedFile, name: &str, old: &str, new: &str) -> String {
    let side = |prefix, exists| match (exists, name.starts_with('/')) {
        (false, _) => "/dev/null".into(),
        (true, true) => name.into(),
        (true, false) => format!("{prefix}/{name}"),
    };
    let before: String = side("a", file.state.content != Content::Missing);
    let after = side("b", file.verb != "Delete");
    format!("--- {before}\n+++ {after}\n{}", text::diff(old, new))
}

/// A model writes LF whatever the file has, and the assistants allow for that.
fn with_plain_endings(
    old: String,
    change: impl FnOnce(&str) -> Option<String>,
) -> Option<(String, String)> {
    let old = old.replace("\r\n", "\n");
    let new = change(&old)?;
    Some((old, new))
}

/// It reads only the arguments that this tool does, so that no other can change the diff.
fn edited(text: &str, call: &ToolCall) -> Option<String> {
    match call.tool.as_str() {
        "MultiEdit" => {
            let mut edits = call.input["edits"].as_array()?.iter();
            edits.try_fold(text.to_owned(), |text, edit| {
                replaced(&text, edit, "replace_all")
            })
        }
        "replace" => replaced(text, &call.input, "allow_multiple"),
        _ => replaced(text, &call.input, "replace_all"),
    }
}

/// `None` where the assistant would refuse the edit, or would guess at its place.
fn replaced(text: &str, edit: &Value, switch_for_all: &str) -> Option<String> {
    let old = edit["old_string"].as_str()?.replace("\r\n", "\n");
    let new = edit["new_string"].as_str()?.replace("\r\n", "\n");
    if old.is_empty() {
        return text.is_empty().then_some(new);
    }
    let count = text.matches(&old).count();
    let replaces_all = edit[switch_for_all] == true;
    let fits = count.saturating_mul(new.len()) <= limits::VALUE_BYTES;
    (fits && (count == 1 || count > 1 && replaces_all)).then(|| text.replace(&old, &new))
}

/// The file's state, and its text if it has any. A missing file has the empty text.
fn read(path: &Path) -> (FileState, Option<String>) {
    let (content, text) = match read_bytes(path) {
        Ok(bytes) => (
            Content::Digest(digest(&bytes)),
            String::from_utf8(bytes).ok(),
        ),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            (Content::Missing, Some(String::new()))
        }
        Err(_) => (Content::Unread(stamp(path)), None),
    };
    let resolved = resolve(path);
    (FileState { resolved, content }, text)
}

fn read_bytes(path: &Path) -> std::io::Result<Vec<u8>> {
    let limit = limits::VALUE_BYTES as u64;
    let metadata = path.metadata()?;
    // Opening a pipe would block for ever.
    if !metadata.is_file() || metadata.len() > limit {
        return Err(ErrorKind::Unsupported.into());
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(2 * limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn stamp(path: &Path) -> Option<Stamp> {
    let of = |file: Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    path.metadata().ok().map(of)
}
