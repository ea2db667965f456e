//! Where things are on the screen. Drawing, scrolling and the mouse all ask here.

use std::ops::Range;

use ratatui::layout::{Margin, Rect};

use super::commands::Command;
use super::state::{App, Focus, Tab, View};
use super::text::Line;
use super::theme::Tone;

pub const SMALLEST: (u16, u16) = (30, 8);
const SIDE_BY_SIDE: u16 = 110;
/// From this height there is room for spacing, and perhaps for more panes.
pub const TALL: u16 = 30;
/// An extra pane with fewer rows than this is not worth having.
const EXTRA_ROWS: u16 = 10;

/// Panes include their borders. One that is hidden has no area.
#[derive(Default)]
pub struct Layout {
    pub header: Rect,
    pub list: Rect,
    pub detail: Rect,
    /// Under the overview, and under a short list: other tabs, where there is room for them.
    pub extras: Vec<(Tab, Rect)>,
    pub footer: Rect,
    spaced: bool,
}

impl Layout {
    pub fn of(app: &App) -> Self {
        let (width, height) = (app.size.width, app.size.height);
        if width < SMALLEST.0 || height < SMALLEST.1 {
            return Self::default();
        }
        let body = Rect::new(0, 1, width, height - 2);
        let stacked = (body.height * 4 / 11).max(5);
        let in_detail = app.focus == Focus::Detail;
        let (list, detail) = match () {
            () if app.view == View::Triggers || app.detail.target.is_none() => (body, Rect::ZERO),
            () if app.full_screen || (in_detail && width < SIDE_BY_SIDE) => (Rect::ZERO, body),
            () if width >= SIDE_BY_SIDE => {
                let left = (width / 5 * 2).clamp(52, 90);
                (
                    Rect {
                        width: left,
                        ..body
                    },
                    Rect {
                        x: left,
                        width: width - left,
                        ..body
                    },
                )
            }
            () if height < 16 => (body, Rect::ZERO),
            // A short list leaves its rows to the detail. Runs are counted after the filter, so they keep theirs.
            () if app.view != View::Runs => {
                split(body, (app.count(app.view) + 3).min(stacked.into()) as u16)
            }
            () => split(body, stacked),
        };
        let (header, footer) = (
            Rect::new(0, 0, width, 1),
            Rect::new(0, height - 1, width, 1),
        );
        let mut layout = Self {
            header,
            list,
            detail,
            extras: Vec::new(),
            footer,
            spaced: height >= TALL,
        };
        if layout.spaced && !detail.is_empty() {
            layout.add_extras(app);
        }
        layout
    }

    fn add_extras(&mut self, app: &App) {
        let beside = self.list.y == self.detail.y && !self.list.is_empty();
        // By the unfiltered count, so that the panes hold still while a filter is typed.
        if beside
            && app.view != View::Runs
            && app.detail.tab != Tab::Timeline
            && app.count(app.view) + 3 <= usize::from(self.list.height * 2 / 5)
        {
            let (list, below) = split(self.list, self.list.height * 2 / 5);
            self.list = list;
            self.extras.push((Tab::Timeline, below));
        }
        let companion = app.detail.companion();
        if app.detail.tab == Tab::Overview
            && app.detail.shown.is_some()
            && self.extras.iter().all(|(tab, _)| *tab != companion)
        {
            let (overview, page) = (app.document(Tab::Overview), self.page());
            let rows: usize = (0..overview.len().min(page.height.into()))
                .map(|at| overview.line(at).height(page.width.into()))
                .sum();
            if let Some(spare @ EXTRA_ROWS..) = u16::try_from(rows)
                .ok()
                .and_then(|rows| page.height.checked_sub(rows))
            {
                let (detail, below) = split(self.detail, self.detail.height - spare);
                self.detail = detail;
                self.extras.push((companion, below));
            }
        }
    }

