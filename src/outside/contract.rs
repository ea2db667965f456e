//! The reads and writes that an outside engine supplies to the adapter.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::http::found;
use super::transcript::{Transcript, passage};
use super::watch::Watch;
use super::{hash, messages};
use crate::config::SourceSpec;
use crate::model::policy::{Policy, Rules};
use crate::model::{
    ChunkKind, Gate, GateId, Offers, Refusal, Result, Run, RunId, RunStatus, Time, TraceEntry,
    Verb, Vote, Who,
};

/// How a note starts in which a write tells what else came of it.
pub const APPLIED: &str = "That was applied";

/// One engine's API, in the model's terms.
///
/// The adapter fills in `source`, sorts, filters, pages and matches prefixes, so a read may return
/// more than was asked for. Before each write it reads the gate or run again, and refuses an action
/// that is stale or not among its `actions`. A write therefore only has to check its own arguments.
///
/// A write returns the run as it expects it to be, and [`Self::read_back`] then replaces that.
/// If the request may have arrived and no clear reply came, it returns `UNCONFIRMED`.
#[async_trait]
pub trait OutsideEngine: Sized + Send + Sync + 'static {
    /// What messages call the engine.
    const NAME: &str;
    /// The actions that the engine never takes, each with the reason to give.
    const UNSUPPORTED: &[(Verb, &str)] = &[];
    const REPEATED_ANSWER: RepeatedAnswer = RepeatedAnswer::Detected;
    const LINEAGE: Lineage = Lineage::InEngine;
    const POLLING: Polling = Polling::DEFAULT;
    /// Whether it has [`Self::step_log`].
    const HAS_LOGS: bool = false;

    /// Whatever [`Self::decide`] needs from the read before it, besides the gate.
    type GateState: Send;
    /// Whatever a write to a run needs from the read before it, besides the run.
    type RunState: Send;

    /// Checks the source's options. Does no IO.
    fn connect(spec: &SourceSpec, who: &Who) -> Result<Self>;

    async fn server_info(&self) -> Result<ServerInfo>;

    /// In any order.
    async fn pending_gates(&self) -> Result<PendingGates>;

    /// Adds what [`Self::pending_gates`] left out of a gate that it called incomplete.
    async fn complete_gate(&self, _gate: &mut Gate) -> Result<()> {
        Ok(())
    }

    /// A gate that has been decided comes back with its status, or else as `STALE_GATE`.
    async fn read_gate(
        &self,
        id: &GateId,
        purpose: Purpose,
    ) -> Result<GateReading<Self::GateState>>;

    async fn read_run(&self, id: &RunId, purpose: Purpose) -> Result<RunReading<Self::RunState>>;

    async fn list_runs<'a>(&'a self, wanted: WantedRuns<'a>) -> Result<RunList<'a>>;

    /// A prefix that once named a decided gate must never come to name a later one. As it is here,
    /// it suits ids from [`hash::gate_id`].
    async fn gate_ids(&self, prefix: &str) -> Result<Ids> {
        if let Some(run) = hash::run_of(prefix)
            && let Ids::Whole(_) = self.run_ids(&run.0).await?
        {
            return Ok(Ids::Whole(prefix.into()));
        }
        // Only the hash is searched for, or every other engine's UUID would cost a whole listing.
        if prefix.is_empty() || !hash::is_hex(prefix) {
            return Ok(Ids::NONE);
        }
        let gates = self.pending_gates().await?.gates.into_iter();
        Ok(Ids::Candidates(gates.map(|gate| gate.gate_id.0).collect()))
    }

    /// As it is here, it finds only a whole id.
    async fn run_ids(&self, prefix: &str) -> Result<Ids> {
        let reading = found(self.read_run(&RunId(prefix.into()), Purpose::Write).await)?;
        Ok(reading.map_or(Ids::NONE, |reading| Ids::Whole(reading.run.run_id.0)))
    }

    /// At least the `limit` entries from `start`, oldest first.
    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>>;

    /// The log that a trace entry's `data.log` refers to, as far as it has been written.
    async fn step_log(&self, _run: &RunId, _reference: &Value) -> Result<String> {
        Ok(String::new())
    }

    /// The adapter drops this call once nobody reads the transcript.
    async fn transcript(&self, _run: &RunId, out: &Transcript) -> Result<()> {
        let notice = format!("{} keeps no transcripts.", Self::NAME);
        out.send(vec![passage(1, ChunkKind::Notice, notice)]).await;
        Ok(())
    }

    async fn artifact(&self, _reference: &str) -> Result<Vec<u8>> {
        let why = format!("{} keeps no artifacts", Self::NAME);
        Err(Refusal::not_offered(why))
    }

    /// The latest gate of each step of these runs, decided or not, if the engine keeps those.
    async fn gate_history(&self, _runs: &[Run]) -> Result<HashMap<RunId, Vec<Gate>>> {
        Ok(HashMap::new())
    }

    /// One cheap look for changes, without waiting. `cursor` is the one that the caller holds.
    async fn poll(&self, cursor: Option<&str>) -> Result<Poll>;

    /// A watch on the engine's own files, to cut short the pause between two polls.
    fn watch(&self) -> Option<&Watch> {
        None
    }

    /// Called after every action, for an engine whose [`Self::poll`] caches what it saw.
    fn expect_change(&self) {}

    async fn decide(
        &self,
        reading: GateReading<Self::GateState>,
        choice: Choice,
        vote: Vote,
    ) -> Result<Run>;

    async fn cancel(&self, _: RunReading<Self::RunState>, _comment: Option<String>) -> Result<Run> {
        Err(messages::cannot(Self::NAME, Verb::Cancel))
    }

    async fn retry(&self, _: RunReading<Self::RunState>) -> Result<Run> {
        Err(messages::cannot(Self::NAME, Verb::Retry))
    }

    /// Returns the new run.
    async fn rerun(&self, _parent: RunReading<Self::RunState>, _: Rerun) -> Result<Run> {
        Err(messages::cannot(Self::NAME, Verb::Rerun))
    }

    /// Unlike the writes above, this and the next read the run for themselves.
    async fn send(
        &self,
        _run: &RunId,
        _name: &str,
        _args: Vec<Value>,
        _seen: Option<&str>,
    ) -> Result<Run> {
        Err(Refusal::only_on_temporal())
    }

    async fn map_waits(&self, _run: &RunId, _mapping: Value) -> Result<Run> {
        Err(Refusal::only_on_temporal())
    }

    /// Reads a run after a write. The write was applied, so this must not fail.
    async fn read_back(&self, expected: Run) -> Run {
        let reading = self.read_run(&expected.run_id, Purpose::Show).await;
        let Ok(RunReading { mut run, .. }) = reading else {
            return expected;
        };
        // A write may have something of its own to say.
        let is_own = |note: &String| note.starts_with(APPLIED);
        run.notes.extend(expected.notes.into_iter().filter(is_own));
        run
    }

    /// The reason to give for a verb that the run's `actions` leave out.
    fn why_not_offered(_run: &Run, verb: Verb) -> String {
        format!("as it stands, this run has nothing to {verb}")
    }
}

