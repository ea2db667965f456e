//! Everything that can happen to a run, as the event log records it.
//!
//! An event is stored as its [`EventKind`], one line of text, and its fields as a JSON object.
//! Those are part of the store's format, and of what `trace` and `audit` print. A field marked
//! `skip` is used only in the text.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::policy::Roles;
use super::{
    Actor, Decision, GateId, GateKind, GateStatus, NextTry, Reason, Rule, RunId, RunStatus,
    StepClass, Time, Who, text, time,
};

super::words! {
    EventKind {
        RunStarted = "run_started",
        RunEnded = "run_ended",
        StepStarted = "step_started",
        StepFinished = "step_finished",
        StepFailed = "step_failed",
        Recovered = "recovered",
        GateOpened = "gate_opened",
        Decision = "decision",
        VotesVoided = "votes_voided",
        ApprovalVoided = "approval_voided",
        Unpinned = "unpinned",
        Repinned = "repinned",
        Attention = "attention",
        AttentionCleared = "attention_cleared",
        Retried = "retried",
        Extended = "extended",
        Resolved = "resolved",
        Cancelled = "cancelled",
        AskedAgain = "asked_again",
        AgentStarted = "agent_started",
        AgentFailed = "agent_failed",
        Pruned = "pruned",
        TryFailed = "try_failed",
        TryDue = "try_due",
        Called = "called",
        CallRejected = "call_rejected",
        Queued = "queued",
        Dequeued = "dequeued",
        Dismissed = "dismissed",
        Disabled = "disabled",
        Enabled = "enabled",
        RuleAdded = "rule_added",
        RuleRemoved = "rule_removed",
        Notifying = "notifying",
        Reassigned = "reassigned",
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Event {
    RunStarted {
        #[serde(skip)]
        starter: String,
        parent_job_id: Option<RunId>,
        #[serde(rename = "for", skip_serializing_if = "Vec::is_empty")]
        other_authors: Vec<String>,
    },
    /// A trigger made a run that it could not start.
    RunTriggered {
        #[serde(skip)]
        cause: String,
    },
    RunEnded {
        status: RunStatus,
        error: Option<String>,
    },
    StepStarted {
        #[serde(skip)]
        command: String,
        class: StepClass,
        input: Value,
        operation_key: Option<String>,
        log_ref: String,
    },
    StepFinished {
        /// The step lost its driver, and its `recover` command gave the output.
        #[serde(skip)]
        recovered: bool,
        output: Value,
    },
    StepFailed {
        #[serde(skip)]
        why: String,
        exit_status: Option<i32>,
    },
    /// A step that lost its driver is run again.
    Recovered {
        #[serde(skip)]
        because: SafeToRepeat,
    },
    GateOpened {
        #[serde(skip)]
        title: String,
        gate_id: GateId,
        gate: GateKind,
    },
    Decision(Box<DecisionMade>),
    /// The votes so far on a waiting gate no longer count.
    VotesVoided {
        gate_id: GateId,
        voters: Vec<String>,
        #[serde(skip)]
        because: String,
    },
    /// Gates that had approved the old files must approve the repinned ones.
    ApprovalVoided {
        #[serde(skip)]
        steps: String,
    },
    /// A step changed approved files, so they are no longer pins.
    Unpinned {
        files: Vec<String>,
    },
    Repinned {
        #[serde(skip)]
        names: Vec<String>,
        comment: Option<String>,
        files: Vec<RepinnedFile>,
    },
    Attention {
        #[serde(skip)]
        detail: String,
        reason: Reason,
    },
    AttentionCleared {},
    Retried {
        comment: Option<String>,
    },
    /// The run goes on in a project that has been moved or copied, or that is back in its place.
    Relocated {
        comment: Option<String>,
        dir: String,
    },
    Extended {
        #[serde(skip)]
        extra: Duration,
        comment: Option<String>,
        gate_id: GateId,
        due: Option<String>,
    },
    /// An operator said whether an ambiguous effect happened.
    Resolved {
        comment: Option<String>,
        happened: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        output: Option<Value>,
    },
    Cancelled {
        comment: Option<String>,
    },
    /// A schedule's stuck run was cancelled, since a later slot is stuck too.
    SlotReplaced {},
    AskedAgain {
        comment: Option<String>,
        profile: String,
    },
    AgentStarted {
        #[serde(skip)]
        description: String,
        profile: String,
        provider: &'static str,
    },
    /// An agent failed while its run already needed attention for another reason.
    AgentFailed {
        #[serde(skip)]
        detail: String,
    },
    Pruned {
        runs: usize,
        older_than: String,
        /// Stands for the audit lines that went with them.
        lines: String,
    },
    /// The run begins at the step where its parent failed.
    RunContinued {
        parent_job_id: RunId,
        from_failure: bool,
        comment: Option<String>,
    },
    /// A command failed, and will be tried again.
    TryFailed {
        #[serde(skip)]
        why: String,
        exit_status: Option<i32>,
        next_try: NextTry,
    },
    TryDue {
        next_try: NextTry,
    },
    Called {
        file: String,
        input: Value,
    },
    CallRejected {},
    /// Another run of its concurrency group goes first.
    Queued {
        group: String,
        behind: RunId,
    },
    Dequeued {},
    Dismissed {
        comment: Option<String>,
    },
    Switched {
        workflow: String,
        #[serde(skip)]
        enabled: bool,
        comment: Option<String>,
    },
    RuleAdded {
        rule: Box<Rule>,
    },
    RuleRemoved {
        rule: Box<Rule>,
    },
    Reassigned {
        comment: Option<String>,
        /// The members that each of its roles now has.
        roles: Roles,
    },
    /// A target of notifications has begun to keep failing, or works again.
    Notifying {
        target: String,
        works: bool,
    },
}

/// Why a step that lost its driver may run again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SafeToRepeat {
    DidNotHappen,
    Repeatable,
    Pure,
}

/// One vote, timeout or cancellation at a gate, with all that an audit needs.
#[derive(Clone, Debug, Serialize)]
pub struct DecisionMade {
    #[serde(skip)]
    pub description: String,
    pub gate_id: GateId,
    pub title: String,
    pub decision: Decision,
    pub value: Value,
    pub comment: Option<String>,
    pub roles: Vec<String>,
    pub artifacts: Vec<FileDigest>,
    pub pins: Vec<FileDigest>,
    /// Artifacts that the voter was never shown, as a model is not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen_artifacts: Vec<FileDigest>,
    /// The gate's status after this decision.
    pub gate_status: GateStatus,
}

#[derive(Clone, Debug, Serialize)]
pub struct FileDigest {
    pub name: String,
    pub digest: String,
}

/// A repinned file, with its old and new digests.
#[derive(Clone, Debug, Serialize)]
pub struct RepinnedFile {
    pub path: String,
    pub from: String,
    pub to: String,
}

/// An event with its place in the log.
#[derive(Clone, Debug)]
pub struct LoggedEvent {
    /// Its place in its run's trace, from 0.
    pub index: u64,
    pub at: Time,
    /// The step that it is about. An event about the whole store has none.
    pub step: Option<String>,
    /// Who did it. Events that have this make up the audit trail.
    pub by: Option<Who>,
    pub event: Event,
}

/// An event's stored fields, after those that say who did it.
#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    by: Option<Credentials<'a>>,
    #[serde(flatten)]
    event: &'a Event,
}

