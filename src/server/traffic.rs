//! Limits how fast each token may call, and how fast each address may fail to sign in. It also notes
//! when each token was last used.

use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::response::refuse;
use crate::model::{Code, Refusal};
use crate::source::Local;

/// A token may save up this many seconds of requests, for when all its consoles connect at once.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(2).unwrap();
const FAILED_SIGN_INS: Quota = Quota::per_minute(NonZeroU32::new(600).unwrap());
const NOTED_USES: Quota = Quota::per_minute(NonZeroU32::MIN);
/// A request waits no longer than this for a busy store to note its token's use.
const NOTING_TIMEOUT: Duration = Duration::from_millis(50);

pub struct Traffic {
    requests: DefaultKeyedRateLimiter<String>,
    failed_sign_ins: DefaultKeyedRateLimiter<IpAddr>,
    noted_uses: DefaultKeyedRateLimiter<String>,
}

impl Traffic {
    pub fn new(requests_per_second: NonZeroU32) -> Self {
        let burst = requests_per_second.saturating_mul(BURST_SECONDS);
        Self {
            requests: RateLimiter::keyed(Quota::per_second(requests_per_second).allow_burst(burst)),
            failed_sign_ins: RateLimiter::keyed(FAILED_SIGN_INS),
            noted_uses: RateLimiter::keyed(NOTED_USES),
        }
    }

    /// Counts a request. Returns the reply to it if it is one too many.
    pub fn refuse_request(&self, token_id: &String) -> Option<Response> {
        too_many(
            &self.requests,
            token_id,
            "this token has made too many requests",
        )
    }

    /// The same, for a request with no live token. A good token from that address still gets in, or one
    /// broken client could lock out everyone behind the same proxy.
    pub fn refuse_failed_sign_in(&self, address: IpAddr) -> Option<Response> {
        too_many(
            &self.failed_sign_ins,
            &address,
            "too many requests from this address had no valid token",
        )
    }

    pub async fn note_use(&self, local: &Local, token_id: &String) {
        if self.noted_uses.check_key(token_id).is_ok() {
            let id = token_id.clone();
            let noted = local.run_blocking(move |engine, _| {
                engine
                    .store
                    .write_without_sync(|tx| tx.note_token_used(&id))
            });
            // The write goes on by itself, and the request does not depend on it.
            let _ = tokio::time::timeout(NOTING_TIMEOUT, noted).await;
        }
    }

    /// Keeps the memory of past callers from growing.
    pub fn forget_quiet_callers(&self) {
        self.requests.retain_recent();
        self.failed_sign_ins.retain_recent();
        self.noted_uses.retain_recent();
    }
}

fn too_many<K: Hash + Eq + Clone>(
    limiter: &DefaultKeyedRateLimiter<K>,
    key: &K,
    message: &str,
) -> Option<Response> {
    let wait = limiter
        .check_key(key)
        .err()?
        .wait_time_from(limiter.clock().now());
    let seconds = wait.as_secs() + 1;
    // Older clients know this code as "nothing was changed".
    let refusal = Refusal::new(
        Code::Unreachable,
        message,
        format!("Try again in {seconds} s."),
    );
    let retry_after = [(header::RETRY_AFTER, seconds)];
    Some((StatusCode::TOO_MANY_REQUESTS, retry_after, refuse(refusal)).into_response())
}
