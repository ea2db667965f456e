//! A view's list. Its cursor holds an id, so it stays on its row when the list changes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{Index, IndexMut};

use crate::console::item::{Item, ListedGate, Row, RowId, SourceIndex};
use crate::console::view::View;
use crate::model::{Filter, Refusal, Time};

/// Runs are fetched this many at a time.
const PAGE_SIZE: usize = 150;

/// One list for each view.
#[derive(Default)]
pub struct Lists([List; View::ALL.len()]);

impl Index<View> for Lists {
    type Output = List;

    fn index(&self, view: View) -> &List {
        &self.0[view as usize]
    }
}

impl IndexMut<View> for Lists {
    fn index_mut(&mut self, view: View) -> &mut List {
        &mut self.0[view as usize]
    }
}

/// A "position" counts only the rows that pass the filter.
#[derive(Default)]
pub struct List {
    items: Vec<Item>,
    /// The indexes in `items` of the rows that pass the filter, in order.
    visible: Vec<usize>,
    /// How many items have not gone, whatever the filter.
    pub live_count: usize,
    cursor: Option<RowId>,
    /// The cursor's position.
    pub position: usize,
    /// The position of the first row on screen.
    pub top: usize,
    pub filter: Filter,
    /// How many pages of runs are wanted beyond the first.
    extra_pages: usize,
    /// The sources whose runs are up to date or on their way.
    pub requested: HashSet<SourceIndex>,
    /// For each source that has answered, whether it has more runs than it sent.
    pub has_more_by_source: HashMap<SourceIndex, bool>,
    /// The sources whose first search for this filter has found what is listed, and goes on.
    pub searching: HashSet<SourceIndex>,
    /// Why a source could not give its workflows or its profiles.
    pub refusals: BTreeMap<SourceIndex, Refusal>,
}

impl List {
    pub fn len(&self) -> usize {
        self.visible.len()
    }

    pub fn is_empty(&self) -> bool {
        self.visible.is_empty()
    }

    pub fn get(&self, position: usize) -> Option<&Item> {
        self.visible.get(position).map(|index| &self.items[*index])
    }

    pub fn selected(&self) -> Option<&Item> {
        self.get(self.position)
    }

    /// The row below the cursor or, at the end of the list, the row above it.
    pub fn next_to_cursor(&self) -> Option<&Item> {
        let below = self.get(self.position + 1);
        below.or_else(|| self.get(self.position.checked_sub(1)?))
    }

    pub fn visible(&self) -> impl Iterator<Item = &Item> {
        self.visible.iter().map(|index| &self.items[*index])
    }

    /// Every gate that has not gone, whatever the filter.
    pub fn live_gates(&self) -> impl Iterator<Item = ListedGate<'_>> {
        self.live().filter_map(Item::as_gate)
    }

    fn live(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| !item.gone)
    }

    pub fn has_more(&self) -> bool {
        self.has_more_by_source.values().any(|more| *more)
    }

    /// How many runs to ask each source for.
    pub fn fetch_limit(&self) -> usize {
        PAGE_SIZE * (self.extra_pages + 1)
    }

    /// Has one more page fetched once the cursor comes near the end of the list.
    pub fn grow_if_near_end(&mut self) {
        let is_near_end = self.position + PAGE_SIZE / 2 > self.len();
        let last_page_arrived = self.len() >= self.fetch_limit();
        if self.has_more() && is_near_end && last_page_arrived {
            self.extra_pages += 1;
            self.requested.clear();
        }
    }

    /// Replaces the outdated rows with `fresh`. If that would remove the cursor's row, the row is
    /// marked as gone instead. Positions are invalid until [`List::apply_filter`] is called.
    pub fn replace(&mut self, is_outdated: impl Fn(&Item) -> bool, mut fresh: Vec<Item>) {
        let is_in_fresh = |id: &RowId| fresh.iter().any(|item| item.is(id));
        let must_stay = self.cursor.as_ref().filter(|cursor| !is_in_fresh(cursor));
        self.items.retain_mut(|item| {
            if !is_outdated(item) {
                return true;
            }
            item.gone = true;
            must_stay.is_some_and(|id| item.is(id))
        });
        self.items.append(&mut fresh);
        self.items.sort_by(Item::list_order);
    }

    /// [`List::replace`] for the inbox, where every row is a gate.
    pub fn replace_gates(&mut self, is_outdated: impl Fn(&ListedGate) -> bool, fresh: Vec<Item>) {
        let is_outdated = |item: &Item| item.as_gate().as_ref().is_some_and(&is_outdated);
        self.replace(is_outdated, fresh);
    }

    /// Works out which rows are visible, and finds the cursor's row again. That row stays visible
    /// even if it no longer passes the filter.
    pub fn apply_filter(&mut self, source_names: &[&str], now: Time) {
        let cursor_index = self.cursor_index();
        self.visible.clear();
        self.position = 0;
        for (index, item) in self.items.iter().enumerate() {
            if Some(index) == cursor_index {
                self.position = self.visible.len();
                self.visible.push(index);
            } else if !item.gone && item.passes(&self.filter, source_names[item.source], now) {
                self.visible.push(index);
            }
        }
        self.live_count = self.live().count();
        self.cursor = self.selected().map(Item::id);
    }

    fn cursor_index(&self) -> Option<usize> {
        let cursor = self.cursor.as_ref()?;
        self.items.iter().position(|item| item.is(cursor))
    }

    /// Runs are filtered by their sources, so they are dropped here and fetched again.
    pub fn set_filter(&mut self, text: &str) {
        self.filter = Filter::parse(text);
        self.cursor = None;
        self.extra_pages = 0;
        self.items
            .retain(|item| !item.gone && !matches!(item.row, Row::Run(_)));
        self.requested.clear();
        self.has_more_by_source.clear();
        self.searching.clear();
    }

    /// Moves the cursor, at most to the last row. If the row that it leaves has gone, that row is
    /// removed.
    pub fn go_to(&mut self, position: usize) {
        let from = self.position;
        let mut to = position.min(self.last_position());
        if self.get(from).is_some_and(|item| item.gone) {
            self.remove(from);
            if to > from {
                to -= 1;
            }
        }
        self.position = to.min(self.last_position());
        self.cursor = self.selected().map(Item::id);
    }

    fn remove(&mut self, position: usize) {
        let index = self.visible.remove(position);
        self.items.remove(index);
        for later in &mut self.visible[position..] {
            *later -= 1;
        }
    }

    fn last_position(&self) -> usize {
        self.len().saturating_sub(1)
    }

    /// `None` if the row is filtered out or has gone.
    pub fn position_of(&self, id: &RowId) -> Option<usize> {
        self.visible().position(|item| item.is(id) && !item.gone)
    }

    /// Scrolls as little as it can to show the cursor in a pane of `rows` rows.
    pub fn scroll_to_cursor(&mut self, rows: usize) {
        if rows == 0 {
            return;
        }
        let top_when_at_end = self.len().saturating_sub(rows);
        let top_with_cursor_at_bottom = (self.position + 1).saturating_sub(rows);
        self.top = self
            .top
            .min(top_when_at_end)
            .clamp(top_with_cursor_at_bottom, self.position);
    }
}
