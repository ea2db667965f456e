//! Opens dialogs, keeps them honest while they are open, and reports what came of them.

use std::collections::HashMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::dialog::{self, Subject};
use super::{App, Dialog, Focus, Item, Overlay, Stage, Tab, View};
use crate::console::commands::Command;
use crate::console::event::{Effect, OnTerminal, Shown};
use crate::console::form::VALUE;
use crate::console::pages::sentence;
use crate::console::popup::Popup;
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Code, GateStatus, Refusal, Result, Run, Verb, text};

/// For this long after one gate takes another's place on screen, a key was probably meant for the first.
const SWAP_GUARD_MS: i64 = 700;

impl App {
    pub fn dialog(&self) -> Option<&Dialog> {
        if let Some(Overlay::Dialog(dialog)) = &self.overlay {
            Some(dialog)
        } else {
            None
        }
    }

    /// Whether this command would act on the marked gates.
    pub fn acts_on_marks(&self, command: Command) -> bool {
        self.view == View::Inbox
            && self.focus == Focus::List
            && !self.marks.is_empty()
            && matches!(
                command,
                Command::Approve | Command::Reject | Command::Cancel
            )
    }

    /// What the command is called for what is on screen.
    pub fn label(&self, command: Command) -> &'static str {
        let kind = self
            .detail
            .gate()
            .map(|gate| gate.kind)
            .or_else(|| Some(self.list().selected()?.as_gate()?.kind));
        dialog::verb(command, kind.filter(|_| !self.acts_on_marks(command)))
    }

    /// Why a command that writes cannot be used now.
    pub fn why_not(&self, command: Command) -> Option<String> {
        let verb = command.spec().verb?;
        let offers = match &self.detail.shown {
            _ if self.read_only => return Some("the console is read-only".into()),
            _ if let Some(outage) = self.outage_in_the_way(command) => {
                return Some(outage.message.clone());
            }
            _ if self.acts_on_marks(command) => return None,
            _ if self.detail.target.is_none() => return Some("nothing is selected".into()),
            _ if self.detail.error.is_some() => {
                return self.detail.error.as_ref().map(ToString::to_string);
            }
            None => return Some("it is still loading".into()),
            Some(shown) => match &shown.gate {
                Some(gate) if gate.status != GateStatus::Pending && verb != Verb::Rerun => {
                    return Some(format!("this gate {}", gate.fate()));
                }
                Some(gate) if gate.actions.has(verb) || gate.actions.why_not(verb).is_some() => {
                    &gate.actions
                }
                _ => &shown.run.actions,
            },
        };
        if self.detail.gate().is_none()
            && matches!(
                verb,
                Verb::Answer | Verb::Reject | Verb::Extend | Verb::AskAgain
            )
        {
            return Some("this run is not waiting at a gate".into());
        }
        let otherwise = match verb {
            Verb::Repin => "no pinned file is known to have changed",
            Verb::Resolve => "this run has no ambiguous effect",
            Verb::AskAgain => "this is not a gate that an agent answers",
            _ => "this run does not offer that",
        };
        offers
            .check(verb, otherwise)
            .err()
            .map(|refusal| refusal.message)
    }

    /// What is on screen from a source that is down may be out of date, and nothing would reach the source anyway.
    fn outage_in_the_way(&self, command: Command) -> Option<&Refusal> {
        if self.acts_on_marks(command) {
            return self
                .marks
                .keys()
                .find_map(|(source, _)| self.outage(*source));
        }
        self.outage(self.detail.target.as_ref()?.source)
    }

    pub(super) fn begin(&mut self, command: Command) {
        if self.detail.is_loading() && !self.read_only && !self.acts_on_marks(command) {
            self.awaited = Some(command);
            return;
        }
        if let Some(why) = self.why_not(command) {
            return self.say(format!("Not now: {why}."), Tone::Warn);
        }
        self.dialogs_opened += 1;
        let number = self.dialogs_opened;
        let mut dialog = match (&self.detail.target, &self.detail.shown) {
            _ if self.acts_on_marks(command) => {
                let rows = self
                    .list()
                    .live()
                    .filter_map(|item| Some((item.source, item.as_gate()?)));
                let marked = rows.filter_map(|(source, row)| {
                    Some((source, row, self.marks.get(&(source, row.gate_id.clone()))?))
                });
                Dialog::for_marks(number, command, marked.collect())
            }
            _ if command == Command::Approve
                && self
                    .detail
                    .swapped_at
                    .is_some_and(|at| self.now.0 - at.0 < SWAP_GUARD_MS) =>
            {
                return self.say(
                    "What this run asks has just changed. Look again first.",
                    Tone::Warn,
                );
            }
            (Some(target), Some(shown)) => Dialog::for_one(
                number,
                command,
                target.source,
                shown,
                self.user_at(target.source),
            ),
            _ => return,
        };
        if dialog.subjects.is_empty() {
            return self.say(
                "Only timers are marked. Unmark them, and skip each wait by itself.",
                Tone::Warn,
            );
        }
        let draft = dialog
            .only()
            .and_then(|subject| self.drafts.remove(&(subject.target.clone(), command)));
        // If someone has approved another value since, the draft would pass for theirs.
        if let Some((form, _)) = draft.filter(|(_, proposal)| *proposal == dialog.proposal) {
            dialog.form = form;
        }
        let list = self.list();
        dialog.successor = list
            .get(list.at + 1)
            .or_else(|| list.get(list.at.checked_sub(1)?))
            .map(Item::target);
        self.overlay = Some(Overlay::Dialog(Box::new(dialog)));
    }

    pub(super) fn press_in_dialog(&mut self, mut dialog: Box<Dialog>, key: KeyEvent) {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let enter = key.code == KeyCode::Enter;
        match key.code {
            KeyCode::Esc if matches!(dialog.stage, Stage::Sending) => {
                self.say("It has been sent; the result will show here.", Tone::Muted);
                return self.unanswered.push(*dialog);
            }
            KeyCode::Esc => return self.close(*dialog),
            KeyCode::PageDown | KeyCode::PageUp => {
                dialog.scrolled =
                    Some(Popup::of_dialog(self, &dialog).turned(key.code == KeyCode::PageDown))
            }
            _ if enter && matches!(dialog.stage, Stage::Over(_)) => return self.close(*dialog),
            _ if !dialog.can_confirm() => {}
            KeyCode::Char('e') if control => {
                self.effects.extend(
                    dialog.form.for_editor().map(|(text, extension)| {
                        Effect::Terminal(OnTerminal::Edit(text, extension))
                    }),
                );
            }
            _ if (enter && !dialog.form.wants_enter())
                || (control && key.code == KeyCode::Char('s')) =>
            {
                (dialog.error, dialog.scrolled) = (None, None);
                if let Some(deeds) = dialog.deeds() {
                    dialog.stage = Stage::Sending;
                    self.effects.push(Effect::Act(dialog.number, deeds));
                }
            }
            _ => {
                dialog.scrolled = None;
                dialog.form.press(key);
            }
        }
        self.overlay = Some(Overlay::Dialog(dialog));
    }

    pub(super) fn take_edited(&mut self, edited: Result<String>) {
        match (&mut self.overlay, edited) {
            (Some(Overlay::Dialog(dialog)), Ok(text)) => dialog.form.take_edited(&text),
            (Some(Overlay::Dialog(dialog)), Err(refusal)) => dialog.error = Some(refusal),
            _ => {}
        }
    }

    /// Marks each subject that is no longer what the dialog was opened for. That is never undone.
    pub(super) fn check_dialog(&mut self) {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else {
            return;
        };
        if !matches!(dialog.stage, Stage::Open) {
            return;
        }
        if dialog.bulk {
            let rows = self.lists[View::Inbox as usize]
                .live()
                .filter_map(|item| Some((item.source, item.as_gate()?)));
            let revisions: HashMap<_, _> = rows
                .map(|(source, row)| ((source, Some(&row.gate_id)), &row.revision))
                .collect();
            for subject in dialog
                .subjects
                .iter_mut()
                .filter(|subject| subject.stale.is_none())
            {
                subject.stale =
                    match revisions.get(&(subject.target.source, subject.target.gate.as_ref())) {
                        None => Some("no longer waiting".into()),
                        Some(revision) => (subject.seen.as_ref() != Some(revision))
                            .then(|| "changed since it was marked".into()),
                    };
            }
        } else if let Some(subject) = dialog.subjects.first_mut() {
            let gone = self
                .detail
                .error
                .as_ref()
                .filter(|refusal| matches!(refusal.code, Code::StaleGate | Code::NotFound));
            let why = gone
                .map(ToString::to_string)
                .or_else(|| staleness(dialog.command, subject, self.detail.shown.as_deref()?));
            subject.stale = why.or(subject.stale.take());
        }
    }

    pub(super) fn take_results(&mut self, number: u64, results: Vec<Result<Run>>) {
        let on_top = self.overlay.take_if(
            |overlay| matches!(overlay, Overlay::Dialog(dialog) if dialog.number == number),
        );
        let left = self
            .unanswered
            .iter()
            .position(|dialog| dialog.number == number)
            .map(|at| self.unanswered.remove(at));
        let (mut dialog, watching) = match (on_top, left) {
            (Some(Overlay::Dialog(dialog)), _) => (dialog, true),
            (_, Some(dialog)) => (Box::new(dialog), false),
            _ => return,
        };
        self.detail.asked.clear();
        let refused: Vec<_> = dialog
            .subjects
            .iter()
            .zip(&results)
            .filter_map(|(subject, result)| Some((subject, result.as_ref().err()?)))
            .collect();
        for (subject, run) in dialog
            .subjects
            .iter()
            .zip(&results)
            .filter_map(|(subject, result)| Some((subject, result.as_ref().ok()?)))
        {
            self.note_applied(&dialog, subject, run);
        }
        self.inbox_changed();
        match (refused.as_slice(), results.as_slice()) {
            ([], [Ok(run)]) if !dialog.bulk => {
                return self.finish(&dialog, watching, outcome(&dialog, run));
            }
            ([], all) => {
                return self.finish(
                    &dialog,
                    watching,
                    format!("{}: {}.", past(&dialog), text::count(all.len(), "gate")),
                );
            }
            ([(subject, refusal), ..], _) if !watching => {
                self.say(format!("{}: {refusal}", subject.title), Tone::Bad)
            }
            (_, [Err(refusal)]) if !dialog.bulk => refuse(&mut dialog, refusal.clone()),
            (refused, all) => {
                let mut lines = vec![Line::new(
                    format!(
                        "{} {} of {}. Refused:",
                        past(&dialog),
                        all.len() - refused.len(),
                        all.len()
                    ),
                    Tone::Strong,
                )];
                lines.extend(refused.iter().map(|(subject, why)| {
                    Line::new("✗ ", Tone::Bad)
                        .hang()
                        .with(&subject.title, Tone::Text)
                        .with(format!(": {why}"), Tone::Warn)
                }));
                dialog.stage = Stage::Over(lines);
            }
        }
        if watching {
            self.overlay = Some(Overlay::Dialog(dialog));
        } else {
            self.close(*dialog);
        }
    }

    /// Takes a decided gate out of the inbox now, without waiting for its source to say so.
    fn note_applied(&mut self, dialog: &Dialog, subject: &Subject, run: &Run) {
        let Some(gate) = subject
            .target
            .gate
            .clone()
            .filter(|_| decides(dialog.command))
        else {
            return;
        };
        let source = subject.target.source;
        if run
            .gate
            .as_ref()
            .is_none_or(|pending| pending.gate_id != gate)
            && !dialog.bulk
        {
            self.lists[View::Inbox as usize].replace(
                |item| {
                    item.source == source && item.as_gate().is_some_and(|row| row.gate_id == gate)
                },
                Vec::new(),
            );
        }
        self.marks.remove(&(source, gate));
    }

    /// Moves on to the next gate, since the user knows that this one is dealt with.
    fn finish(&mut self, dialog: &Dialog, watching: bool, outcome: String) {
        self.say(outcome, Tone::Good);
        if dialog.bulk && watching {
            // Timers that were left alone must not stay marked for the next key to find.
            self.marks.clear();
        }
        let was_here = dialog.subjects.iter().any(|subject| {
            self.detail
                .target
                .as_ref()
                .is_some_and(|here| here.run == subject.target.run)
        });
        if watching
            && was_here
            && self.view == View::Inbox
            && (decides(dialog.command) || dialog.command == Command::Rerun)
        {
            (self.focus, self.full_screen) = (Focus::List, false);
            if dialog.bulk {
                let done: std::collections::HashSet<_> = dialog
                    .subjects
                    .iter()
                    .map(|subject| &subject.target)
                    .collect();
                let next = self
                    .list()
                    .shown()
                    .position(|item| !done.contains(&item.target()));
                self.list_mut().go_to(next.unwrap_or(0));
            } else if !dialog
                .successor
                .as_ref()
                .is_some_and(|next| self.list_mut().select(next))
            {
                self.list_mut().go_to(0);
            }
        }
    }

    /// Keeps what was typed, for the next time this is opened on the same gate.
    fn close(&mut self, dialog: Dialog) {
        self.detail.asked.remove(&Tab::Overview);
        if let Some(target) = dialog
            .only()
            .map(|subject| subject.target.clone())
            .filter(|_| dialog.form.touched)
        {
            self.drafts
                .insert((target, dialog.command), (dialog.form, dialog.proposal));
        }
    }
}

