//! What the detail pane holds, and asks for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use regex::Regex;

use super::App;
use crate::console::event::{Effect, Question, Read, Reply, Shown, Target, Ticket};
use crate::console::layout::{self, Layout};
use crate::console::pages::artifact::Opened;
use crate::console::pages::attempts::Chain;
use crate::console::pages::transcript::Feed;
use crate::console::pages::{overview, sentence};
use crate::console::text::{Document, HIGHLIGHT_BLOCK, Line, Plain, Viewport};
use crate::console::theme::Tone;
use crate::model::{Artifact, Gate, GateId, Refusal, Result, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Tab {
    #[default]
    Overview,
    Artifacts,
    Transcript,
    Timeline,
    Attempts,
}

impl Tab {
    pub const ALL: [Self; 5] = [
        Self::Overview,
        Self::Artifacts,
        Self::Transcript,
        Self::Timeline,
        Self::Attempts,
    ];

    pub fn name(self) -> &'static str {
        [
            "Overview",
            "Artifacts",
            "Transcript",
            "Timeline",
            "Attempts",
        ][self as usize]
    }
}

#[derive(Default)]
pub struct Detail {
    pub target: Option<Target>,
    pub ticket: Ticket,
    pub tab: Tab,
    pub shown: Option<Box<Shown>>,
    pub error: Option<Refusal>,
    pub viewports: [Viewport; 5],
    pub search: Option<Regex>,
    pub artifact: Viewer,
    pub chain: Option<Chain>,
    /// The tabs whose content is up to date or on its way.
    pub asked: HashSet<Tab>,
    /// When one gate or revision last took the place of another, with the cursor standing still.
    pub swapped_at: Option<Time>,
    last_gate: Option<(GateId, String)>,
    timeline: Vec<Line>,
    transcript: Vec<Line>,
    transcript_tail: Vec<Line>,
    feed: Arc<tokio::sync::Mutex<Feed>>,
}

#[derive(Default)]
pub struct Viewer {
    /// Which of the gate's artifacts.
    pub at: usize,
    pub opened: Option<Result<Opened>>,
    pub as_written: bool,
    reference: Option<String>,
    highlights: Highlights,
}

/// The syntax colours of one text, by block of lines.
#[derive(Default)]
struct Highlights {
    /// Names that text, since an artifact has another when it is shown as written.
    subject: String,
    done: HashMap<usize, Vec<Line>>,
    asked: Vec<usize>,
}

impl Detail {
    pub fn show(&mut self, target: Option<Target>) {
        let viewports = Tab::ALL.map(|tab| {
            if matches!(tab, Tab::Transcript | Tab::Timeline) {
                Viewport::following()
            } else {
                Viewport::default()
            }
        });
        *self = Self {
            target,
            ticket: self.ticket + 1,
            tab: self.tab,
            viewports,
            ..Self::default()
        };
    }

    pub fn is_loading(&self) -> bool {
        self.target.is_some() && self.shown.is_none() && self.error.is_none()
    }

    pub fn gate(&self) -> Option<&Gate> {
        self.shown.as_ref()?.gate.as_ref()
    }

    /// The gate's; or for a run with none pending, those of the gates it has passed.
    pub fn artifacts(&self) -> &[Artifact] {
        match (self.gate(), &self.chain) {
            (Some(gate), _) => &gate.artifacts,
            (None, Some(chain)) => &chain.artifacts,
            (None, None) => &[],
        }
    }

    pub fn current_artifact(&self) -> Option<&Artifact> {
        self.artifacts()
            .get(self.artifact.at)
            .or(self.artifacts().first())
    }

    pub fn opened(&self) -> Option<&Opened> {
        self.artifact.opened.as_ref()?.as_ref().ok()
    }

    pub fn shows_formatted(&self) -> bool {
        self.opened().is_some_and(Opened::is_formatted) && !self.artifact.as_written
    }

    /// The artifact's text, unless something else is shown in its place.
    pub fn text_on_screen(&self) -> Option<&Arc<Plain>> {
        let opened = self.opened()?;
        if self.artifact.as_written {
            return opened.written.as_ref();
        }
        opened.plain.as_ref().filter(|_| opened.rendered.is_none())
    }

    pub fn attempt_count(&self) -> usize {
        let at_least = self
            .shown
            .as_ref()
            .map_or(0, |shown| shown.run.attempt as usize);
        self.chain.as_ref().map_or(at_least, |chain| chain.length)
    }

