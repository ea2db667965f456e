//! Why what was typed in a field cannot be turned into a value.

use std::fmt;

use serde_json::Value;

use crate::model::{Problem, schema, text};

/// Of the options that typed text could mean, a message names this many.
pub const MAX_OPTIONS_NAMED: usize = 4;

#[derive(Debug, PartialEq)]
pub enum InvalidEntry {
    NotANumber,
    /// Holds the parser's explanation.
    NotJson(String),
    /// A word such as `no` could be either, and the user has not yet said which.
    BooleanOrText,
    ReadOnlyChanged {
        pointer: String,
        /// What was there at first, with any secret masked.
        original: Option<Value>,
    },
    NoSuchOption {
        typed: String,
    },
    AmbiguousOption {
        typed: String,
        /// The first few options that it could mean.
        labels: Vec<String>,
        more: usize,
    },
    /// An option of a checklist was found by name, and its box was left as it was.
    OptionNotToggled {
        label: String,
        is_checked: bool,
    },
}

impl fmt::Display for InvalidEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotANumber => write!(f, "must be a number, such as 12 or 0.5"),
            Self::NotJson(why) => write!(f, "{why}"),
            Self::BooleanOrText => write!(f, "choose between a boolean and text"),
            Self::ReadOnlyChanged { pointer, original } => {
                let advice = match original {
                    Some(value) => format!("put back {}", text::truncate(&value.to_string(), 200)),
                    None => "take it out".into(),
                };
                let problem = Problem::new(pointer, format!("is read-only; {advice}"));
                write!(f, "{}", schema::describe(&problem))
            }
            Self::NoSuchOption { typed } => {
                let typed = text::truncate(typed, 40);
                write!(f, "no option starts with `{typed}`; backspace, or use ← →")
            }
            Self::AmbiguousOption {
                typed,
                labels,
                more,
            } => {
                let typed = text::truncate(typed, 40);
                let mut names: Vec<_> = labels
                    .iter()
                    .map(|label| text::truncate(label, 40))
                    .collect();
                if *more > 0 {
                    names.push(format!("{more} more").into());
                }
                let names = text::list(&names, "or");
                write!(f, "`{typed}` could be {names}; type more, or use ← →")
            }
            Self::OptionNotToggled { label, is_checked } => {
                let verb = if *is_checked { "untick" } else { "tick" };
                write!(f, "press space to {verb} {}", text::truncate(label, 60))
            }
        }
    }
}
