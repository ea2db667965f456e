//! Where the panes are on the screen. Drawing, scrolling and the mouse all ask here, so they agree.

use ratatui::layout::{Margin, Position, Rect, Size};

use super::state::App;
use super::view::{Focus, Tab, View};

pub const MIN_SIZE: Size = Size::new(30, 8);
/// From this width the list and the detail pane stand side by side.
const SIDE_BY_SIDE_WIDTH: u16 = 110;
/// A narrow screen needs this height to show the detail pane under the list.
const STACKED_HEIGHT: u16 = 16;
/// An extra pane with fewer rows than this is not worth having.
const MIN_EXTRA_PANE_ROWS: u16 = 10;
/// What a list pane needs beyond its items: two borders, and a row to spare.
const LIST_MARGIN_ROWS: usize = 3;

/// A pane's area includes its borders. A hidden pane has an empty area.
#[derive(Default)]
pub struct Layout {
    pub header: Rect,
    pub list: Rect,
    pub detail: Rect,
    pub extra_panes: Vec<ExtraPane>,
    pub footer: Rect,
    is_tall: bool,
    /// A workflow or a profile has only one page.
    has_tabs: bool,
}

/// On a large screen, spare room under the list or the overview shows another tab.
pub struct ExtraPane {
    pub tab: Tab,
    pub area: Rect,
}

pub fn is_too_small(screen: Size) -> bool {
    screen.width < MIN_SIZE.width || screen.height < MIN_SIZE.height
}

/// A pane without its borders and padding.
pub fn inside(pane: Rect) -> Rect {
    pane.inner(Margin::new(2, 1))
}

impl Layout {
    pub fn of(app: &App) -> Self {
        if is_too_small(app.size) {
            return Self::default();
        }
        let Size { width, height } = app.size;
        let body = Rect::new(0, 1, width, height - 2);
        let (list, detail) = list_and_detail(app, body);
        let mut layout = Self {
            header: Rect::new(0, 0, width, 1),
            list,
            detail,
            extra_panes: Vec::new(),
            footer: Rect::new(0, height - 1, width, 1),
            is_tall: app.is_tall(),
            has_tabs: !app.view.is_of_project(),
        };
        if layout.is_tall && layout.has_tabs && !detail.is_empty() {
            layout.add_pane_under_list(app);
            layout.add_pane_under_overview(app);
        }
        layout
    }

    fn add_pane_under_list(&mut self, app: &App) {
        let is_side_by_side = self.list.y == self.detail.y && !self.list.is_empty();
        if !is_side_by_side || app.view == View::Runs || app.detail.tab == Tab::Timeline {
            return;
        }
        let list_height = self.list.height * 2 / 5;
        if rows_needed_by_list(app) <= usize::from(list_height) {
            let (list, area) = split_rows(self.list, list_height);
            self.list = list;
            self.extra_panes.push(ExtraPane {
                tab: Tab::Timeline,
                area,
            });
        }
    }

    fn add_pane_under_overview(&mut self, app: &App) {
        let mut tab = app.detail.companion_tab();
        if self.extra_panes.iter().any(|pane| pane.tab == tab) {
            tab = Tab::Map;
        }
        if app.detail.tab != Tab::Overview || app.detail.loaded.is_none() {
            return;
        }
        let overview = app.document(Tab::Overview);
        let text = self.detail_text();
        let lines_in_view = overview.len().min(text.height.into());
        let used_rows: usize = (0..lines_in_view)
            .map(|index| overview.line(index).height(text.width.into()))
            .sum();
        let spare_rows = usize::from(text.height).saturating_sub(used_rows) as u16;
        if spare_rows >= MIN_EXTRA_PANE_ROWS {
            let (detail, area) = split_rows(self.detail, self.detail.height - spare_rows);
            self.detail = detail;
            self.extra_panes.push(ExtraPane { tab, area });
        }
    }

    /// The list's rows have no padding: they reach the pane's borders.
    pub fn list_rows(&self) -> Rect {
        self.list.inner(Margin::new(1, 1))
    }

    pub fn detail_tabs(&self) -> Rect {
        let (first_row, _) = split_rows(inside(self.detail), self.has_tabs.into());
        first_row
    }

    pub fn detail_text(&self) -> Rect {
        // A tall screen has a blank row under the tabs.
        let rows_above = match (self.has_tabs, self.is_tall) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => 2,
        };
        let (_, text) = split_rows(inside(self.detail), rows_above);
        text
    }

    pub fn extra_tab_at(&self, position: Position) -> Option<Tab> {
        let pane = self
            .extra_panes
            .iter()
            .find(|pane| pane.area.contains(position))?;
        Some(pane.tab)
    }
}

fn list_and_detail(app: &App, body: Rect) -> (Rect, Rect) {
    let is_wide = body.width >= SIDE_BY_SIDE_WIDTH;
    if app.detail.row.is_none() {
        return (body, Rect::ZERO);
    }
    if app.full_screen || (app.focus == Focus::Detail && !is_wide) {
        return (Rect::ZERO, body);
    }
    if is_wide {
        let list_width = (body.width / 5 * 2).clamp(52, 90);
        return split_columns(body, list_width);
    }
    if app.size.height < STACKED_HEIGHT {
        return (body, Rect::ZERO);
    }
    let mut list_height = (body.height * 4 / 11).max(5);
    // A short list gives its spare rows to the detail pane. The Runs view does not, because its
    // count changes with each letter of a filter.
    if app.view != View::Runs {
        list_height = rows_needed_by_list(app).min(list_height.into()) as u16;
    }
    split_rows(body, list_height)
}

/// Ignores the filter, so that the panes hold still while one is typed.
fn rows_needed_by_list(app: &App) -> usize {
    app.count(app.view) + LIST_MARGIN_ROWS
}

/// The first `rows` rows, and the rest.
fn split_rows(area: Rect, rows: u16) -> (Rect, Rect) {
    let rows = rows.min(area.height);
    let top = Rect::new(area.x, area.y, area.width, rows);
    let bottom = Rect::new(area.x, area.y + rows, area.width, area.height - rows);
    (top, bottom)
}

/// The first `columns` columns, and the rest.
fn split_columns(area: Rect, columns: u16) -> (Rect, Rect) {
    let left = Rect::new(area.x, area.y, columns, area.height);
    let right = Rect::new(area.x + columns, area.y, area.width - columns, area.height);
    (left, right)
}