#[derive(Serialize)]
struct Credentials<'a> {
    actor: Actor,
    verified: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    os_user: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    assistant: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a str>,
}

impl Event {
    pub fn kind(&self) -> EventKind {
        match self {
            Self::RunStarted { .. } | Self::RunTriggered { .. } | Self::RunContinued { .. } => {
                EventKind::RunStarted
            }
            Self::RunEnded { .. } => EventKind::RunEnded,
            Self::StepStarted { .. } => EventKind::StepStarted,
            Self::StepFinished { .. } => EventKind::StepFinished,
            Self::StepFailed { .. } => EventKind::StepFailed,
            Self::Recovered { .. } => EventKind::Recovered,
            Self::GateOpened { .. } => EventKind::GateOpened,
            Self::Decision(_) => EventKind::Decision,
            Self::VotesVoided { .. } => EventKind::VotesVoided,
            Self::ApprovalVoided { .. } => EventKind::ApprovalVoided,
            Self::Unpinned { .. } => EventKind::Unpinned,
            Self::Repinned { .. } => EventKind::Repinned,
            Self::Attention { .. } => EventKind::Attention,
            Self::AttentionCleared {} => EventKind::AttentionCleared,
            Self::Retried { .. } | Self::Relocated { .. } => EventKind::Retried,
            Self::Extended { .. } => EventKind::Extended,
            Self::Resolved { .. } => EventKind::Resolved,
            Self::Cancelled { .. } | Self::SlotReplaced {} => EventKind::Cancelled,
            Self::AskedAgain { .. } => EventKind::AskedAgain,
            Self::AgentStarted { .. } => EventKind::AgentStarted,
            Self::AgentFailed { .. } => EventKind::AgentFailed,
            Self::Pruned { .. } => EventKind::Pruned,
            Self::TryFailed { .. } => EventKind::TryFailed,
            Self::TryDue { .. } => EventKind::TryDue,
            Self::Called { .. } => EventKind::Called,
            Self::CallRejected {} => EventKind::CallRejected,
            Self::Queued { .. } => EventKind::Queued,
            Self::Dequeued {} => EventKind::Dequeued,
            Self::Dismissed { .. } => EventKind::Dismissed,
            Self::Switched { enabled: true, .. } => EventKind::Enabled,
            Self::Switched { .. } => EventKind::Disabled,
            Self::RuleAdded { .. } => EventKind::RuleAdded,
            Self::RuleRemoved { .. } => EventKind::RuleRemoved,
            Self::Notifying { .. } => EventKind::Notifying,
            Self::Reassigned { .. } => EventKind::Reassigned,
        }
    }
}

