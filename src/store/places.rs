//! Where the store has been, which is how a moved or copied project is noticed.

use std::path::{Path, PathBuf};

use super::Tx;
use crate::model::Result;

/// Each is the real path of the store's folder.
#[derive(Default)]
pub struct Places {
    pub first: PathBuf,
    pub latest: PathBuf,
}

/// The first format that records places.
const PLACES_FORMAT: i64 = 4;

impl Places {
    /// The store is a backup, and has not been used since it was made.
    pub fn is_backup(&self) -> bool {
        self.latest.as_os_str().is_empty()
    }
}

impl Tx<'_> {
    /// `None` until a place has been added.
    pub fn places(&self) -> Result<Option<Places>> {
        if !self.has_format(PLACES_FORMAT)? {
            return Ok(None);
        }
        let sql = "SELECT (SELECT path FROM places ORDER BY seq LIMIT 1), path
                   FROM places ORDER BY seq DESC LIMIT 1";
        self.first(sql, [], |row| {
            Ok(Places {
                first: row.get::<_, String>(0)?.into(),
                latest: row.get::<_, String>(1)?.into(),
            })
        })
    }

    /// A backup is at no place, so wherever it is restored, it has not been there before.
    pub(super) fn mark_as_backup(&self, original: &Path) -> Result<()> {
        if self.has_format(PLACES_FORMAT)? {
            self.add_place(original)?;
            self.add_place(Path::new(""))?;
        }
        Ok(())
    }

    pub fn add_place(&self, path: &Path) -> Result<()> {
        let sql = "INSERT INTO places (path) VALUES (?)";
        self.execute(sql, [path.to_string_lossy()])?;
        Ok(())
    }
}
