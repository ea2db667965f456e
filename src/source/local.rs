//! The embedded engine and its store, as a source.

mod changes;
mod reads;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::mpsc;

use self::changes::Check;
pub use self::reads::{ASSISTANTS, LOCAL, gate as read_gate, pending_ids};
use super::contract::{About, Changes, Content, Inbox, InboxQuery, RunPage, RunQuery, Source};
use super::lineage;
use super::native::NativeSource;
use crate::engine::{Engine, view};
use crate::model::audit::Link;
use crate::model::{
    Action, AgentProfile, Ask, Attempt, AuditQuery, Batch, Code, Emit, Emitted, Gate, GateId,
    LogChunk, MapStep, Passage, ProfileEdit, Refusal, Result, Rule, RuleTerms, Run, RunId, Start,
    Switch, Ticked, Time, TraceEntry, Trigger, Verb, Who, WorkflowInfo,
};
use crate::store::{Bell, Tx};

/// The longest sleep between ticks. It is short because timers stand still while a laptop sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Local {
    pub engine: Engine,
    name: &'static str,
    who: Who,
    bell: Arc<Bell>,
}

impl Local {
    pub fn new(engine: Engine, who: Who) -> Self {
        Self {
            bell: Arc::new(Bell::new(engine.store.clone())),
            engine,
            name: LOCAL,
            who,
        }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// For a process of which dozens may be waiting, each for as long as a person takes.
    pub fn frugal(self) -> Self {
        let bell = Arc::new(Bell::frugal(self.engine.store.clone()));
        Self { bell, ..self }
    }

    /// The same store and the same watch on it, for another caller.
    pub fn for_caller(&self, who: Who) -> Self {
        Self {
            who,
            ..self.clone()
        }
    }

    /// Runs engine work on a thread where it may block.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Engine, &Who) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let engine = self.engine.clone();
        let who = self.who.clone();
        match tokio::task::spawn_blocking(move || work(&engine, &who)).await {
            Ok(result) => result,
            Err(error) => {
                let message = format!("the work was interrupted: {error}");
                let hint = "Look at the run before trying again.";
                Err(Refusal::new(Code::Unconfirmed, message, hint))
            }
        }
    }

    /// Runs `work` in one read transaction.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx, &Who) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let in_transaction = |engine: &Engine, who: &Who| engine.store.read(|tx| work(tx, who));
        self.run_blocking(in_transaction).await
    }

    /// Makes a change and returns the run that it changed. If the run cannot be read back, the
    /// error is `UNCONFIRMED`, so that nobody takes the change for refused and repeats it.
    async fn change_run(
        &self,
        work: impl FnOnce(&Engine, &Who) -> Result<RunId> + Send + 'static,
    ) -> Result<Run> {
        let id = self.run_blocking(work).await?;
        self.run(&id).await.map_err(|refusal| {
            let message = format!("that was recorded, but the run cannot be read back: {refusal}");
            let hint = format!("Do not repeat it. Look with `holdpoint show {id}`.");
            Refusal::new(Code::Unconfirmed, message, hint)
        })
    }
}

#[async_trait]
impl Source for Local {
    fn name(&self) -> &str {
        self.name
    }

    async fn about(&self) -> Result<About> {
        // This also shows that the store opens.
        let problems = self
            .run_blocking(|engine, _| engine.notification_problems())
            .await?;
        Ok(About {
            kind: LOCAL.into(),
            version: Some(env!("CARGO_PKG_VERSION").into()),
            user: Some(self.who.name.clone()),
            warning: self.bell.watch_warning(),
            problems,
        })
    }

    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>> {
        let name = self.name;
        self.read(move |tx, who| reads::pending_gates(tx, who, name, limit))
            .await
    }

