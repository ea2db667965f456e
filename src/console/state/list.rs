//! A list of gates or runs, whose cursor holds an id.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use crate::console::event::Target;
use crate::model::{Filter, GateRow, Run, Time};

/// Runs are fetched this many at a time.
pub const PAGE: usize = 150;

pub struct Item {
    pub source: usize,
    pub row: Row,
    /// It has left the list, and stays only while the cursor is on it, so that no key can land on a neighbour.
    pub gone: bool,
    words: String,
}

pub enum Row {
    Gate(Box<GateRow>),
    Run(Box<Run>),
}

#[derive(Default)]
pub struct List {
    items: Vec<Item>,
    /// The items that pass the filter.
    visible: Vec<usize>,
    /// How many have not gone.
    pub live_count: usize,
    cursor: Option<Target>,
    /// Where the cursor is among the visible, and the first of them on screen.
    pub at: usize,
    pub top: usize,
    pub filter: Filter,
    /// How many pages of runs are wanted beyond the first.
    pub pages: usize,
    /// By source: its runs are up to date or on their way.
    pub asked: HashSet<usize>,
    /// By source: it has answered, and whether it has more.
    pub answered: HashMap<usize, bool>,
}

impl Item {
    pub fn gate(source: usize, row: GateRow) -> Self {
        Self {
            source,
            words: row.words(),
            row: Row::Gate(Box::new(row)),
            gone: false,
        }
    }

    pub fn run(source: usize, run: Run) -> Self {
        Self {
            source,
            words: String::new(),
            row: Row::Run(Box::new(run)),
            gone: false,
        }
    }

    pub fn target(&self) -> Target {
        match &self.row {
            Row::Gate(row) => Target {
                source: self.source,
                run: row.run_id.clone(),
                gate: Some(row.gate_id.clone()),
            },
            Row::Run(run) => Target {
                source: self.source,
                run: run.run_id.clone(),
                gate: None,
            },
        }
    }

    pub fn as_gate(&self) -> Option<&GateRow> {
        if let Row::Gate(row) = &self.row {
            Some(row)
        } else {
            None
        }
    }

    pub fn title(&self) -> Cow<'_, str> {
        match &self.row {
            Row::Gate(row) => row.title.as_str().into(),
            Row::Run(run) => run.headline().into(),
        }
    }

    fn is(&self, target: &Target) -> bool {
        self.source == target.source
            && match &self.row {
                Row::Gate(row) => target.gate.as_ref() == Some(&row.gate_id),
                Row::Run(run) => target.run == run.run_id,
            }
    }

    fn order(&self, other: &Self) -> Ordering {
        match (&self.row, &other.row) {
            (Row::Gate(a), Row::Gate(b)) => a.needs_me_first().cmp(&b.needs_me_first()),
            (Row::Run(a), Row::Run(b)) => b.started_at.cmp(&a.started_at),
            _ => Ordering::Equal,
        }
    }
}

impl List {
    pub fn len(&self) -> usize {
        self.visible.len()
    }

    pub fn get(&self, at: usize) -> Option<&Item> {
        self.visible.get(at).map(|index| &self.items[*index])
    }

    pub fn selected(&self) -> Option<&Item> {
        self.get(self.at)
    }

    pub fn shown(&self) -> impl Iterator<Item = &Item> {
        self.visible.iter().map(|index| &self.items[*index])
    }

    /// Every row that is still there, whatever the filter.
    pub fn live(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| !item.gone)
    }

    pub fn has_more(&self) -> bool {
        self.answered.values().any(|more| *more)
    }

    /// Swaps the rows that `covered` picks for `fresh`. Call [`List::sift`] next.
    pub fn replace(&mut self, covered: impl Fn(&Item) -> bool, mut fresh: Vec<Item>) {
        let held = self
            .cursor
            .as_ref()
            .filter(|cursor| !fresh.iter().any(|item| item.is(cursor)));
        self.items.retain_mut(|item| {
            let outdated = covered(item);
            item.gone |= outdated;
            !outdated || held.is_some_and(|held| item.is(held))
        });
        self.items.append(&mut fresh);
        self.items.sort_by(Item::order);
    }

    /// Applies the filter, and finds the cursor's row again. That row stays even if it no longer matches.
    pub fn sift(&mut self, sources: &[&str], now: Time) {
        let held = self
            .cursor
            .as_ref()
            .and_then(|cursor| self.items.iter().position(|item| item.is(cursor)));
        let passes = |item: &Item| {
            !item.gone
                && item.as_gate().is_none_or(|row| {
                    self.filter.is_empty()
                        || self
                            .filter
                            .matches_gate(sources[item.source], row, &item.words, now)
                })
        };
        self.visible = (0..self.items.len())
            .filter(|index| Some(*index) == held || passes(&self.items[*index]))
            .collect();
        self.live_count = self.live().count();
        self.at = held
            .and_then(|held| self.visible.binary_search(&held).ok())
            .unwrap_or(0);
        self.cursor = self.selected().map(Item::target);
    }

    /// Runs are filtered by their sources, so the old ones go until the new arrive.
    pub fn set_filter(&mut self, text: &str) {
        (self.filter, self.cursor, self.pages) = (Filter::parse(text), None, 0);
        self.items
            .retain(|item| !item.gone && item.as_gate().is_some());
        self.asked.clear();
        self.answered.clear();
    }

    /// Moving off a row that has gone takes it away.
    pub fn go_to(&mut self, at: usize) {
        let (from, to) = (self.at, at.min(self.len().saturating_sub(1)));
        self.at = to;
        if self.get(from).is_some_and(|item| item.gone) {
            let index = self.visible.remove(from);
            self.items.remove(index);
            self.visible[from..]
                .iter_mut()
                .for_each(|later| *later -= 1);
            self.at = (to - usize::from(to > from)).min(self.len().saturating_sub(1));
        }
        self.cursor = self.selected().map(Item::target);
    }

    /// False if it is not listed.
    pub fn select(&mut self, target: &Target) -> bool {
        let found = self.shown().position(|item| item.is(target) && !item.gone);
        found.inspect(|at| self.go_to(*at)).is_some()
    }

    pub fn keep_cursor_within(&mut self, rows: usize) {
        if rows > 0 {
            self.top = self
                .top
                .min(self.len().saturating_sub(rows))
                .clamp((self.at + 1).saturating_sub(rows), self.at);
        }
    }
}
