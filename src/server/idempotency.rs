//! Applies a write at most once for each `Idempotency-Key`.
//!
//! The request's id is recorded in the event that the write commits. That event is its receipt, so
//! no crash can leave a change without one.

use std::time::Duration;

use super::call::Call;
use crate::engine::Engine;
use crate::model::{Code, Refusal, Result, Run, RunId, Who, digest};
use crate::source::{Local, Source};
use crate::store::Lock;

const LOCK_POLL: Duration = Duration::from_millis(10);

/// Identifies a request that has an `Idempotency-Key`. It is stored as `KEY.CONTENT`.
pub struct RequestId {
    /// A digest of the token's id and the key, so that two callers' keys cannot collide.
    key: String,
    /// A digest of the path and the body, to notice a key being used for another request.
    content: String,
}

impl RequestId {
    pub fn new(call: &Call, idempotency_key: &str, body: &str) -> Self {
        let mut key = digest(format!("{} {idempotency_key}", call.caller.token_id));
        key.truncate(32);
        let mut content = digest(format!("{} {body}", call.head.uri.path()));
        content.truncate(16);
        Self { key, content }
    }
}

pub struct Applied {
    pub run: Run,
    /// An earlier request made the change, and this one changed nothing.
    pub replayed: bool,
}

/// The store as the caller sees it, set to record the request's id with any change.
pub fn source_for(call: &Call, id: Option<&RequestId>) -> Local {
    call.source.for_caller(Who {
        request: id.map(|id| format!("{}.{}", id.key, id.content)),
        ..call.caller.who.clone()
    })
}

/// Calls `write`, unless a request with the same id has already been applied.
pub async fn apply_once<F: Future<Output = Result<Run>>>(
    call: &Call,
    id: Option<&RequestId>,
    write: impl FnOnce(Local) -> F,
) -> Result<Applied> {
    let mut _lock = None;
    if let Some(id) = id {
        let claim = claim_key(call, &id.key).await?;
        _lock = Some(claim.lock);
        if let Some(receipt) = claim.receipt {
            return replay(call, id, receipt).await;
        }
    }
    let run = write(source_for(call, id)).await?;
    Ok(Applied {
        run,
        replayed: false,
    })
}

async fn replay(call: &Call, id: &RequestId, receipt: Receipt) -> Result<Applied> {
    if !receipt.request.ends_with(&id.content) {
        let message = "that Idempotency-Key was already used for a different request";
        let hint = "Use a new key for each request.";
        return Err(Refusal::new(Code::InvalidParams, message, hint));
    }
    let run = call.source.run(&receipt.run).await?;
    Ok(Applied {
        run,
        replayed: true,
    })
}

/// The sole right to use a key, for as long as the lock is held.
struct Claim {
    lock: Lock,
    receipt: Option<Receipt>,
}

/// What an earlier request with the same key did.
struct Receipt {
    /// Its id, as stored.
    request: String,
    run: RunId,
}

/// Waits until no other request is using the key.
async fn claim_key(call: &Call, key: &str) -> Result<Claim> {
    loop {
        let key = key.to_owned();
        let claim = call
            .source
            .run_blocking(move |engine, _| try_claim(engine, &key));
        if let Some(claim) = claim.await? {
            return Ok(claim);
        }
        tokio::time::sleep(LOCK_POLL).await;
    }
}

/// The lock is the OS's, since a retry may reach a second server while the first is still at work.
/// Keys share 256 locks by their first two digits, so that lock files do not pile up.
fn try_claim(engine: &Engine, key: &str) -> Result<Option<Claim>> {
    let Some(lock) = engine.store.try_lock(&format!("request-{}", &key[..2]))? else {
        return Ok(None);
    };
    let receipt = engine.store.read(|tx| tx.find_request(key))?;
    let receipt = receipt.map(|(request, run)| Receipt { request, run });
    Ok(Some(Claim { lock, receipt }))
}
