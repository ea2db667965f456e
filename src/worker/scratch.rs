//! Takes a run's scratch folder to whichever worker has its next step.
//!
//! Its path is in the run's values, so it is the same on every worker. It is there only during a step.

use std::collections::{BTreeMap, HashSet};
use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::shared::Folder;
use crate::model::{Pin, Refusal, Result, RunRecord, limits};
use crate::store::{Store, hash_file, read_file};

const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = 1 << 30;
const FILES_AT_ONCE: usize = 4;

/// What is in a scratch folder, by the path inside it. A folder comes before what it holds.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Listing(BTreeMap<PathBuf, Entry>);

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Folder,
    Link(PathBuf),
    File {
        digest: String,
        size: u64,
        mode: u32,
        modified: SystemTime,
    },
}

/// The scratch folder, for as long as it is on this worker.
pub struct Scratch {
    path: PathBuf,
    home: PathBuf,
    /// Held open, so that no other folder can have its inode.
    home_file: File,
    made: Metadata,
    listing: Listing,
}

fn home(run: &RunRecord) -> PathBuf {
    // The id comes from the shared store, and this folder gets removed.
    let id = run.scratch_owner().0.replace(['/', '.'], "-");
    format!("/tmp/holdpoint-{id}").into()
}

pub fn path(run: &RunRecord) -> PathBuf {
    Store::scratch_in(&home(run), run.scratch_owner())
}

impl Listing {
    pub async fn read(folder: &Folder, digest: Option<&String>) -> Result<Self> {
        match digest {
            Some(digest) => folder.get_json(digest).await,
            None => Ok(Self::default()),
        }
    }

    /// The pin's file as it is now, which is at `inside`. `None` if it is missing.
    pub fn now(&self, pin: &Pin, inside: &Path) -> Option<Pin> {
        if let Some(Entry::File { digest, size, .. }) = self.0.get(inside) {
            return Some(Pin {
                path: pin.path.clone(),
                digest: digest.clone(),
                size: *size,
            });
        }
        // Only a worker that has the folder can follow these, and it does before the next step.
        let is_link = |path| matches!(self.0.get(path), Some(Entry::Link(_)));
        let leads_away = inside.ancestors().any(is_link)
            || inside.components().any(|part| part == Component::ParentDir);
        leads_away.then(|| pin.clone())
    }
}

impl Scratch {
    pub async fn fetch(folder: &Folder, run: &RunRecord, digest: Option<&String>) -> Result<Self> {
        let (home, path) = (home(run), path(run));
        let cannot_make = |error| {
            Refusal::io(
                format_args!("make the scratch folder {}", path.display()),
                &error,
            )
        };
        let make = || {
            // A worker that was lost on this machine may have left one.
            remove(&home)?;
            DirBuilder::new().mode(0o700).create(&home)?;
            std::fs::create_dir_all(&path)?;
            let file = File::open(&home)?;
            Ok((file.metadata()?, file))
        };
        let (made, home_file) = make().map_err(cannot_make)?;
        let listing = Listing::read(folder, digest).await?;
        let scratch = Self {
            path: path.clone(),
            home,
            home_file,
            made,
            listing,
        };
        let place = async |(inside, entry): (&PathBuf, &Entry)| {
            let path = path.join(inside);
            match entry {
                Entry::Folder => std::fs::create_dir_all(path),
                Entry::Link(target) => symlink(target, path),
                Entry::File {
                    digest,
                    mode,
                    modified,
                    ..
                } => write_file(&path, &folder.get(digest).await?, *mode)
                    .and_then(|file| file.set_modified(*modified)),
            }
            .map_err(cannot_make)
        };
        stream::iter(&scratch.listing.0)
            .map(place)
            .buffered(FILES_AT_ONCE)
            .try_collect::<()>()
            .await?;
        Ok(scratch)
    }

    /// Whether the file has been written since this folder was fetched. File times are coarse, so
    /// one is compared with another.
    pub fn is_older_than(&self, file: &Metadata) -> bool {
        (self.made.ctime(), self.made.ctime_nsec()) <= (file.ctime(), file.ctime_nsec())
    }

