//! Audit lines as CSV, which is safe to open in a spreadsheet.

use serde_json::Value;

use crate::model::text;

/// A line's other fields go into one last column, as JSON.
const COLUMNS: [&str; 14] = [
    "seq", "at", "kind", "by", "actor", "verified", "workflow", "run_id", "step", "gate_id",
    "title", "decision", "comment", "hash",
];

pub fn header() -> Vec<u8> {
    record(COLUMNS.into_iter().chain(["details"]).map(String::from))
}

pub fn row(mut line: Value) -> Vec<u8> {
    let mut take = |column| line.as_object_mut()?.shift_remove(column);
    let mut values: Vec<_> = COLUMNS
        .iter()
        .map(|column| take(*column).unwrap_or_default())
        .collect();
    values.push(line);
    record(values.iter().map(cell))
}

/// A spreadsheet runs a cell that starts like a formula, and shows one that starts with `'` as text.
fn cell(value: &Value) -> String {
    let plain = if value.is_null() {
        "".into()
    } else {
        text::plain(value)
    };
    let clean = text::clean(&plain);
    if clean.trim_start().starts_with(['=', '+', '-', '@']) {
        return format!("'{clean}");
    }
    clean.into_owned()
}

fn record(cells: impl Iterator<Item = String>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Writing to memory cannot fail.
    let _ = writer.write_record(cells);
    writer.into_inner().unwrap_or_default()
}
