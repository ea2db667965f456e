//! Answers the console's questions from its sources, and turns the answers into lines.

use std::io::Read as _;
use std::path::Path;

use jiff::tz::TimeZone;
use tokio::sync::mpsc;

use super::Events;
use crate::console::event::{Event, Question, Read, Reply, Shown, Target};
use crate::console::pages::attempts::{self, Chain, Change, Comparison};
use crate::console::pages::transcript::{Feed, Growth};
use crate::console::pages::{artifact, overview, sentence, timeline};
use crate::console::state::Item;
use crate::console::text::{Decoded, Line};
use crate::console::theme::Tone;
use crate::model::{Artifact, Code, Refusal, Result, Time, text};
use crate::source::{Content, RunQuery, Source, Sources};

const RUNS_A_REQUEST: usize = 500;
const LARGEST_COMPARED: u64 = 4 << 20;

#[derive(Clone)]
pub struct Reader {
    pub sources: Sources,
    pub zone: TimeZone,
    pub events: Events,
}

impl Reader {
    pub async fn read(&self, read: Read) {
        let send = |event| drop(self.events.send(event));
        match read {
            Read::Runs(view, index, query) => send(Event::Runs(
                view,
                index,
                query.clone(),
                runs(self.sources.0[index].as_ref(), index, query).await,
            )),
            // A source that is down says so through its health.
            Read::Triggers(index) => self.sources.0[index]
                .triggers()
                .await
                .into_iter()
                .for_each(|triggers| send(Event::Triggers(index, triggers))),
            Read::Detail(ticket, target, question) => {
                self.detail(&target, question, &|reply| {
                    send(Event::Detail(ticket, reply))
                })
                .await
            }
        }
    }

    async fn detail(&self, target: &Target, question: Question, reply: &(dyn Fn(Reply) + Sync)) {
        let (source, zone) = (self.sources.0[target.source].as_ref(), self.zone.clone());
        match question {
            Question::Shown(me) => reply(Reply::Shown(
                shown(source, target, &me, &zone).await.map(Box::new),
            )),
            Question::Timeline => reply(Reply::Timeline(
                timeline(source, target, &zone)
                    .await
                    .unwrap_or_else(trouble),
            )),
            Question::Attempts(step) => {
                let chain = chain(source, target, step.as_deref()).await;
                reply(Reply::Attempts(chain.unwrap_or_else(|refusal| Chain {
                    lines: trouble(refusal),
                    ..Chain::default()
                })));
            }
            Question::Transcript(feed) => {
                transcript(source, target, &mut *feed.lock().await, reply).await
            }
            Question::Artifact(artifact) => {
                let opened = |opened| reply(Reply::Artifact(artifact.reference.clone(), opened));
                if let Err(refusal) = open(source, &artifact, &opened).await {
                    opened(Err(refusal));
                }
            }
            Question::Highlight(subject, plain, blocks) => {
                for block in blocks {
                    let plain = plain.clone();
                    reply(Reply::Highlighted(
                        subject.clone(),
                        block,
                        slowly(move || Ok(plain.highlight(block)))
                            .await
                            .unwrap_or_default(),
                    ));
                }
            }
        }
    }
}

/// For work that would hold up other reads if it ran on their threads.
pub async fn slowly<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Refusal::new(Code::IoError, error.to_string(), "Try again."))?
}

fn trouble(refusal: Refusal) -> Vec<Line> {
    vec![Line::new(
        sentence(&refusal.message),
        if refusal.code == Code::NotOffered {
            Tone::Muted
        } else {
            Tone::Bad
        },
    )]
}

async fn runs(source: &dyn Source, index: usize, query: RunQuery) -> Result<(Vec<Item>, bool)> {
    let (mut items, mut after) = (Vec::new(), None);
    loop {
        let limit = RUNS_A_REQUEST.min(query.limit - items.len());
        let page = source
            .runs(&RunQuery {
                limit,
                after: after.clone(),
                ..query.clone()
            })
            .await?;
        items.extend(page.runs.into_iter().map(|run| Item::run(index, run)));
        if page.next.is_none() || page.next == after || items.len() >= query.limit {
            return Ok((items, page.next.is_some()));
        }
        after = page.next;
    }
}

async fn shown(source: &dyn Source, target: &Target, me: &str, zone: &TimeZone) -> Result<Shown> {
    let run = source.run(&target.run).await?;
    let gate = match (&target.gate, run.gate.as_deref()) {
        (Some(id), pending) if pending.is_none_or(|pending| pending.gate_id != *id) => {
            Some(source.gate(id).await?)
        }
        (_, pending) => pending.cloned(),
    };
    Ok(Shown {
        overview: overview::body(&run, gate.as_ref(), me, zone),
        run,
        gate,
    })
}

