//! Reads what SwarmKit's HTTP routes leave out from its own databases, and never writes there.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use notify::RecursiveMode;
use rusqlite::{Connection, OpenFlags, Params, Row};

use super::api::{Job, JobStatus};
use crate::model::{Code, Refusal, Result, RunId};
use crate::outside::watch::Watch;

const STORE: &str = "store.sqlite";
const PROMPTS: &str = "prompts.sqlite";
const CALLS_PER_PAGE: u32 = 20;

/// If the user has not named a workspace, every read is empty.
pub struct Workspace {
    dir: Option<PathBuf>,
}

impl Workspace {
    pub fn new(served_dir: Option<PathBuf>) -> Self {
        let dir = served_dir.map(|dir| dir.join(".swarmkit"));
        Self { dir }
    }

    pub fn is_given(&self) -> bool {
        self.dir.is_some()
    }

    pub fn watch(&self) -> Watch {
        let folders = self
            .dir
            .iter()
            .flat_map(|dir| [dir.clone(), dir.join("reviews")]);
        Watch::new(folders.map(|folder| (folder, RecursiveMode::NonRecursive)))
    }

    /// The deferred jobs, each with the start of its input.
    pub async fn deferred_jobs(&self) -> Result<HashMap<RunId, Job>> {
        let sql = "SELECT id, topology, substr(input, 1, 300), correlation_id \
                   FROM jobs WHERE status = 'deferred'";
        let read_row = |row: &Row| {
            let job = Job {
                job_id: RunId(row.get(0)?),
                status: JobStatus::Deferred,
                topology: row.get(1)?,
                input: row.get(2)?,
                correlation_id: row.get(3)?,
                ..Job::default()
            };
            Ok((job.job_id.clone(), job))
        };
        let rows = self.query(STORE, sql, [], read_row).await?;
        Ok(rows.into_iter().collect())
    }

    pub async fn parents(&self) -> Result<HashMap<RunId, RunId>> {
        let sql = "SELECT id, parent_job_id FROM jobs WHERE parent_job_id <> ''";
        let read_row = |row: &Row| Ok((RunId(row.get(0)?), RunId(row.get(1)?)));
        let rows = self.query(STORE, sql, [], read_row).await?;
        Ok(rows.into_iter().collect())
    }

    /// A page of prompts with their responses, oldest first.
    pub async fn model_calls(&self, run: &RunId, skip: u64) -> Result<Vec<(String, String)>> {
        // The first model call makes the file.
        if let Some(dir) = &self.dir
            && dir.is_dir()
            && !dir.join(PROMPTS).exists()
        {
            return Ok(Vec::new());
        }
        let sql =
            "SELECT prompt, response FROM prompts WHERE run_id = ? ORDER BY rowid LIMIT ? OFFSET ?";
        let skip = i64::try_from(skip).unwrap_or(i64::MAX);
        let params = (run.0.clone(), CALLS_PER_PAGE, skip);
        let read_row = |row: &Row| row.try_into();
        self.query(PROMPTS, sql, params, read_row).await
    }

    async fn query<T: Send + 'static>(
        &self,
        file: &str,
        sql: &'static str,
        params: impl Params + Send + 'static,
        read_row: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let Some(path) = self.dir.as_ref().map(|dir| dir.join(file)) else {
            return Ok(Vec::new());
        };
        let cannot_read = format!("cannot read {}", path.display());
        let query = move || -> rusqlite::Result<Vec<T>> {
            let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            database.busy_timeout(Duration::from_secs(2))?;
            let mut statement = database.prepare(sql)?;
            statement.query_map(params, read_row)?.collect()
        };
        let rows = tokio::task::spawn_blocking(query).await;
        let rows = rows.map_err(|error| Refusal::io("read the workspace", &error.into()))?;
        let hint = "Check that `workspace` names the folder that SwarmKit serves, \
                    and that you may read it.";
        rows.map_err(|error| Refusal::new(Code::IoError, format!("{cannot_read}: {error}"), hint))
    }
}
