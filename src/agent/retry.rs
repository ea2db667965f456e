//! Repeats a request that failed for a transient reason.

use std::time::Duration;

use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::error::{AgentError, SetupError};
use super::reply::Reply;
use super::transcript::Transcript;
use super::wire::WireFormat;
use super::{http, secret};
use crate::model::{ChunkKind, Time, time};
use crate::net;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_DOUBLINGS: usize = 4;

/// Sends `body` until there is a reply or the profile's retries run out. No retry starts after
/// `deadline`.
pub async fn request<W: WireFormat>(
    endpoint: &Endpoint<'_>,
    mut body: Value,
    deadline: Time,
    transcript: &Transcript,
) -> Result<Reply, AgentError> {
    let client = net::client(&endpoint.url).map_err(SetupError::Refused)?;
    for (field, value) in &endpoint.profile.extra {
        body[field] = json!(value);
    }
    let max_retries = endpoint.profile.max_retries;
    let mut retries = 0;
    loop {
        transcript.begin_request();
        let error = match http::request::<W>(endpoint, &client, &body, transcript).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let cause = secret::quote_error(&error.message, endpoint.key.as_slice());
        if !error.retryable || max_retries == 0 {
            return Err(AgentError::RequestFailed { cause });
        }
        if retries == max_retries {
            let tries = retries + 1;
            return Err(AgentError::OutOfRetries { cause, tries });
        }
        let wait = whole_millis(error.retry_after.unwrap_or_else(|| backoff(retries)));
        if Time::now().plus(wait) >= deadline {
            return Err(AgentError::NoTimeToRetry { cause, wait });
        }
        retries += 1;
        let shown_wait = time::format_exact(wait);
        let notice = format!("Retry {retries} of {max_retries} in {shown_wait}: {cause}");
        transcript.start_passage(ChunkKind::Notice, &notice);
        tokio::time::sleep(wait).await;
    }
}

/// Doubles up to 8 s. Up to a quarter is taken off at random, so that runs which failed together do
/// not all try again together.
fn backoff(retries: usize) -> Duration {
    let full = FIRST_BACKOFF * (1 << retries.min(MAX_DOUBLINGS));
    let random_fraction = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
    full.mul_f64(1.0 - random_fraction / 4.0)
}

/// Rounds down, so that a message does not show nanoseconds.
fn whole_millis(duration: Duration) -> Duration {
    Duration::from_millis(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX))
}
