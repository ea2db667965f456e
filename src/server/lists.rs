//! Builds long lists one at a time, which is what bounds memory when every console reconnects together.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use super::reply::Json;
use crate::model::{Code, Refusal, Result};

/// A list no longer than this does not wait behind whole ones.
const SHORT: usize = 200;
const FOR_GOOD: Duration = Duration::from_secs(365 * 86_400);

pub struct Lists {
    /// Always the same thread: the allocator keeps freed memory by thread, so a pool would keep a list's worth in each.
    runtime: Option<Runtime>,
    turn: Arc<Semaphore>,
}

impl Lists {
    pub fn new() -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(1)
            .thread_keep_alive(FOR_GOOD)
            .build();
        let runtime = runtime.map_err(|error| Refusal::io("start threads", &error))?;
        Ok(Self {
            runtime: Some(runtime),
            turn: Arc::new(Semaphore::new(1)),
        })
    }

    /// `most` is how long the list can be, if that is known.
    pub async fn build<T: Send + 'static>(
        &self,
        most: Option<usize>,
        list: impl Future<Output = Result<Json<T>>> + Send + 'static,
    ) -> Result<Json<T>> {
        let Some(runtime) = self
            .runtime
            .as_ref()
            .filter(|_| most.is_none_or(|most| most > SHORT))
        else {
            return list.await;
        };
        let turn = self.turn.clone().acquire_owned().await.ok();
        let built = runtime
            .spawn(async { list.await.map(|json| Json { turn, ..json }) })
            .await;
        built.map_err(|error| {
            Refusal::new(
                Code::Unreachable,
                format!("the list was interrupted: {error}"),
                "Try again.",
            )
        })?
    }
}

impl Drop for Lists {
    fn drop(&mut self) {
        // Dropping it plainly would block, which an async caller may not.
        self.runtime
            .take()
            .into_iter()
            .for_each(Runtime::shutdown_background);
    }
}
