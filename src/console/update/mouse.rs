//! The mouse selects and scrolls. It never confirms anything.

use crossterm::event::{KeyCode, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use crate::console::layout::Layout;
use crate::console::state::{App, Overlay};
use crate::console::tab_bar;
use crate::console::view::Focus;

/// How far one notch of the wheel scrolls the detail pane.
const WHEEL_ROWS: isize = 3;

impl App {
    pub(super) fn on_mouse(&mut self, mouse: MouseEvent) {
        let pointer = Position::new(mouse.column, mouse.row);
        match mouse.kind {
            MouseEventKind::ScrollDown => self.on_wheel(pointer, 1),
            MouseEventKind::ScrollUp => self.on_wheel(pointer, -1),
            MouseEventKind::Down(MouseButton::Left) => self.on_click(pointer),
            _ => {}
        }
    }

    fn on_click(&mut self, pointer: Position) {
        self.deferred_command = None;
        if self.overlay.is_some() {
            return;
        }
        let layout = Layout::of(self);
        let tabs = layout.detail_tabs();
        let rows = layout.list_rows();
        if layout.header.contains(pointer) {
            if let Some(view) = tab_bar::views(self).at_column(pointer.x) {
                self.switch_view(view);
            }
        } else if tabs.contains(pointer) {
            if let Some(tab) = tab_bar::detail_tabs(self, tabs.width).at_column(pointer.x - tabs.x)
            {
                self.detail.tab = tab;
            }
        } else if rows.contains(pointer) {
            self.focus = Focus::List;
            let position = self.list().top + usize::from(pointer.y - rows.y);
            if position < self.list().len() {
                self.list_mut().go_to(position);
            }
        } else if layout.detail.contains(pointer) {
            self.focus = Focus::Detail;
        } else if let Some(tab) = layout.extra_tab_at(pointer) {
            self.detail.tab = tab;
        }
    }

    /// `notches` is positive for down.
    fn on_wheel(&mut self, pointer: Position, notches: isize) {
        self.deferred_command = None;
        match self.overlay {
            Some(Overlay::Palette(_) | Overlay::Prompt(..)) => {}
            Some(Overlay::Dialog(_) | Overlay::Help { .. }) => {
                let key = if notches > 0 {
                    KeyCode::PageDown
                } else {
                    KeyCode::PageUp
                };
                self.on_key(key.into());
            }
            None => {
                let layout = Layout::of(self);
                if let Some(tab) = layout.extra_tab_at(pointer) {
                    self.detail.tab = tab;
                } else if layout.list.contains(pointer) {
                    self.move_cursor(notches);
                } else {
                    self.scroll_detail(notches * WHEEL_ROWS);
                }
            }
        }
    }
}
