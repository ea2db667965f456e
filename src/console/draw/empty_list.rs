//! What an empty list says. It never claims that there is nothing while a source has not answered.

use crate::console::commands::Command;
use crate::console::pages::refusal_lines;
use crate::console::state::{App, SourceState};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::console::view::View;
use crate::model::text;

pub fn explanation(app: &App, columns: usize) -> Vec<Line> {
    let mut lines = vec![Line::default()];
    for outage in app.outages() {
        lines.extend(refusal_lines(outage));
        lines.push(Line::default());
    }
    let answered = &app.list().has_more_by_source;
    let is_awaited =
        |(index, source): (usize, &SourceState)| source.is_ok() && !answered.contains_key(&index);
    let is_known_to_be_empty = match app.view {
        View::Inbox => app.sources.iter().any(SourceState::is_ok),
        // One source may still be searching when another has found nothing.
        View::Runs if app.sources.iter().enumerate().any(is_awaited) => false,
        _ => !answered.is_empty(),
    };
    for refusal in app.list().refusals.values() {
        lines.extend(refusal_lines(refusal));
    }
    if is_known_to_be_empty && app.list().refusals.is_empty() {
        lines.extend(why_empty(app));
    }
    lines.iter().flat_map(|line| line.wrap(columns)).collect()
}

fn why_empty(app: &App) -> Vec<Line> {
    let silent = app.sources.iter().filter(|source| !source.is_ok());
    let silent: Vec<_> = silent.map(|source| &source.name).collect();
    if !silent.is_empty() {
        let names = text::list(&silent, "or");
        let warning = format!("This list is incomplete: no word from {names}.");
        return vec![Line::new(warning, Tone::Warn)];
    }
    if !app.list().filter.is_empty() {
        let key = app.keymap.key(Command::Back);
        let advice = format!("Nothing matches. Press {key} to clear the filter.");
        return vec![Line::new(advice, Tone::Text)];
    }
    let text = match app.view {
        View::Inbox => return how_to_get_a_gate(),
        View::Runs => "No run has started here yet. Start one with `holdpoint run FILE`.",
        View::Attention => "No run is stuck.",
        View::Workflows => "There is no workflow file in the project's root or under workflows/.",
        View::Rules => {
            "No rule answers for you. Add one as you approve an assistant's request, or with `holdpoint rules add`."
        }
        View::Agents => {
            let key = app.keymap.key(Command::New);
            let advice = format!(
                "No agent profile is set up, so people answer agent gates. Press {key} to add one."
            );
            return vec![Line::new(advice, Tone::Text)];
        }
    };
    vec![Line::new(text, Tone::Text)]
}

fn how_to_get_a_gate() -> Vec<Line> {
    let advice = "A gate shows here the moment it opens. To get one, in another terminal:";
    let example = |purpose: &str, command: &str| {
        Line::new(format!("  {purpose:<24}"), Tone::Muted).with(command, Tone::Code)
    };
    vec![
        Line::new("Nothing is waiting.", Tone::Strong),
        Line::default(),
        Line::new(advice, Tone::Text),
        Line::default(),
        example("ask from any script", "holdpoint ask \"Deploy now?\""),
        example("run a workflow file", "holdpoint run release.yaml"),
        example("hear from an assistant", "holdpoint hook install codex"),
        example("try a whole example", "holdpoint demo"),
    ]
}
