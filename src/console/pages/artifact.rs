//! An artifact, made ready to read.

use std::sync::Arc;

use jsonformat::Indentation;
use serde::de::IgnoredAny;

use crate::console::text::{Decoded, Line, Plain, csv, diff, markdown, patch};
use crate::console::theme::Tone;
use crate::model::text;

/// Read first from a large file, so that it paints before the rest is in.
pub const FIRST_BYTES: usize = 128 << 10;
/// A larger Markdown or CSV file is shown as written.
const LARGEST_RENDERED: usize = 2 << 20;
/// JSON that would be larger than this once indented is shown as written.
const LARGEST_INDENTED: usize = 64 << 20;
/// JSON on several lines, none longer than this, is laid out well enough already.
const LONGEST_JSON_LINE: usize = 120;
const MOST_FILES_LISTED: usize = 12;

#[derive(Clone, Debug, Default)]
pub struct Opened {
    /// The text with nothing applied. `None` for a binary file.
    pub written: Option<Arc<Plain>>,
    /// The text to read: with its colours applied, or indented, or else the same as `written`.
    pub plain: Option<Arc<Plain>>,
    /// Shown in place of `plain`: Markdown, a table, or what a binary file is.
    pub rendered: Option<Vec<Line>>,
    /// It starts with wrapping off, as suits a sheet.
    pub scrolls: bool,
    /// Goes above the text: warnings, and the files of a diff.
    pub summary: Vec<Line>,
    /// More is still being read.
    pub partial: bool,
    /// Some bytes were not valid text, and have been replaced.
    pub lossy: bool,
}

impl Opened {
    /// Whether what is shown at first differs from the text as written.
    pub fn is_formatted(&self) -> bool {
        match (&self.written, &self.plain) {
            (Some(written), Some(plain)) => self.rendered.is_some() || !Arc::ptr_eq(written, plain),
            _ => false,
        }
    }
}

/// Only indexes the text, which is quick. `bytes` are the first of `size`.
pub fn open(name: &str, bytes: Vec<u8>, size: u64) -> Opened {
    let partial = (bytes.len() as u64) < size;
    let binary = describe_binary(&bytes, size);
    let mut decoded = Decoded::new(bytes);
    if decoded.is_binary() {
        return Opened {
            rendered: Some(binary),
            ..Opened::default()
        };
    }
    if partial {
        // The read may have ended inside a character, so faults are judged once the whole is in.
        decoded.text.truncate(
            decoded
                .text
                .trim_end_matches(char::REPLACEMENT_CHARACTER)
                .len(),
        );
        decoded.not_valid = None;
    }
    let mut summary = decoded
        .not_valid
        .map(|encoding| warn_of_encoding(encoding, &decoded.text))
        .unwrap_or_default();
    let written = Arc::new(Plain::written(name, decoded.text));
    let plain = written
        .as_output()
        .map_or_else(|| written.clone(), Arc::new);
    match &plain.files {
        _ if written.len() == 0 => summary.push(Line::new("This file is empty.", Tone::Muted)),
        Some(files) if !partial => summary.extend(summarise(files, &plain.text, &written.text)),
        _ => {}
    }
    let lossy = decoded.not_valid.is_some();
    Opened {
        written: Some(written),
        plain: Some(plain),
        summary,
        partial,
        lossy,
        ..Opened::default()
    }
}

/// Slower. Adds the view that suits Markdown, CSV or JSON; `None` for anything else.
pub fn format(mut opened: Opened) -> Option<Opened> {
    let (written, plain) = (opened.written.clone()?, opened.plain.clone()?);
    let extension = plain
        .name
        .rsplit_once('.')
        .map(|(_, extension)| extension.to_lowercase())
        .unwrap_or_default();
    let can_render = (1..=LARGEST_RENDERED).contains(&written.text.len());
    match extension.as_str() {
        "md" | "markdown" if can_render => opened.rendered = Some(markdown::render(&written.text)),
        "csv" if can_render => add_table(&mut opened, &plain.text, csv::SEPARATORS),
        "tsv" if can_render => add_table(&mut opened, &plain.text, b"\t"),
        _ => {
            // Named so that it is highlighted as JSON, whatever the file is called.
            opened.plain = Some(Arc::new(Plain::written(
                "indented.json",
                indent_json(&plain.text)?,
            )));
        }
    }
    Some(opened)
}

