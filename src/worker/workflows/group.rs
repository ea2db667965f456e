//! Keeps the order of one concurrency group, and tells each run when its turn has come.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::pending;
use serde::{Deserialize, Serialize};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::workflows::select;
use temporalio_sdk::{
    CancellableFuture, ContinueAsNewOptions, MemoValue, SignalWorkflowOptions, SyncWorkflowContext,
    WorkflowContext, WorkflowContextView, WorkflowResult,
};

use super::has_long_history;
use super::run::RunWorkflow;
use crate::model::RunId;
use crate::worker::messages::{FIRST_KEY, Join};

/// A run that is terminated in Temporal cannot say that it has left, so it is asked.
const ASK_EVERY: Duration = Duration::from_mins(2);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    run: RunId,
    /// Until then, its workflow may not have started.
    has_joined: bool,
}

#[workflow]
pub struct GroupWorkflow {
    /// The first has the turn.
    members: Vec<Member>,
}

#[workflow_methods]
impl GroupWorkflow {
    #[init]
    fn new(_: &WorkflowContextView, members: Vec<Member>) -> Self {
        Self { members }
    }

    #[run(name = "holdpoint-group")]
    pub async fn run(context: &mut WorkflowContext<Self>) -> WorkflowResult<()> {
        while let Some(first) = context.state(|group| group.members.first().cloned()) {
            if has_long_history(context) {
                let members = context.state(|group| group.members.clone());
                context.continue_as_new(members, ContinueAsNewOptions::default())?;
            }
            let size = context.state(|group| group.members.len());
            context.upsert_memo([(FIRST_KEY, Some(MemoValue::new(first.run.clone())))])?;
            if first.has_joined || size > 1 {
                let run = context.external_workflow(&first.run.0, None);
                if run
                    .signal(RunWorkflow::take_turn, (), SignalWorkflowOptions::default())
                    .await
                    .is_err()
                {
                    // If it has joined meanwhile, it no longer equals `first`, and keeps its turn.
                    context.state_mut(|group| group.members.retain(|member| *member != first));
                }
            }
            let has_changed =
                |group: &Self| group.members.first() != Some(&first) || group.members.len() > size;
            if context.state(has_changed) {
                continue;
            }
            let mut timer = (size > 1).then(|| Box::pin(context.timer(ASK_EVERY)));
            let asked = timer
                .as_mut()
                .map_or(pending().right_future(), FutureExt::left_future);
            select! {
                changed = context.wait_condition(has_changed) => changed?,
                _ = asked.fuse() => continue,
            }
            timer.inspect(|timer| timer.cancel());
        }
        Ok(())
    }

    #[signal(name = "arrive")]
    pub fn arrive(&mut self, _: &mut SyncWorkflowContext<Self>, run: RunId) {
        self.place_of(run);
    }

    #[update(name = "join")]
    pub fn join(&mut self, _: &mut SyncWorkflowContext<Self>, join: Join) -> Vec<RunId> {
        let place = self.place_of(join.run);
        self.members[place].has_joined = true;
        let named = if join.wants_all { place } else { place.min(1) };
        self.members[..named]
            .iter()
            .map(|member| member.run.clone())
            .collect()
    }

    #[signal(name = "leave")]
    pub fn leave(&mut self, _: &mut SyncWorkflowContext<Self>, run: RunId) {
        self.members.retain(|member| member.run != run);
    }
}

impl GroupWorkflow {
    /// One that is new goes to the back.
    fn place_of(&mut self, run: RunId) -> usize {
        let known = self.members.iter().position(|member| member.run == run);
        known.unwrap_or_else(|| {
            self.members.push(Member {
                run,
                has_joined: false,
            });
            self.members.len() - 1
        })
    }
}
