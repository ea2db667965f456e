//! The trait that every door talks to.

use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;

use super::native::NativeSource;
use crate::model::audit::Link;
use crate::model::{
    Action, AgentProfile, Ask, Attempt, AuditQuery, Batch, Emit, Emitted, Filter, Gate, GateId,
    GateRow, LogChunk, MapStep, Passage, ProfileEdit, Refusal, Result, Rule, RuleTerms, Run, RunId,
    RunStatus, Start, Switch, Ticked, Time, TraceEntry, Tracer, Trigger, WorkflowInfo,
};

/// How much of an outside engine's trace a map is made from.
const MAPPED_ENTRIES: usize = 1_000;
const OWN_AUDIT: &str = "keeps its own audit trail";

/// One engine, as seen by one caller.
///
/// Making a source does no IO. Every call is bounded in time and size, apart from those that say
/// they wait. Ids are opaque to callers, and a gate's id is never used for a second gate.
#[async_trait]
pub trait Source: Send + Sync {
    /// What the user calls this source. Every gate and run that it returns has this as `source`.
    fn name(&self) -> &str;

    /// Checks that the engine can be reached, and describes it.
    async fn about(&self) -> Result<About>;

    /// Pending gates in inbox order. Details that would cost a request for each gate may be left
    /// out; [`Source::gate`] has them.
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

    /// A gate that has been decided is returned with its status. An engine that does not keep
    /// decided gates refuses with `STALE_GATE`.
    async fn gate(&self, id: &GateId) -> Result<Gate>;

    /// Newest first. A page may have fewer runs than the limit, and still have a `next`.
    async fn runs(&self, query: &RunQuery) -> Result<RunPage>;

    async fn run(&self, id: &RunId) -> Result<Run>;

    /// The run, perhaps without its params, its output and its gate's inputs.
    async fn brief_run(&self, id: &RunId) -> Result<Run> {
        self.run(id).await
    }

    /// If `prefix` is the whole id of a gate, pending or not, returns just that. Otherwise returns
    /// a few ids that start with it.
    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>>;

    /// As [`Source::find_gates`].
    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>>;

    /// Up to `limit` entries of what the run did, from the one whose index is `start`. Large
    /// entries make a shorter page, so only an empty one means the end.
    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>>;

    /// Sends the chunks past `after`. With `follow` it waits for more, until the run stops or the
    /// receiver of `out` is dropped.
    async fn transcript(
        &self,
        run: &RunId,
        after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()>;

    async fn artifact(&self, reference: &str) -> Result<Content>;

    /// The run's ancestors, itself and its descendants, oldest first.
    async fn attempts(&self, run: &RunId) -> Result<Vec<Attempt>>;

    /// Applies the action and returns the run as it then stands; for a re-run, the new run.
    ///
    /// `UNCONFIRMED` means that the action may or may not have been applied. It is then never sent
    /// again, unless the engine makes that safe. Any other refusal means that it was not applied.
    async fn act(&self, action: Action) -> Result<Run>;

    /// Waits until something has changed since `cursor`. With no cursor, returns at once with one
    /// for the present. Dropping the call loses nothing.
    async fn changes(&self, cursor: Option<&str>) -> Result<Changes>;

    /// What `logs` returns, for an outside engine that hands out its steps' logs.
    async fn outside_logs(&self, _run: &RunId, _after: u64) -> Option<Result<Vec<LogChunk>>> {
        None
    }

    /// The next three are for a source whose runs holdpoint's own workers move.
    async fn start_on_workers(&self, _start: Start) -> Option<Result<Run>> {
        None
    }

    async fn map_on_workers(&self, _run: &RunId) -> Option<Result<Vec<MapStep>>> {
        None
    }

    async fn triggers_on_workers(&self) -> Result<Vec<Trigger>> {
        Ok(Vec::new())
    }

    /// The operations that only a local or served store has. An outside engine leaves this as is.
    fn native(&self) -> Option<&dyn NativeSource> {
        None
    }
}

/// The operations of [`NativeSource`], on any source. An outside engine refuses those that need
/// holdpoint's own engine, and has nothing to do for the rest.
impl dyn Source + '_ {
    pub async fn start(&self, start: Start) -> Result<Run> {
        if self.native().is_none()
            && let Some(started) = self.start_on_workers(start.clone()).await
        {
            return started;
        }
        let native = self.require_native("starts its own runs; holdpoint can only re-run them")?;
        native.start(start).await
    }

    pub async fn ask(&self, ask: Ask) -> Result<Run> {
        let native = self.require_native("cannot hold a gate for a script")?;
        native.ask(ask).await
    }

    pub async fn emit(&self, event: Emit) -> Result<Emitted> {
        let native = self.require_native("takes no events")?;
        native.emit(event).await
    }

    pub async fn audit(&self, query: &AuditQuery) -> Result<Vec<Value>> {
        self.require_native(OWN_AUDIT)?.audit(query).await
    }

    pub async fn audit_links(&self, after: i64) -> Result<Vec<Link>> {
        self.require_native(OWN_AUDIT)?.audit_links(after).await
    }

