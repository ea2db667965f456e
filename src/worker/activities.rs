//! The activities that the workflows call. Their names are in histories, so never change one.

use std::sync::Arc;

use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tracing::warn;

use super::lease::Lease;
use super::messages::{AgentEnd, Applied, Apply, At, Head, Order};
use super::site::Site;
use super::{agent, queue, requests, step};
use crate::model::{Code, Refusal, Result};

/// As much as the main thread has. The limits on schemas and templates are set to fit it.
const STACK_BYTES: usize = 8 << 20;

pub struct Activities {
    pub site: Arc<Site>,
    /// Tells whoever watches the worker.
    pub report: fn(&str),
}

#[activities]
impl Activities {
    #[activity(name = "step")]
    pub async fn step(
        self: Arc<Self>,
        context: ActivityContext,
        at: At,
    ) -> Result<Head, ActivityError> {
        self.leased(context, async move |site, lease| {
            step::take(site, &at, lease).await
        })
        .await
    }

    #[activity(name = "ask_agent")]
    pub async fn ask_agent(
        self: Arc<Self>,
        context: ActivityContext,
        at: At,
    ) -> Result<AgentEnd, ActivityError> {
        self.leased(context, async move |site, lease| {
            agent::ask(site, &at, lease).await
        })
        .await
    }

    #[activity(name = "join_group")]
    pub async fn join_group(
        self: Arc<Self>,
        context: ActivityContext,
        at: At,
    ) -> Result<Head, ActivityError> {
        self.leased(context, async move |site, _| queue::join(site, &at).await)
            .await
    }

    /// A person is told of a refusal. A slot has nobody to tell, so it is tried until it is overtaken.
    #[activity(name = "start_run")]
    pub async fn start_run(
        self: Arc<Self>,
        context: ActivityContext,
        order: Order,
    ) -> Result<Option<Refusal>, ActivityError> {
        let workflow_id = context.info().workflow_id.clone().unwrap_or_default();
        let fill = async move |site: &Site, _: &Lease| match order {
            Order::Rerun {
                id,
                who,
                action,
                stored,
            } => {
                let mut refusal = site.rerun(id, &who, action, stored).await.err();
                let is_of_files = |refusal: &&mut Refusal| {
                    matches!(
                        refusal.code,
                        Code::NotFound | Code::InvalidWorkflow | Code::Blocked
                    )
                };
                refusal
                    .iter_mut()
                    .filter(is_of_files)
                    .for_each(|refusal| site.name_copy(refusal));
                Ok(refusal)
            }
            Order::Slot(trigger) => site.fire(&trigger, &workflow_id).await.map(|()| None),
        };
        self.leased(context, fill).await
    }

    /// A local activity, so that a vote does not queue behind other runs' steps.
    #[activity(name = "apply")]
    pub async fn apply(
        self: Arc<Self>,
        context: ActivityContext,
        apply: Apply,
    ) -> Result<Applied, ActivityError> {
        self.on_own_thread(&context, async move |site| {
            requests::apply(site, apply).await
        })
        .await
    }
}

impl Activities {
    async fn leased<T: Send + 'static>(
        &self,
        context: ActivityContext,
        work: impl AsyncFnOnce(&Site, &Lease) -> Result<T> + Send + 'static,
    ) -> Result<T, ActivityError> {
        let lease = Arc::new(Lease::new(context.clone()));
        let held = lease.clone();
        tokio::select! {
            done = self.on_own_thread(&context, async move |site| work(site, &held).await) => done,
            never = lease.keep() => match never {},
        }
    }

    /// The work blocks: on commands, on files and on templates.
    async fn on_own_thread<T: Send + 'static>(
        &self,
        context: &ActivityContext,
        work: impl AsyncFnOnce(&Site) -> Result<T> + Send + 'static,
    ) -> Result<T, ActivityError> {
        let (site, runtime) = (self.site.clone(), tokio::runtime::Handle::current());
        let (send, result) = tokio::sync::oneshot::channel();
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(move || drop(send.send(runtime.block_on(work(&site)))))?;
        let crashed = |_| {
            Err(Refusal::new(
                Code::IoError,
                "its worker's thread crashed",
                "",
            ))
        };
        result.await.unwrap_or_else(crashed).map_err(|refusal| {
            let id = context.info().workflow_id.as_deref().unwrap_or_default();
            warn!(id, code = %refusal.code, "an activity failed");
            let said = format!("{refusal}. {}", refusal.hint);
            (self.report)(&format!("{id}: {said}"));
            // The cause alone is all that a console gets, so it has the next step too.
            Refusal {
                message: said.trim_end().into(),
                ..refusal
            }
            .into()
        })
    }
}