/// What would become of an answer that is sent again while the first may still be on its way.
pub enum RepeatedAnswer {
    /// The engine, or the read before the write, tells that the gate has been answered.
    Detected,
    /// It could answer the run's next gate, so the adapter records each answer until it is
    /// confirmed. `run_of` finds the run in a gate's id, since the record is made before any read.
    Unsafe { run_of: fn(&str) -> Option<RunId> },
}

/// Where a re-run's parent, attempt and critique are kept.
#[derive(PartialEq)]
pub enum Lineage {
    /// The engine writes them in [`OutsideEngine::rerun`], and reads them with the run.
    InEngine,
    /// The engine has no place for them, so the adapter keeps them in the ledger.
    OnThisMachine,
}

/// How often the adapter calls [`OutsideEngine::poll`].
pub struct Polling {
    /// Before the first poll of a wait.
    pub first_pause: Duration,
    pub pause: Duration,
    /// In place of `pause`, while the engine's files are being watched.
    pub watched_pause: Duration,
    /// To spare a slow server, a pause lasts at least this many times as long as the last poll.
    pub back_off: u32,
}

impl Polling {
    pub const DEFAULT: Self = Self {
        first_pause: Duration::from_millis(200),
        pause: Duration::from_secs(1),
        watched_pause: Duration::from_secs(10),
        back_off: 0,
    };
}

pub enum Poll {
    /// Text that differs whenever something has changed. The adapter compares it.
    Fingerprint(String),
    /// The engine compared for itself, and this is the next cursor.
    Changed(String),
    /// The engine compared for itself. It may ask for a shorter pause than usual.
    Unchanged { longest_pause: Option<Duration> },
}

pub struct ServerInfo {
    pub version: Option<String>,
    /// The name under which the engine records the caller's actions.
    pub user: Option<String>,
    pub warning: Option<String>,
}

