//! The trait that every door talks to.

use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;

use super::lineage;
use crate::model::{
    Action, Ask, Attempt, Batch, Emit, Emitted, Filter, Gate, GateId, GateRow, Refusal, Result,
    Run, RunId, RunStatus, Start, Ticked, Time, TraceEntry, Trigger,
};

/// One engine, as seen by one caller.
///
/// Making a source does no IO. Every call is bounded in time and size, apart from those that say they wait.
/// Ids are opaque to callers, and a gate's id is never used for a second gate.
#[async_trait]
pub trait Source: Send + Sync {
    /// The user's name for it, and the `source` of all that it returns.
    fn name(&self) -> &str;

    async fn about(&self) -> Result<About>;

    /// Pending gates in inbox order. One that would cost a request each may lack what [`Source::gate`] adds.
    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>>;

    /// The same gates, as rows.
    async fn inbox(&self, query: InboxQuery) -> Result<Inbox> {
        let mut rows: Vec<_> = self.gates(None).await?.iter().map(Gate::row).collect();
        let total = rows.len();
        if let InboxQuery::Of(runs) = query {
            rows.retain(|row| runs.contains(&row.run_id));
        }
        Ok(Inbox { rows, total })
    }

    /// A gate that has been decided comes back with its status, or else as `STALE_GATE`.
    async fn gate(&self, id: &GateId) -> Result<Gate>;

    /// Newest first.
    async fn runs(&self, query: &RunQuery) -> Result<RunPage>;

    async fn run(&self, id: &RunId) -> Result<Run>;

    /// The id itself if it is a whole one, pending or not; else a few ids that start with it.
    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>>;

    /// As [`Source::find_gates`].
    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>>;

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>>;

    /// Sends the chunks past `after`. With `follow` it waits for more, until the run stops or `out` is dropped.
    async fn transcript(
        &self,
        run: &RunId,
        after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()>;

    async fn artifact(&self, reference: &str) -> Result<Content>;

    /// The run's ancestors, itself and its descendants, oldest first.
    async fn attempts(&self, run: &RunId) -> Result<Vec<Attempt>> {
        let chain = lineage::chain(self, run).await?;
        Ok(chain
            .into_iter()
            .map(|run| Attempt {
                gates: run.gate.iter().map(|gate| (**gate).clone()).collect(),
                run,
            })
            .collect())
    }

    /// Applied (the run as it then stands; for a re-run the new one), refused, or `UNCONFIRMED`.
    /// An unconfirmed action is never sent again unless the engine makes that safe.
    async fn act(&self, action: Action) -> Result<Run>;

    /// Waits until something has changed since `cursor`. With none, returns at once with a cursor for now.
    /// Dropping the call loses nothing.
    async fn changes(&self, cursor: Option<&str>) -> Result<Changes>;

    async fn start(&self, _start: Start) -> Result<Run> {
        Err(Refusal::not_offered(format!(
            "{} starts its own runs; holdpoint can only re-run them",
            self.name()
        )))
    }

    async fn ask(&self, _ask: Ask) -> Result<Run> {
        Err(Refusal::not_offered(format!(
            "{} cannot hold a gate for a script",
            self.name()
        )))
    }

    /// Says that the script which asked is still waiting, to a source that cannot see that for itself.
    async fn renew_lease(&self, _run: &RunId) -> Result<()> {
        Ok(())
    }

    /// Acts on due times, for an engine that does not do so by itself.
    async fn tick(&self) -> Result<Ticked> {
        Ok(Ticked::default())
    }

    /// Ticks whenever that is needed, until dropped. Returns if it never is, or on an error.
    async fn keep_time(&self) -> Result<()> {
        Ok(())
    }

    /// A page of what people and agents did, oldest first. Each has a `seq` to pass as `after`.
    async fn audit(&self, _run: Option<&RunId>, _after: i64) -> Result<Vec<Value>> {
        Err(Refusal::not_offered(format!(
            "{} keeps its own audit trail",
            self.name()
        )))
    }

    async fn emit(&self, _event: Emit) -> Result<Emitted> {
        Err(Refusal::not_offered(format!(
            "{} takes no events",
            self.name()
        )))
    }

    async fn triggers(&self) -> Result<Vec<Trigger>> {
        Ok(Vec::new())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct About {
    pub kind: String,
    pub version: Option<String>,
    /// Who the source takes the caller to be.
    pub user: Option<String>,
    /// Something the user should hear once.
    pub warning: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InboxQuery {
    /// At least this many from the top, to paint first.
    First(usize),
    All,
    /// Those of these runs.
    Of(Vec<RunId>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Inbox {
    pub rows: Vec<GateRow>,
    /// How many gates are pending in all.
    pub total: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunQuery {
    pub filter: Filter,
    pub status: Option<RunStatus>,
    pub attention: bool,
    pub parent: Option<RunId>,
    /// The `next` of the page before.
    pub after: Option<String>,
    pub limit: usize,
    /// Params, output and the gate's inputs may be left out.
    pub brief: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunPage {
    pub runs: Vec<Run>,
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    pub cursor: String,
    /// The runs that changed, or `None` if any may have.
    pub runs: Option<Vec<RunId>>,
    /// Runs whose step logs grew.
    pub logs: Vec<RunId>,
}

/// An artifact's bytes. A local one stays on disk until someone reads it.
pub enum Content {
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl RunQuery {
    /// `words` is the run's [`Run::words`].
    pub fn admits(&self, run: &Run, words: &str, now: Time) -> bool {
        self.status.is_none_or(|status| run.status == status)
            && (!self.attention || run.attention.is_some())
            && (self.parent.is_none() || self.parent == run.parent_job_id)
            && self.filter.matches_run(run, words, now)
    }
}
