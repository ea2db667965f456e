//! A workflow execution in holdpoint's words: a run and its gates.

use std::time::Duration;

use serde_json::Value;

use super::Temporal;
use super::api::{Description, GATES_ATTRIBUTE, PROBLEMS_ATTRIBUTE, UNADDRESSABLE, number};
use super::ids::Key;
use super::memo::{self, Memo, Published};
use crate::model::{
    Actor, Artifact, Attention, Code, Decision, Due, DueAction, Gate, GateId, GateKind, GateStatus,
    Offers, Reason, Refusal, Resolution, Result, Run, RunId, RunStatus, Time, Verb, digest,
    same_person, text,
};

pub const FAILING: &str = "Its workflow task keeps failing";
const UNREADABLE: &str = "its memo is encrypted, or is not version 1 of the gate convention";

pub struct View {
    pub key: Key,
    pub run: Run,
    /// The open ones.
    pub gates: Vec<Gate>,
    pub memo: Memo,
    /// Why none of its gates can be decided from here.
    barred: Option<&'static str>,
}

impl Temporal {
    /// `run.gate` is left for [`View::into_run`], since a list of gates has no use for the copy.
    pub(super) fn view(&self, described: &Description) -> View {
        let info = &described.info;
        let (key, running) = (
            info.execution.clone(),
            matches!(info.status(), "RUNNING" | "PAUSED"),
        );
        let readable = info.memo(memo::MEMO_KEY).and_then(Memo::read);
        // A workflow may outlive a request to cancel it, so the request counts only until a worker has seen it.
        let cancelling = described.workflow_extended_info["cancelRequested"] == true
            && described.pending_workflow_task.is_object();
        let barred = match () {
            () if !key.addressable() => Some(UNADDRESSABLE),
            () if readable.is_none() => Some(UNREADABLE),
            () if cancelling => Some("the run has been asked to cancel"),
            () => None,
        };
        let mut memo = readable.unwrap_or_else(|| {
            let unread = |id: String| Published {
                title: format!("Unreadable gate {id}"),
                id,
                opened_at: info.start_time,
                ..Published::default()
            };
            let mut memo = Memo::default();
            memo.gates = info
                .keywords(GATES_ATTRIBUTE)
                .into_iter()
                .map(unread)
                .collect();
            memo
        });
        if !running {
            // Terminating a run leaves its gates in the memo.
            memo.gates
                .iter_mut()
                .for_each(|gate| gate.status = GateStatus::Cancelled);
        }
        let attention = running.then(|| self.trouble(described, &memo)).flatten();
        let attention = attention.map(|detail| Attention::new(Reason::Stuck, detail));
        let status = match info.status() {
            _ if attention.is_some() || (running && !cancelling && !memo.gates.is_empty()) => {
                RunStatus::Waiting
            }
            _ if running => RunStatus::Running,
            "COMPLETED"
                if memo
                    .last
                    .as_ref()
                    .is_some_and(|last| last.status == GateStatus::Rejected) =>
            {
                RunStatus::Rejected
            }
            "COMPLETED" | "CONTINUED_AS_NEW" => RunStatus::Completed,
            "CANCELED" | "TERMINATED" => RunStatus::Cancelled,
            _ => RunStatus::Failed,
        };
        let said = |name: &str| {
            info.memo(name)
                .and_then(|value| value.as_str().map(String::from))
        };
        let parent_job_id = said(memo::PARENT_KEY).map(RunId);
        let attempt = info
            .memo(memo::ATTEMPT_KEY)
            .and_then(|attempt| u32::try_from(attempt.as_u64()?).ok());
        let author = memo.all().find_map(|gate| gate.policy.author.clone());
        let no_route = (!key.addressable()).then(|| UNADDRESSABLE.to_owned());
        let actions = Offers::default().unless(Verb::Rerun, no_route.clone());
        let run = Run {
            run_id: key.run(),
            source: self.api.name.clone(),
            workflow: info.workflow_type["name"]
                .as_str()
                .unwrap_or_default()
                .into(),
            status,
            error: (status == RunStatus::Failed)
                .then(|| info.status().to_lowercase().replace('_', " ")),
            attention,
            started_by: said(memo::STARTER_KEY).or(author).unwrap_or_default(),
            attempt: attempt.unwrap_or(1 + u32::from(parent_job_id.is_some())),
            parent_job_id,
            critique: said(memo::CRITIQUE_KEY),
            correlation_id: said(memo::CORRELATION_KEY),
            trace_count: number(&info.history_length),
            title: memo
                .all()
                .next()
                .map(|gate| gate.title.clone())
                .unwrap_or_default(),
            step: memo
                .gates
                .first()
                .filter(|_| running)
                .map(|gate| gate.step().into()),
            started_at: info.start_time,
            updated_at: info
                .close_time
                .or(memo.all().map(|gate| gate.opened_at).max())
                .unwrap_or(info.start_time),
            notes: notes(
                described,
                cancelling,
                if running { memo.gates.len() } else { 0 },
            ),
            actions: if running {
                actions.unless(Verb::Cancel, no_route)
            } else {
                actions
            },
            ..Run::default()
        };
        let mut view = View {
            key,
            run,
            gates: Vec::new(),
            memo,
            barred,
        };
        view.gates = view
            .memo
            .gates
            .iter()
            .filter(|_| running)
            .map(|gate| view.gate(gate, &self.user))
            .collect();
        view
    }

