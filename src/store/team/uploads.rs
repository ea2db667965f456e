//! Files that are sent with a remote `ask`.
//!
//! Each upload is stored under its digest. The ask then gets a folder of hard links, which give the
//! uploads their names, and its gate pins the files in that folder.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

use crate::model::{Code, Refusal, Result, text};
use crate::store::{Store, hash_file, new_id};

// Old files in these folders are deleted, and `--store` may name any folder. So they have names
// that the user's own folders will not.
pub const UPLOADS: &str = ".ask-uploads";
pub const ASK_FOLDERS: &str = ".ask-folders";
/// How long a file is kept if no unfinished run uses it.
const UNUSED_LIFETIME: Duration = Duration::from_secs(3_600);

impl Store {
    pub fn begin_upload(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(self.folder(UPLOADS)?).map_err(|error| self.cannot_write(&error))
    }

    /// Stores the file under its digest, and returns that.
    pub fn finish_upload(&self, file: NamedTempFile) -> Result<String> {
        let digest = hash_file(file.path())?;
        let path = self.folder(UPLOADS)?.join(&digest);
        let cannot_write = |error| self.cannot_write(&error);
        file.as_file().sync_all().map_err(cannot_write)?;
        file.persist(path)
            .map_err(|failed| cannot_write(failed.error))?;
        Ok(digest)
    }

    /// Makes a folder for one ask. `files` gives the name and the digest of each upload to put in
    /// it.
    pub fn stage_uploads<'a>(
        &self,
        files: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<PathBuf> {
        let uploads = self.folder(UPLOADS)?;
        let ask_folder = self.folder(Path::new(ASK_FOLDERS).join(new_id()?))?;
        for (name, digest) in files {
            let upload = find_upload(&uploads, digest)?;
            if !stays_inside_folder(name) {
                return Err(invalid_name(
                    name,
                    "it must be relative, with no `.` or `..`",
                ));
            }
            link_upload(&upload, &ask_folder, name).map_err(|error| invalid_name(name, error))?;
        }
        Ok(ask_folder)
    }

    /// Deletes old uploads, and old folders of asks that have finished.
    pub fn sweep_uploads(&self) -> Result<()> {
        let sql = "SELECT DISTINCT state ->> 'dir' FROM runs
                   WHERE status IN ('running', 'waiting') AND json_valid(state)";
        let run_dirs: Vec<String> = self.read(|tx| tx.all(sql, [], |row| Ok(row.get(0)?)))?;
        // Compare names and not whole paths, since the store may be reached by more than one path.
        let in_use: HashSet<_> = run_dirs
            .iter()
            .filter_map(|dir| Path::new(dir).file_name())
            .collect();
        for folder in [UPLOADS, ASK_FOLDERS] {
            remove_old_entries(&self.dir().join(folder), &in_use)
                .map_err(|error| self.cannot_write(&error))?;
        }
        Ok(())
    }
}

fn find_upload(uploads: &Path, digest: &str) -> Result<PathBuf> {
    let path = uploads.join(digest);
    // The digest comes from a caller, so it must not be able to name some other file.
    let is_hex = digest.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hex && path.is_file() {
        return Ok(path);
    }
    let digest = text::truncate(digest, 80);
    let message = format!("nothing was uploaded as `{digest}` in the last hour");
    let hint = "Send the file to POST /uploads, and use its ref.";
    Err(Refusal::new(Code::NotFound, message, hint))
}

fn stays_inside_folder(name: &str) -> bool {
    let mut components = Path::new(name).components();
    components.all(|component| matches!(component, Component::Normal(_)))
}

fn link_upload(upload: &Path, ask_folder: &Path, name: &str) -> io::Result<()> {
    let link = ask_folder.join(name);
    let parent = link.parent().unwrap_or(ask_folder);
    fs::create_dir_all(parent)?;
    fs::hard_link(upload, &link)?;
    File::open(parent)?.sync_all()
}

fn invalid_name(name: &str, why: impl std::fmt::Display) -> Refusal {
    let message = format!(
        "`{}` cannot name an artifact: {why}",
        text::truncate(name, 80)
    );
    let hint = "Give each a name of its own, such as out/plan.diff.";
    Refusal::new(Code::InvalidParams, message, hint)
}

fn remove_old_entries(folder: &Path, in_use: &HashSet<&OsStr>) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    for entry in folder.read_dir()? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        let is_old = metadata.modified()? + UNUSED_LIFETIME < SystemTime::now();
        if !is_old || in_use.contains(entry.file_name().as_os_str()) {
            continue;
        }
        if metadata.is_dir() {
            fs::remove_dir_all(entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
