//! The bottom row: a prompt, a message, or the keys that are useful here.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use crate::console::actions::{self, FooterRank};
use crate::console::commands::Command;
use crate::console::form::Editor;
use crate::console::item::Row;
use crate::console::popup::key_hints;
use crate::console::state::{App, Overlay, Prompt};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::console::view::{Focus, Tab, View};

/// A footer wider than this has room for the actions that are rarely needed.
const WIDE_FOOTER: usize = 100;

struct Hint {
    command: Command,
    label: &'static str,
}

pub fn draw(canvas: &mut Canvas, app: &App, area: Rect) {
    let columns = usize::from(area.width) - 1;
    let line = match (&app.overlay, &app.message) {
        (Some(Overlay::Prompt(prompt, editor)), _) => prompt_line(*prompt, editor, columns),
        (_, Some(message)) => Line::new(&message.text, message.tone),
        // A popup shows its keys in its own border.
        (Some(_), None) => Line::default(),
        (None, None) => keys_line(app, columns),
    };
    canvas.line(area, &Line::indent(1).then(line.truncate(columns)));
}

fn prompt_line(prompt: Prompt, editor: &Editor, columns: usize) -> Line {
    let label = match prompt {
        Prompt::Filter => "filter ",
        Prompt::Search => "search ",
        Prompt::SaveAs => "save as ",
        Prompt::NameFilter => "name this filter ",
    };
    let whole = Line::new(label, Tone::Key).then(editor.cursor_line());
    // When it is too long, the end matters most, since that is where the typing is.
    let mut line = whole.slice(whole.width().saturating_sub(columns), columns);
    if prompt == Prompt::Filter && editor.text.is_empty() {
        line.push(
            "words, mine, overdue, kind: workflow: source: by: status:",
            Tone::Muted,
        );
    }
    line
}

/// As many hints as fit, the most useful first. The last is always for the help.
fn keys_line(app: &App, columns: usize) -> Line {
    let help_key = app.keymap.key(Command::Help);
    let mut used = help_key.len() + " help".len();
    let mut shown = Vec::new();
    for hint in action_hints(app, columns).chain(other_hints(app)) {
        let key = app.keymap.key(hint.command);
        // One space follows the key, and two follow the label.
        used += key.len() + hint.label.len() + 3;
        if used > columns {
            break;
        }
        shown.push((key, hint.label));
    }
    shown.push((help_key, "help"));
    key_hints(shown)
}

fn action_hints(app: &App, columns: usize) -> impl Iterator<Item = Hint> {
    let mut shown: Vec<_> = actions::all()
        .filter(|action| action.footer_rank != FooterRank::Never)
        .filter(|action| app.check_available(action).is_ok())
        .collect();
    let needs_repair = app.detail.run().is_some_and(|run| run.attention.is_some());
    if needs_repair {
        shown.sort_by_key(|action| action.footer_rank == FooterRank::AfterRepairs);
    } else if columns <= WIDE_FOOTER {
        shown.retain(|action| action.footer_rank != FooterRank::Rare);
    }
    if app.marks_are_active() {
        shown.retain(|action| app.acts_on_marks(action));
    }
    shown.into_iter().map(|action| Hint {
        command: Command::Act(action),
        label: app.label(action),
    })
}

fn other_hints(app: &App) -> impl Iterator<Item = Hint> {
    let detail = &app.detail;
    let in_list = app.focus == Focus::List;
    let in_detail = app.focus == Focus::Detail;
    let has_selection = detail.target.is_some();
    let artifact = match detail.tab {
        Tab::Artifacts => detail.opened_artifact(),
        _ => None,
    };
    let has_more_artifacts = artifact.is_some() && detail.artifacts().len() > 1;
    let has_more_files = artifact.is_some_and(|artifact| artifact.diff_file_count() > 1);
    let has_more_attempts = detail.tab == Tab::Attempts && detail.attempt_count() > 1;
    let is_usable = |command| app.view.is_of_project() && app.why_unavailable(command).is_none();
    let new_label = if app.view == View::Agents {
        "add"
    } else {
        "start a run"
    };
    let is_enabled = app
        .selected_workflow()
        .is_some_and(|workflow| workflow.enabled);
    let switch_label = if is_enabled { "disable" } else { "enable" };
    let shows_run = has_selection && app.view != View::Inbox && detail.tab != Tab::Map;
    let can_mark = in_list && app.view == View::Inbox && has_selection && !app.read_only;
    let selected = app.list().selected().map(|item| &item.row);
    let stands_for_others = matches!(selected, Some(Row::Run(run)) if run.earlier_requests() > 0);

    let when = |applies: bool, command, label| applies.then_some(Hint { command, label });
    let hints = [
        when(
            is_usable(Command::New) && app.view != View::Rules,
            Command::New,
            new_label,
        ),
        when(
            is_usable(Command::RemoveRule),
            Command::RemoveRule,
            "remove",
        ),
        when(
            stands_for_others,
            Command::RelatedRuns,
            "whole conversation",
        ),
        when(
            is_usable(Command::SwitchWorkflow),
            Command::SwitchWorkflow,
            switch_label,
        ),
        when(
            is_usable(Command::EditProfile),
            Command::EditProfile,
            "edit",
        ),
        when(shows_run, Command::Map, "map"),
        when(app.marks_are_active(), Command::Back, "unmark"),
        when(has_more_artifacts, Command::NextArtifact, "next artifact"),
        when(has_more_files, Command::NextFile, "next file"),
        when(has_more_attempts, Command::EarlierAttempt, "earlier"),
        when(in_detail, Command::Back, "back"),
        when(in_detail, Command::Find, "search"),
        when(detail.search.is_some(), Command::NextMatch, "next"),
        when(has_selection, Command::NextTab, "tab"),
        when(in_list, Command::Find, "filter"),
        when(can_mark, Command::Mark, "mark"),
        when(in_list && detail.row.is_some(), Command::Open, "open"),
        when(in_detail, Command::Wrap, "wrap"),
        when(in_detail, Command::FullScreen, "full screen"),
        when(in_detail, Command::Copy, "copy"),
        when(in_detail, Command::Save, "save"),
        when(in_detail, Command::Pager, "pager"),
        when(true, Command::Palette, "commands"),
        when(true, Command::Quit, "quit"),
    ];
    hints.into_iter().flatten()
}
