//! Templates. A template is expanded once, and what it yields is only ever data.

mod builtins;
mod compile;
mod number;
#[cfg(test)]
mod tests;
mod value;

use minijinja::{Error, ErrorKind};
use serde_json::{Map, Value};

use self::compile::{Compiled, Undefined};
use crate::model::{schema, text};

/// What templates can see: `params`, `steps`, `gates`, `critique` and `run`.
pub struct Scope {
    pub values: Value,
    /// Expand nothing.
    pub literal: bool,
}

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// Why `text` is not a well-formed template.
pub fn fault(text: &str) -> Option<String> {
    is_template(text).then(|| Compiled::text(text).err().as_ref().map(describe))?
}

/// Each name that `text` reads, such as `["steps", "plan", "risk"]`, as far as it is spelt out.
pub fn names(text: &str) -> Vec<Vec<String>> {
    if let Some(path) = plain_path(text) {
        return vec![path.split('.').map(str::to_owned).collect()];
    }
    let compiled = is_template(text)
        .then(|| Compiled::text(text).ok())
        .flatten();
    compiled
        .map(|compiled| compiled.names())
        .unwrap_or_default()
}

/// What stands inside `text`, if that is one whole `{{ }}`.
fn whole_expression(text: &str) -> Option<&str> {
    let inner = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    // A sign that touches the braces controls white space. It is no part of the expression.
    let usable = !inner.contains("{{") && !inner.starts_with(['-', '+']);
    usable.then_some(inner)
}

/// `params.dry-run`, if `text` is only that. Here a hyphen is part of the name.
fn plain_path(text: &str) -> Option<&str> {
    let path = whole_expression(text)?.trim();
    let plain = path
        .chars()
        .all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let subtracts = path
        .split('-')
        .skip(1)
        .any(|after| after.starts_with(char::is_numeric) || after.contains('.'));
    (plain && !subtracts && path.contains('.') && path.starts_with(char::is_alphabetic))
        .then_some(path)
}

/// The first of `ids` that follows `steps.` or `gates.` inside a tag, where its hyphen is a minus sign.
pub fn subtraction<'a>(text: &str, ids: &'a [String]) -> Option<(&'static str, &'a str)> {
    let opened = text
        .match_indices("{{")
        .map(|(at, _)| (at, "}}"))
        .chain(text.match_indices("{%").map(|(at, _)| (at, "%}")));
    let tags = opened.filter_map(|(at, close)| text[at..].split(close).next());
    tags.flat_map(|tag| tag.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)))
        .find_map(|path| {
            let mut names = path.split('.');
            let group = names
                .next()
                .and_then(|name| ["steps", "gates"].into_iter().find(|group| *group == name))?;
            let name = names.next()?;
            ids.iter()
                .find(|id| *id == name)
                .map(|id| (group, id.as_str()))
        })
}

/// The JSON Pointer of each `default` keyword in a schema that stands at `at`.
pub fn default_places(value: &Value, at: &str) -> Vec<String> {
    let within = |value: &Value, at: &str| -> Vec<String> {
        let named = value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, inner)| (schema::pointer(at, key), inner));
        let listed = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(n, inner)| (format!("{at}/{n}"), inner));
        named
            .chain(listed)
            .flat_map(|(at, inner)| default_places(inner, &at))
            .collect()
    };
    let places = value
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(|(keyword, inner)| {
            let at = schema::pointer(at, keyword);
            match keyword.as_str() {
                "default" => vec![at],
                "items" if inner.is_object() => default_places(inner, &at),
                "properties" | "$defs" | "definitions" | "items" | "prefixItems" | "allOf"
                | "anyOf" | "oneOf" => within(inner, &at),
                _ => Vec::new(),
            }
        });
    places.collect()
}

impl Scope {
    /// Expands every string in `value`. An undefined member is left out and its path added to `absent`.
    pub fn inputs(
        &self,
        value: &Value,
        path: &str,
        absent: &mut Vec<String>,
    ) -> Result<Option<Value>, String> {
        Ok(Some(match value {
            Value::String(text) => match self.expand(text, Undefined::IsFalse)? {
                Some(value) => value,
                None => {
                    absent.push(if path.is_empty() {
                        text.clone()
                    } else {
                        path.into()
                    });
                    return Ok(None);
                }
            },
            Value::Array(items) => {
                let mut expanded = Vec::new();
                for (n, item) in items.iter().enumerate() {
                    expanded.push(
                        self.inputs(item, &format!("{path}[{n}]"), absent)?
                            .unwrap_or_default(),
                    );
                }
                Value::Array(expanded)
            }
            Value::Object(map) => {
                let mut expanded = Map::new();
                for (key, item) in map {
                    let path = if path.is_empty() {
                        key.clone()
                    } else {
                        format!("{path}.{key}")
                    };
                    expanded.extend(
                        self.inputs(item, &path, absent)?
                            .map(|item| (key.clone(), item)),
                    );
                }
                Value::Object(expanded)
            }
            other => other.clone(),
        }))
    }

