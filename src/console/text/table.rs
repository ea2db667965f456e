//! Rows of cells, as aligned columns.

use super::Line;
use crate::console::theme::Tone;

/// A wider cell pushes its own row out rather than every row, and is never cut.
const WIDEST_COLUMN: usize = 48;

/// The first row is the heading.
pub fn table(rows: Vec<Vec<Line>>) -> Vec<Line> {
    let mut widths: Vec<usize> = Vec::new();
    for row in &rows {
        widths.resize(widths.len().max(row.len()), 0);
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().min(WIDEST_COLUMN).max(*width));
    }
    let mut out = Vec::new();
    for row in rows {
        let last = row.len().saturating_sub(1);
        let cells =
            row.into_iter().zip(&widths).enumerate().map(|(n, (cell, width))| match cell.text().parse::<f64>() {
                _ if out.is_empty() => cell.toned(Tone::Heading).pad(if n == last { 0 } else { *width }),
                Ok(_) if cell.width() <= *width => cell.toned(Tone::Number).right(*width),
                _ => cell.pad(if n == last { 0 } else { *width }),
            });
        out.push(cells.reduce(|line, cell| line.with(" │ ", Tone::Border).then(cell)).unwrap_or_default());
        if out.len() == 1 {
            out.push(Line::new(
                widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─"),
                Tone::Border,
            ));
        }
    }
    out
}

/// The separator is whichever of comma, semicolon and tab the first line has most of.
pub fn csv(text: &str) -> Vec<Line> {
    let heading = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let delimiter = b"\t;,".iter().copied().max_by_key(|byte| heading.bytes().filter(|other| other == byte).count());
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter.unwrap_or(b','))
        .from_reader(text.as_bytes());
    table(
        reader
            .records()
            .flatten()
            .map(|record| record.iter().map(|cell| Line::new(cell, Tone::Text)).collect())
            .collect(),
    )
}
