//! What only holdpoint's own engine can do, whether its store is local or served.

use async_trait::async_trait;
use serde_json::Value;

use crate::model::audit::Link;
use crate::model::{
    AgentProfile, Ask, AuditQuery, Emit, Emitted, LogChunk, MapStep, Passage, ProfileEdit, Result,
    Rule, RuleTerms, Run, RunId, Start, Switch, Ticked, Trigger, WorkflowInfo,
};

/// The second half of the contract. An outside engine does not implement it.
///
/// A door that holds a `dyn Source` calls the methods of the same names there, which say what
/// happens when the source is an outside engine.
#[async_trait]
pub trait NativeSource: Send + Sync {
    /// Starts a run of a workflow.
    async fn start(&self, start: Start) -> Result<Run>;

    /// Starts a run that is one gate, with no workflow file.
    async fn ask(&self, ask: Ask) -> Result<Run>;

    /// Reports that the script which asked is still waiting for its answer.
    async fn renew_lease(&self, run: &RunId) -> Result<()>;

    /// Adds to the conversation that a waiting permission request shows.
    async fn add_to_transcript(&self, run: &RunId, passages: Vec<Passage>) -> Result<()>;

    /// The standing rules that have not expired, oldest first.
    async fn rules(&self) -> Result<Vec<Rule>>;

    async fn add_rule(&self, terms: RuleTerms) -> Result<Rule>;

    async fn remove_rule(&self, id: &str) -> Result<Rule>;

    /// Publishes an event for triggers to match.
    async fn emit(&self, event: Emit) -> Result<Emitted>;

    /// A page of what people and agents did, oldest first. Pass the last line's `seq` as `after`
    /// to get the next page.
    async fn audit(&self, query: &AuditQuery) -> Result<Vec<Value>>;

    /// A page of the audit's chain, paged in the same way.
    async fn audit_links(&self, after: i64) -> Result<Vec<Link>>;

    async fn triggers(&self) -> Result<Vec<Trigger>>;

    async fn workflows(&self) -> Result<Vec<WorkflowInfo>>;

    async fn switch_workflow(&self, switch: Switch) -> Result<()>;

    async fn agent_profiles(&self) -> Result<Vec<AgentProfile>>;

    async fn save_profile(&self, edit: ProfileEdit) -> Result<()>;

    /// The run's steps, with the path that it has taken.
    async fn map(&self, run: &RunId) -> Result<Vec<MapStep>>;

    /// A page of the steps' logs. Pass the last chunk's `seq` as `after` to get the next page.
    async fn logs(&self, run: &RunId, after: u64) -> Result<Vec<LogChunk>>;

    /// Acts once on the due times that have passed, and recovers crashed runs.
    async fn tick(&self) -> Result<Ticked>;

    /// Ticks whenever something is due, until the call is dropped or a tick fails. Returns at once
    /// if this caller has no clock to keep.
    async fn keep_time(&self) -> Result<()>;
}
