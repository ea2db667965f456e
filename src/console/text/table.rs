//! Rows of cells, as aligned columns that wrap inside their cells.

use std::sync::Arc;

use regex::Regex;

use super::Line;
use crate::console::theme::Tone;

/// A wider cell wraps even in a table that scrolls, so that one long value does not push every row apart.
const WIDEST_COLUMN: usize = 48;
/// Columns narrower than this get no space beside their dividers.
const CRAMPED_COLUMN: usize = 12;
/// Columns are not squeezed below this. The table is cut instead, and scrolls once wrapping is off.
const NARROWEST_COLUMN: usize = 4;
const DIVIDER: &str = " │ ";

/// The first row is the heading.
pub fn table(rows: Vec<Vec<Line>>) -> Vec<Line> {
    let mut widths: Vec<usize> = Vec::new();
    for row in &rows {
        widths.resize(widths.len().max(row.len()), 0);
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.width().max(*width));
    }
    let widths: Arc<[usize]> = widths.into();
    let line = |kind| {
        Line::of_row(Row {
            kind,
            widths: widths.clone(),
        })
    };
    let mut rows = rows.into_iter();
    let Some(heading) = rows.next() else {
        return Vec::new();
    };
    let heading = heading
        .into_iter()
        .map(|cell| cell.toned(Tone::Heading))
        .collect();
    let mut out = vec![line(Kind::Heading(heading)), line(Kind::Rule)];
    out.extend(rows.map(|cells| line(Kind::Values(cells.into_iter().map(tone_number).collect()))));
    out
}

fn is_number(cell: &Line) -> bool {
    cell.text().parse::<f64>().is_ok_and(f64::is_finite)
}

fn tone_number(cell: Line) -> Line {
    if is_number(&cell) {
        cell.toned(Tone::Number)
    } else {
        cell
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    kind: Kind,
    /// Of the widest cell in each column of the table.
    widths: Arc<[usize]>,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    Heading(Vec<Line>),
    Rule,
    Values(Vec<Line>),
}

struct Columns {
    widths: Vec<usize>,
    divider: &'static str,
}

impl Row {
    /// The row on one line, which is what is searched and copied.
    pub fn line(&self) -> Line {
        self.join(self.cells().to_vec(), &self.roomy_columns())
    }

    /// The row as wide as it likes, for scrolling sideways.
    pub fn spread(&self) -> Vec<Line> {
        self.wrap_cells(&self.roomy_columns())
    }

    /// The row in `room` columns. Every row of a table puts its dividers in the same places.
    pub fn wrap(&self, room: usize) -> Vec<Line> {
        let columns = self
            .fit(room, DIVIDER, CRAMPED_COLUMN)
            .or_else(|| self.fit(room, "│", NARROWEST_COLUMN));
        match columns {
            Some(columns) => self.wrap_cells(&columns),
            None => self
                .spread()
                .into_iter()
                .map(|line| line.cut(room))
                .collect(),
        }
    }

    fn roomy_columns(&self) -> Columns {
        Columns {
            widths: self
                .widths
                .iter()
                .map(|width| WIDEST_COLUMN.min(*width))
                .collect(),
            divider: DIVIDER,
        }
    }

    fn wrap_cells(&self, columns: &Columns) -> Vec<Line> {
        let wrapped: Vec<_> = self
            .cells()
            .iter()
            .zip(&columns.widths)
            .map(|(cell, width)| cell.wrap_cell(*width))
            .collect();
        let height = wrapped.iter().map(Vec::len).max().unwrap_or(1);
        let parts = |n: usize| {
            wrapped
                .iter()
                .map(|cell| cell.get(n).cloned().unwrap_or_default())
                .collect()
        };
        (0..height).map(|n| self.join(parts(n), columns)).collect()
    }

    pub fn with_matches(&self, pattern: &Regex) -> Self {
        let mut row = self.clone();
        if let Kind::Heading(cells) | Kind::Values(cells) = &mut row.kind {
            cells
                .iter_mut()
                .for_each(|cell| *cell = cell.with_matches(pattern));
        }
        row
    }

    fn cells(&self) -> &[Line] {
        match &self.kind {
            Kind::Heading(cells) | Kind::Values(cells) => cells,
            Kind::Rule => &[],
        }
    }

    /// Narrows the widest columns until all fit, unless that would make them narrower than `least`.
    fn fit(&self, room: usize, divider: &'static str, least: usize) -> Option<Columns> {
        let dividers = self.widths.len().saturating_sub(1) * divider.chars().count();
        let room = room.checked_sub(dividers)?;
        let capped = |cap: usize| self.widths.iter().map(move |width| cap.min(*width));
        let cap = (least..=room)
            .take_while(|cap| capped(*cap).sum::<usize>() <= room)
            .last()?;
        let mut widths: Vec<_> = capped(cap).collect();
        // What is left over goes to the columns that are nearest to being whole.
        let mut squeezed: Vec<_> = (0..widths.len())
            .filter(|n| self.widths[*n] > cap)
            .collect();
        squeezed.sort_by_key(|n| self.widths[*n]);
        let spare = room - widths.iter().sum::<usize>();
        squeezed
            .into_iter()
            .take(spare)
            .for_each(|n| widths[n] += 1);
        Some(Columns { widths, divider })
    }

    fn join(&self, cells: Vec<Line>, columns: &Columns) -> Line {
        if self.kind == Kind::Rule {
            let crossing = columns.divider.replace(' ', "─").replace('│', "┼");
            let strokes: Vec<_> = columns
                .widths
                .iter()
                .map(|width| "─".repeat(*width))
                .collect();
            return Line::new(strokes.join(&crossing), Tone::Border);
        }
        let count = cells.len();
        let mut line = Line::default();
        for (n, (cell, width)) in cells.into_iter().zip(&columns.widths).enumerate() {
            let is_last = n + 1 == count;
            let to_the_right = matches!(&self.kind, Kind::Values(whole) if is_number(&whole[n]));
            line = line.then(match cell {
                cell if to_the_right && cell.width() <= *width => cell.right(*width),
                cell if is_last => cell,
                cell => cell.pad(*width),
            });
            if !is_last {
                line.push(columns.divider, Tone::Border);
            }
        }
        line
    }
}
