//! The state of a run and of a gate, as the machine changes it and the store keeps it.
//!
//! The records are stored as JSON. Add fields freely, but never change the JSON name of one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::policy::{Rules, Standing};
use super::{
    Actor, Agent, Attention, Decision, Due, Effect, Event, Failure, Gate, GateId, GateKind,
    GateStatus, LazyValue, LoggedEvent, NextTry, PermissionRequest, Reason, Repinned, Resolution,
    Result, Run, RunId, RunStatus, Summary, Then, Time, Who, same_person,
};

/// The folder, inside a run's scratch folder, where its steps find copies of approved artifacts.
const APPROVED_FOLDER: &str = ".approved/";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    /// Its row in the store.
    #[serde(skip)]
    pub seq: i64,
    pub id: RunId,
    pub workflow: String,
    pub title: String,
    pub status: RunStatus,
    /// The digest of its frozen workflow.
    pub definition: String,
    /// The workflow file, which a re-run reads again. A run made by `ask` has none.
    pub file: Option<PathBuf>,
    /// The folder where its steps run.
    pub dir: PathBuf,
    pub started_by: String,
    /// Whose work this is, for `exclude_author`.
    pub authors: Vec<String>,
    pub attempt: u32,
    pub started_at: Time,
    pub updated_at: Time,
    /// The index of the step that it is at. `step` is that step's id.
    #[serde(rename = "at")]
    pub step_index: usize,
    pub step: String,
    pub steps_taken: u64,
    /// How many events it has had.
    pub trace_count: u64,
    pub no_agents: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assistant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub critique: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<StartKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_flight: Option<InFlight>,
    /// The pending gate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention: Option<Attention>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// The gate that `agent` was asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_gate: Option<GateId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The latest rejection's comment: the next attempt's critique.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejection: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_title: Option<String>,
    /// The gates that have approved files, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    /// Kept for as long as any approval is void.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_repin: Option<Box<BeforeRepin>>,
    /// While it visits a gate to ask it again: the index of the step that it then returns to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returns_to: Option<usize>,
    /// Its params hold a secret, so it cannot be searched for by them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub secret_params: bool,
    /// Where its store was when its paths were made. A run from before format 4 does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<PathBuf>,
    /// Set while a fault outside its workflow keeps it from moving. `attention` gives the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// The one driver that may store results for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<DriverClaim>,
    /// It waits its turn for one of the clock's drivers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    /// Its step has ended in this way, and a driver has yet to work out where that leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaving: Option<Outcome>,
    /// Its timers wake at once.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fast: bool,
    /// How many tries of this visit to its step have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_tries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_try: Option<NextTry>,
    /// The name of its concurrency group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Another run of its group goes first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waits_turn: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<RunId>,
    /// It has failed, and nobody has re-run or dismissed it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub undismissed: bool,
    /// Where a new run could take over from its latest failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<Box<Resume>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continued_by: Option<RunId>,
    /// If it continues its parent: the first run of that line, whose scratch folder it shares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<RunId>,
    /// The operation key of the step that it continues at, until it has left that step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherited_key: Option<String>,
    /// Set if it is an ask that a coding assistant's hook made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Box<PermissionRequest>>,
}

/// A run as it stood when one of its steps failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resume {
    pub step_index: usize,
    pub steps_taken: u64,
    pub operation_key: String,
    pub approvals: Vec<Approval>,
    /// An earlier failure that the run had gone on from, which templates and routes may read.
    pub error: Option<String>,
    pub failure: Option<Failure>,
    /// The steps that have had results since. A new run must not inherit those.
    pub later_steps: Vec<String>,
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Rejected,
    TimedOut,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    /// Its project has been moved or copied.
    Moved,
    /// Its drivers cannot start, or cannot get anywhere.
    Stalled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriverClaim {
    /// Different for each driver.
    pub id: String,
    /// `None` if its process could not be started.
    pub pid: Option<i32>,
    /// How many drivers have tried, this one included, since the run's last event.
    pub fruitless_starts: u32,
}

/// The key that a run was started under. A second start with the same key returns that run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct StartKey {
    pub key: String,
    /// A digest of what was asked with it. It is empty if the key may be repeated with anything.
    pub question: String,
}

impl StartKey {
    pub fn new(key: String, question: String) -> Self {
        Self { key, question }
    }
}

impl From<(String, String)> for StartKey {
    fn from((key, question): (String, String)) -> Self {
        Self { key, question }
    }
}

impl From<StartKey> for (String, String) {
    fn from(key: StartKey) -> Self {
        (key.key, key.question)
    }
}

/// A gate's approval of its artifacts and of the workflow's pins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    /// The index of the gate's step. `step` is that step's id.
    #[serde(rename = "at")]
    pub step_index: usize,
    pub step: String,
    pub gate: GateId,
    pub has_policy: bool,
    /// As they were approved.
    pub artifacts: Vec<Pin>,
    /// Those of the artifacts that are still pins, as they are pinned now.
    pub pinned: Vec<Pin>,
    /// Those that the latest effect released. They are pins again while it waits for its next try.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<Pin>,
    #[serde(rename = "lies")]
    pub position: GatePosition,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repinned: Vec<Repinned>,
}

