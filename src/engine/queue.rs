//! Lets one run of each concurrency group move at a time, in the order in which they started.
//!
//! A run that has ended keeps its group's turn for as long as it has a driver, since a cancelled
//! step may take its whole `grace` to stop.

use serde_json::{Value, json};
use tracing::warn;

use super::handle::Engine;
use crate::machine::Input;
use crate::model::{Code, Refusal, Result, RunId, Who, schema, text};
use crate::store::Tx;
use crate::workflow::{Scope, Workflow};

const GROUP_BYTES: usize = 200;

/// The name of the group for a run with these params.
pub(super) fn group_name(workflow: &Workflow, params: &Value) -> Result<Option<String>> {
    let Some(concurrency) = &workflow.concurrency else {
        return Ok(None);
    };
    let invalid = |why: String| {
        let message = format!("the concurrency group cannot be named: {why}");
        Refusal::new(
            Code::InvalidParams,
            message,
            "Nothing was started. Check the params that it uses.",
        )
    };
    // The name is shown, so a secret has no part in it.
    let params = schema::without_secrets(workflow.params.as_ref(), params);
    let scope = Scope::new(json!({"params": params}), false);
    let name = scope.expand_text(&concurrency.group).map_err(invalid)?;
    let name = name.trim();
    if name.is_empty() || name.len() > GROUP_BYTES || name.contains(text::is_unsafe) {
        return Err(invalid("it must be one line of 1 to 200 bytes".into()));
    }
    Ok(Some(name.into()))
}

impl Engine {
    /// Gives a run that has just started its place in its group. With `supersede`, it first cancels
    /// the older runs that give way.
    pub(super) fn join_group(&self, tx: &Tx, who: &Who, id: &RunId, supersede: bool) -> Result<()> {
        let run = tx.run(id)?;
        let Some(group) = &run.group else {
            return Ok(());
        };
        if supersede {
            for member in tx.group_members(group, u32::MAX)? {
                let older = tx.run(&member.run)?;
                if older.id != *id {
                    self.apply_without_workflow(tx, older, Input::Supersede { who, by: id })?;
                }
            }
            // Every run that was queued has just ended, so nobody else waits for these turns.
            for (ended, its_group) in self.stopped_members(tx)? {
                if its_group == *group {
                    self.remove_member(tx, &ended)?;
                }
            }
        }
        let mut members = tx.group_members(group, 2)?.into_iter();
        if let Some(ahead) = members.find(|member| member.run != *id) {
            self.apply_without_workflow(tx, run, Input::WaitTurn { behind: ahead.run })?;
        }
        Ok(())
    }

    /// Starts the next run of each group whose turn is free. If that fails, a tick does it later.
    pub(super) fn pass_turns_on(&self) {
        let started = self
            .give_turns()
            .and_then(|runs| self.start_clock_drivers(runs));
        if let Err(refusal) = started {
            warn!("a queued run could not be started: {refusal}");
        }
    }

    /// Returns the runs whose turn has come. They need drivers.
    pub(super) fn give_turns(&self) -> Result<Vec<RunId>> {
        if self.store.read(|tx| self.stopped_members(tx))?.is_empty() {
            return Ok(Vec::new());
        }
        self.store.write(|tx| {
            let mut started = Vec::new();
            for (ended, group) in self.stopped_members(tx)? {
                self.remove_member(tx, &ended)?;
                if let Some(next) = tx.group_members(&group, 1)?.pop()
                    && next.waits_turn
                {
                    let mut run = tx.run(&next.run)?;
                    run.queued = true;
                    self.apply_without_workflow(tx, run, Input::TakeTurn)?;
                    started.push(next.run);
                }
            }
            Ok(started)
        })
    }

    /// The runs that have ended and have no driver, each with its group.
    fn stopped_members(&self, tx: &Tx) -> Result<Vec<(RunId, String)>> {
        let mut members = tx.ended_members()?;
        members.retain(|(run, _)| !self.store.lease_is_held(run));
        Ok(members)
    }

    fn remove_member(&self, tx: &Tx, run: &RunId) -> Result<()> {
        self.store.remove_lock(&run.0);
        tx.leave_group(run)
    }
}
