//! Keeps slow work off the threads that serve the sources.

use crate::model::{Code, Refusal, Result};

/// Runs file IO or a long computation on a thread of its own.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => Err(Refusal::new(Code::IoError, error.to_string(), "Try again.")),
    }
}
