//! CSV as a table, but only where every value would stand under its own heading.

use std::ops::Range;

use csv::{ReaderBuilder, StringRecord};

use super::line::LONGEST;
use super::{Line, lines, table};
use crate::console::theme::Tone;
use crate::model::text;

/// The likeliest is last, and wins a tie: a comma is often part of a value, and a tab seldom is.
pub const SEPARATORS: &[u8] = b",;\t";
/// A longer row would be slow to draw.
const LONGEST_ROW: usize = 16 * LONGEST;
const MOST_LINES_NAMED: usize = 5;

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
    /// The heading first.
    rows: Vec<Record>,
}

/// Splits at whichever of `separators` gives the most rows that match their heading.
///
/// If that makes no sound table, the error has the reasons to show. It has none for a file of one column.
pub fn render(text: &str, separators: &[u8]) -> Result<Vec<Line>, Vec<String>> {
    let sheets = separators
        .iter()
        .filter_map(|separator| Sheet::read(text, *separator));
    let Some(sheet) = sheets.max_by_key(|sheet| (sheet.even_rows(), sheet.columns())) else {
        return Err(Vec::new());
    };
    let faults = sheet.faults(text);
    if !faults.is_empty() {
        return Err(faults);
    }
    let mut out = Vec::new();
    for title in &sheet.titles {
        out.extend(lines(
            &Line::default(),
            title.cells.get(0).unwrap_or_default(),
            Tone::Strong,
        ));
    }
    out.extend((!out.is_empty()).then(Line::default));
    let cells = |row: &Record| {
        row.cells
            .iter()
            .map(|cell| Line::new(cell, Tone::Text))
            .collect()
    };
    out.extend(table::table(sheet.rows.iter().map(cells).collect()));
    Ok(out)
}

impl Sheet {
    /// `None` if no row can be a heading.
    fn read(text: &str, separator: u8) -> Option<Self> {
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
        // A title has nothing after its first cell, though a spreadsheet pads it with empty ones.
        let heading = records
            .iter()
            .position(|row| row.cells.iter().skip(1).any(|cell| !cell.trim().is_empty()))?;
        let rows = records.split_off(heading);
        // A column of amounts such as `1,200` is not a title above a table.
        let is_amount = rows[0].cells.as_slice().parse::<f64>().is_ok() && heading > 0;
        (!is_amount).then_some(Self {
            separator,
            titles: records,
            rows,
        })
    }

    fn columns(&self) -> usize {
        self.rows[0].cells.len()
    }

    fn even_rows(&self) -> usize {
        self.rows
            .iter()
            .filter(|row| row.cells.len() == self.columns())
            .count()
    }

    fn faults(&self, text: &str) -> Vec<String> {
        let all = || self.titles.iter().chain(&self.rows);
        let uneven = self
            .rows
            .iter()
            .filter(|row| row.cells.len() != self.columns());
        let misquoted = all().filter(|row| !row.is_as_written(text, self.separator));
        let long = all().filter(|row| {
            row.source.len() > LONGEST_ROW || row.cells.iter().any(|cell| cell.len() > LONGEST)
        });
        let faults = [
            (
                format!(
                    "The heading has {} cells, but there are more or fewer",
                    self.columns()
                ),
                name_lines(text, uneven),
            ),
            (
                "A quote is not closed, or has text after it,".into(),
                name_lines(text, misquoted),
            ),
            (
                "There is too much text for a table".into(),
                name_lines(text, long),
            ),
        ];
        faults
            .into_iter()
            .filter_map(|(fault, lines)| Some(format!("{fault} on {}.", lines?)))
            .collect()
    }
}

impl Record {
    /// Whether its cells spell its source. The reader mends bad quotes without a word, and so drops characters.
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
}

/// "line 2", "lines 2, 3 and 7".
fn name_lines<'a>(text: &str, mut rows: impl Iterator<Item = &'a Record>) -> Option<String> {
    let number = |row: &Record| (text[..row.source.start].matches('\n').count() + 1).to_string();
    let mut numbers: Vec<_> = rows.by_ref().take(MOST_LINES_NAMED).map(number).collect();
    let more = rows.count();
    numbers.extend((more > 0).then(|| format!("{more} more")));
    match numbers.as_slice() {
        [] => None,
        [one] => Some(format!("line {one}")),
        several => Some(format!("lines {}", text::list(several, "and"))),
    }
}
