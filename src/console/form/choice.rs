//! Fields that list their options: one to choose, or several to tick. Typing an option's name finds it.

use std::collections::HashSet;

use crossterm::event::KeyCode;
use serde_json::Value;

use super::field::{Field, Kind};
use super::rules::Rules;
use crate::model::text;

/// Of the options that typed text could mean, a message names this many.
const NAMED_MATCHES: usize = 4;

#[derive(Clone)]
pub struct Choice {
    /// Each option is a field, which is fixed for a plain choice.
    pub options: Vec<Field>,
    pub chosen: Option<usize>,
    pub search: Search,
}

#[derive(Clone)]
pub struct Ticks {
    pub options: Vec<Value>,
    /// Indexes of options, in the order that they are sent.
    pub ticked: Vec<usize>,
    pub cursor: usize,
    pub search: Search,
}

/// The options' names, and what has been typed to find one.
#[derive(Clone)]
pub struct Search {
    pub labels: Vec<String>,
    /// Each option's value as text, where it has one, so that `true` finds `yes`.
    aliases: Vec<Option<String>>,
    typed: String,
}

impl Choice {
    pub fn new(options: Vec<Field>, chosen: Option<usize>) -> Self {
        let alias = |option: &Field| {
            if let Kind::Fixed(value) = &option.kind {
                Some(plain(value))
            } else {
                None
            }
        };
        let mut labels: Vec<_> = options.iter().map(|option| option.label.clone()).collect();
        if labels.iter().collect::<HashSet<_>>().len() < labels.len() {
            labels = labels
                .iter()
                .enumerate()
                .map(|(index, label)| format!("{label} #{}", index + 1))
                .collect();
        }
        let search = Search {
            labels,
            aliases: options.iter().map(alias).collect(),
            typed: String::new(),
        };
        Self {
            options,
            chosen,
            search,
        }
    }

    pub fn of_values(values: &[&Value], initial: Option<&Value>, rules: &Rules) -> Self {
        let values = distinct(values);
        let chosen = values.iter().position(|value| Some(value) == initial);
        let option = |(label, value): (String, Value)| {
            Field::new(&label, Kind::Fixed(value), rules.inner(Vec::new()))
        };
        Self::new(
            labels(&values)
                .into_iter()
                .zip(values)
                .map(option)
                .collect(),
            chosen,
        )
    }

    /// True if it took the key.
    pub fn press(&mut self, code: KeyCode) -> bool {
        let typing = !self.search.typed.is_empty();
        match code {
            KeyCode::Left | KeyCode::Right => self.step(code),
            KeyCode::Char(' ') if !typing => self.step(KeyCode::Right),
            KeyCode::Char(c) => self.find(format!("{}{c}", self.search.typed)),
            KeyCode::Backspace if self.chosen.is_none() => self.find(self.search.without_last()),
            KeyCode::Backspace | KeyCode::Delete => self.find(String::new()),
            _ => return false,
        }
        true
    }

    /// Chooses the one option that `typed` names, and otherwise none.
    pub fn find(&mut self, typed: String) {
        self.search.typed = typed;
        self.chosen = self.search.only_match();
    }

    /// The next thing typed starts a new name. Text that chose nothing stays, with its warning.
    pub fn end_typing(&mut self) {
        if self.chosen.is_some() {
            self.search.typed.clear();
        }
    }

    pub fn problem(&self) -> Option<String> {
        self.search.problem()
    }

    fn step(&mut self, code: KeyCode) {
        let first_match = self
            .search
            .matches()
            .first()
            .copied()
            .filter(|_| self.chosen.is_none());
        self.chosen =
            Some(first_match.unwrap_or_else(|| neighbour(self.chosen, code, self.options.len())));
        self.search.typed.clear();
    }
}

impl Ticks {
    pub fn new(values: &[&Value], given: &[Value]) -> Self {
        let options = distinct(values);
        let ticked = given
            .iter()
            .filter_map(|value| options.iter().position(|option| option == value))
            .collect();
        let aliases = options.iter().map(|value| Some(plain(value))).collect();
        let search = Search {
            labels: labels(&options),
            aliases,
            typed: String::new(),
        };
        Self {
            options,
            ticked,
            cursor: 0,
            search,
        }
    }

    pub fn value(&self) -> Value {
        self.ticked
            .iter()
            .map(|index| self.options[*index].clone())
            .collect()
    }

    /// Whether the ticks are sent as they read: from left to right, once each.
    pub fn in_listed_order(&self) -> bool {
        self.ticked.is_sorted_by(|left, right| left < right)
    }

    /// True if it took the key.
    pub fn press(&mut self, code: KeyCode) -> bool {
        match code {
            KeyCode::Left | KeyCode::Right => {
                self.search.typed.clear();
                self.cursor = neighbour(Some(self.cursor), code, self.options.len());
            }
            KeyCode::Char(' ') if self.space_ticks() => self.toggle(),
            KeyCode::Char(c) => self.find(format!("{}{c}", self.search.typed)),
            KeyCode::Backspace => self.find(self.search.without_last()),
            KeyCode::Delete => self.search.typed.clear(),
            _ => return false,
        }
        true
    }

