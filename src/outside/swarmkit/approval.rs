//! Turns a round of a funnel's approval into a gate.

use serde_json::{Value, json};

use super::api::{Item, ItemStatus, Job, JobStatus, Verdict};
use super::approvers::Approvers;
use super::funnel::Funnel;
use super::queue::Round;
use super::run::{Phase, input_object};
use crate::model::policy::Signoff;
use crate::model::{
    Actor, Artifact, Attention, Code, Decision, Gate, GateStatus, Reason, Refusal, Resolution,
    Result, text,
};
use crate::outside::contract::offer_votes;
use crate::outside::hash::revision;

/// What is known about one round.
pub struct Approval<'a> {
    pub round: &'a Round,
    pub approvers: &'a Approvers,
    /// Missing for an old job that was not looked up. It is then taken to wait.
    pub job: Option<&'a Job>,
    /// Missing in a list, if the signatures so far cannot be enough.
    pub verdict: Option<Verdict>,
}

impl<'a> Approval<'a> {
    pub fn status(&self) -> GateStatus {
        match self.verdict.as_ref().map(|verdict| verdict.status.as_str()) {
            _ if self.round.replaced => GateStatus::Cancelled,
            Some("approved") => GateStatus::Approved,
            Some("rejected") => GateStatus::Rejected,
            _ if !self.job_status().finished() => GateStatus::Pending,
            // It was resumed while changes were requested, which ends it as a rejection does.
            _ if self.round.objection().is_some() => GateStatus::Rejected,
            _ => GateStatus::Cancelled,
        }
    }