fn decides(command: Command) -> bool {
    matches!(
        command,
        Command::Approve | Command::Reject | Command::Cancel
    )
}

fn staleness(command: Command, subject: &Subject, shown: &Shown) -> Option<String> {
    let gate = shown
        .gate
        .as_ref()
        .filter(|gate| Some(&gate.gate_id) == subject.target.gate.as_ref());
    let seen = match (command, gate) {
        (_, None) if subject.target.gate.is_some() => {
            return Some("this gate is no longer waiting".into());
        }
        (_, Some(gate)) if gate.status != GateStatus::Pending => {
            return Some(format!("this gate {}", gate.fate()));
        }
        (Command::Approve | Command::Reject, gate) => gate.map(|gate| &gate.revision),
        (Command::Cancel, _) if shown.run.status.finished() => {
            return Some(format!("this run has ended as {}", shown.run.status));
        }
        _ => shown
            .run
            .attention
            .as_ref()
            .map(|attention| &attention.revision),
    };
    (subject.seen.is_some() && subject.seen.as_ref() != seen)
        .then(|| "this has changed since the dialog was opened".into())
}

fn refuse(dialog: &mut Dialog, refusal: Refusal) {
    dialog.stage = Stage::Open;
    match refusal.code {
        Code::StaleGate => dialog.subjects[0].stale = Some(refusal.message),
        // It may have been applied, so the same key must not send it again.
        Code::Unconfirmed => {
            dialog.stage = Stage::Over(vec![
                Line::new(sentence(&refusal.message), Tone::Warn),
                Line::new(refusal.hint, Tone::Text),
            ])
        }
        code => {
            let about_fields = refusal
                .problems
                .iter()
                .filter(|_| matches!(code, Code::InvalidAnswer | Code::InvalidParams));
            about_fields
                .for_each(|problem| dialog.form.blame(VALUE, &problem.field, &problem.message));
            dialog.error = Some(refusal);
        }
    }
}

