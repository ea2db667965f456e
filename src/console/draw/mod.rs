//! Paints the state. It only reads, and touches only what is on screen.

mod bars;
mod canvas;
mod detail;
mod list;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use self::canvas::{Canvas, Frame};
use super::layout::{self, Layout, SMALLEST};
use super::popup::Popup;
use super::state::{App, Overlay};
use super::text::Line;
use super::theme::Tone;

/// `spare` is an old frame, whose memory is used again.
pub fn draw(app: &App, spare: Buffer) -> Buffer {
    let screen = Rect::new(0, 0, app.size.width, app.size.height);
    let mut canvas = Canvas::blank(spare, screen, &app.theme);
    let layout = Layout::of(app);
    if layout.header.is_empty() {
        let notice = Line::new(
            format!("Too small: holdpoint needs {}x{}.", SMALLEST.0, SMALLEST.1),
            Tone::Warn,
        );
        canvas.lines(screen, &notice.wrap(screen.width.into()));
        return canvas.buffer;
    }
    bars::header(&mut canvas, app, layout.header);
    list::list(&mut canvas, app, &layout);
    detail::detail(&mut canvas, app, &layout);
    bars::footer(&mut canvas, app, layout.footer);
    let popup = match &app.overlay {
        Some(Overlay::Dialog(dialog)) => Popup::of_dialog(app, dialog),
        Some(Overlay::Help(top)) => Popup::of_help(app, *top),
        Some(Overlay::Palette(editor, at)) => Popup::of_palette(app, editor, *at),
        Some(Overlay::Prompt(..)) | None => return canvas.buffer,
    };
    canvas.fade(Rect {
        y: 1,
        height: screen.height - 2,
        ..screen
    });
    canvas.clear(popup.area);
    canvas.pane(
        popup.area,
        Frame {
            tone: popup.tone,
            title: popup.title.clone(),
            hints: popup.hints.clone(),
            status: popup.more(),
            ..Frame::default()
        },
    );
    canvas.lines(layout::inside(popup.area), popup.visible());
    canvas.buffer
}
