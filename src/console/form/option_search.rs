//! The names of a field's options, and finding one of them by typing.

use std::collections::HashSet;

use serde_json::Value;

use super::invalid::{InvalidEntry, MAX_OPTIONS_NAMED};
use crate::console::text::Direction;
use crate::model::text;

#[derive(Clone)]
pub struct OptionSearch {
    pub labels: Vec<String>,
    /// Each option's value as text, if it has one, so that typing `true` finds `yes`.
    aliases: Vec<Option<String>>,
    pub typed: String,
}

impl OptionSearch {
    /// `values` has an entry for each label: the one value that the option stands for, if any.
    pub fn new<'a>(labels: Vec<String>, values: impl Iterator<Item = Option<&'a Value>>) -> Self {
        let as_text = |value| text::plain(value).into_owned();
        Self {
            labels,
            aliases: values.map(|value| value.map(as_text)).collect(),
            typed: String::new(),
        }
    }

    /// The options that the typed text could mean. An exact match is best, then a match in another
    /// case, and then any option that starts with the text.
    pub fn matches(&self) -> Vec<usize> {
        let typed = self.typed.trim();
        if typed.is_empty() {
            return Vec::new();
        }
        if let Some(exact) = self.labels.iter().position(|label| label == typed) {
            return vec![exact];
        }
        let typed = typed.to_lowercase();
        let whole_matches = self.options_named(|name| name == typed);
        if !whole_matches.is_empty() {
            return whole_matches;
        }
        self.options_named(|name| name.starts_with(&typed))
    }

    /// `is_wanted` is given each label and alias in lower case.
    fn options_named(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<usize> {
        let mut found = Vec::new();
        for (index, label) in self.labels.iter().enumerate() {
            let mut names = std::iter::once(label).chain(&self.aliases[index]);
            if names.any(|name| is_wanted(&name.to_lowercase())) {
                found.push(index);
            }
        }
        found
    }

    pub fn first_match(&self) -> Option<usize> {
        self.matches().first().copied()
    }

    pub fn only_match(&self) -> Option<usize> {
        match self.matches()[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// `None` if nothing has been typed, or if it names exactly one option.
    pub fn problem(&self) -> Option<InvalidEntry> {
        let matches = self.matches();
        if self.typed.is_empty() || matches.len() == 1 {
            return None;
        }
        let typed = self.typed.clone();
        if matches.is_empty() {
            return Some(InvalidEntry::NoSuchOption { typed });
        }
        let named = matches.iter().take(MAX_OPTIONS_NAMED);
        Some(InvalidEntry::AmbiguousOption {
            typed,
            labels: named.map(|index| self.labels[*index].clone()).collect(),
            more: matches.len().saturating_sub(MAX_OPTIONS_NAMED),
        })
    }

    /// The option next to `from`, going round at the ends. From no option, it is the first or last.
    pub fn neighbour(&self, from: Option<usize>, direction: Direction) -> usize {
        let count = self.labels.len();
        match direction {
            Direction::Forward => from.map_or(0, |index| (index + 1) % count),
            Direction::Backward => (from.unwrap_or(0) + count - 1) % count,
        }
    }
}

/// A different label for each value. Strings are shown bare only if none of them could be misread,
/// as `"1"` could beside `1`.
pub fn labels_for(values: &[Value]) -> Vec<String> {
    let all_bare_text = values.iter().all(can_be_shown_bare);
    let all_booleans = values.iter().all(Value::is_boolean);
    let label = |value: &Value| match value {
        Value::Bool(true) if all_booleans => "yes".into(),
        Value::Bool(false) if all_booleans => "no".into(),
        Value::String(text) if all_bare_text => text.clone(),
        other => other.to_string(),
    };
    values.iter().map(label).collect()
}

fn can_be_shown_bare(value: &Value) -> bool {
    let Some(text) = value.as_str() else {
        return false;
    };
    !text.is_empty() && text.trim() == text && !text.contains(text::is_unsafe)
}

/// Keeps the first of each value, in order.
pub fn without_duplicates(values: &[&Value]) -> Vec<Value> {
    let mut seen = HashSet::new();
    let mut distinct = Vec::new();
    for value in values {
        if seen.insert(*value) {
            distinct.push((*value).clone());
        }
    }
    distinct
}
