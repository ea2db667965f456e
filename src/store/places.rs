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

impl Tx<'_> {
    /// `None` until a place has been added.
    pub fn places(&self) -> Result<Option<Places>> {
        let sql = "SELECT (SELECT path FROM places ORDER BY seq LIMIT 1), path
                   FROM places ORDER BY seq DESC LIMIT 1";
        self.first(sql, [], |row| {
            Ok(Places {
                first: row.get::<_, String>(0)?.into(),
                latest: row.get::<_, String>(1)?.into(),
            })
        })
    }

    pub fn add_place(&self, path: &Path) -> Result<()> {
        let sql = "INSERT INTO places (path) VALUES (?)";
        self.execute(sql, [path.to_string_lossy()])?;
        Ok(())
    }
}
