//! The two rows of tabs: the views in the header, and the tabs of the detail pane. Drawing uses
//! their text, and the mouse their columns.

use std::ops::Range;

use super::commands::Command;
use super::state::App;
use super::text::Line;
use super::theme::Tone;
use super::view::{Tab, View};

const MIN_WIDTH_FOR_BRAND: u16 = 70;
const PROJECT_VIEWS_WIDTH: u16 = 22;
const RULES_VIEW_WIDTH: u16 = 10;
const MIN_WIDTH_FOR_WIDE_GAPS: u16 = 100;
/// What the detail's tabs need, with their counts and two spaces between them.
const MIN_WIDTH_FOR_WIDE_TABS: u16 = 60;

pub struct TabBar<T> {
    pub line: Line,
    columns: Vec<(Range<usize>, T)>,
}

impl<T: Copy> TabBar<T> {
    fn starting_with(line: Line) -> Self {
        Self {
            line,
            columns: Vec::new(),
        }
    }

    fn with_tab(mut self, tab: T, label: Line, gap: &str) -> Self {
        let start = self.line.width();
        self.columns.push((start..start + label.width(), tab));
        self.line = self.line.then(label).with(gap, Tone::Text);
        self
    }

    pub fn at_column(&self, column: u16) -> Option<T> {
        let column = usize::from(column);
        let (_, tab) = self
            .columns
            .iter()
            .find(|(range, _)| range.contains(&column))?;
        Some(*tab)
    }
}

pub fn views(app: &App) -> TabBar<View> {
    let mut start = Line::default();
    // Where there is no project, a narrow header leaves its views out. Their keys still work.
    let is_used = |view: &View| app.view == *view || app.count(*view) > 0;
    let shows_project = app.size.width >= MIN_WIDTH_FOR_WIDE_GAPS
        || [View::Workflows, View::Agents].iter().any(is_used);
    // Only those who use assistants have rules, so that view is left out until then at any width.
    let shows_rules = is_used(&View::Rules);
    let project_width =
        u16::from(shows_project) * PROJECT_VIEWS_WIDTH + u16::from(shows_rules) * RULES_VIEW_WIDTH;
    if app.size.width >= MIN_WIDTH_FOR_BRAND + project_width {
        start.push(" holdpoint ", Tone::Brand);
    }
    start.push(" ", Tone::Text);
    let gap = if app.size.width >= MIN_WIDTH_FOR_WIDE_GAPS {
        "   "
    } else {
        "  "
    };
    let mut bar = TabBar::starting_with(start);
    for view in View::ALL {
        let is_shown = match view {
            View::Rules => shows_rules,
            _ => shows_project || !view.is_of_project(),
        };
        if is_shown {
            bar = bar.with_tab(view, view_label(app, view), gap);
        }
    }
    bar
}

/// Such as `1 Inbox 3`: the key, the name and the count.
fn view_label(app: &App, view: View) -> Line {
    let mut label = Line::default();
    if let Some(key) = app.keymap.keys(Command::to_show(view)).next() {
        label.push(&format!("{key} "), Tone::Muted);
    }
    let tone = if app.view == view {
        Tone::Tab
    } else {
        Tone::Text
    };
    label.push(view.name(), tone);
    let count = app.count(view);
    match view {
        View::Inbox if count > 0 => label.with(format!(" {count}"), Tone::Warn),
        View::Attention if count > 0 => {
            let more = if app.lists[view].has_more() { "+" } else { "" };
            label.with(format!(" {count}{more}"), Tone::Bad)
        }
        _ => label,
    }
}

pub fn detail_tabs(app: &App, width: u16) -> TabBar<Tab> {
    let gap = if width >= MIN_WIDTH_FOR_WIDE_TABS {
        "  "
    } else {
        " "
    };
    let artifacts = app.detail.artifacts().len();
    let attempts = app.detail.attempt_count();
    let mut bar = TabBar::starting_with(Line::default());
    for tab in Tab::ALL {
        let tone = if app.detail.tab == tab {
            Tone::Tab
        } else {
            Tone::Muted
        };
        let mut label = Line::new(tab.name(), tone);
        if tab == Tab::Artifacts && artifacts > 0 {
            label.push(&format!(" {artifacts}"), Tone::Label);
        }
        if tab == Tab::Attempts && attempts > 1 {
            label.push(&format!(" {attempts}"), Tone::Label);
        }
        bar = bar.with_tab(tab, label, gap);
    }
    bar
}
