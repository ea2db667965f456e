//! Turns one attempt of a workflow run into a run, its gates and its timeline.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::changes::Comparison;
use crate::model::{
    Code, Decision, Due, DueAction, EventKind, Gate, Offers, Refusal, Run, RunId, RunStatus, Time,
    TraceEntry, Verb, text,
};
use crate::outside::contract::{decided_by_one_of, offer_votes};
use crate::outside::hash::{gate_id, revision};
use crate::outside::json::Lenient;
use crate::outside::messages::{several_gates, with_comment};
use crate::outside::timeline::Timeline;

pub const NO_EXTEND: &str = "GitHub gives every review 30 days";
const REVIEW_TIME: Duration = Duration::from_hours(30 * 24);
const STILL_RUNNING: &str = "GitHub re-runs a run only once it has ended";

/// `OWNER/REPO@RUN.ATTEMPT`. A re-run keeps GitHub's id, so the attempt makes it a run of its own.
#[derive(Clone)]
pub struct Attempt {
    pub repo: String,
    pub row: Value,
    /// False once the run has been re-run.
    pub is_latest: bool,
    /// Each environment that it waits for, whether for a person or not.
    pub pending: Vec<Value>,
    pub jobs: Vec<Value>,
}

impl Attempt {
    pub fn new(repo: &str, row: Value) -> Self {
        Self {
            repo: repo.into(),
            row,
            is_latest: true,
            pending: Vec::new(),
            jobs: Vec::new(),
        }
    }

    pub fn number(&self) -> u32 {
        self.row["run_attempt"].count().unwrap_or(1)
    }

    pub fn id_of(&self, attempt: u32) -> RunId {
        RunId(format!("{}@{}.{attempt}", self.repo, self.row["id"]))
    }

    pub fn has_ended(&self) -> bool {
        self.row["status"] == "completed"
    }

    /// A timer or an app's rule holds a job too, but only reviewers make a gate.
    pub fn reviews(&self) -> impl Iterator<Item = &Value> {
        self.pending
            .iter()
            .filter(|pending| !pending["reviewers"].items().is_empty())
    }

    pub fn waiting_jobs(&self) -> BTreeSet<Option<u64>> {
        let waiting = self.jobs.iter().filter(|job| job["status"] == "waiting");
        waiting.map(|job| job["id"].as_u64()).collect()
    }

    pub fn run(&self, gates: &[Gate]) -> Run {
        let (row, number) = (&self.row, self.number());
        let status = match row["conclusion"].text() {
            _ if !gates.is_empty() => RunStatus::Waiting,
            _ if !self.has_ended() => RunStatus::Running,
            "success" | "neutral" | "skipped" => RunStatus::Completed,
            "cancelled" => RunStatus::Cancelled,
            _ => RunStatus::Failed,
        };
        let superseded = (!self.is_latest)
            .then(|| "this run has been re-run; use its latest attempt".to_owned());
        let mut actions = Offers::default().unless(Verb::Rerun, superseded.clone());
        if !self.has_ended() {
            actions = actions
                .withhold(Verb::Rerun, STILL_RUNNING)
                .offer(Verb::Cancel);
        } else if status == RunStatus::Failed {
            actions = actions.unless(Verb::Retry, superseded);
        }
        let held = (row["status"] == "waiting" && gates.is_empty())
            .then(|| "It waits for a timer or an app's rule.".into());
        let is_at = |job: &&Value| job["status"] == "in_progress" || job["conclusion"] == "failure";
        let job = self
            .jobs
            .iter()
            .find(is_at)
            .and_then(|job| job["name"].string());
        let started_at = row["run_started_at"]
            .time()
            .or(row["created_at"].time())
            .unwrap_or_default();
        Run {
            run_id: self.id_of(number),
            workflow: row["name"].as_str().unwrap_or(row["path"].text()).into(),
            status,
            gate: gates.first().cloned().map(Box::new),
            step: gates.first().map(|gate| gate.step.clone()).or(job),
            params: json!({"repository": self.repo, "branch": row["head_branch"], "commit": row["head_sha"]}).into(),
            error: (status == RunStatus::Failed).then(|| row["conclusion"].text().replace('_', " ")),
            started_by: row["triggering_actor"]["login"].as_str().unwrap_or(row["actor"]["login"].text()).into(),
            parent_job_id: (number > 1).then(|| self.id_of(number - 1)),
            attempt: number,
            title: row["display_title"].text().into(),
            started_at,
            updated_at: row["updated_at"].time().unwrap_or(started_at),
            notes: Vec::from_iter([held, several_gates(gates.len())].into_iter().flatten()),
            actions,
            ..Run::default()
        }
    }

