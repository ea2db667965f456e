//! Turns a workflow execution into a run and its gates.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::api::{Description, GATES_ATTRIBUTE, Info, PROBLEMS_ATTRIBUTE, UNADDRESSABLE, number};
use super::ids::Execution;
use super::mapping::Mapping;
use super::memo::{self, Memo, MemoGate, MemoVote};
use super::own::{RUN_TYPE, START_TYPE, Summary};
use super::reader::Reader;
use super::wait::{self, Wait};
use crate::model::policy::Rules;
use crate::model::{
    Actor, Artifact, Attention, Code, Decision, Due, DueAction, Gate, GateKind, GateStatus, Offers,
    Reason, Refusal, Resolution, Run, RunId, RunStatus, Time, Verb, digest, same_person, text,
};
use crate::outside::contract::offer_votes;
use crate::outside::json::Lenient;
use crate::outside::messages::several_gates;

pub const TASK_FAILING: &str = "Its workflow task keeps failing";
pub const NO_EXTEND: &str = "the workflow's own timer keeps the due time";
pub const NAMES_ARE_CLAIMS: &str = "Names are claims: Temporal does not check who sends a vote.";
const UNREADABLE: &str =
    "its memo is encrypted and the source has no codec, or is not version 1 of the gate convention";
pub const NO_REJECT: &str = "the mapping of this workflow's waits has no `reject`";
const ONLY_IDLE: &str = "Its mapping has no `pending` query, so this shows whenever the run is idle, even if it only sleeps.";
/// An activity that is on this try needs attention.
const FAILING_ATTEMPT: u64 = 5;

pub struct View<'a> {
    pub execution: Execution,
    /// Without its `gate`, since a list of gates has no use for that copy. See [`View::into_run`].
    pub run: Run,
    /// The open ones.
    pub gates: Vec<Gate>,
    pub memo: Memo,
    pub trouble: Option<Trouble>,
    /// Set if its workflow type has a mapping, and it publishes no gates of its own.
    pub mapping: Option<Arc<Mapping>>,
    /// What the templates of its mapped wait see.
    pub variables: Option<Value>,
    pub user: &'a str,
    is_addressable: bool,
    cancelling: bool,
}

/// Why an open run cannot move.
pub enum Trouble {
    Paused,
    TaskFailing,
    TaskUnclaimed,
    /// With the activity's name.
    ActivityUnclaimed(String),
    GateOverdue,
    /// With what its last try said.
    ActivityFailing(String),
    /// With why its mapping cannot tell whether it waits.
    WaitUnknown(String),
}

impl<'a> View<'a> {
    pub fn new(reader: &'a Reader, description: &Description, wait: Wait) -> Self {
        let mut view = Self::by_convention(reader, description, wait);
        if let Some(summary) = Summary::of(&description.info) {
            summary.show_in(&mut view, &description.info);
        }
        view
    }

    pub fn needs_attention(&self) -> bool {
        self.run.attention.is_some() || self.run.undismissed
    }

    pub fn by_convention(reader: &'a Reader, description: &Description, wait: Wait) -> Self {
        let info = &description.info;
        let (user, is_addressable) = (&reader.user, reader.api.can_address(&info.execution));
        // A run that continued as new keeps the search attribute, but has no memo and so no gate.
        let listed = if info.has_memo(memo::MEMO_KEY) {
            info.keywords(GATES_ATTRIBUTE)
        } else {
            Vec::new()
        };
        let mut memo = Memo::read(info.memo(memo::MEMO_KEY))
            .unwrap_or_else(|| Memo::unreadable(listed, info.start_time));
        let (mapping, mut variables, mut unknown) = (reader.mapping_of(info), None, None);
        match wait {
            Wait::At(wait) => {
                (memo.gates, variables) = (vec![wait.0.clone()], Some(wait.1.clone()))
            }
            Wait::Unknown(why) => {
                memo.gates =
                    Vec::from_iter(mapping.iter().map(|mapping| wait::outline(info, mapping)));
                unknown = Some(Trouble::WaitUnknown(why));
            }
            Wait::No => {}
        }
        if !info.is_open() {
            // Terminating a run leaves its gates in the memo.
            for gate in &mut memo.gates {
                gate.status = GateStatus::Cancelled;
            }
        }
        let mut view = Self {
            execution: info.execution.clone(),
            run: outline(info, &memo, is_addressable),
            gates: Vec::new(),
            trouble: unknown.or(Trouble::find(description, &memo, reader.worker_wait)),
            mapping,
            variables,
            is_addressable,
            memo,
            user,
            // A workflow may ignore a request to cancel, so that counts only until a worker sees
            // it.
            cancelling: description.workflow_extended_info["cancelRequested"] == true
                && description.pending_workflow_task.is_object(),
        };
        view.run.status = view.status(info);
        if view.run.status == RunStatus::Failed {
            view.run.error = Some(info.status().to_lowercase().replace('_', " "));
        }
        view.run.attention = view.trouble.as_ref().map(|trouble| trouble.attention(info));
        if info.is_open() {
            view.run.step = view.memo.gates.first().map(|gate| memo::step_of(&gate.id));
            view.gates = view.memo.gates.iter().map(|gate| view.gate(gate)).collect();
        }
        view.run.notes = view.notes(description);
        view
    }

