//! `reassign`: freezes a run's workflow again, with the roles that `holdpoint.toml` has now.

use super::handle::Engine;
use crate::machine::{Input, State, offers};
use crate::model::{Code, Refusal, Result, RunId, RunRecord, RunStatus, Verb, Who, limits};
use crate::store::{Reassignment, Tx};
use crate::workflow::{Project, Workflow};

impl Engine {
    /// Records nothing if the run's roles are already as the file has them.
    pub(super) fn reassign(&self, who: &Who, id: RunId, comment: Option<String>) -> Result<RunId> {
        limits::check_comment(comment.as_deref())?;
        self.read_run(&id)?;
        let roles = Project::load(self.store.project())?.roles;
        let reassignment = Reassignment {
            who: who.clone(),
            roles,
            comment,
        };
        self.store.write(|tx| {
            let run = tx.run(&id)?;
            offers::check(&run, tx.pending_gate(&run)?.as_ref(), Verb::Reassign)?;
            let Some(workflow) = with_new_roles(tx, &run, &reassignment)? else {
                return tx.take_reassignment(&run).map(drop);
            };
            if let Some(problem) = workflow.policy_problems(&run.authors).pop() {
                let message = format!("run {id} cannot take the new roles: {}", problem.message);
                let hint = "Nothing was changed. Add someone under [roles], or cancel the run.";
                return Err(Refusal::new(Code::InvalidConfig, message, hint));
            }
            // Any event would make its driver stop the step that it is running.
            if run.status == RunStatus::Running {
                return tx.put_off_reassignment(&run, &reassignment);
            }
            self.apply_roles(tx, run, &workflow, reassignment).map(drop)
        })?;
        Ok(id)
    }

    /// Called in the transaction in which a run stops, so no gate is ever open under the old roles.
    pub(super) fn reassign_if_put_off(&self, tx: &Tx, run: &mut RunRecord) -> Result<()> {
        if let Some(reassignment) = tx.take_reassignment(run)?
            && offers::repairs(run, None).has(Verb::Reassign)
            && let Some(workflow) = with_new_roles(tx, run, &reassignment)?
        {
            *run = self.apply_roles(tx, run.clone(), &workflow, reassignment)?;
        }
        Ok(())
    }

    fn apply_roles(
        &self,
        tx: &Tx,
        run: RunRecord,
        workflow: &Workflow,
        reassignment: Reassignment,
    ) -> Result<RunRecord> {
        let input = Input::Reassign {
            who: &reassignment.who,
            definition: tx.freeze(workflow)?,
            comment: reassignment.comment,
        };
        let state = State {
            gate: tx.pending_gate(&run)?,
            run,
            ..State::default()
        };
        let mut advanced = self.advance(workflow, state, input, tx.now)?;
        self.save(tx, &mut advanced)?;
        Ok(advanced.state.run)
    }
}

/// `None` if no role that the run uses has changed.
fn with_new_roles(
    tx: &Tx,
    run: &RunRecord,
    reassignment: &Reassignment,
) -> Result<Option<Workflow>> {
    let mut workflow: Workflow = tx.definition(run)?;
    let before = workflow.roles_in_use();
    workflow.roles.clone_from(&reassignment.roles);
    Ok((workflow.roles_in_use() != before).then_some(workflow))
}
