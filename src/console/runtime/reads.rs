//! Carries out the console's reads. What a source returns is turned into lines here, in the
//! background, so that the main loop only has to file them.

use std::sync::Arc;

use jiff::tz::TimeZone;
use tokio::sync::mpsc;

use super::artifacts;
use super::blocking::run_blocking;
use super::sender::{self, EventSender};
use crate::console::effect::{DetailRequest, Generation, HighlightKey, Read};
use crate::console::event::{DetailReply, Event, LoadedRun, Neighbour, RunItems, RunsReply};
use crate::console::item::{Item, SourceIndex, Target};
use crate::console::pages::attempts::{self, AttemptsPage};
use crate::console::pages::comparison::{ArtifactPair, Change, Comparison, NamedChange, NoDiff};
use crate::console::pages::map::{self, MapPage};
use crate::console::pages::transcript::TranscriptRenderer;
use crate::console::pages::{overview, timeline};
use crate::console::text::{Line, TextFile};
use crate::console::theme::Tone;
use crate::console::view::View;
use crate::model::text::capitalise;
use crate::model::{Artifact, Batch, Code, Filter, Refusal, Result, Run, Time};
use crate::source::{RunQuery, Source, Sources};

const MAX_RUNS_PER_REQUEST: usize = 500;
/// How many runs a workflow's page lists, and among how many it looks for them.
const LAST_RUNS: usize = 3;
const RUNS_SEARCHED: usize = 50;
/// The largest artifact that is read before its row is selected.
const READ_AHEAD_BYTES: u64 = 16 << 10;

#[derive(Clone)]
pub struct Reader {
    pub sources: Sources,
    pub zone: TimeZone,
    pub events: EventSender,
}

impl Reader {
    /// Sends the result as one or more events.
    pub async fn read(&self, read: Read) {
        match read {
            Read::Runs {
                view,
                source,
                query,
            } => {
                let reply = |result| {
                    let query = query.clone();
                    self.events.send(Event::Runs(RunsReply {
                        view,
                        source,
                        query,
                        result,
                    }));
                };
                reply(self.runs(source, &query, |so_far| reply(Ok(so_far))).await);
            }
            Read::Neighbours { targets } => {
                for (target, me) in targets {
                    if let Some(neighbour) = self.neighbour(target, &me).await {
                        self.events.send(Event::Neighbour(neighbour));
                    }
                }
            }
            Read::Project { view, source } => {
                let items = self.project_items(view, source).await;
                self.events.send(Event::Project {
                    view,
                    source,
                    items,
                });
            }
            Read::LastRuns { source, workflow } => {
                // A failure needs no report, since the source's watcher says when it is down.
                let runs = self.last_runs(source, &workflow).await.unwrap_or_default();
                self.events.send(Event::LastRuns {
                    source,
                    workflow,
                    runs,
                });
            }
            Read::Detail {
                generation,
                target,
                request,
            } => {
                let reader = DetailReader {
                    source: self.sources.0[target.source].as_ref(),
                    target,
                    generation,
                    zone: &self.zone,
                    events: &self.events,
                };
                reader.read(request).await;
            }
        }
    }

    async fn project_items(&self, view: View, index: SourceIndex) -> Result<Vec<Item>> {
        let source = &self.sources.0[index];
        if view == View::Rules {
            let rules = source.rules().await?.into_iter();
            return Ok(rules.map(|rule| Item::rule(index, rule)).collect());
        }
        if view == View::Agents {
            let profiles = source.agent_profiles().await?.into_iter();
            return Ok(profiles
                .map(|profile| Item::agent(index, profile))
                .collect());
        }
        let workflows = source.workflows().await?.into_iter();
        Ok(workflows
            .map(|workflow| Item::workflow(index, workflow))
            .collect())
    }

    async fn last_runs(&self, source: SourceIndex, workflow: &str) -> Result<Vec<Run>> {
        let query = RunQuery {
            filter: Filter::parse(&format!("workflow:{}", Filter::quote(workflow))),
            limit: RUNS_SEARCHED,
            brief: true,
            ..RunQuery::default()
        };
        // The filter also matches longer names.
        let runs = self.sources.0[source].runs(&query).await?.runs.into_iter();
        Ok(runs
            .filter(|run| run.workflow == workflow)
            .take(LAST_RUNS)
            .collect())
    }

