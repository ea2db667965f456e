//! Moving between rows, panes and views, and marking rows.

use crate::console::commands::Command;
use crate::console::item::{GateKey, Item};
use crate::console::state::App;
use crate::console::theme::Tone;
use crate::console::view::{Focus, Tab, View};

#[derive(Clone, Copy)]
pub enum Relation {
    SameCorrelation,
    EarlierAttempt,
    LaterAttempt,
}

impl App {
    pub(super) fn move_cursor(&mut self, rows: isize) {
        let position = self.list().position.saturating_add_signed(rows);
        self.list_mut().go_to(position);
    }

    pub(super) fn switch_view(&mut self, view: View) {
        self.view = view;
        self.focus_list();
        match view {
            View::Workflows | View::Agents | View::Rules => self.fetch_project(view),
            // The overview is the tab that says what is wrong.
            View::Attention => self.detail.tab = Tab::Overview,
            View::Inbox | View::Runs => {}
        }
        if self.list().selected().is_some_and(|item| item.gone) {
            self.list_mut().go_to(0);
        }
    }

    pub(super) fn switch_pane(&mut self) {
        self.full_screen = false;
        self.focus = match self.focus {
            Focus::List => Focus::Detail,
            Focus::Detail => Focus::List,
        };
    }

    pub(super) fn toggle_full_screen(&mut self) {
        if self.full_screen {
            self.focus_list();
        } else {
            self.full_screen = true;
            self.focus = Focus::Detail;
        }
    }

    /// Undoes one thing for each press: the search, the focus, the marks, and then the filter.
    pub(super) fn go_back(&mut self) {
        match self.focus {
            Focus::Detail if self.detail.search.is_some() => self.detail.search = None,
            Focus::Detail => self.focus_list(),
            Focus::List if self.marks_are_active() => self.marks.clear(),
            Focus::List => self.set_filter(""),
        }
    }

    /// Goes to the Runs view, with a filter that picks out the related runs.
    pub(super) fn show_related(&mut self, relation: Relation) {
        let Some(run) = self.detail.run() else {
            return;
        };
        let filter = match relation {
            Relation::SameCorrelation => {
                let id = run.correlation_id.as_ref();
                id.map(|id| format!("correlation:\"{id}\""))
            }
            Relation::EarlierAttempt => run.parent_job_id.as_ref().map(|id| format!("\"{id}\"")),
            Relation::LaterAttempt => {
                // A run knows its parent but not its children, so the attempts must be loaded.
                let Some(attempts) = &self.detail.attempts else {
                    self.deferred_command = Some(Command::LaterAttempt);
                    self.fetch_attempts();
                    return;
                };
                attempts.latest_rerun.as_ref().map(|id| format!("\"{id}\""))
            }
        };
        let Some(filter) = filter else {
            let why_not = match relation {
                Relation::SameCorrelation => "This run has no correlation id.",
                Relation::EarlierAttempt => "There is no earlier attempt.",
                Relation::LaterAttempt => "There is no later attempt.",
            };
            self.show_message(why_not, Tone::Muted);
            return;
        };
        self.switch_view(View::Runs);
        self.set_filter(&filter);
    }

    pub(super) fn mark_selected(&mut self) {
        if self.check_can_mark() {
            let marks = marks_for(self.list().selected());
            self.toggle_marks(marks);
            self.move_cursor(1);
        }
    }

    pub(super) fn mark_all(&mut self) {
        if self.check_can_mark() {
            let marks = marks_for(self.list().visible());
            self.toggle_marks(marks);
        }
    }

    /// If gates cannot be marked here, says why and returns false.
    fn check_can_mark(&mut self) -> bool {
        let why_not = if self.read_only {
            "The console is read-only."
        } else if self.view != View::Inbox || self.focus != Focus::List {
            "Gates are marked in the inbox's list."
        } else {
            return true;
        };
        self.show_message(why_not, Tone::Muted);
        false
    }

    /// Sets all of these marks or, if all are set already, clears them.
    fn toggle_marks(&mut self, marks: Vec<(GateKey, String)>) {
        let all_set = marks.iter().all(|(key, _)| self.marks.contains_key(key));
        if all_set {
            for (key, _) in &marks {
                self.marks.remove(key);
            }
        } else {
            self.marks.extend(marks);
        }
    }
}

/// The entries that these rows would have in [`App::marks`].
fn marks_for<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<(GateKey, String)> {
    items
        .into_iter()
        .filter(|item| !item.gone)
        .filter_map(Item::as_gate)
        .map(|gate| (gate.key(), gate.row.revision.clone()))
        .collect()
}
