//! Reads `shell`, and warns of scripts that would carry on after a line has failed.

use super::field::Field;
use super::reader::Reader;

const EXAMPLE: &str = "shell: [bash, -euo, pipefail, -c]";

pub fn read(reader: &mut Reader, field: &Field) -> Option<Vec<String>> {
    if !field.has_value() {
        return None;
    }
    let words = reader.text_list(field);
    if words.len() < 2 || words[0].trim().is_empty() {
        let message =
            format!("`shell` needs a list of a program and its flags, such as `{EXAMPLE}`");
        reader.error_at_value(field, message);
    }
    Some(words)
}

/// For a step with no `shell`. Its script goes to `sh -c`, which runs on past a failure.
pub fn warn_if_failures_are_ignored(reader: &mut Reader, field: &Field, step: &str, script: &str) {
    let lines: Vec<_> = script
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    let is_continued = |line: &str| line.ends_with(['\\', '|']) || line.ends_with("&&");
    let commands = lines.iter().filter(|line| !is_continued(line)).count();
    if commands > 1 && !lines.iter().any(|line| sets_errexit(line)) {
        let message = format!(
            "step `{step}` has several lines, and `sh -c` goes on after one fails; \
             add `{EXAMPLE}`, or start with `set -e`"
        );
        reader.warn_at_key(field, message);
    }
}

/// Whether the line starts with `set -e`, `set -euo pipefail`, `set -o errexit` or the like.
fn sets_errexit(line: &str) -> bool {
    let first_command = line.split(';').next().unwrap_or_default();
    let mut words = first_command.split_whitespace();
    let is_errexit =
        |word: &str| word == "errexit" || (word.starts_with('-') && word.contains('e'));
    words.next() == Some("set") && words.any(is_errexit)
}
