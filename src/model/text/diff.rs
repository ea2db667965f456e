//! Compares two texts line by line.

use std::time::Duration;

/// The hunks of a unified diff, with no file header.
pub fn diff(old: &str, new: &str) -> String {
    // The library would also end a line at a carriage return, which a shell does not.
    let old_lines: Vec<_> = old.split_inclusive('\n').collect();
    let new_lines: Vec<_> = new.split_inclusive('\n').collect();
    let mut options = similar::TextDiff::configure();
    let diff = options
        .timeout(Duration::from_millis(200))
        .newline_terminated(true)
        .diff_slices(&old_lines, &new_lines);
    let final_newline_changed = old.ends_with('\n') != new.ends_with('\n');
    diff.unified_diff()
        .context_radius(2)
        .missing_newline_hint(final_newline_changed)
        .to_string()
}
