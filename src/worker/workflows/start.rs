//! Has a worker start a run, for a re-run or for a schedule's slot.

use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{WorkflowContext, WorkflowResult};

use super::{activity_options, until_it_works};
use crate::model::Refusal;
use crate::worker::activities::Activities;
use crate::worker::messages::Order;

#[workflow]
#[derive(Default)]
pub struct StartWorkflow;

#[workflow_methods]
impl StartWorkflow {
    #[run(name = "holdpoint-start")]
    pub async fn run(
        context: &mut WorkflowContext<Self>,
        order: Order,
    ) -> WorkflowResult<Option<Refusal>> {
        let options = activity_options(
            until_it_works(),
            &context.cancellation_token(),
            "start a run",
        );
        Ok(context
            .execute_activity(Activities::start_run, order, options)
            .await?)
    }
}
