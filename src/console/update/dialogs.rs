//! A dialog's life up to the moment it is confirmed or closed. `results.rs` takes over from there.

use std::collections::HashMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::console::actions::{ActionSpec, Context};
use crate::console::commands::Command;
use crate::console::dialog::{Dialog, MarkedGate, Stage, Stale};
use crate::console::effect::{Effect, TerminalEffect};
use crate::console::item::Item;
use crate::console::popup;
use crate::console::state::{App, Detail, Draft, DraftKey, List, Overlay};
use crate::console::text::Direction;
use crate::console::theme::Tone;
use crate::console::view::{Tab, View};
use crate::model::{Code, Result};

/// For this long after the gate on screen changes, a key was probably meant for the old one.
const GATE_CHANGE_GUARD_MS: i64 = 700;

const MOST_DRAFTS: usize = 100;

impl App {
    /// Opens the action's dialog, or says in the footer why not.
    pub(super) fn open_dialog(&mut self, action: &'static ActionSpec) {
        let on_marks = self.acts_on_marks(action);
        if self.detail.is_loading() && !self.read_only && !on_marks {
            self.deferred_command = Some(Command::Act(action));
            return;
        }
        if let Err(why) = self.check_available(action) {
            self.show_message(format!("Not now: {why}."), Tone::Warn);
            return;
        }
        self.last_dialog_id += 1;
        let dialog = if on_marks {
            self.dialog_for_marked(action)
        } else {
            self.dialog_for_selected(action)
        };
        if let Some(mut dialog) = dialog {
            self.restore_draft(&mut dialog);
            dialog.next_row = self.list().next_to_cursor().map(Item::id);
            if action.needs_no_confirming() && !dialog.bulk {
                self.submit(&mut dialog);
            }
            self.overlay = Some(Overlay::Dialog(Box::new(dialog)));
        }
    }

    fn dialog_for_marked(&mut self, action: &'static ActionSpec) -> Option<Dialog> {
        let mut marked = Vec::new();
        for gate in self.list().live_gates() {
            if let Some(revision) = self.marks.get(&gate.key()) {
                marked.push(MarkedGate { gate, revision });
            }
        }
        let dialog = Dialog::for_marked(self.last_dialog_id, action, &marked);
        if dialog.subjects.is_empty() {
            let advice = "Only timers are marked. Unmark them, and skip each wait by itself.";
            self.show_message(advice, Tone::Warn);
            return None;
        }
        Some(dialog)
    }

    fn dialog_for_selected(&mut self, action: &'static ActionSpec) -> Option<Dialog> {
        if action.is_approval()
            && let Some(changed_at) = self.detail.gate_changed_at
            && self.now.0 - changed_at.0 < GATE_CHANGE_GUARD_MS
        {
            let advice = "What this run asks has just changed. Look again first.";
            self.show_message(advice, Tone::Warn);
            return None;
        }
        let source = self.detail.target.as_ref()?.source;
        let on_screen = Context {
            run: self.detail.run()?,
            gate: self.detail.gate(),
            me: self.user_at(source),
            change: self.detail.change(),
            now: self.now,
            zone: &self.zone,
        };
        Some(Dialog::for_one(
            self.last_dialog_id,
            action,
            source,
            on_screen,
        ))
    }

    fn restore_draft(&mut self, dialog: &mut Dialog) {
        // If someone has approved another value since, the draft could be mistaken for that value.
        if let Some(key) = draft_key(dialog)
            && let Some(draft) = self.drafts.remove(&key)
            && draft.proposal == dialog.proposal
        {
            dialog.form = draft.form;
        }
    }

    /// Keeps what was typed, for the next time that this action is opened on the same target.
    pub(super) fn close_dialog(&mut self, dialog: Dialog) {
        // While the dialog was open, the overview stayed on the dialog's gate.
        self.detail.requested.remove(&Tab::Overview);
        if dialog.form.edited
            && let Some(key) = draft_key(&dialog)
        {
            let draft = Draft {
                form: dialog.form,
                proposal: dialog.proposal,
                dialog: dialog.id,
            };
            self.drafts.insert(key, draft);
            if self.drafts.len() > MOST_DRAFTS {
                let oldest = self.drafts.values().map(|draft| draft.dialog).min();
                self.drafts.retain(|_, draft| Some(draft.dialog) != oldest);
            }
        }
    }

