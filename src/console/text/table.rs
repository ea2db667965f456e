//! Rows of cells, as aligned columns that wrap inside their cells.

use std::sync::Arc;

use super::line::{Line, TableRow, TableRowKind};
use super::word_wrap::word_wrap;
use crate::console::theme::Tone;

/// A wider cell wraps even when wrapping is off, so that one long value does not push every row
/// apart.
const MAX_COLUMN_WIDTH: usize = 48;
/// Columns that are narrower than this get no spaces beside their dividers.
const CRAMPED_COLUMN_WIDTH: usize = 12;
/// Columns are not squeezed below this. The table is cut instead, and scrolls once wrapping is off.
const MIN_COLUMN_WIDTH: usize = 4;
const DIVIDER: &str = " │ ";
const TIGHT_DIVIDER: &str = "│";
/// In a narrow column, a long word breaks after one of these.
const JOINERS: &[&str] = &["-", "/", "_"];

/// The first row is the heading.
pub fn table(rows: Vec<Vec<Line>>) -> Vec<Line> {
    let column_widths = widest_cells(&rows);
    let line = |kind, cells| {
        let column_widths = column_widths.clone();
        TableRow {
            kind,
            cells,
            column_widths,
        }
        .into_line()
    };
    let mut rows = rows.into_iter();
    let Some(heading) = rows.next() else {
        return Vec::new();
    };
    let heading = heading
        .into_iter()
        .map(|cell| cell.with_tone(Tone::Heading));
    let mut lines = vec![
        line(TableRowKind::Heading, heading.collect()),
        line(TableRowKind::Rule, Vec::new()),
    ];
    for cells in rows {
        let cells = cells.into_iter().map(colour_if_number);
        lines.push(line(TableRowKind::Values, cells.collect()));
    }
    lines
}

fn widest_cells(rows: &[Vec<Line>]) -> Arc<[usize]> {
    let column_count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0; column_count];
    for row in rows {
        for (column, cell) in row.iter().enumerate() {
            widths[column] = widths[column].max(cell.width());
        }
    }
    widths.into()
}

fn is_number(cell: &Line) -> bool {
    cell.text().parse::<f64>().is_ok_and(f64::is_finite)
}

fn colour_if_number(cell: Line) -> Line {
    if is_number(&cell) {
        cell.with_tone(Tone::Number)
    } else {
        cell
    }
}

struct Columns {
    widths: Vec<usize>,
    divider: &'static str,
}

impl TableRow {
    /// The line's own text has all the cells on one row. That is what is searched and copied.
    fn into_line(self) -> Line {
        let mut line = self.join(self.cells.clone(), &self.full_width_columns());
        line.table_row = Some(Box::new(self));
        line
    }

    /// Its rows with no limit on the table's width, for scrolling sideways.
    pub fn at_full_width(&self) -> Vec<Line> {
        self.wrap_cells(&self.full_width_columns())
    }

    /// Its rows in `room` cells. Every line of a table puts its dividers in the same places.
    pub fn wrap(&self, room: usize) -> Vec<Line> {
        let columns = self
            .squeezed_columns(room, DIVIDER, CRAMPED_COLUMN_WIDTH)
            .or_else(|| self.squeezed_columns(room, TIGHT_DIVIDER, MIN_COLUMN_WIDTH));
        if let Some(columns) = columns {
            return self.wrap_cells(&columns);
        }
        let rows = self.at_full_width().into_iter();
        rows.map(|row| row.truncate(room)).collect()
    }

    fn widths_capped_at(&self, cap: usize) -> impl Iterator<Item = usize> {
        self.column_widths.iter().map(move |width| cap.min(*width))
    }

    fn full_width_columns(&self) -> Columns {
        Columns {
            widths: self.widths_capped_at(MAX_COLUMN_WIDTH).collect(),
            divider: DIVIDER,
        }
    }

    /// Narrows the widest columns until all fit. `None` if they would be narrower than `min_width`.
    fn squeezed_columns(
        &self,
        room: usize,
        divider: &'static str,
        min_width: usize,
    ) -> Option<Columns> {
        let column_count = self.column_widths.len();
        let room = room.checked_sub(column_count.saturating_sub(1) * divider.chars().count())?;
        let fits = |cap: &usize| self.widths_capped_at(*cap).sum::<usize>() <= room;
        let cap = (min_width..=room).take_while(fits).last()?;
        let mut widths: Vec<_> = self.widths_capped_at(cap).collect();

        // What is left over goes to the columns that are nearest to being whole.
        let spare = room - widths.iter().sum::<usize>();
        let mut squeezed: Vec<_> = (0..column_count)
            .filter(|column| self.column_widths[*column] > cap)
            .collect();
        squeezed.sort_by_key(|column| self.column_widths[*column]);
        for column in squeezed.into_iter().take(spare) {
            widths[column] += 1;
        }
        Some(Columns { widths, divider })
    }

    fn wrap_cells(&self, columns: &Columns) -> Vec<Line> {
        let mut wrapped = Vec::new();
        for (cell, width) in self.cells.iter().zip(&columns.widths) {
            wrapped.push(word_wrap(cell, *width, JOINERS));
        }
        let height = wrapped.iter().map(Vec::len).max().unwrap_or(1);
        let mut rows = Vec::new();
        for index in 0..height {
            let parts = wrapped
                .iter()
                .map(|cell| cell.get(index).cloned().unwrap_or_default());
            rows.push(self.join(parts.collect(), columns));
        }
        rows
    }

    /// Makes one row of the screen from the part of each cell that goes in it.
    fn join(&self, parts: Vec<Line>, columns: &Columns) -> Line {
        if self.kind == TableRowKind::Rule {
            return rule(columns);
        }
        let count = parts.len();
        let mut row = Line::default();
        for (column, part) in parts.into_iter().enumerate() {
            let width = columns.widths[column];
            let is_last = column + 1 == count;
            let holds_number = self.kind == TableRowKind::Values && is_number(&self.cells[column]);
            let aligned = if holds_number && part.width() <= width {
                part.align_right(width)
            } else if is_last {
                part
            } else {
                part.pad(width)
            };
            row = row.then(aligned);
            if !is_last {
                row.push(columns.divider, Tone::Border);
            }
        }
        row
    }
}

fn rule(columns: &Columns) -> Line {
    let crossing = columns.divider.replace(' ', "─").replace('│', "┼");
    let strokes: Vec<_> = columns
        .widths
        .iter()
        .map(|width| "─".repeat(*width))
        .collect();
    Line::new(strokes.join(&crossing), Tone::Border)
}
