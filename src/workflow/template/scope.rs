//! Expands templates with a run's values.

use minijinja::{Error, ErrorKind};
use serde_json::{Map, Value};

use super::compile::{Compiled, describe_error};
use super::inspect::{is_template, sole_expression, variables};
use super::json;
use super::undefined::Undefined;
use crate::model::{schema, text};

/// The variables that templates can read. Each method's error is a message for a person.
pub struct Scope {
    /// An object. In a run it has `params`, `steps`, `gates`, `critique` and `run`.
    pub values: Value,
    /// Treat every template as plain text.
    pub literal: bool,
}

impl Scope {
    /// Expands every string in `value`, which is at `path` in the inputs (`""` for the top).
    ///
    /// The path of each undefined part is added to `absent`. That part is left out of an object,
    /// and is null in a list. If `value` itself is undefined, the result is `None`.
    pub fn expand_inputs(
        &self,
        value: &Value,
        path: &str,
        absent: &mut Vec<String>,
    ) -> Result<Option<Value>, String> {
        match value {
            Value::String(text) => {
                let expanded = self.expand(text, Undefined::Lenient)?;
                if expanded.is_none() {
                    let name = if path.is_empty() { text } else { path };
                    absent.push(name.into());
                }
                Ok(expanded)
            }
            Value::Array(items) => {
                let mut array = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    let expanded = self.expand_inputs(item, &format!("{path}[{index}]"), absent)?;
                    array.push(expanded.unwrap_or(Value::Null));
                }
                Ok(Some(Value::Array(array)))
            }
            Value::Object(members) => {
                let mut object = Map::new();
                for (key, member) in members {
                    let member_path = if path.is_empty() {
                        key.clone()
                    } else {
                        format!("{path}.{key}")
                    };
                    if let Some(expanded) = self.expand_inputs(member, &member_path, absent)? {
                        object.insert(key.clone(), expanded);
                    }
                }
                Ok(Some(Value::Object(object)))
            }
            other => Ok(Some(other.clone())),
        }
    }

    /// Expands every string in `value`, leaving out what is undefined.
    pub fn expand_value(&self, value: &Value) -> Result<Value, String> {
        let expanded = self.expand_inputs(value, "", &mut Vec::new())?;
        Ok(expanded.unwrap_or(Value::Null))
    }

    /// Expands text. Printing an undefined variable is an error, since a path or an environment
    /// variable with a gap in it would do harm without anyone noticing.
    pub fn expand_text(&self, template: &str) -> Result<String, String> {
        self.expand_to_text(template, Undefined::Lenient)
    }

    /// Expands a `route`. Even testing an undefined variable is an error here, so that a typo
    /// cannot choose a branch.
    pub fn expand_route(&self, template: &str) -> Result<String, String> {
        self.expand_to_text(template, Undefined::Strict)
    }

    /// Expands text for a person to read. An undefined variable is shown as `(absent)`.
    pub fn expand_title(&self, template: &str) -> Result<String, String> {
        if let Ok(text) = self.expand_text(template) {
            return Ok(text);
        }
        self.render(template, Undefined::Lenient, Some("(absent)"))
            .map_err(|error| failure_message(template, &error))
    }

    /// Expands each `default` in a JSON Schema, and removes those that are undefined.
    pub fn expand_defaults(&self, schema: &mut Value) -> Result<(), String> {
        for pointer in schema::default_pointers(schema) {
            let parent = pointer.strip_suffix("/default").unwrap_or_default();
            let Some(Value::Object(keywords)) = schema.pointer_mut(parent) else {
                continue;
            };
            match self.expand_inputs(&keywords["default"], "", &mut Vec::new())? {
                Some(value) => keywords.insert("default".into(), value),
                None => keywords.shift_remove("default"),
            };
        }
        Ok(())
    }

    fn expand_to_text(&self, template: &str, undefined: Undefined) -> Result<String, String> {
        match self.expand(template, undefined)? {
            Some(value) => Ok(json::to_text(&value)),
            None => Err(self.undefined_message(template)),
        }
    }

    /// Returns `None` if the result is undefined. A template that is one `{{ }}` and nothing else
    /// keeps the JSON type of its value; any other gives a string.
    fn expand(&self, text: &str, undefined: Undefined) -> Result<Option<Value>, String> {
        if self.literal || !is_template(text) {
            return Ok(Some(text.into()));
        }
        let expression = sole_expression(text);
        // A plain path is looked up directly, which also lets a key have a hyphen in it.
        if let Some(path) = expression
            && let Some(value) = self.look_up(path.trim().split('.'))
        {
            return Ok(Some(value.clone()));
        }
        let result = if let Some(Ok(compiled)) = expression.map(Compiled::expression) {
            compiled.evaluate(&self.values, undefined)
        } else {
            let rendered = self.render(text, undefined, None);
            rendered.map(|text| Some(text.into()))
        };
        match result {
            Ok(value) => Ok(value),
            Err(error) if is_undefined_error(&error) => Ok(None),
            Err(error) => Err(failure_message(text, &error)),
        }
    }

    fn render(
        &self,
        template: &str,
        undefined: Undefined,
        placeholder: Option<&'static str>,
    ) -> Result<String, Error> {
        // minijinja drops one final newline. Add one, so that a YAML block keeps its own.
        let source = format!("{template}\n");
        Compiled::template(&source)?.render(&self.values, undefined, placeholder)
    }

    fn look_up<'a>(&self, mut path: impl Iterator<Item = &'a str>) -> Option<&Value> {
        path.try_fold(&self.values, |value, key| value.get(key))
    }

    /// Says which of the template's variables are undefined, which minijinja's error does not.
    fn undefined_message(&self, template: &str) -> String {
        let mut missing = Vec::new();
        for path in variables(template) {
            let is_defined = self.look_up(path.iter().map(String::as_str)).is_some();
            let name = format!("`{}`", path.join("."));
            if !is_defined && !missing.contains(&name) {
                missing.push(name);
            }
        }
        let what = match missing.as_slice() {
            [] => "something undefined".into(),
            [one] => format!("{one}, which is undefined"),
            many => format!("{}, which are undefined", text::list(many, "and")),
        };
        format!("`{template}` uses {what}; correct the name, or add `| default(…)`")
    }
}

/// Looks through the error's causes too, since a filter may wrap it in an error of its own.
fn is_undefined_error(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<Error>());
    error.kind() == ErrorKind::UndefinedError || cause.is_some_and(is_undefined_error)
}

fn failure_message(template: &str, error: &Error) -> String {
    let template = text::truncate(template, 80);
    format!("`{template}` failed: {}", describe_error(error))
}
