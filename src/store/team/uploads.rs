//! Files sent with a remote `ask`. Each ask gets a folder of links to them, which is what its gate pins.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

use crate::model::{Code, Refusal, Result, text};
use crate::store::{Store, hash_file, new_id};

// Names that no folder of the user's own will have, since they are swept and `--store` may name any folder.
const UPLOADS: &str = ".ask-uploads";
const ASKS: &str = ".ask-folders";
/// How long a file that no unfinished run uses is kept.
const KEPT: Duration = Duration::from_secs(3_600);

impl Store {
    pub fn begin_upload(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(self.folder(UPLOADS)?).map_err(|error| self.cannot_write(&error))
    }

    /// Returns its digest.
    pub fn finish_upload(&self, file: NamedTempFile) -> Result<String> {
        let (digest, folder) = (hash_file(file.path())?, self.folder(UPLOADS)?);
        let kept = file
            .as_file()
            .sync_all()
            .and_then(|()| Ok(file.persist(folder.join(&digest))?));
        kept.map(|_| digest)
            .map_err(|error| self.cannot_write(&error))
    }

    /// A new folder that holds each upload under its name.
    pub fn stage_uploads<'a>(
        &self,
        named: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<PathBuf> {
        let (uploads, dir) = (
            self.folder(UPLOADS)?,
            self.folder(Path::new(ASKS).join(new_id()?))?,
        );
        for (name, digest) in named {
            let upload = uploads.join(digest);
            if !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) || !upload.is_file() {
                let message = format!(
                    "nothing was uploaded as `{}` in the last hour",
                    text::cut(digest, 80)
                );
                return Err(Refusal::new(
                    Code::NotFound,
                    message,
                    "Send the file to POST /uploads, and use its ref.",
                ));
            }
            let unusable = |why: &dyn std::fmt::Display| {
                let message = format!("`{}` cannot name an artifact: {why}", text::cut(name, 80));
                Refusal::new(
                    Code::InvalidParams,
                    message,
                    "Give each a name of its own, such as out/plan.diff.",
                )
            };
            if !Path::new(name)
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
            {
                return Err(unusable(&"it must be relative, with no `.` or `..`"));
            }
            let link = dir.join(name);
            let folder = link.parent().unwrap_or(&dir);
            std::fs::create_dir_all(folder)
                .and_then(|()| std::fs::hard_link(upload, &link))
                .and_then(|()| File::open(folder)?.sync_all())
                .map_err(|error| unusable(&error))?;
        }
        Ok(dir)
    }

    pub fn sweep_uploads(&self) -> Result<()> {
        let sql = "SELECT DISTINCT state ->> 'dir' FROM runs WHERE status IN ('running', 'waiting') AND json_valid(state)";
        let used =
            self.read(|tx| tx.all(sql, [], |row| Ok(PathBuf::from(row.get::<_, String>(0)?))))?;
        // By name, since the store may be reached by more than one path.
        let used: HashSet<_> = used.iter().filter_map(|dir| dir.file_name()).collect();
        let sweep = || -> std::io::Result<()> {
            for folder in [UPLOADS, ASKS]
                .map(|name| self.dir().join(name))
                .iter()
                .filter(|folder| folder.exists())
            {
                for entry in folder.read_dir()? {
                    let (path, about) =
                        entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
                    let unused = path.file_name().is_some_and(|name| !used.contains(name));
                    if unused && about.modified()? + KEPT < SystemTime::now() {
                        if about.is_dir() {
                            std::fs::remove_dir_all(path)
                        } else {
                            std::fs::remove_file(path)
                        }?;
                    }
                }
            }
            Ok(())
        };
        sweep().map_err(|error| self.cannot_write(&error))
    }
}
