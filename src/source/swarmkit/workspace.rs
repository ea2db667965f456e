//! Reads what SwarmKit's HTTP routes leave out from its own databases, and never writes there.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use notify::RecursiveMode;
use rusqlite::{Connection, OpenFlags, Params, Row};

use super::api::{Job, JobStatus};
use crate::model::{Code, Refusal, Result, RunId};

const CALLS_A_PAGE: u32 = 20;

#[derive(Clone)]
pub struct Workspace(PathBuf);

impl Workspace {
    pub fn new(dir: &Path) -> Self {
        Self(dir.join(".swarmkit"))
    }

    pub fn folders(&self) -> [(PathBuf, RecursiveMode); 2] {
        [self.0.clone(), self.0.join("reviews")].map(|folder| (folder, RecursiveMode::NonRecursive))
    }

    /// The deferred jobs, each with the start of its input.
    pub fn waiting_inputs(&self) -> Result<HashMap<RunId, Job>> {
        let sql = "SELECT id, topology, substr(input, 1, 300), correlation_id FROM jobs WHERE status = 'deferred'";
        self.rows("store.sqlite", sql, [], |row| {
            let job = Job {
                job_id: RunId(row.get(0)?),
                status: JobStatus::Deferred,
                topology: row.get(1)?,
                input: row.get(2)?,
                correlation_id: row.get(3)?,
                ..Job::default()
            };
            Ok((job.job_id.clone(), job))
        })
    }

    pub fn parents(&self) -> Result<HashMap<RunId, RunId>> {
        let sql = "SELECT id, parent_job_id FROM jobs WHERE parent_job_id <> ''";
        self.rows("store.sqlite", sql, [], |row| {
            Ok((RunId(row.get(0)?), RunId(row.get(1)?)))
        })
    }

    /// A page of prompts with their responses, oldest first.
    pub fn model_calls(&self, run: &RunId, skip: u64) -> Result<Vec<(String, String)>> {
        // The first model call makes the file.
        if self.0.is_dir() && !self.0.join("prompts.sqlite").exists() {
            return Ok(Vec::new());
        }
        let sql =
            "SELECT prompt, response FROM prompts WHERE run_id = ? ORDER BY rowid LIMIT ? OFFSET ?";
        let params = (
            &run.0,
            CALLS_A_PAGE,
            i64::try_from(skip).unwrap_or(i64::MAX),
        );
        self.rows("prompts.sqlite", sql, params, |row| {
            Ok((row.get(0)?, row.get(1)?))
        })
    }

    fn rows<T, All: FromIterator<T>>(
        &self,
        file: &str,
        sql: &str,
        params: impl Params,
        each: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<All> {
        let path = self.0.join(file);
        let read = || -> rusqlite::Result<All> {
            let database = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            database.busy_timeout(Duration::from_secs(2))?;
            database.prepare(sql)?.query_map(params, each)?.collect()
        };
        read().map_err(|error| {
            let hint = "Check that `workspace` names the folder that SwarmKit serves, and that you may read it.";
            Refusal::new(Code::IoError, format!("cannot read {}: {error}", path.display()), hint)
        })
    }
}
