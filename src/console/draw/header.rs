//! The top row: the views on the left, and the user and the sources' health on the right.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use crate::console::state::{App, Health, SourceState};
use crate::console::tab_bar;
use crate::console::text::Line;
use crate::console::theme::Tone;

pub fn draw(canvas: &mut Canvas, app: &App, area: Rect) {
    let views = tab_bar::views(app).line;
    let room = usize::from(area.width).saturating_sub(views.width());
    // The status ends in two spaces, of which the screen shows one.
    let status = status(app, room + 1);
    let status = status.slice(0, status.width() - 1);
    canvas.line(area, &views.then(status.align_right(room)));
}

/// To fit in `room`, it first stops naming the healthy sources, and then the user.
fn status(app: &App, room: usize) -> Line {
    let mode = Line::new(if app.read_only { "read-only  " } else { "" }, Tone::Warn);
    // This is the name that a decision on the selected row would carry.
    let source = app.detail.target.as_ref().map_or(0, |target| target.source);
    let user = format!("{}  ", app.user_at(source));
    let mode_and_user = mode.clone().with(user, Tone::Strong);

    let full = mode_and_user.clone().then(health(app, |_| true));
    if full.width() <= room {
        return full;
    }
    let problems = health(app, |source| !source.is_ok());
    if mode_and_user.width() + problems.width() <= room {
        mode_and_user.then(problems)
    } else {
        mode.then(problems)
    }
}

/// If no source is to be named, it counts them instead.
fn health(app: &App, is_named: impl Fn(&SourceState) -> bool) -> Line {
    let mut line = Line::default();
    for source in app.named_sources().filter(|source| is_named(source)) {
        let (word, tone) = match source.health {
            Health::Ok => ("ok", Tone::Good),
            Health::Connecting => ("connecting", Tone::Warn),
            Health::Down(_) => ("down", Tone::Bad),
        };
        line.push(&format!("{} ", source.name), Tone::Muted);
        line.push(word, tone);
        line.push("  ", Tone::Text);
    }
    if line.is_empty() {
        line.push(&format!("{} ok  ", app.named_sources().count()), Tone::Good);
    }
    line
}
