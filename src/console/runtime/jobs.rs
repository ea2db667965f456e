//! Runs effects in the background. Of each kind of read only the newest matters, while a task
//! always runs to its end.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use jiff::tz::TimeZone;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use super::notifier::Notifier;
use super::options::Options;
use super::reads::Reader;
use super::sender::EventSender;
use super::tasks;
use super::watch::{keep_time, watch_source};
use crate::console::effect::{DetailRequest, Generation, Notification, Read, Task};
use crate::console::item::SourceIndex;
use crate::console::view::View;
use crate::model::{Code, Refusal, Result};

/// How long quitting waits for a task that is still running.
const QUIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Reading ahead waits until the frame for the last key has been painted.
const READ_AHEAD_DELAY: Duration = Duration::from_millis(5);

pub struct Jobs {
    reader: Reader,
    workers: HashMap<ReadKind, ReadWorker>,
    /// The jobs that follow each source for as long as the console is open.
    watchers: JoinSet<()>,
    tasks: JoinSet<()>,
    notifier: Notifier,
}

/// At most one read of each kind runs at a time.
#[derive(PartialEq, Eq, Hash)]
enum ReadKind {
    List(View, SourceIndex),
    LastRuns,
    Neighbours,
    Detail(Discriminant<DetailRequest>),
}

/// What a read is about, beyond its kind.
#[derive(PartialEq)]
enum Topic {
    Runs {
        filter: String,
    },
    Project,
    Neighbours,
    LastRuns {
        source: SourceIndex,
        workflow: String,
    },
    Detail {
        generation: Generation,
        artifact: Option<String>,
    },
}

/// Does the reads of one kind about one topic. A repeated read waits for the one under way, so
/// that a source which never stops changing still gets an answer through. A read about another
/// topic replaces the worker.
struct ReadWorker {
    topic: Topic,
    /// Holds only the newest of the reads that are waiting.
    next_read: watch::Sender<Read>,
    task: AbortHandle,
}

impl Jobs {
    pub fn start(options: &Options, zone: TimeZone, events: EventSender) -> Self {
        let mut watchers = JoinSet::new();
        for (index, source) in options.sources.0.iter().enumerate() {
            watchers.spawn(watch_source(index, source.clone(), events.clone()));
            if !options.read_only {
                watchers.spawn(keep_time(source.clone(), events.clone()));
            }
        }
        let notifier = Notifier::start(options.config.notify.command.clone(), events.clone());
        let reader = Reader {
            sources: options.sources.clone(),
            zone,
            events,
        };
        Self {
            reader,
            workers: HashMap::new(),
            watchers,
            tasks: JoinSet::new(),
            notifier,
        }
    }

    pub fn start_task(&mut self, task: Task) {
        // The set keeps each finished task until it is joined.
        while self.tasks.try_join_next().is_some() {}
        let sources = self.reader.sources.clone();
        let events = self.reader.events.clone();
        self.tasks.spawn(async move {
            let event = tasks::perform(&sources, task).await;
            events.send(event);
        });
    }

    pub fn notify(&self, notification: Notification) {
        self.notifier.notify(notification);
    }

    pub fn read(&mut self, read: Read) {
        if let Read::Detail { generation, .. } = &read {
            self.stop_reads_of_other_rows(*generation);
        }
        let kind = ReadKind::of(&read);
        let topic = Topic::of(&read);
        if let Some(worker) = self.workers.get(&kind)
            && worker.topic == topic
        {
            worker.next_read.send_replace(read);
            return;
        }
        let worker = ReadWorker::start(self.reader.clone(), topic, read);
        self.workers.insert(kind, worker);
    }

    /// This matters most for a transcript, which is followed until it is stopped.
    fn stop_reads_of_other_rows(&mut self, current: Generation) {
        self.workers.retain(|_, worker| match worker.topic {
            Topic::Detail { generation, .. } => generation == current,
            _ => true,
        });
    }

    /// Stops the reads, and waits a little for the tasks. Fails if one has still not ended.
    pub async fn finish(mut self) -> Result<()> {
        self.watchers.abort_all();
        self.workers.clear();
        match tokio::time::timeout(QUIT_TIMEOUT, self.tasks.join_all()).await {
            Ok(_) => Ok(()),
            Err(_) => Err(Refusal::new(
                Code::Unconfirmed,
                "the console closed with an action still on its way",
                "It may have been applied. Look at the run before you repeat it.",
            )),
        }
    }
}

impl ReadKind {
    fn of(read: &Read) -> Self {
        match read {
            Read::Runs { view, source, .. } | Read::Project { view, source } => {
                Self::List(*view, *source)
            }
            Read::LastRuns { .. } => Self::LastRuns,
            Read::Neighbours { .. } => Self::Neighbours,
            Read::Detail { request, .. } => Self::Detail(discriminant(request)),
        }
    }
}

impl Topic {
    fn of(read: &Read) -> Self {
        match read {
            Read::Runs { query, .. } => Self::Runs {
                filter: query.filter.text().into(),
            },
            Read::Project { .. } => Self::Project,
            Read::Neighbours { .. } => Self::Neighbours,
            Read::LastRuns { source, workflow } => Self::LastRuns {
                source: *source,
                workflow: workflow.clone(),
            },
            Read::Detail {
                generation,
                request,
                ..
            } => {
                let artifact = match request {
                    DetailRequest::Artifact(artifact) => Some(artifact.reference.clone()),
                    _ => None,
                };
                Self::Detail {
                    generation: *generation,
                    artifact,
                }
            }
        }
    }
}

impl ReadWorker {
    fn start(reader: Reader, topic: Topic, first: Read) -> Self {
        let (next_read, mut waiting) = watch::channel(first);
        let task = tokio::spawn(async move {
            loop {
                if matches!(*waiting.borrow(), Read::Neighbours { .. }) {
                    tokio::time::sleep(READ_AHEAD_DELAY).await;
                }
                let read = waiting.borrow_and_update().clone();
                reader.read(read).await;
                if waiting.changed().await.is_err() {
                    break;
                }
            }
        });
        Self {
            topic,
            next_read,
            task: task.abort_handle(),
        }
    }
}

impl Drop for ReadWorker {
    fn drop(&mut self) {
        self.task.abort();
    }
}
