//! Everything the command line prints goes through here, so that outside text stays text.

use std::io::Write;

use serde::Serialize;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::model::{Refusal, text};

/// Writes bytes as they are. A reader that has gone away ends the program quietly.
pub fn raw(bytes: &[u8]) {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Ok(()) => {}
        // As if by SIGPIPE, and never 0: `ask` must not look approved.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(141),
        Err(error) => {
            note(&format!("error: cannot write the output: {error}"));
            std::process::exit(1)
        }
    }
}

pub fn line(text: &str) {
    raw(format!("{}\n", text::clean(text)).as_bytes());
}

/// For the person, on stderr.
pub fn note(text: &str) {
    // There is nowhere left to report a failure.
    let _ = writeln!(std::io::stderr(), "{}", text::clean(text));
}

pub fn warn(text: &str) {
    note(&format!("warning: {}", text::one_line(text)));
}

/// One line of JSON, with the controls that JSON itself lets through escaped as well.
pub fn json(value: &impl Serialize) {
    let mut line = serde_json::to_string(value).unwrap_or_default();
    if (!line.is_ascii() || line.contains('\x7f')) && line.contains(text::is_unsafe) {
        let escape = |c| {
            if text::is_unsafe(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.into()
            }
        };
        line = line.chars().map(escape).collect();
    }
    line.push('\n');
    raw(line.as_bytes());
}

pub fn refusal(refusal: &Refusal, as_json: bool) {
    if as_json {
        json(&json!({"error": refusal}));
    } else {
        complain(refusal);
    }
}

pub fn complain(refusal: &Refusal) {
    note(&format!(
        "error: {} [{}]\n hint: {}",
        refusal.message, refusal.code, refusal.hint
    ));
}

/// Aligned columns. One that is empty in every row is left out.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| text::cut(&text::one_line(&cell), 100).into_owned()))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|n| rows.iter().map(|row| row[n].width()).max().unwrap_or(0));
    let mut out = String::new();
    for row in std::iter::once(&headings.map(str::to_owned)).chain(&rows) {
        for (n, cell) in row.iter().enumerate().filter(|(n, _)| widths[*n] > 0) {
            out.extend(
                [
                    cell,
                    &" ".repeat(widths[n].max(headings[n].len()) + 2 - cell.width()),
                ]
                .map(String::as_str),
            );
        }
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
    raw(out.as_bytes());
}

/// Labels and values. Later lines of a value are indented, so that none can pose as a label.
#[derive(Default)]
pub struct Facts(Vec<(String, String)>);

impl Facts {
    pub fn add(&mut self, label: &str, value: impl ToString) {
        let value = value.to_string();
        if !value.is_empty() {
            self.0.push((text::one_line(label), value));
        }
    }

    pub fn maybe(&mut self, label: &str, value: Option<impl ToString>) {
        value.into_iter().for_each(|value| self.add(label, value));
    }

    pub fn print(&self) {
        let width = self
            .0
            .iter()
            .map(|(label, _)| label.width())
            .max()
            .unwrap_or(0)
            .min(24)
            + 2;
        let indent = format!("\n{}", " ".repeat(width));
        let lines = self.0.iter().map(|(label, value)| {
            let gap = " ".repeat(width.saturating_sub(label.width()).max(2));
            format!(
                "{label}{gap}{}\n",
                text::clean(value.trim_end()).replace('\n', &indent)
            )
        });
        raw(lines.collect::<String>().as_bytes());
    }
}
