//! Builds long lists one at a time. This bounds memory when many clients ask for one at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use super::response::Json;
use crate::model::{Code, Refusal, Result};

/// A list of at most this many items does not join the queue.
const SHORT_LIST: usize = 200;
/// Long enough that the thread is never replaced for being idle.
const THREAD_KEEP_ALIVE: Duration = Duration::from_secs(365 * 86_400);

pub struct ListQueue {
    /// Builds every long list on the same thread. The allocator keeps freed memory for each thread,
    /// so a pool would hold a list's worth in each. `None` only while being dropped.
    runtime: Option<Runtime>,
    turn: Arc<Semaphore>,
}

impl ListQueue {
    pub fn new() -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(1)
            .thread_keep_alive(THREAD_KEEP_ALIVE)
            .build()
            .map_err(|error| Refusal::io("start threads", &error))?;
        Ok(Self {
            runtime: Some(runtime),
            turn: Arc::new(Semaphore::new(1)),
        })
    }

    /// Awaits `list`, in its turn if it may be long. `max_items` is `None` if it has no limit.
    pub async fn build<T: Send + 'static>(
        &self,
        max_items: Option<usize>,
        list: impl Future<Output = Result<Json<T>>> + Send + 'static,
    ) -> Result<Json<T>> {
        let may_be_long = max_items.is_none_or(|items| items > SHORT_LIST);
        let runtime = match &self.runtime {
            Some(runtime) if may_be_long => runtime,
            _ => return list.await,
        };
        let permit = self.turn.clone().acquire_owned().await.ok();
        let task = runtime.spawn(async move {
            let _turn = permit;
            list.await
        });
        task.await.map_err(|error| {
            let message = format!("the list was interrupted: {error}");
            Refusal::new(Code::Unreachable, message, "Try again.")
        })?
    }
}

impl Drop for ListQueue {
    fn drop(&mut self) {
        // Just dropping a runtime blocks, which is not allowed in async code.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
