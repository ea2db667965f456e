//! `reassign`: freezes a run's workflow again, with the roles that `holdpoint.toml` has now.

use super::handle::Engine;
use crate::machine::{Input, State, offers};
use crate::model::policy::Roles;
use crate::model::{
    GateRecord, Result, RunId, RunRecord, RunStatus, Verb, Who, limits, same_person,
};
use crate::store::{Reassignment, Tx};
use crate::workflow::{Project, Workflow};

/// A run's workflow with the new roles in it, and the people who are in none of them any more.
pub struct NewRoles {
    pub workflow: Workflow,
    pub leavers: Vec<String>,
}

impl Engine {
    /// Records nothing if the run's roles are already as the file has them. Roles that cannot meet a
    /// policy are taken too, since refusing them would let a leaver's vote stand.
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
            let Some(new) = with_new_roles(tx, &run, &reassignment)? else {
                return tx.take_reassignment(&run).map(drop);
            };
            // Any event would make its driver stop the step that it is running.
            if run.status == RunStatus::Running {
                return tx.put_off_reassignment(&run, &reassignment);
            }
            self.apply_roles(tx, run, new, reassignment).map(drop)
        })?;
        Ok(id)
    }

    /// Called in the transaction in which a run stops, so no gate is ever open under the old roles.
    pub(super) fn reassign_if_put_off(&self, tx: &Tx, run: &mut RunRecord) -> Result<()> {
        if let Some(reassignment) = tx.take_reassignment(run)?
            && offers::repairs(run, None).has(Verb::Reassign)
            && let Some(new) = with_new_roles(tx, run, &reassignment)?
        {
            *run = self.apply_roles(tx, run.clone(), new, reassignment)?;
        }
        Ok(())
    }

    fn apply_roles(
        &self,
        tx: &Tx,
        run: RunRecord,
        new: NewRoles,
        reassignment: Reassignment,
    ) -> Result<RunRecord> {
        let input = Input::Reassign {
            leavers: new.leavers,
            who: &reassignment.who,
            definition: tx.freeze(&new.workflow)?,
            comment: reassignment.comment,
        };
        let state = State {
            gate: tx.pending_gate(&run)?,
            run,
            ..State::default()
        };
        let mut advanced = self.advance(&new.workflow, state, input, tx.now)?;
        self.save(tx, &mut advanced)?;
        Ok(advanced.state.run)
    }
}

fn with_new_roles(
    tx: &Tx,
    run: &RunRecord,
    reassignment: &Reassignment,
) -> Result<Option<NewRoles>> {
    let gate = tx.pending_gate(run)?;
    Ok(NewRoles::of(
        tx.definition(run)?,
        gate.as_ref(),
        &reassignment.roles,
    ))
}

impl NewRoles {
    /// `None` if no role that the run uses has changed, and nobody who has voted has left.
    pub fn of(mut workflow: Workflow, gate: Option<&GateRecord>, roles: &Roles) -> Option<Self> {
        let before = workflow.roles_in_use();
        let leavers = leavers(&workflow.roles, roles);
        let has_left = |name: &str| leavers.iter().any(|leaver| same_person(leaver, name));
        let voter_has_left = gate.is_some_and(|gate| gate.approvers().any(has_left));
        workflow.roles.clone_from(roles);
        let has_changed = voter_has_left || workflow.roles_in_use() != before;
        has_changed.then_some(Self { workflow, leavers })
    }
}

/// Those who had a role, and now have none.
fn leavers(before: &Roles, now: &Roles) -> Vec<String> {
    let stays = |name: &String| {
        now.values()
            .flatten()
            .any(|member| same_person(member, name))
    };
    before
        .values()
        .flatten()
        .filter(|name| !stays(name))
        .cloned()
        .collect()
}
