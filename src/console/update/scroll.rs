//! Moving about inside the detail pane: scrolling, searching, and choosing an artifact.

use ratatui::layout::Size;
use regex::RegexBuilder;

use crate::console::layout::Layout;
use crate::console::state::App;
use crate::console::text::{Direction, Document, Viewport};
use crate::console::theme::Tone;
use crate::console::view::Tab;

const SIDEWAYS_COLUMNS: usize = 8;

impl App {
    /// The viewport of the chosen tab.
    pub(super) fn viewport_mut(&mut self) -> &mut Viewport {
        self.detail.viewport_mut(self.detail.tab)
    }

    /// Works on a copy of the viewport, because the document borrows the rest of the state.
    fn with_viewport<T>(&mut self, change: impl FnOnce(&mut Viewport, &Document, Size) -> T) -> T {
        let mut viewport = self.viewport_mut().clone();
        let size = Layout::of(self).detail_text().as_size();
        let result = change(&mut viewport, &self.document(self.detail.tab), size);
        *self.viewport_mut() = viewport;
        result
    }

    /// A tab that streams is followed again once the reader scrolls back to its end.
    pub(super) fn scroll_detail(&mut self, rows: isize) {
        let is_stream = self.detail.tab.is_stream();
        self.with_viewport(|viewport, document, size| {
            viewport.scroll(document, size, rows);
            viewport.follow = is_stream && viewport.at_end(document, size);
        });
    }

    pub(super) fn scroll_sideways(&mut self, direction: Direction) {
        let viewport = self.viewport_mut();
        if direction == Direction::Forward && viewport.no_wrap {
            viewport.left += SIDEWAYS_COLUMNS;
        } else {
            viewport.left = viewport.left.saturating_sub(SIDEWAYS_COLUMNS);
        }
    }

    pub(super) fn toggle_wrap(&mut self) {
        let viewport = self.viewport_mut();
        viewport.no_wrap = !viewport.no_wrap;
    }

    pub(super) fn toggle_follow(&mut self) {
        if self.viewport_mut().follow {
            self.stop_following();
        } else {
            self.viewport_mut().follow = true;
        }
    }

    /// Holds the text where it is now.
    fn stop_following(&mut self) {
        self.with_viewport(|viewport, document, size| viewport.scroll(document, size, 0));
    }

    pub(super) fn toggle_verbatim(&mut self) {
        self.detail.artifact.verbatim = !self.detail.artifact.verbatim;
        self.viewport_mut().go_to(0);
    }

    /// Empty text ends the search.
    pub(super) fn start_search(&mut self, text: &str) {
        self.detail.search = if text.is_empty() {
            None
        } else {
            RegexBuilder::new(&regex::escape(text))
                .case_insensitive(true)
                .build()
                .ok()
        };
        self.stop_following();
        self.go_to_match(Direction::Forward);
    }

    pub(super) fn go_to_match(&mut self, direction: Direction) {
        let Some(pattern) = self.detail.search.clone() else {
            return;
        };
        let found = self.with_viewport(|viewport, document, size| {
            viewport.go_to_match(document, size, &pattern, direction)
        });
        if !found {
            self.show_message("No match.", Tone::Warn);
        }
    }

    /// From another tab, this only goes to the Artifacts tab.
    pub(super) fn switch_artifact(&mut self, direction: Direction) {
        if self.detail.tab != Tab::Artifacts {
            self.detail.tab = Tab::Artifacts;
            return;
        }
        let count = self.detail.artifacts().len().max(1);
        let index = &mut self.detail.artifact.index;
        *index = match direction {
            Direction::Forward => (*index + 1) % count,
            Direction::Backward => (*index + count - 1) % count,
        };
    }

    pub(super) fn go_to_file_in_diff(&mut self, direction: Direction) {
        let Some(starts) = self.file_starts_in_diff() else {
            let advice = "That moves between the files of a diff, under Artifacts.";
            self.show_message(advice, Tone::Muted);
            return;
        };
        self.with_viewport(|viewport, document, size| {
            let here = viewport.top_line(document, size);
            let mut starts = starts.into_iter();
            let line = match direction {
                Direction::Forward => starts.find(|start| *start > here).unwrap_or(here),
                Direction::Backward => starts.rfind(|start| *start < here).unwrap_or(0),
            };
            viewport.go_to(line);
        });
    }

    /// The line of the document at which each file starts, or `None` if no diff is on screen.
    fn file_starts_in_diff(&self) -> Option<Vec<usize>> {
        let file = self.detail.artifact_text()?;
        if self.detail.tab != Tab::Artifacts || !file.is_diff() {
            return None;
        }
        let lines_above = self.detail.opened_artifact()?.summary.len();
        Some(
            file.diff_file_starts()
                .map(|start| lines_above + start)
                .collect(),
        )
    }
}