    /// Judged by how long work has lain unclaimed: a task queue goes on listing a worker that has died.
    fn trouble(&self, described: &Description, memo: &Memo) -> Option<String> {
        let (info, task) = (&described.info, &described.pending_workflow_task);
        let late = |at: Option<Time>| {
            at.is_some_and(|at| {
                Time::now().since(at) > self.worker_wait.max(Duration::from_secs(1))
            })
        };
        let unclaimed = |work: &Value, since: &str| {
            work["state"]
                .as_str()
                .is_some_and(|state| state.ends_with("_SCHEDULED"))
                && late(work[since].as_str().and_then(|at| at.parse().ok()))
        };
        let no_worker = |what: &str| {
            format!(
                "No worker has {what}; start one for task queue {}.",
                info.task_queue
            )
        };
        if info.status() == "PAUSED" {
            Some("It is paused in Temporal.".into())
        } else if number(&task["attempt"]) > 1 || !info.keywords(PROBLEMS_ATTRIBUTE).is_empty() {
            Some(format!("{FAILING}."))
        } else if unclaimed(task, "originalScheduledTime") || unclaimed(task, "scheduledTime") {
            Some(no_worker("picked it up"))
        } else if let Some(activity) = described
            .pending_activities
            .iter()
            .find(|work| unclaimed(work, "scheduledTime"))
        {
            Some(format!(
                "No worker has picked up its activity {}.",
                text::plain(&activity["activityType"]["name"])
            ))
        } else {
            memo.gates
                .iter()
                .any(|gate| late(gate.due_at))
                .then(|| no_worker("closed its overdue gate"))
        }
    }
}

impl View {
    pub fn into_run(self) -> Run {
        Run {
            gate: self.gates.into_iter().next().map(Box::new),
            ..self.run
        }
    }

    /// Closed gates count too, or a prefix that named one would come to name the next.
    /// The run's own id stands in for those that the memo no longer holds.
    pub fn gates_ever(self) -> Vec<String> {
        let from_the_first = self.memo.all().any(|gate| gate.id.ends_with("#1"));
        let gated = self.memo.is_published() || !self.memo.gates.is_empty();
        let known = self.memo.all().map(|gate| self.key.gate(&gate.id).0);
        known
            .chain((gated && !from_the_first).then(|| self.run.run_id.0.clone()))
            .collect()
    }

    /// The gate as published, open or just closed.
    pub fn published(&self, id: &GateId) -> Result<&Published> {
        self.memo
            .all()
            .find(|gate| self.key.gate(&gate.id) == *id)
            .ok_or_else(|| self.stale("is no longer waiting"))
    }

    fn stale(&self, why: &str) -> Refusal {
        Refusal::stale_gate(format!("this gate {why}"), &self.run.run_id)
    }

    /// Why `user` cannot vote on an open gate. The workflow checks again, but only if it has a worker.
    pub fn bar(&self, gate: &Published, user: &str) -> Option<Refusal> {
        let leave = "Someone else has to decide it.";
        if let Some(why) = self.barred {
            Some(Refusal::not_offered(why))
        } else if gate.due_at.is_some_and(|due| due <= Time::now()) {
            Some(self.stale("is past its due time"))
        } else if gate.votes.iter().any(|vote| same_person(&vote.by, user)) {
            Some(Refusal::new(
                Code::AlreadyVoted,
                format!("{user} has already voted"),
                leave,
            ))
        } else {
            gate.rules()
                .bars(user)
                .map(|why| Refusal::new(Code::NotAllowed, why, leave))
        }
    }

