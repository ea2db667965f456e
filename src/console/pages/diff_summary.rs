//! The list of changed files that goes above a diff.

use crate::console::text::patch::{self, ChangedFile};
use crate::console::text::{Line, diff};
use crate::console::theme::Tone;
use crate::model::text;

const MAX_FILES_LISTED: usize = 12;

/// `diff` is the text that `files` were found in. `verbatim` is the same with its style codes.
pub fn diff_summary(files: &[ChangedFile], diff: &str, verbatim: &str) -> Vec<Line> {
    let name = |file: &ChangedFile| patch::describe(&diff[file.header.clone()]);
    let mut out = vec![totals(files)];
    for file in files.iter().take(MAX_FILES_LISTED) {
        let mut line = Line::indent(2);
        if file.has_hunks {
            line = line.then(diff::counts(file.added, file.removed));
        }
        out.push(
            line.pad(12)
                .with(" ", Tone::Text)
                .hang()
                .with(name(file), Tone::Text),
        );
    }
    if files.len() > MAX_FILES_LISTED {
        let more = files.len() - MAX_FILES_LISTED;
        out.push(Line::new(format!("  and {more} more"), Tone::Muted));
    }
    if let Some(file) = files.iter().find(|file| file.miscounted) {
        let name = name(file);
        let fault = format!("A hunk of {name} is not the length that its @@ line gives.");
        let cause = " The diff may be cut short or edited.";
        out.push(Line::new(fault, Tone::Warn).with(cause, Tone::Warn));
    }
    if verbatim.len() != diff.len() && verbatim.lines().any(is_change_with_codes) {
        let warning = "Changed lines hold colour codes, which show only in the text as written.";
        out.push(Line::new(warning, Tone::Warn));
    }
    out.push(Line::default());
    out
}

fn totals(files: &[ChangedFile]) -> Line {
    let count = Line::new(text::count(files.len(), "file"), Tone::Strong);
    if !files.iter().any(|file| file.has_hunks) {
        return count;
    }
    let added = files.iter().map(|file| file.added).sum();
    let removed = files.iter().map(|file| file.removed).sum();
    count
        .with("  ", Tone::Text)
        .then(diff::counts(added, removed))
}

fn is_change_with_codes(line: &str) -> bool {
    line.starts_with(['+', '-']) && text::style_codes(line).next().is_some()
}
