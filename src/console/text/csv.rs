//! CSV as a table, but only if every value would stand under its own heading.

use std::fmt;
use std::ops::Range;

use csv::{ReaderBuilder, StringRecord};

use super::line::{Line, MAX_LINE_BYTES};
use super::styles::output_lines;
use super::table::table;
use crate::console::theme::Tone;
use crate::model::text;

/// A later one wins a tie, since a comma is often part of a value and a tab seldom is.
pub const SEPARATORS: &[u8] = b",;\t";
/// A longer row would be slow to draw.
const MAX_ROW_BYTES: usize = 16 * MAX_LINE_BYTES;
const MAX_LINES_NAMED: usize = 5;

pub enum NotATable {
    /// Nothing is wrong with it, but a table would add nothing.
    OneColumn,
    Faults(Vec<Fault>),
}

pub struct Fault {
    kind: FaultKind,
    /// The numbers of the first few lines that have it.
    lines: Vec<usize>,
    more_lines: usize,
}

enum FaultKind {
    WrongCellCount { expected: usize },
    BadQuote,
    TooLong,
}

struct Record {
    cells: StringRecord,
    /// Where it is in the text.
    source: Range<usize>,
}

/// The file, as split at one separator.
struct Sheet {
    separator: u8,
    /// The rows above the heading.
    titles: Vec<Record>,
    /// The heading comes first.
    rows: Vec<Record>,
}

/// Splits at whichever of `separators` gives the most rows that match their heading.
pub fn render(text: &str, separators: &[u8]) -> Result<Vec<Line>, NotATable> {
    let sheet = separators
        .iter()
        .filter_map(|separator| Sheet::read(text, *separator))
        .max_by_key(|sheet| (sheet.matching_rows(), sheet.columns()))
        .ok_or(NotATable::OneColumn)?;
    let faults = sheet.faults(text);
    if !faults.is_empty() {
        return Err(NotATable::Faults(faults));
    }
    let mut out = Vec::new();
    for title in &sheet.titles {
        let title = title.cells.get(0).unwrap_or_default();
        out.extend(output_lines(&Line::default(), title, Tone::Strong));
    }
    if !out.is_empty() {
        out.push(Line::default());
    }
    out.extend(table(sheet.rows.iter().map(Record::cell_lines).collect()));
    Ok(out)
}

impl Sheet {
    /// `None` if no row can be a heading.
    fn read(text: &str, separator: u8) -> Option<Self> {
        let mut titles = read_records(text, separator)?;
        let heading = titles.iter().position(|record| !record.is_title())?;
        let rows = titles.split_off(heading);
        // One column of amounts such as `1,200` would otherwise pass for a title above a table.
        let heading_is_number = rows[0].cells.as_slice().parse::<f64>().is_ok();
        if heading_is_number && !titles.is_empty() {
            return None;
        }
        Some(Self {
            separator,
            titles,
            rows,
        })
    }

    fn columns(&self) -> usize {
        self.rows[0].cells.len()
    }

    fn matches_heading(&self, row: &Record) -> bool {
        row.cells.len() == self.columns()
    }

    fn matching_rows(&self) -> usize {
        self.rows
            .iter()
            .filter(|row| self.matches_heading(row))
            .count()
    }

    fn faults(&self, text: &str) -> Vec<Fault> {
        let all = || self.titles.iter().chain(&self.rows);
        let uneven = self.rows.iter().filter(|row| !self.matches_heading(row));
        let misquoted = all().filter(|row| !row.is_as_written(text, self.separator));
        let too_long = all().filter(|row| row.is_too_long());
        let expected = self.columns();
        let faults = [
            Fault::on(uneven, FaultKind::WrongCellCount { expected }, text),
            Fault::on(misquoted, FaultKind::BadQuote, text),
            Fault::on(too_long, FaultKind::TooLong, text),
        ];
        faults.into_iter().flatten().collect()
    }
}

/// Leaves out blank rows.
fn read_records(text: &str, separator: u8) -> Option<Vec<Record>> {
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.as_bytes());
    let mut records = Vec::new();
    let mut cells = StringRecord::new();
    let mut start = 0;
    while reader.read_record(&mut cells).ok()? {
        let end = reader.position().byte() as usize;
        let written = text.get(start..end)?.trim_start_matches(['\r', '\n']);
        if !cells.as_slice().trim().is_empty() {
            records.push(Record {
                cells: cells.clone(),
                source: end - written.len()..end,
            });
        }
        start = end;
    }
    Some(records)
}

impl Record {
    fn cell_lines(&self) -> Vec<Line> {
        self.cells
            .iter()
            .map(|cell| Line::new(cell, Tone::Text))
            .collect()
    }

    /// A title has nothing after its first cell, though a spreadsheet pads it with empty ones.
    fn is_title(&self) -> bool {
        self.cells.iter().skip(1).all(|cell| cell.trim().is_empty())
    }

    fn is_too_long(&self) -> bool {
        let has_long_cell = self.cells.iter().any(|cell| cell.len() > MAX_LINE_BYTES);
        has_long_cell || self.source.len() > MAX_ROW_BYTES
    }

    /// Whether writing its cells out again gives its source. The reader silently mends bad quotes,
    /// and drops characters as it does so.
    fn is_as_written(&self, text: &str, separator: u8) -> bool {
        let mut rest = &text[self.source.clone()];
        for cell in &self.cells {
            let written = if rest.starts_with('"') {
                &format!("\"{}\"", cell.replace('"', "\"\""))
            } else {
                cell
            };
            let Some(after) = rest.strip_prefix(written) else {
                return false;
            };
            rest = after.strip_prefix(char::from(separator)).unwrap_or(after);
        }
        true
    }

    fn line_number(&self, text: &str) -> usize {
        text[..self.source.start].matches('\n').count() + 1
    }
}

impl Fault {
    /// `None` if there are no `rows`.
    fn on<'a>(
        mut rows: impl Iterator<Item = &'a Record>,
        kind: FaultKind,
        text: &str,
    ) -> Option<Self> {
        let named = rows.by_ref().take(MAX_LINES_NAMED);
        let lines: Vec<_> = named.map(|row| row.line_number(text)).collect();
        if lines.is_empty() {
            return None;
        }
        let more_lines = rows.count();
        Some(Self {
            kind,
            lines,
            more_lines,
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            FaultKind::WrongCellCount { expected } => {
                write!(
                    f,
                    "The heading has {expected} cells, but there are more or fewer"
                )?;
            }
            FaultKind::BadQuote => write!(f, "A quote is not closed, or has text after it,")?,
            FaultKind::TooLong => write!(f, "There is too much text for a table")?,
        }
        let mut places: Vec<_> = self.lines.iter().map(usize::to_string).collect();
        if self.more_lines > 0 {
            places.push(format!("{} more", self.more_lines));
        }
        match places.as_slice() {
            [one] => write!(f, " on line {one}."),
            several => write!(f, " on lines {}.", text::list(several, "and")),
        }
    }
}