    /// The items that the caller may sign, best first.
    pub fn signable(&self) -> Result<Vec<&'a Item>> {
        if let Some(error) = self.verdict_error() {
            let hint = "Restore the funnel in SwarmKit's workspace.";
            return Err(Refusal::new(Code::Blocked, error, hint));
        }
        if self.job_status() != JobStatus::Deferred {
            let why = "the run is not waiting at this gate just now";
            return Err(Refusal::not_offered(why));
        }
        self.approvers.check_is_person()?;
        self.approvers.signable(self.round, self.funnel())
    }

    pub fn gate(&self) -> Gate {
        let Self { round, job, .. } = *self;
        let item = round.first();
        let funnel = self.funnel();
        let (signers, outstanding) = self.signers_and_outstanding();
        let progress = funnel.map(|funnel| funnel.progress(round, signers.len()));
        let title = job.and_then(Job::title);
        let mut gate = Gate {
            gate_id: round.id.clone(),
            run_id: round.run.clone(),
            workflow: item.topology_id.clone(),
            step: item.agent_id.clone(),
            title: title.unwrap_or_else(|| format!("{} {}", item.topology_id, round.run)),
            status: self.status(),
            inputs: input_object(job.and_then(|job| job.input.as_deref())).into(),
            policy: funnel.and_then(Funnel::policy),
            outstanding,
            progress: progress.filter(|progress| progress.need > 1),
            notes: self.notes(signers.len()),
            distinct_approvers: signers,
            resolutions: resolutions(round),
            signoffs: round.items.iter().map(|item| self.signoff(item)).collect(),
            opened_at: round.opened_at(),
            correlation_id: job.and_then(|job| job.correlation_id.clone()),
            // The reference ends in the draft's digest.
            revision: revision(format!("{} {}", round.id, item.artifact_ref)),
            ..Gate::default()
        };
        if !item.artifact_ref.is_empty() {
            gate.artifacts.push(Artifact {
                name: "draft.md".into(),
                reference: item.artifact_ref.clone(),
                ..Artifact::default()
            });
        }
        if gate.status == GateStatus::Pending {
            let signable = self.signable();
            let error = self.verdict_error();
            gate.answer_schema = signable.as_deref().ok().and_then(role_choice);
            gate.attention = error.map(|error| Attention::new(Reason::Stuck, error));
            let why_not = signable.err().map(|refusal| refusal.message);
            gate.actions = offer_votes(Phase::AtApproval.actions(self.approvers), why_not);
        }
        gate
    }

    fn funnel(&self) -> Option<&'a Funnel> {
        let named = self.verdict.as_ref().map(|verdict| &verdict.funnel_id);
        self.approvers.funnel(self.round, named)
    }

    fn job_status(&self) -> JobStatus {
        self.job.map_or(JobStatus::Deferred, |job| job.status)
    }

    fn verdict_error(&self) -> Option<&str> {
        self.verdict.as_ref()?.error.as_deref()
    }

    fn signers_and_outstanding(&self) -> (Vec<String>, Vec<String>) {
        if let Some(verdict) = self.verdict.clone() {
            return (verdict.distinct_approvers, verdict.outstanding);
        }
        let unsigned = self.round.with_status(ItemStatus::Pending);
        let outstanding = unsigned.map(|item| format!("{} ({})", item.role, item.scope));
        (self.round.signers(), outstanding.collect())
    }

    fn notes(&self, signers: usize) -> Vec<String> {
        let funnel = self.funnel();
        let several_rules = funnel.filter(|funnel| funnel.policy().is_none());
        let mut notes = Vec::from_iter(several_rules.map(Funnel::describe));
        let claims_to_exclude_author = match &self.verdict {
            Some(verdict) => verdict.exclude_author_unapplied,
            None => funnel.is_some_and(Funnel::excludes_author),
        };
        if claims_to_exclude_author {
            let note = "SwarmKit does not apply exclude_author: \
                        whoever started this run can still approve it.";
            notes.push(note.into());
        }
        if self.status() != GateStatus::Pending {
            return notes;
        }
        for item in self.round.with_status(ItemStatus::ChangesRequested) {
            let who = &item.resolved_by;
            notes.push(format!(
                "{who} asked for changes: \"{}\". Nothing is redrafted; it waits until {who} decides.",
                item.comment
            ));
        }
        let people = funnel.map_or(0, Funnel::people_needed);
        let signed = self.round.with_status(ItemStatus::Approved).count();
        if signed == self.round.items.len() && signers < people {
            notes.push(format!(
                "Every role is signed, but it takes {people} different people: another must sign."
            ));
        }
        notes
    }

    fn signoff(&self, item: &Item) -> Signoff {
        let mut signoff = Signoff {
            role: item.role.clone(),
            ..Signoff::default()
        };
        match item.status {
            ItemStatus::Approved => signoff.signed_by.push(item.resolved_by.clone()),
            ItemStatus::Pending => signoff.waiting_for = self.approvers.members(&item.role).into(),
            _ => {}
        }
        signoff
    }
}

/// One approval signs for one role, so someone who holds several has to say which.
fn role_choice(signable: &[&Item]) -> Option<Value> {
    let mut roles: Vec<_> = signable.iter().map(|item| &item.role).collect();
    let best = *roles.first()?;
    roles.sort();
    roles.dedup();
    if roles.len() == 1 {
        return None;
    }
    let description = format!("You can sign for {}.", text::list(&roles, "or"));
    let role =
        json!({"title": "Sign as", "description": description, "enum": roles, "default": best});
    Some(json!({"type": "object", "properties": {"role": role}, "additionalProperties": false}))
}

/// Items have no time of decision. Approvals go first, so that a rejection is the last word.
fn resolutions(round: &Round) -> Vec<Resolution> {
    let resolution = |item: &Item| Resolution {
        by: item.resolved_by.clone(),
        actor: Actor::Person,
        decision: match item.status {
            ItemStatus::Approved => Decision::Approve,
            _ => Decision::Reject,
        },
        comment: (!item.comment.is_empty()).then(|| item.comment.clone()),
        at: None,
        roles: vec![item.role.clone()],
    };
    let approvals = round.with_status(ItemStatus::Approved);
    let rejections = round.with_status(ItemStatus::Rejected);
    approvals.chain(rejections).map(resolution).collect()
}