    /// Follows the source's pages until it has `query.limit` runs. `show` is given what a search has
    /// found whenever a page comes back short.
    async fn runs(
        &self,
        source: SourceIndex,
        query: &RunQuery,
        show: impl Fn(RunItems),
    ) -> Result<RunItems> {
        let as_items = |runs: Vec<Run>, has_more, is_partial| RunItems {
            items: runs.into_iter().map(|run| Item::run(source, run)).collect(),
            has_more,
            is_partial,
        };
        let mut runs = Vec::new();
        let mut page_query = query.clone();
        loop {
            page_query.limit = MAX_RUNS_PER_REQUEST.min(query.limit - runs.len());
            let page = self.sources.0[source].runs(&page_query).await?;
            let is_short = page.runs.len() < page_query.limit;
            runs.extend(page.runs);
            let has_more = page.next.is_some();
            let is_stuck = page.next == page_query.after;
            if !has_more || is_stuck || runs.len() >= query.limit {
                return Ok(as_items(runs, has_more, false));
            }
            if is_short && !query.filter.is_empty() {
                show(as_items(runs.clone(), true, true));
            }
            page_query.after = page.next;
        }
    }

    /// Reads what the detail pane would first show of a row. An outside engine is spared the extra
    /// requests, and a failure is left for when the row is selected.
    async fn neighbour(&self, target: Target, me: &str) -> Option<Neighbour> {
        let source = self.sources.0[target.source].as_ref();
        source.native()?;
        let (events, mut heard) = sender::channel();
        let reader = DetailReader {
            source,
            target,
            generation: 0,
            zone: &self.zone,
            events: &events,
        };
        let loaded = reader.load_run(me).await.ok()?;
        reader.read(DetailRequest::Timeline).await;
        let first_artifact = loaded.gate.as_ref().and_then(|gate| gate.artifacts.first());
        if let Some(artifact) =
            first_artifact.filter(|artifact| artifact.size <= Some(READ_AHEAD_BYTES))
        {
            reader.open_artifact(artifact).await;
        }
        let mut replies = vec![DetailReply::Overview(Ok(loaded.into()))];
        while let Ok(Event::Detail(_, reply)) = heard.try_recv() {
            replies.push(reply);
        }
        Some(Neighbour {
            target: reader.target,
            replies,
        })
    }
}

/// Reads about the row that the detail pane shows.
struct DetailReader<'a> {
    source: &'a dyn Source,
    target: Target,
    generation: Generation,
    zone: &'a TimeZone,
    events: &'a EventSender,
}

