//! What all requests and background tasks share.

use std::num::NonZeroU32;

use tokio::sync::{Notify, watch};

use super::body::Intake;
use super::change_feed::ChangeFeed;
use super::list_queue::ListQueue;
use super::shared_inbox::SharedInbox;
use super::traffic::Traffic;
use crate::model::Result;
use crate::source::Local;

pub struct Server {
    /// The store, as the person who started the server sees it.
    pub local: Local,
    pub feed: ChangeFeed,
    pub list_queue: ListQueue,
    pub inbox: SharedInbox,
    pub intake: Intake,
    pub traffic: Traffic,
    /// Wakes the task that starts triggered runs, when it may have something to do.
    pub delivery_queued: Notify,
    stopping: watch::Sender<bool>,
    log: fn(&str),
}

impl Server {
    pub async fn new(
        mut local: Local,
        requests_per_second: NonZeroU32,
        log: fn(&str),
    ) -> Result<Self> {
        local.engine.is_long_lived = true;
        Ok(Self {
            feed: ChangeFeed::new(&local).await?,
            local,
            list_queue: ListQueue::new()?,
            inbox: SharedInbox::default(),
            intake: Intake::new(),
            traffic: Traffic::new(requests_per_second),
            delivery_queued: Notify::new(),
            stopping: watch::Sender::new(false),
            log,
        })
    }

    pub fn warn(&self, message: &str) {
        (self.log)(&format!("warning: {message}"));
    }

    pub fn stop(&self) {
        self.stopping.send_replace(true);
    }

    /// Returns once [`Server::stop`] has been called.
    pub async fn stopped(&self) {
        let mut stopping = self.stopping.subscribe();
        let _ = stopping.wait_for(|stopping| *stopping).await;
    }
}