#[derive(Default)]
pub struct PendingGates {
    pub gates: Vec<Gate>,
    /// Those that lack something which costs a request each, such as a title.
    pub incomplete: HashSet<GateId>,
}

impl From<Vec<Gate>> for PendingGates {
    fn from(gates: Vec<Gate>) -> Self {
        let incomplete = HashSet::new();
        Self { gates, incomplete }
    }
}

/// Why a gate or run is being read.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Show,
    /// A write follows. Use no cached permissions, and skip what only a person would look at.
    Write,
}

pub struct GateReading<State> {
    pub gate: Gate,
    /// Why the caller may not decide it, if that has a better code than `NOT_OFFERED`.
    pub barred: Option<Refusal>,
    pub state: State,
}

pub struct RunReading<State> {
    pub run: Run,
    /// For [`Purpose::Write`]: every gate that it waits at. One that has just closed may be there.
    pub gates: Vec<Gate>,
    pub state: State,
}

/// For an engine whose runs wait at one gate at a time, and whose writes need only the run.
impl From<Run> for RunReading<()> {
    fn from(run: Run) -> Self {
        let gates = Vec::from_iter(run.gate.as_deref().cloned());
        Self {
            run,
            gates,
            state: (),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Answer,
    Reject,
}

impl Choice {
    pub fn verb(self) -> Verb {
        match self {
            Self::Answer => Verb::Answer,
            Self::Reject => Verb::Reject,
        }
    }
}

#[derive(Clone)]
pub struct Rerun {
    /// `None` means the parent's.
    pub params: Option<Value>,
    /// `None` means the comment that rejected the parent.
    pub critique: Option<String>,
}

/// Offers `answer` and `reject`, unless there is a reason against both.
pub fn offer_votes(actions: Offers, why_not: Option<String>) -> Offers {
    let actions = actions.unless(Verb::Answer, why_not.clone());
    actions.unless(Verb::Reject, why_not)
}

/// Shows that any one of `names` may decide the gate. With none, anyone may.
pub fn decided_by_one_of(gate: &mut Gate, role: &str, names: Vec<String>) {
    if names.is_empty() {
        return;
    }
    let policy = Policy {
        roles: vec![role.into()],
        ..Policy::default()
    };
    let rules = Rules {
        policy,
        members: [(role.into(), names)].into(),
        authors: Vec::new(),
    };
    let standing = rules.standing([]);
    gate.outstanding = standing.outstanding;
    gate.signoffs = standing.signoffs;
    gate.policy = Some(rules.policy);
}

/// What a write can expect of `run`, once it has set it moving or ended it.
pub fn moved_on(run: Run, status: RunStatus) -> Run {
    Run {
        status,
        gate: None,
        attention: None,
        actions: Offers::default(),
        ..run
    }
}

pub enum Ids {
    /// The text is a whole id, and this is its usual spelling.
    Whole(String),
    /// At least the ids that start with the text.
    Candidates(Vec<String>),
}

impl Ids {
    pub const NONE: Self = Self::Candidates(Vec::new());
}

/// The parts of a query that an engine can use to read less.
#[derive(Clone, Copy)]
pub struct WantedRuns<'a> {
    pub status: Option<RunStatus>,
    pub attention: bool,
    pub parent: Option<&'a RunId>,
    /// `None` for the first page. For [`RunList::Pages`], the token to continue from.
    pub after: Option<&'a str>,
    pub limit: usize,
    /// Params, output and the gate's inputs may be left out.
    pub brief: bool,
}

/// The three ways in which an engine can list runs.
pub enum RunList<'a> {
    /// Every run that may be wanted, in any order.
    All(Vec<Run>),
    /// The start time and id of each, in any order. The adapter loads those that a page needs.
    Index(Vec<(Time, RunId)>, Box<dyn RunLoader + 'a>),
    /// The engine's own pages, newest first.
    Pages(Box<dyn RunPages + 'a>),
}

#[async_trait]
pub trait RunLoader: Send + Sync {
    /// The most ids that one call to [`Self::load`] takes.
    fn batch_size(&self) -> usize;

    /// In the order given, without those that are gone.
    async fn load(&self, ids: &[RunId]) -> Result<Vec<Run>>;

    /// Whether params and output may be cut short. They are then searched, but not returned.
    fn cuts_values(&self) -> bool {
        false
    }
}

#[async_trait]
pub trait RunPages: Send {
    /// The next page, and the token of the one after it. Must not go on for ever.
    async fn next_page(&mut self) -> Result<(Vec<Run>, Option<String>)>;
}
