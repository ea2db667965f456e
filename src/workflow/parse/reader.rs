//! Takes typed values out of a parsed file.
//!
//! No method fails. Each records what is wrong and returns `None` or an empty value, so that one
//! pass finds every problem in the file.

use serde_json::Value;

use super::field::Field;
use super::source_map::SourceMap;
use crate::model::{Problem, schema, text};
use crate::workflow::template;

pub struct Reader {
    pub source_map: SourceMap,
    pub errors: Vec<Problem>,
    /// Things that are allowed, but are probably mistakes.
    pub warnings: Vec<Problem>,
    /// Collected here, and checked once all the steps are known.
    pub variable_uses: Vec<VariableUse>,
    /// Step ids with a hyphen, which a template would read as a minus sign.
    pub hyphenated_ids: Vec<String>,
}

/// A variable that a template reads.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct VariableUse {
    /// The JSON Pointer to the template.
    pub pointer: String,
    /// Such as `["steps", "plan", "risk"]`.
    pub path: Vec<String>,
}

impl Reader {
    pub fn new(source_map: SourceMap) -> Self {
        Self {
            source_map,
            errors: Vec::new(),
            warnings: Vec::new(),
            variable_uses: Vec::new(),
            hyphenated_ids: Vec::new(),
        }
    }

    /// Records an error, adding the line and column of the value that it names.
    pub fn add_error(&mut self, problem: Problem) {
        self.errors.push(self.source_map.locate(problem));
    }

    pub fn error_at_value(&mut self, field: &Field, message: impl Into<String>) {
        self.add_error(Problem::new(&field.pointer, message));
    }

    pub fn error_at_key(&mut self, field: &Field, message: impl Into<String>) {
        let problem = Problem::new(&field.pointer, message);
        self.errors.push(self.source_map.locate_key(problem));
    }

    pub fn warn_at_key(&mut self, field: &Field, message: impl Into<String>) {
        let problem = Problem::new(&field.pointer, message);
        self.warnings.push(self.source_map.locate_key(problem));
    }

    /// The entries of a field that must be a mapping, or absent.
    pub fn mapping<'a>(&mut self, field: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
        if field.has_value() && !field.value.is_object() {
            self.error_at_value(field, "expected a mapping of `key: value` here");
        }
        field.entries()
    }

    /// Reports each key of the mapping that is not in `known`.
    pub fn check_keys(&mut self, field: &Field, known: &[&str]) {
        for (key, entry) in self.mapping(field) {
            if !known.contains(&key) {
                let suggestion = text::suggest(key, known);
                self.error_at_key(&entry, format!("unknown key `{key}`; {suggestion}"));
            }
        }
    }

    /// Reports each key with nothing after it. Use it where ignoring the key would loosen a rule.
    pub fn check_no_blank_values(&mut self, field: &Field) {
        for (key, entry) in field.entries() {
            if !entry.has_value() {
                let message = format!("`{key}` has no value; give it one, or remove it");
                self.error_at_key(&entry, message);
            }
        }
    }

    /// Any scalar as text. A number keeps the spelling that it has in the file.
    pub fn text(&mut self, field: &Field) -> Option<String> {
        if let Some(spelling) = self.source_map.original_spelling(&field.pointer) {
            return Some(spelling.into());
        }
        match field.value {
            Value::Null => None,
            Value::Array(_) | Value::Object(_) => {
                let key = field.key();
                let message = format!("`{key}` must be text; quote it if it starts with {{ or [");
                self.error_at_value(field, message);
                None
            }
            scalar => Some(text::plain(scalar).into_owned()),
        }
    }

    pub fn text_list(&mut self, field: &Field) -> Vec<String> {
        let items = field.items();
        items.iter().filter_map(|item| self.text(item)).collect()
    }

    /// Reads the field as text, and parses that. An error from `parse` is shown as it is.
    pub fn parse_with<T>(
        &mut self,
        field: &Field,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let text = self.text(field)?;
        match parse(&text) {
            Ok(value) => Some(value),
            Err(message) => {
                self.error_at_value(field, message);
                None
            }
        }
    }

    /// False if the field is absent.
    pub fn boolean(&mut self, field: &Field) -> bool {
        let value = self.parse_with(field, |word| match word.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("`{}` must be true or false", field.key())),
        });
        value.unwrap_or(false)
    }

    /// A JSON Schema.
    pub fn schema(&mut self, field: &Field) -> Option<Value> {
        if !field.has_value() {
            return None;
        }
        if let Err(refusal) = schema::check_bounds(field.value) {
            self.add_error(Problem::too_large(&field.pointer, refusal));
        } else if let Some(problem) = schema::schema_error(field.value) {
            let pointer = format!("{}{}", field.pointer, problem.field);
            let key = field.key();
            let message = format!("`{key}` is not a valid JSON Schema: {}", problem.message);
            self.add_error(Problem::new(pointer, message));
        }
        Some(field.value.clone())
    }

    /// A JSON Schema in which each `default` may be a template.
    pub fn schema_with_templates(&mut self, field: &Field) -> Option<Value> {
        for pointer in schema::default_pointers(field.value) {
            let default = Field {
                pointer: format!("{}{pointer}", field.pointer),
                value: field.value.pointer(&pointer).unwrap_or(&Value::Null),
            };
            self.check_templates_in(&default);
        }
        self.schema(field)
    }

    /// Any value. Every string in it may be a template.
    pub fn value_with_templates(&mut self, field: &Field) -> Value {
        self.check_templates_in(field);
        field.value.clone()
    }

    /// Text that may be a template.
    pub fn template(&mut self, field: &Field) -> Option<String> {
        if let Value::String(text) = field.value {
            self.check_template(field, text);
        }
        self.text(field)
    }

    fn check_templates_in(&mut self, field: &Field) {
        match field.value {
            Value::String(text) => self.check_template(field, text),
            Value::Array(_) => {
                for item in field.items() {
                    self.check_templates_in(&item);
                }
            }
            Value::Object(_) => {
                for (_, entry) in field.entries() {
                    self.check_templates_in(&entry);
                }
            }
            _ => self.warn_if_spelling_is_lost(field),
        }
    }

    fn check_template(&mut self, field: &Field, text: &str) {
        if let Some(problem) = template::syntax_error(text) {
            let field = field.pointer.clone();
            self.add_error(Problem { field, ..problem });
        } else if let Some((root, id)) = template::find_hyphenated_id(text, &self.hyphenated_ids) {
            let message = format!("`{root}.{id}` reads as a subtraction; write {root}['{id}']");
            self.error_at_value(field, message);
        } else {
            for path in template::variables(text) {
                let pointer = field.pointer.clone();
                self.variable_uses.push(VariableUse { pointer, path });
            }
        }
    }

    /// `0x1F` reaches the step as 31, which is a surprise if it was meant as an id.
    fn warn_if_spelling_is_lost(&mut self, field: &Field) {
        if let Some(spelling) = self.source_map.original_spelling(&field.pointer) {
            let value = field.value;
            let message =
                format!("YAML reads `{spelling}` as {value}; quote it if it is meant as text");
            let problem = Problem::new(&field.pointer, message);
            self.warnings.push(self.source_map.locate(problem));
        }
    }
}
