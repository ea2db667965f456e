//! What passes between the machine and its host: state and facts go in, events and wishes come out.

use std::process::ExitStatus;
use std::time::Duration;

use serde_json::Value;

use super::files::Files;
use super::values::Values;
use crate::model::{
    Decision, GateContent, GateId, GateRecord, Halt, LoggedEvent, Pin, Refusal, Relocation, Result,
    RunId, RunRecord, ValueKey, Vote, Who,
};
use crate::workflow::SecretSource;

/// All that the machine knows about one run.
#[derive(Default)]
pub struct State {
    pub run: RunRecord,
    /// The pending gate.
    pub gate: Option<GateRecord>,
    /// The pending gate's inputs, form and answer.
    pub content: GateContent,
    pub values: Values,
    /// The end of the log of the command in flight. The host keeps it up to date.
    pub log: String,
}

/// A fact for the machine. `files` is always the present content of the run's pinned files.
pub enum Input<'a> {
    /// The run is new.
    Start {
        who: &'a Who,
    },
    /// The run is new, and stands for a trigger's delivery that keeps failing.
    CouldNotStart {
        who: &'a Who,
        detail: String,
    },
    /// A later slot of the schedule that made this stuck run is stuck too.
    SlotReplaced {
        who: &'a Who,
    },
    /// A stuck run has been given its workflow at last.
    StartAgain {
        who: &'a Who,
        comment: Option<String>,
    },

    /// The run is new, and comes from [`continuation`](super::continuation).
    Continue {
        who: &'a Who,
        comment: Option<String>,
        files: &'a Files,
    },

    /// The run has just started, and another of its concurrency group goes first.
    WaitTurn {
        behind: RunId,
    },
    /// Every run that was before it in its group has ended.
    TakeTurn,
    /// A newer run of its group has started, and would take its place.
    Supersede {
        who: &'a Who,
        by: &'a RunId,
    },

    /// Answers [`Next::FetchSecrets`]. The error names the secret that could not be had, and why.
    SecretsFetched {
        input: CommandInput,
        secrets: Result<Vec<(String, String)>, String>,
        /// Fetching can take long, so they are read again if any gate has approved them.
        files: Option<&'a Files>,
    },
    /// Answers [`Next::Proceed`].
    Proceed {
        files: Option<&'a Files>,
    },
    /// Answers [`Next::WriteCopies`].
    CopiesWritten {
        work: Work,
        result: Result<(), CopyFailure>,
    },
    /// Answers [`Next::RunCommand`]. `changed` lists the approved files that differ now that it has
    /// run.
    CommandEnded {
        ending: Ending,
        changed: Vec<Pin>,
    },
    /// Answers [`Next::RunRecover`], and hands back that call's input.
    RecoverEnded {
        input: CommandInput,
        ending: Ending,
    },
    /// Answers [`Next::PrepareGate`].
    GatePrepared {
        draft: Box<GateDraft>,
        facts: Result<GateFacts, CopyFailure>,
    },

    /// `decision` is to approve or to reject. For an approval, `answer` comes from
    /// [`check_answer`](super::check_answer), and takes the place of the vote's own value.
    Vote {
        who: &'a Who,
        decision: Decision,
        vote: Vote,
        answer: Result<Value>,
        files: &'a Files,
    },
    /// Time has passed, or files may have changed.
    Tick {
        files: &'a Files,
    },
    /// The queued agent is about to be asked.
    AgentStarted {
        provider: &'static str,
        scripted: bool,
    },
    /// The agent's work has ended without a decision.
    AgentStopped {
        why: &'a str,
        files: &'a Files,
    },

    /// The run cannot move, for the reason that `detail` gives.
    Halt {
        halt: Halt,
        detail: String,
    },
    /// The run is to go on where its project is now.
    Relocate {
        who: &'a Who,
        comment: Option<String>,
        relocation: &'a Relocation,
    },

    /// With `gate`, only while the run still waits at that gate.
    Cancel {
        who: &'a Who,
        gate: Option<&'a GateId>,
        comment: Option<String>,
    },
    Retry {
        who: &'a Who,
        comment: Option<String>,
        files: &'a Files,
    },
    Extend {
        who: &'a Who,
        gate: &'a GateId,
        by: Duration,
        comment: Option<String>,
        files: &'a Files,
    },
    /// `output` is the ambiguous effect's output if it happened, and `None` if it did not.
    Resolve {
        who: &'a Who,
        output: Option<Value>,
        seen: Option<String>,
        comment: Option<String>,
    },
    Repin(Repin<'a>),
    /// The workflow that comes with this has new members in its roles. `definition` is its digest.
    Reassign {
        who: &'a Who,
        definition: String,
        /// Those who are no longer in any role. Their votes go even where anyone may vote.
        leavers: Vec<String>,
        comment: Option<String>,
    },
    /// A permission request is left to the assistant's own prompt.
    HandBack {
        who: &'a Who,
        gate: &'a GateId,
        comment: Option<String>,
    },
    Dismiss {
        who: &'a Who,
        comment: Option<String>,
    },
    /// `profile` is an error if none could be found, which matters only if asking again is allowed.
    AskAgain {
        who: &'a Who,
        gate: &'a GateId,
        profile: Result<ProfileChoice>,
        hint: Option<String>,
    },
}

