//! Templates. A template is expanded once, and what it yields is only ever data.

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use serde_json::{Map, Number, Value};

use crate::model::{limits, schema, text};

/// Enough for any honest template, and a bound on a runaway loop.
const FUEL: u64 = 1_000_000;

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
    is_template(text).then(|| environment().template_from_str(text).err().as_ref().map(describe))?
}

/// The first of `ids` that follows `steps.` or `gates.` inside a tag, where its hyphen is a minus sign.
pub fn subtraction<'a>(text: &str, ids: &'a [String]) -> Option<(&'static str, &'a str)> {
    let opened =
        text.match_indices("{{").map(|(at, _)| (at, "}}")).chain(text.match_indices("{%").map(|(at, _)| (at, "%}")));
    let tags = opened.filter_map(|(at, close)| text[at..].split(close).next());
    tags.flat_map(|tag| tag.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))).find_map(|path| {
        let mut names = path.split('.');
        let group = names.next().and_then(|name| ["steps", "gates"].into_iter().find(|group| *group == name))?;
        let name = names.next()?;
        ids.iter().find(|id| *id == name).map(|id| (group, id.as_str()))
    })
}

/// The JSON Pointer of each `default` keyword in a schema that stands at `at`.
pub fn default_places(value: &Value, at: &str) -> Vec<String> {
    let within = |value: &Value, at: &str| -> Vec<String> {
        let named = value.as_object().into_iter().flatten().map(|(key, inner)| (schema::pointer(at, key), inner));
        let listed = value.as_array().into_iter().flatten().enumerate().map(|(n, inner)| (format!("{at}/{n}"), inner));
        named.chain(listed).flat_map(|(at, inner)| default_places(inner, &at)).collect()
    };
    let places = value.as_object().into_iter().flatten().flat_map(|(keyword, inner)| {
        let at = schema::pointer(at, keyword);
        match keyword.as_str() {
            "default" => vec![at],
            "items" if inner.is_object() => default_places(inner, &at),
            "properties" | "$defs" | "definitions" | "items" | "prefixItems" | "allOf" | "anyOf" | "oneOf" => {
                within(inner, &at)
            }
            _ => Vec::new(),
        }
    });
    places.collect()
}

impl Scope {
    /// Expands every string in `value`. An undefined member is left out and its path added to `absent`.
    pub fn inputs(&self, value: &Value, path: &str, absent: &mut Vec<String>) -> Result<Option<Value>, String> {
        Ok(Some(match value {
            Value::String(text) => match self.expand(text)? {
                Some(value) => value,
                None => {
                    absent.push(if path.is_empty() { text.clone() } else { path.into() });
                    return Ok(None);
                }
            },
            Value::Array(items) => {
                let mut expanded = Vec::new();
                for (n, item) in items.iter().enumerate() {
                    expanded.push(self.inputs(item, &format!("{path}[{n}]"), absent)?.unwrap_or_default());
                }
                Value::Array(expanded)
            }
            Value::Object(map) => {
                let mut expanded = Map::new();
                for (key, item) in map {
                    let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    expanded.extend(self.inputs(item, &path, absent)?.map(|item| (key.clone(), item)));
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
        match self.expand(template)? {
            Some(Value::Null) => Ok(String::new()),
            Some(value) => Ok(text::plain(&value).into_owned()),
            None => Err(format!("`{template}` uses something undefined; correct the name, or add `| default(…)`")),
        }
    }

    /// Text for a person, in which a hole says that it is one.
    pub fn title(&self, template: &str) -> Result<String, String> {
        self.text(template)
            .or_else(|_| self.render(template, Some("(absent)")).map_err(|error| failed(template, &error)))
    }

    /// Expands each `default` in a schema, and drops those that are undefined.
    pub fn defaults(&self, schema: &mut Value) -> Result<(), String> {
        for at in default_places(schema, "") {
            let holder = schema.pointer_mut(at.strip_suffix("/default").unwrap_or_default());
            let Some(keywords) = holder.and_then(Value::as_object_mut) else { continue };
            match self.inputs(&keywords["default"], "", &mut Vec::new())? {
                Some(value) => keywords.insert("default".into(), value),
                None => keywords.shift_remove("default"),
            };
        }
        Ok(())
    }

    /// `None` is undefined. One whole `{{ }}` keeps its JSON type.
    fn expand(&self, text: &str) -> Result<Option<Value>, String> {
        if self.literal || !is_template(text) {
            return Ok(Some(text.into()));
        }
        let inner = text.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        // Straight from the JSON where possible, so that a number keeps every digit.
        let found = inner.and_then(|path| path.trim().split('.').try_fold(&self.values, |value, key| value.get(key)));
        if let Some(value) = found {
            return Ok(Some(value.clone()));
        }
        let environment = environment();
        let expanded =
            match inner.filter(|inner| !inner.contains("{{")).map(|inner| environment.compile_expression(inner)) {
                Some(Ok(expression)) => expression.eval(to_template(&self.values)).map(|value| to_json(&value)),
                _ => self.render(text, None).map(|text| Some(text.into())),
            };
        match expanded {
            Err(error) if error.kind() == ErrorKind::UndefinedError => Ok(None),
            Err(error) => Err(failed(text, &error)),
            Ok(value) => Ok(value),
        }
    }

    fn render(&self, template: &str, hole: Option<&'static str>) -> Result<String, Error> {
        let mut environment = environment();
        let written = std::sync::atomic::AtomicUsize::new(0);
        environment.set_formatter(move |out, _, value| {
            let text = match to_json(value) {
                None => hole.ok_or(ErrorKind::UndefinedError)?.into(),
                Some(Value::Null) => String::new(),
                Some(value) => text::plain(&value).into_owned(),
            };
            if written.fetch_add(text.len(), std::sync::atomic::Ordering::Relaxed) > limits::VALUE_BYTES {
                return Err(Error::new(ErrorKind::WriteFailure, "TOO_LARGE: the result is past the limit of 4 MiB"));
            }
            Ok(out.write_str(&text)?)
        });
        // The engine drops one final newline, which in a YAML block is the author's own.
        environment.render_str(&format!("{template}\n"), to_template(&self.values))
    }
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_fuel(Some(FUEL));
    environment
}

fn describe(error: &Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()))
}

fn failed(template: &str, error: &Error) -> String {
    format!("`{}` failed: {}", text::cut(template, 80), describe(error))
}

// By hand, because serde would hand over a big-number JSON value as a map.
fn to_template(value: &Value) -> minijinja::Value {
    match value {
        Value::Null => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match (number.as_i64(), number.as_i128()) {
            (Some(small), _) => small.into(),
            (None, Some(big)) => big.into(),
            (None, None) => number.as_f64().into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(to_template).collect(),
        Value::Object(map) => minijinja::Value::from_pairs(map.iter().map(|(key, item)| (key, to_template(item)))),
    }
}

fn to_json(value: &minijinja::Value) -> Option<Value> {
    Some(match value.kind() {
        ValueKind::Undefined => return None,
        ValueKind::None => Value::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => value.to_string().parse::<Number>().map_or(Value::Null, Value::Number),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter().ok()?.map(|item| to_json(&item).unwrap_or_default()).collect()
        }
        ValueKind::Map => {
            let pairs =
                value.try_iter().ok()?.filter_map(|key| Some((key.to_string(), to_json(&value.get_item(&key).ok()?)?)));
            Value::Object(pairs.collect())
        }
        _ => value.to_string().into(),
    })
}
