//! An artifact, made ready to read.

use std::sync::Arc;

use crate::console::text::{Line, Plain, diff, markdown, table};
use crate::console::theme::Tone;
use crate::model::text;

/// Read first from a large file, so that it paints before the rest is in.
pub const FIRST_BYTES: usize = 128 << 10;
/// A larger Markdown or CSV file is shown as written.
const LARGEST_RENDERED: usize = 2 << 20;
const MOST_FILES_LISTED: usize = 12;

#[derive(Debug)]
pub struct Opened {
    /// `None` for a binary file.
    pub plain: Option<Arc<Plain>>,
    /// Shown in place of the text: Markdown, a table, or what a binary file is.
    pub rendered: Option<Vec<Line>>,
    /// A table is too wide to wrap.
    pub is_table: bool,
    /// Goes above the text.
    pub summary: Vec<Line>,
    /// More is still being read or rendered.
    pub partial: bool,
}

/// Only indexes the text, which is quick.
pub fn open(name: &str, bytes: Vec<u8>, size: u64) -> Opened {
    let partial = (bytes.len() as u64) < size;
    if bytes.iter().take(8 << 10).any(|byte| *byte == 0) {
        return Opened {
            plain: None,
            rendered: Some(describe_binary(&bytes, size)),
            is_table: false,
            summary: Vec::new(),
            partial: false,
        };
    }
    let text = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    let plain = Plain::new(name, text);
    let summary = match &plain.files {
        _ if plain.len() == 0 => vec![Line::new("This file is empty.", Tone::Muted)],
        Some(files) if !partial && !files.is_empty() => summarise(files),
        _ => Vec::new(),
    };
    Opened { plain: Some(Arc::new(plain)), rendered: None, is_table: false, summary, partial }
}

/// The Markdown or table view, where there is one.
pub fn render(plain: &Arc<Plain>) -> Option<Opened> {
    let text =
        Some(plain.text.trim_start_matches('\u{feff}')).filter(|text| (1..=LARGEST_RENDERED).contains(&text.len()))?;
    let (lines, is_table) = match plain.name.rsplit_once('.')?.1.to_lowercase().as_str() {
        "md" | "markdown" => (markdown::render(text), false),
        "csv" | "tsv" => (table::csv(text), true),
        _ => return None,
    };
    Some(Opened { plain: Some(plain.clone()), rendered: Some(lines), is_table, summary: Vec::new(), partial: false })
}

fn summarise(files: &[diff::File]) -> Vec<Line> {
    let (added, removed) =
        files.iter().fold((0, 0), |(added, removed), file| (added + file.added, removed + file.removed));
    let mut out = vec![
        Line::new(format!("{}  ", text::count(files.len(), "file")), Tone::Strong).then(diff::counts(added, removed)),
    ];
    let listed = files.iter().take(MOST_FILES_LISTED);
    out.extend(listed.map(|file| {
        Line::default()
            .pad(2)
            .then(diff::counts(file.added, file.removed))
            .pad(12)
            .with(format!(" {}", file.name), Tone::Text)
    }));
    if files.len() > MOST_FILES_LISTED {
        out.push(Line::new(format!("  and {} more", files.len() - MOST_FILES_LISTED), Tone::Muted));
    }
    out.push(Line::default());
    out
}

fn describe_binary(bytes: &[u8], size: u64) -> Vec<Line> {
    let start: Vec<_> = bytes.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
    vec![
        Line::new(
            format!("This is a binary file of {}, so it is not shown. You can save it.", text::size(size)),
            Tone::Text,
        ),
        Line::new(format!("It starts {}", start.join(" ")), Tone::Muted),
    ]
}
