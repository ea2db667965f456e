//! One task watches the store for changes, and for tokens that are revoked or have expired. Each stream
//! reads what that task has found, at its own client's pace.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::model::{Code, Refusal, Result};
use crate::source::{Changes, Local, Source, wire};

/// Fewer than the connections allowed, so that streams cannot crowd out decisions.
const MAX_STREAMS: usize = 512;
/// How many changes are remembered. A stream that is further behind asks the store itself.
const HISTORY_LENGTH: usize = 256;
const REVOCATION_POLL: Duration = Duration::from_millis(500);
/// Every listener reads the store after each change. So the more of them there are, the longer further
/// changes are gathered, which leaves time for deciding.
const PAUSE_PER_STREAM: Duration = Duration::from_micros(700);

pub struct ChangeFeed {
    history: watch::Sender<History>,
    revoked_tokens: watch::Sender<HashSet<String>>,
    stream_slots: Arc<Semaphore>,
}

impl ChangeFeed {
    pub async fn new(local: &Local) -> Result<Self> {
        let present = local.changes(None).await?;
        Ok(Self {
            history: watch::Sender::new(History([present].into())),
            revoked_tokens: watch::Sender::default(),
            stream_slots: Arc::new(Semaphore::new(MAX_STREAMS)),
        })
    }

    pub fn subscribe(&self) -> watch::Receiver<History> {
        self.history.subscribe()
    }

    /// The right to keep one stream open.
    pub fn take_stream_slot(&self) -> Result<OwnedSemaphorePermit> {
        self.stream_slots.clone().try_acquire_owned().map_err(|_| {
            let message = format!("the server already has {MAX_STREAMS} streams open");
            let hint = "Close a console, or try again later.";
            Refusal::new(Code::Unreachable, message, hint)
        })
    }

    pub fn is_revoked(&self, token_id: &str) -> bool {
        self.revoked_tokens.borrow().contains(token_id)
    }

    /// Returns once the token has been revoked.
    pub async fn revoked(&self, token_id: &str) {
        let mut revoked = self.revoked_tokens.subscribe();
        let _ = revoked.wait_for(|ids| ids.contains(token_id)).await;
    }

    /// Waits a moment for changes, and publishes any that come. Revocations are published first, so
    /// that a revoked token's stream never hears of a later change.
    pub async fn poll(&self, local: &Local) -> Result<()> {
        let cursor = self.history.borrow().cursor();
        let waited = tokio::time::timeout(REVOCATION_POLL, local.changes(Some(&cursor))).await;

        let revoked = local.read(|tx, _| tx.ended_tokens()).await?;
        self.revoked_tokens.send_if_modified(|known| {
            // Not only added to, since a token that a wrong clock made expire works again.
            let ended = HashSet::from_iter(revoked);
            std::mem::replace(known, ended.clone()) != ended
        });

        if let Ok(changes) = waited {
            let changes = changes?;
            self.history.send_modify(|history| history.push(changes));
            let listeners = self.history.receiver_count() as u32;
            tokio::time::sleep((PAUSE_PER_STREAM * listeners).min(REVOCATION_POLL)).await;
        }
        Ok(())
    }
}

/// The latest changes, oldest first and with no gaps. Never empty.
pub struct History(VecDeque<Changes>);

impl History {
    /// The cursor of the newest change.
    pub fn cursor(&self) -> String {
        match self.0.back() {
            Some(newest) => newest.cursor.clone(),
            None => String::new(),
        }
    }

    /// Everything after `cursor`, merged into one change. `None` if `cursor` is not remembered.
    pub fn since(&self, cursor: &str) -> Option<Changes> {
        let seen = self
            .0
            .iter()
            .rposition(|changes| changes.cursor == cursor)?;
        let mut merged = Changes {
            runs: Some(Vec::new()),
            attention_unchanged: true,
            ..Changes::default()
        };
        for later in self.0.range(seen + 1..) {
            wire::merge_changes(&mut merged, later);
        }
        Some(merged)
    }

    fn push(&mut self, changes: Changes) {
        if self.0.len() > HISTORY_LENGTH {
            self.0.pop_front();
        }
        self.0.push_back(changes);
    }
}
