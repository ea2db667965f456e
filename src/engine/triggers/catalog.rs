//! The project's own workflows: YAML files in its root, or anywhere under `workflows/`.

use std::collections::{BTreeMap, HashSet};
use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::engine::Engine;
use crate::files;
use crate::model::{Code, Problem, Refusal, Result, digest, text};
use crate::workflow::{DeclaredTrigger, Header};

const WORKFLOWS_FOLDER: &str = "workflows";

/// A server reads every file once a second. This saves parsing those that have not changed.
static HEADER_CACHE: Mutex<BTreeMap<PathBuf, CachedHeader>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct CachedHeader {
    /// Of the text that was parsed.
    digest: String,
    /// `None` if the file is not a workflow.
    header: Option<Arc<Header>>,
}

#[derive(Default)]
pub struct Catalog {
    root: PathBuf,
    entries: Vec<Entry>,
}

struct Entry {
    /// Relative to the project's root.
    file: PathBuf,
    name: String,
    header: Arc<Header>,
}

pub struct CatalogTrigger<'a> {
    /// What the store knows it by: its workflow's name and its label.
    pub id: String,
    pub workflow: &'a str,
    pub declared: &'a DeclaredTrigger,
}

impl Engine {
    /// Reads the project's workflow files as they are now.
    pub fn catalog(&self) -> Result<Catalog> {
        let root = self.store.project();
        let mut files = Vec::new();
        if root.exists() {
            find_yaml_files(root, Path::new(""), &mut files)
                .map_err(|error| Refusal::io("list the project's workflows", &error))?;
        }
        files.sort();
        let entries = files.into_iter().filter_map(|file| read_entry(root, file));
        Ok(Catalog {
            root: root.into(),
            entries: entries.collect(),
        })
    }
}

/// `folder` and the paths added to `files` are relative to `root`.
fn find_yaml_files(root: &Path, folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in root.join(folder).read_dir()? {
        let entry = entry?;
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if is_hidden {
            continue;
        }
        let path = folder.join(entry.file_name());
        if is_workflows_folder(&path, &entry)? {
            find_yaml_files(root, &path, files)?;
        } else if has_yaml_extension(&path) && entry.path().is_file() {
            files.push(path);
        }
    }
    Ok(())
}

/// Whether `path` is `workflows/` or a folder inside it.
fn is_workflows_folder(path: &Path, entry: &DirEntry) -> io::Result<bool> {
    // Only `workflows` itself may be a symbolic link. One further down could make a loop.
    if path == Path::new(WORKFLOWS_FOLDER) {
        return Ok(entry.path().is_dir());
    }
    Ok(path.starts_with(WORKFLOWS_FOLDER) && entry.file_type()?.is_dir())
}

fn has_yaml_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
}

/// `None` if the file is not a workflow.
fn read_entry(root: &Path, file: PathBuf) -> Option<Entry> {
    let path = root.join(&file);
    let header = match files::read_text(&path) {
        Ok(text) => parse_header_cached(path, &text)?,
        Err(refusal) if file.starts_with(WORKFLOWS_FOLDER) => {
            Arc::new(Header::unreadable(Problem::new("", refusal.message)))
        }
        // The root holds all sorts of YAML, so an unreadable file there is not worth reporting.
        Err(_) => return None,
    };
    let name = match &header.name {
        Some(name) => name.clone(),
        None => file
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
    };
    Some(Entry { file, name, header })
}

fn parse_header_cached(path: PathBuf, text: &str) -> Option<Arc<Header>> {
    let digest = digest(text);
    let mut cache = HEADER_CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    let cached = cache.entry(path).or_default();
    if cached.digest != digest {
        cached.header = Header::parse(text).map(Arc::new);
        cached.digest = digest;
    }
    cached.header.clone()
}

impl Catalog {
    /// Sorted, with each name once.
    pub fn names(&self) -> Vec<String> {
        let names = self.entries.iter().map(|entry| entry.name.clone());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names.dedup();
        names
    }

    /// Each workflow's name, with its file from the project's root.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.entries
            .iter()
            .map(|entry| (entry.name.as_str(), entry.file.as_path()))
    }

    /// The file of the workflow called `name`. The name is only compared, never used as a path, so
    /// it is safe to take it from a remote caller.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let found: Vec<_> = self
            .entries
            .iter()
            .filter(|entry| entry.name == name)
            .collect();
        match found.as_slice() {
            [only] => Ok(self.root.join(&only.file)),
            [] => Err(self.not_found(name)),
            several => Err(ambiguous_name(name, several)),
        }
    }

    /// Every trigger. One that is in two files of the same workflow name is listed once.
    pub fn triggers(&self) -> impl Iterator<Item = CatalogTrigger<'_>> {
        let mut seen = HashSet::new();
        self.entries
            .iter()
            .flat_map(Entry::triggers)
            .filter(move |trigger| seen.insert(trigger.id.clone()))
    }

    /// The name of each workflow whose triggers cannot be read, with `FILE:LINE: MESSAGE`.
    pub fn unreadable_files(&self) -> impl Iterator<Item = (&str, String)> {
        self.entries.iter().filter_map(|entry| {
            let problem = entry.header.triggers.as_ref().err()?;
            let line = problem.line.unwrap_or(1);
            let fault = format!("{}:{line}: {}", entry.file.display(), problem.message);
            Some((entry.name.as_str(), fault))
        })
    }

    fn not_found(&self, name: &str) -> Refusal {
        // A file that cannot be parsed has no `name` to match, so it may be the one that was meant.
        let broken_file = match self.unreadable_files().next() {
            Some((_, fault)) => format!(" (it may be in {fault})"),
            None => String::new(),
        };
        let suggestion = text::suggest(name, &self.names());
        let name = text::truncate(name, 80);
        let message =
            format!("this project has no workflow called `{name}`{broken_file}; {suggestion}");
        let hint = "Give a workflow's name, not a path. \
                    Its file is in the project's root or under workflows/.";
        Refusal::new(Code::NotFound, message, hint)
    }
}

impl Entry {
    fn triggers(&self) -> impl Iterator<Item = CatalogTrigger<'_>> {
        let declared = self.header.triggers.as_deref().unwrap_or_default();
        declared.iter().map(|declared| CatalogTrigger {
            id: format!("{}\n{}", self.name, declared.label),
            workflow: &self.name,
            declared,
        })
    }
}

fn ambiguous_name(name: &str, entries: &[&Entry]) -> Refusal {
    let files: Vec<_> = entries
        .iter()
        .map(|entry| entry.file.display().to_string())
        .collect();
    let message = format!("{} are each called `{name}`", text::list(&files, "and"));
    let hint = "Give each workflow a `name` of its own.";
    Refusal::new(Code::InvalidWorkflow, message, hint)
}
