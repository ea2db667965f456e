//! Puts together the text of each tab from what the detail pane has loaded.

use super::app::App;
use super::detail::Detail;
use crate::console::event::LoadedRun;
use crate::console::item::{Row, WorkflowRow};
use crate::console::pages::{overview, project, refusal_lines};
use crate::console::text::{Document, Line};
use crate::console::theme::Tone;
use crate::console::view::Tab;

/// From this height there is room for blank lines, and perhaps for more panes.
const TALL_SCREEN: u16 = 30;
/// On a short screen, blank lines are left out of this much of the overview, so that what the gate
/// asks shows without scrolling.
const COMPACTED_LINES: usize = 24;

impl App {
    pub fn is_tall(&self) -> bool {
        self.size.height >= TALL_SCREEN
    }

    /// It borrows most of its lines, so it is cheap to make for every frame.
    pub fn document(&self, tab: Tab) -> Document<'_> {
        let detail = &self.detail;
        let mut document = Document::default();
        match self.list().selected().map(|item| &item.row) {
            Some(Row::Workflow(workflow)) => return self.workflow_page(workflow),
            Some(Row::Agent(profile)) => return document.with(project::agent(profile)),
            Some(Row::Rule(rule)) => {
                return document.with(project::rule(rule, self.now, &self.zone));
            }
            _ => {}
        }
        if let Some(refusal) = &detail.error
            && (tab == Tab::Overview || detail.loaded.is_none())
        {
            document = document.with(refusal_lines(refusal));
        }
        let Some(loaded) = &detail.loaded else {
            return document;
        };
        match tab {
            Tab::Overview => self.add_overview(document, loaded),
            Tab::Artifacts => artifact(detail),
            Tab::Transcript => transcript(detail),
            Tab::Map => document.with(&detail.map.lines),
            Tab::Timeline => document.with(&detail.timeline),
            Tab::Attempts => match &detail.attempts {
                Some(attempts) => document.with(&attempts.lines),
                None => document,
            },
        }
    }

    fn workflow_page(&self, workflow: &WorkflowRow) -> Document<'_> {
        let mut top =
            project::workflow(&workflow.info, &self.detail.last_runs, self.now, &self.zone);
        if !self.is_tall() {
            top.retain(|line| !line.is_empty());
        }
        // The text above wraps, but the map's rows must not.
        let cut = workflow
            .map
            .iter()
            .map(|row| row.clone().truncate(self.detail.columns));
        Document::default().with(top).with(cut.collect::<Vec<_>>())
    }

    fn add_overview<'a>(&self, document: Document<'a>, loaded: &'a LoadedRun) -> Document<'a> {
        let mut top = overview::head(&loaded.run, loaded.gate.as_ref(), self.now, &self.zone);
        if self.is_tall() {
            return document.with(top).with(&loaded.overview);
        }
        let count = loaded.overview.len().min(COMPACTED_LINES);
        let (compacted, rest) = loaded.overview.split_at(count);
        top.extend(compacted.iter().filter(|line| !line.is_empty()).cloned());
        document.with(top).with(rest)
    }
}

fn transcript(detail: &Detail) -> Document<'_> {
    let transcript = &detail.transcript;
    if transcript.finished.is_empty() && transcript.tail.is_empty() {
        return placeholder("No agent has said anything in this run.");
    }
    Document::default()
        .with(&transcript.finished)
        .with(&transcript.tail)
}

fn artifact(detail: &Detail) -> Document<'_> {
    if detail.artifacts().is_empty() {
        return placeholder("There are no artifacts here.");
    }
    let opened = match &detail.artifact.opened {
        None => return Document::default(),
        Some(Err(refusal)) => return Document::default().with(refusal_lines(refusal)),
        Some(Ok(opened)) => opened,
    };
    let document = Document::default().with(&opened.summary);
    match detail.artifact_text() {
        Some(file) => document.with_file(file, &detail.artifact.highlights.blocks),
        None => document.with(opened.rendered.as_deref().unwrap_or_default()),
    }
}

fn placeholder(text: &str) -> Document<'static> {
    Document::default().with(vec![Line::new(text, Tone::Muted)])
}