    pub fn into_run(self) -> Run {
        Run {
            gate: self.gates.into_iter().next().map(Box::new),
            ..self.run
        }
    }

    /// Closed gates count too, or a prefix that named one would come to name the next.
    /// The run's own id stands in for those that the memo no longer holds.
    pub fn all_gate_ids(self) -> Vec<String> {
        let id_of = |gate: &MemoGate| self.execution.gate_id(&gate.id).0;
        let mut ids: Vec<_> = self.memo.all().map(id_of).collect();
        let has_had_gates =
            self.memo.follows_convention() || !ids.is_empty() || self.mapping.is_some();
        let has_the_first = self.memo.all().any(|gate| gate.id.ends_with("#1"));
        if has_had_gates && !has_the_first {
            ids.push(self.run.run_id.0);
        }
        ids
    }

    /// For an open gate. The workflow checks all this too, but only once it has a worker.
    pub fn why_no_vote(&self, gate: &MemoGate) -> Option<Refusal> {
        let user = self.user;
        let hint = "Someone else has to decide it.";
        Some(if !self.is_addressable {
            Refusal::not_offered(UNADDRESSABLE)
        } else if !self.memo.follows_convention() && self.mapping.is_none() {
            Refusal::not_offered(UNREADABLE)
        } else if let Some(Trouble::WaitUnknown(why)) = &self.trouble {
            Refusal::not_offered(format!("cannot tell what this run asks: {why}"))
        } else if self.cancelling {
            Refusal::not_offered("the run has been asked to cancel")
        } else if gate.due_at.is_some_and(|due| due <= Time::now()) {
            Refusal::stale_gate("this gate is past its due time", &self.run.run_id)
        } else if gate.votes.iter().any(|vote| same_person(&vote.by, user)) {
            let message = format!("{user} has already voted");
            Refusal::new(Code::AlreadyVoted, message, hint)
        } else {
            Refusal::new(Code::NotAllowed, gate.rules().why_no_vote(user)?, hint)
        })
    }

    pub fn gate(&self, published: &MemoGate) -> Gate {
        let run = &self.run;
        let rules = published.rules();
        let votes = published.votes.iter();
        let mut approvals = votes
            .clone()
            .filter(|vote| vote.decision == Decision::Approve);
        let standing = rules.standing(approvals.clone().map(|vote| vote.by.as_str()));
        let to_artifact = |published| artifact(&run.run_id, published);
        let unreadable = self.is_addressable && !self.memo.follows_convention();
        let mut gate = Gate {
            gate_id: self.execution.gate_id(&published.id),
            run_id: run.run_id.clone(),
            workflow: run.workflow.clone(),
            step: memo::step_of(&published.id),
            kind: match published.kind.as_str() {
                "input" => GateKind::Input,
                _ => GateKind::Approval,
            },
            title: published.title.clone(),
            status: published.status,
            inputs: published.inputs.clone().into(),
            answer_schema: published.schema.clone(),
            answer: approvals
                .next_back()
                .map_or(Value::Null, |vote| vote.value.clone()),
            due: published.due_at.map(|at| Due {
                at,
                action: DueAction::Timeout,
                then: None,
            }),
            distinct_approvers: standing.approvers,
            resolutions: votes.map(|vote| resolution(vote, &rules)).collect(),
            artifacts: published.artifacts.iter().map(to_artifact).collect(),
            signoffs: standing.signoffs,
            progress: (standing.progress.need > 1).then_some(standing.progress),
            opened_at: published.opened_at,
            started_by: run.started_by.clone(),
            correlation_id: run.correlation_id.clone(),
            attention: run.attention.clone(),
            notes: gate_notes(published),
            revision: published.revision(),
            actions: run.actions.clone(),
            policy: (!unreadable).then_some(rules.policy),
            ..Gate::default()
        };
        if gate.status == GateStatus::Pending {
            let why_not = self.why_no_vote(published).map(|refusal| refusal.message);
            gate.outstanding = standing.outstanding;
            gate.actions = offer_votes(gate.actions, why_not).withhold(Verb::Extend, NO_EXTEND);
        }
        if let Some(mapping) = &self.mapping {
            gate.notes
                .extend(mapping.pending.is_none().then(|| ONLY_IDLE.into()));
            gate.notes.extend(
                gate.due
                    .is_some()
                    .then(|| "The due time is that of the workflow's next timer.".into()),
            );
            if mapping.reject.is_none() {
                gate.actions = gate.actions.withhold(Verb::Reject, NO_REJECT);
            }
        }
        gate
    }

