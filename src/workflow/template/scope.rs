//! Expands templates with a run's values.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::{Error, ErrorKind};
use serde_json::{Map, Value};

use super::compile::{Compiled, describe_error};
use super::inspect::{is_template, sole_expression, variables};
use super::undefined::Undefined;
use super::variables::{Group, Variable};
use super::{bounds, json};
use crate::model::{LazyValue, limits, schema, text};

/// Once this much JSON has been parsed for templates, it is freed at the next change.
const MOST_PARSED_BYTES: usize = 8 << 20;

/// The variables that templates can read. Each method's error is a message for a person.
#[derive(Default)]
pub struct Scope {
    /// In a run these are `params`, `steps`, `gates`, `critique` and `run`.
    values: Arc<Group>,
    /// Treat every template as plain text.
    literal: bool,
}

/// The state of expanding one value, which may hold many templates.
#[derive(Default)]
struct Expansion {
    /// The path of each part that was undefined.
    absent: Vec<String>,
    /// The size, as JSON, of what the templates have given so far.
    bytes: usize,
}

impl Scope {
    /// Each member of the object `values` becomes a variable.
    pub fn new(values: Value, literal: bool) -> Self {
        let mut scope = Self {
            literal,
            ..Self::default()
        };
        if let Value::Object(members) = values {
            for (name, value) in members {
                scope.set(&name, value.into());
            }
        }
        scope
    }

    pub fn set(&mut self, name: &str, value: LazyValue) {
        self.variables().insert(name.into(), value.into());
    }

    /// Adds an empty object, whose members [`Scope::set_member`] can change one at a time.
    pub fn add_group(&mut self, name: &str) {
        let empty = Variable::Group(Arc::default());
        self.variables().insert(name.into(), empty);
    }

    /// `None` removes the member.
    pub fn set_member(&mut self, group: &str, name: &str, value: Option<LazyValue>) {
        if let Some(Variable::Group(group)) = self.variables().get_mut(group) {
            let members = &mut Arc::make_mut(group).0;
            match value {
                Some(value) => members.insert(name.into(), value.into()),
                None => members.shift_remove(name),
            };
        }
    }

    /// Parses nothing.
    pub fn has_member(&self, group: &str, name: &str) -> bool {
        matches!(self.values.0.get(group), Some(Variable::Group(group)) if group.0.contains_key(name))
    }

    /// The length, as text, of the values that templates have had parsed.
    pub(super) fn parsed_bytes(&self) -> usize {
        self.values.parsed_bytes()
    }

    /// Keeps a long run from holding every step's result in parsed form.
    pub fn limit_memory(&mut self) {
        if self.parsed_bytes() > MOST_PARSED_BYTES {
            self.forget_parsed();
        }
    }

    pub fn forget_parsed(&mut self) {
        Arc::make_mut(&mut self.values).forget_parsed();
    }

    fn variables(&mut self) -> &mut IndexMap<String, Variable> {
        &mut Arc::make_mut(&mut self.values).0
    }

    /// `None` if there is nothing at `path`, or if that names a whole group.
    pub fn get(&self, path: &[&str]) -> Option<&Value> {
        self.values.get(path)
    }

    /// Expands every string in `value`.
    ///
    /// The path of each undefined part is added to `absent`. That part is left out of an object,
    /// and is null in a list. If `value` itself is undefined, the result is `None`.
    pub fn expand_inputs(
        &self,
        value: &Value,
        absent: &mut Vec<String>,
    ) -> Result<Option<Value>, String> {
        if self.literal {
            return Ok(Some(value.clone()));
        }
        let mut expansion = Expansion::default();
        let expanded = self.expand_part(value, "", &mut expansion);
        absent.append(&mut expansion.absent);
        expanded
    }

    /// `value` is at `path` in the whole, which is `""` for the top.
    fn expand_part(
        &self,
        value: &Value,
        path: &str,
        expansion: &mut Expansion,
    ) -> Result<Option<Value>, String> {
        match value {
            Value::String(text) => {
                let expanded = self.expand(text, Undefined::Lenient)?;
                match &expanded {
                    Some(value) => expansion.bytes += limits::json_bytes(value),
                    None if path.is_empty() => expansion.absent.push(text.clone()),
                    None => expansion.absent.push(path.into()),
                }
                if expansion.bytes > limits::VALUE_BYTES {
                    return Err(describe_error(&bounds::result_too_large()));
                }
                Ok(expanded)
            }
            Value::Array(items) => {
                let mut array = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    let expanded =
                        self.expand_part(item, &format!("{path}[{index}]"), expansion)?;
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
                    if let Some(expanded) = self.expand_part(member, &member_path, expansion)? {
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
        let expanded = self.expand_inputs(value, &mut Vec::new())?;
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
        let mut expansion = Expansion::default();
        for pointer in schema::default_pointers(schema) {
            let parent = pointer.strip_suffix("/default").unwrap_or_default();
            let Some(Value::Object(keywords)) = schema.pointer_mut(parent) else {
                continue;
            };
            match self.expand_part(&keywords["default"], "", &mut expansion)? {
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

    fn look_up<'a>(&self, path: impl Iterator<Item = &'a str>) -> Option<&Value> {
        self.get(&path.collect::<Vec<_>>())
    }

    /// Says which of the template's variables are undefined, which minijinja's error does not.
    fn undefined_message(&self, template: &str) -> String {
        let mut missing = Vec::new();
        for path in variables(template) {
            let is_defined = match path.as_slice() {
                [name] => self.values.0.contains_key(name),
                _ => self.look_up(path.iter().map(String::as_str)).is_some(),
            };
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
