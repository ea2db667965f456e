//! Keeps the console up to date with one source, and reconnects when that source goes down.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::sender::EventSender;
use crate::console::event::{Event, InboxReply};
use crate::console::item::{Item, SourceIndex};
use crate::model::Result;
use crate::source::{InboxQuery, Source};

/// A short first page, enough to fill any screen, is quicker to read than the whole inbox.
const FIRST_PAGE_ROWS: usize = 100;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
const CLOCK_RETRY_DELAY: Duration = Duration::from_secs(2);

struct Watcher {
    index: SourceIndex,
    source: Arc<dyn Source>,
    events: EventSender,
    first_page_sent: bool,
    retry_delay: Duration,
}

/// Never returns.
pub async fn watch_source(index: SourceIndex, source: Arc<dyn Source>, events: EventSender) {
    let mut watcher = Watcher {
        index,
        source,
        events,
        first_page_sent: false,
        retry_delay: MIN_RETRY_DELAY,
    };
    loop {
        let Err(refusal) = watcher.follow_until_failure().await;
        watcher.events.send(Event::SourceDown(index, refusal));
        tokio::time::sleep(watcher.retry_delay).await;
        watcher.retry_delay = (watcher.retry_delay * 2).min(MAX_RETRY_DELAY);
    }
}

impl Watcher {
    async fn follow_until_failure(&mut self) -> Result<Infallible> {
        if !self.first_page_sent {
            self.send_inbox(InboxQuery::First(FIRST_PAGE_ROWS)).await?;
            self.first_page_sent = true;
        }
        // Get the cursor before the full list, so that no change can fall between the two.
        let mut changes = self.source.changes(None).await?;
        self.send_about().await?;
        // Any run may have changed while there was no connection.
        changes.runs = None;
        loop {
            match &changes.runs {
                None => self.send_inbox(InboxQuery::All).await?,
                Some(runs) if runs.is_empty() => {}
                Some(runs) => self.send_inbox(InboxQuery::Of(runs.clone())).await?,
            }
            let cursor = changes.cursor.clone();
            self.events.send(Event::SourceChanged(self.index, changes));

            let started = Instant::now();
            let next = self.source.changes(Some(&cursor)).await;
            // A source that fails straight after each listing has not really come back, so its
            // delay goes on growing.
            if next.is_ok() || started.elapsed() >= self.retry_delay {
                self.retry_delay = MIN_RETRY_DELAY;
            }
            changes = next?;
            if changes.runs.is_none() && self.source.native().is_some() {
                // What has changed may be how the source itself is doing.
                self.send_about().await?;
            }
        }
    }

    async fn send_about(&self) -> Result<()> {
        let about = self.source.about().await?;
        self.events.send(Event::SourceConnected(self.index, about));
        Ok(())
    }

    async fn send_inbox(&self, query: InboxQuery) -> Result<()> {
        let inbox = self.source.inbox(query.clone()).await?;
        let items = inbox
            .rows
            .into_iter()
            .map(|row| Item::gate(self.index, row));
        self.events.send(Event::Inbox(InboxReply {
            source: self.index,
            query,
            items: items.collect(),
            total: inbox.total,
        }));
        Ok(())
    }
}

/// Runs the source's clock, which fires its timeouts and timers. A failure that keeps coming back
/// is reported once.
pub async fn keep_time(source: Arc<dyn Source>, events: EventSender) {
    let mut last_reported = None;
    while let Err(refusal) = source.keep_time().await {
        if last_reported.as_ref() != Some(&refusal.message) {
            last_reported = Some(refusal.message.clone());
            events.send(Event::Message(Err(refusal)));
        }
        tokio::time::sleep(CLOCK_RETRY_DELAY).await;
    }
}
