//! The commands for reading the detail: scrolling, searching, and taking it elsewhere.

use std::sync::Arc;

use ratatui::layout::Size;
use regex::RegexBuilder;

use super::{App, Focus, Prompt, Tab};
use crate::console::event::{Effect, Export, OnTerminal};
use crate::console::layout::Layout;
use crate::console::text::{Document, Plain, Viewport};
use crate::console::theme::Tone;
use crate::model::text;

/// Terminals drop a larger OSC 52 message without a word.
const COPY_BYTES: usize = 512 << 10;
const ACROSS: usize = 8;

impl App {
    pub(super) fn viewport(&mut self) -> &mut Viewport {
        &mut self.detail.viewports[self.detail.tab as usize]
    }

    fn with_viewport<T>(&mut self, change: impl FnOnce(&mut Viewport, &Document, Size) -> T) -> T {
        let mut viewport = self.viewport().clone();
        let result = change(
            &mut viewport,
            &self.document(self.detail.tab),
            Layout::of(self).page().as_size(),
        );
        *self.viewport() = viewport;
        result
    }

    /// A stream is followed again once the reader is back at its end.
    pub(super) fn scroll(&mut self, rows: isize) {
        let streams = matches!(self.detail.tab, Tab::Transcript | Tab::Timeline);
        self.with_viewport(|viewport, document, size| {
            viewport.scroll(document, size, rows);
            viewport.follow = streams && viewport.at_end(document, size);
        });
    }

    pub(super) fn hold_still(&mut self) {
        self.with_viewport(|viewport, document, size| viewport.scroll(document, size, 0));
    }

    pub(super) fn scroll_across(&mut self, right: bool) {
        let viewport = self.viewport();
        viewport.left = if right && viewport.no_wrap {
            viewport.left + ACROSS
        } else {
            viewport.left.saturating_sub(ACROSS)
        };
    }

    pub(super) fn search(&mut self, text: &str) {
        self.detail.search = RegexBuilder::new(&regex::escape(text))
            .case_insensitive(true)
            .build()
            .ok()
            .filter(|_| !text.is_empty());
        self.hold_still();
        self.find(false);
    }

    pub(super) fn find(&mut self, backward: bool) {
        let Some(pattern) = self.detail.search.clone() else {
            return;
        };
        if !self.with_viewport(|viewport, document, size| {
            viewport.find(document, size, &pattern, backward)
        }) {
            self.say("No match.", Tone::Warn);
        }
    }

    pub(super) fn turn_artifact(&mut self, forward: bool) {
        let count = self.detail.artifacts().len().max(1);
        if std::mem::replace(&mut self.detail.tab, Tab::Artifacts) == Tab::Artifacts {
            self.detail.artifact.at =
                (self.detail.artifact.at + if forward { 1 } else { count - 1 }) % count;
        }
    }

    pub(super) fn turn_file(&mut self, forward: bool) {
        let diff = self
            .detail
            .text_on_screen()
            .filter(|plain| plain.files.is_some());
        let (Tab::Artifacts, Some(opened), Some(diff)) =
            (self.detail.tab, self.detail.opened(), diff)
        else {
            return self.say(
                "That moves between the files of a diff, under Artifacts.",
                Tone::Muted,
            );
        };
        let starts: Vec<_> = diff
            .file_starts()
            .map(|start| opened.summary.len() + start)
            .collect();
        self.with_viewport(|viewport, document, size| {
            let here = viewport.line(document, size);
            let next = if forward {
                starts.iter().find(|start| **start > here)
            } else {
                starts.iter().rfind(|start| **start < here)
            };
            viewport.go_to(next.copied().unwrap_or(if forward { here } else { 0 }));
        });
    }

    pub(super) fn copy(&mut self) {
        let Some(target) = &self.detail.target else {
            return;
        };
        let is_altered = self.detail.tab == Tab::Artifacts
            && self.detail.opened().is_some_and(|opened| opened.lossy);
        let (what, copied) = match (self.focus, self.plain()) {
            (Focus::List, _) => {
                let id = target.gate.as_ref().map_or(&target.run.0, |gate| &gate.0);
                (id.clone(), id.clone())
            }
            (Focus::Detail, Some(_)) if is_altered => {
                return self.say(
                    "A copy would lose the bytes that are not valid text; save it instead.",
                    Tone::Warn,
                );
            }
            (Focus::Detail, Some(plain)) if plain.text.len() <= COPY_BYTES => {
                (text::size(plain.text.len() as u64), plain.text.clone())
            }
            (Focus::Detail, _) => {
                return self.say(
                    "Only text of up to 512 KiB can be copied; save it instead.",
                    Tone::Warn,
                );
            }
        };
        self.say(
            format!("Sent {what} to the terminal's clipboard."),
            Tone::Good,
        );
        self.effects
            .push(Effect::Terminal(OnTerminal::Copy(copied)));
    }

    pub(super) fn page(&mut self) {
        let Some(mut plain) = self.plain() else {
            return self.say("There is no text to page here.", Tone::Muted);
        };
        let is_formatted = self.detail.tab == Tab::Artifacts && self.detail.shows_formatted();
        if is_formatted {
            plain = Arc::new(Plain::written("", text::readable(&plain.text).into_owned()));
        }
        self.effects.push(Effect::Terminal(OnTerminal::Page(plain)));
    }

    pub(super) fn ask_where_to_save(&mut self) {
        let name = match (self.detail.current_artifact(), self.detail.tab) {
            // Only its last part: an artifact's name must not choose a folder.
            (Some(artifact), Tab::Artifacts) => artifact
                .name
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .replace(text::is_unsafe, "_"),
            (_, tab) => format!("{}.txt", tab.name().to_lowercase()),
        };
        if self.detail.shown.is_some() {
            self.open_prompt(Prompt::SaveAs, name);
        }
    }

    pub(super) fn save(&mut self, path: &str) {
        let export = match (
            &self.detail.target,
            self.detail.current_artifact(),
            self.detail.tab,
        ) {
            (Some(target), Some(artifact), Tab::Artifacts) => {
                Export::Artifact(target.source, artifact.reference.clone())
            }
            (_, _, tab) => Export::Text(self.document(tab).text()),
        };
        self.effects.push(Effect::Save(path.into(), export));
    }

    /// The whole text of the tab: for an artifact, as it was written.
    fn plain(&self) -> Option<Arc<Plain>> {
        match self.detail.tab {
            Tab::Artifacts => self
                .detail
                .opened()
                .filter(|opened| !opened.partial)?
                .written
                .clone(),
            tab => self
                .detail
                .shown
                .as_ref()
                .map(|_| Arc::new(Plain::written("", self.document(tab).text()))),
        }
    }
}
