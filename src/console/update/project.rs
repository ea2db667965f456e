//! The Workflows, Agents and Rules views: their rows, and the forms that start from them.

use crate::console::actions::ProjectForm;
use crate::console::commands::Command;
use crate::console::dialog::Dialog;
use crate::console::effect::{DialogId, Effect, Read};
use crate::console::event::ProjectChanged;
use crate::console::item::{Item, RowId, SourceIndex};
use crate::console::state::{App, Overlay};
use crate::console::theme::Tone;
use crate::console::view::{Tab, View};
use crate::model::{Code, Result, Run};

impl App {
    /// Files change without any word from a source, so the open view asks every second.
    pub(super) fn fetch_project(&mut self, view: View) {
        for source in 0..self.sources.len() {
            self.effects
                .push(Effect::Read(Read::Project { view, source }));
        }
    }

    pub(super) fn on_project(&mut self, view: View, source: SourceIndex, items: Result<Vec<Item>>) {
        let list = &mut self.lists[view];
        list.has_more_by_source.insert(source, false);
        list.refusals.remove(&source);
        match items {
            Ok(items) => list.replace(|item| item.source == source, items),
            // The source's watcher reports an outage, and an older server has no such list.
            Err(refusal) if matches!(refusal.code, Code::Unreachable | Code::NotFound) => {}
            Err(refusal) => drop(list.refusals.insert(source, refusal)),
        }
        self.apply_filter(view);
    }

    pub(super) fn fetch_last_runs(&mut self) {
        if let Some(RowId::Workflow { source, name, .. }) = &self.detail.row
            && self.detail.requested.insert(Tab::Overview)
        {
            self.effects.push(Effect::Read(Read::LastRuns {
                source: *source,
                workflow: name.clone(),
            }));
        }
    }

    pub(super) fn on_last_runs(&mut self, from: SourceIndex, workflow: &str, runs: Vec<Run>) {
        if matches!(&self.detail.row, Some(RowId::Workflow { source, name, .. }) if *source == from && name == workflow)
        {
            self.detail.last_runs = runs;
        }
    }

    pub(super) fn open_project_dialog(&mut self, command: Command) {
        if command == Command::New
            && !matches!(self.view, View::Workflows | View::Agents)
            && !self.read_only
        {
            self.switch_view(View::Workflows);
            let key = self.keymap.key(Command::New);
            return self.show_message(
                format!("Choose a workflow, and press {key} again."),
                Tone::Text,
            );
        }
        if let Some(why) = self.why_unavailable(command) {
            return self.show_message(format!("Not now: {why}."), Tone::Warn);
        }
        let mut source = self.list().selected().map_or(0, |item| item.source);
        let form = match (command, self.selected_workflow()) {
            _ if let Some(rule) = self.selected_rule() => ProjectForm::remove_rule(rule),
            (Command::New, Some(workflow)) => ProjectForm::start(workflow),
            (_, Some(workflow)) => ProjectForm::switch(workflow),
            (Command::New, None) => {
                source = self.local_source().unwrap_or(source);
                ProjectForm::profile(None)
            }
            (_, None) => ProjectForm::profile(self.selected_agent()),
        };
        self.last_dialog_id += 1;
        let place = format!(
            "on {} as {}",
            self.sources[source].name,
            self.user_at(source)
        );
        let dialog = Dialog::for_project(self.last_dialog_id, source, place, form);
        self.overlay = Some(Overlay::Dialog(Box::new(dialog)));
    }

    pub(super) fn on_project_result(&mut self, id: DialogId, result: Result<ProjectChanged>) {
        self.dialogs_in_flight.retain(|dialog| dialog.id != id);
        let open = match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) if dialog.id == id => Some(dialog),
            _ => None,
        };
        match (result, open) {
            (Err(refusal), Some(dialog)) => dialog.show_refusal(refusal),
            (Err(refusal), None) => self.show_message(refusal.message, Tone::Bad),
            // Someone who did not wait is doing something else, so the screen stays as it is.
            (Ok(changed), None) => self.show_message(changed.message, Tone::Good),
            (Ok(changed), Some(_)) => {
                self.overlay = None;
                self.show_message(changed.message, Tone::Good);
                match changed.started {
                    Some(run) => self.show_new_run(run),
                    None => self.fetch_project(self.view),
                }
            }
        }
    }

    /// Selects the run in the Runs view, on its map.
    pub(super) fn show_new_run(&mut self, run: Item) {
        self.switch_view(View::Runs);
        self.set_filter("");
        let id = run.id();
        self.list_mut().replace(|item| item.is(&id), vec![run]);
        self.apply_filter(View::Runs);
        let list = self.list_mut();
        list.go_to(list.position_of(&id).unwrap_or(0));
        self.detail.tab = Tab::Map;
    }
}