/// Where a gate lies, as seen from the step that its run is at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GatePosition {
    /// The run came from it with no effect or rejection on the way, so it can safely go back to it.
    Behind,
    /// The run has gone back to it, or to a step before it.
    Ahead,
    /// Going back to it could repeat an effect, so the run can only visit it and return.
    #[default]
    OffTheWay,
}

/// The pins and approvals that a run gets back if its repinned files are not approved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BeforeRepin {
    pub pins: Vec<Pin>,
    pub approvals: Vec<Approval>,
}

impl Approval {
    /// Files that it approved have been repinned, so its gate must approve again.
    pub fn is_void(&self) -> bool {
        !self.repinned.is_empty()
    }
}

/// A command that has started and has no result yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InFlight {
    /// The index of its `step_started` event, which its log is kept under.
    pub entry: u64,
    pub started_at: Time,
    pub effect: bool,
    /// How many drivers have started it.
    pub tries: u32,
}

/// A file as it was when the store took a copy of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub path: String,
    pub digest: String,
    pub size: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GateRecord {
    pub id: GateId,
    pub step: String,
    pub kind: GateKind,
    pub title: String,
    pub status: GateStatus,
    pub opened_at: Time,
    /// Rises with each repin.
    pub revision: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<Due>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resolutions: Vec<Resolution>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub voided: Vec<Resolution>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Pin>,
    pub summary: Summary,
}

/// The bulky part of a gate, which lists leave unread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GateContent {
    pub inputs: LazyValue,
    pub absent: Vec<String>,
    pub answer_schema: Option<Value>,
    pub answer: Value,
    /// Missing from a gate that a store of format 1 or 2 opened.
    pub then: Option<Then>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repinned: Vec<Repinned>,
}

/// Names one of the values that are kept beside a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueKey {
    Params,
    Output,
    /// The latest result of the step with this id.
    Step(String),
    /// The latest decision at the gate with this step id.
    Gate(String),
    /// The params that the call step with this id gave the workflow that it calls.
    CallParams(String),
    /// The variables that were taken from whoever started the run.
    Environment,
}

impl ValueKey {
    pub const CALLS: &str = "calls";

    /// Where templates find it, such as `("steps", "plan")`. The store uses the same two words.
    pub fn path(&self) -> (&'static str, &str) {
        match self {
            Self::Params => ("params", ""),
            Self::Output => ("output", ""),
            Self::Step(id) => ("steps", id),
            Self::Gate(id) => ("gates", id),
            Self::CallParams(id) => (Self::CALLS, id),
            Self::Environment => ("starter", "environment"),
        }
    }
}

impl RunRecord {
    /// It has work for a driver, whether or not one is alive.
    pub fn needs_driver(&self) -> bool {
        self.status == RunStatus::Running || self.agent.as_ref().is_some_and(Agent::is_working)
    }

    /// Why it needs an operator, if it does.
    pub fn attention_reason(&self) -> Option<Reason> {
        self.attention.as_ref().map(|attention| attention.reason)
    }

    /// It cannot move because a pinned file has changed.
    pub fn is_held_by_pins(&self) -> bool {
        matches!(
            self.attention_reason(),
            Some(Reason::Blocked | Reason::Skipped)
        )
    }

    /// Neither a vote nor the clock can move it until it has been repaired.
    pub fn is_held(&self) -> bool {
        self.is_held_by_pins() || self.halt.is_some()
    }

    /// It waits for its turn or for its next try, which only the engine brings.
    pub fn is_paused(&self) -> bool {
        self.waits_turn || self.next_try.is_some()
    }

    /// The run whose scratch folder its steps use.
    pub fn scratch_owner(&self) -> &RunId {
        self.origin.as_ref().unwrap_or(&self.id)
    }

    /// A trigger could not start it.
    pub fn failed_to_start(&self) -> bool {
        self.attention_reason() == Some(Reason::Stuck) && self.halt.is_none()
    }

    pub fn driver_id(&self) -> Option<&str> {
        self.driver.as_ref().map(|driver| driver.id.as_str())
    }

    /// It was made by `ask`, and not from a workflow file.
    pub fn is_ask(&self) -> bool {
        self.file.is_none()
    }

    pub fn other_authors(&self) -> Vec<String> {
        let others = self
            .authors
            .iter()
            .filter(|author| !same_person(author, &self.started_by));
        others.cloned().collect()
    }

    pub fn is_ask_of(&self, name: &str) -> bool {
        self.is_ask() && same_person(&self.started_by, name)
    }

    /// Only a permission request has one.
    pub fn project(&self) -> Option<String> {
        self.request.as_ref().map(|request| request.project.clone())
    }

    /// Its transcript may yet grow.
    pub fn may_say_more(&self) -> bool {
        self.needs_driver() || (self.request.is_some() && !self.status.finished())
    }

