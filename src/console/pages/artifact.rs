//! Makes an artifact's bytes ready to read: first as text, which is quick, and then formatted.

use std::sync::Arc;

use jsonformat::Indentation;
use serde::de::IgnoredAny;

use super::diff_summary::diff_summary;
use crate::console::text::csv::{self, NotATable};
use crate::console::text::{Decoded, Line, TextFile, markdown};
use crate::console::theme::Tone;
use crate::model::text;

/// This much of a large file is read and shown before the rest.
pub const FIRST_BYTES: usize = 128 << 10;
/// A larger Markdown or CSV file is shown as written.
const MAX_RENDERED_BYTES: usize = 2 << 20;
/// JSON that would be larger than this once indented is shown as written.
const MAX_INDENTED_BYTES: usize = 64 << 20;
/// JSON on several lines, none longer than this, is laid out well enough already.
const MAX_JSON_LINE: usize = 120;
const BINARY_BYTES_SHOWN: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct OpenedArtifact {
    /// The text exactly as written. `None` for a binary file.
    pub verbatim: Option<Arc<TextFile>>,
    /// The text with its colour codes applied, or indented. Otherwise the same as `verbatim`.
    pub readable: Option<Arc<TextFile>>,
    /// Shown in place of `readable`: Markdown, a table, or a description of a binary file.
    pub rendered: Option<Vec<Line>>,
    /// It is a table, and reads best with wrapping off.
    pub starts_unwrapped: bool,
    /// Goes above the text: warnings, and the files of a diff.
    pub summary: Vec<Line>,
    /// This is only the start, and the rest is still being read.
    pub partial: bool,
    /// Some bytes were not valid text, and have been replaced.
    pub lossy: bool,
}

impl OpenedArtifact {
    /// Whether what is shown at first differs from the text as written.
    pub fn is_formatted(&self) -> bool {
        let (Some(verbatim), Some(readable)) = (&self.verbatim, &self.readable) else {
            return false;
        };
        self.rendered.is_some() || !Arc::ptr_eq(verbatim, readable)
    }

    /// 0 if it is not a diff.
    pub fn diff_file_count(&self) -> usize {
        let files = self
            .readable
            .as_ref()
            .and_then(|text| text.diff_files.as_ref());
        files.map_or(0, Vec::len)
    }
}

/// Only indexes the text, which is quick. `bytes` may be just the start of a file of `size` bytes.
pub fn open(name: &str, bytes: Vec<u8>, size: u64) -> OpenedArtifact {
    let partial = (bytes.len() as u64) < size;
    let first_bytes = bytes[..bytes.len().min(BINARY_BYTES_SHOWN)].to_vec();
    let mut decoded = Decoded::new(bytes);
    if decoded.is_binary() {
        return OpenedArtifact {
            rendered: Some(describe_binary(&first_bytes, size)),
            ..OpenedArtifact::default()
        };
    }
    if partial {
        // The read may have ended inside a character, so the encoding is judged once all is in.
        let whole_characters = decoded.text.trim_end_matches(char::REPLACEMENT_CHARACTER);
        decoded.text.truncate(whole_characters.len());
        decoded.invalid_in = None;
    }
    let mut summary = match decoded.invalid_in {
        Some(encoding) => encoding_warning(encoding, &decoded.text),
        None => Vec::new(),
    };
    let verbatim = Arc::new(TextFile::verbatim(name, decoded.text));
    let readable = match verbatim.as_program_output() {
        Some(output) => Arc::new(output),
        None => verbatim.clone(),
    };
    if verbatim.row_count() == 0 {
        summary.push(Line::new("This file is empty.", Tone::Muted));
    } else if !partial && let Some(files) = &readable.diff_files {
        summary.extend(diff_summary(files, &readable.text, &verbatim.text));
    }
    OpenedArtifact {
        verbatim: Some(verbatim),
        readable: Some(readable),
        summary,
        partial,
        lossy: decoded.invalid_in.is_some(),
        ..OpenedArtifact::default()
    }
}