fn past(dialog: &Dialog) -> &'static str {
    match dialog.intent() {
        (Command::Approve, dialog::ANSWER) => "Answered",
        (Command::Approve, dialog::SKIP) => "Skipped the wait of",
        (Command::Approve, _) => "Approved",
        (Command::Reject, _) => "Rejected",
        (Command::Cancel, _) => "Cancelled",
        (Command::Repin, _) => "Repinned",
        (Command::Extend, _) => "Extended",
        (Command::Rerun, _) => "Re-ran",
        (Command::AskAgain | Command::Retry, _) => "Tried again",
        _ => "Resolved",
    }
}

fn outcome(dialog: &Dialog, run: &Run) -> String {
    let subject = &dialog.subjects[0];
    let same_gate = run.gate.as_ref().filter(|gate| {
        subject.target.gate.as_ref() == Some(&gate.gate_id) && dialog.command == Command::Approve
    });
    let next = match same_gate {
        _ if run.run_id != subject.target.run => format!("Attempt {} has started.", run.attempt),
        Some(gate) if !gate.outstanding.is_empty() => {
            format!("It still needs {}.", text::list(&gate.outstanding, "and"))
        }
        _ => format!("The run is {}.", run.status),
    };
    format!(
        "{} \"{}\". {next}",
        past(dialog),
        text::cut(&subject.title, 34)
    )
}