    fn status(&self, info: &Info) -> RunStatus {
        let at_a_gate = !self.cancelling && !self.memo.gates.is_empty();
        let last_gate = self.memo.last.as_ref().map(|gate| gate.status);
        match info.status() {
            "RUNNING" | "PAUSED" if at_a_gate || self.trouble.is_some() => RunStatus::Waiting,
            "RUNNING" | "PAUSED" => RunStatus::Running,
            "COMPLETED" if last_gate == Some(GateStatus::Rejected) => RunStatus::Rejected,
            "COMPLETED" | "CONTINUED_AS_NEW" => RunStatus::Completed,
            "CANCELED" | "TERMINATED" => RunStatus::Cancelled,
            _ => RunStatus::Failed,
        }
    }

    fn notes(&self, description: &Description) -> Vec<String> {
        let activities = description.pending_activities.iter();
        let mut notes: Vec<_> = activities
            .filter_map(|activity| retry_note(&description.info, activity))
            .collect();
        notes.retain(|note| {
            self.run
                .attention
                .as_ref()
                .is_none_or(|attention| attention.detail != *note)
        });
        if self.cancelling {
            notes.push("It has been asked to cancel, and will once a worker handles that.".into());
        }
        notes.extend(several_gates(self.gates.len()));
        match description.info.status() {
            "TERMINATED" => notes.push("It was terminated in Temporal.".into()),
            "CONTINUED_AS_NEW" => notes.push("It continued as a new run.".into()),
            _ => {}
        }
        notes
    }
}

impl Trouble {
    /// Goes by how long work has lain unclaimed, since a task queue keeps listing a dead worker.
    fn find(description: &Description, memo: &Memo, worker_wait: Duration) -> Option<Self> {
        let info = &description.info;
        let task = &description.pending_workflow_task;
        let is_late = |at: Time| Time::now().since(at) > worker_wait;
        let is_unclaimed = |work: &Value, since: &str| {
            work["state"].text().ends_with("_SCHEDULED") && work[since].time().is_some_and(is_late)
        };
        let mut activities = description.pending_activities.iter();
        let is_failing = |activity: &&Value| number(&activity["attempt"]) >= FAILING_ATTEMPT;
        let mut failing = activities
            .clone()
            .filter(is_failing)
            .filter_map(|activity| retry_note(info, activity));
        if !info.is_open() {
            None
        } else if info.status() == "PAUSED" {
            Some(Self::Paused)
        } else if number(&task["attempt"]) > 1 || !info.keywords(PROBLEMS_ATTRIBUTE).is_empty() {
            Some(Self::TaskFailing)
        } else if is_unclaimed(task, "originalScheduledTime") || is_unclaimed(task, "scheduledTime")
        {
            Some(Self::TaskUnclaimed)
        } else if let Some(activity) = activities.find(|work| is_unclaimed(work, "scheduledTime")) {
            Some(Self::ActivityUnclaimed(activity_name(activity)))
        } else if let Some(note) = failing.next() {
            Some(Self::ActivityFailing(note))
        } else {
            let mut due_times = memo.gates.iter().filter_map(|gate| gate.due_at);
            due_times.any(is_late).then_some(Self::GateOverdue)
        }
    }