impl DetailReader<'_> {
    async fn read(&self, request: DetailRequest) {
        match request {
            DetailRequest::Overview { me } => {
                let loaded = self.load_run(&me).await;
                self.reply(DetailReply::Overview(loaded.map(Box::new)));
            }
            DetailRequest::Timeline => {
                let lines = self.timeline().await.unwrap_or_else(error_lines);
                self.reply(DetailReply::Timeline(lines));
            }
            DetailRequest::Map => {
                let page = match self.source.map(&self.target.run).await {
                    Ok(steps) => map::of_run(&steps, Time::now(), self.zone),
                    Err(refusal) => MapPage {
                        lines: error_lines(refusal),
                        ..MapPage::default()
                    },
                };
                self.reply(DetailReply::Map(page));
            }
            DetailRequest::Attempts { step } => {
                let page = match self.attempts(step.as_deref()).await {
                    Ok(page) => page,
                    Err(refusal) => AttemptsPage {
                        lines: error_lines(refusal),
                        ..AttemptsPage::default()
                    },
                };
                self.reply(DetailReply::Attempts(page));
            }
            DetailRequest::Transcript(renderer) => {
                let mut renderer = renderer.lock().await;
                self.follow_transcript(&mut renderer).await;
            }
            DetailRequest::Artifact(artifact) => self.open_artifact(&artifact).await,
            DetailRequest::Highlight { key, file, blocks } => {
                for block in blocks {
                    self.highlight(key.clone(), file.clone(), block).await;
                }
            }
        }
    }

    fn reply(&self, reply: DetailReply) {
        self.events.send(Event::Detail(self.generation, reply));
    }

    async fn load_run(&self, me: &str) -> Result<LoadedRun> {
        let run = self.source.run(&self.target.run).await?;
        let gate = match (&self.target.gate, run.gate.as_deref()) {
            // A request is nothing but its gate, so that is shown even once it has been decided.
            (None, None) if run.project.is_some() => match run.decisions.last() {
                Some(decided) => Some(self.source.gate(&decided.gate_id).await?),
                None => None,
            },
            (None, pending) => pending.cloned(),
            (Some(wanted), Some(pending)) if pending.gate_id == *wanted => Some(pending.clone()),
            // The run has moved past the gate that is wanted.
            (Some(wanted), _) => Some(self.source.gate(wanted).await?),
        };
        let change = match &gate {
            Some(gate) => artifacts::change_of_request(self.source, gate).await?,
            None => None,
        };
        let overview = overview::body(&run, gate.as_ref(), change.as_deref(), me, self.zone);
        Ok(LoadedRun {
            run,
            gate,
            change,
            overview,
        })
    }

    async fn timeline(&self) -> Result<Vec<Line>> {
        let run = self.source.brief_run(&self.target.run).await?;
        let first = run.trace_count.saturating_sub(timeline::ENTRIES as u64);
        let mut entries = Vec::new();
        // The run may have added entries since it was counted, so read on, within a limit.
        while entries.len() < 2 * timeline::ENTRIES {
            let from = first + entries.len() as u64;
            let page = self
                .source
                .trace(&self.target.run, from, timeline::ENTRIES)
                .await?;
            if page.is_empty() {
                break;
            }
            entries.extend(page);
            timeline::drop_early_values(&mut entries);
        }
        Ok(timeline::timeline(&run, &entries, Time::now(), self.zone))
    }

    /// Replies with each batch of text as it comes, until the transcript ends or fails.
    async fn follow_transcript(&self, renderer: &mut TranscriptRenderer) {
        let (sender, mut batches) = mpsc::channel(4);
        let stream = self
            .source
            .transcript(&self.target.run, renderer.last_seq, true, sender);
        let render = async {
            while let Some(batch) = batches.recv().await {
                self.reply(DetailReply::Transcript(renderer.push(batch)));
            }
        };
        let (streamed, ()) = tokio::join!(stream, render);
        if let Err(refusal) = streamed {
            let mut update = renderer.push(Batch::default());
            update.tail.extend(error_lines(refusal));
            self.reply(DetailReply::Transcript(update));
        }
    }

    async fn open_artifact(&self, artifact: &Artifact) {
        let reply = |opened| {
            let reference = artifact.reference.clone();
            self.reply(DetailReply::Artifact { reference, opened });
        };
        let show = |opened| reply(Ok(opened));
        if let Err(refusal) = artifacts::open_in_stages(self.source, artifact, show).await {
            reply(Err(refusal));
        }
    }

    async fn highlight(&self, key: HighlightKey, file: Arc<TextFile>, block: usize) {
        let highlighted = run_blocking(move || Ok(file.highlight(block))).await;
        let lines = highlighted.unwrap_or_default();
        self.reply(DetailReply::Highlighted { key, block, lines });
    }

    async fn attempts(&self, step: Option<&str>) -> Result<AttemptsPage> {
        let run = &self.target.run;
        let attempts = self.source.attempts(run).await?;
        let mut comparison = None;
        if let Some(pair) = Comparison::with_previous(&attempts, run, step) {
            let mut changes = Vec::new();
            for artifact in pair.artifacts() {
                let change = self.artifact_change(&artifact).await;
                changes.push(NamedChange {
                    name: artifact.name,
                    change,
                });
            }
            comparison = Some(pair.lines(changes));
        }
        Ok(attempts::page(&attempts, run, comparison))
    }

    async fn artifact_change(&self, artifact: &ArtifactPair<'_>) -> Change {
        match (artifact.old, artifact.new) {
            (None, _) => Change::Added,
            (_, None) => Change::Removed,
            (Some(old), Some(new)) => match artifacts::compare(self.source, old, new).await {
                Ok(change) => change,
                Err(refusal) => Change::NoDiff(NoDiff::Unreadable(refusal)),
            },
        }
    }
}

fn error_lines(refusal: Refusal) -> Vec<Line> {
    // A source that has no such feature is not at fault.
    let tone = if refusal.code == Code::NotOffered {
        Tone::Muted
    } else {
        Tone::Bad
    };
    vec![Line::new(capitalise(&refusal.message), tone)]
}
