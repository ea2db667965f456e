//! Asks for whatever is on screen and not yet loaded. This runs after every event, so other code
//! gets something read again just by removing it from a `requested` set.

use ratatui::layout::{Rect, Size};

use crate::console::effect::{DetailRequest, Effect, HighlightKey, Read};
use crate::console::layout::{self, Layout};
use crate::console::state::{App, ArtifactViewer, Detail, Highlights};
use crate::console::text::{HIGHLIGHT_BLOCK, Viewport};
use crate::console::view::{Tab, View};
use crate::source::RunQuery;

impl App {
    pub(super) fn fetch_what_is_on_screen(&mut self) {
        // The header always shows how many runs need attention.
        self.fetch_runs(View::Attention);
        if self.view == View::Runs {
            self.fetch_runs(View::Runs);
        }
        self.fetch_detail();
        self.fetch_neighbours();
        self.fetch_last_runs();
    }

    fn fetch_runs(&mut self, view: View) {
        let list = &mut self.lists[view];
        list.grow_if_near_end();
        for (source, state) in self.sources.iter().enumerate() {
            if state.is_ok() && list.requested.insert(source) {
                let query = RunQuery {
                    filter: list.filter.clone(),
                    attention: view == View::Attention,
                    failures: true,
                    limit: list.fetch_limit(),
                    brief: true,
                    grouped: true,
                    in_steps: true,
                    ..RunQuery::default()
                };
                self.effects.push(Effect::Read(Read::Runs {
                    view,
                    source,
                    query,
                }));
            }
        }
    }

    fn fetch_detail(&mut self) {
        let Some(target) = &self.detail.target else {
            return;
        };
        let me = self.user_at(target.source).to_owned();
        self.request_once(Tab::Overview, |_| DetailRequest::Overview { me });
        // What the other tabs need depends on the run and its gate.
        if self.detail.loaded.is_none() {
            return;
        }
        let layout = Layout::of(self);
        for pane in &layout.extra_panes {
            self.fetch_tab(pane.tab, layout::inside(pane.area));
        }
        self.fetch_tab(self.detail.tab, layout.detail_text());
    }

    fn fetch_tab(&mut self, tab: Tab, area: Rect) {
        if area.is_empty() {
            return;
        }
        match tab {
            Tab::Overview => {}
            Tab::Map => self.request_once(tab, |_| DetailRequest::Map),
            Tab::Attempts => self.fetch_attempts(),
            Tab::Timeline => self.request_once(tab, |_| DetailRequest::Timeline),
            Tab::Transcript => {
                // The pane's border shows what the earlier attempts cost.
                if self.detail.run().is_some_and(|run| run.attempt > 1) {
                    self.fetch_attempts();
                }
                self.request_once(tab, |detail| {
                    DetailRequest::Transcript(detail.transcript.renderer.clone())
                });
            }
            Tab::Artifacts => {
                // The artifacts of gates that the run has passed come with its attempts.
                if self.detail.gate().is_none() {
                    self.fetch_attempts();
                }
                self.fetch_artifact(area.as_size());
            }
        }
    }

    pub(super) fn fetch_attempts(&mut self) {
        self.request_once(Tab::Attempts, |detail| DetailRequest::Attempts {
            step: detail.gate().map(|gate| gate.step.clone()),
        });
    }

    fn fetch_artifact(&mut self, size: Size) {
        let Some(artifact) = self.detail.current_artifact() else {
            return;
        };
        let reference = artifact.reference.clone();
        if self.detail.artifact.reference.as_ref() == Some(&reference) {
            self.fetch_highlights(reference, size);
            return;
        }
        self.request(DetailRequest::Artifact(artifact.clone()));
        self.detail.artifact = ArtifactViewer {
            index: self.detail.artifact.index,
            reference: Some(reference),
            ..ArtifactViewer::default()
        };
        *self.detail.viewport_mut(Tab::Artifacts) = Viewport::default();
    }

    /// Asks for the syntax colours of the blocks of lines that are in view.
    fn fetch_highlights(&mut self, reference: String, size: Size) {
        let Some(opened) = self.detail.opened_artifact() else {
            return;
        };
        let Some(file) = self.detail.artifact_text().cloned() else {
            return;
        };
        let needs_colours = !opened.partial && !file.is_diff();
        let lines_above = opened.summary.len();
        let key = HighlightKey {
            reference,
            formatted: self.detail.shows_formatted(),
        };
        if self.detail.artifact.highlights.key.as_ref() != Some(&key) {
            self.detail.artifact.highlights = Highlights {
                key: Some(key.clone()),
                ..Highlights::default()
            };
        }
        if !needs_colours {
            return;
        }

        let viewport = self.detail.viewport(Tab::Artifacts);
        let top_line = viewport.top_line(&self.document(Tab::Artifacts), size);
        let first_line = top_line.saturating_sub(lines_above);
        let last_line = first_line + usize::from(size.height);
        let highlights = &mut self.detail.artifact.highlights;
        let blocks: Vec<_> = (first_line / HIGHLIGHT_BLOCK..=last_line / HIGHLIGHT_BLOCK)
            .filter(|block| !highlights.blocks.contains_key(block))
            .collect();
        let is_requested = |block| highlights.requested_blocks.contains(block);
        if !blocks.iter().all(is_requested) {
            highlights.requested_blocks.clone_from(&blocks);
            self.request(DetailRequest::Highlight { key, file, blocks });
        }
    }

    fn request_once(&mut self, tab: Tab, make_request: impl FnOnce(&Detail) -> DetailRequest) {
        if self.detail.requested.insert(tab) {
            self.request(make_request(&self.detail));
        }
    }

    fn request(&mut self, request: DetailRequest) {
        let Some(mut target) = self.detail.target.clone() else {
            return;
        };
        // While a dialog is open, keep reading its gate even if the run has moved on to another.
        // That is how the dialog learns what became of it.
        if let Some(dialog) = self.dialog()
            && let Some(subject) = dialog.single_subject()
            && subject.target.gate.is_some()
        {
            target.gate.clone_from(&subject.target.gate);
        }
        self.effects.push(Effect::Read(Read::Detail {
            generation: self.detail.generation,
            target,
            request,
        }));
    }
}