    fn attention(&self, info: &Info) -> Attention {
        let remedy = format!("start one for task queue {}", info.task_queue);
        let detail = match self {
            Self::Paused => "It is paused in Temporal.".into(),
            Self::TaskFailing => format!("{TASK_FAILING}."),
            Self::TaskUnclaimed => format!("No worker has picked it up; {remedy}."),
            Self::ActivityUnclaimed(_) if info.type_name() == RUN_TYPE => {
                format!("No worker is free for its step; {remedy}.")
            }
            Self::ActivityUnclaimed(name) => {
                format!("No worker has picked up its activity {name}.")
            }
            Self::ActivityFailing(note) => note.clone(),
            Self::WaitUnknown(why) => format!("It may be waiting for a person, but {why}."),
            Self::GateOverdue => format!("No worker has closed its overdue gate; {remedy}."),
        };
        Attention::new(Reason::Stuck, detail)
    }
}

/// The parts of a run that do not depend on its pending work.
fn outline(info: &Info, memo: &Memo, is_addressable: bool) -> Run {
    let parent_job_id = info.memo(memo::PARENT_KEY).string().map(RunId);
    let attempt = info.memo(memo::ATTEMPT_KEY).count();
    let starter = info.memo(memo::STARTER_KEY).string();
    let author = memo.all().find_map(|gate| gate.policy.author.clone());
    let title = memo.all().next().map(|gate| gate.title.clone());
    let last_opened = memo.all().map(|gate| gate.opened_at).max();
    let no_route = (!is_addressable).then(|| UNADDRESSABLE.to_owned());
    let mut actions = Offers::default().unless(Verb::Rerun, no_route.clone());
    if info.is_open() {
        actions = actions.unless(Verb::Cancel, no_route);
    }
    Run {
        run_id: info.execution.id(),
        workflow: info.type_name().into(),
        started_by: starter.or(author).unwrap_or_default(),
        attempt: attempt.unwrap_or(1 + u32::from(parent_job_id.is_some())),
        parent_job_id,
        critique: info.memo(memo::CRITIQUE_KEY).string(),
        correlation_id: info.memo(memo::CORRELATION_KEY).string(),
        trace_count: number(&info.history_length),
        title: title.unwrap_or_else(|| info.execution.workflow_id.clone()),
        started_at: info.start_time,
        updated_at: info.close_time.or(last_opened).unwrap_or(info.start_time),
        actions,
        ..Run::default()
    }
}

fn gate_notes(gate: &MemoGate) -> Vec<String> {
    let policy = &gate.policy;
    let mut notes = Vec::from_iter(gate.note.map(String::from));
    if policy.quorum > 1 || policy.author.is_some() || !policy.approvers.is_empty() {
        notes.push(NAMES_ARE_CLAIMS.into());
    }
    if policy.quorum > 1 && (gate.schema.is_some() || gate.kind == "input") {
        let note =
            "Each approver gives their own value; the workflow does not require them to agree.";
        notes.push(note.into());
    }
    notes
}

fn artifact(run: &RunId, published: &Value) -> Artifact {
    let text = published["text"].as_str();
    Artifact {
        name: published["name"].as_str().unwrap_or("artifact").into(),
        reference: format!("{run}:{}", memo::artifact_key(published)),
        size: text.map(|text| text.len() as u64),
        digest: text.map(digest),
    }
}

fn resolution(vote: &MemoVote, rules: &Rules) -> Resolution {
    Resolution {
        by: vote.by.clone(),
        actor: Actor::Person,
        decision: vote.decision,
        comment: vote.comment.string(),
        at: vote.at,
        roles: rules.roles_of(&vote.by),
    }
}

fn activity_name(activity: &Value) -> String {
    text::plain(&activity["activityType"]["name"]).into_owned()
}

fn retry_note(info: &Info, activity: &Value) -> Option<String> {
    let said = activity["lastFailure"]["message"].as_str()?;
    let attempt = number(&activity["attempt"]);
    if matches!(info.type_name(), RUN_TYPE | START_TYPE) {
        let cause = if activity["lastFailure"]["timeoutFailureInfo"].is_object() {
            "its worker was lost."
        } else {
            said
        };
        return Some(format!(
            "{} This is try {attempt}.",
            text::capitalise(&text::truncate(cause, 600))
        ));
    }
    let (name, failure) = (activity_name(activity), text::truncate(said, 300));
    Some(format!(
        "Activity {name} is on attempt {attempt}, after: {failure}"
    ))
}
