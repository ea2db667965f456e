//! Shortens text without splitting a character.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Fits `text` into `cells` columns of a terminal, ending it with `…` if anything was removed.
pub fn truncate(text: &str, cells: usize) -> Cow<'_, str> {
    // No character takes more cells than bytes.
    if text.len() <= cells {
        return text.into();
    }
    let mut width = 0;
    // Where the text must end to leave a cell for the ellipsis.
    let mut end = 0;
    for (offset, grapheme) in text.grapheme_indices(true) {
        width += grapheme.width();
        if width > cells {
            let ellipsis = if cells == 0 { "" } else { "…" };
            return format!("{}{ellipsis}", &text[..end]).into();
        }
        if width < cells {
            end = offset + grapheme.len();
        }
    }
    text.into()
}

/// The first `bytes` bytes, or fewer if that would split a character.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The last `bytes` bytes, or fewer if that would split a character.
pub fn tail(text: &str, bytes: usize) -> &str {
    let start = text.len().saturating_sub(bytes);
    &text[text.ceil_char_boundary(start)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_counts_cells_and_keeps_graphemes_whole() {
        assert_eq!(truncate("日本語です", 6), "日本…");
        assert_eq!(truncate("e\u{301}e\u{301}e\u{301}", 2), "e\u{301}…");
        assert_eq!(truncate("fits", 4), "fits");
        assert_eq!(truncate("x", 0), "");
    }
}
