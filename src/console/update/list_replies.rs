//! Takes in what the sources report: their health, their rows, and what has changed.

use std::collections::HashSet;

use crate::console::effect::{Effect, Read};
use crate::console::event::{InboxReply, RunsReply};
use crate::console::item::{Item, ListedGate, SourceIndex};
use crate::console::state::{App, Health};
use crate::console::theme::Tone;
use crate::console::view::{Tab, View};
use crate::model::{Refusal, same_person};
use crate::source::{About, Changes, InboxQuery};

impl App {
    pub(super) fn on_source_connected(&mut self, source: SourceIndex, about: About) {
        let state = &mut self.sources[source];
        let user = about.user.filter(|user| !same_person(user, &self.me));
        state.problems = about.problems;
        if state.user != user {
            state.user = user;
            // The overview says whether this user can sign.
            self.detail.requested.remove(&Tab::Overview);
        }
        if let Some(warning) = about.warning
            && !state.warning_shown
        {
            state.warning_shown = true;
            self.show_message(warning, Tone::Warn);
        }
        for view in [View::Workflows, View::Agents] {
            self.effects
                .push(Effect::Read(Read::Project { view, source }));
        }
    }

    pub(super) fn on_source_down(&mut self, source: SourceIndex, refusal: Refusal) {
        let is_news = self.sources[source].outage().is_none();
        if is_news {
            self.show_message(&refusal.message, Tone::Bad);
        }
        self.sources[source].health = Health::Down(refusal);
    }

    pub(super) fn on_inbox(&mut self, reply: InboxReply) {
        let state = &mut self.sources[reply.source];
        let was_fully_listed = state.fully_listed;
        state.health = Health::Ok;
        state.unlisted_gates = 0;
        let mut only_runs: Option<HashSet<_>> = None;
        match &reply.query {
            InboxQuery::First(_) => {
                state.unlisted_gates = reply.total.saturating_sub(reply.items.len());
            }
            InboxQuery::All => state.fully_listed = true,
            InboxQuery::Of(runs) => only_runs = Some(runs.iter().collect()),
        }

        // The reply stands in for every row that its query could have returned.
        let is_outdated = |gate: &ListedGate| match &only_runs {
            Some(runs) => gate.source == reply.source && runs.contains(&gate.row.run_id),
            None => gate.source == reply.source,
        };
        if was_fully_listed {
            self.alert_new_gates(is_outdated, &reply.items);
        }
        self.lists[View::Inbox].replace_gates(is_outdated, reply.items);
        self.after_inbox_change();
    }

    /// Brings up to date everything that depends on the inbox's rows.
    pub(super) fn after_inbox_change(&mut self) {
        self.apply_filter(View::Inbox);
        if !self.marks.is_empty() {
            let listed: HashSet<_> = self.lists[View::Inbox]
                .live_gates()
                .map(|gate| (gate.source, &gate.row.gate_id))
                .collect();
            self.marks
                .retain(|key, _| listed.contains(&(key.source, &key.gate)));
        }
        self.mark_stale_subjects();
        self.update_title();
    }

    pub(super) fn on_runs(&mut self, reply: RunsReply) {
        let list = &mut self.lists[reply.view];
        // The filter has been changed since this was asked for.
        if reply.query.filter != list.filter {
            return;
        }
        list.searching.remove(&reply.source);
        match reply.result {
            // A search that is repeated leaves the last whole result in view.
            Ok(runs) if runs.is_partial && list.has_more_by_source.contains_key(&reply.source) => {}
            Ok(runs) => {
                if runs.is_partial {
                    list.searching.insert(reply.source);
                } else {
                    list.has_more_by_source.insert(reply.source, runs.has_more);
                }
                list.replace(|item: &Item| item.source == reply.source, runs.items);
                self.apply_filter(reply.view);
            }
            Err(refusal) => {
                list.has_more_by_source.insert(reply.source, false);
                self.show_message(refusal.message, Tone::Bad);
            }
        }
    }

    /// Marks what has to be read again. `changes.runs` is `None` when any run may have changed.
    pub(super) fn on_source_changed(&mut self, source: SourceIndex, changes: &Changes) {
        // Adding or removing a rule is an event of the whole store.
        if changes.runs.is_none() {
            let view = View::Rules;
            self.effects
                .push(Effect::Read(Read::Project { view, source }));
        }
        let no_run_changed = changes.runs.as_ref().is_some_and(|runs| runs.is_empty());
        if !no_run_changed {
            for view in View::ALL {
                if view != View::Attention || !changes.attention_unchanged {
                    self.lists[view].requested.remove(&source);
                }
            }
        }
        self.forget_changed_neighbours(changes);

        let detail = &mut self.detail;
        if self.view == View::Workflows && !no_run_changed {
            detail.requested.clear();
        }
        let run = match &detail.target {
            Some(target) if target.source == source => &target.run,
            _ => return,
        };
        let this_run_changed = changes.runs.as_ref().is_none_or(|runs| runs.contains(run));
        if this_run_changed {
            detail.requested.clear();
            return;
        }
        if changes.logs.contains(run) {
            detail.requested.remove(&Tab::Timeline);
        } else if detail.tab == Tab::Attempts && changes.logs.is_empty() {
            // Another attempt of the same run may have moved.
            detail.requested.remove(&Tab::Attempts);
        }
        // A gate's notes say whether a newer run has gone past, and a queued run says whom it is behind.
        let tells_of_others = detail.gate().is_some_and(|gate| gate.then.is_some())
            || detail
                .run()
                .is_some_and(|run| run.queued_behind.is_some() || run.undismissed);
        if !no_run_changed && tells_of_others {
            detail.requested.remove(&Tab::Overview);
        }
    }
}
