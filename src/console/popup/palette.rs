//! The palette: a query, and the entries that match it.

use super::window::{BORDER_COLUMNS, Content, Popup, Scroll, key_hints};
use crate::console::state::{App, Palette, PaletteEntry};
use crate::console::text::Line;
use crate::console::theme::Tone;

const MAX_WIDTH: u16 = 78;
/// Always this many, so that the box holds still while the query is typed.
const ROWS: usize = 12;
const NAME_COLUMNS: usize = 24;
const KEY_COLUMNS: usize = 9;

pub fn palette(app: &App, palette: &Palette) -> Popup {
    let width = app.size.width.saturating_sub(2).min(MAX_WIDTH);
    let columns = usize::from(width).saturating_sub(BORDER_COLUMNS);
    let entries = app.palette_entries(&palette.query.text);
    let first = (palette.selected + 1).saturating_sub(ROWS);

    let mut rows = Vec::new();
    for (index, entry) in entries.iter().enumerate().skip(first).take(ROWS) {
        rows.push(row(entry, index == palette.selected, columns));
    }
    if entries.is_empty() {
        rows.push(Line::new(" Nothing matches.", Tone::Muted));
    }
    rows.resize(ROWS, Line::default());

    let hints = key_hints([("enter", "run"), ("esc", "close")]);
    let mut content = Content::titled("Commands", hints, rows);
    let query = Line::new(": ", Tone::Key).then(palette.query.cursor_line());
    content.fixed_above.push(query);
    let selected_row = palette.selected - first;
    Popup::centred(
        content,
        app.size,
        width,
        Scroll::Reveal(selected_row..selected_row + 1),
    )
}

fn row(entry: &PaletteEntry, is_selected: bool, columns: usize) -> Line {
    let marker = if is_selected { "▌" } else { " " };
    let name_tone = if entry.available {
        Tone::Strong
    } else {
        Tone::Muted
    };
    let key = Line::new(&entry.key, Tone::Key).align_right(KEY_COLUMNS);
    let row = Line::new(marker, Tone::Focus)
        .with(&entry.name, name_tone)
        .pad(NAME_COLUMNS)
        .with(&entry.help, Tone::Muted)
        .fit(columns.saturating_sub(KEY_COLUMNS))
        .then(key);
    if is_selected {
        row.with_tone(Tone::Selected)
    } else {
        row
    }
}