    /// The list's rows, which reach its borders.
    pub fn rows(&self) -> Rect {
        self.list.inner(Margin::new(1, 1))
    }

    pub fn tabs(&self) -> Rect {
        let inner = inside(self.detail);
        Rect {
            height: inner.height.min(1),
            ..inner
        }
    }

    /// The detail's text, under its tabs.
    pub fn page(&self) -> Rect {
        split(inside(self.detail), 1 + u16::from(self.spaced)).1
    }
}

pub fn inside(pane: Rect) -> Rect {
    pane.inner(Margin::new(2, 1))
}

fn split(area: Rect, rows: u16) -> (Rect, Rect) {
    let rows = rows.min(area.height);
    (
        Rect {
            height: rows,
            ..area
        },
        Rect {
            y: area.y + rows,
            height: area.height - rows,
            ..area
        },
    )
}

/// A row of labels, and the columns that each takes.
pub struct Strip<T> {
    pub line: Line,
    places: Vec<(Range<usize>, T)>,
}

impl<T: Copy> Strip<T> {
    fn new(start: Line, gap: &str, labels: impl Iterator<Item = (Line, T)>) -> Self {
        let mut strip = Self {
            line: start,
            places: Vec::new(),
        };
        for (label, value) in labels {
            strip.places.push((
                strip.line.width()..strip.line.width() + label.width(),
                value,
            ));
            strip.line = strip.line.then(label).with(gap, Tone::Text);
        }
        strip
    }

    pub fn at(&self, column: u16) -> Option<T> {
        self.places
            .iter()
            .find(|(columns, _)| columns.contains(&column.into()))
            .map(|(_, value)| *value)
    }
}

pub fn views(app: &App) -> Strip<View> {
    let all = [
        (View::Inbox, Command::Inbox),
        (View::Runs, Command::Runs),
        (View::Attention, Command::Attention),
        (View::Triggers, Command::Triggers),
    ];
    let labels = all.into_iter().filter(|(view, _)| {
        *view != View::Triggers || app.view == *view || app.triggers().next().is_some()
    });
    let labels = labels.map(|(view, command)| {
        let count = match (view, app.count(view)) {
            (View::Runs | View::Triggers, _) | (_, 0) => Line::default(),
            (View::Attention, n) => Line::new(
                format!(
                    " {n}{}",
                    if app.list_of(view).has_more() {
                        "+"
                    } else {
                        ""
                    }
                ),
                Tone::Bad,
            ),
            (_, n) => Line::new(format!(" {n}"), Tone::Warn),
        };
        let key = app
            .keymap
            .keys(command)
            .next()
            .map(|key| format!("{key} "))
            .unwrap_or_default();
        (
            Line::new(key, Tone::Muted)
                .with(
                    view.name(),
                    if app.view == view {
                        Tone::Tab
                    } else {
                        Tone::Text
                    },
                )
                .then(count),
            view,
        )
    });
    let brand = if app.size.width >= 70 {
        Line::new(" holdpoint ", Tone::Brand)
    } else {
        Line::default()
    };
    Strip::new(
        brand.with(" ", Tone::Text),
        if app.size.width >= 100 { "   " } else { "  " },
        labels,
    )
}

pub fn tabs(app: &App) -> Strip<Tab> {
    let labels = Tab::ALL.into_iter().map(|tab| {
        let count = match tab {
            Tab::Artifacts => app.detail.artifacts().len(),
            Tab::Attempts => app.detail.attempt_count(),
            _ => 0,
        };
        let name = Line::new(
            tab.name(),
            if app.detail.tab == tab {
                Tone::Tab
            } else {
                Tone::Muted
            },
        );
        (
            name.with(
                if count > usize::from(tab == Tab::Attempts) {
                    format!(" {count}")
                } else {
                    String::new()
                },
                Tone::Label,
            ),
            tab,
        )
    });
    Strip::new(Line::default(), "  ", labels)
}