    /// Stores what has changed. Returns the digest of the listing, if that is new.
    pub async fn keep(&mut self, folder: &Folder) -> Result<Option<String>> {
        let listing = self.list()?;
        if listing == self.listing {
            return Ok(None);
        }
        let mut stored: HashSet<_> = self.listing.0.values().filter_map(Entry::digest).collect();
        let new_files = listing
            .0
            .iter()
            .filter(|(_, entry)| entry.digest().is_some_and(|digest| stored.insert(digest)));
        let store = async |(inside, entry): (&PathBuf, &Entry)| {
            let path = self.path.join(inside);
            if Some(&folder.put(read_file(&path)?).await?) == entry.digest() {
                return Ok(());
            }
            let still_written = std::io::Error::other("something is still writing it");
            Err(Refusal::io(
                format_args!("copy {}", path.display()),
                &still_written,
            ))
        };
        stream::iter(new_files)
            .map(store)
            .buffer_unordered(FILES_AT_ONCE)
            .try_collect::<()>()
            .await?;
        let digest = folder.put_json(&listing).await?;
        self.listing = listing;
        Ok(Some(digest))
    }

    fn list(&self) -> Result<Listing> {
        let cannot_read = |error| Refusal::io("read the scratch folder", &error);
        let (mut listing, mut bytes) = (Listing::default(), 0);
        let mut unread = Vec::from_iter(self.path.is_dir().then(PathBuf::new));
        while let Some(folder) = unread.pop() {
            for file in self.path.join(&folder).read_dir().map_err(cannot_read)? {
                let file = file.map_err(cannot_read)?;
                let (inside, about) = (
                    folder.join(file.file_name()),
                    file.metadata().map_err(cannot_read)?,
                );
                bytes += about.len();
                if listing.0.len() >= MOST_FILES || bytes > MOST_BYTES {
                    return Err(limits::too_large(
                        "the scratch folder",
                        "10,000 files or 1 GiB",
                    ));
                }
                if inside.to_str().is_none() {
                    return Err(cannot_read(std::io::Error::other(format!(
                        "the name {inside:?} is not text"
                    ))));
                }
                let entry = if about.is_dir() {
                    unread.push(inside.clone());
                    Entry::Folder
                } else if about.is_symlink() {
                    Entry::Link(file.path().read_link().map_err(cannot_read)?)
                } else if about.is_file() {
                    Entry::File {
                        digest: hash_file(&file.path())?,
                        size: about.len(),
                        mode: about.mode(),
                        modified: about
                            .modified()
                            .map_err(cannot_read)?
                            .max(SystemTime::UNIX_EPOCH),
                    }
                } else {
                    // A pipe or a socket means nothing on another machine.
                    continue;
                };
                listing.0.insert(inside, entry);
            }
        }
        Ok(listing)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // If this worker was taken for lost, another on the same machine may have made its own.
        let inode = |about: std::io::Result<Metadata>| about.ok().map(|about| about.ino());
        if inode(self.home.metadata()) == inode(self.home_file.metadata()) {
            let _ = remove(&self.home);
        }
    }
}

impl Entry {
    fn digest(&self) -> Option<&String> {
        match self {
            Self::File { digest, .. } => Some(digest),
            _ => None,
        }
    }
}

fn remove(folder: &Path) -> std::io::Result<()> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        // Some tools leave folders that are read-only.
        Err(_) => {
            std::process::Command::new("chmod")
                .args(["-R", "u+rwX"])
                .arg(folder)
                .output()?;
            std::fs::remove_dir_all(folder)
        }
        removed => removed,
    }
}

/// Puts the whole file in place at once, with the folders above it.
pub fn write_file(path: &Path, bytes: &[u8], mode: u32) -> std::io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft
        .as_file()
        .set_permissions(Permissions::from_mode(mode & 0o777))?;
    Ok(draft.persist(path)?)
}
