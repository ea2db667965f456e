//! Lets a new run take over at the step where an earlier one failed, with its results and approvals.

use std::collections::HashSet;

use super::files::Files;
use super::halts::move_pins;
use super::offers;
use super::transition::Transition;
use crate::model::{
    Approval, Code, Event, Refusal, Relocation, Result, Resume, RunId, RunRecord, Verb, Who,
    limits, text,
};

/// A run that takes more steps than this after a failure has gone on, and is not just cleaning up.
const MOST_LATER_STEPS: usize = 100;

/// The record of a run that continues `parent`. Give it the parent's values, and then
/// [`Input::Continue`](super::Input::Continue).
pub fn continuation(parent: &RunRecord, id: RunId, relocation: &Relocation) -> Result<RunRecord> {
    offers::check(parent, None, Verb::Continue)?;
    let parent = parent.clone();
    let origin = parent.scratch_owner().clone();
    let resume = *parent
        .resume
        .ok_or_else(|| Refusal::not_offered(offers::NO_FAILED_STEP))?;
    let mut run = RunRecord {
        id,
        title: parent.title,
        latest_title: parent.latest_title,
        file: parent.file.map(|file| relocation.new_path(&file)),
        dir: relocation.new_path(&parent.dir),
        home: Some(relocation.to.clone()),
        authors: parent.authors,
        attempt: parent.attempt + 1,
        parent: Some(parent.id),
        origin: Some(origin),
        critique: parent.critique,
        correlation_id: parent.correlation_id,
        no_agents: parent.no_agents,
        fast: parent.fast,
        secret_params: parent.secret_params,
        group: parent.group,
        effects: parent.effects,
        pins: parent.pins,
        step_index: resume.step_index,
        steps_taken: resume.steps_taken,
        inherited_key: Some(resume.operation_key),
        approvals: resume.approvals,
        error: resume.error,
        failure: resume.failure,
        ..RunRecord::default()
    };
    pin_approved_again(&mut run.approvals);
    move_pins(&mut run.pins, &mut run.approvals, relocation);
    Ok(run)
}

/// Nothing has watched the approved files since the failure. Where several gates approved one
/// path, the latest approval is the one that counts.
fn pin_approved_again(approvals: &mut [Approval]) {
    let mut seen = HashSet::new();
    for approval in approvals.iter_mut().rev() {
        approval.pinned.clone_from(&approval.artifacts);
        approval.pinned.retain(|pin| seen.insert(pin.path.clone()));
    }
}

impl Transition<'_> {
    /// Call this as a step fails. A run that still owes an approval for repinned files has none to
    /// pass on.
    pub fn note_where_to_resume(&mut self) {
        let run = &self.run;
        let owes_approval = run.approvals.iter().any(Approval::is_void);
        let resume = Resume {
            step_index: run.step_index,
            steps_taken: run.steps_taken,
            operation_key: self.operation_key(),
            approvals: run.approvals.clone(),
            error: run.error.clone(),
            failure: run.failure.clone(),
            later_steps: Vec::new(),
        };
        self.run.resume = (!owes_approval).then(|| Box::new(resume));
    }

    /// Call this as a step gets its result. If it had one before, the failed step could no longer be
    /// given the inputs that it had.
    pub fn note_later_step(&mut self) {
        let is_repeat = self.values.has_result(&self.run.step);
        self.run
            .resume
            .take_if(|resume| is_repeat || resume.later_steps.len() >= MOST_LATER_STEPS);
        if let Some(resume) = &mut self.run.resume {
            resume.later_steps.push(self.run.step.clone());
        }
    }

    /// Call this as an effect begins. If the failed step's success also leads here, a run that
    /// continued from there would do it a second time.
    pub fn note_later_effect(&mut self) {
        let here = self.run.step_index;
        self.run
            .resume
            .take_if(|resume| self.workflow.success_leads(resume.step_index, here));
    }

    pub fn continue_parent(
        &mut self,
        who: &Who,
        comment: Option<String>,
        files: &Files,
    ) -> Result<()> {
        limits::check_comment(comment.as_deref())?;
        let parent_job_id = self.run.parent.clone().unwrap_or_default();
        let changed = files.changed(&self.run, None);
        if !changed.is_empty() {
            let names: Vec<_> = changed
                .iter()
                .map(|pin| self.run.shown_path(&pin.path))
                .collect();
            let names = text::list(&names, "and");
            let message = format!("what was pinned or approved has since changed or gone: {names}");
            let hint = format!(
                "Nothing was started. Restore it, or start afresh with `holdpoint rerun {parent_job_id}`."
            );
            return Err(Refusal::new(Code::Blocked, message, hint));
        }
        self.name_starter(who);
        self.move_to(self.run.step_index);
        self.record_by(
            who,
            Event::RunContinued {
                parent_job_id,
                from_failure: true,
                comment,
            },
        );
        Ok(())
    }
}