impl LoggedEvent {
    /// An event about the whole store.
    pub fn without_run(who: &Who, event: Event, at: Time) -> Self {
        Self {
            index: 0,
            at,
            step: None,
            by: Some(who.clone()),
            event,
        }
    }

    /// The `data` of its trace entry.
    pub fn data(&self) -> impl Serialize {
        let by = self.by.as_ref().map(|who| Credentials {
            actor: who.actor,
            verified: who.verified,
            os_user: who.os_user.as_deref(),
            assistant: who.assistant.as_deref(),
            request: who.request.as_deref(),
        });
        Data {
            by,
            event: &self.event,
        }
    }

    /// What happened, in a few words: the `text` of its trace entry.
    pub fn text(&self) -> String {
        match &self.event {
            Event::RunStarted { starter, .. } => format!("started by {starter}"),
            Event::RunTriggered { cause } => format!("triggered by {cause}"),
            Event::RunEnded { status, .. } => status.to_string(),
            Event::StepStarted { command, .. } => command.clone(),
            Event::StepFinished {
                recovered: true, ..
            } => "its driver died; `recover` says that it happened".into(),
            Event::StepFinished { .. } => "finished".into(),
            Event::StepFailed { why, .. } => why.clone(),
            Event::Recovered { because } => {
                format!("its driver died; {}, so it runs again", because.describe())
            }
            Event::GateOpened { title, .. } => title.clone(),
            Event::Decision(decision) => decision.description.clone(),
            Event::VotesVoided {
                voters, because, ..
            } => {
                let voters = text::list(voters, "and");
                format!("the approval by {voters} no longer counts: {because}")
            }
            Event::ApprovalVoided { steps } => {
                format!("{steps} approved the old files, and must approve again")
            }
            Event::Unpinned { files } => format!(
                "{} changed while this step ran, and is no longer held to its approval",
                text::list(files, "and")
            ),
            Event::Repinned { names, comment, .. } => {
                self.done_by(&format!("{} repinned", text::list(names, "and")), comment)
            }
            Event::Attention { detail, .. } | Event::AgentFailed { detail } => detail.clone(),
            Event::AttentionCleared {} => "the pinned files are as they were again".into(),
            Event::Retried { comment } => self.done_by("tried again", comment),
            Event::Relocated { comment, dir } => self.done_by(&format!("taken to {dir}"), comment),
            Event::Extended { extra, comment, .. } => self.done_by(
                &format!("given {} more", time::format_exact(*extra)),
                comment,
            ),
            Event::Resolved {
                happened: true,
                comment,
                ..
            } => self.done_by("confirmed as done", comment),
            Event::Resolved { comment, .. } => self.done_by("confirmed as not done", comment),
            Event::Cancelled { comment } => self.done_by("cancelled", comment),
            Event::SlotReplaced {} => "a later slot took its place".into(),
            Event::AskedAgain { profile, comment } => {
                self.done_by(&format!("put to agent {profile}"), comment)
            }
            Event::AgentStarted { description, .. } => description.clone(),
            Event::RunContinued {
                parent_job_id,
                comment,
                ..
            } => self.done_by(
                &format!("run {parent_job_id} continued from its failure"),
                comment,
            ),
            Event::TryFailed { why, next_try, .. } => {
                let wait = time::format_short(next_try.at.since(self.at));
                format!("{why}; {} in {wait}", next_try.describe())
            }
            Event::TryDue { next_try } => next_try.describe(),
            Event::Called { file, .. } => format!("calls {file}"),
            Event::CallRejected {} => "was rejected".into(),
            Event::Queued { group, behind } => format!("queued behind {behind}, in {group}"),
            Event::Dequeued {} => "its turn has come".into(),
            Event::Dismissed { comment } => self.done_by("dismissed", comment),
            Event::Switched {
                workflow, comment, ..
            } => self.done_by(&format!("{workflow} {}", self.event.kind()), comment),
            Event::RuleAdded { rule } => self.done_by(&format!("{}: added", rule.reason()), &None),
            Event::RuleRemoved { rule } => {
                self.done_by(&format!("{}: removed", rule.reason()), &None)
            }
            Event::Notifying {
                target,
                works: true,
            } => format!("{target} works again"),
            Event::Notifying { target, .. } => format!("{target} keeps failing"),
            Event::Reassigned { comment, .. } => self.done_by("roles reassigned", comment),
            Event::Pruned { runs, .. } => {
                self.done_by(&format!("{} pruned", text::count(*runs, "run")), &None)
            }
        }
    }

    /// `cancelled by bob: "wrong version"`.
    fn done_by(&self, what: &str, comment: &Option<String>) -> String {
        let name = self.by.as_ref().map_or("", |who| &who.name);
        match comment {
            Some(comment) => format!("{what} by {name}: \"{comment}\""),
            None => format!("{what} by {name}"),
        }
    }
}

impl SafeToRepeat {
    fn describe(self) -> &'static str {
        match self {
            Self::DidNotHappen => "`recover` says that it did not happen",
            Self::Repeatable => "it is repeatable",
            Self::Pure => "it is pure",
        }
    }
}