    async fn inbox(&self, query: InboxQuery) -> Result<Inbox> {
        self.read(move |tx, who| reads::inbox(tx, who, query)).await
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        let id = id.clone();
        let name = self.name;
        self.read(move |tx, who| reads::gate(tx, who, name, &id))
            .await
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        let query = query.clone();
        let name = self.name;
        self.read(move |tx, who| reads::runs(tx, who, name, &query))
            .await
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        let id = id.clone();
        let run = self.read(move |tx, who| reads::full_run(tx, who, &id));
        Ok(run.await?.of_source(self.name))
    }

    async fn brief_run(&self, id: &RunId) -> Result<Run> {
        let id = id.clone();
        let run = self.read(move |tx, who| reads::brief_run(tx, who, &id));
        Ok(run.await?.of_source(self.name))
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        let prefix = prefix.to_owned();
        self.read(move |tx, _| tx.gates_starting(&prefix)).await
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        let prefix = prefix.to_owned();
        self.read(move |tx, _| tx.runs_starting(&prefix)).await
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let id = run.clone();
        self.read(move |tx, _| tx.trace(&tx.run(&id)?, start, limit))
            .await
    }

    async fn transcript(
        &self,
        run: &RunId,
        mut after: u64,
        follow: bool,
        out: mpsc::Sender<Batch>,
    ) -> Result<()> {
        let mut listener = follow.then(|| self.bell.listen());
        while !out.is_closed() {
            let id = run.clone();
            let read = self.read(move |tx, _| {
                let run = tx.run(&id)?;
                let chunks = tx.transcript(&run, after)?;
                Ok((chunks, run.may_say_more()))
            });
            let (chunks, may_say_more) = read.await?;
            if let Some(last) = chunks.last() {
                after = last.seq;
                let batch = Batch {
                    restart: false,
                    chunks,
                };
                // If the receiver has gone, the loop ends.
                let _ = out.send(batch).await;
                continue;
            }
            match &mut listener {
                Some(listener) if may_say_more => listener.wait().await,
                _ => break,
            }
        }
        Ok(())
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        if let Some(log) = LogReference::parse(reference) {
            return self.read(move |tx, _| log.read(tx)).await;
        }
        let digest = reference.to_owned();
        let path = self
            .run_blocking(move |engine, _| engine.store.find_copy(&digest))
            .await?;
        Ok(Content::File(path))
    }

    async fn attempts(&self, run: &RunId) -> Result<Vec<Attempt>> {
        let chain = lineage::chain(self, run).await?;
        self.read(move |tx, who| {
            let mut attempts = Vec::new();
            for run in chain {
                attempts.push(reads::attempt(tx, who, run)?);
            }
            Ok(attempts)
        })
        .await
    }

    async fn act(&self, action: Action) -> Result<Run> {
        let is_cancel = action.verb() == Verb::Cancel;
        let mut run = self
            .change_run(|engine, who| engine.act(who, action))
            .await?;
        if is_cancel && self.engine.has_driver(&run.run_id) {
            let warning = "Its driver has not stopped yet, so its step may still be running.";
            run.notes.push(warning.into());
        }
        Ok(run)
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        // Listen before looking, so that no change can fall between the two.
        let mut listener = self.bell.listen();
        let mut seen = cursor.and_then(changes::parse_cursor);
        loop {
            match self.read(move |tx, _| changes::since(tx, seen)).await? {
                Check::Changed(changes) => return Ok(changes),
                Check::Unchanged(now) => seen = Some(now),
            }
            listener.wait().await;
        }
    }

    fn native(&self) -> Option<&dyn NativeSource> {
        Some(self)
    }
}

#[async_trait]
impl NativeSource for Local {
    async fn start(&self, start: Start) -> Result<Run> {
        self.change_run(|engine, who| engine.start(who, start))
            .await
    }

    async fn ask(&self, ask: Ask) -> Result<Run> {
        self.change_run(|engine, who| engine.ask(who, ask)).await
    }

    /// The engine watches a local script's process, so there is no lease to renew.
    async fn renew_lease(&self, _run: &RunId) -> Result<()> {
        Ok(())
    }

