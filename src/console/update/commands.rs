//! What each command does, whether it came from a key or from the palette.

use super::navigate::Relation;
use crate::console::commands::Command;
use crate::console::effect::TerminalEffect;
use crate::console::form::Editor;
use crate::console::layout::Layout;
use crate::console::state::{App, Overlay, Palette, Prompt};
use crate::console::text::Direction::{Backward, Forward};
use crate::console::theme::Tone;
use crate::console::view::{Focus, Tab, View};

impl App {
    pub(super) fn run_command(&mut self, command: Command) {
        let in_list = self.focus == Focus::List;
        match command {
            Command::Act(action) => self.open_dialog(action),
            Command::New | Command::SwitchWorkflow | Command::EditProfile | Command::RemoveRule => {
                self.open_project_dialog(command)
            }
            Command::Mark => self.mark_selected(),
            Command::MarkAll => self.mark_all(),

            Command::Down => self.move_by(1),
            Command::Up => self.move_by(-1),
            Command::PageDown => self.move_by(self.page_rows()),
            Command::PageUp => self.move_by(-self.page_rows()),
            Command::First if in_list => self.list_mut().go_to(0),
            Command::First => self.viewport_mut().go_to(0),
            Command::Last if in_list => self.list_mut().go_to(usize::MAX),
            Command::Last => self.viewport_mut().follow = true,
            Command::Open => self.focus = Focus::Detail,
            Command::Back => self.go_back(),
            Command::OtherPane => self.switch_pane(),
            Command::NextTab => self.detail.tab = self.detail.tab.next(),
            Command::PreviousTab => self.detail.tab = self.detail.tab.previous(),
            Command::Inbox => self.switch_view(View::Inbox),
            Command::Runs => self.switch_view(View::Runs),
            Command::Attention => self.switch_view(View::Attention),
            Command::Workflows => self.switch_view(View::Workflows),
            Command::Agents => self.switch_view(View::Agents),
            Command::Rules => self.switch_view(View::Rules),
            Command::Map if self.detail.tab == Tab::Map => self.detail.tab = Tab::Overview,
            Command::Map => self.detail.tab = Tab::Map,

            Command::Find if in_list => {
                let filter = self.list().filter.text().to_owned();
                self.open_prompt(Prompt::Filter, filter);
            }
            Command::Find => self.open_prompt(Prompt::Search, ""),
            Command::NextMatch => self.go_to_match(Forward),
            Command::PreviousMatch => self.go_to_match(Backward),
            Command::SavedFilters => self.open_saved_filters(),
            Command::RelatedRuns => self.show_related(Relation::SameCorrelation),
            Command::EarlierAttempt => self.show_related(Relation::EarlierAttempt),
            Command::LaterAttempt => self.show_related(Relation::LaterAttempt),

            Command::ScrollDown => self.scroll_detail(self.half_page_rows()),
            Command::ScrollUp => self.scroll_detail(-self.half_page_rows()),
            Command::ScrollRight => self.scroll_sideways(Forward),
            Command::ScrollLeft => self.scroll_sideways(Backward),
            Command::NextArtifact => self.switch_artifact(Forward),
            Command::PreviousArtifact => self.switch_artifact(Backward),
            Command::NextFile => self.go_to_file_in_diff(Forward),
            Command::PreviousFile => self.go_to_file_in_diff(Backward),
            Command::ToggleVerbatim => self.toggle_verbatim(),
            Command::Wrap => self.toggle_wrap(),
            Command::Follow => self.toggle_follow(),
            Command::FullScreen => self.toggle_full_screen(),
            Command::Copy => self.copy(),
            Command::Save => self.ask_where_to_save(),
            Command::Pager => self.open_pager(),

            Command::Palette => self.overlay = Some(Overlay::Palette(Palette::default())),
            Command::Help => self.overlay = Some(Overlay::Help { top: 0 }),
            Command::Repaint => self.ask_terminal(TerminalEffect::Repaint),
            Command::Suspend => self.ask_terminal(TerminalEffect::Suspend),
            Command::Quit => self.ask_terminal(TerminalEffect::Quit),
        }
    }

    /// Moves down, or up if `rows` is negative, in whichever pane has the focus.
    fn move_by(&mut self, rows: isize) {
        match self.focus {
            Focus::List => self.move_cursor(rows),
            Focus::Detail => self.scroll_detail(rows),
        }
    }

    /// One row less than the focused pane, so that a row of the old page stays in view.
    fn page_rows(&self) -> isize {
        let layout = Layout::of(self);
        let pane = match self.focus {
            Focus::List => layout.list_rows(),
            Focus::Detail => layout.detail_text(),
        };
        pane.height.max(2) as isize - 1
    }

    fn half_page_rows(&self) -> isize {
        let height = Layout::of(self).detail_text().height;
        (height / 2).max(1) as isize
    }

    fn open_saved_filters(&mut self) {
        if !self.saved_filters.is_empty() {
            self.overlay = Some(Overlay::Palette(Palette {
                query: Editor::new("saved "),
                selected: 0,
            }));
        } else if self.list().filter.is_empty() {
            let advice = "No filter is saved yet. Type one first, then come back to name it.";
            self.show_message(advice, Tone::Muted);
        } else {
            self.open_prompt(Prompt::NameFilter, "");
        }
    }
}
