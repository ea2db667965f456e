//! Keeps the console up to date with one source, through any outage.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::Events;
use crate::console::event::Event;
use crate::console::state::Item;
use crate::model::Result;
use crate::source::{InboxQuery, Source};

/// Enough to fill any screen.
const FIRST_ROWS: usize = 100;
const BACKOFF: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(30)];

pub async fn watch(index: usize, source: Arc<dyn Source>, events: Events) {
    let (mut pause, mut painted) = (BACKOFF[0], false);
    loop {
        let Err(refusal) = follow(index, source.as_ref(), &events, &mut painted, &mut pause).await;
        drop(events.send(Event::Down(index, refusal)));
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(BACKOFF[1]);
    }
}

async fn follow(
    index: usize,
    source: &dyn Source,
    events: &Events,
    painted: &mut bool,
    pause: &mut Duration,
) -> Result<Infallible> {
    let list = async |query: InboxQuery| {
        let inbox = source.inbox(query.clone()).await?;
        let items = inbox
            .rows
            .into_iter()
            .map(|row| Item::gate(index, row))
            .collect();
        drop(events.send(Event::Inbox(index, query, items, inbox.total)));
        Result::<()>::Ok(())
    };
    if !*painted {
        list(InboxQuery::First(FIRST_ROWS)).await?;
        *painted = true;
    }
    // The cursor comes before the full list, so that nothing falls between them.
    let mut changes = source.changes(None).await?;
    drop(events.send(Event::About(index, source.about().await?)));
    changes.runs = None;
    loop {
        match &changes.runs {
            Some(runs) if runs.is_empty() => {}
            runs => list(runs.clone().map_or(InboxQuery::All, InboxQuery::Of)).await?,
        }
        let cursor = changes.cursor.clone();
        drop(events.send(Event::Changed(index, changes)));
        let since = tokio::time::Instant::now();
        changes = match source.changes(Some(&cursor)).await {
            // A source that fails straight after each listing has not really come back.
            Err(refusal) if since.elapsed() < *pause => return Err(refusal),
            changes => {
                *pause = BACKOFF[0];
                changes?
            }
        };
    }
}

/// Keeps the source's clock, and says so once if that fails.
pub async fn keep_time(source: Arc<dyn Source>, events: Events) {
    let mut told = None;
    while let Err(refusal) = source.keep_time().await {
        if told
            .replace(refusal.message.clone())
            .is_none_or(|before| before != refusal.message)
        {
            drop(events.send(Event::Said(Err(refusal))));
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