    pub fn has_effect_in_flight(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|flight| flight.effect)
    }

    /// The agent that was asked about this gate.
    pub fn agent_at(&self, gate: &GateId) -> Option<&Agent> {
        let is_this_gate = self.agent_gate.as_ref() == Some(gate);
        self.agent.as_ref().filter(|_| is_this_gate)
    }

    /// The name that people see for a pinned file. One in the run's scratch folder goes by its name
    /// there.
    pub fn shown_path<'a>(&self, path: &'a str) -> &'a str {
        let scratch = format!("/runs/{}/", self.scratch_owner());
        let name = path.split_once(&scratch).map_or(path, |(_, name)| name);
        name.strip_prefix(APPROVED_FOLDER)
            .and_then(|copy| copy.rsplit_once('/'))
            .map_or(name, |(_, file)| file)
    }

    /// A run is found by the title of its first gate and of its latest. Returns whether that is new.
    pub fn note_title(&mut self, title: &str) -> bool {
        let latest = self.latest_title.as_ref().unwrap_or(&self.title);
        if self.title.is_empty() {
            self.title = title.into();
        } else if latest == title {
            return false;
        } else {
            self.latest_title = (self.title != title).then(|| title.into());
        }
        true
    }

    /// A failed run's gates are now asked again, so their old approvals must start nothing more.
    /// Returns whether it had failed.
    pub fn note_rerun(&mut self) -> bool {
        let has_failed = self.status == RunStatus::Failed;
        if has_failed {
            self.undismissed = false;
            self.resume = None;
        }
        has_failed
    }

    pub fn note_continued(&mut self, by: RunId) {
        self.continued_by = Some(by);
        self.undismissed = false;
    }

    /// Makes `event` the next one in the run's trace, about the step that the run is at.
    pub fn log(&mut self, event: Event, by: Option<&Who>, now: Time) -> LoggedEvent {
        let index = self.trace_count;
        self.trace_count += 1;
        self.updated_at = now;
        if let Some(driver) = &mut self.driver {
            driver.fruitless_starts = 0;
        }
        LoggedEvent {
            index,
            at: now,
            step: Some(self.step.clone()),
            by: by.cloned(),
            event,
        }
    }

    /// The run without its gate, values or offers.
    pub fn outline(&self) -> Run {
        Run {
            run_id: self.id.clone(),
            workflow: self.workflow.clone(),
            title: self.title.clone(),
            latest_title: self.latest_title.clone(),
            status: self.status,
            error: self.error.clone(),
            attention: self.attention.clone(),
            started_by: self.started_by.clone(),
            other_authors: self.other_authors(),
            parent_job_id: self.parent.clone(),
            attempt: self.attempt,
            critique: self.critique.clone(),
            correlation_id: self.correlation_id.clone(),
            trace_count: self.trace_count,
            agent: self.agent.clone(),
            step: Some(self.step.clone()),
            assistant: self.assistant.clone(),
            trigger: self.trigger.clone(),
            started_at: self.started_at,
            updated_at: self.updated_at,
            failure: self.failure.clone(),
            effects: self.effects.clone(),
            queued: self.queued && self.status == RunStatus::Running,
            fast: self.fast,
            next_try: self.next_try,
            group: self.group.clone(),
            superseded_by: self.superseded_by.clone(),
            undismissed: self.undismissed,
            inherits_from: self.origin.as_ref().and(self.parent.clone()),
            continued_by: self.continued_by.clone(),
            project: self.project(),
            ..Run::default()
        }
    }
}

impl Pin {
    /// Where a run's steps find the approved copy. It keeps its file name, which some programs go
    /// by.
    pub fn approved_path(&self, scratch: &Path) -> PathBuf {
        let name = Path::new(&self.path).file_name().unwrap_or_default();
        scratch.join(APPROVED_FOLDER).join(&self.digest).join(name)
    }
}

impl GateRecord {
    /// Refuses unless the gate is pending and, if `seen` is given, is still what was shown.
    pub fn check_current(&self, run: &RunId, seen: Option<&str>) -> Result<()> {
        self.outline(run).check_current(seen)
    }

    /// As much of the gate as says whether it was decided, and by whom.
    pub fn outline(&self, run: &RunId) -> Gate {
        Gate {
            gate_id: self.id.clone(),
            run_id: run.clone(),
            kind: self.kind,
            status: self.status,
            resolutions: self.resolutions.clone(),
            revision: self.revision.to_string(),
            ..Gate::default()
        }
    }

    pub fn approvers(&self) -> impl Iterator<Item = &str> {
        self.resolutions
            .iter()
            .filter(|vote| vote.decision == Decision::Approve)
            .map(|vote| vote.by.as_str())
    }

    /// How far its policy is met, if it has one.
    pub fn standing(&self) -> Option<Standing> {
        self.rules
            .as_ref()
            .map(|rules| rules.standing(self.approvers()))
    }

    /// A person's vote has closed it. Cutting a timer short does not count.
    pub fn was_decided_by_a_person(&self) -> bool {
        matches!(self.status, GateStatus::Approved | GateStatus::Rejected)
            && self.kind != GateKind::Timer
            && self
                .resolutions
                .last()
                .is_some_and(|last| last.actor == Actor::Person)
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.status == GateStatus::Pending && self.due.as_ref().is_some_and(|due| due.at <= now)
    }
}
