//! Reads `shell`, and warns of command text that would go on after a line has failed.

use super::reader::{Field, Reader};

const EXAMPLE: &str = "shell: [bash, -euo, pipefail, -c]";

pub fn read(reader: &mut Reader, field: &Field) -> Option<Vec<String>> {
    if !field.given() {
        return None;
    }
    let words = reader.texts(field);
    if words.len() < 2 || words[0].trim().is_empty() {
        reader.fault(
            field,
            format!("`shell` needs a list of a program and its flags, such as `{EXAMPLE}`"),
        );
    }
    Some(words)
}

/// For the text of a step that has no `shell`.
pub fn warn_if_it_goes_on(reader: &mut Reader, field: &Field, step: &str, text: &str) {
    let lines: Vec<_> = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    let continues = |line: &str| line.ends_with(['\\', '|']) || line.ends_with("&&");
    let commands = lines.iter().filter(|line| !continues(line)).count();
    if commands > 1 && !lines.iter().any(|line| sets_errexit(line)) {
        let message = format!(
            "step `{step}` has several lines, and `sh -c` goes on after one fails; add `{EXAMPLE}`, or start with `set -e`"
        );
        reader.warn(field, message);
    }
}

fn sets_errexit(line: &str) -> bool {
    let mut words = line
        .split(';')
        .next()
        .unwrap_or_default()
        .split_whitespace();
    words.next() == Some("set")
        && words.any(|word| word == "errexit" || (word.starts_with('-') && word.contains('e')))
}