    pub fn gate(&self, published: &Published, user: &str) -> Gate {
        let (run, rules) = (&self.run, published.rules());
        let approvals = || {
            published
                .votes
                .iter()
                .filter(|vote| vote.decision == Decision::Approve)
        };
        let standing = rules.standing(approvals().map(|vote| vote.by.as_str()));
        let pending = published.status == GateStatus::Pending;
        let mut actions = run.actions.clone();
        if pending {
            let bar = self.bar(published, user).map(|refusal| refusal.message);
            actions = actions
                .unless(Verb::Answer, bar.clone())
                .unless(Verb::Reject, bar);
            actions = actions.withhold(Verb::Extend, "the workflow's own timer keeps the due time");
        }
        let mut notes = Vec::new();
        if published.policy.quorum > 1
            || rules.policy.exclude_author
            || !rules.policy.roles.is_empty()
        {
            notes.push("Names are claims: Temporal does not check who sends a vote.".to_owned());
        }
        if published.policy.quorum > 1 && (published.schema.is_some() || published.kind == "input")
        {
            notes.push(
                "Each approver gives their own value; the workflow does not require them to agree."
                    .into(),
            );
        }
        let artifacts = published.artifacts.iter().map(|artifact| {
            let digest = digest(memo::artifact_text(artifact));
            Artifact {
                name: artifact["name"].as_str().unwrap_or("artifact").into(),
                reference: format!("{}:{}", run.run_id, &digest[..16]),
                size: artifact["text"].as_str().map(|text| text.len() as u64),
                digest: artifact["text"].is_string().then_some(digest),
            }
        });
        let resolutions = published.votes.iter().map(|vote| Resolution {
            by: vote.by.clone(),
            actor: Actor::Person,
            decision: vote.decision,
            comment: vote.comment.as_str().map(String::from),
            at: vote.at,
            roles: rules.roles_of(&vote.by),
        });
        Gate {
            gate_id: self.key.gate(&published.id),
            run_id: run.run_id.clone(),
            source: run.source.clone(),
            workflow: run.workflow.clone(),
            step: published.step().into(),
            kind: if published.kind == "input" {
                GateKind::Input
            } else {
                GateKind::Approval
            },
            title: published.title.clone(),
            status: published.status,
            inputs: published.inputs.clone(),
            answer_schema: published.schema.clone(),
            answer: approvals()
                .next_back()
                .map(|vote| vote.value.clone())
                .unwrap_or_default(),
            due: published.due_at.map(|at| Due {
                at,
                action: DueAction::Timeout,
                then: None,
            }),
            outstanding: if pending {
                standing.outstanding
            } else {
                Vec::new()
            },
            distinct_approvers: standing.approvers,
            resolutions: resolutions.collect(),
            artifacts: artifacts.collect(),
            signoffs: standing.signoffs,
            progress: (standing.progress.need > 1).then_some(standing.progress),
            opened_at: published.opened_at,
            started_by: run.started_by.clone(),
            correlation_id: run.correlation_id.clone(),
            attention: run.attention.clone(),
            notes,
            revision: published.revision(),
            actions,
            policy: (self.barred != Some(UNREADABLE)).then_some(rules.policy),
            ..Gate::default()
        }
    }
}

fn notes(described: &Description, cancelling: bool, open: usize) -> Vec<String> {
    let retrying = described.pending_activities.iter().filter_map(|activity| {
        let (name, failure) = (
            text::plain(&activity["activityType"]["name"]),
            activity["lastFailure"]["message"].as_str()?,
        );
        Some(format!(
            "Activity {name} is on attempt {}, after: {}",
            number(&activity["attempt"]),
            text::cut(failure, 300)
        ))
    });
    let others = [
        cancelling
            .then(|| "It has been asked to cancel, and will once a worker handles that.".into()),
        (open > 1).then(|| format!("{open} gates are open; `holdpoint gates` lists them all.")),
        (described.info.status() == "TERMINATED").then(|| "It was terminated in Temporal.".into()),
        (described.info.status() == "CONTINUED_AS_NEW")
            .then(|| "It continued as a new run.".into()),
    ];
    retrying.chain(others.into_iter().flatten()).collect()
}