    pub(super) fn on_dialog_key(&mut self, mut dialog: Box<Dialog>, key: KeyEvent) {
        match (key.code, &dialog.stage) {
            (KeyCode::Esc, Stage::Sending) => {
                self.show_message("It has been sent; the result will show here.", Tone::Muted);
                self.dialogs_in_flight.push(*dialog);
                return;
            }
            (KeyCode::Esc, _) | (KeyCode::Enter, Stage::Finished(_)) => {
                self.close_dialog(*dialog);
                return;
            }
            (KeyCode::PageDown, _) => self.turn_page(&mut dialog, Direction::Forward),
            (KeyCode::PageUp, _) => self.turn_page(&mut dialog, Direction::Backward),
            _ if dialog.can_confirm() => self.on_form_key(&mut dialog, key),
            _ => {}
        }
        self.overlay = Some(Overlay::Dialog(dialog));
    }

    fn turn_page(&self, dialog: &mut Dialog, direction: Direction) {
        let top = popup::dialog(dialog, self.size).top_after_page(direction);
        dialog.scrolled_to = Some(top);
    }

    fn on_form_key(&mut self, dialog: &mut Dialog, key: KeyEvent) {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Enter if !dialog.form.wants_enter() => self.submit(dialog),
            KeyCode::Char('s') if control => self.submit(dialog),
            KeyCode::Char('e') if control => {
                if let Some(file) = dialog.form.editor_file() {
                    self.ask_terminal(TerminalEffect::Edit(file.text, file.extension));
                }
            }
            _ => {
                dialog.scrolled_to = None;
                dialog.form.handle_key(key);
            }
        }
    }

    fn submit(&mut self, dialog: &mut Dialog) {
        self.effects.extend(dialog.confirm().map(Effect::Task));
    }

    pub(super) fn on_edited(&mut self, edited: Result<String>) {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else {
            return;
        };
        match edited {
            Ok(text) => dialog.form.apply_edited_text(&text),
            Err(refusal) => dialog.error = Some(refusal),
        }
    }

    /// Compares the open dialog with the latest news, so that a person cannot confirm something
    /// that is no longer what they read.
    pub(super) fn mark_stale_subjects(&mut self) {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else {
            return;
        };
        if !matches!(dialog.stage, Stage::Editing) {
            return;
        }
        if dialog.bulk {
            compare_with_inbox(dialog, &self.lists[View::Inbox]);
        } else {
            compare_with_detail(dialog, &self.detail);
        }
    }
}

/// A dialog for the marked gates keeps no draft.
fn draft_key(dialog: &Dialog) -> Option<DraftKey> {
    Some(DraftKey {
        target: dialog.single_subject()?.target.clone(),
        action_name: dialog.action()?.name,
    })
}

fn compare_with_inbox(dialog: &mut Dialog, inbox: &List) {
    let mut revisions = HashMap::new();
    for gate in inbox.live_gates() {
        revisions.insert((gate.source, Some(&gate.row.gate_id)), &gate.row.revision);
    }
    for subject in &mut dialog.subjects {
        if subject.stale.is_some() {
            continue;
        }
        let key = (subject.target.source, subject.target.gate.as_ref());
        subject.stale = match revisions.get(&key) {
            None => Some(Stale::LeftInbox),
            Some(revision) if subject.seen.as_ref() == Some(revision) => None,
            Some(_) => Some(Stale::ChangedSinceMarked),
        };
    }
}

fn compare_with_detail(dialog: &mut Dialog, detail: &Detail) {
    let (Some(action), Some(subject)) = (dialog.action(), dialog.subjects.first_mut()) else {
        return;
    };
    if let Some(refusal) = &detail.error
        && matches!(refusal.code, Code::StaleGate | Code::NotFound)
    {
        subject.stale = Some(Stale::Refused(refusal.to_string()));
    } else if let Some(run) = detail.run()
        && let Some(stale) = subject.staleness(action, run, detail.gate())
    {
        subject.stale = Some(stale);
    }
}
