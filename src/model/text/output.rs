//! Makes a program's terminal output readable, with its colour codes and its progress lines.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::sanitize::clean;

/// The only escape codes that are removed: colour and weight, erase-line, and the reset of the
/// character set that `tput sgr0` adds. Every other code must stay visible, which is why this is a
/// pattern and not a terminal parser.
static STYLE_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b\[[0-9;:]{0,64}m|\x1b\[[012]?K|\x1b\(B").expect("a valid pattern")
});

/// Like [`clean`], but style codes are dropped, and each state of a progress line gets its own row.
pub fn readable(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if !text.contains(['\x1b', '\r']) {
        return clean(text);
    }
    let mut out = String::with_capacity(text.len());
    for row in rows(&without_styles(text)) {
        let content = without_ending(row);
        out.push_str(&clean(content));
        let had_ending = content.len() < row.len();
        if had_ending {
            out.push('\n');
        }
    }
    out.into()
}

pub fn style_codes(text: &str) -> impl Iterator<Item = regex::Match<'_>> {
    STYLE_CODE.find_iter(text)
}

pub fn without_styles(text: &str) -> Cow<'_, str> {
    STYLE_CODE.replace_all(text, "")
}

/// The rows of `text`, each with its line ending. A carriage return ends a row too, so that text
/// cannot be hidden by printing over it.
pub fn rows(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let end = memchr::memchr2(b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len());
        // Carriage returns on either side of a line feed add no row of their own.
        let after = rest[end..].trim_start_matches('\r');
        let after = after
            .strip_prefix('\n')
            .unwrap_or(after)
            .trim_start_matches('\r');
        let row = &rest[..rest.len() - after.len()];
        rest = after;
        Some(row)
    })
}

/// One of [`rows`], without its line ending.
pub fn without_ending(row: &str) -> &str {
    row.trim_end_matches(['\r', '\n'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn style_codes_are_dropped_and_other_controls_are_marked() {
        assert_eq!(
            readable("\x1b[1;38;5;196mgone\x1b[m\x1b[K \x1b[8mseen\x1b(B\x1b[0m\n"),
            "gone seen\n"
        );
        assert_eq!(
            readable("a\x1b[2Ab\x1b]0;title\x07\x08\x1b[31"),
            "a␛[2Ab␛]0;title␇␈␛[31"
        );
        assert_eq!(readable("\x1b\x1b[0m[2J"), "␛[2J");
    }

    #[test]
    fn every_state_of_a_progress_line_has_a_row() {
        assert_eq!(readable("rm -rf /\rls"), "rm -rf /\nls");
        assert_eq!(
            readable("go\n\r1%\r\x1b[2K\r2%\r\r\n\r\ndone\r"),
            "go\n1%\n2%\n\ndone\n"
        );
        // Output that is printed piece by piece must not run two states together.
        assert_eq!(readable("rm -rf /") + readable("\rls"), "rm -rf /\nls");
    }
}