    /// Expands every string in `value`, leaving out what is undefined.
    pub fn value(&self, value: &Value) -> Result<Value, String> {
        Ok(self.inputs(value, "", &mut Vec::new())?.unwrap_or_default())
    }

    /// Text with a hole in it is an error: an empty path or variable does harm quietly.
    pub fn text(&self, template: &str) -> Result<String, String> {
        self.whole_text(template, Undefined::IsFalse)
    }

    /// A route's label. A misspelt name must not choose a branch, so even testing one is an error.
    pub fn label(&self, template: &str) -> Result<String, String> {
        self.whole_text(template, Undefined::IsAnError)
    }

    /// Text for a person, in which a hole says that it is one.
    pub fn title(&self, template: &str) -> Result<String, String> {
        self.text(template).or_else(|_| {
            self.render(template, Undefined::IsFalse, Some("(absent)"))
                .map_err(|error| failed(template, &error))
        })
    }

    /// Expands each `default` in a schema, and drops those that are undefined.
    pub fn defaults(&self, schema: &mut Value) -> Result<(), String> {
        for at in default_places(schema, "") {
            let holder = schema.pointer_mut(at.strip_suffix("/default").unwrap_or_default());
            let Some(keywords) = holder.and_then(Value::as_object_mut) else {
                continue;
            };
            match self.inputs(&keywords["default"], "", &mut Vec::new())? {
                Some(value) => keywords.insert("default".into(), value),
                None => keywords.shift_remove("default"),
            };
        }
        Ok(())
    }

    fn whole_text(&self, template: &str, undefined: Undefined) -> Result<String, String> {
        match self.expand(template, undefined)? {
            Some(value) => Ok(value::printed(&value)),
            None => Err(self.name_the_undefined(template)),
        }
    }

    fn name_the_undefined(&self, template: &str) -> String {
        let mut missing = Vec::new();
        for name in names(template)
            .into_iter()
            .filter(|name| self.find(name.iter().map(String::as_str)).is_none())
        {
            let name = format!("`{}`", name.join("."));
            if !missing.contains(&name) {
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

    fn find<'a>(&self, mut path: impl Iterator<Item = &'a str>) -> Option<&Value> {
        path.try_fold(&self.values, |value, key| value.get(key))
    }

    /// `None` is undefined. One whole `{{ }}` keeps its JSON type.
    fn expand(&self, text: &str, undefined: Undefined) -> Result<Option<Value>, String> {
        if self.literal || !is_template(text) {
            return Ok(Some(text.into()));
        }
        let inner = whole_expression(text);
        if let Some(value) = inner.and_then(|path| self.find(path.trim().split('.'))) {
            return Ok(Some(value.clone()));
        }
        let expanded = match inner.map(Compiled::expression) {
            Some(Ok(expression)) => expression.evaluate(&self.values, undefined),
            _ => self
                .render(text, undefined, None)
                .map(|text| Some(text.into())),
        };
        match expanded {
            Err(error) if is_about_undefined(&error) => Ok(None),
            Err(error) => Err(failed(text, &error)),
            Ok(value) => Ok(value),
        }
    }

    fn render(
        &self,
        template: &str,
        undefined: Undefined,
        hole: Option<&'static str>,
    ) -> Result<String, Error> {
        // The engine drops one final newline, which in a YAML block is the author's own.
        Compiled::text(&format!("{template}\n"))?.render(&self.values, undefined, hole)
    }
}

/// A filter may wrap the error in one of its own.
fn is_about_undefined(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<Error>());
    error.kind() == ErrorKind::UndefinedError || cause.is_some_and(is_about_undefined)
}

fn describe(error: &Error) -> String {
    error.detail().map_or_else(
        || error.kind().to_string(),
        |detail| format!("{}: {detail}", error.kind()),
    )
}

fn failed(template: &str, error: &Error) -> String {
    format!("`{}` failed: {}", text::cut(template, 80), describe(error))
}
