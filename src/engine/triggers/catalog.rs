//! The project's own workflows: YAML files with `steps`, in its root or anywhere under `workflows/`.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::engine::Engine;
use crate::files;
use crate::model::{Code, Problem, Refusal, Result, digest, text};
use crate::workflow::triggers::{self, Declared, Heading};

const FOLDER: &str = "workflows";

/// A file's digest and what was parsed from it.
type Parsed = (String, Option<Arc<Heading>>);

/// Files are read afresh each time, which is every second, but parsed only when they have changed.
static PARSED: Mutex<BTreeMap<PathBuf, Parsed>> = Mutex::new(BTreeMap::new());

pub struct Catalog {
    root: PathBuf,
    entries: Vec<Entry>,
}

struct Entry {
    /// From the project's root.
    file: PathBuf,
    name: String,
    heading: Arc<Heading>,
}

impl Engine {
    pub fn catalog(&self) -> Result<Catalog> {
        let root = self.store.project();
        let mut files = Vec::new();
        if root.exists() {
            gather(root, Path::new(""), &mut files)
                .map_err(|error| Refusal::io("list the project's workflows", &error))?;
        }
        files.sort();
        let entries = files.into_iter().filter_map(|file| {
            let heading = match files::read_text(&root.join(&file)) {
                Ok(text) => parsed(root.join(&file), &text)?,
                // The root holds all sorts of YAML.
                Err(_) if !file.starts_with(FOLDER) => return None,
                Err(refusal) => Arc::new(Heading {
                    name: None,
                    triggers: Err(Problem::new("", refusal.message)),
                }),
            };
            let name = heading.name.clone().unwrap_or_else(|| {
                file.file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into()
            });
            Some(Entry {
                file,
                name,
                heading,
            })
        });
        Ok(Catalog {
            root: root.into(),
            entries: entries.collect(),
        })
    }
}

fn gather(root: &Path, folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in root.join(folder).read_dir()? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        let yaml = path
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"));
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // A link to a folder is followed only at the top, where it cannot make a loop.
        if path.starts_with(FOLDER) && entry.file_type()?.is_dir()
            || path == Path::new(FOLDER) && entry.path().is_dir()
        {
            gather(root, &path, files)?;
        } else if yaml && entry.path().is_file() {
            files.push(path);
        }
    }
    Ok(())
}

fn parsed(file: PathBuf, text: &str) -> Option<Arc<Heading>> {
    let digest = digest(text);
    let mut known = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
    let (seen, heading) = known.entry(file).or_default();
    if *seen != digest {
        (*seen, *heading) = (digest, triggers::heading(text).map(Arc::new));
    }
    heading.clone()
}

impl Catalog {
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .entries
            .iter()
            .map(|entry| entry.name.clone())
            .collect();
        names.sort();
        names.dedup();
        names
    }

    /// The file of the workflow called `name`, which is only ever compared and never made into a path.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let found: Vec<_> = self
            .entries
            .iter()
            .filter(|entry| entry.name == name)
            .collect();
        match found.as_slice() {
            [only] => Ok(self.root.join(&only.file)),
            [] => {
                // A file that cannot be parsed cannot give its name.
                let unnamed = self
                    .faults()
                    .next()
                    .map(|(_, fault)| format!(" (it may be in {fault})"))
                    .unwrap_or_default();
                let near = text::suggest(name, &self.names());
                let message = format!(
                    "this project has no workflow called `{}`{unnamed}; {near}",
                    text::cut(name, 80)
                );
                let hint = "Give a workflow's name, not a path. Its file is in the project's root or under workflows/.";
                Err(Refusal::new(Code::NotFound, message, hint))
            }
            several => {
                let files: Vec<_> = several
                    .iter()
                    .map(|entry| entry.file.display().to_string())
                    .collect();
                let message = format!("{} are each called `{name}`", text::list(&files, "and"));
                Err(Refusal::new(
                    Code::InvalidWorkflow,
                    message,
                    "Give each workflow a `name` of its own.",
                ))
            }
        }
    }

    /// Each trigger with its id and its workflow's name. A copied file's triggers count once.
    pub(super) fn triggers(&self) -> impl Iterator<Item = (String, &str, &Declared)> {
        let mut seen = HashSet::new();
        let all = self.entries.iter().flat_map(|entry| {
            let declared = entry.heading.triggers.iter().flatten();
            declared.map(|declared| {
                (
                    format!("{}\n{}", entry.name, declared.label),
                    entry.name.as_str(),
                    declared,
                )
            })
        });
        all.filter(move |(id, ..)| seen.insert(id.clone()))
    }

    /// Each workflow whose triggers cannot be read, and why.
    pub fn faults(&self) -> impl Iterator<Item = (&str, String)> {
        self.entries.iter().filter_map(|entry| {
            let problem = entry.heading.triggers.as_ref().err()?;
            let fault = format!(
                "{}:{}: {}",
                entry.file.display(),
                problem.line.unwrap_or(1),
                problem.message
            );
            Some((entry.name.as_str(), fault))
        })
    }
}
