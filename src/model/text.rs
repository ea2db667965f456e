//! Makes outside text safe to show, and phrases small things.

mod output;

use std::borrow::Cow;
use std::time::Duration;

use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub use output::{readable, rows, style_codes, without_ending, without_styles};

/// Characters that a terminal would obey, or that reorder or hide the text around them.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Characters that take no room, so that two different names would look the same. Joiners are left alone, since
/// emoji and several scripts need them.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{180e}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Keeps newlines, expands tabs, settles CRLF, and shows every other control as a visible mark.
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
            '\0'..='\x1f' => out.extend(char::from_u32(0x2400 + u32::from(c))),
            _ if is_unsafe(c) || is_invisible(c) => {
                out.push_str(&format!("<U+{:04X}>", u32::from(c)))
            }
            _ => out.push(c),
        }
    }
    out.into()
}

/// [`clean`], for places that hold a single line.
pub fn one_line(text: &str) -> String {
    clean(text.trim_end()).replace('\n', " ↵ ")
}

/// Cuts to `cells` columns by grapheme, ending in an ellipsis if anything was lost.
pub fn cut(text: &str, cells: usize) -> Cow<'_, str> {
    // No character takes more cells than bytes.
    if text.len() <= cells {
        return text.into();
    }
    let (mut used, mut end) = (0, 0);
    for (at, grapheme) in text.grapheme_indices(true) {
        used += grapheme.width();
        if used > cells {
            return if cells == 0 {
                "".into()
            } else {
                format!("{}…", &text[..end]).into()
            };
        }
        if used < cells {
            end = at + grapheme.len();
        }
    }
    text.into()
}

/// The last `bytes` or fewer, starting on a character.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// The first `bytes` or fewer, ending on a character.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A string as itself, anything else as JSON.
pub fn plain(value: &Value) -> Cow<'_, str> {
    value
        .as_str()
        .map_or_else(|| value.to_string().into(), Cow::from)
}

/// The hunks of a unified diff.
pub fn diff(old: &str, new: &str) -> String {
    let ending_changed = old.ends_with('\n') != new.ends_with('\n');
    // Split here, because the library would also end a line at a carriage return, which a shell does not.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut options = similar::TextDiff::configure();
    let diff = options
        .timeout(Duration::from_millis(200))
        .newline_terminated(true)
        .diff_slices(&old, &new);
    diff.unified_diff()
        .context_radius(2)
        .missing_newline_hint(ending_changed)
        .to_string()
}

/// `version: 1.4.0, replicas: 3`; nothing for an empty value.
pub fn pairs(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(map) => map
            .iter()
            .map(|(key, item)| format!("{key}: {}", plain(item)))
            .collect::<Vec<_>>()
            .join(", "),
        other => plain(other).into_owned(),
    }
}

/// "1 gate", "2 gates".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// "a", "a or b", "a, b or c".
pub fn list<S: AsRef<str>>(items: &[S], word: &str) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {word} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_024 => format!("{bytes} B"),
        1_024..1_048_576 => format!("{:.1} KiB", bytes as f64 / 1_024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
    }
}

/// "did you mean `x`?" for the nearest choice, or else the list of them.
pub fn suggest<S: AsRef<str>>(word: &str, choices: &[S]) -> String {
    let word = head(word, 100).to_lowercase();
    let distances = choices.iter().map(|choice| {
        (
            strsim::damerau_levenshtein(&word, &choice.as_ref().to_lowercase()),
            choice.as_ref(),
        )
    });
    match distances.min() {
        Some((distance, near)) if distance <= word.len().div_ceil(3) => {
            format!("did you mean `{near}`?")
        }
        Some(_) => format!("expected {}", list(&choices[..choices.len().min(24)], "or")),
        None => "none is defined".into(),
    }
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

    #[test]
    fn cutting_counts_cells_and_keeps_graphemes_whole() {
        assert_eq!(cut("日本語です", 6), "日本…");
        assert_eq!(cut("e\u{301}e\u{301}e\u{301}", 2), "e\u{301}…");
        assert_eq!(cut("fits", 4), "fits");
        assert_eq!(cut("x", 0), "");
    }
}
