//! The help: every key, in as many columns as fit.

use super::window::{BORDER_COLUMNS, Content, Popup, Scroll, key_hints};
use crate::console::commands::{COMMANDS, CommandSpec, DIALOG_KEYS};

use crate::console::state::App;
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::text::capitalise;

const COLUMN_WIDTH: usize = 48;
const MAX_COLUMNS: usize = 3;

const FILTER_TERMS: &[(&str, &str)] = &[
    ("word !word", "Has it, or has not"),
    ("mine", "I can decide it; also overdue"),
    ("kind:input", "Also workflow: source: status: by:"),
    ("", "assistant: correlation:"),
];

struct Section {
    title: String,
    entries: Vec<Line>,
}

pub fn help(app: &App, top: usize) -> Popup {
    let screen_width = usize::from(app.size.width);
    let room = screen_width.saturating_sub(BORDER_COLUMNS + 2);
    let column_count = (room / COLUMN_WIDTH).clamp(1, MAX_COLUMNS);
    let width = (column_count * COLUMN_WIDTH + BORDER_COLUMNS).min(screen_width);

    // The list pane has room for only the start of an outage's message, so it is given in full
    // here.
    let mut rows = Vec::new();
    for outage in app.outages() {
        let text = format!("{}. {}", capitalise(&outage.message), outage.hint);
        rows.extend(Line::new(text, Tone::Bad).wrap(width.saturating_sub(BORDER_COLUMNS)));
    }
    rows.extend(in_columns(sections(app), column_count));

    let content = Content::titled("Keys", key_hints([("esc", "close")]), rows);
    Popup::centred(content, app.size, width as u16, Scroll::To(top))
}

fn sections(app: &App) -> Vec<Section> {
    let mut sections = Vec::new();
    for specs in COMMANDS.chunk_by(|a, b| a.group == b.group) {
        let shown = specs.iter().filter(|spec| !app.hides(spec.command));
        sections.push(Section {
            title: format!("{:?}", specs[0].group),
            entries: shown.map(|spec| command_entry(app, spec)).collect(),
        });
    }
    for (title, table) in [("In a dialog", DIALOG_KEYS), ("In a filter", FILTER_TERMS)] {
        let entries = table
            .iter()
            .map(|(keys, help)| entry(keys, help, Tone::Text));
        sections.push(Section {
            title: title.into(),
            entries: entries.collect(),
        });
    }
    sections.retain(|section| !section.entries.is_empty());
    sections
}

fn command_entry(app: &App, spec: &CommandSpec) -> Line {
    let keys: Vec<_> = app.keymap.keys(spec.command).collect();
    let tone = match app.why_unavailable(spec.command) {
        Some(_) => Tone::Muted,
        None => Tone::Text,
    };
    entry(&keys.join(" "), spec.help, tone)
}

fn entry(keys: &str, help: &str, tone: Tone) -> Line {
    Line::new(format!("{keys:<12}"), Tone::Key).with(help, tone)
}

/// Puts each section in whichever column is shortest so far, and returns the rows across them.
fn in_columns(sections: Vec<Section>, column_count: usize) -> Vec<Line> {
    let mut columns = vec![Vec::new(); column_count];
    for section in sections {
        if let Some(shortest) = columns.iter_mut().min_by_key(|column| column.len()) {
            shortest.push(Line::new(section.title, Tone::Heading));
            shortest.extend(section.entries);
            shortest.push(Line::default());
        }
    }
    // The blank line after the last section is left off.
    let height = columns.iter().map(Vec::len).max().unwrap_or(1) - 1;
    let mut rows = Vec::new();
    for index in 0..height {
        let mut row = Line::default();
        for column in &columns {
            let cell = column.get(index).cloned().unwrap_or_default();
            row = row.then(cell.fit(COLUMN_WIDTH));
        }
        rows.push(row);
    }
    rows
}