async fn timeline(source: &dyn Source, target: &Target, zone: &TimeZone) -> Result<Vec<Line>> {
    let run = source.run(&target.run).await?;
    let (start, mut entries) = (
        run.trace_count.saturating_sub(timeline::ENTRIES as u64),
        Vec::new(),
    );
    while entries.len() < 2 * timeline::ENTRIES {
        let page = source
            .trace(&target.run, start + entries.len() as u64, timeline::ENTRIES)
            .await?;
        if page.is_empty() {
            break;
        }
        entries.extend(page);
    }
    Ok(timeline::timeline(&run, &entries, Time::now(), zone))
}

async fn transcript(
    source: &dyn Source,
    target: &Target,
    feed: &mut Feed,
    reply: &(dyn Fn(Reply) + Sync),
) {
    let ((out, mut batches), after) = (mpsc::channel(4), feed.after);
    let render = async {
        while let Some(batch) = batches.recv().await {
            reply(Reply::Transcript(feed.take(batch)));
        }
    };
    if let (Err(refusal), ()) =
        tokio::join!(source.transcript(&target.run, after, true, out), render)
    {
        let growth = feed.take(Default::default());
        reply(Reply::Transcript(Growth {
            tail: [growth.tail, trouble(refusal)].concat(),
            ..growth
        }));
    }
}

/// Plain text first, and of a large file only its start; then the rest; then the formatted view.
async fn open(
    source: &dyn Source,
    artifact: &Artifact,
    opened: &(dyn Fn(Result<artifact::Opened>) + Sync),
) -> Result<()> {
    let (content, name) = (
        source.artifact(&artifact.reference).await?,
        artifact.name.clone(),
    );
    let (start, size) = match &content {
        Content::File(path) => read_start(path, artifact::FIRST_BYTES as u64)?,
        Content::Bytes(bytes) => (
            bytes[..bytes.len().min(artifact::FIRST_BYTES)].to_vec(),
            bytes.len() as u64,
        ),
    };
    let mut whole = artifact::open(&name, start, size);
    if whole.partial {
        opened(Ok(whole));
        whole = slowly(move || Ok(artifact::open(&name, read_all(content)?, size))).await?;
    }
    opened(Ok(whole.clone()));
    if let Some(formatted) = slowly(move || Ok(artifact::format(whole))).await? {
        opened(Ok(formatted));
    }
    Ok(())
}

fn read_start(path: &Path, most: u64) -> Result<(Vec<u8>, u64)> {
    let mut bytes = Vec::new();
    let size = std::fs::File::open(path).and_then(|file| {
        (&file)
            .take(most)
            .read_to_end(&mut bytes)
            .and_then(|_| file.metadata())
    });
    size.map(|about| (bytes, about.len()))
        .map_err(|error| Refusal::io("read the artifact", &error))
}

pub fn read_all(content: Content) -> Result<Vec<u8>> {
    match content {
        Content::File(path) => {
            std::fs::read(path).map_err(|error| Refusal::io("read the artifact", &error))
        }
        Content::Bytes(bytes) => Ok(bytes),
    }
}

async fn chain(source: &dyn Source, target: &Target, step: Option<&str>) -> Result<Chain> {
    let attempts = source.attempts(&target.run).await?;
    let comparison = Comparison::new(&attempts, &target.run, step);
    let mut changes = Vec::new();
    for (name, old, new) in comparison.iter().flat_map(Comparison::artifacts) {
        let change = match (old, new) {
            (Some(old), Some(new)) => compare(source, old, new)
                .await
                .unwrap_or_else(|refusal| Change::Opaque(refusal.message)),
            (None, _) => Change::New,
            (_, None) => Change::Gone,
        };
        changes.push((name, change));
    }
    Ok(attempts::chain(
        &attempts,
        &target.run,
        comparison.as_ref(),
        changes,
    ))
}

async fn compare(source: &dyn Source, old: &Artifact, new: &Artifact) -> Result<Change> {
    if old.digest.is_some() && old.digest == new.digest {
        return Ok(Change::Same);
    }
    if old.size.max(new.size) > Some(LARGEST_COMPARED) {
        return Ok(Change::Opaque("changed, and too large to compare".into()));
    }
    let (old, new) = (
        source.artifact(&old.reference).await?,
        source.artifact(&new.reference).await?,
    );
    slowly(move || Ok(change(read_all(old)?, read_all(new)?))).await
}

fn change(old: Vec<u8>, new: Vec<u8>) -> Change {
    if old == new {
        return Change::Same;
    }
    let (old, new) = (Decoded::new(old), Decoded::new(new));
    if old.is_binary() || new.is_binary() {
        return Change::Opaque("changed, and not text".into());
    }
    match old.not_valid.or(new.not_valid) {
        Some(encoding) => Change::Opaque(format!(
            "changed, and cannot be compared since it is not {encoding}"
        )),
        None if old.text == new.text => {
            Change::Opaque("has the same text, saved in another encoding".into())
        }
        None => Change::Diff(text::diff(&old.text, &new.text)),
    }
}
