//! The text in which a filter looks for words.
//!
//! It has one line for each searchable value, in lower case. The store keeps and indexes a run's
//! text, so its layout is part of the store's format.

use serde_json::Value;

use super::term::{Condition, Field, fold_case};
use crate::model::{GateRow, Run, text};

/// How many bytes of a run's params are searchable.
const PARAM_BYTES: usize = 240;

impl GateRow {
    /// The text in which a filter looks for words.
    pub fn search_text(&self) -> String {
        let mut search_text = SearchText::new();
        search_text.add(&self.title);
        search_text.add(&self.workflow);
        search_text.add(&self.started_by);
        search_text.add(&self.gate_id.0);
        search_text.add(&self.run_id.0);
        search_text.add(self.assistant.as_deref().unwrap_or_default());
        search_text.add(self.correlation_id.as_deref().unwrap_or_default());
        search_text.add(self.kind.word());
        if let Some(project) = &self.project {
            search_text.add(project);
        }
        search_text.finish()
    }
}

impl Run {
    /// The text in which a filter looks for words. It is stored, so its layout must not change.
    pub fn search_text(&self) -> String {
        let mut params = String::new();
        append_scalars(&self.params, &mut params);

        let mut search_text = SearchText::new();
        search_text.add(&self.title);
        search_text.add(&self.run_id.0);
        search_text.add(&params);
        if let Some(title) = &self.latest_title {
            search_text.add(title);
        }
        if let Some(project) = &self.project {
            search_text.add(project);
        }
        search_text.add_field(Field::Workflow, &self.workflow);
        search_text.add_field(Field::By, &self.started_by);
        if let Some(assistant) = &self.assistant {
            search_text.add_field(Field::Assistant, assistant);
        }
        if let Some(id) = &self.correlation_id {
            search_text.add_field(Field::Correlation, id);
        }
        search_text.finish()
    }
}

/// The substring that [`Run::search_text`] contains exactly when the run meets `condition`.
/// `None` if the condition cannot be decided from that text.
pub fn substring_for(condition: &Condition) -> Option<String> {
    match condition {
        Condition::Word(word) => Some(word.clone()),
        Condition::Field(field, value) => {
            let marker = marker(*field)?;
            // A correlation id must match to the end of its line. Other fields match by prefix.
            if *field == Field::Correlation && !value.is_empty() {
                Some(format!("{marker}{value}\n"))
            } else {
                Some(format!("{marker}{value}"))
            }
        }
        Condition::Mine | Condition::Overdue => None,
    }
}

/// The character that starts a field's line. No value or filter can contain one, since
/// [`fold_case`] turns control characters into spaces.
fn marker(field: Field) -> Option<char> {
    match field {
        Field::Workflow => Some('\x01'),
        Field::By => Some('\x02'),
        Field::Assistant => Some('\x03'),
        Field::Correlation => Some('\x04'),
        Field::Kind | Field::Source | Field::Status => None,
    }
}

struct SearchText(String);

impl SearchText {
    fn new() -> Self {
        Self(String::with_capacity(128))
    }

    fn add(&mut self, value: &str) {
        self.0.extend(fold_case(value));
        self.0.push('\n');
    }

    fn add_field(&mut self, field: Field, value: &str) {
        self.0.extend(marker(field));
        self.add(value);
    }

    /// Ends with a blank line, so that even the last character starts a trigram in the index.
    fn finish(self) -> String {
        self.0 + "\n"
    }
}

/// Appends each scalar in `value` and a space, until `out` has [`PARAM_BYTES`]. Keys are left out.
fn append_scalars(value: &Value, out: &mut String) {
    if out.len() >= PARAM_BYTES {
        return;
    }
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter().for_each(|item| append_scalars(item, out)),
        Value::Object(map) => map.values().for_each(|item| append_scalars(item, out)),
        scalar => {
            let room = PARAM_BYTES - out.len();
            out.push_str(text::head(&text::plain(scalar), room));
            out.push(' ');
        }
    }
}
