//! Taking what is in the detail pane elsewhere: to the clipboard, a pager or a file.

use std::sync::Arc;

use crate::console::effect::{Effect, Export, Task, TerminalEffect};
use crate::console::item::{RowId, Target};
use crate::console::state::{App, Prompt};
use crate::console::text::TextFile;
use crate::console::theme::Tone;
use crate::console::view::{Focus, Tab};
use crate::model::{Artifact, text};

/// Terminals silently drop a larger clipboard message (OSC 52).
const MAX_COPY_BYTES: usize = 512 << 10;

impl App {
    /// Copies the selected row's id from the list, and the tab's text from the detail pane.
    pub(super) fn copy(&mut self) {
        let Some(row) = &self.detail.row else {
            return;
        };
        if self.focus == Focus::Detail {
            self.copy_tab();
            return;
        }
        let id = match row {
            RowId::Run(Target {
                gate: Some(gate), ..
            }) => gate.to_string(),
            RowId::Run(target) => target.run.to_string(),
            RowId::Workflow { name, .. } | RowId::Agent { name, .. } => name.clone(),
            RowId::Rule { id, .. } => id.clone(),
        };
        self.send_to_clipboard(id.clone(), &id);
    }

    fn copy_tab(&mut self) {
        let opened = self.detail.opened_artifact();
        let is_lossy = self.detail.tab == Tab::Artifacts && opened.is_some_and(|it| it.lossy);
        let why_not = match self.whole_tab() {
            Some(_) if is_lossy => {
                "A copy would lose the bytes that are not valid text; save it instead."
            }
            Some(file) if file.text.len() <= MAX_COPY_BYTES => {
                let size = text::size(file.text.len() as u64);
                self.send_to_clipboard(file.text.clone(), &size);
                return;
            }
            _ => "Only text of up to 512 KiB can be copied; save it instead.",
        };
        self.show_message(why_not, Tone::Warn);
    }

    /// The terminal gives no receipt, so the message says "sent" and not "copied".
    fn send_to_clipboard(&mut self, text: String, description: &str) {
        let message = format!("Sent {description} to the terminal's clipboard.");
        self.show_message(message, Tone::Good);
        self.ask_terminal(TerminalEffect::Copy(text));
    }

    pub(super) fn open_pager(&mut self) {
        let Some(mut file) = self.whole_tab() else {
            self.show_message("There is no text to page here.", Tone::Muted);
            return;
        };
        if self.detail.tab == Tab::Artifacts && self.detail.shows_formatted() {
            let readable = text::readable(&file.text).into_owned();
            file = Arc::new(TextFile::verbatim("", readable));
        }
        self.ask_terminal(TerminalEffect::Page(file));
    }

    pub(super) fn ask_where_to_save(&mut self) {
        if !self.detail.has_text() {
            return;
        }
        let suggestion = match self.artifact_on_screen() {
            Some(artifact) => {
                // An artifact's name must not choose the folder.
                let file_name = artifact.name.rsplit('/').next().unwrap_or_default();
                file_name.replace(text::is_unsafe, "_")
            }
            None => format!("{}.txt", self.detail.tab.name().to_lowercase()),
        };
        self.open_prompt(Prompt::SaveAs, suggestion);
    }

    pub(super) fn save_to(&mut self, path: &str) {
        let export = match (&self.detail.target, self.artifact_on_screen()) {
            (Some(target), Some(artifact)) => Export::Artifact {
                source: target.source,
                reference: artifact.reference.clone(),
            },
            _ => Export::Text(self.document(self.detail.tab).text()),
        };
        let path = path.to_owned();
        self.effects
            .push(Effect::Task(Task::SaveFile { path, export }));
    }

    fn artifact_on_screen(&self) -> Option<&Artifact> {
        if self.detail.tab != Tab::Artifacts {
            return None;
        }
        self.detail.current_artifact()
    }

    /// All the text of the chosen tab, once it has loaded. An artifact is given as it was written.
    fn whole_tab(&self) -> Option<Arc<TextFile>> {
        if self.detail.tab == Tab::Artifacts {
            let opened = self.detail.opened_artifact()?;
            return if opened.partial {
                None
            } else {
                opened.verbatim.clone()
            };
        }
        if !self.detail.has_text() {
            return None;
        }
        let text = self.document(self.detail.tab).text();
        Some(Arc::new(TextFile::verbatim("", text)))
    }
}
