//! A funnel's gate, as the model shows it.

use serde_json::{Value, json};

use super::api::{Item, Job, JobStatus, Verdict};
use super::queue::Round;
use super::roster::{Funnel, Roster};
use super::{SwarmKit, runs};
use crate::model::policy::Signoff;
use crate::model::{
    Actor, Artifact, Attention, Code, Decision, Gate, GateStatus, Reason, Refusal, Resolution,
    Result, Verb, digest, text,
};

/// What is known about one round.
pub struct Signing<'a> {
    pub round: &'a Round,
    pub roster: &'a Roster,
    /// Missing for an old job that was not looked up, which is taken to wait.
    pub job: Option<&'a Job>,
    /// Missing in a list, where the signatures so far cannot be enough.
    pub verdict: Option<&'a Verdict>,
}

impl<'a> Signing<'a> {
    fn funnel(&self) -> Option<&'a Funnel> {
        self.roster.funnel(
            self.round,
            self.verdict.map(|verdict| verdict.funnel_id.as_str()),
        )
    }

    fn job_status(&self) -> JobStatus {
        self.job.map_or(JobStatus::Deferred, |job| job.status)
    }

    pub fn status(&self) -> GateStatus {
        match self.verdict.map(|verdict| verdict.status.as_str()) {
            _ if self.round.replaced => GateStatus::Cancelled,
            Some("approved") => GateStatus::Approved,
            Some("rejected") => GateStatus::Rejected,
            _ if !self.job_status().finished() => GateStatus::Pending,
            // Resumed while changes were requested, which ends it as a rejection does.
            _ if self.round.objection().is_some() => GateStatus::Rejected,
            _ => GateStatus::Cancelled,
        }
    }

    fn trouble(&self) -> Option<&'a str> {
        self.verdict?.trouble.as_deref()
    }

    fn notes(&self, approvers: usize) -> Vec<String> {
        let (round, funnel) = (self.round, self.funnel());
        let mut notes = Vec::from_iter(
            funnel
                .filter(|funnel| funnel.policy().is_none())
                .map(Funnel::describe),
        );
        let excluded = funnel.is_some_and(Funnel::excludes_author);
        if self
            .verdict
            .map_or(excluded, |verdict| verdict.exclude_author_unapplied)
        {
            notes.push("SwarmKit does not apply exclude_author: whoever started this run can still approve it.".into());
        }
        if self.status() != GateStatus::Pending {
            return notes;
        }
        notes.extend(round.with_status("changes-requested").map(|item| {
            let who = &item.resolved_by;
            format!(
                "{who} asked for changes: \"{}\". Nothing is redrafted; it waits until {who} decides.",
                item.comment
            )
        }));
        let people = funnel.map_or(0, Funnel::people);
        if round.items.iter().all(|item| item.status == "approved") && approvers < people {
            notes.push(format!(
                "Every role is signed, but it takes {people} different people: another must sign."
            ));
        }
        notes
    }

    fn signoff(&self, item: &Item) -> Signoff {
        let members = self.roster.members(&item.role);
        Signoff {
            role: item.role.clone(),
            signed_by: Vec::from_iter(
                (item.status == "approved").then(|| item.resolved_by.clone()),
            ),
            waiting_for: if item.status == "pending" {
                members.to_vec()
            } else {
                Vec::new()
            },
        }
    }
}

