//! The detail pane, and the other tabs that a large screen has room for.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Frame};
use crate::console::commands::Command;
use crate::console::layout::{self, Layout};
use crate::console::state::{App, Focus, Tab};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text;

pub fn detail(canvas: &mut Canvas, app: &App, layout: &Layout) {
    if layout.detail.is_empty() {
        return;
    }
    let title = app
        .detail
        .gate()
        .map(|gate| gate.title.as_str().into())
        .or_else(|| Some(app.list().selected()?.title()))
        .unwrap_or_default();
    let tone = if app.focus == Focus::Detail {
        Tone::Focus
    } else {
        Tone::Border
    };
    page(
        canvas,
        app,
        app.detail.tab,
        (layout.detail, layout.page()),
        Frame {
            tone,
            title: Line::new(title, Tone::Strong),
            ..Frame::default()
        },
    );
    canvas.line(layout.tabs(), &layout::tabs(app).line);
    for (tab, pane) in layout.extras.iter().copied() {
        let frame = Frame {
            title: Line::new(tab.name(), Tone::Strong),
            ..Frame::default()
        };
        page(canvas, app, tab, (pane, layout::inside(pane)), frame);
    }
}

fn page(canvas: &mut Canvas, app: &App, tab: Tab, (pane, area): (Rect, Rect), frame: Frame) {
    let (document, viewport, size) = (
        app.document(tab),
        &app.detail.viewports[tab as usize],
        area.as_size(),
    );
    let (line, at_end) = (
        viewport.line(&document, size),
        viewport.at_end(&document, size),
    );
    let live = app
        .detail
        .shown
        .as_ref()
        .is_some_and(|shown| !shown.run.stopped());
    let place = match (line, at_end) {
        _ if viewport.follow && live => "following".into(),
        (0, true) => String::new(),
        (0, false) => "more below".into(),
        (_, true) => "end".into(),
        (line, false) => format!("{}%", line * 100 / document.len()),
    };
    canvas.pane(
        pane,
        Frame {
            hints: about(app, tab),
            status: Line::new(place, Tone::Muted),
            ..frame
        },
    );
    canvas.lines(
        area,
        &viewport.rows(&document, size, app.detail.search.as_ref()),
    );
}

/// How to switch between a formatted artifact and its text as written.
fn other_view(app: &App) -> Option<String> {
    app.detail.opened().filter(|opened| opened.is_formatted())?;
    let view = if app.detail.artifact.as_written {
        "formatted"
    } else {
        "as written"
    };
    Some(format!("({}: {view})", app.keymap.key(Command::Source)))
}

/// Which artifact this is, or what the agent has used.
fn about(app: &App, tab: Tab) -> Line {
    let detail = &app.detail;
    match (
        tab,
        detail.current_artifact(),
        detail
            .shown
            .as_ref()
            .and_then(|shown| shown.run.agent.as_ref()),
    ) {
        (Tab::Artifacts, Some(artifact), _) => {
            let facts = [
                (detail.artifacts().len() > 1)
                    .then(|| format!("{} of {}", detail.artifact.at + 1, detail.artifacts().len())),
                detail
                    .opened()
                    .filter(|opened| opened.partial)
                    .map(|_| "still reading".into()),
                other_view(app),
                artifact.size.map(text::size),
                artifact
                    .digest
                    .as_ref()
                    .map(|digest| format!("sha256 {}", text::head(digest, 12))),
            ];
            facts
                .into_iter()
                .flatten()
                .fold(Line::new(&artifact.name, Tone::Label), |line, fact| {
                    line.with(format!("  {fact}"), Tone::Muted)
                })
        }
        (Tab::Transcript, _, agent) => {
            let own = agent.map(|agent| {
                let usage = (agent.usage != Default::default())
                    .then(|| format!("  {}", agent.usage.describe()));
                Line::new(agent.describe(), Tone::Agent)
                    .with(usage.unwrap_or_default(), Tone::Muted)
            });
            let chain = detail
                .chain
                .as_ref()
                .filter(|chain| chain.length > 1 && chain.usage != Default::default());
            own.unwrap_or_default().with(
                chain
                    .map(|chain| format!("  all attempts: {}", chain.usage.describe()))
                    .unwrap_or_default(),
                Tone::Muted,
            )
        }
        _ => Line::default(),
    }
}