    async fn add_to_transcript(&self, run: &RunId, passages: Vec<Passage>) -> Result<()> {
        let id = run.clone();
        self.run_blocking(move |engine, who| engine.add_to_transcript(who, &id, &passages))
            .await
    }

    async fn rules(&self) -> Result<Vec<Rule>> {
        self.read(|tx, _| tx.rules()).await
    }

    async fn add_rule(&self, terms: RuleTerms) -> Result<Rule> {
        self.run_blocking(|engine, who| engine.add_rule(who, terms))
            .await
    }

    async fn remove_rule(&self, id: &str) -> Result<Rule> {
        let id = id.to_owned();
        self.run_blocking(move |engine, who| engine.remove_rule(who, &id))
            .await
    }

    async fn emit(&self, event: Emit) -> Result<Emitted> {
        self.run_blocking(|engine, who| engine.emit(who, event))
            .await
    }

    async fn audit(&self, query: &AuditQuery) -> Result<Vec<Value>> {
        let query = query.clone();
        self.read(move |tx, _| tx.audit(&query)).await
    }

    async fn audit_links(&self, after: i64) -> Result<Vec<Link>> {
        self.read(move |tx, _| tx.audit_links(after)).await
    }

    async fn triggers(&self) -> Result<Vec<Trigger>> {
        self.run_blocking(|engine, _| engine.triggers()).await
    }

    async fn workflows(&self) -> Result<Vec<WorkflowInfo>> {
        self.run_blocking(|engine, _| engine.workflows()).await
    }

    async fn switch_workflow(&self, switch: Switch) -> Result<()> {
        self.run_blocking(|engine, who| engine.switch_workflow(who, switch))
            .await
    }

    async fn agent_profiles(&self) -> Result<Vec<AgentProfile>> {
        self.run_blocking(|engine, _| engine.agent_profiles()).await
    }

    async fn save_profile(&self, edit: ProfileEdit) -> Result<()> {
        self.run_blocking(move |engine, who| engine.save_profile(who, &edit))
            .await
    }

    async fn map(&self, run: &RunId) -> Result<Vec<MapStep>> {
        let id = run.clone();
        self.read(move |tx, who| view::map(tx, &tx.run(&id)?, who))
            .await
    }

    async fn logs(&self, run: &RunId, after: u64) -> Result<Vec<LogChunk>> {
        let id = run.clone();
        self.read(move |tx, _| tx.logs(&tx.run(&id)?, after)).await
    }

    async fn tick(&self) -> Result<Ticked> {
        self.run_blocking(|engine, _| engine.tick()).await
    }

    async fn keep_time(&self) -> Result<()> {
        while !self.engine.store.read_only() {
            let next_due = self
                .run_blocking(|engine, _| tick_and_find_next_due(engine))
                .await?;
            let sleep = match next_due {
                Some(due) => due.since(self.engine.now()).min(LONGEST_SLEEP),
                None => LONGEST_SLEEP,
            };
            tokio::time::sleep(sleep).await;
        }
        Ok(())
    }
}

fn tick_and_find_next_due(engine: &Engine) -> Result<Option<Time>> {
    if !engine.store.exists() {
        return Ok(None);
    }
    engine.tick()?;
    engine.next_due()
}

/// An artifact reference of the form `log-RUN-INDEX`, which names one step's log.
struct LogReference {
    run: RunId,
    /// The index of the trace entry with which the step started.
    entry: u64,
}

impl LogReference {
    fn parse(reference: &str) -> Option<Self> {
        let (run, entry) = reference.strip_prefix("log-")?.split_once('-')?;
        Some(Self {
            run: RunId(run.into()),
            entry: entry.parse().ok()?,
        })
    }

    fn read(&self, tx: &Tx) -> Result<Content> {
        let run = tx.run(&self.run)?;
        let log = tx.log(&run, self.entry, usize::MAX)?;
        Ok(Content::Bytes(log.into_bytes()))
    }
}
