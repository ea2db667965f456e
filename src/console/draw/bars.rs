//! The header and the footer.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use crate::console::commands::{COMMANDS, Command};
use crate::console::layout;
use crate::console::popup::hints;
use crate::console::state::{App, Focus, Health, Overlay, Prompt, Tab, View};
use crate::console::text::Line;
use crate::console::theme::Tone;

pub fn header(canvas: &mut Canvas, app: &App, area: Rect) {
    let views = layout::views(app).line;
    let room = usize::from(area.width).saturating_sub(views.width());
    let mode = Line::new(if app.read_only { "read-only  " } else { "" }, Tone::Warn);
    let health = |all: bool| {
        let states = app
            .sources
            .iter()
            .filter(|source| all || !matches!(source.health, Health::Ok))
            .map(|source| {
                let (word, tone) = match source.health {
                    Health::Ok => ("ok", Tone::Good),
                    Health::Connecting => ("connecting", Tone::Warn),
                    Health::Down(_) => ("down", Tone::Bad),
                };
                Line::new(format!("{} ", source.name), Tone::Muted)
                    .with(word, tone)
                    .with("  ", Tone::Text)
            });
        states
            .reduce(Line::then)
            .unwrap_or_else(|| Line::new(format!("{} ok  ", app.sources.len()), Tone::Good))
    };
    // The name that a decision on the selected row would carry.
    let user = Line::new(
        format!(
            "{}  ",
            app.user_at(app.detail.target.as_ref().map_or(0, |target| target.source))
        ),
        Tone::Strong,
    );
    let fuller_first = [
        mode.clone().then(user.clone()).then(health(true)),
        mode.clone().then(user).then(health(false)),
    ];
    let right = fuller_first
        .into_iter()
        .find(|line| line.width() <= room + 1)
        .unwrap_or_else(|| mode.then(health(false)));
    let right = right.slice(0, right.width() - 1);
    canvas.line(area, &views.then(right.right(room)));
}

pub fn footer(canvas: &mut Canvas, app: &App, area: Rect) {
    let cells = usize::from(area.width) - 1;
    let line = match (&app.overlay, &app.flash) {
        (Some(Overlay::Prompt(prompt, editor)), _) => {
            let (label, example) = match prompt {
                Prompt::Filter => (
                    "filter",
                    "words, mine, overdue, kind: workflow: source: by: status:",
                ),
                Prompt::Search => ("search", ""),
                Prompt::SaveAs => ("save as", ""),
                Prompt::NameFilter => ("name this filter", ""),
            };
            let typed = Line::new(format!("{label} "), Tone::Key).then(editor.cursor_line());
            typed
                .slice(typed.width().saturating_sub(cells), cells)
                .with(
                    if editor.text.is_empty() { example } else { "" },
                    Tone::Muted,
                )
        }
        (_, Some((text, tone, _))) => Line::new(text, *tone),
        (Some(_), None) => Line::default(),
        (None, None) => keys(app, cells),
    };
    canvas.line(area, &Line::new(" ", Tone::Text).then(line.cut(cells)));
}

/// What can be done here, most useful first, and always ending with help.
fn keys(app: &App, cells: usize) -> Line {
    let available =
        |command: &Command| command.spec().verb.is_some() && app.why_not(*command).is_none();
    let mut acting: Vec<_> = COMMANDS
        .iter()
        .map(|spec| spec.command)
        .filter(available)
        .collect();
    let needs_repair = app
        .detail
        .shown
        .as_ref()
        .is_some_and(|shown| shown.run.attention.is_some());
    if needs_repair {
        acting.sort_by_key(|command| {
            matches!(command, Command::Reject | Command::Cancel | Command::Rerun)
        });
    } else {
        acting.retain(|command| {
            !matches!(command, Command::Extend | Command::AskAgain) || cells > 100
        });
    }
    let marked = app.acts_on_marks(Command::Approve);
    acting.retain(|command| !marked || app.acts_on_marks(*command));
    let opened = app
        .detail
        .opened()
        .filter(|_| app.detail.tab == Tab::Artifacts);
    let in_list = app.focus == Focus::List;
    let optional = [
        (marked, Command::Back, "unmark"),
        (
            opened.is_some() && app.detail.artifacts().len() > 1,
            Command::NextArtifact,
            "next artifact",
        ),
        (
            opened
                .and_then(|opened| opened.plain.as_ref()?.files.as_ref())
                .is_some_and(|files| files.len() > 1),
            Command::NextFile,
            "next file",
        ),
        (
            app.detail.tab == Tab::Attempts && app.detail.attempt_count() > 1,
            Command::Earlier,
            "earlier",
        ),
        (!in_list, Command::Back, "back"),
        (!in_list, Command::Find, "search"),
        (app.detail.search.is_some(), Command::NextMatch, "next"),
        (app.detail.target.is_some(), Command::NextTab, "tab"),
        (
            in_list && app.view != View::Triggers,
            Command::Find,
            "filter",
        ),
        (
            in_list && app.view == View::Inbox && app.detail.target.is_some() && !app.read_only,
            Command::Mark,
            "mark",
        ),
        (
            in_list && app.detail.target.is_some(),
            Command::Open,
            "open",
        ),
        (!in_list, Command::Wrap, "wrap"),
        (!in_list, Command::FullScreen, "full screen"),
        (!in_list, Command::Copy, "copy"),
        (!in_list, Command::Save, "save"),
        (!in_list, Command::Pager, "pager"),
        (true, Command::Palette, "commands"),
        (true, Command::Quit, "quit"),
    ];
    let reading = optional
        .into_iter()
        .filter(|(wanted, ..)| *wanted)
        .map(|(_, command, label)| (command, label));
    let help = (app.keymap.key(Command::Help), "help");
    let mut used = help.0.len() + 5;
    let all = acting
        .into_iter()
        .map(|command| (command, app.label(command)))
        .chain(reading)
        .map(|(command, label)| (app.keymap.key(command), label));
    let fitting = all.take_while(|(key, label)| {
        used += key.len() + label.len() + 3;
        used <= cells
    });
    hints(fitting.collect::<Vec<_>>().into_iter().chain([help]))
}
