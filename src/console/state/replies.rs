//! What sources say about their lists, and what to ask them next.

use std::collections::HashSet;

use super::list::PAGE;
use super::{App, Health, Item, Tab, View};
use crate::console::event::{Effect, Read};
use crate::console::theme::Tone;
use crate::model::{Refusal, Result, same_person};
use crate::source::{About, Changes, InboxQuery, RunQuery};

impl App {
    pub(super) fn take_about(&mut self, source: usize, about: About) {
        let state = &mut self.sources[source];
        let user = about.user.filter(|user| !same_person(user, &self.me));
        if std::mem::replace(&mut state.user, user) != state.user {
            self.detail.asked.remove(&Tab::Overview);
        }
        if let Some(warning) = about
            .warning
            .filter(|_| !std::mem::replace(&mut state.warned, true))
        {
            self.say(warning, Tone::Warn);
        }
        self.effects.push(Effect::Read(Read::Triggers(source)));
    }

    pub(super) fn take_outage(&mut self, source: usize, refusal: Refusal) {
        if !matches!(self.sources[source].health, Health::Down(_)) {
            self.say(&refusal.message, Tone::Bad);
        }
        self.sources[source].health = Health::Down(refusal);
    }

    pub(super) fn take_inbox(
        &mut self,
        source: usize,
        query: &InboxQuery,
        items: Vec<Item>,
        total: usize,
    ) {
        let state = &mut self.sources[source];
        state.unlisted = if matches!(query, InboxQuery::First(_)) {
            total.saturating_sub(items.len())
        } else {
            0
        };
        let announce = state.listed;
        state.listed |= *query == InboxQuery::All;
        state.health = Health::Ok;
        let only: Option<HashSet<_>> = if let InboxQuery::Of(runs) = query {
            Some(runs.iter().collect())
        } else {
            None
        };
        let covered = |item: &Item| {
            item.source == source
                && item
                    .as_gate()
                    .is_some_and(|row| only.as_ref().is_none_or(|runs| runs.contains(&row.run_id)))
        };
        if announce {
            self.alert_new(covered, &items);
        }
        self.lists[View::Inbox as usize].replace(covered, items);
        self.inbox_changed();
    }

    pub(super) fn inbox_changed(&mut self) {
        self.sift(View::Inbox);
        if !self.marks.is_empty() {
            let rows = self.lists[View::Inbox as usize]
                .live()
                .filter_map(|item| Some((item.source, &item.as_gate()?.gate_id)));
            let present: HashSet<_> = rows.collect();
            self.marks
                .retain(|(source, gate), _| present.contains(&(*source, gate)));
        }
        self.check_dialog();
        self.set_title();
    }

    pub(super) fn take_changes(&mut self, source: usize, changes: &Changes) {
        if changes.runs.as_ref().is_none_or(|runs| !runs.is_empty()) {
            for list in &mut self.lists {
                list.asked.remove(&source);
            }
        }
        let Some(target) = self
            .detail
            .target
            .as_ref()
            .filter(|target| target.source == source)
        else {
            return;
        };
        if changes
            .runs
            .as_ref()
            .is_none_or(|runs| runs.contains(&target.run))
        {
            self.detail.asked.clear();
        } else if changes.logs.contains(&target.run) {
            self.detail.asked.remove(&Tab::Timeline);
        } else if self.detail.tab == Tab::Attempts && changes.logs.is_empty() {
            // Another run in its chain may have moved.
            self.detail.asked.remove(&Tab::Attempts);
        }
        // A newer run may have gone past the gate on screen, which the gate would then say.
        let others_moved = changes.runs.as_ref().is_some_and(|runs| !runs.is_empty());
        if others_moved && self.detail.gate().is_some_and(|gate| gate.then.is_some()) {
            self.detail.asked.remove(&Tab::Overview);
        }
    }

    pub(super) fn take_runs(
        &mut self,
        view: View,
        source: usize,
        query: &RunQuery,
        found: Result<(Vec<Item>, bool)>,
    ) {
        let list = &mut self.lists[view as usize];
        match found {
            _ if query.filter != list.filter => {}
            Ok((items, more)) => {
                list.answered.insert(source, more);
                list.replace(|item| item.source == source, items);
                self.sift(view);
            }
            Err(refusal) => {
                list.answered.insert(source, false);
                self.say(refusal.message, Tone::Bad);
            }
        }
    }

    /// Attention is always kept up, for its count; Runs only while it is on screen.
    pub(super) fn fetch_runs(&mut self) {
        for view in [View::Attention, View::Runs]
            .into_iter()
            .filter(|view| *view == View::Attention || *view == self.view)
        {
            let list = &mut self.lists[view as usize];
            if list.has_more()
                && list.at + PAGE / 2 > list.len()
                && list.len() >= PAGE * (list.pages + 1)
            {
                list.pages += 1;
                list.asked.clear();
            }
            for (source, _) in self
                .sources
                .iter()
                .enumerate()
                .filter(|(_, state)| matches!(state.health, Health::Ok))
            {
                if list.asked.insert(source) {
                    let limit = PAGE * (list.pages + 1);
                    let query = RunQuery {
                        filter: list.filter.clone(),
                        attention: view == View::Attention,
                        limit,
                        brief: true,
                        ..RunQuery::default()
                    };
                    self.effects
                        .push(Effect::Read(Read::Runs(view, source, query)));
                }
            }
        }
    }

    pub(super) fn read_triggers(&mut self) {
        self.effects
            .extend((0..self.sources.len()).map(|source| Effect::Read(Read::Triggers(source))));
    }
}
