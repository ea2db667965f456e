//! What happens when the sources answer a confirmed dialog.

use std::collections::HashSet;

use crate::console::dialog::Dialog;
use crate::console::effect::DialogId;
use crate::console::item::{GateKey, Item, ListedGate, RowId, Target};
use crate::console::state::{App, Overlay};
use crate::console::theme::Tone;
use crate::console::view::View;
use crate::model::{Gate, Result, Run, Verb};

impl App {
    pub(super) fn on_action_results(&mut self, id: DialogId, results: &[Result<Run>]) {
        let is_open = self.dialog().is_some_and(|dialog| dialog.id == id);
        if is_open && let Some(Overlay::Dialog(dialog)) = self.overlay.take() {
            self.finish_open_dialog(dialog, results);
        } else if let Some(index) = self.dialogs_in_flight.iter().position(|it| it.id == id) {
            let dialog = self.dialogs_in_flight.remove(index);
            self.finish_closed_dialog(dialog, results);
        }
    }

    /// The dialog closes if all went well, and otherwise stays open to say what was refused.
    fn finish_open_dialog(&mut self, mut dialog: Box<Dialog>, results: &[Result<Run>]) {
        self.apply_results(&dialog, results);
        if results.iter().any(Result::is_err) {
            dialog.show_refusals(results);
            self.overlay = Some(Overlay::Dialog(dialog));
            return;
        }
        self.show_message(dialog.success_message(results), Tone::Good);
        if dialog.bulk {
            // Timers that were left alone must not stay marked for the next key to find.
            self.marks.clear();
        }
        self.advance_cursor(&dialog);
        let verb = dialog.action().map(|action| action.verb);
        if let (Some(Verb::Continue), Some(subject), [Ok(run)]) =
            (verb, dialog.single_subject(), results)
        {
            self.show_new_run(Item::run(subject.target.source, run.clone()));
        }
    }

    /// The user did not wait and is doing something else, so only the footer tells them.
    fn finish_closed_dialog(&mut self, dialog: Dialog, results: &[Result<Run>]) {
        self.apply_results(&dialog, results);
        match dialog.refused(results).first() {
            None => self.show_message(dialog.success_message(results), Tone::Good),
            Some((subject, refusal)) => {
                self.show_message(format!("{}: {refusal}", subject.title), Tone::Bad);
                self.close_dialog(dialog);
            }
        }
    }

    /// Updates the screen now, without waiting for the sources to report the change.
    fn apply_results(&mut self, dialog: &Dialog, results: &[Result<Run>]) {
        self.detail.requested.clear();
        for (subject, result) in dialog.subjects.iter().zip(results) {
            if dialog.action().is_some_and(|action| action.decides_gate)
                && let Ok(run) = result
            {
                self.forget_decided_gate(&subject.target, run, dialog.bulk);
            }
        }
        self.after_inbox_change();
    }

    fn forget_decided_gate(&mut self, target: &Target, run: &Run, bulk: bool) {
        let Some(gate) = target.gate.clone() else {
            return;
        };
        let source = target.source;
        // A gate that needs more approvals is still pending. A run names only one of its gates, so
        // if that is one which is already listed, this one may be waiting beside it.
        let is_listed = |pending: &Gate| {
            let mut listed = self.lists[View::Inbox].live_gates();
            listed.any(|listed| listed.source == source && listed.row.gate_id == pending.gate_id)
        };
        let may_be_pending = || run.gate.as_deref().is_some_and(is_listed);
        // Each removal sorts the list, so after a bulk action the rows are left for the source's
        // next report to remove together.
        if !bulk && !may_be_pending() {
            let is_it = |listed: &ListedGate| listed.source == source && listed.row.gate_id == gate;
            self.lists[View::Inbox].replace_gates(is_it, Vec::new());
        }
        self.marks.remove(&GateKey { source, gate });
    }

    /// Goes to the next gate in the inbox, if the cursor is on one that was just dealt with.
    fn advance_cursor(&mut self, dialog: &Dialog) {
        let Some(selected) = &self.detail.target else {
            return;
        };
        let targets = || dialog.subjects.iter().map(|subject| &subject.target);
        let is_on_subject = targets().any(|target| target.run == selected.run);
        let advances = dialog.action().is_some_and(|action| action.advances_cursor);
        if !is_on_subject || self.view != View::Inbox || !advances {
            return;
        }
        self.focus_list();
        let list = self.list_mut();
        let next = if dialog.bulk {
            let done: HashSet<_> = targets().collect();
            list.visible()
                .position(|item| !matches!(item.id(), RowId::Run(target) if done.contains(&target)))
        } else {
            dialog
                .next_row
                .as_ref()
                .and_then(|row| list.position_of(row))
        };
        list.go_to(next.unwrap_or(0));
    }
}