    /// Moves the cursor to the first option that `typed` could name.
    pub fn find(&mut self, typed: String) {
        self.search.typed = typed;
        self.cursor = self
            .search
            .matches()
            .first()
            .copied()
            .unwrap_or(self.cursor);
    }

    /// A name that was typed and never ticked is a problem too, since the person may take it for ticked.
    pub fn problem(&self) -> Option<String> {
        let Some(found) = self.search.only_match() else {
            return self.search.problem();
        };
        let verb = if self.ticked.contains(&found) {
            "untick"
        } else {
            "tick"
        };
        Some(format!(
            "press space to {verb} {}",
            text::cut(&self.search.labels[found], 60)
        ))
    }

    /// Space is a letter while it goes on with an option's name.
    fn space_ticks(&self) -> bool {
        let longer = format!("{} ", self.search.typed).to_lowercase();
        let continues = self
            .search
            .labels
            .iter()
            .any(|label| label.to_lowercase().starts_with(&longer));
        self.search.typed.is_empty() || (!continues && self.search.only_match().is_some())
    }

    fn toggle(&mut self) {
        self.search.typed.clear();
        if self.ticked.contains(&self.cursor) {
            return self.ticked.retain(|index| *index != self.cursor);
        }
        // An order of its own may matter, so a new tick then goes last.
        let keep_listed_order = self.in_listed_order();
        self.ticked.push(self.cursor);
        if keep_listed_order {
            self.ticked.sort_unstable();
        }
    }
}

impl Search {
    /// The options that the text names exactly; failing that, in another case; failing that, by their start.
    pub fn matches(&self) -> Vec<usize> {
        let typed = self.typed.trim();
        if typed.is_empty() {
            return Vec::new();
        }
        if let Some(exact) = self.labels.iter().position(|label| label == typed) {
            return vec![exact];
        }
        let lowered = typed.to_lowercase();
        let whole = self.with_name(|name| name == lowered);
        if whole.is_empty() {
            self.with_name(|name| name.starts_with(&lowered))
        } else {
            whole
        }
    }

    fn with_name(&self, wanted: impl Fn(&str) -> bool) -> Vec<usize> {
        let names = |index: usize| std::iter::once(&self.labels[index]).chain(&self.aliases[index]);
        (0..self.labels.len())
            .filter(|index| names(*index).any(|name| wanted(&name.to_lowercase())))
            .collect()
    }

    fn only_match(&self) -> Option<usize> {
        if let [only] = self.matches()[..] {
            Some(only)
        } else {
            None
        }
    }

    fn without_last(&self) -> String {
        let mut shorter = self.typed.clone();
        shorter.pop();
        shorter
    }

    fn problem(&self) -> Option<String> {
        let matches = self.matches();
        if self.typed.is_empty() || matches.len() == 1 {
            return None;
        }
        let typed = text::cut(&self.typed, 40);
        if matches.is_empty() {
            return Some(format!(
                "no option starts with `{typed}`; backspace, or use ← →"
            ));
        }
        let mut names: Vec<_> = matches
            .iter()
            .take(NAMED_MATCHES)
            .map(|index| text::cut(&self.labels[*index], 40))
            .collect();
        if matches.len() > NAMED_MATCHES {
            names.push(format!("{} more", matches.len() - NAMED_MATCHES).into());
        }
        Some(format!(
            "`{typed}` could be {}; type more, or use ← →",
            text::list(&names, "or")
        ))
    }
}

/// Names for values that no two share. Text is quoted if any of it could be misread, as "1" beside 1 could.
fn labels(values: &[Value]) -> Vec<String> {
    let reads_bare =
        |text: &str| !text.is_empty() && text.trim() == text && !text.contains(text::is_unsafe);
    let all_text = values
        .iter()
        .all(|value| value.as_str().is_some_and(reads_bare));
    let all_booleans = values.iter().all(Value::is_boolean);
    let label = |value: &Value| match value {
        Value::Bool(true) if all_booleans => "yes".into(),
        Value::Bool(false) if all_booleans => "no".into(),
        Value::String(text) if all_text => text.clone(),
        other => other.to_string(),
    };
    values.iter().map(label).collect()
}

fn distinct(values: &[&Value]) -> Vec<Value> {
    let mut seen = HashSet::new();
    values
        .iter()
        .copied()
        .filter(|value| seen.insert(*value))
        .cloned()
        .collect()
}

fn plain(value: &Value) -> String {
    text::plain(value).into_owned()
}

/// The option to the left or right, going round at the ends.
fn neighbour(from: Option<usize>, code: KeyCode, count: usize) -> usize {
    if code == KeyCode::Left {
        (from.unwrap_or(0) + count - 1) % count
    } else {
        from.map_or(0, |index| (index + 1) % count)
    }
}