impl Input<'_> {
    /// Whether it answers a wish that only a driver carries out.
    pub(super) fn is_from_driver(&self) -> bool {
        matches!(
            self,
            Self::Proceed { .. }
                | Self::SecretsFetched { .. }
                | Self::CopiesWritten { .. }
                | Self::CommandEnded { .. }
                | Self::RecoverEnded { .. }
                | Self::GatePrepared { .. }
        )
    }
}

/// An operator accepts the run's pinned files as they are now.
pub struct Repin<'a> {
    pub who: &'a Who,
    pub seen: Option<String>,
    pub comment: Option<String>,
    /// The gate that was pending when the files were read.
    pub gate: Option<&'a GateId>,
    /// The run's pins when the files were read.
    pub old: &'a [Pin],
    /// A fresh copy of each of those, in the same order.
    pub new: &'a [Pin],
    pub files: &'a Files,
}

/// The result of one input.
pub struct Advanced {
    pub state: State,
    pub events: Vec<LoggedEvent>,
    pub changes: Vec<Change>,
    pub next: Next,
    /// The request was refused, but it showed a timeout or a changed file, which must be stored.
    pub refusal: Option<Refusal>,
}

/// Something to store beside the run's own record.
pub enum Change {
    /// `None` removes the value.
    Value(ValueKey, Option<Value>),
    NewGate(Box<GateRecord>, Box<GateContent>),
    Gate(Box<GateRecord>),
    GateContent(GateId, Box<GateContent>),
    /// The run has gone past the gate with this step id, which older runs at that gate are told.
    Passed(String),
}

/// What the machine wishes its host to do next. Store the events first: they are the record that it
/// began.
pub enum Next {
    /// The run is at a step that has not begun. Send [`Input::Proceed`], with the files if asked.
    Proceed {
        check_files: bool,
    },
    /// Put these approved copies where steps can read them. For [`Work::Output`], store nothing
    /// until that is answered: the run has left its last step, and must be stored as ended.
    WriteCopies {
        copies: Vec<NeededCopy>,
        work: Work,
    },
    /// Find the value of each of these secrets, for the command that is about to run.
    FetchSecrets {
        sources: Vec<(String, SecretSource)>,
        input: CommandInput,
    },
    RunCommand(Call),
    /// Run an effect's `recover` command, which says whether the effect happened.
    RunRecover(Call),
    /// Find the facts that the gate needs before it can open.
    PrepareGate(Box<GateDraft>),
    /// Put the pending gate to the run's agent.
    AskAgent,
    /// Nothing happens until someone acts, a file is restored or the gate falls due.
    Wait,
    End,
}

/// What goes on once its copies are written. The host only hands it back.
pub enum Work {
    Command(CommandInput),
    Gate(Box<GateDraft>),
    Output(Value),
}

/// An approved copy whose path a template has produced.
pub struct NeededCopy {
    pub pin: Pin,
    /// The environment variable that holds the path, if one does.
    pub variable: Option<String>,
}

/// A file could not be copied.
pub struct CopyFailure {
    /// The artifact's path, or the variable of the [`NeededCopy`].
    pub name: Option<String>,
    pub refusal: Refusal,
}

/// One command to run, in the run's folder.
pub struct Call {
    pub argv: Vec<String>,
    pub input: CommandInput,
    /// Only an effect has one.
    pub operation_key: Option<String>,
    pub timeout: Option<Duration>,
    pub grace: Option<Duration>,
}

/// A command's `with` and `env`, with their templates expanded.
pub struct CommandInput {
    pub with: Value,
    pub env: Vec<(String, String)>,
    /// The variables of its `environment`, which are all that it inherits. With none, it inherits
    /// the driver's.
    pub declared: Option<Vec<(String, String)>>,
    /// More variables, whose values the host must keep out of all that it stores.
    pub secrets: Vec<(String, String)>,
}

pub enum Ending {
    /// With all that it printed on stdout.
    Exited(ExitStatus, Vec<u8>),
    CouldNotStart(String),
    TimedOut,
    TooMuchOutput,
    /// The host stopped it, since its run was no longer running.
    Stopped,
}

/// A gate with its templates expanded, which still lacks its [`GateFacts`].
pub struct GateDraft {
    pub(super) record: GateRecord,
    pub(super) content: GateContent,
    /// The paths of the artifacts to copy.
    pub artifacts: Vec<String>,
    /// The gate to read, if this one asks about repinned files and must show what that one showed.
    pub earlier_gate: Option<GateId>,
    /// An agent profile may answer it.
    pub takes_agent: bool,
}

#[derive(Default)]
pub struct GateFacts {
    /// A new id.
    pub id: GateId,
    pub artifacts: Vec<Pin>,
    pub earlier_gate: Option<Box<(GateRecord, GateContent)>>,
    pub profile: Option<ProfileChoice>,
}

/// The agent profile that is to answer a gate.
pub struct ProfileChoice {
    pub name: String,
    /// It replays a script, and calls no model.
    pub scripted: bool,
}
