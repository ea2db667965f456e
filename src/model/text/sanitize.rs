//! Makes text from outside safe to show in a terminal.

use std::borrow::Cow;

/// Unicode has a picture for each ASCII control character, starting here: `␀`, `␁` and so on.
const CONTROL_PICTURES: u32 = 0x2400;

/// Characters that a terminal would obey, or that reorder or hide the text around them.
pub fn is_unsafe(c: char) -> bool {
    match c {
        // Zero-width space, and the line and paragraph separators.
        '\u{200b}' | '\u{2028}' | '\u{2029}' => true,
        // Marks of text direction.
        '\u{61c}' | '\u{200e}' | '\u{200f}' => true,
        // Overrides, embeddings and isolates of text direction.
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => c.is_control(),
    }
}

/// Characters with no width, which would let two different names look the same. Joiners are not
/// included, since emoji and several scripts need them.
fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{180e}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}'
    )
}

/// Keeps newlines, expands tabs, turns CRLF into LF, and replaces every other unsafe or invisible
/// character with a visible mark.
pub fn clean(text: &str) -> Cow<'_, str> {
    if !text.contains(|c| c != '\n' && (is_unsafe(c) || is_invisible(c))) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\n' => out.push(c),
            '\t' => out.push_str("    "),
            '\r' if chars.peek() == Some(&'\n') => {}
            '\0'..='\x1f' => out.extend(char::from_u32(CONTROL_PICTURES + u32::from(c))),
            _ if is_unsafe(c) || is_invisible(c) => {
                out.push_str(&format!("<U+{:04X}>", u32::from(c)))
            }
            _ => out.push(c),
        }
    }
    out.into()
}

/// Whether it could be the name of an environment variable.
pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Like [`clean`], but on one line: each newline becomes `↵`.
pub fn one_line(text: &str) -> String {
    clean(text.trim_end()).replace('\n', " ↵ ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_become_visible_marks() {
        assert_eq!(
            clean("a\x1b[2Jb\r\nc\rd\t\u{9b}\u{202e}"),
            "a␛[2Jb\nc␍d    <U+009B><U+202E>"
        );
        assert_eq!(clean("ad\u{ad}min\u{e0041}"), "ad<U+00AD>min<U+E0041>");
    }
}
