//! The workflow of one run: what it holds, and the updates and signals that it takes.

use std::collections::{BTreeMap, VecDeque};
use std::error::Error;

use serde_json::{Value, json};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ApplicationFailure, SyncWorkflowContext, WorkflowCancellationToken as Token, WorkflowContext,
    WorkflowContextView, WorkflowResult,
};

use super::mover::move_run;
use super::until;
use crate::model::{Refusal, RunStatus};
use crate::worker::convention;
use crate::worker::messages::{Head, Reply, Request, Work};
use crate::worker::validate::validate;

type Refused = Box<dyn Error + Send + Sync>;

#[workflow]
pub struct RunWorkflow {
    pub(super) head: Head,
    /// Each with the ticket of whoever waits for its reply.
    pub(super) inbox: VecDeque<(Request, Option<u64>)>,
    pub(super) replies: BTreeMap<u64, Reply>,
    tickets: u64,
    /// An activity is making the next book.
    pub(super) is_busy: bool,
    pub(super) has_left_group: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[init]
    fn new(_: &WorkflowContextView, head: Head) -> Self {
        Self {
            head,
            inbox: VecDeque::new(),
            replies: BTreeMap::new(),
            tickets: 0,
            is_busy: false,
            has_left_group: false,
        }
    }

    #[run(name = "holdpoint-run")]
    pub async fn run(context: &mut WorkflowContext<Self>) -> WorkflowResult<RunStatus> {
        // A copy under another id, as other tools start for a re-run, would take the same steps again.
        if context.state(|run| run.head.summary.run.id.0 != context.workflow_id()) {
            return Err(ApplicationFailure::non_retryable(
                "re-run this with a holdpoint that has the feature temporal-sdk",
            )
            .into());
        }
        move_run(context).await
    }

    #[update_validator(request)]
    fn validate_request(&self, _: &WorkflowContextView, request: &Request) -> Result<(), Refused> {
        validate(&self.head, request).map_err(|refusal| json!(refusal).to_string().into())
    }

    #[update(name = "holdpoint_request")]
    pub async fn request(context: &mut WorkflowContext<Self>, request: Request) -> Reply {
        reply_to(context, request).await
    }

    #[update_validator(answer)]
    fn validate_answer(&self, _: &WorkflowContextView, answer: &Value) -> Result<(), Refused> {
        let request = convention::request(&self.head, answer);
        let checked = request.and_then(|request| validate(&self.head, &request));
        checked.map_err(|refusal| convention::refusal_text(&refusal).into())
    }

    #[update(name = "holdpoint_answer")]
    pub async fn answer(
        context: &mut WorkflowContext<Self>,
        answer: Value,
    ) -> Result<Value, Refused> {
        let reply = match context.state(|run| convention::request(&run.head, &answer)) {
            Ok(request) => reply_to(context, request).await,
            Err(refusal) => refused(refusal),
        };
        Ok(convention::result(&answer, reply)?)
    }

    /// Its group sends this again and again, to learn whether it is still there.
    #[signal(name = "take_turn")]
    pub fn take_turn(&mut self, _: &mut SyncWorkflowContext<Self>) {
        self.has_left_group = false;
        if self.head.work == Work::Join || self.head.summary.run.waits_turn {
            self.inbox.push_back((Request::TakeTurn, None));
        }
    }
}

impl RunWorkflow {
    /// Returns the ticket for its reply. There is none during a step, which may take hours.
    fn receive(&mut self, request: Request) -> Option<u64> {
        // A run in the middle of a step does not give way, nor later at the gate that follows.
        if matches!(request, Request::Supersede { .. }) && self.head.work == Work::Step {
            return None;
        }
        self.tickets += 1;
        let ticket = (!self.is_busy).then_some(self.tickets);
        self.inbox.push_back((request, ticket));
        ticket
    }

    pub(super) fn must_leave_group(&self) -> bool {
        self.head.group.is_some() && self.head.summary.run.status.finished() && !self.has_left_group
    }
}

async fn reply_to(context: &WorkflowContext<RunWorkflow>, request: Request) -> Reply {
    let Some(ticket) = context.state_mut(|run| run.receive(request)) else {
        return Reply::default();
    };
    let _ = context
        .wait_condition_with_options(|run| run.replies.contains_key(&ticket), until(Token::new()))
        .await;
    context
        .state_mut(|run| run.replies.remove(&ticket))
        .unwrap_or_default()
}

fn refused(refusal: Refusal) -> Reply {
    Reply {
        refusal: Some(refusal),
        ..Reply::default()
    }
}
