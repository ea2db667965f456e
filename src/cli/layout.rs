//! The two layouts for people: a table, and a list of labelled facts.

use jiff::tz::TimeZone;
use unicode_width::UnicodeWidthStr;

use super::output;
use crate::model::{Time, text};

const COLUMN_GAP: usize = 2;
const MAX_CELL_WIDTH: usize = 100;
/// A longer label pushes its own value to the right, but not the others.
const MAX_LABEL_WIDTH: usize = 24;

/// Prints aligned columns. A column that is empty in every row is left out.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut lines = vec![headings.map(str::to_owned)];
    let mut content_widths = [0; N];
    for row in rows {
        let row =
            row.map(|cell| text::truncate(&text::one_line(&cell), MAX_CELL_WIDTH).into_owned());
        for (width, cell) in content_widths.iter_mut().zip(&row) {
            *width = cell.width().max(*width);
        }
        lines.push(row);
    }

    let mut out = String::new();
    for line in &lines {
        for (column, cell) in line.iter().enumerate() {
            if content_widths[column] == 0 {
                continue;
            }
            let width = content_widths[column].max(headings[column].len());
            out.push_str(cell);
            out.push_str(&" ".repeat(width + COLUMN_GAP - cell.width()));
        }
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
    output::raw(out.as_bytes());
}

/// A time in the user's zone, for a cell of a table. Empty if there is none.
pub fn time_cell(time: Option<Time>) -> String {
    match time {
        Some(time) => time.clock(Time::now(), &TimeZone::system()),
        None => String::new(),
    }
}

/// Labels and values. A value's later lines are indented, so that none can pose as a label.
#[derive(Default)]
pub struct Facts(Vec<Fact>);

struct Fact {
    label: String,
    value: String,
}

impl Facts {
    /// A fact whose value is empty is left out.
    pub fn add(&mut self, label: &str, value: impl ToString) {
        let value = value.to_string();
        if !value.is_empty() {
            let label = text::one_line(label);
            self.0.push(Fact { label, value });
        }
    }

    pub fn add_optional(&mut self, label: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.add(label, value);
        }
    }

    pub fn print(&self) {
        let widest_label = self.0.iter().map(|fact| fact.label.width()).max();
        let value_column = widest_label.unwrap_or(0).min(MAX_LABEL_WIDTH) + COLUMN_GAP;
        let indented_newline = format!("\n{}", " ".repeat(value_column));
        let mut out = String::new();
        for Fact { label, value } in &self.0 {
            let gap = value_column.saturating_sub(label.width()).max(COLUMN_GAP);
            let value = text::clean(value.trim_end()).replace('\n', &indented_newline);
            out.push_str(&format!("{label}{}{value}\n", " ".repeat(gap)));
        }
        output::raw(out.as_bytes());
    }
}
