//! Paints the state. It only reads, and looks only at what is on screen.

mod canvas;
mod columns;
mod detail;
mod empty_list;
mod footer;
mod header;
mod list;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use self::canvas::{Border, Canvas};
use super::layout::{self, Layout, MIN_SIZE};
use super::popup::{self, Popup};
use super::state::{App, Overlay};
use super::text::Line;
use super::theme::Tone;

/// `spare` is an old frame, whose memory is used again.
pub fn draw(app: &App, spare: Buffer) -> Buffer {
    let screen = Rect::new(0, 0, app.size.width, app.size.height);
    let mut canvas = Canvas::blank(spare, screen, &app.theme);
    if layout::is_too_small(app.size) {
        let notice = format!(
            "Too small: holdpoint needs {}x{}.",
            MIN_SIZE.width, MIN_SIZE.height
        );
        let rows = Line::new(notice, Tone::Warn).wrap(screen.width.into());
        canvas.lines(screen, &rows);
        return canvas.buffer;
    }
    let layout = Layout::of(app);
    header::draw(&mut canvas, app, layout.header);
    list::draw(&mut canvas, app, &layout);
    detail::draw(&mut canvas, app, &layout);
    footer::draw(&mut canvas, app, layout.footer);
    if let Some(popup) = open_popup(app) {
        let behind = Rect::new(0, 1, screen.width, screen.height - 2);
        canvas.fade(behind);
        draw_popup(&mut canvas, &popup);
    }
    canvas.buffer
}

fn open_popup(app: &App) -> Option<Popup> {
    match app.overlay.as_ref()? {
        Overlay::Dialog(dialog) => Some(popup::dialog(dialog, app.size)),
        Overlay::Help { top } => Some(popup::help(app, *top)),
        Overlay::Palette(palette) => Some(popup::palette(app, palette)),
        // A prompt is drawn in the footer.
        Overlay::Prompt(..) => None,
    }
}

fn draw_popup(canvas: &mut Canvas, popup: &Popup) {
    let border = Border {
        tone: popup.content.border_tone,
        top_left: popup.content.title.clone(),
        top_right: Line::default(),
        bottom_left: popup.content.hints.clone(),
        bottom_right: popup.scroll_hint(),
    };
    canvas.clear(popup.area);
    canvas.border(popup.area, border);
    canvas.lines(layout::inside(popup.area), popup.visible_rows());
}