/// Adds the view that suits Markdown, CSV or JSON, which can be slow. `None` for any other file.
pub fn format(mut opened: OpenedArtifact) -> Option<OpenedArtifact> {
    let verbatim = opened.verbatim.clone()?;
    let readable = opened.readable.clone()?;
    let extension = match readable.name.rsplit_once('.') {
        Some((_, extension)) => extension.to_lowercase(),
        None => String::new(),
    };
    let can_render = (1..=MAX_RENDERED_BYTES).contains(&verbatim.text.len());
    match extension.as_str() {
        "md" | "markdown" if can_render => opened.rendered = Some(markdown::render(&verbatim.text)),
        "csv" if can_render => add_table(&mut opened, &readable.text, csv::SEPARATORS),
        "tsv" if can_render => add_table(&mut opened, &readable.text, b"\t"),
        _ => {
            let indented = indent_json(&readable.text)?;
            // The name has it highlighted as JSON, whatever the artifact is called.
            opened.readable = Some(Arc::new(TextFile::verbatim("indented.json", indented)));
        }
    }
    Some(opened)
}

fn add_table(opened: &mut OpenedArtifact, text: &str, separators: &[u8]) {
    match csv::render(text, separators) {
        Ok(table) => {
            opened.rendered = Some(table);
            // With wrapping off, a warning would be cut.
            opened.starts_unwrapped = opened.summary.is_empty();
        }
        Err(NotATable::OneColumn) => {}
        Err(NotATable::Faults(faults)) => {
            for fault in faults {
                opened
                    .summary
                    .push(Line::new(fault.to_string(), Tone::Warn));
            }
            let outcome = Line::new("So it is shown as written, not as a table.", Tone::Muted);
            opened.summary.extend([outcome, Line::default()]);
        }
    }
}

/// Changes only the white space between tokens, so digits, escapes and repeated keys stay as they
/// are. `None` if the text is not JSON, or is better left alone.
fn indent_json(text: &str) -> Option<String> {
    let text = text.trim();
    if !text.starts_with(['{', '[']) || text.len() > MAX_INDENTED_BYTES {
        return None;
    }
    let is_laid_out = text.contains('\n') && text.lines().all(|line| line.len() <= MAX_JSON_LINE);
    if is_laid_out || serde_json::from_str::<IgnoredAny>(text).is_err() {
        return None;
    }
    // Deep nesting can make the indents far larger than the text, so the buffer cannot grow. The
    // pages of it that are never written take no memory.
    let mut buffer = vec![0; MAX_INDENTED_BYTES];
    let mut out = std::io::Cursor::new(buffer.as_mut_slice());
    jsonformat::format_reader_writer(text.as_bytes(), &mut out, Indentation::TwoSpace).ok()?;
    let length = out.position() as usize;
    buffer.truncate(length);
    buffer.shrink_to_fit();
    String::from_utf8(buffer).ok()
}

fn encoding_warning(encoding: &str, text: &str) -> Vec<Line> {
    let valid_start = text
        .split(char::REPLACEMENT_CHARACTER)
        .next()
        .unwrap_or_default();
    let line = valid_start.matches('\n').count() + 1;
    let cause = format!(
        "This file is not {encoding}. \
         From line {line}, bytes that cannot be read are shown as \u{fffd}."
    );
    let advice =
        "Save it and open it in a program that knows its encoding, or ask for it as UTF-8.";
    vec![
        Line::new(cause, Tone::Warn),
        Line::new(advice, Tone::Muted),
        Line::default(),
    ]
}

fn describe_binary(first_bytes: &[u8], size: u64) -> Vec<Line> {
    let size = text::size(size);
    let what = format!("This is a binary file of {size}, so it is not shown. You can save it.");
    let caveat = "Text in UTF-16 with no byte-order mark also looks like this.";
    let hex: Vec<_> = first_bytes
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    vec![
        Line::new(what, Tone::Text),
        Line::new(caveat, Tone::Muted),
        Line::new(format!("It starts {}", hex.join(" ")), Tone::Muted),
    ]
}