    pub async fn renew_lease(&self, run: &RunId) -> Result<()> {
        match self.native() {
            Some(native) => native.renew_lease(run).await,
            None => Ok(()),
        }
    }

    pub async fn add_to_transcript(&self, run: &RunId, passages: Vec<Passage>) -> Result<()> {
        let native = self.require_native("keeps its own transcripts")?;
        native.add_to_transcript(run, passages).await
    }

    pub async fn rules(&self) -> Result<Vec<Rule>> {
        match self.native() {
            Some(native) => native.rules().await,
            None => Ok(Vec::new()),
        }
    }

    pub async fn add_rule(&self, terms: RuleTerms) -> Result<Rule> {
        self.require_native("keeps no rules")?.add_rule(terms).await
    }

    pub async fn remove_rule(&self, id: &str) -> Result<Rule> {
        self.require_native("keeps no rules")?.remove_rule(id).await
    }

    pub async fn triggers(&self) -> Result<Vec<Trigger>> {
        match self.native() {
            Some(native) => native.triggers().await,
            None => self.triggers_on_workers().await,
        }
    }

    pub async fn workflows(&self) -> Result<Vec<WorkflowInfo>> {
        match self.native() {
            Some(native) => native.workflows().await,
            None => Ok(Vec::new()),
        }
    }

    pub async fn switch_workflow(&self, switch: Switch) -> Result<()> {
        let native = self.require_native("keeps its own workflows")?;
        native.switch_workflow(switch).await
    }

    pub async fn agent_profiles(&self) -> Result<Vec<AgentProfile>> {
        match self.native() {
            Some(native) => native.agent_profiles().await,
            None => Ok(Vec::new()),
        }
    }

    pub async fn save_profile(&self, edit: ProfileEdit) -> Result<()> {
        let native = self.require_native("has no agent profiles")?;
        native.save_profile(edit).await
    }

    pub async fn logs(&self, run: &RunId, after: u64) -> Result<Vec<LogChunk>> {
        if let Some(logs) = self.outside_logs(run, after).await {
            return logs;
        }
        let native = self.require_native("keeps its own logs; try `holdpoint trace`")?;
        native.logs(run, after).await
    }

    /// An outside engine does not say what lies ahead, so its map has only the steps in its trace.
    pub async fn map(&self, id: &RunId) -> Result<Vec<MapStep>> {
        if let Some(native) = self.native() {
            return native.map(id).await;
        }
        if let Some(map) = self.map_on_workers(id).await {
            return map;
        }
        let run = self.brief_run(id).await?;
        let first = run.trace_count.saturating_sub(MAPPED_ENTRIES as u64);
        let mut tracer = Tracer::new(Vec::new());
        for entry in self.trace(id, first, MAPPED_ENTRIES).await? {
            tracer.add(&entry);
        }
        Ok(tracer.finish(&run))
    }

    pub async fn tick(&self) -> Result<Ticked> {
        match self.native() {
            Some(native) => native.tick().await,
            None => Ok(Ticked::default()),
        }
    }

    pub async fn keep_time(&self) -> Result<()> {
        match self.native() {
            Some(native) => native.keep_time().await,
            None => Ok(()),
        }
    }

    /// The refusal for an outside engine is its name followed by `why_not`.
    fn require_native(&self, why_not: &str) -> Result<&dyn NativeSource> {
        self.native()
            .ok_or_else(|| Refusal::not_offered(format!("{} {why_not}", self.name())))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct About {
    pub kind: String,
    pub version: Option<String>,
    /// The name under which this source knows the caller.
    pub user: Option<String>,
    /// Something the user should hear once.
    pub warning: Option<String>,
    /// What is wrong for as long as it is listed, such as a notification target that keeps failing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InboxQuery {
    /// At least this many rows from the top, so that a console can draw before it has them all.
    First(usize),
    All,
    /// Only the gates of these runs.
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
    /// With `attention`: also the failed runs that nobody has re-run or dismissed.
    pub failures: bool,
    pub parent: Option<RunId>,
    /// The `next` of the page before.
    pub after: Option<String>,
    pub limit: usize,
    /// Params, output and the gate's inputs may be left out.
    pub brief: bool,
    /// A slow search ends its page early, even with no runs in it, so that it can be shown and stopped.
    pub in_steps: bool,
    /// Each conversation's permission requests may be listed as just the latest. Any filter undoes this.
    pub grouped: bool,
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
    /// The runs that need attention are sure to be as they were.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub attention_unchanged: bool,
}

/// An artifact's bytes. A local one stays on disk until someone reads it.
pub enum Content {
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl RunQuery {
    /// Whether the run belongs in the list. `words` is the run's [`Run::search_text`].
    pub fn admits(&self, run: &Run, words: &str, now: Time) -> bool {
        let status_fits = self.status.is_none_or(|status| run.status == status);
        let attention_fits =
            !self.attention || run.attention.is_some() || (self.failures && run.undismissed);
        let parent_fits = self.parent.is_none() || self.parent == run.parent_job_id;
        status_fits && attention_fits && parent_fits && self.filter.matches_run(run, words, now)
    }
}