    /// `changes` is the comparison with `base`, or else why there is none.
    pub fn gate(
        &self,
        pending: &Value,
        base: Option<&str>,
        changes: Result<&Comparison, String>,
    ) -> Gate {
        let (row, run) = (&self.row, self.run(&[]));
        let environment = pending["environment"]["name"].text();
        let waiting = self.jobs.iter().filter(|job| job["status"] == "waiting");

        // A review names only the run and the environment, which a re-run or a later job has too.
        // And once the environment has received something else, the same commit may be a rollback.
        let id = gate_id(
            json!([
                run.run_id,
                pending["environment"]["id"],
                self.waiting_jobs(),
                base
            ]),
            &run.run_id,
        );
        let opened_at = waiting
            .clone()
            .filter_map(|job| job["created_at"].time())
            .min()
            .unwrap_or(run.updated_at);
        let mut title = format!(
            "Deploy {} to {environment}?",
            text::head(row["head_sha"].text(), 7)
        );
        let mut inputs = json!({
            "about": row["display_title"], "changes": "unknown", "event": row["event"], "file": row["path"],
            "waiting jobs": Vec::from_iter(waiting.map(|job| job["name"].text())).join(", "), "url": row["html_url"],
        });
        let mut notes = Vec::new();
        match &changes {
            Ok(changes) => inputs["changes"] = changes.summary.as_str().into(),
            Err(why) => notes.push(format!(
                "What it changes, and whether it rolls back, is unknown: {why}."
            )),
        }
        if let Some(undone) = changes
            .as_ref()
            .ok()
            .map(|changes| changes.undone)
            .filter(|undone| *undone > 0)
        {
            let undone = text::count(undone as usize, "commit");
            title = format!("ROLLS BACK {undone}: {title}");
            notes.push(format!(
                "It would undo {undone} that {environment} has now. Its artifacts list them."
            ));
        }
        if let Some(minutes) = pending["wait_timer"].count().filter(|minutes| *minutes > 0) {
            notes.push(format!(
                "The job also waits out a timer of {}. GitHub may go on listing it meanwhile, even once it is approved.",
                text::count(minutes as usize, "minute")
            ));
        }
        let name = |one: &Value| {
            one["reviewer"]["login"].string().or(one["reviewer"]["slug"]
                .string()
                .map(|team| format!("team {team}")))
        };
        let mut gate = Gate {
            revision: revision(&id),
            gate_id: id,
            run_id: run.run_id,
            workflow: run.workflow,
            step: environment.into(),
            title: format!("{title} ({})", self.repo),
            inputs: inputs.into(),
            due: Some(Due {
                at: opened_at.plus(REVIEW_TIME),
                action: DueAction::Timeout,
                then: None,
            }),
            artifacts: changes.map(Comparison::artifacts).unwrap_or_default(),
            opened_at,
            started_by: run.started_by,
            notes,
            actions: offer_votes(
                run.actions,
                why_barred(pending).map(|refusal| refusal.message),
            )
            .withhold(Verb::Extend, NO_EXTEND),
            ..Gate::default()
        };
        decided_by_one_of(
            &mut gate,
            "reviewers",
            pending["reviewers"]
                .items()
                .iter()
                .filter_map(name)
                .collect(),
        );
        gate
    }

    /// `reviews` have no time and no attempt, so each is put just before the last job that began.
    pub fn timeline(&self, run: &Run, gates: &[Gate], reviews: &[Value]) -> Vec<TraceEntry> {
        let mut timeline = Timeline::default();
        timeline.add(
            run.started_at,
            EventKind::RunStarted,
            "",
            format!("started by {}", self.row["event"].text()),
        );
        for gate in gates {
            timeline.add(
                gate.opened_at,
                EventKind::GateOpened,
                &gate.step,
                &gate.title,
            );
        }
        let began = |job: &Value| {
            job["started_at"]
                .time()
                .filter(|_| matches!(job["status"].text(), "in_progress" | "completed"))
        };
        let about_then = self
            .jobs
            .iter()
            .filter_map(began)
            .max()
            .unwrap_or(Time(0))
            .max(run.started_at);
        for review in reviews {
            let decision = match review["state"].text() {
                "approved" => Decision::Approve,
                "rejected" => Decision::Reject,
                _ => continue,
            };
            let names = Vec::from_iter(
                review["environments"]
                    .items()
                    .iter()
                    .map(|one| one["name"].text()),
            );
            let mut words = with_comment(
                decision.past_tense(),
                review["comment"].as_str().filter(|words| !words.is_empty()),
            );
            if self.number() > 1 || !self.is_latest {
                words += " (GitHub does not say in which attempt)";
            }
            let entry = timeline.add(about_then, EventKind::Decision, &names.join(", "), words);
            (entry.by, entry.data) = (
                review["user"]["login"].string(),
                json!({"decision": decision}).into(),
            );
        }
        for job in self
            .jobs
            .iter()
            .filter(|job| job["conclusion"] != "skipped")
        {
            let Some(at) = began(job) else { continue };
            let (name, conclusion) = (job["name"].text(), job["conclusion"].text());
            let entry = timeline.add(at, EventKind::StepStarted, name, "started");
            if let Some(ended) = job["completed_at"].time() {
                // GitHub has a job's log only once the job has ended.
                entry.data = json!({"log": job["id"]}).into();
                let failed = job["steps"]
                    .items()
                    .iter()
                    .find(|step| step["conclusion"] == "failure");
                let words = failed.map_or(conclusion.replace('_', " "), |step| {
                    format!("failed at {}", step["name"].text())
                });
                let kind = if conclusion == "success" {
                    EventKind::StepFinished
                } else {
                    EventKind::StepFailed
                };
                timeline.add(ended, kind, name, words);
            }
        }
        if self.has_ended() {
            timeline.add(run.updated_at, EventKind::RunEnded, "", run.status.word());
        }
        timeline.entries()
    }
}

pub fn why_barred(pending: &Value) -> Option<Refusal> {
    let message = "GitHub does not let you review this: you are not one of its reviewers, or you started the run";
    (pending["current_user_can_approve"] != true)
        .then(|| Refusal::new(Code::NotAllowed, message, "Someone else has to decide it."))
}
