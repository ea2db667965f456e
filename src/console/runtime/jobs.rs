//! Runs effects off the drawing loop. For each kind of read the newest wins; a decision always runs to its end.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use jiff::tz::TimeZone;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use super::notifier::Notifier;
use super::reads::Reader;
use super::{Events, Options, writes};
use crate::console::event::{Effect, Question, Read, Ticket};
use crate::console::state::View;
use crate::model::{Code, Refusal, Result};

/// How long quitting waits for a decision that is still on its way.
const PARTING: Duration = Duration::from_secs(5);

#[derive(PartialEq, Eq, Hash)]
enum Slot {
    Runs(View, usize),
    Triggers(usize),
    Detail(Discriminant<Question>),
}

/// Asking the same thing again waits for the answer under way, so that steady changes cannot starve it.
/// Asking something else abandons it.
struct Worker {
    subject: (Ticket, String),
    next: watch::Sender<Read>,
    task: AbortHandle,
}

pub struct Jobs {
    reader: Reader,
    workers: HashMap<Slot, Worker>,
    background: JoinSet<()>,
    writing: JoinSet<()>,
    notifier: Notifier,
}

impl Jobs {
    pub fn start(options: &Options, zone: TimeZone, events: Events) -> Self {
        let mut background = JoinSet::new();
        for (index, source) in options.sources.0.iter().enumerate() {
            background.spawn(super::watch::watch(index, source.clone(), events.clone()));
            if !options.read_only {
                background.spawn(super::watch::keep_time(source.clone(), events.clone()));
            }
        }
        let notifier = Notifier::new(options.config.notify.command.clone(), events.clone());
        Self {
            reader: Reader {
                sources: options.sources.clone(),
                zone,
                events,
            },
            workers: HashMap::new(),
            background,
            writing: JoinSet::new(),
            notifier,
        }
    }

    pub fn run(&mut self, effect: Effect) {
        while self.writing.try_join_next().is_some() {}
        match effect {
            Effect::Read(read) => self.read(read),
            Effect::Notify(event) => self.notifier.notify(event),
            other => {
                let (sources, events) = (self.reader.sources.clone(), self.reader.events.clone());
                self.writing.spawn(async move {
                    writes::perform(&sources, other)
                        .await
                        .into_iter()
                        .for_each(|event| drop(events.send(event)))
                });
            }
        }
    }

    pub async fn finish(mut self) -> Result<()> {
        self.background.abort_all();
        self.workers.values().for_each(|worker| worker.task.abort());
        let unconfirmed = |_| {
            Refusal::new(
                Code::Unconfirmed,
                "the console closed with an action still on its way",
                "It may have been applied. Look at the run before you repeat it.",
            )
        };
        tokio::time::timeout(PARTING, self.writing.join_all())
            .await
            .map(drop)
            .map_err(unconfirmed)
    }

    fn read(&mut self, read: Read) {
        let (slot, subject) = match &read {
            Read::Runs(view, source, query) => {
                (Slot::Runs(*view, *source), (0, query.filter.text().into()))
            }
            Read::Triggers(source) => (Slot::Triggers(*source), Default::default()),
            Read::Detail(ticket, _, question) => {
                // Whatever is still being read for another row, a followed transcript above all, is no longer wanted.
                let outdated = self.workers.extract_if(|slot, worker| {
                    matches!(slot, Slot::Detail(_)) && worker.subject.0 != *ticket
                });
                outdated.for_each(|(_, worker)| worker.task.abort());
                let artifact = if let Question::Artifact(artifact) = question {
                    artifact.reference.clone()
                } else {
                    String::new()
                };
                (Slot::Detail(discriminant(question)), (*ticket, artifact))
            }
        };
        if let Some(worker) = self
            .workers
            .get(&slot)
            .filter(|worker| worker.subject == subject)
        {
            return drop(worker.next.send_replace(read));
        }
        let ((next, mut queue), reader) = (watch::channel(read), self.reader.clone());
        let task = tokio::spawn(async move {
            loop {
                let read = queue.borrow_and_update().clone();
                reader.read(read).await;
                if queue.changed().await.is_err() {
                    break;
                }
            }
        });
        self.workers
            .insert(
                slot,
                Worker {
                    subject,
                    next,
                    task: task.abort_handle(),
                },
            )
            .into_iter()
            .for_each(|old| old.task.abort());
    }
}
