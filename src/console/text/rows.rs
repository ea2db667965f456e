//! The rows that a line takes on the screen. Text wraps between words, and a table inside its
//! cells.

use super::line::Line;
use super::word_wrap::word_wrap;

impl Line {
    /// Returns at least one row, each at most `cells` wide.
    pub fn wrap(&self, cells: usize) -> Vec<Self> {
        match &self.table_row {
            // Even if this line would fit, it must line up with those of its table that do not.
            Some(row) => row.wrap(cells),
            None => word_wrap(self, cells, &[]),
        }
    }

    /// How many rows it wraps to.
    pub fn height(&self, cells: usize) -> usize {
        if self.table_row.is_none() && self.width() <= cells {
            return 1;
        }
        self.wrap(cells).len()
    }

    /// Its rows when wrapping is off. There is one, unless it has a very long cell of a table.
    pub fn unwrapped(&self) -> Vec<Self> {
        match &self.table_row {
            Some(row) => row.at_full_width(),
            None => vec![self.clone()],
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::console::theme::Tone;

    #[test]
    fn wrapping_breaks_at_spaces_and_hangs() {
        let line = Line::new("key  ", Tone::Label)
            .hang()
            .with("one two three four", Tone::Text);
        assert_eq!(
            line.wrap(14).iter().map(Line::text).collect::<Vec<_>>(),
            ["key  one two ", "     three ", "     four"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn wrapping_fits_and_loses_nothing(
            text in "([a-z 日本]|e\u{301}|👩‍🚀){0,80}",
            cells in 2..30usize,
        ) {
            let rows = Line::new(&text, Tone::Text).wrap(cells);
            prop_assert!(rows.iter().all(|row| row.width() <= cells));
            let shown: String = rows.iter().map(Line::text).collect();
            prop_assert_eq!(shown.replace(' ', ""), text.replace(' ', ""));
        }
    }
}