impl SwarmKit {
    /// The items that the caller may write, best first.
    pub fn ballots<'a>(&self, signing: &Signing<'a>) -> Result<Vec<&'a Item>> {
        if let Some(trouble) = signing.trouble() {
            return Err(Refusal::new(
                Code::Blocked,
                trouble,
                "Restore the funnel in SwarmKit's workspace.",
            ));
        }
        if signing.job_status() != JobStatus::Deferred {
            return Err(Refusal::not_offered(
                "the run is not waiting at this gate just now",
            ));
        }
        self.only_people()?;
        signing.roster.open_to_me(signing.round, signing.funnel())
    }

    pub fn signing_gate(&self, signing: &Signing) -> Gate {
        let Signing {
            round,
            roster,
            job,
            verdict,
        } = *signing;
        let (item, funnel, status) = (round.first(), signing.funnel(), signing.status());
        let approvers = verdict.map_or_else(
            || round.signers(),
            |verdict| verdict.distinct_approvers.clone(),
        );
        let unsigned = || {
            round
                .with_status("pending")
                .map(|item| format!("{} ({})", item.role, item.scope))
                .collect()
        };
        let draft = Artifact {
            name: "draft.md".into(),
            reference: item.artifact_ref.clone(),
            ..Artifact::default()
        };
        let mut gate = Gate {
            gate_id: round.id.clone(),
            run_id: round.run.clone(),
            source: self.name.clone(),
            workflow: item.topology_id.clone(),
            step: item.agent_id.clone(),
            title: runs::title(job)
                .unwrap_or_else(|| format!("{} {}", item.topology_id, round.run)),
            status,
            inputs: job.map(runs::inputs).unwrap_or_default(),
            policy: funnel.and_then(Funnel::policy),
            outstanding: verdict.map_or_else(unsigned, |verdict| verdict.outstanding.clone()),
            progress: funnel
                .map(|funnel| funnel.progress(round, approvers.len()))
                .filter(|progress| progress.need > 1),
            notes: signing.notes(approvers.len()),
            distinct_approvers: approvers,
            resolutions: resolutions(round),
            artifacts: if draft.reference.is_empty() {
                Vec::new()
            } else {
                vec![draft]
            },
            signoffs: round
                .items
                .iter()
                .map(|item| signing.signoff(item))
                .collect(),
            opened_at: round.opened_at(),
            correlation_id: job.and_then(|job| job.correlation_id.clone()),
            // The reference ends in the draft's digest.
            revision: digest(format!("{} {}", round.id, item.artifact_ref))[..16].into(),
            ..Gate::default()
        };
        if status == GateStatus::Pending {
            let ballots = self.ballots(signing);
            gate.answer_schema = ballots.as_deref().ok().and_then(role_choice);
            gate.attention = signing
                .trouble()
                .map(|trouble| Attention::new(Reason::Stuck, trouble));
            let why = ballots.err().map(|refusal| refusal.message);
            let offers = runs::offers(runs::Phase::AtGate, roster);
            gate.actions = offers
                .unless(Verb::Answer, why.clone())
                .unless(Verb::Reject, why);
        }
        gate
    }
}

/// One approval signs for one role, so someone who holds several says which.
fn role_choice(ballots: &[&Item]) -> Option<Value> {
    let mut roles: Vec<_> = ballots.iter().map(|item| &item.role).collect();
    let best = *roles.first()?;
    roles.sort();
    roles.dedup();
    let description = format!("You can sign for {}.", text::list(&roles, "or"));
    let role =
        json!({"title": "Sign as", "description": description, "enum": roles, "default": best});
    (roles.len() > 1).then(
        || json!({"type": "object", "properties": {"role": role}, "additionalProperties": false}),
    )
}

/// Approvals first, so that a rejection is the last word.
fn resolutions(round: &Round) -> Vec<Resolution> {
    let decided = [
        ("approved", Decision::Approve),
        ("rejected", Decision::Reject),
    ]
    .into_iter();
    let votes = decided
        .flat_map(|(status, decision)| round.with_status(status).map(move |item| (item, decision)));
    let resolutions = votes.map(|(item, decision)| Resolution {
        by: item.resolved_by.clone(),
        actor: Actor::Person,
        decision,
        comment: Some(item.comment.clone()).filter(|comment| !comment.is_empty()),
        at: None,
        roles: vec![item.role.clone()],
    });
    resolutions.collect()
}
