//! Files what was read for the detail pane.

use crate::console::effect::Generation;
use crate::console::event::DetailReply;
use crate::console::layout::Layout;
use crate::console::pages::artifact::OpenedArtifact;
use crate::console::pages::map::MapPage;
use crate::console::state::{App, Highlights};
use crate::console::view::Tab;
use crate::model::Result;

impl App {
    pub(super) fn on_detail_reply(&mut self, generation: Generation, reply: DetailReply) {
        // The cursor has moved to another row since this was asked for.
        if generation != self.detail.generation {
            return;
        }
        match reply {
            DetailReply::Overview(Ok(loaded)) => {
                self.detail.set_loaded(loaded, self.now);
                self.mark_stale_subjects();
                self.run_deferred_command();
            }
            DetailReply::Overview(Err(refusal)) => {
                self.detail.error = Some(refusal);
                self.deferred_command = None;
                self.mark_stale_subjects();
            }
            DetailReply::Timeline(lines) => self.detail.timeline = lines,
            DetailReply::Map(map) => self.on_map(map),
            DetailReply::Attempts(attempts) => {
                self.detail.attempts = Some(attempts);
                self.run_deferred_command();
            }
            DetailReply::Transcript(update) => self.detail.update_transcript(update),
            DetailReply::Artifact { reference, opened } => self.on_artifact(&reference, opened),
            DetailReply::Highlighted { key, block, lines } => {
                let highlights = &mut self.detail.artifact.highlights;
                if highlights.key == Some(key) {
                    highlights.add(block, lines);
                }
            }
        }
    }

    /// The map follows the run from step to step, until the user scrolls it.
    fn on_map(&mut self, map: MapPage) {
        let rows = usize::from(Layout::of(self).detail_text().height);
        let top = map.focus.saturating_sub(rows * 2 / 3);
        let viewport = self.detail.viewport(Tab::Map);
        if !viewport.follow && viewport.wanted_line() == self.detail.map_top {
            self.detail.viewport_mut(Tab::Map).go_to(top);
            self.detail.map_top = top;
        }
        self.detail.map = map;
    }

    fn on_artifact(&mut self, reference: &str, opened: Result<OpenedArtifact>) {
        // The user has moved on to another artifact of the same gate.
        if self.detail.artifact.reference.as_deref() != Some(reference) {
            return;
        }
        if opened.as_ref().is_ok_and(|opened| opened.starts_unwrapped) {
            self.detail.viewport_mut(Tab::Artifacts).no_wrap = true;
        }
        self.detail.artifact.opened = Some(opened);
        self.detail.artifact.highlights = Highlights::default();
    }

    fn run_deferred_command(&mut self) {
        if let Some(command) = self.deferred_command.take() {
            self.run_command(command);
        }
    }
}