fn add_table(opened: &mut Opened, text: &str, separators: &[u8]) {
    match csv::render(text, separators) {
        Ok(table) => {
            opened.rendered = Some(table);
            // With wrapping off, a warning would be cut.
            opened.scrolls = opened.summary.is_empty();
        }
        Err(faults) if faults.is_empty() => {}
        Err(faults) => {
            opened
                .summary
                .extend(faults.iter().map(|fault| Line::new(fault, Tone::Warn)));
            opened.summary.extend([
                Line::new("So it is shown as written, not as a table.", Tone::Muted),
                Line::default(),
            ]);
        }
    }
}

/// Changes only the white space between tokens, so digits, escapes, and repeated keys stay as they are.
fn indent_json(text: &str) -> Option<String> {
    let text = text.trim();
    let is_candidate = text.starts_with(['{', '[']) && text.len() <= LARGEST_INDENTED;
    if !is_candidate
        || (text.contains('\n') && text.lines().all(|line| line.len() <= LONGEST_JSON_LINE))
    {
        return None;
    }
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    // Of a fixed size, since deep nesting makes the indents far larger than the text. Unused pages take no memory.
    let mut buffer = vec![0; LARGEST_INDENTED];
    let mut out = std::io::Cursor::new(buffer.as_mut_slice());
    jsonformat::format_reader_writer(text.as_bytes(), &mut out, Indentation::TwoSpace).ok()?;
    let length = out.position() as usize;
    buffer.truncate(length);
    buffer.shrink_to_fit();
    String::from_utf8(buffer).ok()
}

fn warn_of_encoding(encoding: &str, text: &str) -> Vec<Line> {
    let before = text
        .split(char::REPLACEMENT_CHARACTER)
        .next()
        .unwrap_or_default();
    let line = before.matches('\n').count() + 1;
    let cause = format!(
        "This file is not {encoding}. From line {line}, bytes that cannot be read are shown as \u{fffd}."
    );
    let next_step =
        "Save it and open it in a program that knows its encoding, or ask for it as UTF-8.";
    vec![
        Line::new(cause, Tone::Warn),
        Line::new(next_step, Tone::Muted),
        Line::default(),
    ]
}

/// `text` is the diff that `files` were found in, and `written` is the same with any style codes.
fn summarise(files: &[patch::File], text: &str, written: &str) -> Vec<Line> {
    let mut total = Line::new(text::count(files.len(), "file"), Tone::Strong);
    if files.iter().any(|file| file.has_hunks) {
        let added = files.iter().map(|file| file.added).sum();
        let removed = files.iter().map(|file| file.removed).sum();
        total = total
            .with("  ", Tone::Text)
            .then(diff::counts(added, removed));
    }
    let mut out = vec![total];
    let describe = |file: &patch::File| patch::describe(&text[file.header.clone()]);
    for file in files.iter().take(MOST_FILES_LISTED) {
        let counts = if file.has_hunks {
            diff::counts(file.added, file.removed)
        } else {
            Line::default()
        };
        let lead = Line::default()
            .pad(2)
            .then(counts)
            .pad(12)
            .with(" ", Tone::Text);
        out.push(lead.hang().with(describe(file), Tone::Text));
    }
    if files.len() > MOST_FILES_LISTED {
        out.push(Line::new(
            format!("  and {} more", files.len() - MOST_FILES_LISTED),
            Tone::Muted,
        ));
    }
    if let Some(file) = files.iter().find(|file| file.miscounted) {
        let warning = format!(
            "A hunk of {} is not the length that its @@ line gives.",
            describe(file)
        );
        out.push(
            Line::new(warning, Tone::Warn)
                .with(" The diff may be cut short or edited.", Tone::Warn),
        );
    }
    let has_codes =
        |line: &str| line.starts_with(['+', '-']) && text::style_codes(line).next().is_some();
    if written.len() != text.len() && written.lines().any(has_codes) {
        out.push(Line::new(
            "Changed lines hold colour codes, which show only in the text as written.",
            Tone::Warn,
        ));
    }
    out.push(Line::default());
    out
}

fn describe_binary(bytes: &[u8], size: u64) -> Vec<Line> {
    let start: Vec<_> = bytes
        .iter()
        .take(16)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    vec![
        Line::new(
            format!(
                "This is a binary file of {}, so it is not shown. You can save it.",
                text::size(size)
            ),
            Tone::Text,
        ),
        Line::new(
            "Text in UTF-16 with no byte-order mark also looks like this.",
            Tone::Muted,
        ),
        Line::new(format!("It starts {}", start.join(" ")), Tone::Muted),
    ]
}