    /// The tab that goes under the overview when there is room.
    pub fn companion(&self) -> Tab {
        match self.gate() {
            Some(gate) if gate.agent.is_some() => Tab::Transcript,
            Some(gate) if !gate.artifacts.is_empty() => Tab::Artifacts,
            _ => Tab::Timeline,
        }
    }
}

impl App {
    pub fn document(&self, tab: Tab) -> Document<'_> {
        let (detail, document) = (&self.detail, Document::default());
        let note = |text: &str, tone| Document::default().with(vec![Line::new(text, tone)]);
        let trouble = |refusal: &Refusal| {
            vec![
                Line::new(sentence(&refusal.message), Tone::Bad),
                Line::new(&refusal.hint, Tone::Muted),
            ]
        };
        let document = document.with(
            detail
                .error
                .as_ref()
                .filter(|_| tab == Tab::Overview || detail.shown.is_none())
                .map(trouble)
                .unwrap_or_default(),
        );
        let Some(shown) = &detail.shown else {
            return document;
        };
        match tab {
            Tab::Overview => {
                let mut head =
                    overview::head(&shown.run, shown.gate.as_ref(), self.now, &self.zone);
                // On a short screen the first sections close up, so that what is asked shows without scrolling.
                let (close, rest) = shown.overview.split_at(if self.size.height < layout::TALL {
                    shown.overview.len().min(24)
                } else {
                    0
                });
                head.extend(close.iter().filter(|line| !line.is_empty()).cloned());
                document.with(head).with(rest)
            }
            Tab::Timeline => document.with(&detail.timeline),
            Tab::Attempts => {
                document.with(detail.chain.as_ref().map_or(&[][..], |chain| &chain.lines))
            }
            Tab::Transcript
                if detail.transcript.is_empty() && detail.transcript_tail.is_empty() =>
            {
                note("No agent has said anything in this run.", Tone::Muted)
            }
            Tab::Transcript => document
                .with(&detail.transcript)
                .with(&detail.transcript_tail),
            Tab::Artifacts if detail.artifacts().is_empty() => {
                note("There are no artifacts here.", Tone::Muted)
            }
            Tab::Artifacts => match &detail.artifact.opened {
                None => document,
                Some(Err(refusal)) => document.with(trouble(refusal)),
                Some(Ok(opened)) => match detail.text_on_screen() {
                    Some(plain) => document
                        .with(&opened.summary)
                        .with_file(plain, &detail.artifact.highlights.done),
                    None => document
                        .with(&opened.summary)
                        .with(opened.rendered.as_deref().unwrap_or_default()),
                },
            },
        }
    }

    pub(super) fn take_reply(&mut self, reply: Reply) {
        let detail = &mut self.detail;
        match reply {
            Reply::Shown(Ok(shown)) => {
                if let Some(gate) = &shown.gate {
                    let asking = (gate.gate_id.clone(), gate.revision.clone());
                    if detail
                        .last_gate
                        .replace(asking.clone())
                        .is_some_and(|before| before != asking)
                    {
                        detail.swapped_at = Some(self.now);
                    }
                }
                (detail.shown, detail.error) = (Some(shown), None);
                self.check_dialog();
                self.run_awaited();
            }
            Reply::Shown(Err(refusal)) => {
                (detail.error, self.awaited) = (Some(refusal), None);
                self.check_dialog();
            }
            Reply::Timeline(lines) => detail.timeline = lines,
            Reply::Attempts(chain) => {
                detail.chain = Some(chain);
                self.run_awaited();
            }
            Reply::Transcript(mut growth) => {
                if growth.restart {
                    detail.transcript.clear();
                }
                detail.transcript.append(&mut growth.settled);
                detail.transcript_tail = growth.tail;
            }
            Reply::Artifact(reference, opened)
                if detail.artifact.reference.as_ref() == Some(&reference) =>
            {
                detail.viewports[Tab::Artifacts as usize].no_wrap |=
                    opened.as_ref().is_ok_and(|opened| opened.scrolls);
                detail.artifact.opened = Some(opened);
                detail.artifact.highlights = Highlights::default();
            }
            Reply::Highlighted(subject, block, lines)
                if detail.artifact.highlights.subject == subject =>
            {
                detail.artifact.highlights.done.insert(block, lines);
            }
            Reply::Artifact(..) | Reply::Highlighted(..) => {}
        }
    }

    fn run_awaited(&mut self) {
        self.awaited
            .take()
            .into_iter()
            .for_each(|command| self.run(command));
    }

    pub(super) fn fetch_what_is_on_screen(&mut self) {
        self.fetch_runs();
        let Some(target) = &self.detail.target else {
            return;
        };
        let me = self.user_at(target.source).to_owned();
        self.ask_once(Tab::Overview, |_| Question::Shown(me));
        let Some(shown) = &self.detail.shown else {
            return;
        };
        let is_rerun = shown.run.attempt > 1;
        let layout = Layout::of(self);
        let panes = layout
            .extras
            .iter()
            .map(|(tab, pane)| (*tab, layout::inside(*pane)))
            .chain([(self.detail.tab, layout.page())]);
        for (tab, area) in panes.filter(|(_, area)| !area.is_empty()) {
            // The chain also holds a finished run's artifacts, and what earlier attempts cost.
            if tab == Tab::Attempts
                || (tab == Tab::Transcript && is_rerun)
                || (tab == Tab::Artifacts && self.detail.gate().is_none())
            {
                self.fetch_attempts();
            }
            match tab {
                Tab::Timeline => self.ask_once(tab, |_| Question::Timeline),
                Tab::Transcript => {
                    self.ask_once(tab, |detail| Question::Transcript(detail.feed.clone()))
                }
                Tab::Artifacts => self.fetch_artifact(area.as_size()),
                Tab::Overview | Tab::Attempts => {}
            }
        }
    }

    pub(super) fn fetch_attempts(&mut self) {
        self.ask_once(Tab::Attempts, |detail| {
            Question::Attempts(detail.gate().map(|gate| gate.step.clone()))
        });
    }

    fn fetch_artifact(&mut self, size: ratatui::layout::Size) {
        let Some(artifact) = self.detail.current_artifact().cloned() else {
            return;
        };
        if self.detail.artifact.reference.as_ref() != Some(&artifact.reference) {
            self.detail.artifact = Viewer {
                at: self.detail.artifact.at,
                reference: Some(artifact.reference.clone()),
                ..Viewer::default()
            };
            self.detail.viewports[Tab::Artifacts as usize] = Viewport::default();
            return self.ask(Question::Artifact(artifact));
        }
        self.fetch_highlights(&artifact.reference, size);
    }

    fn fetch_highlights(&mut self, reference: &str, size: ratatui::layout::Size) {
        let (Some(opened), Some(plain)) =
            (self.detail.opened(), self.detail.text_on_screen().cloned())
        else {
            return;
        };
        let is_wanted = !opened.partial && plain.files.is_none();
        let above = opened.summary.len();
        let subject = format!(
            "{reference} {}",
            if self.detail.shows_formatted() {
                "formatted"
            } else {
                "as written"
            }
        );
        if self.detail.artifact.highlights.subject != subject {
            self.detail.artifact.highlights = Highlights {
                subject: subject.clone(),
                ..Highlights::default()
            };
        }
        if !is_wanted {
            return;
        }
        let top = self.detail.viewports[Tab::Artifacts as usize]
            .line(&self.document(Tab::Artifacts), size);
        let first = top.saturating_sub(above);
        let blocks = first / HIGHLIGHT_BLOCK..=(first + usize::from(size.height)) / HIGHLIGHT_BLOCK;
        let highlights = &mut self.detail.artifact.highlights;
        let missing: Vec<_> = blocks
            .filter(|block| !highlights.done.contains_key(block))
            .collect();
        if missing
            .iter()
            .any(|block| !highlights.asked.contains(block))
        {
            highlights.asked.clone_from(&missing);
            self.ask(Question::Highlight(subject, plain, missing));
        }
    }

    fn ask_once(&mut self, tab: Tab, question: impl FnOnce(&Detail) -> Question) {
        if self.detail.asked.insert(tab) {
            self.ask(question(&self.detail));
        }
    }

    fn ask(&mut self, question: Question) {
        let Some(mut target) = self.detail.target.clone() else {
            return;
        };
        // While a dialog is open the detail stays with its gate, to learn that gate's fate.
        target.gate = self
            .dialog()
            .and_then(|dialog| dialog.only()?.target.gate.clone())
            .or(target.gate);
        self.effects.push(Effect::Read(Read::Detail(
            self.detail.ticket,
            target,
            question,
        )));
    }
}
