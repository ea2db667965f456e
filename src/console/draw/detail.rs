//! The detail pane, and the extra panes that a large screen has room for.

use ratatui::layout::{Rect, Size};

use super::canvas::{Border, Canvas};
use crate::console::commands::Command;
use crate::console::layout::{self, Layout};
use crate::console::state::{App, Detail};
use crate::console::tab_bar;
use crate::console::text::{Document, Line};
use crate::console::theme::Tone;
use crate::console::view::{Focus, Tab};
use crate::model::{Usage, text};

/// A pane that shows one tab.
struct Pane {
    tab: Tab,
    area: Rect,
    text_area: Rect,
    border: Border,
}

pub fn draw(canvas: &mut Canvas, app: &App, layout: &Layout) {
    if layout.detail.is_empty() {
        return;
    }
    let main = Pane {
        tab: app.detail.tab,
        area: layout.detail,
        text_area: layout.detail_text(),
        border: Border::titled(title(app), app.focus == Focus::Detail),
    };
    draw_pane(canvas, app, main);
    let tabs = layout.detail_tabs();
    canvas.line(tabs, &tab_bar::detail_tabs(app, tabs.width).line);
    for extra in &layout.extra_panes {
        let pane = Pane {
            tab: extra.tab,
            area: extra.area,
            text_area: layout::inside(extra.area),
            border: Border::titled(Line::new(extra.tab.name(), Tone::Strong), false),
        };
        draw_pane(canvas, app, pane);
    }
}

fn title(app: &App) -> Line {
    match (app.detail.gate(), app.list().selected()) {
        (Some(gate), _) => Line::new(&gate.title, Tone::Strong),
        (None, Some(item)) => Line::new(item.title(), Tone::Strong),
        (None, None) => Line::default(),
    }
}

fn draw_pane(canvas: &mut Canvas, app: &App, mut pane: Pane) {
    let detail = &app.detail;
    let document = app.document(pane.tab);
    let size = pane.text_area.as_size();
    pane.border.bottom_left = match pane.tab {
        Tab::Artifacts => artifact_caption(app),
        Tab::Transcript => transcript_caption(detail),
        Tab::Map => Line::new(&detail.map.caption, Tone::Muted),
        Tab::Overview | Tab::Timeline | Tab::Attempts => Line::default(),
    };
    let position = scroll_position(detail, pane.tab, &document, size);
    pane.border.bottom_right = Line::new(position, Tone::Muted);
    canvas.border(pane.area, pane.border);
    let viewport = detail.viewport(pane.tab);
    let rows = viewport.visible_rows(&document, size, detail.search.as_ref());
    canvas.lines(pane.text_area, &rows);
}

fn scroll_position(detail: &Detail, tab: Tab, document: &Document, size: Size) -> String {
    let viewport = detail.viewport(tab);
    let is_moving = detail.run().is_some_and(|run| !run.stopped());
    if viewport.follow && is_moving {
        return "following".into();
    }
    let top_line = viewport.top_line(document, size);
    let at_end = viewport.at_end(document, size);
    if top_line == 0 && at_end {
        String::new()
    } else if top_line == 0 {
        "more below".into()
    } else if at_end {
        "end".into()
    } else {
        format!("{}%", top_line * 100 / document.len())
    }
}

/// Says which artifact this is.
fn artifact_caption(app: &App) -> Line {
    let detail = &app.detail;
    let Some(artifact) = detail.current_artifact() else {
        return Line::default();
    };
    let mut caption = Line::new(&artifact.name, Tone::Label);
    let mut add = |fact: &str| caption.push(&format!("  {fact}"), Tone::Muted);
    let count = detail.artifacts().len();
    if count > 1 {
        add(&format!("{} of {count}", detail.artifact.index + 1));
    }
    if let Some(opened) = detail.opened_artifact() {
        if opened.partial {
            add("still reading");
        }
        if opened.is_formatted() {
            let key = app.keymap.key(Command::ToggleVerbatim);
            let other_view = if detail.artifact.verbatim {
                "formatted"
            } else {
                "as written"
            };
            add(&format!("({key}: {other_view})"));
        }
    }
    if let Some(size) = artifact.size {
        add(&text::size(size));
    }
    if let Some(digest) = &artifact.digest {
        add(&format!("sha256 {}", text::head(digest, 12)));
    }
    caption
}

/// Says which agent is answering, and what it has used.
fn transcript_caption(detail: &Detail) -> Line {
    let mut caption = Line::default();
    if let Some(agent) = detail.run().and_then(|run| run.agent.as_ref()) {
        caption.push(&agent.describe(), Tone::Agent);
        if agent.usage != Usage::default() {
            caption.push(&format!("  {}", agent.usage.describe()), Tone::Muted);
        }
    }
    if let Some(attempts) = &detail.attempts
        && attempts.count > 1
        && attempts.usage != Usage::default()
    {
        let total = attempts.usage.describe();
        caption.push(&format!("  all attempts: {total}"), Tone::Muted);
    }
    caption
}
